//! Splits delimited text into records and fields.

use memchr::{memchr, memchr2};

use super::cells::{Cells, Span};
use super::chunks::escaped_length;
use super::field_ends::FieldEnds;
use super::{Format, ReadOptions};

/// The characters that structure a file. All are ASCII, so a split never falls inside a character.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Syntax {
    pub delimiter: u8,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
    /// Spaces around a field are layout, as in `a, b, c`.
    pub padded: bool,
}

impl Syntax {
    /// Lines with no fields to speak of.
    pub const LINES: Self = Self { delimiter: b'\n', quote: None, escape: None, padded: false };

    pub fn ends_field(&self, byte: u8) -> bool {
        byte == self.delimiter || byte == b'\n' || byte == b'\r'
    }

    pub fn is_padding(&self, byte: u8) -> bool {
        byte == b' ' && self.delimiter != b' '
    }

    /// The quote that closes the one at `opening`, passing over doubled and escaped ones.
    pub fn closing_quote(&self, bytes: &[u8], opening: usize) -> Option<usize> {
        let (quote, mut at) = (bytes[opening], opening + 1);
        loop {
            at += memchr2(quote, self.escape.unwrap_or(quote), bytes.get(at..)?)?;
            if bytes[at] == quote && bytes.get(at + 1) != Some(&quote) {
                return Some(at);
            }
            at += 2;
        }
    }
}

/// Appends the fields of one record after another to its [`Cells`].
pub struct Splitter<'a> {
    pub cells: Cells<'a>,
    pub at: usize,
    ends: FieldEnds<'a>,
    /// For each byte, whether a field that starts with it is its text as it stands.
    starts_plain: [bool; 256],
    syntax: Syntax,
    options: &'a ReadOptions,
}

impl<'a> Splitter<'a> {
    pub fn new(text: &'a str, syntax: Syntax, options: &'a ReadOptions) -> Self {
        let may_change = syntax.escape.is_some() || syntax.padded || options.trim_end;
        let special = [Some(syntax.delimiter), syntax.quote, options.null.bytes().next()];
        let starts_plain = std::array::from_fn(|byte| {
            !may_change && !(byte as u8).is_ascii_whitespace() && !special.contains(&Some(byte as u8))
        });
        let ends = FieldEnds::new(text.as_bytes(), syntax.delimiter);
        Self { cells: Cells::new(text), at: 0, ends, starts_plain, syntax, options }
    }

    pub fn is_done(&self) -> bool {
        self.at >= self.cells.text.len()
    }

    /// Splits all the text into rows of `width` cells. Rows of another width become faults.
    pub fn rows(mut self, width: usize) -> Cells<'a> {
        self.cells.width = width;
        while !self.is_done() {
            let (start, first) = (self.at, self.cells.spans.len());
            let fault = self.record();
            if fault.is_some() {
                // A stray quote has run on through good rows, which are read again.
                let rest = &self.cells.text.as_bytes()[start..];
                self.at =
                    start + memchr2(b'\n', b'\r', rest).map_or(rest.len(), |end| end + escaped_length(&rest[end..]));
            }
            let fields = &self.cells.spans[first..];
            let is_blank = |span: &Span| self.cells.get(*span).is_none_or(|text| text.trim_ascii().is_empty());
            let line = || self.cells.text[start..self.at].trim_ascii();
            // A spreadsheet saves an empty row as a row of delimiters.
            let empty_row = is_blank(&fields[0])
                && match self.options.format {
                    Format::Detect if width == 1 && fields.len() == 1 => line().is_empty(),
                    Format::Detect => fields.iter().all(is_blank) && !line().contains(&self.options.null),
                    _ => fields.len() == 1 && line().is_empty() && (width > 1 || self.options.skip_blank_lines),
                };
            let lengths = fields.iter().map(|span| self.cells.get(*span).map_or(0, str::len));
            let fault = fault.map(str::to_owned).or_else(|| self.options.limits.fault(self.at - start, lengths));
            let fault = fault.or_else(|| match fields.len() {
                _ if empty_row => None,
                found if found > width && !fields[width..].iter().all(is_blank) => {
                    Some(format!("the row has {found} fields, not {width}; check the delimiter and the quoting"))
                }
                found if found < width && !self.options.fill_short_rows => Some(format!(
                    "the row has {found} of {width} fields; check the delimiter, or pad short rows with --fill \
                     (FILLRECORD in COPY)"
                )),
                _ => None,
            });
            if empty_row || fault.is_some() {
                self.cells.spans.truncate(first);
                self.cells.faults.extend(fault.map(|reason| (start, reason)));
            } else {
                self.cells.padded_rows += u64::from(fields.len() < width);
                self.cells.spans.resize(first + width, Span::NULL);
                self.cells.starts.push(start);
            }
        }
        self.cells
    }

    /// Appends the next record's fields, at least one, and says what is wrong with it, if anything.
    pub fn record(&mut self) -> Option<&'static str> {
        let bytes = self.cells.text.as_bytes();
        let mut fault = None;
        loop {
            let (mut at, mut has_more) = (self.at, true);
            while has_more && bytes.get(at).is_some_and(|&byte| self.starts_plain[usize::from(byte)]) {
                let end = self.ends.after(at);
                self.cells.spans.push(Span::of(at, end));
                has_more = bytes.get(end) == Some(&self.syntax.delimiter);
                at = end + usize::from(has_more);
            }
            self.at = at;
            if has_more {
                let span = self.field(&mut fault);
                self.cells.spans.push(span);
            }
            let terminator = &bytes[self.at..];
            self.at += escaped_length(terminator);
            if terminator.first() != Some(&self.syntax.delimiter) {
                return fault;
            }
        }
    }

    #[inline(never)]
    fn field(&mut self, fault: &mut Option<&'static str>) -> Span {
        let (bytes, mut first) = (self.cells.text.as_bytes(), self.at);
        while bytes.get(first).is_some_and(|&byte| self.syntax.is_padding(byte)) {
            first += 1;
        }
        if bytes.get(first).is_some_and(|&byte| Some(byte) == self.syntax.quote) {
            self.quoted(first, fault)
        } else {
            self.unquoted()
        }
    }

    /// Moves to the end of the field, and says whether it passed an escape.
    #[inline(always)]
    fn skip_field(&mut self) -> bool {
        let (bytes, mut escaped) = (self.cells.text.as_bytes(), false);
        loop {
            let rest = &bytes[self.at..];
            let length = self.ends.after(self.at) - self.at;
            let Some(escape) = self.syntax.escape.and_then(|escape| memchr(escape, &rest[..length])) else {
                self.at += length;
                return escaped;
            };
            (self.at, escaped) = (self.at + escape + 1 + escaped_length(&rest[escape + 1..]), true);
        }
    }

    #[inline(always)]
    fn unquoted(&mut self) -> Span {
        let start = self.at;
        let escaped = self.skip_field();
        let mut text = &self.cells.text[start..self.at];
        if self.syntax.padded {
            text = text.trim_matches(' ');
        }
        if text == self.options.null {
            return Span::NULL;
        }
        self.span(text, escaped, None)
    }

    fn quoted(&mut self, opening: usize, fault: &mut Option<&'static str>) -> Span {
        let text = self.cells.text;
        let Some(closing) = self.syntax.closing_quote(text.as_bytes(), opening) else {
            (self.at, *fault) = (
                text.len(),
                Some("a quote is opened and never closed; if quotes are plain text here, use --quote none"),
            );
            return Span::NULL;
        };
        self.at = closing + 1;
        self.skip_field();
        if !text[closing + 1..self.at].trim_ascii().is_empty() {
            *fault = Some("text follows a closing quote; double the quotes inside a field, or use --quote none");
        }
        let (quote, inside) = (text.as_bytes()[opening], &text[opening + 1..closing]);
        let escaped = memchr2(quote, self.syntax.escape.unwrap_or(quote), inside.as_bytes()).is_some();
        self.span(inside, escaped, Some(quote))
    }

    #[inline(always)]
    fn span(&mut self, mut text: &'a str, escaped: bool, quote: Option<u8>) -> Span {
        if text.is_empty() && self.options.empty_is_null
            || self.options.blank_is_null && !text.is_empty() && text.trim_ascii().is_empty()
        {
            return Span::NULL;
        }
        if self.options.trim_end {
            text = text.trim_end_matches(' ');
        }
        if escaped { self.unescaped(text, quote) } else { self.cells.borrow(text) }
    }

    fn unescaped(&mut self, text: &str, quote: Option<u8>) -> Span {
        let marks = [self.syntax.escape, quote].map(|mark| mark.map(char::from));
        let (mut characters, mut plain) = (text.chars(), String::with_capacity(text.len()));
        while let Some(character) = characters.next() {
            plain.push(match marks.contains(&Some(character)).then(|| characters.next()).flatten() {
                Some('n') if self.options.c_escapes => '\n',
                Some('r') if self.options.c_escapes => '\r',
                Some('t') if self.options.c_escapes => '\t',
                escaped => escaped.unwrap_or(character),
            });
        }
        self.cells.keep(&plain)
    }
}
