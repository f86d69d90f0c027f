//! The extended query protocol. A prepared statement is its text; each Bind parses it with the values in place.

use std::sync::Arc;

use itertools::Itertools;
use pgwire::messages::data::{NoData, ParameterDescription};
use pgwire::messages::extendedquery::{
    Bind, BindComplete, CloseComplete, Parse, ParseComplete, TARGET_TYPE_BYTE_STATEMENT,
};
use pgwire::messages::response::{CommandComplete, EmptyQueryResponse};
use pgwire::messages::{PgWireBackendMessage as Backend, PgWireFrontendMessage as Frontend};

use super::connection::{Connection, Open};
use super::parameters::{literal, stand_in, type_of};
use super::rows::{Formats, description, stored_type};
use crate::engine::ResultColumn;
use crate::error::{Error, Result, invalid, unsupported};
use crate::sql::{Script, Statement};
use crate::types::{ColumnType, PgType};

const PARAMETERS_MAX: usize = u16::MAX as usize;
/// Of prepared statements, and again of portals, on one connection.
const NAMES_MAX: usize = 10_000;

pub struct Prepared {
    text: Arc<str>,
    types: Vec<ColumnType>,
    /// The result types that the client was told, and will read the rows by.
    promised: Option<Vec<u32>>,
}

pub struct Bound {
    text: Arc<str>,
    formats: Formats,
    promised: Option<Vec<u32>>,
    state: State,
}

enum State {
    Empty,
    Waiting(Box<Statement>),
    Open(Open),
    Done,
}

fn oids(columns: &[ResultColumn]) -> Vec<u32> {
    columns.iter().map(|column| PgType::of(&stored_type(column)).oid).collect()
}

fn missing(kind: &'static str, name: &str) -> Error {
    Error::NotFound { kind, name: format!("{name:?}") }
}

impl Connection {
    pub async fn extended(&mut self, message: Frontend) -> Result<()> {
        if self.statements.len().max(self.portals.len()) >= NAMES_MAX
            && matches!(message, Frontend::Parse(_) | Frontend::Bind(_))
        {
            return Err(Error::Limit(format!(
                "a connection may hold {NAMES_MAX} prepared statements or portals; close some"
            )));
        }
        match message {
            Frontend::Parse(parse) => self.prepare(parse).await,
            Frontend::Bind(bind) => self.bind(bind).await,
            Frontend::Describe(describe) if describe.target_type == TARGET_TYPE_BYTE_STATEMENT => {
                self.describe_statement(&describe.name.unwrap_or_default()).await
            }
            Frontend::Describe(describe) => self.describe_portal(describe.name.unwrap_or_default()).await,
            Frontend::Execute(execute) => {
                let rows_max = usize::try_from(execute.max_rows).ok().filter(|&rows| rows > 0).unwrap_or(usize::MAX);
                self.execute(execute.name.unwrap_or_default(), rows_max).await
            }
            Frontend::Close(close) => {
                let name = close.name.unwrap_or_default();
                if close.target_type == TARGET_TYPE_BYTE_STATEMENT {
                    drop(self.statements.remove(&name))
                } else {
                    drop(self.portals.remove(&name))
                }
                self.send(Backend::CloseComplete(CloseComplete::new())).await
            }
            // The rest of a COPY that has already failed, or a Sync, which the caller answers.
            _ => Ok(()),
        }
    }

    /// The one statement of `text`, with `value` giving each parameter; `None` if there is none.
    async fn statement(
        &mut self,
        text: &Arc<str>,
        mut value: impl FnMut(usize) -> Result<String> + Send,
    ) -> Result<Option<Statement>> {
        self.script = text.clone();
        let (mut script, dialect) = (Script::new(text), self.session.lock().await.dialect());
        match [(); 2].map(|()| script.next(dialect)) {
            [Some(source), None] => self.session.lock().await.parse(source, &mut value).map(Some),
            [None, _] => Ok(None),
            _ => invalid!("a prepared statement can hold only one statement"),
        }
    }

    /// The statement with a stand-in for each parameter, and the highest parameter that it uses.
    async fn sketch(&mut self, text: &Arc<str>, types: Vec<ColumnType>) -> Result<(Option<Statement>, usize)> {
        let mut count = types.len();
        let value = |number: usize| {
            if !(1..=PARAMETERS_MAX).contains(&number) {
                invalid!("there is no parameter ${number}");
            }
            count = count.max(number);
            Ok(stand_in(types.get(number - 1).unwrap_or(&ColumnType::Text)))
        };
        Ok((self.statement(text, value).await?, count))
    }

    async fn prepare(&mut self, parse: Parse) -> Result<()> {
        let (text, mut types): (Arc<str>, Vec<_>) =
            (parse.query.into(), parse.type_oids.into_iter().map(type_of).try_collect()?);
        // A parameter that stands where only a quoted string can, such as COPY's path, parses only once it is bound.
        let count = match self.sketch(&text, types.clone()).await {
            Err(Error::Syntax { .. }) if !types.is_empty() => types.len(),
            sketched => sketched?.1,
        };
        types.resize(count, ColumnType::Text);
        self.statements.insert(parse.name.unwrap_or_default(), Prepared { text, types, promised: None });
        self.send(Backend::ParseComplete(ParseComplete::new())).await
    }

    async fn describe_statement(&mut self, name: &str) -> Result<()> {
        let prepared = self.statements.get(name).ok_or_else(|| missing("prepared statement", name))?;
        let (text, types, session) = (prepared.text.clone(), prepared.types.clone(), self.session.clone());
        self.send(Backend::ParameterDescription(ParameterDescription::new(
            types.iter().map(|of| PgType::of(of).oid).collect(),
        )))
        .await?;
        let columns = match self.sketch(&text, types).await?.0 {
            Some(statement) => {
                self.server
                    .app
                    .compute(async move { session.lock().await.describe(&statement).await })
                    .finish()
                    .await??
            }
            None => Vec::new(),
        };
        self.statements.entry(name.into()).and_modify(|prepared| prepared.promised = Some(oids(&columns)));
        self.send_description(&columns, &Formats::default()).await
    }

    async fn send_description(&mut self, columns: &[ResultColumn], formats: &Formats) -> Result<()> {
        self.send(if columns.is_empty() { Backend::NoData(NoData::new()) } else { description(columns, formats) }).await
    }

    async fn bind(&mut self, bind: Bind) -> Result<()> {
        let name = bind.statement_name.unwrap_or_default();
        let prepared = self.statements.get(&name).ok_or_else(|| missing("prepared statement", &name))?;
        if bind.parameters.len() != prepared.types.len() {
            invalid!(
                "{} parameters are bound, but the statement takes {}",
                bind.parameters.len(),
                prepared.types.len()
            );
        }
        let formats = Formats(bind.parameter_format_codes);
        let values = bind
            .parameters
            .iter()
            .zip(&prepared.types)
            .enumerate()
            .map(|(at, (bytes, of))| literal(of, bytes.as_deref(), formats.is_binary(at)));
        let (values, text, promised): (Vec<String>, _, _) =
            (values.try_collect()?, prepared.text.clone(), prepared.promised.clone());
        let value = move |number: usize| {
            values.get(number.wrapping_sub(1)).cloned().map_or_else(|| crate::sql::no_parameters(number), Ok)
        };
        let state =
            self.statement(&text, value).await?.map_or(State::Empty, |statement| State::Waiting(statement.into()));
        self.portals.insert(
            bind.portal_name.unwrap_or_default(),
            Bound { text, formats: Formats(bind.result_column_format_codes), promised, state },
        );
        self.send(Backend::BindComplete(BindComplete::new())).await
    }

    /// Takes a portal out of the map, started if `starts` says so of its statement.
    async fn take_portal(&mut self, name: &str, starts: fn(&Statement) -> bool) -> Result<Bound> {
        let mut portal = self.portals.remove(name).ok_or_else(|| missing("portal", name))?;
        portal.state = match portal.state {
            State::Waiting(statement) if starts(&statement) => {
                State::Open(self.open(*statement, portal.text.clone(), portal.formats.clone()).await?)
            }
            other => other,
        };
        Ok(portal)
    }

    /// Starting a query tells its columns, and changes nothing.
    async fn describe_portal(&mut self, name: String) -> Result<()> {
        let returns_rows = |statement: &Statement| {
            matches!(statement, Statement::Query(_) | Statement::Explain { .. } | Statement::Show(_))
        };
        let portal = self.take_portal(&name, returns_rows).await?;
        self.send_description(if let State::Open(open) = &portal.state { &open.columns } else { &[] }, &portal.formats)
            .await?;
        self.portals.insert(name, Bound { promised: None, ..portal });
        Ok(())
    }

    async fn execute(&mut self, name: String, rows_max: usize) -> Result<()> {
        let mut portal = self.take_portal(&name, |_| true).await?;
        match &mut portal.state {
            State::Open(open) => {
                if portal
                    .promised
                    .take()
                    .is_some_and(|promised| !promised.is_empty() && promised != oids(&open.columns))
                {
                    unsupported!(
                        "a prepared statement whose result types change (prepare it again, or cast its parameters)"
                    );
                }
                if self.send_rows(open, rows_max).await? {
                    portal.state = State::Done;
                }
            }
            State::Done => self.send(Backend::CommandComplete(CommandComplete::new("SELECT 0".into()))).await?,
            State::Empty | State::Waiting(_) => {
                self.send(Backend::EmptyQueryResponse(EmptyQueryResponse::new())).await?
            }
        }
        self.portals.insert(name, portal);
        Ok(())
    }
}
