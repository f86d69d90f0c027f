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
    Ranks(Vec<i64>),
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
            return Ok(Self::Ranks(starts));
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
            Self::Ranks(starts) => starts.len() as u32,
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
                    within(bucket, starts.partition_point(|&start| start <= rank));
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
