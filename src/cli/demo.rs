//! `skewd demo`: why the tool exists, in a few seconds.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;

use super::bench::print_findings;
use super::output::{Outcome, paragraph, say, table};
use super::serve::{Addresses, addresses, stop_signal};
use super::{Setup, report};
use crate::engine::Session;
use crate::error::Error;
use crate::lab::{Case, Plan, Report, duration};
use crate::server::{App, Daemon};
use crate::sql::Dialect;
use crate::token::Token;
use crate::types::grouped;

const SCHEMA: &str = "demo";

/// Each order has one to seven lines, so low line numbers are the commonest.
const TABLES: &str = "
    CREATE SCHEMA IF NOT EXISTS demo;
    CREATE TABLE IF NOT EXISTS demo.lines_by_order_key DISTKEY (order_key) SORTKEY (ship_date) AS
    SELECT o AS order_key, CAST(l AS int) AS line_number, (o * 7919 + l * 104729) % 20000 AS part_key,
           CAST((o * 31 + l * 17) % 50 + 1 AS int) AS quantity,
           CAST((o * 2654435761 + l * 40503) % 9000000 + 90000 AS decimal(10,0)) * 0.01 AS price,
           DATE '2024-01-01' + CAST((o * 37 + l * 11) % 730 AS int) AS ship_date
    FROM generate_series(1, 150000) AS orders(o), generate_series(1, 7) AS lines(l)
    WHERE l <= o % 7 + 1;
    CREATE TABLE IF NOT EXISTS demo.lines_by_line_number DISTKEY (line_number) SORTKEY (ship_date) AS
    SELECT * FROM demo.lines_by_order_key";

#[derive(clap::Args)]
pub struct Arguments {
    /// Exit after printing, instead of serving
    #[arg(long)]
    once: bool,
    #[command(flatten)]
    addresses: Addresses,
}

impl Arguments {
    pub async fn run(self, Setup { mut config, has_named_folder, compute }: Setup) -> Outcome {
        let temporary = tempfile::Builder::new()
            .prefix("skewd-demo-")
            .tempdir()
            .map_err(Error::io("make a folder in", &std::env::temp_dir()))?;
        if !has_named_folder {
            config.data_dir = temporary.path().into();
        }
        // A port that is taken should not stop a first look.
        for usual in [&mut config.server.http, &mut config.server.pg].into_iter().filter(|_| !self.once) {
            if std::net::TcpListener::bind(*usual).is_err() {
                usual.set_port(0);
            }
        }
        self.addresses.apply(&mut config);
        let (mut stop, app) = (Box::pin(stop_signal()?), App::open(config, compute, Token::find_or_create)?);
        tokio::select! {
            shown = show(&app) => shown?,
            () = &mut stop => return Err(Error::Cancelled.into()),
        }
        if self.once {
            return Ok(app.close().await?);
        }
        let (token, folder) = (app.token.clone(), app.config.data_dir.display().to_string());
        let daemon = Daemon::bind(app).await?;
        say(format_args!(
            "\nServing until Ctrl-C:\n{}\n  Or          skewd sql --data-dir {folder}",
            addresses(&daemon, Some(&token))
        ))?;
        Ok(daemon.serve(stop).await?)
    }
}

async fn show(app: &Arc<App>) -> Outcome {
    let introduction = "A warehouse spreads a table over slices by a key, and a query takes as long as its fullest slice. Here are the \
                        same order lines twice: keyed on the line number, which has seven values, and on the order key.";
    say(paragraph(introduction, "") + "\n")?;
    let mut session = Session::new(&app.engine, Dialect::Redshift, "demo");
    app.compute(async move { session.run(TABLES).await.map(drop) }).finish().await??;
    report::print(&app.collect().await?.tables.iter().filter(|table| table.schema == SCHEMA).cloned().collect_vec())?;
    say("\nWhich is faster for a look at ten rows, TOP or SAMPLE? Median times:\n")?;
    let cases = ["top", "sample", "sample_scan"].into_iter().map(Case::named).try_collect()?;
    let timings = app
        .time(Plan {
            cases,
            rows: vec![1000, 10_000, 100_000, 1_000_000],
            n: vec![10],
            time_each: Duration::from_millis(50),
            ..Plan::default()
        })
        .await?;
    say(by_size(&timings))?;
    print_findings(&timings)
}

fn by_size(report: &Report) -> String {
    let sizes = report.measurements.chunk_by(|a, b| a.table_rows == b.table_rows);
    let rows = sizes.map(|size| {
        [grouped(size[0].table_rows)].into_iter().chain(size.iter().map(|timed| duration(timed.p50_seconds))).collect()
    });
    table(["table rows", "TOP 10", "SAMPLE 10 by position", "SAMPLE 10 by scan"].map(|heading| (heading, true)), rows)
}
