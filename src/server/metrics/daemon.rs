//! The daemon's own metrics: its statements, its store, its collector and its process.

use prometheus::{
    Counter, CounterVec, Gauge, GaugeVec, Histogram, HistogramOpts, HistogramVec, Opts, exponential_buckets,
};

use super::Family;
use crate::collector::Collection;
use crate::engine::{Engine, Finished};
use crate::error::Result;
use crate::store::Usage;

/// Every statement is of one of these, which bounds the series.
const KINDS: [&str; 6] = ["select", "insert", "load", "change", "ddl", "other"];

pub struct DaemonMetrics {
    family: Family,
    durations: HistogramVec,
    errors: CounterVec,
    running: Gauge,
    rows_scanned: Counter,
    rows_moved: Counter,
    rows_loaded: Counter,
    commits: Histogram,
    file_bytes: Gauge,
    dead_bytes: Gauge,
    free_bytes: Gauge,
    writable: Gauge,
    collector_success: GaugeVec,
    collector_duration: GaugeVec,
    collector_last_success: GaugeVec,
}

fn kind(tag: &str) -> &'static str {
    KINDS[match tag.split(' ').next().unwrap_or_default() {
        "SELECT" => 0,
        "INSERT" => 1,
        "COPY" => 2,
        "UPDATE" | "DELETE" | "TRUNCATE" | "VACUUM" => 3,
        "CREATE" | "DROP" | "ALTER" => 4,
        _ => 5,
    }]
}

impl DaemonMetrics {
    pub fn new() -> Result<Self> {
        let family = Family::default();
        let seconds = |name, help| {
            Ok::<_, prometheus::Error>(HistogramOpts::new(name, help).buckets(exponential_buckets(0.000_125, 2.0, 21)?))
        };
        let by_source = |name, help| family.gauges(name, help, &["source"]);
        let build =
            family.gauges("skewd_build_info", "Always 1; the labels name the build.", &["version", "format"])?;
        build.with_label_values(&[env!("CARGO_PKG_VERSION"), &crate::store::FORMAT.to_string()]).set(1.0);
        #[cfg(target_os = "linux")]
        family.0.register(Box::new(prometheus::process_collector::ProcessCollector::for_self()))?;
        let metrics = Self {
            durations: family.add(HistogramVec::new(
                seconds("skewd_query_duration_seconds", "The time of each statement, to its last row.")?,
                &["kind"],
            ))?,
            errors: family.add(CounterVec::new(
                Opts::new("skewd_query_errors_total", "Statements that failed or were cancelled."),
                &["kind"],
            ))?,
            running: family.gauge("skewd_queries_running", "Statements that are running now.")?,
            rows_scanned: family.add(Counter::new("skewd_rows_scanned_total", "Rows that statements decoded."))?,
            rows_moved: family.add(Counter::new(
                "skewd_rows_moved_total",
                "Rows that a cluster would have sent between slices for joins.",
            ))?,
            rows_loaded: family.add(Counter::new(
                "skewd_rows_loaded_total",
                "Rows added by COPY, LOAD DATA, INSERT and CREATE TABLE AS.",
            ))?,
            commits: family.add(Histogram::with_opts(seconds(
                "skewd_commit_duration_seconds",
                "The time that a commit took to become durable.",
            )?))?,
            file_bytes: family.gauge("skewd_store_size_bytes", "The size of the store's file.")?,
            dead_bytes: family
                .gauge("skewd_store_dead_bytes", "The part of the store's file that compaction would give back.")?,
            free_bytes: family.gauge("skewd_store_disk_free_bytes", "Free space on the data folder's disk.")?,
            writable: family.gauge(
                "skewd_store_writable",
                "1 if loads are accepted; 0 if the disk is full or a write has failed.",
            )?,
            collector_success: by_source("skewd_collector_success", "1 if the last collection succeeded.")?,
            collector_duration: by_source(
                "skewd_collector_duration_seconds",
                "The time that the last collection took.",
            )?,
            collector_last_success: by_source(
                "skewd_collector_last_success_timestamp_seconds",
                "When a collection last succeeded.",
            )?,
            family,
        };
        // A rate needs its series from the start.
        for kind in KINDS {
            metrics.durations.with_label_values(&[kind]);
            metrics.errors.with_label_values(&[kind]);
        }
        Ok(metrics)
    }

    pub fn count(&self, statement: &Finished) {
        let (kind, stats) = (kind(statement.tag), &statement.stats);
        self.durations.with_label_values(&[kind]).observe(stats.elapsed_seconds);
        self.rows_scanned.inc_by(stats.rows_scanned as f64);
        self.rows_moved.inc_by(stats.rows_moved as f64);
        statement.commit_time().into_iter().for_each(|time| self.commits.observe(time.as_secs_f64()));
        if !statement.succeeded {
            self.errors.with_label_values(&[kind]).inc();
        } else if matches!(kind, "insert" | "load" | "ddl") {
            self.rows_loaded.inc_by(stats.rows_affected.unwrap_or(0) as f64);
        }
    }

    pub fn collected(&self, collection: &Collection, usage: Usage) {
        for source in &collection.sources {
            for (gauges, value) in [
                (&self.collector_success, source.success.map(f64::from)),
                (&self.collector_duration, source.duration_seconds),
                (&self.collector_last_success, source.last_success_at),
            ] {
                value.into_iter().for_each(|value| gauges.with_label_values(&[&source.name]).set(value));
            }
        }
        self.file_bytes.set(usage.file_bytes as f64);
        self.dead_bytes.set(usage.file_bytes.saturating_sub(usage.live_bytes) as f64);
    }

    pub fn render(&self, engine: &Engine) -> Result<String> {
        self.running.set(engine.history().running() as f64);
        self.free_bytes.set(engine.store().disk_space().map_or(f64::NAN, |disk| disk.free_bytes as f64));
        self.writable.set(engine.store().check_ready().is_ok().into());
        self.family.render()
    }
}
