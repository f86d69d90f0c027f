//! Cuts a sort into ranges of its keys, each small enough to sort within a core's cache.

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::{SortOptions, concat, take};
use arrow::row::{OwnedRow, RowConverter, SortField};
use itertools::Itertools;

use crate::error::Result;
use crate::store::narrow_integers;

/// Sampled rows for each range. With this many, few ranges are twice the mean.
const SAMPLES_PER_RANGE: usize = 32;

/// Where each range but the first starts.
pub enum Ranges {
    One,
    /// By the first key alone, as [`ranks`] gives it.
    Ranks(Starts),
    Rows(RowConverter, Vec<OwnedRow>),
}

impl Ranges {
    /// Up to `count` ranges that share the rows of `batches` about equally.
    pub fn of(batches: &[RecordBatch], keys: &[(usize, SortOptions)], count: usize) -> Result<Self> {
        if count < 2 || keys.is_empty() {
            return Ok(Self::One);
        }
        let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
        let stride = (rows / (count * SAMPLES_PER_RANGE)).max(1);
        let sampled = |&(at, _): &(usize, SortOptions)| -> Result<ArrayRef> {
            let part = |batch: &RecordBatch| {
                let rows = (stride.min(batch.num_rows()) / 2..batch.num_rows()).step_by(stride);
                take(batch.column(at), &UInt32Array::from_iter_values(rows.map(|row| row as u32)), None)
            };
            let parts: Vec<ArrayRef> = batches.iter().map(part).try_collect()?;
            Ok(concat(&parts.iter().map(AsRef::as_ref).collect_vec())?)
        };
        let sample: Vec<ArrayRef> = keys.iter().map(sampled).try_collect()?;
        if let Some(starts) = ranks(&sample[0], keys[0].1).map(|ranks| starts(ranks, count))
            && (starts.len() >= count / 2 || keys.len() == 1)
        {
            return Ok(Self::Ranks(Starts::new(starts)));
        }
        let field =
            |(key, (_, options)): (&ArrayRef, &(_, _))| SortField::new_with_options(key.data_type().clone(), *options);
        let converter = RowConverter::new(sample.iter().zip(keys).map(field).collect())?;
        let rows = converter.convert_columns(&sample)?;
        let starts = starts(rows.iter().collect(), count).iter().map(|row| row.owned()).collect();
        Ok(Self::Rows(converter, starts))
    }

    pub fn count(&self) -> u32 {
        1 + match self {
            Self::One => 0,
            Self::Ranks(starts) => starts.ranks.len() as u32,
            Self::Rows(_, starts) => starts.len() as u32,
        }
    }

    /// Turns each row's reducer into its bucket: a reducer's ranges are consecutive buckets.
    pub fn refine(&self, batch: &RecordBatch, keys: &[(usize, SortOptions)], buckets: &mut [u32]) -> Result<()> {
        let count = self.count();
        let within = |bucket: &mut u32, range: usize| *bucket = *bucket * count + range as u32;
        match self {
            Self::One => {}
            Self::Ranks(starts) => {
                let ranks = ranks(batch.column(keys[0].0), keys[0].1).unwrap_or_default();
                for (bucket, rank) in buckets.iter_mut().zip(ranks) {
                    within(bucket, starts.range_of(rank));
                }
            }
            Self::Rows(converter, starts) => {
                let rows =
                    converter.convert_columns(&keys.iter().map(|&(at, _)| batch.column(at).clone()).collect_vec())?;
                for (bucket, row) in buckets.iter_mut().zip(&rows) {
                    within(bucket, starts.partition_point(|start| start.row() <= row));
                }
            }
        }
        Ok(())
    }
}

/// Ascending ranks, and a grid of equal cells over them. Most cells hold none, so most rows need no search.
pub struct Starts {
    ranks: Vec<i64>,
    low: i64,
    cell_bits: u32,
    /// For each cell and one more, how many of the ranks lie in earlier cells.
    before: Vec<u16>,
}

impl Starts {
    const CELLS: usize = 4096;

    fn new(ranks: Vec<i64>) -> Self {
        let (low, high) = ranks.first().zip(ranks.last()).map_or((0, 0), |(&low, &high)| (low, high));
        let cell_bits = u64::BITS - (high.abs_diff(low) / (Self::CELLS as u64 - 2)).leading_zeros();
        let mut starts = Self { ranks, low: low.saturating_sub(1 << cell_bits), cell_bits, before: Vec::new() };
        let before = |cell| starts.ranks.partition_point(|&rank| starts.cell_of(rank) < cell) as u16;
        starts.before = (0..=Self::CELLS).map(before).collect();
        starts
    }

    fn cell_of(&self, rank: i64) -> usize {
        (rank.max(self.low).abs_diff(self.low) >> self.cell_bits).min(Self::CELLS as u64 - 1) as usize
    }

    /// How many of the ranks are no greater than this one.
    #[inline]
    fn range_of(&self, rank: i64) -> usize {
        let cell = self.cell_of(rank);
        let (first, end) = (usize::from(self.before[cell]), usize::from(self.before[cell + 1]));
        first + if first == end { 0 } else { self.ranks[first..end].partition_point(|&start| start <= rank) }
    }
}

fn starts<T: Ord + Copy>(mut sample: Vec<T>, count: usize) -> Vec<T> {
    sample.sort_unstable();
    (1..count).filter_map(|range| sample.get(range * sample.len() / count).copied()).dedup().collect()
}

/// For an integer-like key, numbers that never fall as the rows go on in order; unequal rows may share one.
fn ranks(key: &ArrayRef, options: SortOptions) -> Option<Vec<i64>> {
    let mut ranks = narrow_integers(key)?;
    if options.descending {
        ranks.iter_mut().for_each(|rank| *rank = !*rank);
    }
    for (rank, _) in ranks.iter_mut().zip(key.nulls().into_iter().flatten()).filter(|(_, valid)| !valid) {
        *rank = if options.nulls_first { i64::MIN } else { i64::MAX };
    }
    Some(ranks)
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn the_grid_finds_the_range_that_a_search_does() {
        for seed in 0..300 {
            let rng = &mut rand_pcg::Pcg64::seed_from_u64(seed);
            let least_shift = rng.random_range(0..64);
            let mut rank = |_| rng.random::<i64>() >> rng.random_range(least_shift..64);
            let ends = [i64::MIN, i64::MAX].into_iter().filter(|_| seed % 7 == 0);
            let ranks = (0..seed % 64).map(&mut rank).chain(ends).sorted().dedup().collect_vec();
            let near = ranks.iter().flat_map(|&at| [at.saturating_sub(1), at, at.saturating_add(1)]);
            let starts = Starts::new(ranks.clone());
            for rank in (0..100).map(rank).chain(near).chain([i64::MIN, i64::MAX]) {
                assert_eq!(starts.range_of(rank), ranks.partition_point(|&start| start <= rank), "seed {seed}");
            }
        }
    }
}
