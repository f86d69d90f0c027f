//! Vector instructions, chosen when the program runs.

use std::mem::MaybeUninit;

const LINE_BYTES: usize = 64;

/// Runs `work` compiled for wider vectors, if the processor has them. Mark the closure `#[inline(always)]`.
#[inline(always)]
pub fn vectorized<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: the processor has AVX2.
        return unsafe { with_avx2(work) };
    }
    work()
}

/// `convert` of each value.
#[inline(always)]
pub fn mapped<T: Copy, U: Copy>(values: &[T], convert: impl Fn(T) -> U) -> Vec<U> {
    let mut out = Vec::new();
    append_mapped(&mut out, values, convert);
    out
}

/// Appends `convert` of each value. Unlike that of `extend`, this loop is sure to be compiled for the wider vectors.
#[inline(always)]
pub fn append_mapped<T: Copy, U: Copy>(out: &mut Vec<U>, values: &[T], convert: impl Fn(T) -> U) {
    #[inline(always)]
    fn fill<T: Copy, U>(room: &mut [MaybeUninit<U>], values: &[T], convert: impl Fn(T) -> U) {
        for (place, &value) in room.iter_mut().zip(values) {
            place.write(convert(value));
        }
    }
    out.reserve(values.len());
    vectorized(
        #[inline(always)]
        || fill(out.spare_capacity_mut(), values, convert),
    );
    // SAFETY: there was room for this many more, and each has been written.
    unsafe { out.set_len(out.len() + values.len()) };
}

/// The least and the greatest; for no values, the ends of the range the wrong way round.
pub fn extremes(values: &[i64]) -> (i64, i64) {
    vectorized(
        #[inline(always)]
        || values.iter().fold((i64::MAX, i64::MIN), |(low, high), &value| (low.min(value), high.max(value))),
    )
}

/// As [`extremes`], among the values that are not NULL, if there are any.
pub fn valid_extremes(values: &[i64], nulls: Option<&arrow::buffer::NullBuffer>) -> Option<(i64, i64)> {
    let (low, high) = match nulls {
        None => extremes(values),
        Some(nulls) => extremes(&nulls.valid_indices().map(|row| values[row]).collect::<Vec<_>>()),
    };
    (low <= high).then_some((low, high))
}

/// Starts bringing the bytes into the processor's cache, and does not wait for them.
#[inline]
pub fn prefetch(bytes: &[u8]) {
    bytes.chunks(LINE_BYTES).for_each(|line| prefetch_line(line.as_ptr()));
}

/// As [`prefetch`], for a value that need not exist any more.
#[inline]
pub fn prefetch_value<T>(value: *const T) {
    let offsets = (0..size_of::<T>()).step_by(LINE_BYTES).chain(size_of::<T>().checked_sub(1));
    offsets.for_each(|offset| prefetch_line(value.cast::<u8>().wrapping_add(offset)));
}

#[inline]
fn prefetch_line(_place: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch reads nothing.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_place.cast());
    }
}
