//! A piece of a file to a batch of a table's columns, and the rows that do not fit.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, StringViewArray, new_null_array};
use arrow::compute::filter_record_batch;
use arrow::datatypes::SchemaRef;
use itertools::Itertools;

use super::cells::Cells;
use super::chunks::count_lines;
use super::delimited::Splitter;
use super::pieces::{Body, Piece};
use super::sniff::column_names;
use super::{Format, ReadOptions, json, typed};
use crate::error::{BadRow, Error, Result};
use crate::types::{Column, Reject, Renderer, Spelling, check_not_null, excerpt, parse_column, schema_of};

const RAW_TEXT_CHARS_MAX: usize = 1024;

/// Where a bad row starts (or its number), its column and raw field, and the reason.
type Fault<'a> = (usize, Option<(&'a Column, String)>, String);

/// The columns to fill, and how each one's values are spelled.
pub struct Target {
    columns: Vec<Column>,
    spellings: Vec<Spelling>,
    schema: SchemaRef,
}

pub struct Loaded {
    /// The good rows.
    pub batch: RecordBatch,
    /// In file order, one for each bad row.
    pub rejected: Vec<BadRow>,
    pub padded_rows: u64,
    pub warning: Option<String>,
}

/// A piece's columns, before they are typed.
pub struct Fields<'a> {
    /// `None` if fields go by position.
    pub names: Option<Vec<String>>,
    pub sources: Vec<Source>,
    pub cells: Cells<'a>,
    pub rows: usize,
    first_line: u64,
}

pub enum Source {
    /// A column of the cells. A JSON string is never taken for a number.
    Text {
        column: usize,
        quoted: bool,
    },
    Typed(ArrayRef),
}

impl<'a> Fields<'a> {
    /// `width` is the count of fields that a row must have when there is no header.
    pub fn of(piece: &'a Piece, options: &'a ReadOptions, width: Option<usize>) -> Result<Self> {
        let texts = |width| (0..width).map(|column| Source::Text { column, quoted: false }).collect_vec();
        let mut fields = match &piece.body {
            Body::Delimited(chunk, layout) => {
                let width = layout.names.as_ref().map(Vec::len).or(width).unwrap_or(layout.width).max(1);
                let cells = Splitter::new(chunk.text(&piece.file)?, layout.syntax, options).rows(width);
                let (names, rows) = (layout.names.clone(), cells.starts.len());
                let sources =
                    texts(if names.is_none() && layout.width == 0 && chunk.bytes.is_empty() { 0 } else { width });
                Self { names, sources, cells, rows, first_line: chunk.first_line }
            }
            Body::Json(chunk) => {
                let (cells, keys) = json::split(chunk.text(&piece.file)?, options.limits);
                let sources =
                    keys.values().enumerate().map(|(column, &quoted)| Source::Text { column, quoted }).collect();
                let (names, rows) = (Some(keys.into_keys().collect()), cells.starts.len());
                Self { names, sources, cells, rows, first_line: chunk.first_line }
            }
            Body::Typed { batch, first_row } => {
                let names = column_names(&batch.schema_ref().fields().iter().map(|f| f.name().clone()).collect_vec());
                let sources = batch.columns().iter().map(|values| Source::Typed(typed::readable(values))).collect();
                Self {
                    names: Some(names),
                    sources,
                    cells: Cells::new(""),
                    rows: batch.num_rows(),
                    first_line: *first_row,
                }
            }
        };
        if let Some(names) = fields.names.as_mut().filter(|_| options.format == Format::Detect) {
            for (name, value) in piece.file.folder_values.iter().filter(|(name, _)| !names.contains(name)).collect_vec()
            {
                names.push(name.clone());
                let repeated: StringViewArray = std::iter::repeat_n(value.as_deref(), fields.rows).collect();
                fields.sources.push(Source::Typed(Arc::new(repeated)));
            }
        }
        Ok(fields)
    }

    pub fn line_of(&self, row: usize) -> u64 {
        match self.cells.starts.get(row) {
            Some(&start) => self.first_line + count_lines(&self.cells.text.as_bytes()[..start]),
            None => self.first_line + row as u64,
        }
    }

    fn raw_field(&self, source: usize, row: usize) -> String {
        let text = match &self.sources[source] {
            Source::Text { column, .. } => self.cells.cell(row, *column).map(str::to_owned),
            Source::Typed(values) => Renderer::new(values).ok().and_then(|renderer| renderer.text(row)),
        };
        excerpt(&text.unwrap_or_default(), RAW_TEXT_CHARS_MAX)
    }

    fn locate(&self, piece: &Piece, mut faults: Vec<Fault<'_>>) -> Vec<BadRow> {
        let (text, in_lines) = (self.cells.text, !matches!(piece.body, Body::Typed { .. }));
        faults.sort_by_key(|(start, ..)| *start);
        faults.dedup_by_key(|(start, ..)| *start);
        let (mut line, mut counted) = (self.first_line, 0);
        let describe = |(start, field, reason): Fault<'_>| {
            line += if in_lines { count_lines(&text.as_bytes()[counted..start]) } else { (start - counted) as u64 };
            counted = start;
            let raw_line = text.get(start..).and_then(|rest| rest.split(['\n', '\r']).next()).unwrap_or_default();
            let (column, raw_field) = field.map(|(column, raw)| (column.name.clone(), raw)).unzip();
            let (file, raw_line) = (piece.file.path.display().to_string(), excerpt(raw_line, RAW_TEXT_CHARS_MAX));
            BadRow { file, line, in_lines, column, raw_line, raw_field: raw_field.unwrap_or_default(), reason }
        };
        faults.into_iter().map(describe).collect()
    }
}

impl Target {
    pub(super) fn new(columns: Vec<Column>, spellings: Vec<Spelling>) -> Self {
        Self { schema: schema_of(&columns), columns, spellings }
    }

    pub(super) fn convert(&self, piece: &Piece, options: &ReadOptions) -> Result<Loaded> {
        let fields = Fields::of(piece, options, Some(self.columns.len()))?;
        let mut faults = fields.cells.faults.iter().map(|(start, reason)| (*start, None, reason.clone())).collect_vec();
        let (mut arrays, mut good) = (Vec::new(), vec![true; fields.rows]);
        for ((column, spelling), source) in
            self.columns.iter().zip(&self.spellings).zip(self.match_up(piece, &fields, options)?)
        {
            let mut rejects = Vec::new();
            let values = match source.map(|source| &fields.sources[source]) {
                Some(Source::Text { column: at, .. }) => {
                    parse_column(&column.column_type, fields.cells.column(*at), spelling, &mut rejects)?
                }
                Some(Source::Typed(values)) => typed::convert(values, column, spelling, &mut rejects)
                    .map_err(|error| Error::file(&piece.file.path, error))?,
                None => new_null_array(&column.column_type.arrow(), fields.rows),
            };
            check_not_null(&values, column, &mut rejects);
            for Reject { row, reason } in rejects {
                let raw = source.map(|source| fields.raw_field(source, row)).unwrap_or_default();
                faults.push((fields.cells.starts.get(row).copied().unwrap_or(row), Some((column, raw)), reason));
                good[row] = false;
            }
            arrays.push(values);
        }
        let mut batch = RecordBatch::try_new(self.schema.clone(), arrays)?;
        if !faults.is_empty() {
            batch = filter_record_batch(&batch, &BooleanArray::from(good))?;
        }
        let warning = match &piece.body {
            Body::Delimited(_, layout) if piece.is_first => layout.title.as_ref().map(|title| {
                format!(
                    "{}: passed over {title:?} as a title above the header; if it is the header, say --header",
                    piece.file.path.display()
                )
            }),
            _ => None,
        };
        Ok(Loaded { batch, rejected: fields.locate(piece, faults), padded_rows: fields.cells.padded_rows, warning })
    }

    /// The source of each column, if the file has one for it.
    fn match_up(&self, piece: &Piece, fields: &Fields<'_>, options: &ReadOptions) -> Result<Vec<Option<usize>>> {
        let by_position =
            || (0..self.columns.len()).map(|at| Some(at).filter(|at| *at < fields.sources.len())).collect();
        let Some(names) = &fields.names else { return Ok(by_position()) };
        let by_name = self.columns.iter().map(|column| names.iter().position(|name| same_name(name, &column.name)));
        let by_name = by_name.collect_vec();
        let unknown = names.iter().enumerate().find(|(at, _)| !by_name.contains(&Some(*at)));
        match (unknown, &piece.body) {
            (None, _) => Ok(by_name),
            // Redshift's COPY passes over JSON keys that are not columns, and takes Parquet columns by position.
            (_, Body::Json(_)) if options.format == Format::JsonLines => Ok(by_name),
            (_, Body::Typed { .. }) if options.format != Format::Detect && names.len() == self.columns.len() => {
                Ok(by_position())
            }
            (Some((_, name)), _) => Err(Error::file(
                &piece.file.path,
                format!(
                    "its column {name:?} is not a column of the table; rename one, or load by position with --no-header --skip 1"
                ),
            )),
        }
    }
}

/// `Order Date` in a header names the column `order_date`.
pub fn same_name(header: &str, column: &str) -> bool {
    header == column || header.replace([' ', '-'], "_") == column
}
