//! Which keys of a table to judge, and the passes over its rows that judge them.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Float64Type;
use futures::TryStreamExt;
use itertools::Itertools;

use super::advice::{Candidate, Question, Remedy, Verdict};
use super::chance::sampling_noise;
use super::counter::{Counter, Selection};
use super::judge::Judge;
use super::summary::Plan;
use crate::engine::Study;
use crate::error::{Error, Result, invalid};
use crate::placement::{HashFamily, SLICES_MAX};
use crate::sql::{Dialect, split_list};
use crate::store::TableDefinition;
use crate::types::{ColumnType, grouped, quote_identifier};

/// When no column is safe, the pairs of this many of the finest are tried.
const PAIRED_COLUMNS: usize = 6;

pub struct Judged {
    /// Of the whole table.
    pub rows: u64,
    /// Best first.
    pub candidates: Vec<Candidate>,
    pub warnings: Vec<String>,
}

/// `table` has the slice count and the hash to judge by, and `resized` any further slice counts.
pub async fn judge(
    study: &Study,
    counter: &dyn Counter,
    table: &TableDefinition,
    resized: &[u32],
    question: &Question,
) -> Result<Judged> {
    let weight = question.weight.as_ref().map(|name| table.position(&name.to_lowercase())).transpose()?;
    let own = table.columns.iter().enumerate().filter(|(at, _)| Some(*at) != weight).map(|(_, column)| column);
    let mut names = own.map(|column| column.name().to_owned()).collect_vec();
    let (own_columns, mut items) = (names.len(), names.iter().map(|name| quote_identifier(name)).collect_vec());
    let mut declared = vec![table.names(table.distribution_key()).into_iter().map(quote_identifier).collect_vec()];
    for key in &question.keys {
        // A column's name may be typed as the file's header has it, with capitals and spaces.
        let is_header = |part: &str| table.position(&part.trim().to_lowercase()).is_ok();
        let as_typed = key.split(',').map(|part| quote_identifier(&part.trim().to_lowercase()));
        declared.push(if key.split(',').all(is_header) {
            as_typed.collect()
        } else {
            split_list(key, study.dialect())?
        });
    }
    let mut position = |item: String| {
        items.iter().position(|known| *known == item || format!("\"{known}\"") == item).unwrap_or_else(|| {
            names.push(item.clone());
            items.push(item);
            items.len() - 1
        })
    };
    let declared = declared.into_iter().filter(|key| !key.is_empty());
    let declared = declared.map(|key| key.into_iter().map(&mut position).collect_vec()).collect_vec();
    items.extend(weight.map(|at| quote_identifier(table.columns[at].name())));
    let filter = question.filter.iter().map(|filter| Ok::<_, Error>(split_list(filter, study.dialect())?.join(", ")));
    let filter = filter.map_ok(|filter| format!(" WHERE {filter}")).collect::<Result<String>>()?;

    let total_rows = match question.total_rows {
        Some(total) if !filter.is_empty() => {
            let counted = weight.and(items.last()).map_or("1", String::as_str);
            Some((total as f64 * passing_share(study, table, counted, &filter).await?).ceil() as u64)
        }
        total => total,
    };
    let selection = Selection { table: table.name.clone(), items, filter };
    let columns = counter.columns(study, &selection)?;
    let columns = columns.iter().map(|column| (column.column_type().unwrap_or(ColumnType::Text), column.ignores_case));
    let mut columns = columns.collect_vec();
    // Rows from files do not tell varchar from string, which some hashes do.
    for (column, own) in
        columns.iter_mut().zip(&names).filter_map(|(column, name)| Some((column, table.position(name).ok()?)))
    {
        *column = (table.columns[own].column.column_type.clone(), table.columns[own].ignores_case);
    }
    let check = |key: &[usize]| table.hash.check(key.iter().map(|&at| &columns[at].0));
    declared.iter().try_for_each(|key| check(key))?;
    let (single, unhashable): (Vec<_>, Vec<_>) =
        (0..own_columns).map(|at| vec![at]).partition(|key| check(key).is_ok());
    let unhashable = unhashable.iter().map(|key| format!("{} ({})", names[key[0]], columns[key[0]].0)).join(", ");
    let mut warnings = Vec::from_iter((!unhashable.is_empty()).then(|| {
        format!(
            "The {} hash does not define the types of these columns, which were left out: {unhashable}.",
            table.hash
        )
    }));
    let prime = (table.slices + 1..=SLICES_MAX).find(|count| (2..*count).all(|factor| count % factor != 0));
    let spare = prime.filter(|_| table.hash == HashFamily::Hive1);
    let plan = |keys: Vec<Vec<usize>>| {
        let slice_counts = [table.slices].into_iter().chain(resized.iter().copied()).chain(spare).collect();
        let weight = weight.map(|_| columns.len() - 1);
        Arc::new(Plan { columns: columns.clone(), own_columns, keys, weight, hash: table.hash, slice_counts })
    };

    let (mut candidates, mut examples) = (Vec::<(Vec<usize>, Candidate)>::new(), Vec::new());
    let mut read;
    let mut keys = single.into_iter().chain(declared.clone()).unique().collect_vec();
    loop {
        let plan = plan(keys);
        let summary = counter.summarise(study, &selection, plan.clone()).await?;
        read = summary.rows;
        if read == 0 {
            warnings.push("There are no rows to judge.".into());
            break;
        }
        if let Some(total) = total_rows.filter(|&total| total < read) {
            invalid!("the sample has {} rows, more than the total of {}", grouped(read), grouped(total));
        }
        let total_rows = total_rows.filter(|&total| total > read);
        let (judge, is_first) =
            (Judge { plan: &plan, asked_counts: 1 + resized.len(), rows: read, total_rows }, candidates.is_empty());
        for (key, summary) in plan.keys.iter().zip(&summary.keys) {
            let (names, types) = key.iter().map(|&at| (names[at].clone(), type_text(&columns[at].0))).unzip();
            let candidate = Candidate { declared: declared.contains(key), ..judge.candidate(summary, names, types)? };
            if total_rows.is_some() && is_first && weight.is_none() && judge.is_clustered(summary) {
                warnings.push(format!(
                    "Equal values of {} follow one another. If these are the table's first rows and not a random \
                     sample, its figures are wrong; draw with WHERE random() < 0.01.",
                    candidate.name()
                ));
            }
            examples.extend(summary.is_example.then(|| format!("({})", candidate.name())));
            candidates.push((key.clone(), candidate));
        }
        keys = if is_first { pairs(&candidates) } else { Vec::new() };
        keys.retain(|key| check(key).is_ok());
        if keys.is_empty() {
            break;
        }
    }
    if !examples.is_empty() && table.hash != HashFamily::Default {
        warnings.push(format!(
            "The rows per slice of {} are an example, and the verdict holds for any hash that mixes well: there are \
             too many keys to fetch, or values that skewd does not hash as the database does.",
            examples.join(", ")
        ));
    }
    if total_rows.is_some_and(|total| total > read && read > 0) {
        warnings.push(trust(read, table.slices));
    }
    let candidates = ranked(candidates.into_iter().map(|(_, candidate)| candidate).collect());
    Ok(Judged { rows: total_rows.unwrap_or(read), candidates, warnings })
}

/// The share of the rows, each counted as the expression `counted`, that a WHERE clause lets through.
async fn passing_share(study: &Study, table: &TableDefinition, counted: &str, filter: &str) -> Result<f64> {
    let sum = format!("SELECT CAST(sum({counted}) AS double precision) FROM {}", table.name.as_sql());
    let batches: Vec<_> = study.read(&format!("SELECT ({sum}{filter}) / ({sum})")).await?.batches.try_collect().await?;
    Ok(batches.iter().flat_map(|batch| batch.column(0).as_primitive::<Float64Type>()).flatten().sum())
}

fn type_text(column_type: &ColumnType) -> String {
    if *column_type == ColumnType::Text { "string".into() } else { crate::sql::type_text(column_type, Dialect::Hive) }
}

fn pairs(judged: &[(Vec<usize>, Candidate)]) -> Vec<Vec<usize>> {
    if judged.iter().any(|(_, candidate)| candidate.spread.verdict == Verdict::Safe) {
        return Vec::new();
    }
    let single = judged.iter().filter(|(key, candidate)| key.len() == 1 && candidate.distinct > 1);
    let finest = single.sorted_by_key(|(_, candidate)| std::cmp::Reverse(candidate.distinct)).take(PAIRED_COLUMNS);
    let pairs = finest.map(|(key, _)| key[0]).sorted().combinations(2);
    pairs.filter(|pair| judged.iter().all(|(key, _)| key != pair)).collect()
}

fn trust(rows: u64, slices: u32) -> String {
    format!(
        "This is a sample of {} rows. Its noise alone shows as a max ÷ mean of about {:.2} on {slices} slices; the \
         ranges and verdicts have that taken out. It measures keys with {:.2}% of the rows or more, and cannot show \
         that a key is unique.",
        grouped(rows),
        sampling_noise(rows, slices).median,
        (3000.0 / rows as f64).min(100.0)
    )
}

/// Best first, with the best safe key as a remedy for each of the others.
fn ranked(mut candidates: Vec<Candidate>) -> Vec<Candidate> {
    candidates
        .sort_by_key(|key| (key.spread.verdict, key.columns.len(), (key.spread.max_mean_range[1] * 100.0) as u64));
    let best = candidates.first().filter(|best| best.spread.verdict == Verdict::Safe);
    let another = best.map(|best| Remedy {
        action: format!("Use another key, such as ({})", best.name()),
        max_mean: best.spread.max_mean.min(best.spread.max_mean_range[1]),
    });
    for candidate in candidates.iter_mut().filter(|candidate| candidate.spread.verdict != Verdict::Safe) {
        candidate.remedies.extend(another.clone());
    }
    candidates
}
