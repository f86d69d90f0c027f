//! A run: immutable, sorted rows of one slice, as pages for each column.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::ops::{Deref, Range};
use std::sync::Arc;

use arrow::array::{Array, AsArray, StringViewArray};
use arrow::compute::{max, min};
use arrow::datatypes::{ArrowNumericType, DataType, Decimal128Type, Float32Type, Float64Type};
use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use super::cache::Handle;
use super::heap::Extent;
use super::{ColumnId, PAGE_ROWS};
use crate::types::{Value, integers, valid_extremes};

/// Text bounds are cut to about this many bytes.
const TEXT_BOUND_BYTES: usize = 64;

/// A run as a table holds it now: its fixed contents, and what has happened to it since.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Run {
    pub contents: Arc<RunContents>,
    /// In the slice's sorted region: its keys follow those of the sorted runs before it.
    pub sorted: bool,
    /// Positions in the run.
    pub deleted: Option<Arc<RoaringBitmap>>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RunContents {
    pub id: u64,
    pub rows: u32,
    /// The id of each row, in order. A row keeps its id when small runs are merged.
    pub row_ids: Vec<Range<u64>>,
    pub partition: Vec<Value>,
    /// The sort key of the first and last rows.
    pub first_key: Vec<Value>,
    pub last_key: Vec<Value>,
    pub columns: BTreeMap<ColumnId, RunColumn>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct RunColumn {
    pub bytes: u64,
    /// Page `n` of every column holds the same rows: the run's zone `n`.
    pub pages: Vec<Page>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Page {
    pub extent: Extent,
    pub nulls: u32,
    /// No value is below the first or above the second. `None` for nested values, or if all are NULL.
    pub bounds: Option<(Value, Value)>,
    #[serde(skip)]
    pub(super) handle: Handle,
}

impl Page {
    /// The entry for `values`, which are stored at `extent`.
    pub fn new(extent: Extent, values: &dyn Array) -> Self {
        Self { extent, nulls: values.null_count() as u32, bounds: bounds_of(values), handle: Handle::default() }
    }
}

impl Deref for Run {
    type Target = RunContents;

    fn deref(&self) -> &RunContents {
        &self.contents
    }
}

impl Run {
    pub fn deleted_rows(&self) -> u64 {
        self.deleted.as_ref().map_or(0, |deleted| deleted.len())
    }

    pub fn visible_rows(&self) -> u64 {
        u64::from(self.rows) - self.deleted_rows()
    }

    pub fn zone_count(&self) -> usize {
        (self.rows as usize).div_ceil(PAGE_ROWS)
    }

    /// The positions that a zone covers.
    pub fn zone_span(&self, zone: usize) -> Range<u32> {
        let start = (zone * PAGE_ROWS) as u32;
        start..self.rows.min(start.saturating_add(PAGE_ROWS as u32))
    }

    pub fn visible_rows_in_zone(&self, zone: usize) -> u64 {
        let span = self.zone_span(zone);
        span.len() as u64 - self.deleted.as_ref().map_or(0, |deleted| deleted.range_cardinality(span))
    }

    /// Makes rows invisible to whoever reads this copy of the run.
    pub fn hide(&mut self, positions: Range<u32>) {
        Arc::make_mut(self.deleted.get_or_insert_default()).insert_range(positions);
    }

    /// The visible rows of a zone, counted from its start; `None` if none is deleted.
    pub fn visible_in_zone(&self, zone: usize) -> Option<Vec<u32>> {
        let span = self.zone_span(zone);
        let deleted = self.deleted.as_ref().filter(|deleted| deleted.range_cardinality(span.clone()) > 0)?;
        let mut visible = RoaringBitmap::new();
        visible.insert_range(span.clone());
        Some((visible - &**deleted).iter().map(|position| position - span.start).collect())
    }

    /// The position of the visible row that has `rank` visible rows before it.
    pub fn position_of_visible(&self, rank: u32) -> u32 {
        let Some(deleted) = &self.deleted else { return rank };
        let (mut low, mut high) = (rank, self.rows);
        while low < high {
            let middle = low.midpoint(high);
            let visible_through = u64::from(middle) + 1 - deleted.rank(middle);
            if visible_through > rank.into() { high = middle } else { low = middle + 1 }
        }
        low
    }

    pub fn zone_row_ids(&self, zone: usize) -> impl Iterator<Item = u64> {
        let span = self.zone_span(zone);
        self.row_ids.iter().cloned().flatten().skip(span.start as usize).take(span.len())
    }

    pub fn page(&self, column: ColumnId, zone: usize) -> Option<&Page> {
        self.columns.get(&column)?.pages.get(zone)
    }

    pub fn bytes(&self) -> u64 {
        self.columns.values().map(|column| column.bytes).sum()
    }
}

/// Bounds for a page's values.
pub fn bounds_of(array: &dyn Array) -> Option<(Value, Value)> {
    fn ends<T: ArrowNumericType>(array: &dyn Array, value: impl Fn(T::Native) -> Value) -> Option<(Value, Value)> {
        Some((value(min(array.as_primitive::<T>())?), value(max(array.as_primitive::<T>())?)))
    }
    match array.data_type() {
        DataType::Float32 => ends::<Float32Type>(array, |real| Value::Float(real.into())),
        DataType::Float64 => ends::<Float64Type>(array, Value::Float),
        DataType::Decimal128(..) => ends::<Decimal128Type>(array, Value::Decimal),
        DataType::Utf8View => {
            let (low, high) = text_ends(array.as_string_view())?;
            Some((Value::Text(low[..low.floor_char_boundary(TEXT_BOUND_BYTES)].into()), upper_bound(high)))
        }
        _ => {
            let (low, high) = valid_extremes(&integers(array)?, array.nulls())?;
            Some((Value::Integer(low), Value::Integer(high)))
        }
    }
}

/// The least text and the greatest. A view holds its text's first four bytes, which settle nearly every comparison.
fn text_ends(texts: &StringViewArray) -> Option<(&str, &str)> {
    let (views, prefix) = (texts.views(), |view: u128| ((view >> 32) as u32).swap_bytes());
    let precedes = |a: usize, b: usize| match prefix(views[a]).cmp(&prefix(views[b])) {
        Ordering::Equal => views[a] != views[b] && texts.value(a) < texts.value(b),
        order => order.is_lt(),
    };
    let mut rows = (0..texts.len()).filter(|&row| texts.is_valid(row));
    let first = rows.next()?;
    let (low, high) = rows.fold((first, first), |(low, high), row| {
        (if precedes(row, low) { row } else { low }, if precedes(high, row) { row } else { high })
    });
    Some((texts.value(low), texts.value(high)))
}

fn upper_bound(text: &str) -> Value {
    match text.char_indices().find(|&(at, character)| at >= TEXT_BOUND_BYTES && character != char::MAX) {
        Some((cut, _)) => Value::Text(format!("{}{}", &text[..cut], char::MAX).into()),
        None => Value::Text(text.into()),
    }
}
