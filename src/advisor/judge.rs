//! From a key's summary to its verdict, the cause, and the remedies.

use itertools::Itertools;

use super::advice::{Candidate, Cause, HotKey, Remedy, Spread, Verdict};
use super::chance::{Range, Shares, sampling_noise};
use super::keys::NULL_KEY;
use super::summary::{KeySummary, Plan};
use crate::diagnostics::{MAX_MEAN_LIMIT, Skew};
use crate::error::{Error, Result};
use crate::placement::HashFamily;
use crate::types::{counted, grouped};

const HOT_KEYS_LISTED: usize = 10;
/// A key is to blame if it has this many times the rows of the median key, and is among the largest few.
const HOT_OVER_TYPICAL: f64 = 10.0;
const HOT_KEYS_BLAMED_MAX: usize = 32;
/// One hash in twenty passes the range by chance, so a pattern must pass its excess by this factor.
const BEYOND_CHANCE: f64 = 1.5;
const SLICE_SHARE_LISTED_MIN: f64 = 0.1;

pub struct Judge<'a> {
    pub plan: &'a Plan,
    /// How many of the plan's slice counts were asked for. One more may follow, to try against a hash's pattern.
    pub asked_counts: usize,
    pub rows: u64,
    pub total_rows: Option<u64>,
}

impl Judge<'_> {
    fn slices(&self) -> u32 {
        self.plan.slice_counts[0]
    }

    fn shares(&self, key: &KeySummary, at: usize) -> Shares {
        Shares::of(&key.counts, self.rows, self.total_rows, self.plan.slice_counts[at])
    }

    /// Whether equal keys follow one another far more often than in a random sample.
    pub fn is_clustered(&self, key: &KeySummary) -> bool {
        key.repeats as f64 / self.rows as f64 > self.shares(key, 0).collision() + 0.25
    }

    /// The max ÷ mean that a published hash is sure to reach. A sample's own noise is taken off.
    fn certain(&self, key: &KeySummary, max_mean: f64, slices: u32) -> Option<f64> {
        let noise = || self.total_rows.map_or(1.0, |_| sampling_noise(self.rows, slices).high);
        (self.plan.hash != HashFamily::Default && !key.is_example).then(|| max_mean + 1.0 - noise())
    }

    fn spread(&self, key: &KeySummary, at: usize) -> Result<(Spread, Range)> {
        let (slice_rows, slice_bytes): (Vec<u64>, Vec<u64>) = key.slices[at].iter().copied().unzip();
        let rows = Skew::of(&slice_rows).ok_or_else(|| Error::Internal("there are no rows to judge".into()))?;
        let (bytes, slices) = (Skew::of(&slice_bytes).unwrap_or(rows), self.plan.slice_counts[at]);
        let range = self.shares(key, at).range(slices);
        let verdict = match self.certain(key, rows.max_mean, slices) {
            Some(certain) if certain > MAX_MEAN_LIMIT => Verdict::Unsafe,
            _ if range.high <= MAX_MEAN_LIMIT => Verdict::Safe,
            // The published hash does better than chance, but need not on the next rows.
            Some(_) if rows.max_mean <= MAX_MEAN_LIMIT => Verdict::Luck,
            _ if range.low > MAX_MEAN_LIMIT => Verdict::Unsafe,
            _ => Verdict::Luck,
        };
        let spread = Spread {
            max_mean: rows.max_mean,
            max_mean_range: [range.low, range.high].map(rounded),
            skew_rows: rows.skew_rows,
            skew_factor: bytes.skew_factor,
            skew_coefficient: rows.skew_coefficient,
            idle_fraction: rows.idle_fraction,
            max_median: bytes.max_median,
            verdict,
            slice_rows,
            slice_bytes,
        };
        Ok((spread, range))
    }

    pub fn candidate(&self, key: &KeySummary, columns: Vec<String>, types: Vec<String>) -> Result<Candidate> {
        let ((spread, range), share) = (self.spread(key, 0)?, |rows: u64| rows as f64 / self.rows as f64);
        let hot_key = |(fingerprint, rows): (u64, u64)| {
            let (text, slices) = key.names.get(&fingerprint)?;
            let is_large = rows > 1 && share(rows) * f64::from(self.slices()) >= SLICE_SHARE_LISTED_MIN;
            let value = (fingerprint != NULL_KEY).then(|| text.clone());
            is_large.then(|| HotKey { value, share: share(rows), slice: slices[0] })
        };
        let distinct =
            key.counts.sample().filter(|&(key, _)| key != NULL_KEY).count() as f64 * key.counts.keys_per_sampled();
        let mut candidate = Candidate {
            distinct: (distinct as u64).min(self.rows - key.nulls),
            null_share: share(key.nulls),
            hot_keys: key.counts.frequent().into_iter().take(HOT_KEYS_LISTED).filter_map(hot_key).collect(),
            resized: (1..self.asked_counts).map(|at| self.spread(key, at).map(|(spread, _)| spread)).try_collect()?,
            cause: Cause::None,
            explanation: "Its values are many and equal enough to spread evenly.".into(),
            remedies: Vec::new(),
            declared: false,
            columns,
            types,
            spread,
        };
        if candidate.spread.verdict != Verdict::Safe {
            self.diagnose(key, range, &mut candidate);
        }
        Ok(candidate)
    }

    /// The large keys that are far above the typical one.
    fn hot_keys(&self, key: &KeySummary, shares: &Shares) -> Vec<u64> {
        let counts = key.counts.sample().map(|(_, rows)| rows).sorted_unstable().collect_vec();
        let typical =
            counts.get(counts.len().saturating_sub(1) / 2).map_or(1.0, |&rows| rows as f64) / self.rows as f64;
        let tilts = |share: f64| share * f64::from(self.slices()) >= SLICE_SHARE_LISTED_MIN / 2.0;
        let hot = shares.large.iter().take_while(|&&(_, share)| share >= HOT_OVER_TYPICAL * typical && tilts(share));
        hot.take(HOT_KEYS_BLAMED_MAX).map(|&(key, _)| key).collect()
    }

    fn diagnose(&self, key: &KeySummary, range: Range, candidate: &mut Candidate) {
        let (shares, slices) = (self.shares(key, 0), self.slices());
        let certain = self.certain(key, candidate.spread.max_mean, slices);
        let (hot, excess) = (self.hot_keys(key, &shares), certain.unwrap_or(0.0).max(range.median) - 1.0);
        let without = |keys: &[u64]| shares.splitting(keys, |_| None).range(slices).median;
        let is_to_blame = |keys: &[u64]| !keys.is_empty() && range.median - without(keys) >= excess / 2.0;
        let remedy = |action: String, max_mean| Remedy { action, max_mean: rounded(max_mean) };
        let percent = |share: f64| format!("{:.1}%", 100.0 * share);
        if key.nulls > 0 && is_to_blame(&[NULL_KEY]) {
            candidate.cause = Cause::Nulls;
            candidate.explanation = format!(
                "{} of the rows have a NULL key, and all of those go to one slice. More slices do not help.",
                percent(candidate.null_share)
            );
            let action = "Keep the rows with a NULL key in an EVEN table, or filter them out before the join";
            candidate.remedies.push(remedy(action.into(), without(&[NULL_KEY])));
        } else if is_to_blame(&hot) {
            let (largest, together) =
                (shares.large[0].1, shares.large[..hot.len()].iter().map(|(_, share)| share).sum());
            let (subject, them) = match (hot.len(), candidate.hot_keys.first().and_then(|key| key.value.as_ref())) {
                (1, Some(value)) => (format!("The key {value} has"), "that key".to_owned()),
                (count, _) => (format!("The {count} largest keys have"), format!("those {count} keys")),
            };
            candidate.cause = Cause::HotKeys;
            candidate.explanation = format!(
                "{subject} {} of the rows, and no hash can split a key. More slices do not help.",
                percent(together)
            );
            let action =
                format!("Keep {them} in an EVEN table, and broadcast the matching rows of the other side of a join");
            candidate.remedies.push(remedy(action, without(&hot)));
            // One piece for each slice that the key would fill is the least, and too coarse to fall evenly.
            let salts = [1.0, 4.0, 16.0, 64.0, 256.0].map(|times| times * (largest * f64::from(slices)).ceil());
            let salted =
                salts.into_iter().map(|salts| (salts, shares.splitting(&hot, |_| Some(salts)).range(slices).median));
            if let Some((salts, figure)) =
                salted.filter(|&(salts, _)| salts > 1.0).find_or_last(|&(_, figure)| figure <= MAX_MEAN_LIMIT)
            {
                candidate.remedies.push(remedy(format!("Salt {them} with a random number below {salts}"), figure));
            }
        } else if certain
            .is_some_and(|certain| certain > MAX_MEAN_LIMIT && certain - 1.0 > BEYOND_CHANCE * (range.high - 1.0))
        {
            candidate.cause = Cause::HashPattern;
            candidate.explanation =
                format!("The values follow a pattern that the {} hash keeps on {slices} slices.", self.plan.hash);
            let other =
                key.slices.get(self.asked_counts).map(|slices| slices.iter().map(|&(rows, _)| rows).collect_vec());
            if let Some((count, skew)) = other.and_then(|rows| Some((rows.len(), Skew::of(&rows)?))) {
                candidate.remedies.push(remedy(format!("Use {count} slices, a prime number"), skew.max_mean));
            }
            candidate.remedies.push(remedy("Use a hash that mixes its input, such as hive2".into(), range.median));
        } else {
            candidate.cause = Cause::FewValues;
            let (values, alike) = (counted(candidate.distinct, "distinct value"), (1.0 / shares.collision()) as u64);
            candidate.explanation = if self.total_rows.is_some() && candidate.distinct * 10 > self.rows * 9 {
                format!(
                    "Few values repeat in this sample, but it is too small to vouch for {slices} slices; draw more rows."
                )
            } else if candidate.distinct + 1 < slices.into() {
                format!("With only {values}, some of the {slices} slices stay empty under any hash.")
            } else if alike * 2 < candidate.distinct {
                format!(
                    "Its {values} are so unequal that they fall on {slices} slices as {} equal ones would, which is too few.",
                    grouped(alike)
                )
            } else {
                format!(
                    "With {values} on {slices} slices, chance decides how full each is. Evenness takes a few hundred values a slice."
                )
            };
        }
    }
}

fn rounded(ratio: f64) -> f64 {
    (ratio * 100.0).round() / 100.0
}
