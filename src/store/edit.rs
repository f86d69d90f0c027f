//! The changes that a commit can record, and when one conflicts with a commit made meanwhile.
//!
//! An edit is applied three times with this same code: to its transaction's own view, to the latest catalog at
//! commit, and on replay.

use std::sync::Arc;

use roaring::{RoaringBitmap, RoaringTreemap};
use serde::{Deserialize, Serialize};

use super::table::empty_slices;
use super::{Catalog, Distribution, LoadError, Run, Table, TableDefinition, TableId, View};
use crate::error::{Error, Result};
use crate::types::{TableName, Value, quote_identifier};

const LOAD_ERRORS_KEPT: usize = 10_000;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Edit {
    CreateSchema(String),
    /// With all that is in it.
    DropSchema(String),
    /// Conflicts if something has been put in it meanwhile.
    DropEmptySchema(String),
    CreateTable(TableId, Arc<TableDefinition>),
    DropTable(TableId),
    /// Creates or replaces.
    PutView(Arc<View>),
    DropView(TableName),
    Change(TableId, Change),
    LogLoadErrors(Vec<Arc<LoadError>>),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Change {
    /// Conflicts unless the table is at this version. It guards a change that was worked out from all its rows.
    Expect {
        version: u64,
    },
    /// New runs, each with its slice. An EVEN table's were dealt starting at slice `dealt_from`.
    Append {
        layout: u64,
        dealt_from: u32,
        runs: Vec<(u32, Run)>,
    },
    Delete {
        row_ids: RoaringTreemap,
    },
    /// Removes the runs whose partition has the given values; `None` matches any. With no values, all runs.
    Clear {
        partition: Vec<Option<Value>>,
    },
    /// Puts `new` where the first of `old` stood. The rows are the same, less any that were deleted.
    Swap {
        slice: u32,
        old: Vec<u64>,
        new: Vec<Run>,
    },
    /// Rows that the new definition would place elsewhere must have been cleared first.
    Redefine(Arc<TableDefinition>),
    Analyze,
}

impl Edit {
    pub(super) fn may_free_pages(&self) -> bool {
        matches!(
            self,
            Self::DropSchema(_)
                | Self::DropTable(_)
                | Self::Change(_, Change::Clear { .. } | Change::Swap { .. } | Change::Redefine(_))
        )
    }

    /// On failure the catalog may be partly changed, and must be discarded.
    pub(super) fn apply(&self, catalog: &mut Catalog) -> Result<()> {
        match self {
            Self::CreateSchema(name) => {
                if catalog.schemas.insert(name.clone()).is_some() {
                    return Err(Error::AlreadyExists { kind: "schema", name: quote_identifier(name) });
                }
            }
            Self::DropSchema(schema) => {
                for name in catalog.names_in(schema).cloned().collect::<Vec<_>>() {
                    catalog.views.remove(&name);
                    catalog.names.remove(&name).and_then(|id| catalog.tables.remove(&id));
                }
                catalog.schemas.remove(schema);
            }
            Self::DropEmptySchema(schema) => {
                if catalog.names_in(schema).next().is_some() {
                    return Err(Error::Conflict(format!("schema {}", quote_identifier(schema))));
                }
                catalog.schemas.remove(schema);
            }
            Self::CreateTable(id, definition) => {
                claim_name(catalog, &definition.name, *id)?;
                catalog.tables.insert(*id, Arc::new(Table::new(*id, definition.clone())));
            }
            Self::DropTable(id) => {
                let table = catalog.table_by_id(*id)?.clone();
                catalog.names.remove(&table.definition.name);
                catalog.tables.remove(id);
            }
            Self::PutView(view) => {
                catalog.views.remove(&view.name);
                check_name_is_free(catalog, &view.name)?;
                catalog.views.insert(view.name.clone(), view.clone());
            }
            Self::DropView(name) => drop(catalog.views.remove(name)),
            Self::Change(id, change) => {
                let mut table = Table::clone(catalog.table_by_id(*id)?);
                let old_name = table.definition.name.clone();
                change.apply(&mut table)?;
                if table.definition.name != old_name {
                    catalog.names.remove(&old_name);
                    claim_name(catalog, &table.definition.name, *id)?;
                }
                catalog.tables.insert(*id, Arc::new(table));
            }
            Self::LogLoadErrors(errors) => {
                catalog.load_errors.extend(errors.iter().cloned());
                catalog.load_errors =
                    catalog.load_errors.skip(catalog.load_errors.len().saturating_sub(LOAD_ERRORS_KEPT));
            }
        }
        Ok(())
    }
}

fn check_name_is_free(catalog: &Catalog, name: &TableName) -> Result<()> {
    if !catalog.has_schema(&name.schema) {
        return Err(Error::NotFound { kind: "schema", name: quote_identifier(&name.schema) });
    }
    if catalog.contains(name) {
        let kind = if catalog.views.contains_key(name) { "view" } else { "table" };
        return Err(Error::AlreadyExists { kind, name: name.to_string() });
    }
    Ok(())
}

fn claim_name(catalog: &mut Catalog, name: &TableName, id: TableId) -> Result<()> {
    check_name_is_free(catalog, name)?;
    catalog.names.insert(name.clone(), id);
    Ok(())
}

impl Change {
    fn apply(&self, table: &mut Table) -> Result<()> {
        let fits = match self {
            Self::Expect { version } => *version == table.version,
            Self::Append { layout, dealt_from, runs } => *layout == table.layout && append(table, *dealt_from, runs),
            Self::Delete { row_ids } => delete(table, row_ids),
            Self::Clear { partition } => clear(table, partition),
            Self::Swap { slice, old, new } => swap(table, *slice, old, new),
            Self::Redefine(definition) => redefine(table, definition),
            Self::Analyze => {
                (table.rows_at_analyze, table.rows_changed_since_analyze) = (table.visible_rows(), 0);
                true
            }
        };
        if !fits {
            return Err(Error::Conflict(format!("table {}", table.definition.name)));
        }
        table.version += u64::from(!matches!(self, Self::Expect { .. } | Self::Swap { .. } | Self::Analyze));
        Ok(())
    }
}

fn append(table: &mut Table, dealt_from: u32, runs: &[(u32, Run)]) -> bool {
    let sorted = extends_sorted_region(table, runs);
    let slices = table.definition.slices;
    let rows: u64 = runs.iter().map(|(_, run)| u64::from(run.rows)).sum();
    // Turning the deal to start at today's cursor lets concurrent INSERTs share it without conflict.
    let mut turn = 0;
    if table.definition.distribution == Distribution::Even {
        turn = table.even_cursor + slices - dealt_from;
        table.even_cursor = ((u64::from(table.even_cursor) + rows) % u64::from(slices)) as u32;
    }
    for (slice, run) in runs {
        Arc::make_mut(&mut table.slices[((slice + turn) % slices) as usize]).runs.push(Run { sorted, ..run.clone() });
    }
    table.rows_appended += rows;
    table.rows_changed_since_analyze += rows;
    true
}

/// A first load is sorted. A later one is too only if the table is fully sorted and every new key is above the old.
fn extends_sorted_region(table: &Table, runs: &[(u32, Run)]) -> bool {
    let lowest_new = runs.iter().map(|(_, run)| &run.first_key).min();
    let precedes = |old: &Run| !table.definition.interleaved && old.sorted && Some(&old.last_key) < lowest_new;
    !table.definition.sort_key.is_empty() && table.runs().all(precedes)
}

/// Fails if a row is gone or was deleted meanwhile.
fn delete(table: &mut Table, row_ids: &RoaringTreemap) -> bool {
    let mut marked = 0;
    for slice in &mut table.slices {
        for at in 0..slice.runs.len() {
            let positions = positions_of(&slice.runs[at], row_ids);
            if !positions.is_empty() {
                let deleted = Arc::make_mut(Arc::make_mut(slice).runs[at].deleted.get_or_insert_default());
                marked += positions.difference_len(deleted);
                *deleted |= positions;
            }
        }
    }
    table.rows_changed_since_analyze += marked;
    marked == row_ids.len()
}

fn positions_of(run: &Run, row_ids: &RoaringTreemap) -> RoaringBitmap {
    let (mut positions, mut offset) = (RoaringBitmap::new(), 0);
    for range in &run.row_ids {
        let mut ids = row_ids.iter();
        ids.advance_to(range.start);
        positions.extend(ids.take_while(|id| *id < range.end).map(|id| (offset + id - range.start) as u32));
        offset += range.end - range.start;
    }
    positions
}

fn clear(table: &mut Table, partition: &[Option<Value>]) -> bool {
    let matches =
        |run: &Run| partition.iter().zip(&run.partition).all(|(wanted, value)| wanted.iter().all(|w| w == value));
    let kept = table.with_runs(|_, run| !matches(run));
    table.rows_changed_since_analyze += table.visible_rows() - kept.visible_rows();
    table.slices = kept.slices;
    if partition.is_empty() {
        (table.even_cursor, table.rows_at_analyze, table.rows_changed_since_analyze) = (0, 0, 0);
    }
    true
}

fn swap(table: &mut Table, slice: u32, old: &[u64], new: &[Run]) -> bool {
    let Some(slice) = table.slices.get_mut(slice as usize) else { return false };
    let runs = &mut Arc::make_mut(slice).runs;
    let Some(first) = runs.iter().position(|run| old.contains(&run.id)) else { return false };
    let count = runs.len();
    runs.retain(|run| !old.contains(&run.id));
    let all_found = count - runs.len() == old.len();
    runs.splice(first..first, new.iter().cloned());
    all_found
}

fn redefine(table: &mut Table, definition: &Arc<TableDefinition>) -> bool {
    table.layout += u64::from(!table.definition.lays_out_like(definition));
    if definition.slices != table.definition.slices {
        if table.rows() > 0 {
            return false;
        }
        (table.slices, table.even_cursor) = (empty_slices(definition.slices), 0);
    }
    let is_kept = |id: &_| definition.columns.iter().any(|column| column.id == *id);
    if !table.definition.columns.iter().all(|column| is_kept(&column.id)) {
        for run in table.slices.iter_mut().flat_map(|slice| &mut Arc::make_mut(slice).runs) {
            Arc::make_mut(&mut run.contents).columns.retain(|id, _| is_kept(id));
        }
    }
    table.definition = definition.clone();
    true
}
