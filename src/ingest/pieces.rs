//! Cuts a file of any format into pieces that can be worked on in parallel.

use std::io::Read;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, TimeUnit};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::chunks::{Chunk, Chunker, count_lines};
use super::contents::{self, Contents};
use super::delimited::{Splitter, Syntax};
use super::parquet::Parquet;
use super::sniff::{Sniffed, sniff};
use super::{Format, InputFile, Progress, ReadOptions};
use crate::error::{Error, Result};

pub struct Piece {
    pub file: Arc<InputFile>,
    pub body: Body,
    /// Whether this is the file's first piece. Every file has one, even with no rows.
    pub is_first: bool,
}

pub enum Body {
    Delimited(Chunk, Arc<Sniffed>),
    Json(Chunk),
    Typed { batch: RecordBatch, first_row: u64 },
}

impl Piece {
    /// A schema settles a file's types, unless it has nanoseconds, which a timestamp holds only if they are round.
    pub fn tells_all_types(&self) -> bool {
        let has_nanos = |values: &ArrayRef| matches!(values.data_type(), DataType::Timestamp(TimeUnit::Nanosecond, _));
        matches!(&self.body, Body::Typed { batch, .. } if !batch.columns().iter().any(has_nanos))
    }
}

impl Chunk {
    pub fn text(&self, file: &InputFile) -> Result<&str> {
        let bad_at = match simdutf8::compat::from_utf8(&self.bytes) {
            // UTF-16 with no byte-order mark is valid UTF-8, with a zero for every other byte.
            Ok(text) if self.first_line > 2 || !text.bytes().take(3).any(|byte| byte == 0) => return Ok(text),
            Ok(_) => 0,
            Err(error) => error.valid_up_to(),
        };
        Err(not_utf8(file, self.first_line + count_lines(&self.bytes[..bad_at])))
    }
}

fn not_utf8(file: &InputFile, line: u64) -> Error {
    let advice = "name its encoding with --encoding (ENCODING in COPY), such as windows-1252 or utf-16le";
    Error::file(&file.path, format!("line {line} is not UTF-8 text; {advice}"))
}

pub struct Pieces {
    file: Arc<InputFile>,
    source: Source,
    started: bool,
}

enum Source {
    Text { chunker: Chunker<Box<dyn Read + Send>>, layout: Option<Arc<Sniffed>> },
    Parquet { parquet: Parquet, next_row: u64, progress: Arc<Progress> },
}

impl Pieces {
    pub fn open(file: &InputFile, options: &ReadOptions, progress: &Arc<Progress>) -> Result<Self> {
        let failed = |problem: &str| Err(Error::file(&file.path, problem));
        let source = match (contents::open(file, progress).map_err(|e| Error::file(&file.path, e))?, options.format) {
            (Contents::Parquet(_), Format::JsonLines) => return failed("this is a Parquet file, not JSON"),
            (Contents::Parquet(parquet), _) => Source::Parquet { parquet, next_row: 1, progress: progress.clone() },
            (Contents::Text(_), Format::Parquet) => return failed("this is not a Parquet file"),
            (Contents::Text(bytes), _) => open_text(bytes, file, options)?,
        };
        Ok(Self { file: Arc::new(file.clone()), source, started: false })
    }

    fn next_body(&mut self) -> Result<Option<Body>> {
        let path = &self.file.path;
        Ok(match &mut self.source {
            Source::Text { chunker, layout } => {
                let syntax = layout.as_ref().map_or(Syntax::LINES, |layout| layout.syntax);
                let chunk = chunker.next(&syntax).map_err(|error| Error::file(path, error))?;
                chunk.or_else(|| (!self.started).then(|| chunker.take(0))).map(|chunk| match layout {
                    Some(layout) => Body::Delimited(chunk, layout.clone()),
                    None => Body::Json(chunk),
                })
            }
            Source::Parquet { parquet, next_row, progress } => {
                parquet.batches.next().transpose().map_err(|error| Error::file(path, error))?.map(|batch| {
                    progress.advance(
                        (batch.num_rows() as f64 / parquet.rows.max(1) as f64 * self.file.bytes as f64) as u64,
                    );
                    *next_row += batch.num_rows() as u64;
                    Body::Typed { first_row: *next_row - batch.num_rows() as u64, batch }
                })
            }
        })
    }
}

impl Iterator for Pieces {
    type Item = Result<Piece>;

    fn next(&mut self) -> Option<Result<Piece>> {
        let body = self.next_body().transpose()?;
        let is_first = !std::mem::replace(&mut self.started, true);
        Some(body.map(|body| Piece { file: self.file.clone(), body, is_first }))
    }
}

fn open_text(bytes: Box<dyn Read + Send>, file: &InputFile, options: &ReadOptions) -> Result<Source> {
    // Naming UTF-8 would have bad bytes replaced; passing them through has them reported.
    let encoding = options.encoding.as_ref().and_then(|name| encoding_rs::Encoding::for_label(name.as_bytes()));
    let encoding = encoding.filter(|encoding| *encoding != encoding_rs::UTF_8);
    let decoded = DecodeReaderBytesBuilder::new().encoding(encoding).utf8_passthru(true).strip_bom(true).build(bytes);
    let mut chunker = Chunker::new(Box::new(decoded) as Box<dyn Read + Send>, options.limits);
    let mut lines_left = options.skip_lines;
    while lines_left > 0 {
        let head = peek(&mut chunker, file)?;
        // As in Redshift, a skipped line is a record: it may hold a quoted line break.
        let syntax = Syntax { delimiter: options.delimiter.unwrap_or(b','), quote: options.quote, ..Syntax::LINES };
        let mut splitter = Splitter::new(&head, syntax, options);
        while lines_left > 0 && !splitter.is_done() {
            splitter.record();
            lines_left -= 1;
        }
        if chunker.take(splitter.at).bytes.is_empty() {
            break;
        }
    }
    let head = peek(&mut chunker, file)?;
    let opening = head.trim_start().strip_prefix('[').unwrap_or(&head).trim_start().strip_prefix('{');
    let is_named_json = file.path.extension().is_some_and(|end| end == "jsonl" || end == "ndjson");
    let looks_like_json = is_named_json || opening.is_some_and(|rest| rest.trim_start().starts_with(['"', '}']));
    if options.format == Format::JsonLines || options.format == Format::Detect && looks_like_json {
        return Ok(Source::Text { chunker, layout: None });
    }
    let layout = sniff(&head, options).map_err(|problem| Error::file(&file.path, problem))?;
    chunker.take(layout.data_start);
    Ok(Source::Text { chunker, layout: Some(Arc::new(layout)) })
}

/// The next whole lines, without consuming them.
fn peek(chunker: &mut Chunker<Box<dyn Read + Send>>, file: &InputFile) -> Result<String> {
    let first_line = chunker.line();
    let bytes = chunker.peek(&Syntax::LINES).map_err(|error| Error::file(&file.path, error))?.to_vec();
    Ok(Chunk { bytes, first_line }.text(file)?.to_owned())
}
