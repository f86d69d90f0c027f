//! Vector instructions, chosen when the program runs.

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
    #[cfg(target_arch = "x86_64")]
    for line in bytes.chunks(64) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: every x86-64 processor has SSE, and a prefetch reads nothing.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(line.as_ptr().cast()) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    std::hint::black_box(bytes.first().copied());
}
