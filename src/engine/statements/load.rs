//! COPY and LOAD DATA.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;

use super::append::{Duplicates, append, overwrite};
use super::create::{add_table, plain_spec};
use super::definitions::new_table;
use super::shape::{Shape, given_columns};
use crate::engine::context::Context;
use crate::engine::tracker::Tracker;
use crate::error::{Error, Result, invalid};
use crate::ingest::{Dataset, Format, InputFile, Loaded, ReadOptions, Survey};
use crate::sql::Load;
use crate::store::{Change, LoadError, Table, TableId};
use crate::types::counted;

/// What a load passed over or made up for.
#[derive(Default)]
struct Tally {
    rejected: AtomicU64,
    padded: AtomicU64,
}

pub async fn load(context: &mut Context<'_>, load: &Load, input: Option<&Path>) -> Result<()> {
    let existing = match context.table(&load.table) {
        Err(Error::NotFound { .. }) if load.create.is_some() => None,
        found => Some(found?),
    };
    let options = load
        .options
        .clone()
        .or_else(|| existing.as_ref().map(|table| ReadOptions::hive(&table.definition.text_layout)));
    let options = ReadOptions { limits: context.engine.options.limits.text, ..options.unwrap_or_default() };
    let detects = options.format == Format::Detect;
    let dataset = Dataset::new(files(context, load, input).await?, options, context.client.progress.clone());
    let (table, survey) = match existing {
        None => create(context, load, &dataset).await.map(|(table, survey)| (table, Some(survey)))?,
        Some(table) => {
            check_keys(&table, load)?;
            (table, if detects { Some(dataset.spellings(dataset.survey()).await?) } else { None })
        }
    };
    let definition = &table.definition;
    let mut given = given_columns(definition, &load.columns, &load.partition, load.explicit_ids || detects)?;
    if let Some(survey) = survey.as_ref().filter(|survey| survey.has_fixed_names) {
        given.retain(|&at| survey.mentions(definition.columns[at].name()));
        if given.is_empty() {
            let names = definition.columns.iter().map(|column| column.name()).join(", ");
            invalid!(
                "the header names none of the columns of {} ({names}); if there is no header, say --no-header",
                definition.name
            );
        }
    }
    let target =
        dataset.target(given.iter().map(|&at| definition.columns[at].column.clone()).collect(), survey.as_ref());
    let (tally, tracker, (id, errors_max)) =
        (Arc::new(Tally::default()), context.tracker.clone(), (table.id, load.errors_max));
    let shared = tally.clone();
    let batches = dataset.read(target).map(move |loaded| good_rows(loaded?, &shared, &tracker, id, errors_max)).boxed();
    let rows = Shape::new(context, &table, &given, &load.partition, true).await?.apply(batches);
    let added = match (load.dry_run, load.overwrite) {
        (true, _) => rows.try_fold(0, async |none, _| Ok(none)).await?,
        (_, true) => overwrite(context, &table, &load.partition, rows).await?,
        _ => append(context, &table, rows, Duplicates::Drop).await?,
    };
    context.tracker.affected(added);
    if table.rows() == 0 && added > 0 {
        context.transaction.change(table.id, Change::Analyze)?;
    }
    match tally.rejected.load(Relaxed) {
        0 => {}
        rejected => context.warn(format!("left out {}; see stl_load_errors", counted(rejected, "bad row"))),
    }
    match tally.padded.load(Relaxed) {
        0 => {}
        padded => context.warn(format!(
            "padded {} with NULL for want of fields; if that is unexpected, check the delimiter",
            counted(padded, "row")
        )),
    }
    Ok(())
}

async fn files(context: &Context<'_>, load: &Load, input: Option<&Path>) -> Result<Vec<InputFile>> {
    if load.locations.is_empty() {
        let Some(path) = input else { invalid!("COPY FROM STDIN needs the Postgres wire; here, name a file") };
        return Ok(vec![InputFile::spooled(path)?]);
    }
    let by_prefix = load.options.as_ref().is_some_and(|options| options.format != Format::Detect);
    let mut files = Vec::new();
    for location in &load.locations {
        files.extend(context.engine.files.find(&context.settings.locate(location), by_prefix, &load.login).await?);
    }
    Ok(files)
}

async fn create(context: &mut Context<'_>, load: &Load, dataset: &Dataset) -> Result<(Arc<Table>, Survey)> {
    let survey = dataset.survey().await?;
    let columns = dataset.columns(&survey)?.into_iter().map(plain_spec).collect_vec();
    if columns.is_empty() {
        invalid!("{} holds no rows and no header to make a table from", load.locations.join(", "));
    }
    survey.strays().for_each(|warning| context.warn(warning));
    let (name, options) = (context.new_name(&load.table, false)?, load.create.clone().unwrap_or_default());
    let definition = new_table(name, &columns, &options, context.engine.options.slices, context.settings.dialect)?;
    Ok((add_table(context, definition).await?, survey))
}

/// Keys that were asked for cannot be ignored just because the table is there.
fn check_keys(table: &Table, load: &Load) -> Result<()> {
    let mut asked = crate::store::TableDefinition::clone(&table.definition);
    super::definitions::apply_options(&mut asked, &load.create.clone().unwrap_or_default())?;
    if asked != *table.definition {
        invalid!(
            "table {} already exists with another layout; leave the keys out, or change them with ALTER TABLE",
            asked.name
        );
    }
    Ok(())
}

fn good_rows(
    loaded: Loaded,
    tally: &Tally,
    tracker: &Tracker,
    table: TableId,
    errors_max: u64,
) -> Result<arrow::array::RecordBatch> {
    loaded.warning.into_iter().for_each(|warning| tracker.warn(warning));
    tally.padded.fetch_add(loaded.padded_rows, Relaxed);
    for row in loaded.rejected {
        tracker.notes.lock().load_errors.push(Arc::new(LoadError {
            started_micros: tracker.started_micros,
            table,
            row: row.clone(),
        }));
        if tally.rejected.fetch_add(1, Relaxed) + 1 >= errors_max {
            let limit = if errors_max > 1 {
                format!(" (this is bad row {errors_max}, which MAXERROR makes the last)")
            } else {
                String::new()
            };
            return Err(Error::BadRow(Box::new(crate::error::BadRow { reason: row.reason + &limit, ..row })));
        }
    }
    Ok(loaded.batch)
}
