//! A session for looking at tables and queries. It sees one snapshot, changes nothing, and leaves no history.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;

use super::context::{Client, Context};
use super::outcome::{ResultColumn, Rows};
use super::plan::{self, Purpose};
use super::streamed::{Opener, streamed_table};
use super::tracker::Tracker;
use super::usage::Usage;
use super::{Engine, statements};
use crate::error::Result;
use crate::sql::{self, Dialect, InsertSource, ObjectName, Settings, Source, Statement, TableSource};
use crate::store::{Table, Transaction};

pub struct Study {
    engine: Arc<Engine>,
    client: Client,
    settings: Settings,
    /// Never committed. It holds the views that a workload makes.
    transaction: Transaction,
}

impl Study {
    pub fn new(engine: &Arc<Engine>, dialect: Dialect) -> Self {
        let (client, settings) = (Client::default(), Settings::new(dialect));
        Self { engine: engine.clone(), client, settings, transaction: engine.store.begin() }
    }

    fn context<'a>(&'a self, tracker: &'a Arc<Tracker>) -> Context<'a> {
        let (engine, transaction) = (&self.engine, self.transaction.clone());
        Context { engine, client: &self.client, settings: &self.settings, tracker, transaction, seed: 0 }
    }

    pub fn dialect(&self) -> Dialect {
        self.settings.dialect
    }

    pub fn tables(&self) -> Result<Vec<Arc<Table>>> {
        self.context(&Tracker::start()).table_or_all(None)
    }

    pub fn table(&self, name: &ObjectName) -> Result<Arc<Table>> {
        self.context(&Tracker::start()).table(name)
    }

    /// Lets queries read the rows that `open` gives as a table of this name, in any schema.
    pub fn attach(&mut self, name: &str, schema: SchemaRef, open: Opener) -> Result<()> {
        self.client.attached.insert(name.to_owned(), streamed_table(schema, open)?);
        Ok(())
    }

    /// What [`Self::read`] would give, without running the query.
    pub fn columns(&self, query: &str) -> Result<Vec<ResultColumn>> {
        let query = sql::parse_query(query, self.dialect())?;
        Ok(plan::plan(&self.context(&Tracker::start()), &query, Purpose::Write)?.columns)
    }

    /// Whether the query takes each row of one table by itself, so that it can be run on the table's parts.
    #[cfg(feature = "workers")]
    pub fn is_row_by_row(&self, query: &str) -> Result<bool> {
        use datafusion::common::tree_node::TreeNodeRecursion;
        use datafusion::logical_expr::LogicalPlan::{Aggregate, Subquery, Window};

        let bound = plan::bind(&self.context(&Tracker::start()), &sql::parse_query(query, self.dialect())?)?;
        let ended = bound.plan.apply_with_subqueries(|node| match node {
            Aggregate(_) | Subquery(_) | Window(_) => Ok(TreeNodeRecursion::Stop),
            _ => Ok(if node.inputs().len() > 1 { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue }),
        })?;
        Ok(ended != TreeNodeRecursion::Stop)
    }

    pub async fn read(&self, query: &str) -> Result<Rows> {
        let (tracker, query) = (Tracker::start(), sql::parse_query(query, self.dialect())?);
        let context = self.context(&tracker);
        plan::plan(&context, &query, Purpose::Write)?.rows(&context).await
    }

    /// What a statement would read, in `dialect` or else the current one. Only settings and views take effect.
    pub async fn usage(&mut self, source: Source<'_>, dialect: Option<Dialect>) -> Result<Usage> {
        let (tracker, mut usage) = (Tracker::start(), Usage::default());
        self.settings.dialect = dialect.unwrap_or(self.dialect());
        let text = self.settings.substitute(source.text).into_owned();
        let statement =
            sql::parse(Source { text: &text, ..source }, self.dialect(), sql::NESTING_MAX, &mut sql::no_parameters)?;
        let mut queries = Vec::new();
        match &statement {
            Statement::Query(query) | Statement::Explain { query, .. } => queries.push(query),
            Statement::Delete { rows, .. } | Statement::Update { rows, .. } if self.client.attached.is_empty() => {
                queries.push(rows);
            }
            Statement::Delete { .. } | Statement::Update { .. } => {
                crate::error::invalid!("files cannot be changed; give the SELECT of this {}", statement.tag());
            }
            Statement::Unload(unload) => queries.push(&unload.query),
            Statement::CreateTable(create) if let TableSource::Query { query, .. } = &create.source => {
                queries.push(query)
            }
            Statement::Insert(inserts) => queries.extend(inserts.iter().filter_map(|insert| match &insert.source {
                InsertSource::Query(query) => Some(query),
                InsertSource::Values(_) => None,
            })),
            Statement::Set { name, value } => self.settings.set(name, value.as_deref())?,
            Statement::Use(schema) => self.settings.use_schema(schema),
            Statement::CreateView(_) | Statement::Drop { is_view: true, .. } => {
                let mut context = self.context(&tracker);
                statements::run(&mut context, &statement, None).await?;
                self.transaction = context.transaction;
            }
            _ => {}
        }
        for query in queries {
            let context = self.context(&tracker);
            usage.add(&plan::simplify(&context, plan::bind(&context, query)?.plan, false)?)?;
        }
        Ok(usage)
    }
}
