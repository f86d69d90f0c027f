//! Gives a query's names their meaning, as DataFusion's SQL planner asks for them.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, SchemaRef};
use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::catalog::view::ViewTable;
use datafusion::catalog::{MemTable, TableFunctionArgs};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column, DFSchema, DFSchemaRef, TableReference};
use datafusion::config::ConfigOptions;
use datafusion::datasource::provider_as_source;
use datafusion::error::Result as PlanResult;
use datafusion::execution::SessionState;
use datafusion::logical_expr::planner::{ContextProvider, ExprPlanner, RelationPlanner, TypePlanner};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{
    AggregateUDF, Expr, HigherOrderUDF, LogicalPlan, LogicalPlanBuilder, ScalarUDF, TableSource, WindowUDF,
};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::sql::planner::{NullOrdering, ParserOptions, PlannerContext, SqlToRel};

use super::lateral::LateralViews;
use super::{clauses, collation, expressions, hidden, lookups, origin};
use crate::engine::ResultColumn;
use crate::engine::context::{Context, missing};
use crate::engine::functions::{self, Arithmetic, SLICE_NUM};
use crate::engine::scan::StoredTable;
use crate::engine::views;
use crate::error::{Error, Result, invalid};
use crate::sql::{self, CLAUSES_MARK, Dialect, ObjectName, Query, ROW_ID_MARK, ast, display_name};
use crate::store::{Table, View};
use crate::types::{DATABASE, TableName};

const VIEW_DEPTH_MAX: usize = 32;
/// Each retry inlines one alias, and aliases may build on one another.
const ALIASES_INLINED_MAX: usize = 16;

/// A plan that means what the query does, and has not been optimised.
pub struct Bound {
    pub plan: LogicalPlan,
    /// The tables and views that the query itself names.
    pub relations: Vec<TableName>,
    /// Whether it may draw a sample.
    pub samples: bool,
}

impl Bound {
    pub fn columns(&self) -> Vec<ResultColumn> {
        let column = |(at, field): (usize, &FieldRef)| ResultColumn {
            name: display_name(field.name()).to_owned(),
            data_type: field.data_type().clone(),
            declared: origin::shown_text(&self.plan, at).map(|stored| stored.column.column_type.clone()),
            ignores_case: origin::shown_text(&self.plan, at).is_some_and(|stored| stored.ignores_case),
        };
        self.plan.schema().fields().iter().enumerate().map(column).collect()
    }
}

pub fn bind(context: &Context<'_>, query: &Query) -> Result<Bound> {
    Binder::new(context, context.settings.dialect, &context.settings.search_path, 0).bind(query)
}

pub fn bind_view(context: &Context<'_>, view: &View, depth: usize) -> Result<Bound> {
    if depth > VIEW_DEPTH_MAX {
        invalid!("view {} is defined by itself, or by views more than {VIEW_DEPTH_MAX} deep", view.name);
    }
    let dialect = view.dialect.parse()?;
    let mut bound =
        Binder::new(context, dialect, &view.search_path, depth).bind(&sql::parse_query(&view.query, dialect)?)?;
    let columns = bound.plan.schema().columns();
    if view.column_names.len() > columns.len() {
        invalid!("view {} names {} columns, but its query has {}", view.name, view.column_names.len(), columns.len());
    }
    let names: Vec<&str> = columns
        .iter()
        .enumerate()
        .map(|(at, column)| view.column_names.get(at).map_or(display_name(&column.name), String::as_str))
        .collect();
    if let Some(repeated) = itertools::Itertools::duplicates(names.iter()).next() {
        invalid!("view {} would have two columns named {repeated}; give one an alias", view.name);
    }
    let renamed = columns.iter().zip(names).map(|(column, name)| Expr::Column(column.clone()).alias(name));
    bound.plan = LogicalPlanBuilder::from(bound.plan.clone()).project(renamed)?.build()?;
    Ok(bound)
}

/// An expression on columns that have no collation, ready to be evaluated.
pub fn bind_expression(context: &Context<'_>, expr: &ast::Expr, columns: &DFSchemaRef) -> Result<Expr> {
    let binder = Binder::new(context, context.settings.dialect, &context.settings.search_path, 0);
    let expr = binder.planner().sql_to_expr(expr.clone(), columns, &mut PlannerContext::new())?.unalias_nested().data;
    if let Expr::Column(_) = expr {
        return Ok(expr);
    }
    let expr = expr.transform_up(|part| expressions::expression(part, columns, binder.dialect))?.data;
    let known = SimplifyContext::builder().with_schema(columns.clone());
    let known =
        known.with_query_execution_start_time(chrono::DateTime::from_timestamp_micros(context.tracker.started_micros));
    let known = known.with_config_options(binder.state().config_options().clone());
    let simplifier = ExprSimplifier::new(known.build()).with_max_cycles(1);
    Ok(simplifier.simplify(simplifier.coerce(expr, columns)?)?)
}

pub fn null_ordering(dialect: Dialect) -> NullOrdering {
    if dialect == Dialect::Redshift { NullOrdering::NullsMax } else { NullOrdering::NullsMin }
}

/// A scan of all of `table`, for plans that are built without SQL.
pub fn stored_scan(context: &Context<'_>, alias: &str, table: Arc<Table>) -> Result<LogicalPlanBuilder> {
    let stored = StoredTable::new(context.transaction.snapshot(), table, context.tracker);
    Ok(LogicalPlanBuilder::scan(TableReference::bare(alias), provider_as_source(Arc::new(stored)), None)?)
}

struct Binder<'a> {
    context: &'a Context<'a>,
    dialect: Dialect,
    search_path: &'a [String],
    view_depth: usize,
    expr_planners: Vec<Arc<dyn ExprPlanner>>,
    relation_planners: [Arc<dyn RelationPlanner>; 1],
    has_top: Cell<bool>,
    /// Which of the later passes have anything to do.
    met_clauses: Cell<bool>,
    met_hidden: Cell<bool>,
    met_collation: Cell<bool>,
    met_view: Cell<bool>,
    relations: RefCell<Vec<TableName>>,
}

impl<'a> Binder<'a> {
    fn new(context: &'a Context<'a>, dialect: Dialect, search_path: &'a [String], view_depth: usize) -> Self {
        let standard = context.engine.planners.parallel.state.expr_planners().iter().cloned();
        Self {
            context,
            dialect,
            search_path,
            view_depth,
            expr_planners: [Arc::new(Arithmetic(dialect)) as Arc<dyn ExprPlanner>]
                .into_iter()
                .chain(standard)
                .collect(),
            relation_planners: [Arc::new(LateralViews)],
            has_top: Cell::default(),
            met_clauses: Cell::default(),
            met_hidden: Cell::default(),
            met_collation: Cell::default(),
            met_view: Cell::default(),
            relations: RefCell::default(),
        }
    }

    fn state(&self) -> &SessionState {
        &self.context.engine.planners.parallel.state
    }

    fn planner(&self) -> SqlToRel<'_, Self> {
        let options = ParserOptions::new().with_parse_float_as_decimal(true).with_map_string_types_to_utf8view(true);
        SqlToRel::new_with_options(self, options.with_default_null_ordering(null_ordering(self.dialect)))
    }

    fn bind(self, query: &Query) -> Result<Bound> {
        self.has_top.set(query.has_top);
        let mut plan = self.plan_with_aliases(query)?;
        plan = lookups::resolve(plan)?;
        if self.met_hidden.get() {
            plan = hidden::resolve(plan)?;
        }
        if self.met_clauses.get() {
            plan = clauses::resolve(plan, self.context)?;
        }
        if self.met_collation.get() || self.met_view.get() {
            plan = collation::apply(plan)?;
        }
        let samples = self.met_clauses.get() || self.met_view.get();
        Ok(Bound { plan: expressions::rewrite(plan, self.dialect)?, relations: self.relations.into_inner(), samples })
    }

    /// A name that is no column may be an alias of the select list, which only a failure to find it can tell.
    fn plan_with_aliases(&self, query: &Query) -> Result<LogicalPlan> {
        let planner = self.planner();
        let columns_of = |query: ast::Query| {
            let parts =
                |column: Column| column.relation.iter().flat_map(TableReference::to_vec).chain([column.name]).collect();
            let plan = planner.sql_statement_to_plan(ast::Statement::Query(Box::new(query)))?;
            Ok(plan.schema().columns().into_iter().map(parts).collect())
        };
        let mut query = query.with_joins_spelled_out(&columns_of)?;
        for _ in 0..ALIASES_INLINED_MAX {
            match planner.sql_statement_to_plan(ast::Statement::Query(query.ast.clone())).map_err(Error::from) {
                Err(Error::UnknownColumn { name, .. }) if query.to_mut().inline_alias(&name) => {}
                Err(Error::UnknownColumn { name, hint: near })
                    if query.quotes(&name) && self.dialect != Dialect::Hive =>
                {
                    let hint = "double quotes make a name here; for a string use single quotes, or SET dialect = hive";
                    return Err(Error::UnknownColumn {
                        name,
                        hint: Some(near.map_or(hint.into(), |near| format!("{near} Or else {hint}"))),
                    });
                }
                outcome => return outcome,
            }
        }
        Err(Error::Limit(format!(
            "a query may reuse {ALIASES_INLINED_MAX} aliases of its select lists; use a subquery"
        )))
    }

    fn source(&self, name: &ObjectName) -> Result<Arc<dyn TableSource>> {
        let context = self.context;
        if let Some(attached) = context.client.attached.get(&name.table) {
            return Ok(provider_as_source(attached.clone()));
        }
        let Some(found) = context.find_along(name, self.search_path) else {
            self.met_collation.set(self.met_collation.get() || name.schema.as_deref() == Some(origin::DICTIONARY));
            let batch = views::system_view(context, name, self.view_depth)?.ok_or_else(|| missing(name))?;
            return Ok(provider_as_source(Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]])?)));
        };
        self.relations.borrow_mut().push(found.clone());
        if let Some(view) = context.catalog().find_view(&found) {
            self.met_view.set(true);
            return Ok(provider_as_source(Arc::new(ViewTable::new(
                bind_view(context, view, self.view_depth + 1)?.plan,
                None,
            ))));
        }
        let table = context.catalog().table(&found)?;
        self.met_collation.set(self.met_collation.get() || table.definition.columns.iter().any(collation::is_collated));
        let mut stored = StoredTable::new(context.transaction.snapshot(), table.clone(), context.tracker);
        stored.first_slice_seed = self.has_top.get().then_some(context.seed);
        Ok(provider_as_source(Arc::new(stored)))
    }
}

#[derive(Debug)]
struct WarehouseTypes(Dialect);

impl TypePlanner for WarehouseTypes {
    fn plan_type_field(&self, sql_type: &ast::DataType) -> PlanResult<Option<FieldRef>> {
        Ok(sql::column_type_of(sql_type, self.0).map(|column_type| Arc::new(Field::new("", column_type.arrow(), true))))
    }
}

impl ContextProvider for Binder<'_> {
    fn get_table_source(&self, name: TableReference) -> PlanResult<Arc<dyn TableSource>> {
        if let Some(database) = name.catalog().filter(|database| *database != DATABASE) {
            return Err(Error::NotFound { kind: "database", name: database.into() }.into());
        }
        Ok(self.source(&ObjectName { schema: name.schema().map(str::to_owned), table: name.table().to_owned() })?)
    }

    fn get_table_function_source(&self, name: &str, arguments: Vec<Expr>) -> PlanResult<Arc<dyn TableSource>> {
        let function = self
            .state()
            .table_functions()
            .get(name)
            .ok_or_else(|| Error::NotFound { kind: "table function", name: name.into() })?;
        let (simplifier, no_columns) =
            (ExprSimplifier::new(SimplifyContext::builder().with_current_time().build()), DFSchema::empty());
        let constants = arguments.into_iter().map(|argument| {
            let argument = argument.transform_up(|part| expressions::expression(part, &no_columns, self.dialect))?.data;
            simplifier.simplify(simplifier.coerce(argument, &no_columns)?)
        });
        let constants = constants.collect::<PlanResult<Vec<_>>>()?;
        Ok(provider_as_source(
            function.create_table_provider_with_args(TableFunctionArgs::new(&constants, self.state()))?,
        ))
    }

    fn create_cte_work_table(&self, name: &str, schema: SchemaRef) -> PlanResult<Arc<dyn TableSource>> {
        Ok(provider_as_source(Arc::new(CteWorkTable::new(name, schema))))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &self.expr_planners
    }

    fn get_relation_planners(&self) -> &[Arc<dyn RelationPlanner>] {
        &self.relation_planners
    }

    fn get_type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        Some(Arc::new(WarehouseTypes(self.dialect)))
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        match name {
            CLAUSES_MARK => self.met_clauses.set(true),
            SLICE_NUM | ROW_ID_MARK => self.met_hidden.set(true),
            _ => {}
        }
        let ours = functions::find(name, self.context, self.dialect).map(functions::Function::into_udf);
        ours.or_else(|| self.state().scalar_functions().get(name).cloned())
    }

    fn get_higher_order_meta(&self, name: &str) -> Option<Arc<HigherOrderUDF>> {
        self.state().higher_order_functions().get(name).cloned()
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        self.state().aggregate_functions().get(name).cloned()
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        self.state().window_functions().get(name).cloned()
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        self.state().config_options()
    }

    fn udf_names(&self) -> Vec<String> {
        self.state().scalar_functions().keys().cloned().collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        self.state().higher_order_functions().keys().cloned().collect()
    }

    fn udaf_names(&self) -> Vec<String> {
        self.state().aggregate_functions().keys().cloned().collect()
    }

    fn udwf_names(&self) -> Vec<String> {
        self.state().window_functions().keys().cloned().collect()
    }
}
