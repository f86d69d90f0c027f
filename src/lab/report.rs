//! What a run of the lab measured, and what that shows.

use hdrhistogram::Histogram;
use itertools::Either::{Left, Right};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Case, Plan, Trial};
use crate::error::{Result, invalid};
use crate::types::counted;

/// Medians closer than this are called the same, whatever their intervals.
const SAME_WITHIN: f64 = 1.1;
/// Separate runs on one machine differ by more than the samples of one run do.
const SAME_ACROSS_RUNS_WITHIN: f64 = 1.3;

/// The timings of one case, on a table of one size.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Measurement {
    /// The case's name.
    pub case: String,
    /// The size of the table.
    pub table_rows: u64,
    /// The rows that the query asked for.
    pub n: u64,
    /// How many times it was timed.
    pub samples: u64,
    /// The median.
    pub p50_seconds: f64,
    /// The 95% confidence interval of the median.
    pub p50_interval_seconds: [f64; 2],
    /// The 90th percentile.
    pub p90_seconds: f64,
    /// The 99th percentile.
    pub p99_seconds: f64,
    /// The slowest.
    pub max_seconds: f64,
    /// The most rows that one run decoded from any column.
    pub rows_scanned: u64,
}

/// One run of the lab.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Report {
    /// By table size, then case.
    pub measurements: Vec<Measurement>,
    /// What they show, in sentences.
    pub findings: Vec<String>,
    /// The slices of each table.
    pub slices: u32,
    /// The share of the rows that had one value of the distribution key, in percent.
    pub skew_percent: u8,
    /// Whether the cache of pages was emptied before each run.
    pub cold: bool,
    /// The cores that the machine has.
    pub cores: usize,
    /// When the run ended, in seconds since 1970; 0 if there has been none.
    pub finished_at: i64,
}

/// How a run differs from an earlier one.
pub struct Comparison {
    /// A sentence for each timing that is slower by more than the noise of both.
    pub slower: Vec<String>,
    /// The timings that the earlier run lacks.
    pub unmatched: Vec<String>,
}

impl Measurement {
    pub(super) fn new(trial: &Trial, nanos: &Histogram<u64>, rows_scanned: u64) -> Self {
        let at = |quantile: f64| nanos.value_at_quantile(quantile) as f64 / 1e9;
        // The rank of the true median among the samples is binomial, whatever their distribution.
        let margin = 0.98 / (nanos.len() as f64).sqrt();
        Self {
            case: trial.case.name.into(),
            table_rows: trial.table_rows,
            n: trial.n,
            samples: nanos.len(),
            p50_seconds: at(0.5),
            p50_interval_seconds: [at(0.5 - margin), at(0.5 + margin)],
            p90_seconds: at(0.9),
            p99_seconds: at(0.99),
            max_seconds: at(1.0),
            rows_scanned,
        }
    }

    /// Its `n`, if its case takes one.
    pub(crate) fn asked_rows(&self) -> Option<u64> {
        Case::named(&self.case).is_ok_and(Case::takes_n).then_some(self.n)
    }

    pub(super) fn series(&self) -> String {
        self.asked_rows().map_or_else(|| self.case.clone(), |n| format!("{} {n}", self.case))
    }

    fn title(&self) -> String {
        format!("{} on {}", self.series(), counted(self.table_rows, "row"))
    }

    fn beats(&self, other: &Self) -> bool {
        self.p50_interval_seconds[1] < other.p50_interval_seconds[0]
            && self.p50_seconds * SAME_WITHIN < other.p50_seconds
    }
}

impl Report {
    /// Each case's measurements together, from the smallest table to the largest.
    pub(crate) fn by_case(&self) -> Vec<&Measurement> {
        let order = self.measurements.iter().map(|timed| &timed.case).unique().collect_vec();
        self.measurements
            .iter()
            .sorted_by_key(|timed| (order.iter().position(|case| **case == timed.case), timed.n, timed.table_rows))
            .collect()
    }

    pub(crate) fn caveat(&self) -> String {
        format!(
            "These are skewd's own timings, on {} slices and {} cores with {}, and not any warehouse's.",
            self.slices,
            self.cores,
            if self.cold { "its cache of pages emptied before each run" } else { "a warm cache" }
        )
    }

    /// Refuses to be compared with a run under other conditions.
    pub(crate) fn check_conditions(&self, slices: u32, skew_percent: u8, cold: bool) -> Result<()> {
        let flags = match () {
            () if self.slices != slices => format!("--slices {}", self.slices),
            () if self.skew_percent != skew_percent => format!("--skew {}", self.skew_percent),
            () if self.cold != cold => if self.cold { "--cold" } else { "no --cold" }.into(),
            () => return Ok(()),
        };
        invalid!("the saved timings were made with {flags}; use the same flags")
    }

    pub(crate) fn compared_with(&self, earlier: &Self) -> Result<Comparison> {
        earlier.check_conditions(self.slices, self.skew_percent, self.cold)?;
        let (pairs, unmatched): (Vec<_>, Vec<_>) = self.measurements.iter().partition_map(|now| {
            let is_same =
                |then: &&Measurement| (&then.case, then.table_rows, then.n) == (&now.case, now.table_rows, now.n);
            earlier.measurements.iter().find(is_same).map_or(Right(now.title()), |then| Left((then, now)))
        });
        if pairs.is_empty() {
            invalid!("the saved timings are of other cases, sizes or n; use the --case, --rows and --n that made them");
        }
        let slower = pairs
            .into_iter()
            .filter(|(then, now)| now.p50_interval_seconds[0] > then.p50_interval_seconds[1] * SAME_ACROSS_RUNS_WITHIN);
        let sentence = |(then, now): (&Measurement, &Measurement)| {
            format!("{} went from {} to {}", now.title(), duration(then.p50_seconds), duration(now.p50_seconds))
        };
        Ok(Comparison { slower: slower.map(sentence).collect(), unmatched })
    }

    pub(super) fn new(measurements: Vec<Measurement>, slices: u32, plan: &Plan) -> Self {
        let contests = [
            [("top", "TOP"), ("sample", "SAMPLE by position")],
            [("top", "TOP"), ("sample_scan", "SAMPLE by scan")],
            [("limit_fetch", "LIMIT as a fetch task"), ("limit_job", "LIMIT as a job")],
            [("sort_by", "SORT BY"), ("order_by", "ORDER BY")],
            [("join_colocated", "a co-located join"), ("join_shuffled", "a shuffled join")],
            [("lookup_sorted", "a lookup on the sort key"), ("lookup_unsorted", "a lookup on another column")],
        ];
        let counts = measurements.iter().map(|measurement| measurement.n).unique().collect_vec();
        let findings = itertools::iproduct!(counts, contests)
            .filter_map(|(n, contest)| compare(&measurements, n, contest))
            .collect();
        Self {
            findings,
            measurements,
            slices,
            skew_percent: plan.skew_percent,
            cold: plan.cold,
            cores: crate::cores(),
            finished_at: chrono::Utc::now().timestamp(),
        }
    }
}

/// Three significant digits, in the unit that suits.
pub fn duration(seconds: f64) -> String {
    let (value, unit) = [(seconds, "s"), (seconds * 1e3, "ms")]
        .into_iter()
        .find(|(value, _)| *value >= 0.9995)
        .unwrap_or((seconds * 1e6, "µs"));
    format!("{value:.*} {unit}", usize::from(value < 9.995) + usize::from(value < 99.95))
}

/// Which of two cases, each given by name and title, is faster at which size.
fn compare(measurements: &[Measurement], n: u64, contest: [(&str, &str); 2]) -> Option<String> {
    let [first, second] = contest.map(|(case, _)| {
        measurements.iter().filter(move |m| m.case == case && m.n == n).sorted_by_key(|m| m.table_rows)
    });
    let pairs = first.zip(second).collect_vec();
    let winner = |(a, b): &(&Measurement, &Measurement)| [a.beats(b), b.beats(a)].iter().position(|&wins| wins);
    let stretches = pairs.chunk_by(|one, next| winner(one) == winner(next)).map(|stretch| {
        let span = |values: [String; 2]| values.into_iter().dedup().join(" to ");
        let sizes = span([stretch[0].0, stretch[stretch.len() - 1].0].map(|m| crate::types::grouped(m.table_rows)));
        let sizes = if sizes == "1" { "1 row".into() } else { format!("{sizes} rows") };
        let ratios = stretch.iter().map(|(a, b)| (a.p50_seconds / b.p50_seconds).max(b.p50_seconds / a.p50_seconds));
        let ratios = ratios
            .minmax_by(f64::total_cmp)
            .into_option()
            .map(|(low, high)| span([low, high].map(|ratio| format!("{ratio:.1}"))));
        match winner(&stretch[0]) {
            Some(side) => format!(
                "{} is {} times as fast as {} at {sizes}",
                contest[side].1,
                ratios.unwrap_or_default(),
                contest[1 - side].1
            ),
            None => format!("{} and {} take about the same time at {sizes}", contest[0].1, contest[1].1),
        }
    });
    let ending = match (pairs.len(), pairs.iter().filter_map(winner).all_equal()) {
        (0, _) => return None,
        (1, _) => "",
        (_, true) => "; they do not cross",
        (_, false) => "; they cross between those sizes",
    };
    let asked = if Case::named(contest[0].0).ok()?.takes_n() { counted(n, "row") } else { "the whole table".into() };
    Some(format!("For {asked}, {}{ending}.", stretches.format(", and ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(top: [f64; 3], sample: [f64; 3]) -> Report {
        let series = |case: &'static str, seconds: [f64; 3]| {
            [1000, 10_000, 100_000].into_iter().zip(seconds).map(move |(table_rows, p50)| Measurement {
                case: case.into(),
                table_rows,
                n: 10,
                samples: 100,
                p50_seconds: p50,
                p50_interval_seconds: [p50 * 0.99, p50 * 1.01],
                p90_seconds: p50,
                p99_seconds: p50,
                max_seconds: p50,
                rows_scanned: 10,
            })
        };
        Report::new(series("top", top).chain(series("sample", sample)).collect(), 8, &Plan::default())
    }

    fn finding(top: [f64; 3], sample: [f64; 3]) -> String {
        report(top, sample).findings.concat()
    }

    #[test]
    fn only_a_slowdown_beyond_the_noise_is_a_regression() {
        let (earlier, now) = (report([1.0; 3], [1.0; 3]), report([1.2, 0.5, 2.0], [1.0; 3]));
        assert_eq!(now.compared_with(&earlier).unwrap().slower, ["top 10 on 100,000 rows went from 1.00 s to 2.00 s"]);
        let fewer = Report { measurements: earlier.measurements[1..].to_vec(), ..earlier.clone() };
        assert_eq!(now.compared_with(&fewer).unwrap().unmatched, ["top 10 on 1,000 rows"]);
        let refusal = now.compared_with(&Report { cold: true, ..earlier }).err().unwrap();
        assert!(refusal.to_string().contains("made with --cold"));
    }

    #[test]
    fn the_finding_follows_the_timings() {
        assert_eq!(
            finding([1.0, 1.0, 1.0], [1.05, 2.0, 3.0]),
            "For 10 rows, TOP and SAMPLE by position take about the same time at 1,000 rows, and TOP is 2.0 to 3.0 times as \
             fast as SAMPLE by position at 10,000 to 100,000 rows; they do not cross."
        );
        assert!(
            finding([1.0, 1.0, 4.0], [2.0, 2.0, 2.0])
                .ends_with("as fast as TOP at 100,000 rows; they cross between those sizes.")
        );
    }
}
