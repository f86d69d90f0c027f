//! The medians against table size on logarithmic axes, as SVG. It takes its text's colour from the page it is on.

use askama::Template;
use itertools::Itertools;

use super::{Report, duration};
use crate::types::grouped;

const LEFT: f64 = 62.0;
const RIGHT: f64 = 500.0;
const TOP: f64 = 14.0;
const BOTTOM: f64 = 310.0;
const LABEL_HEIGHT: f64 = 15.0;
/// Distinct for the colour-blind, on light and dark alike.
const COLOURS: [&str; 6] = ["#2f86d6", "#8f6fd8", "#e0801a", "#d1495b", "#169c7c", "#8a8f98"];

#[derive(Template)]
#[template(path = "chart.svg", escape = "html")]
pub struct Chart {
    sizes: Vec<Tick>,
    times: Vec<Tick>,
    lines: Vec<Line>,
}

struct Tick {
    at: f64,
    label: String,
}

struct Line {
    name: String,
    colour: &'static str,
    /// Each point's place, and what it says when pointed at.
    points: Vec<(f64, f64, String)>,
    label_y: f64,
}

/// Whole powers of ten that enclose some values, laid between two coordinates.
struct Axis {
    exponents: std::ops::RangeInclusive<i32>,
    ends: (f64, f64),
}

impl Axis {
    fn new(values: impl Iterator<Item = f64>, ends: (f64, f64)) -> Self {
        let (low, high) = values.map(f64::log10).minmax_by(f64::total_cmp).into_option().unwrap_or_default();
        Self { exponents: low.floor() as i32..=(high.ceil() as i32).max(low.floor() as i32 + 1), ends }
    }

    fn at(&self, value: f64) -> f64 {
        let share = (value.log10() - f64::from(*self.exponents.start()))
            / f64::from(self.exponents.end() - self.exponents.start());
        ((self.ends.0 + share * (self.ends.1 - self.ends.0)) * 10.0).round() / 10.0
    }

    fn ticks(&self, label: impl Fn(f64) -> String) -> Vec<Tick> {
        self.exponents
            .clone()
            .map(|exponent| 10_f64.powi(exponent))
            .map(|value| Tick { at: self.at(value), label: label(value) })
            .collect()
    }
}

impl Chart {
    pub fn of(report: &Report) -> Self {
        let all = &report.measurements;
        let (sizes, times) = (
            Axis::new(all.iter().map(|m| m.table_rows as f64), (LEFT, RIGHT)),
            Axis::new(all.iter().map(|m| m.p50_seconds), (BOTTOM, TOP)),
        );
        let has_one_n = all.iter().map(|m| m.n).all_equal();
        let series =
            all.iter().unique_by(|m| (&m.case, m.n)).zip(COLOURS.into_iter().cycle()).map(|(first, colour)| {
                let (case, n) = (&first.case, first.n);
                let own = all.iter().filter(|m| m.case == *case && m.n == n).sorted_by_key(|m| m.table_rows);
                let title = |m: &super::Measurement| {
                    format!("{case}: {} at {} rows", duration(m.p50_seconds), grouped(m.table_rows))
                };
                let points =
                    own.map(|m| (sizes.at(m.table_rows as f64), times.at(m.p50_seconds), title(m))).collect_vec();
                let label_y = points.last().map_or(BOTTOM, |last| last.1);
                Line { name: if has_one_n { case.clone() } else { first.series() }, colour, points, label_y }
            });
        let (mut lines, mut floor) = (series.sorted_by(|a, b| b.label_y.total_cmp(&a.label_y)).collect_vec(), BOTTOM);
        for line in &mut lines {
            line.label_y = line.label_y.min(floor);
            floor = line.label_y - LABEL_HEIGHT;
        }
        Self {
            sizes: sizes.ticks(|rows| grouped(rows as u64)),
            times: times.ticks(|seconds| duration(seconds).replace(".00", "").replace(".0", "")),
            lines,
        }
    }
}
