//! `skewd bench`.

use std::path::{Path, PathBuf};

use axum::http::Method;
use indicatif::ProgressBar;
use itertools::Itertools;
use serde_json::json;

use super::Setup;
use super::client::Client;
use super::output::{Format, Outcome, note, paragraph, say, say_json, table};
use crate::error::{Error, Result, invalid};
use crate::ingest::read_text;
use crate::lab::{self, CASES, Case, Plan, Report, duration};
use crate::types::grouped;

#[derive(clap::Args)]
pub struct Arguments {
    /// The sizes of the scratch tables [default: 1000,10000,100000,1000000,10000000]
    #[arg(long, value_delimiter = ',', value_parser = clap::value_parser!(u64).range(1..))]
    rows: Vec<u64>,
    /// The rows that each query asks for
    #[arg(long, value_delimiter = ',', default_value = "10", value_parser = clap::value_parser!(u64).range(1..))]
    n: Vec<u64>,
    /// Any of top, top_ordered, sample, sample_scan, limit_fetch and limit_job, which are the default; and of order_by,
    /// sort_by, distribute_by, cluster_by, group_top, join_colocated, join_shuffled, lookup_sorted and lookup_unsorted
    #[arg(long = "case", value_name = "CASES", value_delimiter = ',', value_parser = Case::named)]
    cases: Vec<&'static Case>,
    /// The slice count of the scratch tables [default: the configuration's]
    #[arg(long, value_name = "N")]
    slices: Option<u64>,
    /// Time every case, which takes some minutes at the default sizes
    #[arg(long, conflicts_with = "cases")]
    all: bool,
    /// Give this share of the scratch tables' rows one value of the distribution key
    #[arg(long, value_name = "PERCENT", default_value_t = 0, value_parser = clap::value_parser!(u8).range(..=100))]
    skew: u8,
    /// Time TOP, SAMPLE and LIMIT on a stored table, and not on scratch tables
    #[arg(long, conflicts_with_all = ["rows", "slices", "skew", "all"])]
    table: Option<String>,
    /// Empty skewd's cache of pages before each run; the system's own stays warm
    #[arg(long)]
    cold: bool,
    /// Also write the timings to a file, for --compare
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Exit with 1 if a timing is slower than in this file, beyond the noise
    #[arg(long, value_name = "FILE")]
    compare: Option<PathBuf>,
    /// Also draw the medians as a log-log chart
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// How to print the timings
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

impl Arguments {
    pub async fn run(self, setup: Setup) -> Outcome {
        let earlier = self.compare.as_deref().map(saved_report).transpose()?;
        for folder in self.svg.iter().chain(&self.save).filter_map(|path| path.parent()) {
            std::fs::metadata(Path::new(".").join(folder)).map_err(|error| Error::file(folder, error))?;
        }
        let report: Report = match &self.table {
            Some(table) => {
                let cases = self.cases.iter().map(|case| case.name).unique().collect_vec();
                let request = json!({ "table": table, "cases": cases, "n": self.n, "cold": self.cold });
                Client::with(setup, false, async |client| client.call(Method::POST, "benchmarks/table", request).await)
                    .await?
            }
            None => self.on_scratch_tables(setup, earlier.as_ref()).await?,
        };
        if self.format == Format::Json {
            say_json(&report)?
        } else {
            print(&report)?
        }
        let verdict = earlier.map_or(Ok(()), |earlier| judge(&report, &earlier));
        let real = |path: &Option<PathBuf>| path.as_ref().and_then(|path| path.canonicalize().ok());
        // A run that fails the comparison must not become the baseline.
        let save = self.save.clone().filter(|_| verdict.is_ok() || real(&self.save) != real(&self.compare));
        for (path, text) in [(&self.svg, lab::Chart::of(&report).to_string()), (&save, json!(report).to_string())] {
            path.iter().try_for_each(|path| std::fs::write(path, &text).map_err(|error| Error::file(path, error)))?;
        }
        Ok(verdict?)
    }

    async fn on_scratch_tables(&self, mut setup: Setup, earlier: Option<&Report>) -> Outcome<Report> {
        setup.config.store.slices = self.slices.unwrap_or(setup.config.store.slices);
        let (options, usual) = (setup.config.engine_options()?, Plan::default());
        earlier.map(|earlier| earlier.check_conditions(options.slices, self.skew, self.cold)).transpose()?;
        let plan = Plan {
            cases: match self.cases.as_slice() {
                [] if self.all => CASES.iter().collect(),
                [] => usual.cases,
                named => named.iter().copied().unique_by(|case| case.name).collect(),
            },
            rows: if self.rows.is_empty() { usual.rows } else { self.rows.iter().copied().unique().collect() },
            n: self.n.iter().copied().unique().collect(),
            skew_percent: self.skew,
            cold: self.cold,
            ..usual
        };
        let timing = setup.compute.spawn(async move {
            let spinner = ProgressBar::new_spinner();
            let show = |rows| {
                spinner.set_message(format!("timing on {} rows", grouped(rows)));
                std::future::ready(())
            };
            lab::run(&plan, &std::env::temp_dir(), options, show).await
        });
        tokio::select! {
        report = timing => Ok(report.map_err(Error::from)??),
        () = super::serve::stop_signal()? => Err(Error::Cancelled.into()),
        }
    }
}

fn judge(report: &Report, earlier: &Report) -> Result<()> {
    let comparison = report.compared_with(earlier)?;
    if !comparison.unmatched.is_empty() {
        note(format!("Not compared, for want of a saved timing: {}.", comparison.unmatched.join("; ")));
    }
    if !comparison.slower.is_empty() {
        invalid!("slower than before: {}", comparison.slower.join("; "));
    }
    note("No timing is slower than the saved one, beyond the noise.");
    Ok(())
}

fn saved_report(path: &Path) -> Result<Report> {
    serde_json::from_str(&read_text(path)?)
        .map_err(|error| Error::file(path, format!("it was not written by --save ({error})")))
}

fn print(report: &Report) -> Outcome {
    let headings = ["case", "n", "table rows", "median", "95% interval", "p99", "rows read", "runs"];
    let rows = report.by_case().into_iter().map(|timed| {
        let [low, high] = timed.p50_interval_seconds.map(duration);
        let (median, p99) = (duration(timed.p50_seconds), duration(timed.p99_seconds));
        vec![
            timed.case.clone(),
            timed.asked_rows().map(grouped).unwrap_or_default(),
            grouped(timed.table_rows),
            median,
            format!("{low} to {high}"),
            p99,
            grouped(timed.rows_scanned),
            grouped(timed.samples),
        ]
    });
    say(table(headings.into_iter().map(|heading| (heading, heading != "case")), rows))?;
    print_findings(report)
}

pub fn print_findings(report: &Report) -> Outcome {
    say("")?;
    report.findings.iter().chain([&report.caveat()]).try_for_each(|sentence| say(paragraph(sentence, "")))
}
