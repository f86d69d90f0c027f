//! How often each key occurs, in bounded memory: the frequent keys, and a random sample of all of them.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// The fingerprint of a key that is NULL in every column.
pub const NULL_KEY: u64 = 0;

/// Keys are known by a 64-bit fingerprint. Counts of separate rows merge.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct KeyCounts {
    capacity: usize,
    frequent: FxHashMap<u64, Tally>,
    /// No key that is missing from `frequent` has more rows than this. While it is 0, every count is exact.
    lost: u64,
    /// Once keys are lost: the exact count of every key whose fingerprint is at most `threshold`.
    sampled: FxHashMap<u64, u64>,
    threshold: u64,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
struct Tally {
    counted: u64,
    /// How many more rows the key may have had before it was counted.
    missed: u64,
}

impl KeyCounts {
    /// It holds up to twice `capacity` keys in each of its two parts.
    pub fn new(capacity: usize) -> Self {
        Self { capacity, frequent: FxHashMap::default(), lost: 0, sampled: FxHashMap::default(), threshold: u64::MAX }
    }

    /// Takes in more keys, of which only the number and the total of rows are known, as if all were equal.
    pub fn add_unlisted(&mut self, keys: u64, rows: u64) {
        let halvings = keys.div_ceil(self.capacity as u64).next_power_of_two().ilog2();
        let (threshold, drawn) = (u64::MAX >> halvings, (keys >> halvings).max(1));
        let rows_before = |at: u64| u128::from(at) * u128::from(rows) / u128::from(keys);
        let sampled = (0..drawn).map(|at| (threshold / drawn * at + 1, (rows_before(at + 1) - rows_before(at)) as u64));
        self.merge(&Self {
            lost: rows.div_ceil(keys),
            sampled: sampled.collect(),
            threshold,
            ..Self::new(self.capacity)
        });
    }

    /// Returns the rows that are now counted for the key.
    #[inline]
    pub fn add(&mut self, key: u64, rows: u64) -> u64 {
        if self.lost > 0 && key <= self.threshold {
            *self.sampled.entry(key).or_default() += rows;
        }
        let tally = self.frequent.entry(key).or_insert(Tally { counted: 0, missed: self.lost });
        tally.counted += rows;
        tally.counted
    }

    /// Drops what is over the capacity. The caller does this between batches.
    pub fn trim(&mut self) {
        if self.frequent.len() > 2 * self.capacity {
            self.sampled = self.sample().collect();
            let mut most: Vec<u64> = self.frequent.values().map(|tally| tally.counted + tally.missed).collect();
            let cut = *most.select_nth_unstable_by(self.capacity, |a, b| b.cmp(a)).1;
            self.lost = self.lost.max(cut).max(1);
            // Built anew, because a map that is emptied in place fills with tombstones.
            let kept: Vec<_> = self.frequent.drain().filter(|(_, tally)| tally.counted + tally.missed > cut).collect();
            self.frequent.extend(kept);
        }
        while self.sampled.len() > 2 * self.capacity {
            self.threshold /= 2;
            self.sampled.retain(|&key, _| key <= self.threshold);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        if self.lost + other.lost > 0 {
            let (threshold, mut sampled) = (self.threshold.min(other.threshold), FxHashMap::default());
            for (key, rows) in self.sample().chain(other.sample()).filter(|&(key, _)| key <= threshold) {
                *sampled.entry(key).or_default() += rows;
            }
            (self.sampled, self.threshold) = (sampled, threshold);
        }
        for (key, tally) in &mut self.frequent {
            tally.missed += other.frequent.get(key).map_or(other.lost, |theirs| theirs.missed);
        }
        for (key, theirs) in &other.frequent {
            let new = Tally { counted: 0, missed: theirs.missed + self.lost };
            self.frequent.entry(*key).or_insert(new).counted += theirs.counted;
        }
        self.lost += other.lost;
        self.trim();
    }

    pub fn holds(&self, key: u64) -> bool {
        self.frequent.contains_key(&key)
    }

    /// The keys that are surely more frequent than any lost one, most frequent first, with the rows counted.
    pub fn frequent(&self) -> Vec<(u64, u64)> {
        let counts = self.frequent.iter().map(|(&key, tally)| (key, tally.counted));
        let mut counts: Vec<_> = counts.filter(|&(_, rows)| rows > self.lost).collect();
        counts.sort_unstable_by_key(|&(key, rows)| (std::cmp::Reverse(rows), key));
        counts
    }

    /// Keys drawn without regard to their frequency, each standing for [`Self::keys_per_sampled`], with exact counts.
    pub fn sample(&self) -> impl Iterator<Item = (u64, u64)> {
        let exact = self.frequent.iter().filter(|_| self.lost == 0).map(|(&key, tally)| (key, tally.counted));
        exact.chain(self.sampled.iter().map(|(&key, &rows)| (key, rows)))
    }

    pub fn keys_per_sampled(&self) -> f64 {
        u64::MAX as f64 / self.threshold as f64
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn unlisted_keys_count_among_the_keys_and_leave_the_hot_one() {
        let mut counts = KeyCounts::new(1000);
        counts.add(u64::MAX / 3, 500);
        counts.add_unlisted(3_000_000, 7_500_000);
        let (keys, rows) = counts.sample().fold((0.0, 0.0), |(keys, all), (_, rows)| (keys + 1.0, all + rows as f64));
        assert_eq!(counts.frequent(), [(u64::MAX / 3, 500)]);
        assert!((keys * counts.keys_per_sampled() / 3e6 - 1.0).abs() < 0.01 && (rows / keys - 2.5).abs() < 0.01);
    }

    #[test]
    fn merged_counts_keep_the_hot_key_and_the_number_of_keys_in_bounded_memory() {
        let mut random = rand_pcg::Pcg64::seed_from_u64(1);
        let (keys, hot): (Vec<u64>, u64) = ((0..50_000).map(|_| random.random()).collect(), random.random());
        let mut parts = [KeyCounts::new(1000), KeyCounts::new(1000)];
        for (batch, keys) in [keys.clone(), keys].concat().chunks(499).enumerate() {
            let part = &mut parts[batch % 2];
            for &key in keys {
                part.add(key, 1);
            }
            part.add(hot, 10);
            part.trim();
            assert!(part.frequent.len().max(part.sampled.len()) <= 2000);
        }
        let [mut all, other] = parts;
        all.merge(&other);
        assert_eq!(all.frequent(), [(hot, 2010)]);
        assert!(all.sample().all(|(key, rows)| rows == 2 || key == hot));
        let distinct = all.sample().count() as f64 * all.keys_per_sampled();
        assert!((distinct / 50_000.0 - 1.0).abs() < 0.08, "{distinct}");
    }
}
