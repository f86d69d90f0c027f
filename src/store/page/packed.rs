//! Bit-packing. A value is its block's base plus a multiple of the page's step.

use bytemuck::Pod;
use fastlanes::{BitPacking, FL_ORDER};

use super::bytes::{Reader, Writer, from_low_bytes};
use super::{Decoded, Malformed};
use crate::types::{append_mapped, extremes, prefetch};

pub const BLOCK: usize = 1024;

/// The parameters that pack a list of values most tightly.
pub struct Frame {
    bases: Vec<i64>,
    step: u64,
    pub width_bits: usize,
}

impl Frame {
    pub fn of(values: &[i64]) -> Self {
        let (mut bases, mut spread, mut step) = (Vec::new(), 0, 0);
        for block in values.chunks(BLOCK) {
            let (low, high) = extremes(block);
            bases.push(low);
            spread = spread.max(high.abs_diff(low));
            for value in block {
                if step == 1 {
                    break;
                }
                step = common_divisor(value.abs_diff(low), step);
            }
        }
        let step = step.max(1);
        Self { bases, step, width_bits: (u64::BITS - (spread / step).leading_zeros()) as usize }
    }

    pub fn write(&self, values: &[i64], out: &mut Writer) {
        out.byte(self.width_bits as u8);
        out.low_bytes(self.step, 8);
        self.bases.iter().for_each(|&base| out.low_bytes(base as u64, 8));
        let (blocks, tail) = values.as_chunks::<BLOCK>();
        if !blocks.is_empty() {
            out.align();
        }
        for (block, &base) in blocks.iter().zip(&self.bases) {
            let mut steps = block.map(|value| value.abs_diff(base));
            if self.step > 1 {
                steps = steps.map(|distance| distance / self.step);
            }
            match self.width_bits {
                0 => {}
                1..=32 => pack(&steps.map(|steps| steps as u32), self.width_bits, out),
                _ => pack(&steps, self.width_bits, out),
            }
        }
        // A last, short block is not padded: a page may hold a single row.
        for value in tail {
            out.low_bytes(value.abs_diff(self.bases[blocks.len()]) / self.step, self.width_bits.div_ceil(8));
        }
    }
}

fn common_divisor(mut a: u64, mut b: u64) -> u64 {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}

fn pack<T: BitPacking + Pod>(block: &[T; BLOCK], width_bits: usize, out: &mut Writer) {
    let mut packed = [T::zeroed(); BLOCK];
    let packed = &mut packed[..BLOCK * width_bits / 8 / size_of::<T>()];
    // SAFETY: the input is one block, the output has exactly `width_bits` for each value, and `T` is that wide.
    unsafe { T::unchecked_pack(width_bits, block, packed) };
    out.bytes(bytemuck::cast_slice(packed));
}

pub struct Packed<'a> {
    count: usize,
    width_bits: usize,
    step: u64,
    bases: &'a [[u8; 8]],
    blocks: &'a [u64],
    tail: &'a [u8],
}

impl<'a> Packed<'a> {
    #[inline(always)]
    pub fn read(input: &mut Reader<'a>, count: usize) -> Decoded<Self> {
        let width_bits = Some(usize::from(input.byte()?)).filter(|&bits| bits <= 64).ok_or(Malformed)?;
        let step = input.word()?;
        let bases = input.bytes(count.div_ceil(BLOCK) * 8)?.as_chunks().0;
        let mut blocks: &[u64] = &[];
        if count >= BLOCK {
            input.align();
            blocks =
                bytemuck::try_cast_slice(input.bytes(count / BLOCK * BLOCK * width_bits / 8)?).or(Err(Malformed))?;
        }
        let tail = input.bytes(count % BLOCK * width_bits.div_ceil(8))?;
        Ok(Self { count, width_bits, step, bases, blocks, tail })
    }

    fn block(&self, block: usize) -> &'a [u64] {
        let words = BLOCK * self.width_bits / 64;
        &self.blocks[block * words..][..words]
    }

    /// The two words, often the same, in which the bits of a row of a whole block start and end, and the first bit's
    /// place in its word. A block is stripes of 128 bytes, each with one word of every lane.
    #[inline(always)]
    fn words<Word: Pod>(&self, row: usize) -> ([&'a Word; 2], usize) {
        let (lanes, word_bits, at) = (128 / size_of::<Word>(), 8 * size_of::<Word>(), row % BLOCK);
        let (lane, words) = (at % lanes, bytemuck::cast_slice::<_, Word>(self.blocks));
        let first = (row / BLOCK * word_bits + FL_ORDER[(at % 128 - lane) / 16] * 8 + at / 128) * self.width_bits;
        ([first, first + self.width_bits - 1].map(|bit| &words[bit / word_bits * lanes + lane]), first % word_bits)
    }

    fn is_in_tail(&self, row: usize) -> bool {
        row / BLOCK == self.count / BLOCK
    }

    fn in_tail(&self, row: usize) -> &'a [u8] {
        &self.tail[row % BLOCK * self.width_bits.div_ceil(8)..][..self.width_bits.div_ceil(8)]
    }

    /// Asks memory for what [`Self::get`] will read.
    #[inline]
    pub fn prefetch(&self, row: usize) {
        match self.width_bits {
            0 => {}
            _ if self.is_in_tail(row) => prefetch(self.in_tail(row)),
            1..=32 => self.words::<u32>(row).0.into_iter().for_each(|word| prefetch(&bytemuck::bytes_of(word)[..1])),
            _ => self.words::<u64>(row).0.into_iter().for_each(|word| prefetch(&bytemuck::bytes_of(word)[..1])),
        }
    }

    /// The library's own call for one value goes through a table of widths, which takes three times as long.
    #[inline(always)]
    pub fn get(&self, row: usize) -> i64 {
        let steps = match self.width_bits {
            0 => 0,
            _ if self.is_in_tail(row) => from_low_bytes(self.in_tail(row)),
            bits @ 1..=32 => {
                let ([&low, &high], shift) = self.words::<u32>(row);
                ((u64::from(high) << 32 | u64::from(low)) >> shift) & (u64::MAX >> (64 - bits))
            }
            bits => {
                let ([&low, &high], shift) = self.words::<u64>(row);
                ((u128::from(high) << 64 | u128::from(low)) >> shift) as u64 & (u64::MAX >> (64 - bits))
            }
        };
        i64::from_le_bytes(self.bases[row / BLOCK]).wrapping_add(steps.wrapping_mul(self.step) as i64)
    }

    pub fn all(&self) -> Vec<i64> {
        let mut values = Vec::new();
        self.append_all(&mut values, |value| value);
        values
    }

    pub fn append_all<T: Copy>(&self, out: &mut Vec<T>, convert: impl Fn(i64) -> T + Copy) {
        let start = out.len();
        out.reserve(self.count);
        match self.width_bits {
            0 => {}
            1..=32 => self.unpack::<u32, T>(out, convert),
            _ => self.unpack::<u64, T>(out, convert),
        }
        out.extend((out.len() - start..self.count).map(|row| convert(self.get(row))));
    }

    fn unpack<Word: BitPacking + Pod + Into<u64>, T: Copy>(&self, out: &mut Vec<T>, convert: impl Fn(i64) -> T + Copy) {
        let mut steps = [Word::zeroed(); BLOCK];
        for block in 0..self.count / BLOCK {
            // SAFETY: `block` returns exactly one packed block of this width, and the output is one block.
            unsafe { Word::unchecked_unpack(self.width_bits, bytemuck::cast_slice(self.block(block)), &mut steps) };
            let base = i64::from_le_bytes(self.bases[block]);
            let value = move |distance: u64| convert(base.wrapping_add(distance as i64));
            match self.step {
                1 => append_mapped(out, &steps, move |steps| value(steps.into())),
                step => append_mapped(out, &steps, move |steps| value(steps.into().wrapping_mul(step))),
            }
        }
    }
}
