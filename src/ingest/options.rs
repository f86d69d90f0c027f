//! How to read a file.

use bytesize::ByteSize;
use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};

use crate::error::{Result, invalid};
use crate::types::{Spelling, TextLayout};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Format {
    /// Found from the contents, as are the delimiter, a title and the header.
    Detect,
    Delimited,
    JsonLines,
    Parquet,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Header {
    /// Fields are matched to columns by position.
    Absent,
    /// The first row of the table names the columns, unless it looks like data, which is an error.
    Expected,
    Present,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReadOptions {
    pub format: Format,
    pub delimiter: Option<u8>,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
    /// After the escape, `n`, `r` and `t` are control characters, as in Postgres's text format.
    pub c_escapes: bool,
    pub skip_lines: u64,
    pub header: Header,
    /// An unquoted field that is exactly this is NULL.
    pub null: String,
    pub empty_is_null: bool,
    pub blank_is_null: bool,
    pub trim_end: bool,
    pub skip_blank_lines: bool,
    pub fill_short_rows: bool,
    /// A name from [`parse_encoding`]. With none it is UTF-8, unless a byte-order mark says otherwise.
    pub encoding: Option<String>,
    pub spelling: Spelling,
    /// Those of the process that reads.
    #[serde(skip)]
    pub limits: TextLimits,
}

/// How long the parts of a text file may be, once it is decompressed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TextLimits {
    /// A row, with any line breaks that it quotes.
    pub line_bytes: usize,
    /// One value.
    pub field_bytes: usize,
}

impl Default for TextLimits {
    fn default() -> Self {
        Self { line_bytes: 64 << 20, field_bytes: 64 << 20 }
    }
}

impl TextLimits {
    /// Why a row of this length, with fields of these, is too long.
    #[inline]
    pub(super) fn fault(self, line_bytes: usize, mut fields: impl Iterator<Item = usize>) -> Option<String> {
        if line_bytes > self.line_bytes {
            return Some(self.long_line());
        }
        (line_bytes > self.field_bytes && fields.any(|bytes| bytes > self.field_bytes))
            .then(|| format!("a value is longer than [limits] field, {}", ByteSize(self.field_bytes as u64)))
    }

    pub(super) fn long_line(self) -> String {
        format!("the row is longer than [limits] line, {}; is a quote left open?", ByteSize(self.line_bytes as u64))
    }
}

impl Default for ReadOptions {
    /// Redshift's defaults for COPY.
    fn default() -> Self {
        Self {
            format: Format::Delimited,
            delimiter: None,
            quote: None,
            escape: None,
            c_escapes: false,
            skip_lines: 0,
            header: Header::Absent,
            null: r"\N".into(),
            empty_is_null: false,
            blank_is_null: false,
            trim_end: false,
            skip_blank_lines: false,
            fill_short_rows: false,
            encoding: None,
            spelling: Spelling::default(),
            limits: TextLimits::default(),
        }
    }
}

impl ReadOptions {
    /// For a file about which nothing was said.
    pub fn detect() -> Self {
        let (format, header) = (Format::Detect, Header::Expected);
        let spelling = Spelling { keeps_places: true, ..Spelling::default() };
        Self {
            format,
            header,
            spelling,
            quote: Some(b'"'),
            empty_is_null: true,
            skip_blank_lines: true,
            ..Self::default()
        }
    }

    /// As Hive reads a table's files.
    pub fn hive(layout: &TextLayout) -> Self {
        Self {
            delimiter: Some(layout.field),
            quote: layout.quote,
            escape: layout.escape,
            skip_lines: layout.header_lines,
            null: layout.null.clone(),
            fill_short_rows: true,
            spelling: Spelling {
                separators: layout.separators(),
                null_item: layout.null.clone(),
                ..Spelling::default()
            },
            ..Self::default()
        }
    }
}

/// Takes Redshift's names, such as `UTF16LE`, as well as the web's.
pub fn parse_encoding(name: &str) -> Result<String> {
    let label = name.to_lowercase().replace("utf16", "utf-16").replace("latin-1", "latin1");
    match Encoding::for_label_no_replacement(label.as_bytes()) {
        Some(encoding) => Ok(encoding.name().into()),
        None => invalid!("there is no encoding named {name:?}; try utf-8, windows-1252, utf-16le or shift_jis"),
    }
}
