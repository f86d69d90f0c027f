//! Finds delimiters and line breaks in 64 bytes at a time. Most fields are shorter than `memchr` takes to start.

use wide::u8x16;

const WINDOW_BYTES: usize = u64::BITS as usize;

pub struct FieldEnds<'a> {
    text: &'a [u8],
    delimiter: u8,
    /// Where the window starts.
    start: usize,
    /// A bit for each byte of the window that ends a field.
    marks: u64,
}

impl<'a> FieldEnds<'a> {
    pub fn new(text: &'a [u8], delimiter: u8) -> Self {
        Self { text, delimiter, start: 0, marks: marks(text, delimiter) }
    }

    /// The place of the first delimiter or line break from `at` on, or else the text's length.
    #[inline(always)]
    pub fn after(&mut self, mut at: usize) -> usize {
        loop {
            if let offset @ ..WINDOW_BYTES = at.wrapping_sub(self.start) {
                match self.marks >> offset {
                    0 => at = self.start + WINDOW_BYTES,
                    ahead => return at + ahead.trailing_zeros() as usize,
                }
            }
            (self.start, self.marks) = (at, marks(&self.text[at..], self.delimiter));
        }
    }
}

#[inline(always)]
fn marks(text: &[u8], delimiter: u8) -> u64 {
    let window = text.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [b'\n'; WINDOW_BYTES];
        padded[..text.len()].copy_from_slice(text);
        padded
    });
    window.as_chunks().0.iter().rfold(0, |later, &bytes| {
        let equal = |wanted| u8x16::new(bytes).cmp_eq(u8x16::splat(wanted));
        later << 16 | u64::from((equal(delimiter) | equal(b'\n') | equal(b'\r')).move_mask() as u16)
    })
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn from_any_place_in_any_order_it_finds_what_a_plain_search_does() {
        for seed in 0..200 {
            let rng = &mut rand_pcg::Pcg64::seed_from_u64(seed);
            let odds = rng.random_range(3..200);
            let byte = |_| *b";\n\r".get(rng.random_range(0..odds)).unwrap_or(&0xbb);
            let text: Vec<u8> = (0..seed * 2).map(byte).collect();
            let mut ends = FieldEnds::new(&text, b';');
            for at in (0..=text.len()).chain((0..50).map(|_| rng.random_range(0..=text.len()))) {
                let plain = text[at..].iter().position(|&byte| byte != 0xbb).map_or(text.len(), |length| at + length);
                assert_eq!(ends.after(at), plain, "seed {seed}");
            }
        }
    }
}
