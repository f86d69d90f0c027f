//! A reader's fixed view of the store.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::buffer::Buffer;
use arrow::compute::{concat, take};

use super::generation::Generation;
use super::heap::Heap;
use super::page::{self, Decoder, Rows};
use super::{Catalog, ColumnDefinition, Page, Run, TableDefinition};
use crate::error::{Error, Result};
use crate::types::{Spelling, parse_column, prefetch_value};

const PAGES_AT_ONCE: usize = 16;

/// Never blocks a writer, and stays readable through later commits and compactions.
#[derive(Clone)]
pub struct Snapshot {
    pub catalog: Catalog,
    pub(super) generation: Arc<Generation>,
    pub(super) heap: Arc<Heap>,
}

impl std::fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Snapshot").finish_non_exhaustive()
    }
}

impl Snapshot {
    /// Decodes rows of one column in one zone of a run.
    pub fn read(&self, run: &Run, zone: usize, column: &ColumnDefinition, rows: Rows<'_>) -> Result<ArrayRef> {
        let zone_rows = run.zone_span(zone).len();
        let Some(page) = run.page(column.id, zone) else {
            let cell = std::iter::once(column.backfill.as_deref());
            let value = parse_column(&column.column.column_type, cell, &Spelling::default(), &mut Vec::new())?;
            return Ok(take(&value, &UInt32Array::from_value(0, rows.count(zone_rows)), None)?);
        };
        decode(&*self.heap.read(page, &self.generation)?, page, column, zone_rows, rows)
    }

    /// Decodes some rows of one column from each of many zones, as one array.
    pub fn gather(&self, column: &ColumnDefinition, zones: &[(&Run, usize, &[u32])]) -> Result<ArrayRef> {
        let mut pages = Vec::with_capacity(zones.len());
        pages.extend(zones.iter().filter_map(|&(run, zone, _)| run.page(column.id, zone)));
        if pages.len() < zones.len() {
            let parts = zones.iter().map(|&(run, zone, rows)| self.read(run, zone, column, Rows::At(rows)));
            return Ok(concat(&parts.collect::<Result<Vec<_>>>()?.iter().map(AsRef::as_ref).collect::<Vec<_>>())?);
        }
        let data_type = column.column.column_type.arrow();
        let mut decoder = Decoder::new(&data_type, zones.iter().map(|(.., rows)| rows.len()).sum());
        let mut fetched = Vec::with_capacity(PAGES_AT_ONCE);
        // A few rows of a page cost little but the waits for memory, so several pages' waits are made to overlap.
        for (pages, zones) in pages.chunks(PAGES_AT_ONCE).zip(zones.chunks(PAGES_AT_ONCE)) {
            pages.iter().for_each(|&page| prefetch_value(page));
            pages.iter().for_each(|page| page.handle.prefetch());
            fetched.clear();
            for (page, &(run, zone, rows)) in pages.iter().zip(zones) {
                let bytes = page.handle.page().map_or_else(|| self.heap.read(page, &self.generation), Ok)?;
                page::prefetch_headers(&bytes, run.zone_span(zone).len(), page.nulls > 0, rows);
                fetched.push(bytes);
            }
            for (page, bytes, &(run, zone, rows)) in itertools::izip!(pages, &fetched, zones) {
                page::prefetch_rows(bytes, &data_type, run.zone_span(zone).len(), rows)
                    .map_err(|_| malformed(page, column))?;
            }
            for (page, bytes, &(run, zone, rows)) in itertools::izip!(pages, &fetched, zones) {
                decoder
                    .append(bytes, run.zone_span(zone).len(), Rows::At(rows))
                    .map_err(|_| malformed(page, column))?;
            }
        }
        decoder
            .finish()
            .map_err(|_| Error::Limit(format!("some rows of column {} are too large together", column.name())))
    }

    /// Decodes rows of every column in one zone of a run.
    pub fn read_zone(&self, table: &TableDefinition, run: &Run, zone: usize, rows: Rows<'_>) -> Result<RecordBatch> {
        let columns = table.columns.iter().map(|column| self.read(run, zone, column, rows));
        Ok(RecordBatch::try_new(table.schema(), columns.collect::<Result<_>>()?)?)
    }

    /// Reads every page from disk and decodes it. Returns the count of pages, or the table's first fault.
    pub fn verify(&self, table: &super::Table) -> Result<u64> {
        let mut pages = 0;
        for run in table.runs() {
            let ids: u64 = run.row_ids.iter().map(|range| range.end - range.start).sum();
            let deleted_beyond = run.deleted.as_ref().and_then(|deleted| deleted.max()) >= Some(run.rows);
            let uneven = run.columns.values().any(|column| column.pages.len() != run.zone_count());
            if ids != u64::from(run.rows) || deleted_beyond || uneven {
                return Err(Error::Damaged(format!("run {} does not have the {} rows it lists", run.id, run.rows)));
            }
            for (zone, column) in itertools::iproduct!(0..run.zone_count(), &table.definition.columns) {
                let Some(page) = run.page(column.id, zone) else { continue };
                let bytes = page.extent.read(&self.generation)?;
                let values = decode(&bytes, page, column, run.zone_span(zone).len(), Rows::All)?;
                if values.null_count() != page.nulls as usize || super::run::bounds_of(&values) != page.bounds {
                    return Err(malformed(page, column));
                }
                pages += 1;
            }
        }
        Ok(pages)
    }
}

fn decode(
    bytes: &Buffer,
    page: &Page,
    column: &ColumnDefinition,
    zone_rows: usize,
    rows: Rows<'_>,
) -> Result<ArrayRef> {
    page::decode(bytes, &column.column.column_type.arrow(), zone_rows, rows).map_err(|_| malformed(page, column))
}

fn malformed(page: &Page, column: &ColumnDefinition) -> Error {
    Error::Damaged(format!("the page of column {} at address {} is malformed", column.name(), page.extent.address))
}
