//! A list of integers in whichever encoding is smallest: constant, bit-packed, run-length or dictionary.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::bytes::{Reader, Writer, from_low_bytes};
use super::packed::{Frame, Packed};
use super::{Decoded, Malformed, Rows};
use crate::types::{prefetch, vectorized};

const PLAIN: u8 = 0;
const CONSTANT: u8 = 1;
const PACKED: u8 = 2;
const RUNS: u8 = 3;
const DICTIONARY: u8 = 4;

const DICTIONARY_ENTRIES_MAX: usize = 256;
/// About what it takes to store where a run ends.
const RUN_END_BITS: usize = 16;
/// A row is first sought this near to where equal runs would put it, which touches little memory.
const NEAR_RUNS: usize = 24;
/// A search among packed ends of runs costs about as much as unpacking this many.
const RUNS_PER_SEARCH: usize = 64;
/// If one row in this many is wanted, it is quicker to decode them all.
const DENSE_ROWS: usize = 6;

pub fn write_plain(values: &[i64], width_bytes: usize, out: &mut Writer) {
    out.bytes(&[PLAIN, width_bytes as u8]);
    values.iter().for_each(|&value| out.low_bytes(value as u64, width_bytes));
}

pub fn write(values: &[i64], out: &mut Writer) {
    let later = values.get(1..).unwrap_or_default();
    let runs = 1 + vectorized(
        #[inline(always)]
        || values.iter().zip(later).filter(|(a, b)| a != b).count(),
    );
    if runs == 1 {
        out.byte(CONSTANT);
        return out.low_bytes(values.first().map_or(0, |&value| value as u64), 8);
    }
    let frame = Frame::of(values);
    let packed_bits = values.len() * frame.width_bits;
    // The others decode more slowly, so they must save a good part.
    if runs * (frame.width_bits + RUN_END_BITS) * 3 / 2 < packed_bits {
        let ends = (1..=values.len()).filter(|&end| values.get(end) != Some(&values[end - 1]));
        let (ends, distinct): (Vec<i64>, Vec<i64>) = ends.map(|end| (end as i64, values[end - 1])).unzip();
        out.byte(RUNS);
        out.count(runs);
        Frame::of(&ends).write(&ends, out);
        Frame::of(&distinct).write(&distinct, out);
    } else if let Some((entries, codes)) = dictionary(values, frame.width_bits) {
        out.byte(DICTIONARY);
        out.count(entries.len());
        Frame::of(&entries).write(&entries, out);
        Frame::of(&codes).write(&codes, out);
    } else {
        out.byte(PACKED);
        frame.write(values, out);
    }
}

/// The distinct values and each row's code, if the codes need at most half of `width_bits`.
fn dictionary(values: &[i64], width_bits: usize) -> Option<(Vec<i64>, Vec<i64>)> {
    let entries_max = (1 << (width_bits / 2)).min(DICTIONARY_ENTRIES_MAX).min(values.len() / 4);
    let mut entries = IndexSet::with_hasher(FxBuildHasher);
    let code = |&value| Some(entries.insert_full(value).0).filter(|&code| code < entries_max).map(|code| code as i64);
    let codes = values.iter().map(code).collect::<Option<_>>()?;
    Some((entries.into_iter().collect(), codes))
}

pub struct Integers<'a> {
    count: usize,
    encoding: Encoding<'a>,
}

enum Encoding<'a> {
    Plain { width_bytes: usize, bytes: &'a [u8] },
    Constant(i64),
    Packed(Packed<'a>),
    Runs { runs: usize, ends: Packed<'a>, values: Packed<'a> },
    Dictionary { entries: usize, values: Packed<'a>, codes: Packed<'a> },
}

impl<'a> Integers<'a> {
    pub fn read(input: &mut Reader<'a>, count: usize) -> Decoded<Self> {
        let part_count = |input: &mut Reader<'_>| Some(input.count()?).filter(|&parts| parts <= count).ok_or(Malformed);
        let encoding = match input.byte()? {
            PLAIN => match usize::from(input.byte()?) {
                width_bytes @ (1 | 2 | 4 | 8) => {
                    Encoding::Plain { width_bytes, bytes: input.bytes(count * width_bytes)? }
                }
                _ => return Err(Malformed),
            },
            CONSTANT => Encoding::Constant(input.word()? as i64),
            PACKED => Encoding::Packed(Packed::read(input, count)?),
            RUNS => {
                let runs = part_count(input)?;
                Encoding::Runs { runs, ends: Packed::read(input, runs)?, values: Packed::read(input, runs)? }
            }
            DICTIONARY => {
                let entries = part_count(input)?;
                Encoding::Dictionary {
                    entries,
                    values: Packed::read(input, entries)?,
                    codes: Packed::read(input, count)?,
                }
            }
            _ => return Err(Malformed),
        };
        Ok(Self { count, encoding })
    }

    pub fn decode(&self, rows: Rows<'_>) -> Decoded<Vec<i64>> {
        let mut values = Vec::new();
        self.append(rows, &mut values, |value| value).map(|()| values)
    }

    pub fn append<T: Copy>(&self, rows: Rows<'_>, out: &mut Vec<T>, convert: impl Fn(i64) -> T + Copy) -> Decoded<()> {
        let Rows::At(positions) = rows else { return self.append_all(out, convert) };
        let (rows, is_dense) = (positions.iter().map(|&row| row as usize), positions.len() * DENSE_ROWS > self.count);
        out.reserve(positions.len());
        match &self.encoding {
            _ if is_dense => {
                let mut all = Vec::new();
                self.append_all(&mut all, convert)?;
                out.extend(rows.map(|row| all[row]));
            }
            Encoding::Packed(packed) if rows.clone().all(|row| row < self.count) => {
                out.extend(rows.map(|row| convert(packed.get(row))));
            }
            Encoding::Runs { runs, ends, values } if positions.len() * RUNS_PER_SEARCH > *runs => {
                let ends = ends.all();
                for row in rows {
                    out.push(convert(values.get(within(ends.partition_point(|&end| end <= row as i64), *runs)?)));
                }
            }
            _ => rows.into_iter().try_for_each(|row| self.get(row).map(|value| out.push(convert(value))))?,
        }
        Ok(())
    }

    /// Asks memory for what [`Self::get`] will read.
    #[inline]
    pub fn prefetch(&self, row: usize) {
        match &self.encoding {
            Encoding::Plain { width_bytes, bytes } => prefetch(&bytes[row * width_bytes..][..1]),
            Encoding::Packed(packed) | Encoding::Dictionary { codes: packed, .. } => packed.prefetch(row),
            Encoding::Runs { runs, ends, values } => {
                let likely = row * runs / self.count;
                for run in
                    [likely.saturating_sub(NEAR_RUNS), likely, likely + NEAR_RUNS].into_iter().filter(|run| run < runs)
                {
                    ends.prefetch(run);
                    values.prefetch(run);
                }
            }
            Encoding::Constant(_) => {}
        }
    }

    #[inline]
    pub fn get(&self, row: usize) -> Decoded<i64> {
        let row = within(row, self.count)?;
        Ok(match &self.encoding {
            Encoding::Plain { width_bytes, bytes } => {
                let unused_bits = 64 - 8 * width_bytes;
                (from_low_bytes(&bytes[row * width_bytes..][..*width_bytes]) << unused_bits) as i64 >> unused_bits
            }
            Encoding::Constant(value) => *value,
            Encoding::Packed(packed) => packed.get(row),
            Encoding::Runs { runs, ends, values } => {
                let (ends_after, likely) = (|run: usize| ends.get(run) > row as i64, row * runs / self.count);
                let mut low = likely.checked_sub(NEAR_RUNS).filter(|&run| !ends_after(run)).unwrap_or(0);
                let mut high = Some(likely + NEAR_RUNS).filter(|&run| run < *runs && ends_after(run)).unwrap_or(*runs);
                while low < high {
                    let middle = low.midpoint(high);
                    if ends_after(middle) { high = middle } else { low = middle + 1 }
                }
                values.get(within(low, *runs)?)
            }
            Encoding::Dictionary { entries, values, codes } => values.get(within(codes.get(row) as usize, *entries)?),
        })
    }

    fn append_all<T: Copy>(&self, out: &mut Vec<T>, convert: impl Fn(i64) -> T + Copy) -> Decoded<()> {
        fn widened<const N: usize, W: Into<i64>>(
            bytes: &[u8],
            read: impl Fn([u8; N]) -> W,
        ) -> impl Iterator<Item = i64> {
            bytes.as_chunks().0.iter().map(move |&value| read(value).into())
        }
        let start = out.len();
        match &self.encoding {
            Encoding::Plain { width_bytes: 1, bytes } => out.extend(widened(bytes, i8::from_le_bytes).map(convert)),
            Encoding::Plain { width_bytes: 2, bytes } => out.extend(widened(bytes, i16::from_le_bytes).map(convert)),
            Encoding::Plain { width_bytes: 4, bytes } => out.extend(widened(bytes, i32::from_le_bytes).map(convert)),
            Encoding::Plain { bytes, .. } => out.extend(widened(bytes, i64::from_le_bytes).map(convert)),
            Encoding::Constant(value) => out.resize(start + self.count, convert(*value)),
            Encoding::Packed(packed) => packed.append_all(out, convert),
            Encoding::Runs { ends, values, .. } => {
                out.reserve(self.count);
                for (end, value) in ends.all().into_iter().zip(values.all()) {
                    out.resize(start + (end as usize).min(self.count), convert(value));
                }
            }
            Encoding::Dictionary { values, codes, .. } => {
                let (mut entries, mut narrow) = (Vec::new(), Vec::new());
                values.append_all(&mut entries, convert);
                codes.append_all(&mut narrow, |code| code as u32);
                look_up(&entries, &narrow, out)?;
            }
        }
        if out.len() == start + self.count { Ok(()) } else { Err(Malformed) }
    }
}

fn within(at: usize, count: usize) -> Decoded<usize> {
    if at < count { Ok(at) } else { Err(Malformed) }
}

/// Appends the dictionary's entry for each code.
pub fn look_up<T: Copy>(entries: &[T], codes: &[u32], out: &mut Vec<T>) -> Decoded<()> {
    if vectorized(
        #[inline(always)]
        || codes.iter().copied().max(),
    )
    .is_some_and(|code| code as usize >= entries.len())
    {
        return Err(Malformed);
    }
    out.extend(codes.iter().map(|&code| entries[code as usize]));
    Ok(())
}
