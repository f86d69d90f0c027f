//! One pass over a table's rows, which summarises every candidate key at once. Summaries of separate rows merge.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringViewArray};
use arrow::datatypes::{DataType, Int64Type};
use futures::TryStreamExt;
use itertools::{Itertools, izip};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::keys::{KeyCounts, NULL_KEY};
use crate::engine::Batches;
use crate::error::{Error, Result, invalid};
use crate::placement::{HashFamily, Hashes, KeyColumn, fingerprints};
use crate::types::{ColumnType, Renderer, Spelling, excerpt, fold_case, parse_column};

/// With this many counters for each slice, a key that is lost is too small to tilt one.
const COUNTERS_PER_SLICE: usize = 70;
const COUNTERS_MIN: usize = 4096;
/// A key's value is kept once it has one row in this many.
const NAMED_ONE_IN: u64 = 4000;

/// What to summarise. The batches hold the table's columns, then any computed ones, then any weight.
#[derive(Debug, Serialize, Deserialize)]
pub struct Plan {
    /// Each column's type, and whether it ignores case.
    pub columns: Vec<(ColumnType, bool)>,
    /// How many of the columns are the table's own, and so make up a row's bytes.
    pub own_columns: usize,
    /// The columns of each candidate.
    pub keys: Vec<Vec<usize>>,
    pub weight: Option<usize>,
    pub hash: HashFamily,
    pub slice_counts: Vec<u32>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Summary {
    pub rows: u64,
    pub keys: Vec<KeySummary>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct KeySummary {
    /// For each slice count, the rows and bytes on each slice.
    pub slices: Vec<Vec<(u64, u64)>>,
    pub counts: KeyCounts,
    pub nulls: u64,
    /// The rows that have the key of the row before them.
    pub repeats: u64,
    /// A frequent key's text, and its slice under each slice count.
    pub names: FxHashMap<u64, (String, Vec<u32>)>,
    /// Not every row was placed as the plan's hash would place it, so `slices` is one outcome that chance could give.
    pub is_example: bool,
}

/// What a database's GROUP BY gave for one candidate.
pub struct Counted<'a> {
    /// The most frequent keys, column by column.
    pub texts: Vec<Vec<Option<&'a str>>>,
    pub rows: Vec<u64>,
    /// With the keys that are not listed.
    pub all_keys: u64,
    pub all_rows: u64,
    pub row_bytes: u64,
    /// The texts stand in for values that the hash would take otherwise.
    pub stands_in: bool,
}

/// Batches go to the cores in turn, so the same rows in the same order give the same summary.
pub async fn summarise(plan: Arc<Plan>, mut batches: Batches) -> Result<Summary> {
    let start = |_| {
        let ((sender, mut receiver), plan) = (tokio::sync::mpsc::channel(2), plan.clone());
        let work = move || {
            let mut summary = Summary::new(&plan);
            std::iter::from_fn(|| receiver.blocking_recv()).try_for_each(|batch| summary.add(&plan, &batch))?;
            Ok::<_, Error>(summary)
        };
        (sender, tokio::task::spawn_blocking(work))
    };
    let (senders, workers): (Vec<_>, Vec<_>) = (0..crate::cores()).map(start).unzip();
    for sender in senders.iter().cycle() {
        let Some(batch) = batches.try_next().await? else { break };
        // A worker stops only on an error, which is taken from it below.
        if sender.send(batch).await.is_err() {
            break;
        }
    }
    drop(senders);
    let mut all = Summary::new(&plan);
    for worker in workers {
        all.merge(worker.await??)?;
    }
    Ok(all)
}

impl Summary {
    pub fn new(plan: &Plan) -> Self {
        let most_slices = plan.slice_counts.iter().copied().max().unwrap_or(1) as usize;
        let key = KeySummary {
            slices: plan.slice_counts.iter().map(|&count| vec![(0, 0); count as usize]).collect(),
            counts: KeyCounts::new(COUNTERS_MIN.max(COUNTERS_PER_SLICE * most_slices)),
            nulls: 0,
            repeats: 0,
            names: FxHashMap::default(),
            is_example: false,
        };
        Self { rows: 0, keys: vec![key; plan.keys.len()] }
    }

    fn count_rows(&mut self, rows: u128) -> Result<()> {
        const ROWS_MAX: u128 = 1_000_000_000_000_000;
        if u128::from(self.rows) + rows > ROWS_MAX {
            return Err(Error::Limit("the weights add up to over 10^15 rows; divide them".into()));
        }
        self.rows += rows as u64;
        Ok(())
    }

    fn add(&mut self, plan: &Plan, batch: &RecordBatch) -> Result<()> {
        let weights = plan.weight.map_or(Ok(vec![1; batch.num_rows()]), |at| weights(batch.column(at)))?;
        self.count_rows(weights.iter().copied().map(u128::from).sum())?;
        let mut bytes = row_bytes(&batch.columns()[..plan.own_columns], batch.num_rows());
        bytes.iter_mut().zip(&weights).for_each(|(bytes, weight)| *bytes = bytes.saturating_mul(*weight));
        for (summary, columns) in self.keys.iter_mut().zip(&plan.keys) {
            let column = |&at: &usize| {
                let (column_type, ignores_case) = plan.columns[at].clone();
                let values = arrow::compute::cast(batch.column(at), &column_type.arrow())?;
                Ok::<_, Error>(KeyColumn {
                    values: if ignores_case { fold_case(&values) } else { values },
                    column_type,
                })
            };
            let key: Vec<KeyColumn> = columns.iter().map(column).try_collect()?;
            summary.add(plan, &key, &weights, &bytes, self.rows / NAMED_ONE_IN)?;
        }
        Ok(())
    }

    /// The whole of the candidate `at`. The rows of keys that are not listed are shared evenly among the slices.
    pub fn add_counted(&mut self, plan: &Plan, at: usize, counted: &Counted<'_>) -> Result<()> {
        let &Counted { all_keys, all_rows, row_bytes, .. } = counted;
        if at == 0 {
            self.count_rows(all_rows.into())?;
        }
        let listed = counted.rows.iter().try_fold(0_u64, |sum, &rows| sum.checked_add(rows));
        let Some(other_rows) = listed.and_then(|listed| all_rows.checked_sub(listed)).filter(|_| all_rows == self.rows)
        else {
            invalid!("two counts of the table differ; give a condition that picks the same rows each time");
        };
        let summary = &mut self.keys[at];
        let column = |(&column, texts): (&usize, &Vec<Option<&str>>)| {
            let (column_type, mut rejects) = (plan.columns[column].0.clone(), Vec::new());
            let values = parse_column(&column_type, texts.iter().copied(), &Spelling::default(), &mut rejects)?;
            if rejects.is_empty() {
                return Ok::<_, Error>(KeyColumn { values, column_type });
            }
            // Such as a date of `infinity`, which is still a key.
            summary.is_example = true;
            Ok(KeyColumn { values: Arc::new(StringViewArray::from(texts.clone())), column_type: ColumnType::Text })
        };
        let key: Vec<_> = plan.keys[at].iter().zip(&counted.texts).map(column).try_collect()?;
        let bytes = counted.rows.iter().map(|rows| rows.saturating_mul(row_bytes)).collect_vec();
        summary.add(plan, &key, &counted.rows, &bytes, all_rows / NAMED_ONE_IN)?;
        summary.is_example |= counted.stands_in || other_rows > 0;
        if other_rows > 0 {
            summary.counts.add_unlisted(all_keys.saturating_sub(counted.rows.len() as u64).max(1), other_rows);
        }
        for slices in &mut summary.slices {
            let count = slices.len() as u64;
            for (slice, at) in slices.iter_mut().zip(0..) {
                let rows = (other_rows + at) / count;
                *slice = (slice.0 + rows, slice.1.saturating_add(rows.saturating_mul(row_bytes)));
            }
        }
        Ok(())
    }

    pub fn merge(&mut self, other: Self) -> Result<()> {
        for (ours, theirs) in self.keys.iter_mut().zip(other.keys) {
            for (slice, (rows, bytes)) in ours.slices.iter_mut().flatten().zip(theirs.slices.into_iter().flatten()) {
                *slice = (slice.0 + rows, slice.1.saturating_add(bytes));
            }
            ours.counts.merge(&theirs.counts);
            (ours.nulls, ours.repeats) = (ours.nulls + theirs.nulls, ours.repeats + theirs.repeats);
            ours.names.extend(theirs.names);
        }
        self.count_rows(other.rows.into())
    }
}

impl KeySummary {
    fn add(&mut self, plan: &Plan, key: &[KeyColumn], weights: &[u64], bytes: &[u64], named_from: u64) -> Result<()> {
        let keys = fingerprints(key, weights.len());
        let hashes =
            if plan.hash == HashFamily::Default { Hashes::of_fingerprints(&keys) } else { plan.hash.hashes(key)? };
        let places = plan.slice_counts.iter().map(|&count| hashes.place(count)).collect_vec();
        for (slices, places) in self.slices.iter_mut().zip(&places) {
            for (&place, &weight, &bytes) in izip!(places, weights, bytes) {
                let slice = &mut slices[place as usize];
                *slice = (slice.0 + weight, slice.1.saturating_add(bytes));
            }
        }
        let mut unnamed = Vec::new();
        for (row, (&key, &weight)) in keys.iter().zip(weights).enumerate() {
            let counted = self.counts.add(key, weight);
            if counted > named_from && counted - weight <= named_from {
                unnamed.push(row);
            }
        }
        self.nulls += keys.iter().zip(weights).map(|(&key, weight)| u64::from(key == NULL_KEY) * weight).sum::<u64>();
        self.repeats += keys.windows(2).filter(|pair| pair[0] == pair[1]).count() as u64;
        let renderers: Vec<Renderer<'_>> = key.iter().map(|column| Renderer::new(&column.values)).try_collect()?;
        for row in unnamed {
            self.names.entry(keys[row]).or_insert_with(|| {
                let text = renderers.iter().map(|values| values.text(row).unwrap_or("NULL".into())).join(", ");
                (
                    excerpt(&if key.len() > 1 { format!("({text})") } else { text }, 200),
                    places.iter().map(|places| places[row]).collect(),
                )
            });
        }
        self.counts.trim();
        if self.names.len() as u64 > 2 * NAMED_ONE_IN {
            self.names.retain(|&key, _| self.counts.holds(key));
        }
        Ok(())
    }
}

fn weights(column: &ArrayRef) -> Result<Vec<u64>> {
    let counts = column.data_type().is_integer().then(|| arrow::compute::cast(column, &DataType::Int64)).transpose()?;
    let counts = counts.and_then(|counts| {
        counts.as_primitive::<Int64Type>().iter().map(|count| u64::try_from(count?).ok()).collect::<Option<_>>()
    });
    match counts {
        Some(counts) => Ok(counts),
        None => invalid!("the weight must be a count in every row: a whole number, not negative and not NULL"),
    }
}

/// Each row's size before compression.
pub fn row_bytes(columns: &[ArrayRef], rows: usize) -> Vec<u64> {
    let fixed = |column: &ArrayRef| match column.data_type() {
        DataType::Utf8View => 0,
        DataType::Boolean => 1,
        DataType::Decimal128(..=18, _) => 8,
        other => other.primitive_width().unwrap_or_else(|| column.get_buffer_memory_size() / rows.max(1)),
    };
    let mut bytes = vec![columns.iter().map(fixed).sum::<usize>() as u64; rows];
    for texts in columns.iter().filter_map(|column| column.as_string_view_opt()) {
        bytes.iter_mut().zip(texts.lengths()).for_each(|(bytes, length)| *bytes += u64::from(length));
    }
    bytes
}
