//! The clauses that are lifted out of a SELECT, and their grammar.

use serde::{Deserialize, Serialize};
use sqlparser::tokenizer::Token;

use super::CLAUSES_MARK;
use crate::error::{Error, Result, invalid, unsupported};
use crate::sql::cursor::Cursor;
use crate::sql::tokens::Node;

const SAMPLE_SIZES_MAX: usize = 16;
const REPLACED_ROWS_MAX: u64 = 10_000_000;
/// Fractions are held exactly, in this many parts.
const PARTS: u64 = 1_000_000_000_000_000;

/// The mark's argument. After the mark come the stratum, if the sample has strata; the columns of a bucket; the keys
/// to distribute by; and then the keys to sort by.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clauses {
    pub sample: Option<Sample>,
    pub table_sample: Option<TableSample>,
    /// Only with PERCENT or WITH TIES. A plain TOP is a LIMIT.
    pub top: Option<Top>,
    /// For SORT BY, DISTRIBUTE BY and CLUSTER BY: how many keys there are to distribute by.
    pub reducer_keys: Option<usize>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Hash, Serialize, Deserialize)]
pub struct Sample {
    /// The sizes of each stratum's samples.
    pub strata: Vec<Vec<SampleSize>>,
    pub stratified: bool,
    pub with_replacement: bool,
    pub randomized: bool,
    /// Tells the statement's SAMPLE clauses apart, so that each has a draw of its own.
    pub ordinal: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Hash, Serialize, Deserialize)]
pub enum SampleSize {
    Rows(u64),
    /// Out of [`PARTS`].
    Share(u64),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Top {
    pub size: SampleSize,
    pub with_ties: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum TableSample {
    /// With no `columns` and not `random`, by the table's own bucketing.
    Bucket {
        number: u32,
        out_of: u32,
        columns: usize,
        random: bool,
    },
    Share(SampleSize),
    RowsOfEachSlice(u64),
}

impl SampleSize {
    pub const SHARE_PLACES: i8 = PARTS.ilog10() as i8;

    /// Rounded half up.
    pub fn of(self, rows: u64) -> u64 {
        self.rounded(rows, PARTS / 2)
    }

    pub fn at_least_of(self, rows: u64) -> u64 {
        self.rounded(rows, PARTS - 1)
    }

    fn rounded(self, rows: u64, bias: u64) -> u64 {
        match self {
            Self::Rows(count) => count,
            Self::Share(parts) => {
                ((u128::from(rows) * u128::from(parts) + u128::from(bias)) / u128::from(PARTS)) as u64
            }
        }
    }

    pub fn share(self) -> Option<f64> {
        if let Self::Share(parts) = self { Some(parts as f64 / PARTS as f64) } else { None }
    }

    fn from_share(share: f64) -> Option<Self> {
        (share > 0.0 && share <= 1.0).then(|| Self::Share(((share * PARTS as f64).round() as u64).max(1)))
    }
}

impl std::fmt::Display for SampleSize {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Rows(1) => f.write_str("1 row"),
            Self::Rows(count) => write!(f, "{count} rows"),
            Self::Share(parts) => write!(f, "{}% of the rows", *parts as f64 / (PARTS / 100) as f64),
        }
    }
}

impl Clauses {
    pub(super) fn mark(&self) -> Result<Vec<Node>> {
        Ok(vec![
            Node::name(CLAUSES_MARK),
            Node::parenthesized(vec![Node::of(Token::SingleQuotedString(self.to_mark()?))]),
        ])
    }

    pub fn to_mark(&self) -> Result<String> {
        serde_json::to_string(self).map_err(|error| Error::Internal(error.to_string()))
    }

    pub fn from_mark(argument: &str) -> Result<Self> {
        serde_json::from_str(argument).map_err(|error| Error::Internal(error.to_string()))
    }
}

/// What follows TOP, or FETCH FIRST.
pub fn top(cursor: &mut Cursor<'_>) -> Result<Top> {
    let before = cursor.clone();
    let count: String =
        cursor.try_group().map_or_else(|| cursor.try_number(), |mut inner| inner.try_number()).unwrap_or_default();
    let size = match cursor.eat("percent") {
        true => percent(&count).ok_or_else(|| before.expected("a PERCENT above 0 and at most 100"))?,
        false => SampleSize::Rows(
            count
                .parse()
                .ok()
                .filter(|rows| *rows <= i64::MAX as u64)
                .ok_or_else(|| before.expected("a whole number of rows"))?,
        ),
    };
    cursor.eat("row|rows");
    Ok(Top { size, with_ties: cursor.eat("with ties") })
}

fn percent(number: &str) -> Option<SampleSize> {
    SampleSize::from_share(number.parse::<f64>().ok()? / 100.0)
}

/// What follows SAMPLE, and for strata a CASE that numbers them from 0.
pub fn sample(cursor: &mut Cursor<'_>, ordinal: u64) -> Result<(Sample, Vec<Node>)> {
    let (with_replacement, randomized) = (cursor.eat("with replacement"), cursor.eat("randomized allocation"));
    let (stratified, mut strata, mut case) = (cursor.at("when"), Vec::new(), Vec::new());
    if stratified {
        case.push(Node::keyword("case"));
        while cursor.at("when|else") {
            let (start, mut depth) = (cursor.rest, 0);
            while !cursor.next().is_none_or(|node| {
                depth += i32::from(node.is("case")) - i32::from(node.is("end"));
                depth == 0 && node.is("then|else")
            }) {}
            case.extend_from_slice(&start[..start.len() - cursor.rest.len()]);
            case.push(Node::of(Token::Number(strata.len().to_string(), false)));
            strata.push(cursor.separated(size)?);
        }
        cursor.expect("end")?;
        case.push(Node::keyword("end"));
    } else {
        strata.push(cursor.separated(size)?);
    }
    let sizes = strata.concat();
    if sizes.len() > SAMPLE_SIZES_MAX {
        invalid!("SAMPLE takes up to {SAMPLE_SIZES_MAX} sizes");
    }
    if sizes.iter().any(|size| size.share().is_some() != sizes[0].share().is_some()) {
        invalid!("the sizes of a SAMPLE are all counts or all fractions");
    }
    if with_replacement && sizes.iter().any(|size| size.of(0) > REPLACED_ROWS_MAX) {
        return Err(Error::Limit(format!("a SAMPLE WITH REPLACEMENT may have up to {REPLACED_ROWS_MAX} rows")));
    }
    let parts = |size: &SampleSize| if let SampleSize::Share(parts) = size { *parts } else { 0 };
    if strata.iter().any(|sizes| sizes.iter().map(parts).sum::<u64>() > PARTS) {
        invalid!("the fractions of a SAMPLE add up to more than 1");
    }
    Ok((Sample { strata, stratified, with_replacement, randomized, ordinal }, case))
}

fn size(cursor: &mut Cursor<'_>) -> Result<SampleSize> {
    let before = cursor.clone();
    let number: String = cursor.try_number().unwrap_or_default();
    let size = number.parse().ok().map(SampleSize::Rows).or_else(|| SampleSize::from_share(number.parse().ok()?));
    size.ok_or_else(|| before.expected("SAMPLE's count of rows, or a fraction above 0 and at most 1"))
}

/// What follows TABLESAMPLE, and the columns after its ON.
pub fn table_sample(cursor: &mut Cursor<'_>) -> Result<(TableSample, Vec<Node>)> {
    if let Some(method) = cursor.peek().and_then(Node::word) {
        unsupported!("TABLESAMPLE {} (use SAMPLE with a fraction)", method.to_uppercase());
    }
    let mut inner = cursor.group()?;
    if inner.eat("bucket") {
        let number = inner.number("a bucket's number")?;
        inner.expect("out of")?;
        let out_of = inner.number::<i32>("a count of buckets")?.max(0) as u32;
        if !(1..=out_of).contains(&number) {
            invalid!("TABLESAMPLE has no bucket {number} out of {out_of}; buckets count from 1");
        }
        let on = if inner.eat("on") { inner.remainder() } else { &[] };
        inner.finish("TABLESAMPLE")?;
        let random = on.len() == 2 && on[0].is("rand|random");
        let on = if random { &[] } else { on };
        let columns = on.split(|node| *node.token() == Token::Comma).filter(|column| !column.is_empty()).count();
        return Ok((TableSample::Bucket { number, out_of, columns, random }, on.to_vec()));
    }
    let before = inner.clone();
    let number: String = inner.try_number().unwrap_or_default();
    let sample = if inner.eat("percent") {
        percent(&number).map(TableSample::Share)
    } else {
        number.parse().ok().filter(|_| inner.eat("rows")).map(TableSample::RowsOfEachSlice)
    };
    let sample = sample.filter(|_| inner.is_done());
    Ok((
        sample.ok_or_else(|| before.expected("TABLESAMPLE's BUCKET x OUT OF y, n PERCENT (up to 100) or n ROWS"))?,
        Vec::new(),
    ))
}
