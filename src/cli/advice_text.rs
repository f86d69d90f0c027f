//! Advice for a terminal: the decision first, then the keys, then the reasons.

use bytesize::ByteSize;
use itertools::Itertools;

use super::output::{paragraph, table};
use super::report::bars;
use crate::advisor::{Advice, Candidate, Cause, Spread, TableAdvice, Verdict, WorkloadAdvice};
use crate::types::{counted, grouped};

const KEYS_LISTED_MAX: usize = 40;
/// Without a declared key, this many of the finest bad keys are explained: they are the tempting ones.
const KEYS_EXPLAINED_MAX: usize = 2;

pub fn whole(advice: &Advice) -> String {
    if advice.tables.is_empty() {
        return "There are no tables.".into();
    }
    let decisions = advice.tables.iter().map(decision).join("\n");
    let details = advice.tables.iter().map(details);
    [decisions].into_iter().chain(advice.workload.iter().map(workload)).chain(details).join("\n\n")
}

pub fn decision(advice: &TableAdvice) -> String {
    let sort = (!advice.sortkey.is_empty()).then(|| format!(", SORTKEY({})", advice.sortkey.join(", ")));
    let heading = format!("{}: use DISTSTYLE {}{}", advice.name, advice.diststyle, sort.unwrap_or_default());
    let reasons = advice.reasons.iter().map(|reason| paragraph(reason, "  "));
    let declared = advice.candidates.iter().filter(|key| key.declared).map(|key| {
        let figure = if advice.hash == "default" { range(&key.spread) } else { format!("{:.2}", key.spread.max_mean) };
        format!("  The key ({}) is {}, at a max ÷ mean of {figure}.", key.name(), standing(key))
    });
    [heading]
        .into_iter()
        .chain(declared)
        .chain(reasons)
        .chain(advice.alter.iter().map(|alter| format!("  {alter}")))
        .join("\n")
}

fn workload(advice: &WorkloadAdvice) -> String {
    let ([moved, moved_after], [read, read_after]) =
        (advice.bytes_moved.map(ByteSize), advice.blocks_read.map(grouped));
    let figures = format!(
        "Predicted for the workload (queries: {}):\n  bytes moved  {moved} → {moved_after}\n  blocks read  {read} → {read_after}",
        advice.queries
    );
    [figures]
        .into_iter()
        .chain(advice.unread.iter().map(|query| paragraph(&format!("Left out, {query}"), "  ")))
        .join("\n")
}

fn details(advice: &TableAdvice) -> String {
    let hash =
        if advice.hash == "default" { "an unpublished hash".into() } else { format!("the {} hash", advice.hash) };
    let heading = format!(
        "── {}: {} on {}, by {hash} ──",
        advice.name,
        counted(advice.rows, "row"),
        counted(advice.slices.into(), "slice")
    );
    let asked = advice.candidates.iter().filter(|key| key.declared || advice.distkey.as_ref() == Some(&key.columns));
    let mut explained = asked.collect_vec();
    if explained.is_empty() && advice.diststyle == "EVEN" {
        let bad = advice.candidates.iter().filter(|key| key.spread.verdict != Verdict::Safe);
        explained.extend(bad.sorted_by_key(|key| std::cmp::Reverse(key.distinct)).take(KEYS_EXPLAINED_MAX));
    }
    let warnings = advice.warnings.iter().map(|warning| paragraph(&format!("Note: {warning}"), ""));
    let keys = (!advice.candidates.is_empty()).then(|| keys(advice));
    let explained = explained.into_iter().map(|key| in_full(key, advice.hash != "default"));
    [heading]
        .into_iter()
        .chain(keys)
        .chain(warnings)
        .chain(explained)
        .chain(Some(advice.ddl.clone()).filter(|ddl| !ddl.is_empty()))
        .join("\n\n")
}

fn standing(key: &Candidate) -> String {
    if key.spread.verdict == Verdict::Luck { "a matter of luck".into() } else { key.spread.verdict.to_string() }
}

fn range(spread: &Spread) -> String {
    let [low, high] = spread.max_mean_range;
    if low == high { format!("{low:.2}") } else { format!("{low:.2}–{high:.2}") }
}

fn keys(advice: &TableAdvice) -> String {
    let resized =
        advice.candidates[0].resized.iter().map(|spread| format!("on {}", spread.slice_rows.len())).collect_vec();
    let is_exact = advice.hash != "default";
    let figure = |spread: &Spread| if is_exact { format!("{:.2}", spread.max_mean) } else { range(spread) };
    let headings = [
        ("key", false),
        ("type", false),
        ("verdict", false),
        ("max ÷ mean", true),
        ("≈ distinct", true),
        ("NULL", true),
        ("cause", false),
    ];
    let row = |key: &Candidate| {
        let cause = match key.cause {
            Cause::None => "",
            Cause::Nulls => "NULLs",
            Cause::HotKeys => "hot keys",
            Cause::FewValues => "few values",
            Cause::HashPattern => "hash pattern",
        };
        let (name, verdict) =
            (key.name() + if key.declared { " (declared)" } else { "" }, key.spread.verdict.to_string());
        let (distinct, nulls) = (grouped(key.distinct), format!("{:.1}%", 100.0 * key.null_share));
        let own = [name, key.types.join(", "), verdict, figure(&key.spread), distinct, nulls, cause.into()];
        own.into_iter()
            .chain(key.resized.iter().map(|spread| format!("{} {}", figure(spread), spread.verdict)))
            .collect()
    };
    let listed = advice
        .candidates
        .iter()
        .enumerate()
        .filter(|(rank, key)| *rank < KEYS_LISTED_MAX || key.declared)
        .collect_vec();
    let rest = advice.candidates.len() - listed.len();
    let lines = [
        Some(table(
            headings.into_iter().chain(resized.iter().map(|heading| (&**heading, false))),
            listed.into_iter().map(|(_, key)| row(key)),
        )),
        (rest > 0).then(|| format!("… and {rest} worse keys, which --format json lists.")),
        Some("max ÷ mean is how much longer the slowest slice takes; a key is safe up to 1.20.".into()),
        (!is_exact).then(|| "Nine in ten hashes fall within the range.".into()),
    ];
    lines.into_iter().flatten().join("\n")
}

fn in_full(key: &Candidate, is_exact: bool) -> String {
    let spread = &key.spread;
    let mut lines = vec![format!(
        "({}) is {}. Its rows{}:",
        key.name(),
        standing(key),
        if is_exact { "" } else { ", under one of the possible hashes" }
    )];
    lines.extend(bars(&spread.slice_rows, &[]));
    lines.push(format!(
        "  Redshift skew_rows {:.2} · Teradata skew factor {:.2} · Greenplum coefficient {:.2}{}",
        spread.skew_rows,
        spread.skew_factor,
        spread.skew_coefficient,
        spread.max_median.map(|ratio| format!(" · Spark max ÷ median {ratio:.2}")).unwrap_or_default()
    ));
    lines.push(cause(key, is_exact));
    lines.join("\n")
}

/// Why the key is as it is, its largest values, and the remedies.
pub fn cause(key: &Candidate, is_exact: bool) -> String {
    let hot = key.hot_keys.iter().take(5).map(|hot| {
        let slice = if is_exact { format!(" on slice {}", hot.slice) } else { String::new() };
        format!("{} ({:.1}%{slice})", hot.value.as_deref().unwrap_or("NULL"), 100.0 * hot.share)
    });
    let hot = (!key.hot_keys.is_empty()).then(|| format!("Largest keys: {}", hot.format(", ")));
    let remedies =
        key.remedies.iter().map(|remedy| format!("For a max ÷ mean of {:.2}: {}.", remedy.max_mean, remedy.action));
    [key.explanation.clone()].into_iter().chain(hot).chain(remedies).map(|line| paragraph(&line, "  ")).join("\n")
}
