//! The commands. Results go to standard output; progress and warnings, to standard error.

mod advice_text;
mod advise;
mod bench;
mod client;
mod demo;
mod load;
mod maintain;
mod output;
mod prompt;
mod report;
mod results;
mod serve;
mod sql;
mod worker;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tokio::runtime::Handle;

use self::output::{Failure, Outcome};
use crate::config::Config;
use crate::engine::Engine;
use crate::error::Error;

/// A sliced table store that shows data skew, and times TOP against SAMPLE.
#[derive(Parser)]
#[command(version, after_help = "Start with `skewd demo`.")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// The folder that holds the tables [default: skewd-data]
    #[arg(long, global = true, env = "SKEWD_DATA_DIR", value_name = "DIR", help_heading = "Global options")]
    data_dir: Option<PathBuf>,
    /// The configuration file [default: config.toml, if there is one]
    #[arg(long, global = true, env = "SKEWD_CONFIG", value_name = "FILE", help_heading = "Global options")]
    config: Option<PathBuf>,
    /// The slice count of tables that name none [default: 8]
    #[arg(long, env = "SKEWD_SLICES", value_name = "N")]
    slices: Option<u64>,
}

#[derive(Subcommand)]
enum Command {
    /// Show a bad key beside a good one, time TOP against SAMPLE, then serve the result
    Demo(demo::Arguments),
    /// Run the daemon
    Serve(serve::Arguments),
    /// Run SQL from the command line, a file, standard input or a prompt
    Sql(sql::Arguments),
    /// Append files to a table, creating it from them if it is missing
    Load(load::Arguments),
    /// Show rows per slice, the skew figures, and what to do about them
    Report(report::Arguments),
    /// Judge every key of files or stored tables, and choose keys for a workload
    Advise(advise::Arguments),
    /// Read files for `skewd advise --workers`
    Worker(worker::Arguments),
    /// Time TOP against SAMPLE on scratch tables
    Bench(bench::Arguments),
    /// Check every stored page
    Verify,
    /// Write a consistent copy that opens as a data folder
    Backup {
        /// A new or empty folder
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
}

/// What every command is given.
struct Setup {
    config: Config,
    /// Whether a flag or the environment named the data folder.
    has_named_folder: bool,
    compute: Handle,
}

/// Runs the command line. The status is 0, or 1 for a failure, or 2 for wrong usage.
pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let log = tracing_subscriber::filter::Targets::new().with_target("skewd", tracing::Level::INFO);
    let format = tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false);
    let _ =
        tracing::subscriber::set_global_default(tracing_subscriber::layer::SubscriberExt::with(format.finish(), log));
    match run(arguments) {
        Ok(()) | Err(Failure::OutputClosed) => ExitCode::SUCCESS,
        Err(failure) => {
            failure.print();
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: Arguments) -> Outcome {
    let mut config = Config::load(arguments.config.as_deref())?;
    let has_named_folder = arguments.data_dir.is_some();
    config.data_dir = arguments.data_dir.unwrap_or(config.data_dir);
    config.store.slices = arguments.slices.unwrap_or(config.store.slices);
    let compute = Engine::runtime()?;
    let sockets =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).thread_name("skewd-sockets").enable_all().build();
    let sockets = sockets.map_err(|source| Error::Io { action: "start threads".into(), source })?;
    let setup = Setup { config, has_named_folder, compute: compute.handle().clone() };
    let outcome = sockets.block_on(async {
        match arguments.command {
            Command::Demo(demo) => demo.run(setup).await,
            Command::Serve(serve) => serve.run(setup).await,
            Command::Sql(sql) => sql.run(setup).await,
            Command::Load(load) => load.run(setup).await,
            Command::Report(report) => report.run(setup).await,
            Command::Advise(advise) => advise.run(setup).await,
            Command::Worker(worker) => worker.run(setup).await,
            Command::Bench(bench) => bench.run(setup).await,
            Command::Verify => maintain::verify(setup).await,
            Command::Backup { folder } => maintain::backup(setup, &folder).await,
        }
    });
    // Work that was cancelled gets a moment to remove its temporary files.
    sockets.shutdown_timeout(std::time::Duration::from_secs(1));
    compute.shutdown_timeout(std::time::Duration::from_secs(2));
    outcome
}
