//! Who goes through a table's rows: this process, some workers, or the database that holds them.

use std::sync::Arc;

use async_trait::async_trait;

use super::summary::{Plan, Summary, summarise};
use crate::engine::{ResultColumn, Study};
use crate::error::Result;
use crate::types::TableName;

/// The rows and columns that are judged.
pub struct Selection {
    pub table: TableName,
    /// In SQL, and in the order of the plan's columns.
    pub items: Vec<String>,
    /// Empty, or a WHERE clause after a blank.
    pub filter: String,
}

impl Selection {
    pub fn unfiltered(&self) -> String {
        format!("SELECT {} FROM {}", self.items.join(", "), self.table.as_sql())
    }

    pub fn query(&self) -> String {
        self.unfiltered() + &self.filter
    }
}

#[async_trait]
pub trait Counter: Send + Sync {
    /// The types of the selection's items. It reads no row.
    fn columns(&self, study: &Study, selection: &Selection) -> Result<Vec<ResultColumn>> {
        study.columns(&selection.query())
    }

    async fn summarise(&self, study: &Study, selection: &Selection, plan: Arc<Plan>) -> Result<Summary>;
}

/// This process.
pub struct Here;

#[async_trait]
impl Counter for Here {
    async fn summarise(&self, study: &Study, selection: &Selection, plan: Arc<Plan>) -> Result<Summary> {
        summarise(plan, study.read(&selection.query()).await?.batches).await
    }
}
