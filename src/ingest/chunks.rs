//! Cuts text into chunks of whole records, so that they can be split in parallel.

use std::io::{self, Read};

use memchr::{memchr, memchr_iter, memchr2, memrchr2};

use super::TextLimits;
use super::delimited::Syntax;

const CHUNK_BYTES: usize = 1 << 20;

pub struct Chunk {
    pub bytes: Vec<u8>,
    pub first_line: u64,
}

pub struct Chunker<R> {
    reader: R,
    buffer: Vec<u8>,
    line: u64,
    exhausted: bool,
    limits: TextLimits,
}

impl<R: Read> Chunker<R> {
    pub fn new(reader: R, limits: TextLimits) -> Self {
        Self { reader, buffer: Vec::new(), line: 1, exhausted: false, limits }
    }

    fn fill(&mut self, bytes: usize) -> io::Result<()> {
        let wanted = bytes.saturating_sub(self.buffer.len());
        if !self.exhausted && wanted > 0 {
            self.buffer.reserve(wanted);
            self.exhausted = self.reader.by_ref().take(wanted as u64).read_to_end(&mut self.buffer)? < wanted;
        }
        Ok(())
    }

    /// The next whole records: at least one, unless none is left.
    pub fn peek(&mut self, syntax: &Syntax) -> io::Result<&[u8]> {
        let mut wanted = CHUNK_BYTES;
        loop {
            self.fill(wanted)?;
            let end = if self.exhausted { Some(self.buffer.len()) } else { last_record_end(&self.buffer, syntax) };
            if let Some(end) = end {
                return Ok(&self.buffer[..end]);
            }
            if wanted >= self.limits.line_bytes {
                return Err(io::Error::other(format!("line {}: {}", self.line, self.limits.long_line())));
            }
            wanted *= 2;
        }
    }

    pub fn line(&self) -> u64 {
        self.line
    }

    /// Removes the first `bytes` of what [`Self::peek`] showed.
    pub fn take(&mut self, bytes: usize) -> Chunk {
        let rest = self.buffer.split_off(bytes);
        let chunk = Chunk { bytes: std::mem::replace(&mut self.buffer, rest), first_line: self.line };
        self.line += count_lines(&chunk.bytes);
        chunk
    }

    pub fn next(&mut self, syntax: &Syntax) -> io::Result<Option<Chunk>> {
        let bytes = self.peek(syntax)?.len();
        Ok((bytes > 0).then(|| self.take(bytes)))
    }
}

/// Lines end in LF or CRLF or, in a file that has neither, CR.
pub fn count_lines(bytes: &[u8]) -> u64 {
    match memchr_iter(b'\n', bytes).count() {
        0 => memchr_iter(b'\r', bytes).count() as u64,
        lines => lines as u64,
    }
}

/// Where the last complete record ends. Agrees with the splitter on what is quoted, but visits only the quotes.
pub fn last_record_end(bytes: &[u8], syntax: &Syntax) -> Option<usize> {
    // A last CR may be half of a CRLF.
    let bytes = bytes.strip_suffix(b"\r").unwrap_or(bytes);
    let next_special = |from: usize| {
        let rest = bytes.get(from..)?;
        Some(
            from + match (syntax.quote, syntax.escape) {
                (Some(quote), Some(escape)) => memchr2(quote, escape, rest)?,
                (one, other) => memchr(one.or(other)?, rest)?,
            },
        )
    };
    let (mut end, mut plain_from) = (None, 0);
    loop {
        let special = next_special(plain_from);
        let plain = &bytes[plain_from..special.unwrap_or(bytes.len())];
        end = memrchr2(b'\n', b'\r', plain).map(|at| plain_from + at + 1).or(end);
        let Some(at) = special else { return end };
        let starts_field = match plain.iter().rfind(|&&byte| !syntax.is_padding(byte)) {
            Some(&byte) => syntax.ends_field(byte),
            None => plain_from == 0,
        };
        plain_from = if Some(bytes[at]) == syntax.escape {
            at + 1 + escaped_length(&bytes[at + 1..])
        } else if starts_field {
            match syntax.closing_quote(bytes, at) {
                Some(closing) => closing + 1,
                None => return end,
            }
        } else {
            at + 1
        };
    }
}

/// How many bytes an escape protects: one, or both of a CRLF.
pub fn escaped_length(after: &[u8]) -> usize {
    if after.starts_with(b"\r\n") { 2 } else { after.len().min(1) }
}
