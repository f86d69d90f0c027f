//! The fields that pages are made of, with every read checked against the page's end.

use arrow::buffer::Buffer;

use super::{Decoded, Malformed};

#[derive(Default)]
pub struct Writer(Vec<u8>);

impl Writer {
    pub fn byte(&mut self, byte: u8) {
        self.0.push(byte);
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    pub fn count(&mut self, count: usize) {
        self.bytes(&(count as u32).to_le_bytes());
    }

    /// The low `width` bytes of `value`.
    pub fn low_bytes(&mut self, value: u64, width: usize) {
        self.bytes(&value.to_le_bytes()[..width]);
    }

    /// Pads so that machine words can be read in place.
    pub fn align(&mut self) {
        self.0.resize(self.0.len().next_multiple_of(8), 0);
    }

    pub fn finish(self) -> Vec<u8> {
        self.0
    }
}

pub struct Reader<'a> {
    pub page: &'a Buffer,
    at: usize,
}

impl<'a> Reader<'a> {
    pub fn new(page: &'a Buffer) -> Self {
        Self { page, at: 0 }
    }

    pub fn rest(&self) -> &'a [u8] {
        self.page.get(self.at..).unwrap_or_default()
    }

    #[inline]
    pub fn bytes(&mut self, length: usize) -> Decoded<&'a [u8]> {
        let bytes = self.page.get(self.at..).and_then(|rest| rest.get(..length)).ok_or(Malformed)?;
        self.at += length;
        Ok(bytes)
    }

    pub fn byte(&mut self) -> Decoded<u8> {
        Ok(self.bytes(1)?[0])
    }

    pub fn count(&mut self) -> Decoded<usize> {
        Ok(u32::from_le_bytes(self.array()?) as usize)
    }

    pub fn word(&mut self) -> Decoded<u64> {
        Ok(u64::from_le_bytes(self.array()?))
    }

    fn array<const N: usize>(&mut self) -> Decoded<[u8; N]> {
        self.bytes(N)?.try_into().or(Err(Malformed))
    }

    pub fn align(&mut self) {
        self.at = self.at.next_multiple_of(8);
    }
}

/// Some bytes of `page`, sharing its memory.
pub fn shared(page: &Buffer, part: &[u8]) -> Buffer {
    page.slice_with_length(part.as_ptr().addr() - page.as_ptr().addr(), part.len())
}

#[inline]
pub fn from_low_bytes(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, &byte| (value << 8) | u64::from(byte))
}
