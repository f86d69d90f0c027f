//! Murmur3 x86-32. Hive and Spark each treat the last bytes in their own way, so no library fits.

/// What to do with the one to three bytes after the last whole block.
#[derive(Clone, Copy)]
pub enum Tail {
    Standard,
    /// Hive: combined as in the standard, but as Java's signed bytes.
    Signed,
    /// Spark: each signed byte is a block of its own.
    Blocks,
}

#[inline(always)]
pub fn murmur3(bytes: &[u8], seed: i32, tail: Tail) -> i32 {
    let scramble = |block: u32| block.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
    let mix =
        |hash: u32, block: u32| (hash ^ scramble(block)).rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64);
    let signed = |byte: u8| i32::from(byte as i8) as u32;
    let (blocks, rest) = bytes.as_chunks::<4>();
    let hash = blocks.iter().fold(seed as u32, |hash, block| mix(hash, u32::from_le_bytes(*block)));
    let combined =
        |widen: fn(u8) -> u32| (0..).zip(rest).fold(0, |block, (at, &byte)| block ^ (widen(byte) << (8 * at)));
    let mut hash = match tail {
        Tail::Standard => hash ^ scramble(combined(u32::from)),
        Tail::Signed => hash ^ scramble(combined(signed)),
        Tail::Blocks => rest.iter().fold(hash, |hash, &byte| mix(hash, signed(byte))),
    } ^ bytes.len() as u32;
    hash = (hash ^ (hash >> 16)).wrapping_mul(0x85eb_ca6b);
    hash = (hash ^ (hash >> 13)).wrapping_mul(0xc2b2_ae35);
    (hash ^ (hash >> 16)) as i32
}

/// Two's complement, big-endian, in the fewest bytes, as Java's `BigInteger` gives it.
pub fn minimal_bytes(value: i128) -> Vec<u8> {
    let sign_bits = if value < 0 { value.leading_ones() } else { value.leading_zeros() };
    value.to_be_bytes()[(sign_bits as usize - 1) / 8..].to_vec()
}
