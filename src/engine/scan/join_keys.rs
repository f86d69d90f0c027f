//! The keys on a join's hashed side. Once they are all known, the scan on its other side drops rows that match none.

use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;
use itertools::Itertools;
use parking_lot::Mutex;

use super::reader::Selection;
use crate::error::Result;
use crate::store::{Run, TableDefinition, bounds_of};
use crate::types::{Value, integers};

/// A sieve for more keys would not stay in the processor's cache.
const SIEVED_KEYS_MAX: usize = 1 << 20;
/// Keys that lie further apart than this share bits.
const BITS_PER_KEY_MAX: u64 = 32;
const BITS_ALWAYS_ALLOWED: u64 = 1 << 20;
const RESTED_ZONES: u32 = 16;

/// Empty until every partition of the hashed side has ended.
#[derive(Debug)]
pub struct JoinKeys {
    partitions: Mutex<Vec<Option<Gathered>>>,
    known: OnceLock<Known>,
}

/// The keys of one partition.
#[derive(Debug, Default)]
pub struct Gathered {
    bounds: Option<(Value, Value)>,
    count: usize,
    /// Kept only while they may go into a sieve.
    arrays: Vec<ArrayRef>,
}

#[derive(Debug)]
struct Known {
    /// `None` if there is no key but NULL.
    bounds: Option<(Value, Value)>,
    sieve: Option<Sieve>,
}

/// Passes every integer that is a key, and few others.
#[derive(Debug)]
struct Sieve {
    low: i64,
    span: u64,
    /// A bit for each distance from `low`, wrapping round. The length is a power of two.
    words: Vec<u64>,
}

impl Gathered {
    /// `keys` must be of a type that [`JoinKeys::can_be`].
    pub fn add(&mut self, keys: ArrayRef) {
        self.bounds = enclosing(self.bounds.take().into_iter().chain(bounds_of(&keys)));
        self.count += keys.len();
        if matches!(self.bounds, Some((Value::Integer(_), _))) && self.count <= SIEVED_KEYS_MAX {
            self.arrays.push(keys);
        }
    }
}

fn enclosing(bounds: impl Iterator<Item = (Value, Value)>) -> Option<(Value, Value)> {
    bounds.flat_map(|(low, high)| [low, high]).minmax().into_option()
}

impl JoinKeys {
    /// Whether pages have bounds for the type, in the order by which a join compares. A float's are not.
    pub fn can_be(of: &DataType) -> bool {
        of.is_integer() || of.is_temporal() || of.is_decimal() || matches!(of, DataType::Boolean | DataType::Utf8View)
    }

    pub fn new(partitions: usize) -> Self {
        Self { partitions: Mutex::new((0..partitions).map(|_| None).collect()), known: OnceLock::new() }
    }

    pub fn end_partition(&self, partition: usize, keys: Gathered) {
        let mut partitions = self.partitions.lock();
        partitions[partition] = Some(keys);
        if partitions.iter().all(Option::is_some) {
            let all = partitions.iter_mut().filter_map(Option::take).collect_vec();
            self.known.get_or_init(|| Known::of(&all));
        }
    }
}

impl Known {
    fn of(partitions: &[Gathered]) -> Self {
        let bounds = enclosing(partitions.iter().filter_map(|keys| keys.bounds.clone()));
        let sieve = match (&bounds, partitions.iter().map(|keys| keys.count).sum()) {
            (&Some((Value::Integer(low), Value::Integer(high))), count @ ..=SIEVED_KEYS_MAX) => {
                Some(Sieve::new(low, high, count, partitions.iter().flat_map(|keys| &keys.arrays)))
            }
            _ => None,
        };
        Self { bounds, sieve }
    }
}

/// One partition of a scan, using a join's keys on one column.
pub(super) struct JoinFilter {
    column: usize,
    keys: Arc<JoinKeys>,
    zones_to_rest: u32,
}

impl JoinFilter {
    pub fn new((column, keys): (usize, Arc<JoinKeys>)) -> Self {
        Self { column, keys, zones_to_rest: 0 }
    }

    pub fn may_match(&self, table: &TableDefinition, run: &Run, zone: usize) -> bool {
        self.keys.known.get().zip(run.page(table.columns[self.column].id, zone)).is_none_or(|(known, page)| {
            let both = known.bounds.as_ref().zip(page.bounds.as_ref());
            both.is_some_and(|((low, high), (least, greatest))| low <= greatest && least <= high)
        })
    }

    /// A sieve that lets most rows through costs more than it saves, so it then rests for some zones.
    pub fn sift(&mut self, rows: &mut Selection<'_>) -> Result<()> {
        self.zones_to_rest = self.zones_to_rest.saturating_sub(1);
        let Some(sieve) = self.keys.known.get().and_then(|known| known.sieve.as_ref()) else { return Ok(()) };
        if self.zones_to_rest == 0 && rows.count() > 0 {
            match sieve.passes(&rows.column(self.column)?).filter(|mask| mask.true_count() <= mask.len() / 2) {
                Some(mask) => {
                    // In the statement's figures it is the join that drops them, and not the scan's filter.
                    rows.work.rows_out += mask.false_count() as u64;
                    rows.keep(&mask)?;
                }
                None => self.zones_to_rest = RESTED_ZONES,
            }
        }
        Ok(())
    }
}

impl Sieve {
    fn new<'a>(low: i64, high: i64, count: usize, arrays: impl Iterator<Item = &'a ArrayRef>) -> Self {
        let span = high.abs_diff(low);
        let bits = span.min(BITS_ALWAYS_ALLOWED.max(BITS_PER_KEY_MAX * count as u64));
        let mut sieve = Self { low, span, words: vec![0; (bits as usize / 64 + 1).next_power_of_two()] };
        for key in arrays.flat_map(|keys| integers(keys).unwrap_or_default()) {
            let (word, bit) = sieve.place(key.wrapping_sub(low) as u64);
            sieve.words[word] |= bit;
        }
        sieve
    }

    fn place(&self, distance: u64) -> (usize, u64) {
        ((distance / 64) as usize & (self.words.len() - 1), 1 << (distance % 64))
    }

    /// What it says of a NULL is arbitrary, as the join drops that anyway.
    fn passes(&self, values: &dyn Array) -> Option<BooleanArray> {
        let values = integers(values)?;
        let passes = |row: usize| {
            let distance = values[row].wrapping_sub(self.low) as u64;
            let (word, bit) = self.place(distance);
            (distance <= self.span) & (self.words[word] & bit != 0)
        };
        Some(BooleanBuffer::collect_bool(values.len(), passes).into())
    }
}

#[cfg(test)]
mod tests {

    use arrow::array::Int64Array;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn gathered(keys: &[i64]) -> Gathered {
        let mut gathered = Gathered::default();
        keys.chunks(100).for_each(|some| gathered.add(Arc::new(Int64Array::from(some.to_vec()))));
        gathered
    }

    #[test]
    fn the_sieve_passes_every_key_and_few_others() {
        for shift in 0..64 {
            let rng = &mut rand_pcg::Pcg64::seed_from_u64(shift);
            let values = (0..2000).map(|_| rng.random::<i64>() >> shift).unique().collect_vec();
            let ((keys, others), join) = (values.split_at(values.len() / 2), JoinKeys::new(2));
            join.end_partition(1, gathered(&keys[1..]));
            assert!(join.known.get().is_none());
            join.end_partition(0, gathered(&keys[..1]));
            let sieve = join.known.get().unwrap().sieve.as_ref().unwrap();
            let passed = |values: &[i64]| sieve.passes(&Int64Array::from(values.to_vec())).unwrap().true_count();
            assert_eq!(passed(keys), keys.len(), "shift {shift}");
            assert!(passed(others) <= others.len() / 100, "shift {shift}");
        }
    }

    #[test]
    fn too_many_keys_give_bounds_alone() {
        let keys = (0..=SIEVED_KEYS_MAX as i64).collect_vec();
        let known = Known::of(&[gathered(&keys[..10]), gathered(&keys[10..])]);
        assert!(known.sieve.is_none());
        assert_eq!(known.bounds, Some((Value::Integer(0), Value::Integer(SIEVED_KEYS_MAX as i64))));
    }
}
