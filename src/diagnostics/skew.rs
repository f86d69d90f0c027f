//! How unevenly something is spread over slices, in each system's own measure.

/// What Redshift shows for skew_rows when a slice is empty. It is a marker, not a cap.
pub const EMPTY_SLICE_MARKER: f64 = 100.0;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Skew {
    /// Redshift's: the fullest slice over the emptiest.
    pub skew_rows: f64,
    /// The same, among the slices that hold something.
    pub among_used: f64,
    /// How much longer the slowest slice takes than an even share would.
    pub max_mean: f64,
    pub empty_slices: u32,
    /// Teradata's skew factor, 100 × (1 − mean ÷ max).
    pub skew_factor: f64,
    /// Greenplum's share of the time that slices stand idle: 1 − mean ÷ max.
    pub idle_fraction: f64,
    /// Greenplum's: 100 × sample standard deviation ÷ mean.
    pub skew_coefficient: f64,
    /// What Spark's adaptive execution compares with 5; `None` if the median slice is empty.
    pub max_median: Option<f64>,
}

impl Skew {
    /// `None` if there is nothing to spread.
    pub fn of(counts: &[u64]) -> Option<Self> {
        let least_used = counts.iter().copied().filter(|&count| count > 0).min()?;
        let mut sorted = counts.to_vec();
        sorted.sort_unstable();
        let (slices, most, total) = (counts.len() as u64, *sorted.last()?, counts.iter().sum::<u64>());
        let empty_slices = sorted.partition_point(|&count| count == 0) as u32;
        let mean = total as f64 / slices as f64;
        let squares: f64 = counts.iter().map(|&count| (count as f64 - mean).powi(2)).sum();
        let deviation = (squares / (slices - 1).max(1) as f64).sqrt();
        let twice_median = sorted[(counts.len() - 1) / 2] + sorted[counts.len() / 2];
        Some(Self {
            skew_rows: if empty_slices > 0 { EMPTY_SLICE_MARKER } else { ratio(most, least_used)? },
            among_used: ratio(most, least_used)?,
            max_mean: ratio(most * slices, total)?,
            empty_slices,
            skew_factor: percent(most * slices - total, most * slices)?,
            idle_fraction: (10_000.0 * (1.0 - mean / most as f64)).round() / 10_000.0,
            skew_coefficient: (10_000.0 * deviation / mean).round() / 100.0,
            max_median: ratio(2 * most, twice_median),
        })
    }
}

/// Rounded half up to two places, exactly; `None` if the denominator is 0.
pub fn ratio(numerator: u64, denominator: u64) -> Option<f64> {
    let (numerator, denominator) = (u128::from(numerator), u128::from(denominator));
    Some((200 * numerator + denominator).checked_div(2 * denominator)? as f64 / 100.0)
}

pub fn percent(part: u64, whole: u64) -> Option<f64> {
    ratio(part.saturating_mul(100), whole)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_system_has_its_figure() {
        let skew = Skew::of(&[11, 3, 7, 7]).unwrap();
        assert_eq!((skew.skew_rows, skew.max_mean, skew.empty_slices), (3.67, 1.57, 0));
        assert_eq!((skew.skew_factor, skew.skew_coefficient, skew.max_median), (36.36, 46.66, Some(1.57)));
        assert_eq!(ratio(235_730_597, 64_290_276), Some(3.67));
    }

    #[test]
    fn a_hundred_marks_an_empty_slice_and_is_no_cap() {
        let gap = Skew::of(&[5, 0, 10]).unwrap();
        assert_eq!((gap.skew_rows, gap.among_used, gap.empty_slices), (100.0, 2.0, 1));
        assert_eq!(Skew::of(&[450, 2]).unwrap().skew_rows, 225.0);
        assert_eq!(Skew::of(&[0, 0]), None);
    }
}
