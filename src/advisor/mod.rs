//! Advice on distribution and sort keys, for files that are not loaded yet and for stored tables.
//!
//! Evenness is a gate and not a ranking: each key is judged safe or not, and a workload chooses among the safe ones.

mod advice;
mod candidates;
mod chance;
mod counter;
mod database;
mod files;
mod judge;
mod keys;
mod search;
#[cfg(feature = "workers")]
mod spread;
mod summary;
mod workload;

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;

pub use self::advice::*;
use self::counter::Counter;
pub use self::counter::Here;
use self::database::DatabaseTable;
pub use self::files::{Crew, Files};
#[cfg(feature = "workers")]
pub use self::spread::Worker;
use self::workload::{Layout, Subject};
use crate::collector::{Kind, Link, SourceConfig};
use crate::engine::{Engine, Study, Usage, describe};
use crate::error::{Result, invalid, unsupported};
use crate::placement::{HashFamily, check_slices};
use crate::sql::{Dialect, ObjectName, Script, Source};
use crate::store::{Distribution, TableDefinition};
use crate::types::{DEFAULT_SCHEMA, excerpt, quote_identifier};

/// Filters are tried on this many random rows of each table.
const SAMPLE_ROWS: usize = 20_000;
const SLICE_COUNTS_MAX: usize = 16;
const ABOUT_ONE_TABLE: &[&str] = &["key", "where", "total-rows", "weight"];

/// A table to advise on, and who counts its rows.
type Asked<'a> = (TableDefinition, Box<dyn Counter + 'a>);

pub async fn for_files(engine: &Arc<Engine>, files: &Files, question: &Question, crew: &dyn Crew) -> Result<Advice> {
    if !crew.reads_here() {
        refuse("--workers", question, &["workload", "total-rows"])?;
    }
    let mut study = Study::new(engine, question.dialect);
    let tables = files::attach(engine, &mut study, files, crew).await?;
    let tables = tables.into_iter().map(|(table, rows)| (table, crew.counter(rows))).collect();
    let queries = Queries::of_script(&mut study, question).await;
    advise(&study, tables, queries, question, false).await
}

/// `engine` only plans the keys, and gives the slice count where neither the question nor the source does.
pub async fn for_source(
    engine: &Arc<Engine>,
    source: &SourceConfig,
    names: &[String],
    question: &Question,
) -> Result<Advice> {
    refuse("--source", question, &["workload", "total-rows", "weight"])?;
    check(question, names.len())?;
    let layouts = source.source().layouts().await?;
    let (link, mut tables) = (Link::open(source).await?, Vec::new());
    for name in names {
        let (found, mut table, mut warnings) =
            DatabaseTable::find(&link, source, &layouts, &ObjectName::typed(name), question.filter.as_deref()).await?;
        if table.slices == 0 {
            table.slices = engine.options().slices;
            warnings
                .extend(question.slices.is_empty().then(|| "The source gives no slice count; give --slices.".into()));
        }
        let mut study = Study::new(engine, question.dialect);
        study.attach(&table.name.table, table.schema(), Box::new(|| futures::stream::empty().boxed()))?;
        for mut advice in advise(&study, vec![(table, Box::new(found))], None, question, true).await?.tables {
            // Only part of the table's definition was read, and the statements are Redshift's.
            advice.ddl.clear();
            advice.alter.retain(|_| source.kind == Kind::Redshift);
            advice.warnings.append(&mut warnings);
            tables.push(advice);
        }
    }
    link.close().await.map(|()| Advice { tables, workload: None })
}

/// With no names, for every table. The tables that the workload joins to the named ones are advised with them.
pub async fn for_stored(engine: &Arc<Engine>, names: &[String], question: &Question) -> Result<Advice> {
    let mut study = Study::new(engine, question.dialect);
    let all = study.tables()?;
    let mut tables: Vec<_> = names.iter().map(|name| study.table(&ObjectName::typed(name))).try_collect()?;
    let is_for_one = question.flag_among(ABOUT_ONE_TABLE).is_some();
    let queries = match question.workload {
        None if is_for_one => None,
        None => Queries::of_history(engine, &mut study).await,
        Some(_) => Queries::of_script(&mut study, question).await,
    };
    let joins = queries
        .iter()
        .flat_map(|queries| &queries.read)
        .flat_map(|(usage, _)| usage.joins.iter().map(|join| join.scans.map(|scan| &usage.scans[scan].table)));
    let joined =
        joins.filter(|pair| tables.iter().any(|table| pair.contains(&&table.definition.name))).flatten().collect_vec();
    tables.extend(
        all.iter().filter(|table| names.is_empty() || !is_for_one && joined.contains(&&table.definition.name)).cloned(),
    );
    let tables = tables
        .iter()
        .unique_by(|table| table.id)
        .map(|table| (TableDefinition::clone(&table.definition), Box::new(Here) as _));
    advise(&study, tables.collect(), queries, question, true).await
}

#[derive(Default)]
struct Queries {
    /// Each with how often it runs.
    read: Vec<(Usage, usize)>,
    unread: Vec<String>,
}

impl Queries {
    async fn of_script(study: &mut Study, question: &Question) -> Option<Self> {
        let (mut script, mut queries) = (Script::new(question.workload.as_ref()?), Self::default());
        while let Some(source) = script.next(study.dialect()) {
            queries.add(study.usage(source, None).await, &format!("line {}: ", source.start.line), source.text, 1);
        }
        Some(queries)
    }

    /// `None` if no recent query joins or filters a table.
    async fn of_history(engine: &Engine, study: &mut Study) -> Option<Self> {
        let (recent, mut queries) = (engine.history().recent(), Self::default());
        let texts =
            recent.iter().filter(|one| one.succeeded).filter_map(|one| Some((one.query_text.as_deref()?, one.dialect)));
        for ((text, dialect), times) in texts.counts().into_iter().sorted_by_key(|((text, _), _)| *text) {
            queries.add(study.usage(Source::whole(text), Some(dialect)).await, "", text, times);
        }
        let tells = |usage: &Usage| {
            !usage.joins.is_empty() || usage.scans.iter().any(|scan| !scan.prunable_columns().is_empty())
        };
        queries.read.iter().any(|(usage, _)| tells(usage)).then_some(queries)
    }

    fn add(&mut self, usage: Result<Usage>, place: &str, text: &str, times: usize) {
        match usage {
            Ok(usage) => self.read.extend((!usage.scans.is_empty()).then_some((usage, times))),
            Err(error) => {
                self.unread.push(format!("{place}{}: {error}", excerpt(&text.split_whitespace().join(" "), 50)))
            }
        }
    }
}

async fn advise(
    study: &Study,
    tables: Vec<Asked<'_>>,
    queries: Option<Queries>,
    question: &Question,
    is_stored: bool,
) -> Result<Advice> {
    check(question, tables.len())?;
    let slice_counts: Vec<u32> = question.slices.iter().unique().map(|&count| check_slices(count)).try_collect()?;
    let hash = question.hash.as_deref().map(str::parse::<HashFamily>).transpose()?;
    let mut subjects = Vec::new();
    for (table, counter) in tables {
        let is_for_hive = question.dialect == Dialect::Hive && !is_stored && table.hash == HashFamily::Default;
        let hash = hash.unwrap_or(if is_for_hive { HashFamily::Hive2 } else { table.hash });
        let slices = slice_counts.first().copied().unwrap_or(table.slices);
        let table = TableDefinition { slices, hash, ..table };
        let judged =
            candidates::judge(study, &*counter, &table, slice_counts.get(1..).unwrap_or_default(), question).await?;
        let sample =
            if queries.is_some() { sample(study, &table).await? } else { RecordBatch::new_empty(table.schema()) };
        subjects.push(Subject { table, is_stored, judged, sample });
    }
    let (layouts, workload) = match queries {
        None => (subjects.iter().map(without_workload).collect(), None),
        Some(Queries { read, unread }) if read.is_empty() => {
            invalid!(
                "the workload has no query on these tables{}",
                unread.iter().take(3).map(|why| format!("; {why}")).join("")
            )
        }
        Some(Queries { read, unread }) => {
            let workload::Choice { layouts, bytes_moved, blocks_read } = workload::choose(&subjects, &read);
            let queries = read.iter().map(|(_, times)| times).sum();
            (layouts, Some(WorkloadAdvice { queries, unread, bytes_moved, blocks_read }))
        }
    };
    let advice = |(Subject { table: now, judged, .. }, Layout { mut table, mut reasons })| {
        table.automatic = false;
        table
            .columns
            .retain(|column| question.weight.as_ref().is_none_or(|weight| weight.to_lowercase() != column.name()));
        reasons.extend(left_out_of_ddl(&table, question.dialect));
        let names = |ids| table.names(ids).into_iter().map(str::to_owned).collect_vec();
        TableAdvice {
            name: if is_stored { table.name.to_string() } else { table.name.table.clone() },
            rows: judged.rows,
            slices: table.slices,
            hash: table.hash.to_string(),
            diststyle: table.diststyle(),
            distkey: Some(names(table.distribution_key())).filter(|key| !key.is_empty()),
            sortkey: names(&table.sort_key),
            ddl: ddl(table.clone(), question.dialect),
            alter: if is_stored { alterations(&now, &table) } else { Vec::new() },
            warnings: judged.warnings,
            candidates: judged.candidates,
            reasons,
        }
    };
    Ok(Advice { tables: subjects.into_iter().zip(layouts).map(advice).collect(), workload })
}

/// The `flags` need rows in this process, which `way` does not bring.
fn refuse(way: &str, question: &Question, flags: &[&str]) -> Result<()> {
    match question.flag_among(flags) {
        Some(flag) => unsupported!("--{flag} with {way} (run it on files of the rows, or of a sample)"),
        None => Ok(()),
    }
}

fn check(question: &Question, tables: usize) -> Result<()> {
    if let Some(flag) = question.flag_among(ABOUT_ONE_TABLE).filter(|_| tables > 1) {
        invalid!("--{flag} is about one table, and {tables} are named; for the parts of one table, give their folder");
    }
    if question.weight.is_some() && question.workload.is_some() {
        invalid!("--workload needs the table's own rows, and --weight gives only counts");
    }
    if question.slices.len() > SLICE_COUNTS_MAX {
        invalid!("--slices takes up to {SLICE_COUNTS_MAX} counts");
    }
    Ok(())
}

async fn sample(study: &Study, table: &TableDefinition) -> Result<RecordBatch> {
    let rows = study
        .read(&format!("SELECT * FROM {} SAMPLE RANDOMIZED ALLOCATION {SAMPLE_ROWS}", table.name.as_sql()))
        .await?;
    let batches: Vec<RecordBatch> = rows.batches.try_collect().await?;
    Ok(arrow::compute::concat_batches(&batches.first().map_or(table.schema(), RecordBatch::schema), &batches)?)
}

fn without_workload(subject: &Subject) -> Layout {
    let (distribution, reason) = match subject.harmless() {
        Some(kept) if kept != Distribution::Even => (kept, "Its declared layout does no harm, so it stays."),
        None if !subject.table.distribution_key().is_empty() => {
            (Distribution::Even, "Its declared key is not safe, and no workload shows that another would pay.")
        }
        _ => {
            (Distribution::Even, "A key pays only in joins. Given a workload, the advisor chooses among the safe ones.")
        }
    };
    Layout { table: TableDefinition { distribution, ..subject.table.clone() }, reasons: vec![reason.into()] }
}

/// What the layout has that the dialect's DDL cannot say.
fn left_out_of_ddl(table: &TableDefinition, dialect: Dialect) -> Option<String> {
    let sorts = dialect == Dialect::Hive && !table.distribution_key().is_empty();
    let parts =
        [(table.distribution == Distribution::All, "ALL"), (!table.sort_key.is_empty() && !sorts, "this sort key")];
    let parts =
        parts.into_iter().filter(|(has, _)| *has && dialect != Dialect::Redshift).map(|(_, part)| part).join(" or ");
    (!parts.is_empty())
        .then(|| format!("The {dialect} DDL has no words for {parts}, so it gains less than is predicted."))
}

/// The warehouse's own statement. Only where it has no words for a published hash does it get skewd's `WITH`.
fn ddl(mut table: TableDefinition, dialect: Dialect) -> String {
    table.hash = match (dialect, table.hash) {
        _ if table.distribution_key().is_empty() => HashFamily::Default,
        (Dialect::Hive, hash) if hash != HashFamily::Hive1 => HashFamily::Hive2,
        (_, hash) => hash,
    };
    describe(&table, dialect, if table.hash == HashFamily::Default { table.slices } else { 0 })
}

fn alterations(now: &TableDefinition, advised: &TableDefinition) -> Vec<String> {
    let names = |ids| advised.names(ids).into_iter().map(quote_identifier).join(", ");
    let style = match &advised.distribution {
        Distribution::Even => "EVEN".into(),
        Distribution::All => "ALL".into(),
        Distribution::Key(key) if key.len() == 1 => format!("KEY DISTKEY {}", names(key)),
        Distribution::Key(key) => format!("KEY DISTKEY ({})", names(key)),
    };
    let name = if now.name.schema == DEFAULT_SCHEMA { quote_identifier(&now.name.table) } else { now.name.as_sql() };
    let changes = [
        (now.distribution != advised.distribution).then(|| format!("DISTSTYLE {style}")),
        (now.sort_key != advised.sort_key).then(|| format!("SORTKEY ({})", names(&advised.sort_key))),
    ];
    changes.into_iter().flatten().map(|change| format!("ALTER TABLE {name} ALTER {change};")).collect()
}
