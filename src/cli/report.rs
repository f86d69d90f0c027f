//! `skewd report`.

use std::time::{SystemTime, UNIX_EPOCH};

use axum::http::Method;
use bytesize::ByteSize;
use itertools::Itertools;
use serde::de::IgnoredAny;
use serde_json::json;

use super::client::Client;
use super::output::{Format, Outcome, note, paragraph, say, say_json, table};
use super::{Setup, advice_text, advise};
use crate::advisor::{Question, Verdict};
use crate::collector::SourceStatus;
use crate::diagnostics::{LOCAL_SOURCE, MAX_MEAN_LIMIT, Severity, TableFigures};
use crate::error::Error;
use crate::types::{counted, grouped};

const BAR_CELLS: u64 = 40;
/// With more slices than this, only the fullest and the emptiest get a bar.
const BARS_MAX: usize = 32;
/// With more tables than this, only those in trouble are shown in full.
const TABLES_IN_FULL_MAX: usize = 8;

#[derive(clap::Args)]
pub struct Arguments {
    /// A table, or SCHEMA.TABLE [default: all]
    table: Option<String>,
    /// Only the tables of this watched database, or `local`
    #[arg(long, value_name = "NAME")]
    source: Option<String>,
    /// How to print the report
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

impl Arguments {
    pub async fn run(self, setup: Setup) -> Outcome {
        let watches = !setup.config.sources.is_empty();
        Client::with(setup, watches, async |client| {
            let unread = self.read_sources(client).await?;
            let reported = self.report(client, unread.is_some()).await;
            unread.map_or(reported, |error| Err(Error::Unavailable(error).into()))
        })
        .await
    }

    /// Reads the named source, or else those that nobody has read yet, and prints the notes. Returns why any failed.
    async fn read_sources(&self, client: &Client) -> Outcome<Option<String>> {
        let wanted = async || {
            let all: Vec<SourceStatus> = client.call(Method::GET, "sources", json!(null)).await?;
            Outcome::Ok(all.into_iter().filter(|source| self.covers(&source.name)).collect_vec())
        };
        let pending = wanted().await?.into_iter().filter(|source| source.success.is_none() || self.source.is_some());
        let polls =
            pending.map(|source| client.call::<IgnoredAny>(Method::POST, "collect", json!({ "source": source.name })));
        futures::future::try_join_all(polls).await?;
        let sources = wanted().await?;
        if let Some(name) = self.source.clone().filter(|_| sources.is_empty()) {
            return Err(Error::NotFound { kind: "source", name }.into());
        }
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
        for source in sources.iter().filter(|source| source.name != LOCAL_SOURCE) {
            let minutes =
                source.last_success_at.filter(|_| source.error.is_none()).map_or(0, |at| ((now - at) / 60.0) as u64);
            if minutes > 0 {
                note(format!("{} was read {} ago; --source reads it anew.", source.name, counted(minutes, "minute")));
            }
            source.notes.iter().for_each(|text| note(paragraph(&format!("{}: {text}", source.name), "")));
        }
        Ok(sources.into_iter().filter_map(|source| source.error).reduce(|all, next| format!("{all}; {next}")))
    }

    fn covers(&self, source: &str) -> bool {
        self.source.as_ref().is_none_or(|wanted| wanted == source)
    }

    async fn report(&self, client: &Client, is_partial: bool) -> Outcome {
        let mut tables = fresh_figures(client).await?;
        tables.retain(|table| self.covers(&table.source));
        if let Some(wanted) = self.table.as_ref().map(|name| name.to_lowercase()) {
            tables.retain(|table| {
                [&table.table, &format!("{}.{}", table.schema, table.table)]
                    .iter()
                    .any(|name| name.to_lowercase() == wanted)
            });
            if tables.is_empty() {
                return Err(Error::NotFound { kind: "table", name: wanted }.into());
            }
        }
        if self.format == Format::Json {
            return say_json(&tables);
        }
        if tables.is_empty() && (is_partial || !self.covers(LOCAL_SOURCE)) {
            return if is_partial { Ok(()) } else { say("The source has no table that is spread over slices.") };
        }
        let is_skewed = |table: &&mut TableFigures| {
            table.is_local() && !table.distkey.is_empty() && table.max_mean > Some(MAX_MEAN_LIMIT)
        };
        let mut skewed = Vec::new();
        for table in tables.iter_mut().filter(is_skewed).take(TABLES_IN_FULL_MAX) {
            // The advice that follows has a better statement than the one that the counts alone suggest.
            table
                .findings
                .iter_mut()
                .for_each(|finding| drop(finding.fix.take_if(|fix| fix.ends_with("DISTSTYLE EVEN;"))));
            skewed.push(table.name().as_sql());
        }
        print(&tables)?;
        if skewed.is_empty() {
            return Ok(());
        }
        say("\nAdvice; `skewd advise --table TABLE` shows every key")?;
        for table in advise::for_stored(client, &skewed, &Question::default()).await?.tables {
            say(format_args!("\n{}", advice_text::decision(&table)))?;
            let bad = table.candidates.iter().filter(|key| key.declared && key.spread.verdict != Verdict::Safe);
            bad.map(|key| format!("\n  Why ({}) is not safe:\n{}", key.name(), advice_text::cause(key, true)))
                .try_for_each(say)?;
        }
        Ok(())
    }
}

pub async fn fresh_figures(client: &Client) -> Outcome<Vec<TableFigures>> {
    client.call::<serde_json::Value>(Method::POST, "collect", json!(null)).await?;
    client.call(Method::GET, "tables", json!(null)).await
}

pub fn print(tables: &[TableFigures]) -> Outcome {
    if tables.is_empty() {
        return say("There are no tables. Add one with `skewd load` or `skewd sql`.");
    }
    let is_brief = tables.len() > TABLES_IN_FULL_MAX;
    if is_brief {
        say(summary(tables) + "\n")?;
    }
    let in_trouble = |table: &&TableFigures| table.findings.iter().any(|finding| finding.severity > Severity::Note);
    let shown = tables.iter().filter(|table| !is_brief || in_trouble(table)).take(TABLES_IN_FULL_MAX);
    say(shown.map(details).chain(is_brief.then(|| "For any one table, run `skewd report TABLE`.".into())).join("\n\n"))
}

fn figure(value: Option<f64>) -> String {
    value.map_or("-".into(), |value| format!("{value:.2}"))
}

fn summary(tables: &[TableFigures]) -> String {
    let headings =
        ["table", "diststyle", "rows", "skew_rows", "max ÷ mean", "empty slices", "skew_sortkey1", "unsorted"];
    let rows = tables.iter().map(|of| {
        let empty = of.empty_slices.map_or("-".into(), |empty| empty.to_string());
        vec![
            of.title(),
            of.diststyle.clone(),
            grouped(of.rows),
            figure(of.skew_rows),
            figure(of.max_mean),
            empty,
            figure(of.skew_sortkey1),
            figure(of.unsorted),
        ]
    });
    table(headings.into_iter().enumerate().map(|(at, heading)| (heading, at >= 2)), rows)
}

/// A bar for each slice, with its rows and its share. Without `names`, slices are numbered.
pub fn bars(slice_rows: &[u64], names: &[String]) -> Vec<String> {
    let (total, most) = (slice_rows.iter().sum::<u64>().max(1), slice_rows.iter().copied().max().unwrap_or(0).max(1));
    let name = |slice: usize| names.get(slice).cloned().unwrap_or_else(|| slice.to_string());
    let slice_width = (0..slice_rows.len()).map(|slice| name(slice).chars().count()).max().unwrap_or(0);
    let rows_width = grouped(most).len();
    let bar = |(slice, &rows): (usize, &u64)| {
        let eighths = (rows * BAR_CELLS * 8).div_ceil(most) as usize;
        let bar = "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8];
        let (share, bar_width) = (100.0 * rows as f64 / total as f64, BAR_CELLS as usize);
        format!("  slice {:>slice_width$} │{bar:bar_width$} {:>rows_width$} {share:5.1}%", name(slice), grouped(rows))
    };
    if slice_rows.len() <= BARS_MAX {
        return slice_rows.iter().enumerate().map(bar).collect();
    }
    let ranked = slice_rows.iter().enumerate().sorted_by_key(|(_, rows)| std::cmp::Reverse(**rows)).collect_vec();
    let (fullest, emptiest) = (&ranked[..BARS_MAX / 4], &ranked[ranked.len() - BARS_MAX / 4..]);
    let between = format!("  … {} slices in between …", ranked.len() - BARS_MAX / 2);
    fullest.iter().copied().map(bar).chain([between]).chain(emptiest.iter().copied().map(bar)).collect()
}

fn details(table: &TableFigures) -> String {
    let sort_key =
        if table.sortkey.is_empty() { String::new() } else { format!(", SORTKEY({})", table.sortkey.join(", ")) };
    let (estimated, size) =
        (if table.estimated { " (estimated)" } else { "" }, table.bytes.map(|bytes| format!("{}, ", ByteSize(bytes))));
    let (rows, size) = (grouped(table.rows), size.unwrap_or_default());
    let mut lines = vec![format!("{}: {rows} rows{estimated}, {size}{}{sort_key}", table.title(), table.diststyle)];
    match table.max_mean {
        Some(_) => lines.extend(bars(&table.slice_rows, &table.slice_names)),
        None if table.rows > 0 => lines.push(format!("  {}", table.why_no_slices())),
        None => return lines.concat(),
    }
    let marker = table
        .skew_rows_nonempty
        .filter(|_| table.empty_slices > Some(0))
        .map(|used| format!(" (marks an empty slice; {used:.2} among the others)"));
    let spread = [
        table.skew_rows.map(|skew| format!("skew_rows {skew:.2}{}", marker.unwrap_or_default())),
        table.max_mean.map(|ratio| format!("max ÷ mean {ratio:.2}")),
        table.empty_slices.map(|empty| format!("empty slices {empty}")),
    ];
    let order = [
        table.skew_sortkey1.map(|skew| format!("skew_sortkey1 {skew:.2}")),
        table.unsorted.map(|percent| format!("unsorted {percent:.2}%")),
        table.clustering_depth.map(|depth| format!("clustering depth {depth:.2}")),
    ];
    lines.extend(
        [spread, order]
            .map(|figures| figures.into_iter().flatten().join("   "))
            .iter()
            .filter(|line| !line.is_empty())
            .map(|line| format!("  {line}")),
    );
    for finding in &table.findings {
        lines.push(paragraph(&format!("{:?}: {}", finding.severity, finding.problem), "  "));
        lines.extend(finding.fix.iter().map(|fix| format!("  Fix: {fix}")));
    }
    lines.extend(table.findings.is_empty().then(|| "  Nothing is wrong.".into()));
    lines.join("\n")
}
