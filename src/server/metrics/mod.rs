//! Prometheus metrics. What the collector and the lab find is rendered once, so that a scrape only copies it.

mod daemon;
mod tables;
mod timings;

use std::sync::Arc;

use parking_lot::RwLock;
use prometheus::{Gauge, GaugeVec, Opts, Registry, TextEncoder};

use self::daemon::DaemonMetrics;
use crate::collector::Collection;
use crate::config::CollectorConfig;
use crate::engine::Finished;
use crate::error::{Error, Result};
use crate::lab::Report;
use crate::store::Usage;

pub struct Metrics {
    daemon: DaemonMetrics,
    tables: RwLock<Arc<str>>,
    timings: RwLock<Arc<str>>,
}

impl From<prometheus::Error> for Error {
    fn from(error: prometheus::Error) -> Self {
        Self::Internal(error.to_string())
    }
}

impl Metrics {
    pub fn new() -> Result<Self> {
        Ok(Self { daemon: DaemonMetrics::new()?, tables: RwLock::default(), timings: RwLock::default() })
    }

    pub fn count(&self, statement: &Finished) {
        self.daemon.count(statement);
    }

    pub fn publish_collection(&self, collection: &Collection, usage: Usage, config: &CollectorConfig) -> Result<()> {
        let text = tables::render(collection, config)?;
        *self.tables.write() = text.into();
        self.daemon.collected(collection, usage);
        Ok(())
    }

    pub fn publish_timings(&self, report: &Report) -> Result<()> {
        *self.timings.write() = timings::render(report)?.into();
        Ok(())
    }

    pub fn scrape(&self, engine: &crate::engine::Engine) -> Result<String> {
        let (tables, timings) = (self.tables.read().clone(), self.timings.read().clone());
        Ok([&self.daemon.render(engine)?, &*tables, &*timings].concat())
    }
}

/// Metrics that are made together.
#[derive(Default)]
struct Family(Registry);

impl Family {
    fn add<M: prometheus::core::Collector + Clone + 'static>(&self, metric: prometheus::Result<M>) -> Result<M> {
        let metric = metric?;
        self.0.register(Box::new(metric.clone()))?;
        Ok(metric)
    }

    fn gauge(&self, name: &str, help: &str) -> Result<Gauge> {
        self.add(Gauge::new(name, help))
    }

    fn gauges(&self, name: &str, help: &str, labels: &[&str]) -> Result<GaugeVec> {
        self.add(GaugeVec::new(Opts::new(name, help), labels))
    }

    fn render(&self) -> Result<String> {
        Ok(TextEncoder::new().encode_to_string(&self.0.gather())?)
    }
}
