//! The interactive prompt.

use std::ops::ControlFlow;
use std::path::Path;

use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

use super::client::Client;
use super::output::{Outcome, note, say};
use super::results::Printer;
use crate::error::Error;
use crate::sql::{Dialect, Script};

const HELP: &str = "\
End a statement with a semicolon. Ctrl-C stops a statement or clears the line; Ctrl-D leaves.
  \\dt          list tables
  \\dn          list schemas
  \\d TABLE     describe a table
  \\x           switch expanded output on or off
  \\timing      switch timing on or off
  \\q           leave";

pub async fn run(client: &Client, session: &str, mut printer: Printer, history: &Path) -> Outcome {
    let failed = |error: ReadlineError| Error::Io {
        action: "read from the terminal".into(),
        source: std::io::Error::other(error),
    };
    let mut editor = DefaultEditor::new().map_err(failed)?;
    // There is none on a first run.
    let _ = editor.load_history(history);
    say(concat!("skewd ", env!("CARGO_PKG_VERSION"), ". Type \\? for help."))?;
    let (mut pending, mut state) = (String::new(), client.session(session).await?);
    loop {
        let (dialect, mark) =
            (state.dialect.unwrap_or_default(), if state.in_transaction == Some(true) { "*" } else { "" });
        let prompt = format!("{dialect}{}{mark}> ", if pending.is_empty() { "=" } else { "-" });
        let line = match tokio::task::block_in_place(|| editor.readline(&prompt)) {
            Ok(line) => line,
            Err(ReadlineError::Interrupted) => {
                pending.clear();
                continue;
            }
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(failed(error).into()),
        };
        let is_command = line.trim_start().starts_with('\\')
            || pending.is_empty() && matches!(line.trim_end_matches([';', ' ']), "quit" | "exit" | "help");
        if !is_command {
            pending += &(line.clone() + "\n");
            if !is_complete(&pending, dialect) {
                continue;
            }
        }
        let entered = if is_command { line } else { std::mem::take(&mut pending) };
        if !super::results::may_hold_secret(&entered)
            && editor.add_history_entry(entered.trim()).is_ok_and(|added| added)
        {
            editor
                .append_history(history)
                .unwrap_or_else(|error| note(format_args!("warning: cannot save the history: {error}")));
        }
        let script = match is_command.then(|| command(&entered, &mut printer)).transpose()? {
            Some(ControlFlow::Break(())) => return Ok(()),
            Some(ControlFlow::Continue(script)) => script,
            None => entered,
        };
        if let Err(failure) = client.sql(session, &script).await.and_then(|answer| printer.print(answer, &script)) {
            failure.print();
        }
        let now = client.session(session).await?;
        state = if now.dialect.is_some() { now } else { state };
    }
}

fn is_complete(text: &str, dialect: Dialect) -> bool {
    let mut script = Script::new(text);
    std::iter::from_fn(|| script.next(dialect)).all(|statement| statement.terminated)
}

/// Carries out a backslash command, or gives the SQL that does.
fn command(line: &str, printer: &mut Printer) -> Outcome<ControlFlow<(), String>> {
    let line = line.trim().trim_end_matches(';');
    let (name, argument) = line.split_once(' ').map_or((line, ""), |(name, argument)| (name, argument.trim()));
    let switch = |setting: &mut bool, title: &str| {
        *setting = if argument.is_empty() { !*setting } else { argument == "on" };
        say(format_args!("{title} is {}.", if *setting { "on" } else { "off" }))
    };
    match (name, argument) {
        ("\\q" | "quit" | "exit", _) => return Ok(ControlFlow::Break(())),
        ("\\dt" | "\\d", "") => return Ok(ControlFlow::Continue("SHOW TABLES".into())),
        ("\\dn", "") => return Ok(ControlFlow::Continue("SHOW SCHEMAS".into())),
        ("\\d", table) => return Ok(ControlFlow::Continue(format!("DESCRIBE EXTENDED {table}"))),
        ("\\x", _) => switch(&mut printer.expanded, "Expanded output")?,
        ("\\timing", _) => switch(&mut printer.timing, "Timing")?,
        ("\\?" | "help", _) => say(HELP)?,
        _ => note(format_args!("error: there is no command {line}; \\? lists them")),
    }
    Ok(ControlFlow::Continue(String::new()))
}
