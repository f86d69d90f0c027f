//! The daemon's own store. Its figures come from the manifests, so they are exact and cost no row.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Reading, Source};
use crate::diagnostics::{LOCAL_SOURCE, TableFigures};
use crate::engine::Engine;
use crate::error::Result;
use crate::store::TEMPORARY_SCHEMA_PREFIX;

/// An engine's tables as of its last commit, without sessions' temporary ones.
pub struct Local(pub Arc<Engine>);

#[async_trait]
impl Source for Local {
    fn name(&self) -> &str {
        LOCAL_SOURCE
    }

    async fn read(&self) -> Result<Reading> {
        let catalog = self.0.store().snapshot().catalog;
        let figures = move || {
            let lasting =
                catalog.tables().filter(|table| !table.definition.name.schema.starts_with(TEMPORARY_SCHEMA_PREFIX));
            lasting.map(|table| TableFigures::of(table)).collect()
        };
        Ok(Reading { tables: tokio::task::spawn_blocking(figures).await?, notes: Vec::new() })
    }
}
