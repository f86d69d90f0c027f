//! A chunk of text, split into a grid of cells that still point into it.

/// A cell's place in the chunk's text or, beyond that, among the rewritten cells.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Span {
    start: u32,
    end: u32,
}

impl Span {
    pub const NULL: Self = Self { start: u32::MAX, end: u32::MAX };

    pub fn of(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }
}

pub struct Cells<'a> {
    pub text: &'a str,
    /// The cells that had to be unescaped.
    rewritten: String,
    pub width: usize,
    /// Row by row.
    pub spans: Vec<Span>,
    /// Where each row starts in the text.
    pub starts: Vec<usize>,
    /// Where each row that could not be split starts, and why.
    pub faults: Vec<(usize, String)>,
    pub padded_rows: u64,
}

impl<'a> Cells<'a> {
    pub fn new(text: &'a str) -> Self {
        let (spans, starts, faults) = (Vec::new(), Vec::new(), Vec::new());
        Self { text, rewritten: String::new(), width: 0, spans, starts, faults, padded_rows: 0 }
    }

    /// `part` must lie within the chunk's text.
    #[inline]
    pub fn borrow(&self, part: &'a str) -> Span {
        let start = part.as_ptr().addr() - self.text.as_ptr().addr();
        Span::of(start, start + part.len())
    }

    pub fn keep(&mut self, text: &str) -> Span {
        let start = self.text.len() + self.rewritten.len();
        self.rewritten.push_str(text);
        Span::of(start, start + text.len())
    }

    #[inline(always)]
    pub fn get(&self, span: Span) -> Option<&str> {
        let (start, end) = (span.start as usize, span.end as usize);
        match start.checked_sub(self.text.len()) {
            None => self.text.get(start..end),
            Some(beyond) => self.rewritten.get(beyond..beyond + end - start),
        }
    }

    #[inline(always)]
    pub fn cell(&self, row: usize, column: usize) -> Option<&str> {
        self.get(self.spans[row * self.width + column])
    }

    pub fn column(&self, column: usize) -> impl ExactSizeIterator<Item = Option<&str>> {
        (0..self.starts.len()).map(move |row| self.cell(row, column))
    }
}
