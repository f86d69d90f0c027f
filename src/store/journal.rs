//! Commit records: a chain of deltas that leads back to a checkpoint of the whole catalog.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::generation::Generation;
use super::head::Tip;
use super::heap::{Extent, Tail};
use super::{Catalog, Edit, TableId};
use crate::error::{Error, Result};

/// Deltas may reach this size before a checkpoint is due, however small the catalog.
const DELTA_BYTES_MIN: u64 = 256 << 10;

/// The next ids to hand out.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Counters {
    pub table: TableId,
    pub row: u64,
}

#[derive(Serialize, Deserialize)]
struct Record<'a> {
    counters: Counters,
    body: Body<'a>,
}

#[derive(Serialize, Deserialize)]
enum Body<'a> {
    Checkpoint(Catalog),
    Delta { previous: Extent, edits: Cow<'a, [Edit]> },
}

/// The state after the last record written, which may not be durable yet.
#[derive(Clone, Default)]
pub struct Journal {
    pub catalog: Catalog,
    pub tip: Tip,
    checkpoint_bytes: u64,
    delta_bytes: u64,
}

impl Journal {
    pub fn replay(generation: &Generation, tip: Tip) -> Result<(Self, Counters)> {
        let mut journal = Self { tip, ..Self::default() };
        let (mut next, mut counters, mut deltas) = (Some(tip.record).filter(|_| tip.sequence > 0), None, Vec::new());
        let unreadable =
            |error: &dyn std::fmt::Display| Error::Damaged(format!("a commit cannot be replayed ({error})"));
        while let Some(extent) = next.take() {
            let record: Record<'_> = rmp_serde::from_slice(&extent.read(generation)?).map_err(|e| unreadable(&e))?;
            counters.get_or_insert(record.counters);
            match record.body {
                Body::Checkpoint(catalog) => {
                    (journal.catalog, journal.checkpoint_bytes) = (catalog, extent.length.into())
                }
                Body::Delta { previous, edits } => {
                    journal.delta_bytes += u64::from(extent.length);
                    deltas.push(edits);
                    next = Some(previous);
                }
            }
        }
        for edit in deltas.iter().rev().flat_map(|edits| edits.iter()) {
            edit.apply(&mut journal.catalog).map_err(|error| unreadable(&error))?;
        }
        // Table ids start where Redshift's object ids for users' tables do.
        Ok((journal, counters.unwrap_or(Counters { table: 100_000, row: 0 })))
    }

    /// Records a commit, given as its edits and the catalog that they lead to.
    ///
    /// A checkpoint is written once the deltas outweigh the last one, so the cost of a commit follows its size.
    pub fn commit(&mut self, edits: &[Edit], catalog: Catalog, counters: Counters, tail: &mut Tail) -> Result<()> {
        let is_checkpoint = self.tip.sequence == 0 || self.delta_bytes > self.checkpoint_bytes.max(DELTA_BYTES_MIN);
        let delta = Body::Delta { previous: self.tip.record, edits: edits.into() };
        let bytes = encode(counters, if is_checkpoint { Body::Checkpoint(catalog.clone()) } else { delta })?;
        self.tip = Tip { sequence: self.tip.sequence + 1, record: Extent::of(tail.end(), &bytes)? };
        tail.push(&bytes);
        (self.checkpoint_bytes, self.delta_bytes) = match is_checkpoint {
            true => (bytes.len() as u64, 0),
            false => (self.checkpoint_bytes, self.delta_bytes + bytes.len() as u64),
        };
        self.catalog = catalog;
        Ok(())
    }

    /// The journal after a durable checkpoint in `generation`, at or above `address`, in a leaf of its own.
    pub fn checkpoint_apart(&self, generation: &Generation, address: u64, counters: Counters) -> Result<Self> {
        let bytes = encode(counters, Body::Checkpoint(self.catalog.clone()))?;
        let record = Extent::of(generation.write_apart(address, &bytes)?, &bytes)?;
        let tip = Tip { sequence: self.tip.sequence + 1, record };
        generation.sync(tip)?;
        Ok(Self { catalog: self.catalog.clone(), tip, checkpoint_bytes: bytes.len() as u64, delta_bytes: 0 })
    }

    /// One that starts at `catalog`.
    pub fn of(catalog: Catalog) -> Self {
        Self { catalog, ..Self::default() }
    }

    /// Whether the catalog depends on records that may lie among pages.
    pub fn has_deltas(&self) -> bool {
        self.delta_bytes > 0
    }

    pub fn checkpoint_bytes(&self) -> u64 {
        self.checkpoint_bytes
    }
}

fn encode(counters: Counters, body: Body<'_>) -> Result<Vec<u8>> {
    rmp_serde::to_vec(&Record { counters, body }).map_err(|error| Error::Internal(error.to_string()))
}
