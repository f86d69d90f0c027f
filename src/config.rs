//! `config.toml`. The copy at the top of the repository documents each key, and a test holds it to these defaults.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytesize::ByteSize;
use itertools::Itertools;
use serde::Deserialize;

use crate::collector::SourceConfig;
use crate::engine::{self, EngineOptions};
use crate::error::{Error, Result, invalid};
use crate::ingest::TextLimits;
use crate::placement::check_slices;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub data_dir: PathBuf,
    pub store: StoreConfig,
    pub server: ServerConfig,
    pub collector: CollectorConfig,
    pub bench: BenchConfig,
    pub limits: Limits,
    #[serde(rename = "source")]
    pub sources: Vec<SourceConfig>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StoreConfig {
    pub slices: u64,
    pub cache: ByteSize,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerConfig {
    pub http: SocketAddr,
    pub pg: SocketAddr,
    pub file_roots: Vec<PathBuf>,
    tls_cert: PathBuf,
    tls_key: PathBuf,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CollectorConfig {
    #[serde(with = "humantime_serde")]
    pub interval: Duration,
    pub tables_max: usize,
    pub slice_series_max: usize,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BenchConfig {
    #[serde(with = "humantime_serde")]
    pub interval: Duration,
    pub rows: Vec<u64>,
    pub n: Vec<u64>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub memory: ByteSize,
    pub result: ByteSize,
    pub request: ByteSize,
    statement: ByteSize,
    depth: u32,
    line: ByteSize,
    field: ByteSize,
    slices: u32,
    reducers: u32,
    columns: u32,
    pub connections: u32,
    queries: u32,
    #[serde(with = "humantime_serde")]
    query_time: Duration,
    #[serde(with = "humantime_serde")]
    pub stall: Duration,
    #[serde(with = "humantime_serde")]
    pub idle: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            data_dir: "skewd-data".into(),
            store: StoreConfig::default(),
            server: ServerConfig::default(),
            collector: CollectorConfig::default(),
            bench: BenchConfig::default(),
            limits: Limits::default(),
            sources: Vec::new(),
        }
    }
}

impl Default for StoreConfig {
    fn default() -> Self {
        let usual = EngineOptions::default();
        Self { slices: usual.slices.into(), cache: ByteSize(usual.cache_bytes) }
    }
}

impl Default for ServerConfig {
    fn default() -> Self {
        Self {
            http: (Ipv4Addr::LOCALHOST, 9439).into(),
            pg: (Ipv4Addr::LOCALHOST, 5439).into(),
            file_roots: Vec::new(),
            tls_cert: PathBuf::new(),
            tls_key: PathBuf::new(),
        }
    }
}

impl ServerConfig {
    /// The files of the certificate chain and its key, if there are any.
    pub fn tls(&self) -> Option<(&Path, &Path)> {
        Some((&*self.tls_cert, &*self.tls_key)).filter(|(chain, _)| !chain.as_os_str().is_empty())
    }
}

impl Default for CollectorConfig {
    fn default() -> Self {
        Self { interval: Duration::from_secs(15), tables_max: 5000, slice_series_max: 20_000 }
    }
}

impl Default for BenchConfig {
    fn default() -> Self {
        Self { interval: Duration::from_mins(10), rows: vec![1000, 100_000, 1_000_000], n: vec![10] }
    }
}

impl Default for Limits {
    fn default() -> Self {
        let EngineOptions { memory_bytes, limits, .. } = EngineOptions::default();
        Self {
            memory: ByteSize(memory_bytes),
            result: ByteSize::gib(1),
            request: ByteSize::mib(64),
            statement: ByteSize(limits.statement_bytes),
            depth: limits.depth,
            line: ByteSize(limits.text.line_bytes as u64),
            field: ByteSize(limits.text.field_bytes as u64),
            slices: limits.slices,
            reducers: limits.reducers,
            columns: limits.columns,
            connections: 500,
            queries: limits.queries,
            query_time: limits.query_time,
            stall: Duration::from_mins(5),
            idle: Duration::from_hours(8),
        }
    }
}

impl Limits {
    fn check(&self) -> Result<()> {
        let (usual, text_max) = (Self::default(), ByteSize::gib(1));
        within("memory", self.memory, ByteSize::mib(64), ByteSize::pib(1))?;
        for (key, bytes) in [("statement", self.statement), ("line", self.line), ("field", self.field)] {
            within(key, bytes, ByteSize(1), text_max)?;
        }
        within("depth", self.depth, 1, usual.depth)?;
        within("slices", self.slices, 1, usual.slices)?;
        within("reducers", self.reducers, 1, usual.reducers)?;
        within("columns", self.columns, 1, usual.columns)?;
        within("connections", self.connections, 1, 100_000)?;
        within("queries", self.queries, 1, 100_000)?;
        for (key, time) in [("query_time", self.query_time), ("stall", self.stall), ("idle", self.idle)] {
            if time.is_zero() || time > Duration::from_hours(24 * 366) {
                invalid!("[limits] {key} must be above zero, and at most a year");
            }
        }
        Ok(())
    }

    fn of_statements(&self) -> engine::Limits {
        engine::Limits {
            statement_bytes: self.statement.as_u64(),
            depth: self.depth,
            text: TextLimits { line_bytes: self.line.as_u64() as usize, field_bytes: self.field.as_u64() as usize },
            slices: self.slices,
            reducers: self.reducers,
            columns: self.columns,
            queries: self.queries,
            query_time: self.query_time,
        }
    }
}

fn within<T: PartialOrd + std::fmt::Display>(key: &str, value: T, least: T, most: T) -> Result<()> {
    if value < least || value > most {
        invalid!("[limits] {key} must be at least {least} and at most {most}, not {value}");
    }
    Ok(())
}

impl Config {
    /// Reads the named file or else, if there is one, `config.toml` in the working folder.
    pub fn load(named: Option<&Path>) -> Result<Self> {
        let Some(path) = named.or(Some(Path::new("config.toml")).filter(|usual| usual.exists())) else {
            return Ok(Self::default());
        };
        let text = crate::ingest::read_text(path)?;
        let mut config: Self = toml::from_str(&text).map_err(|mut error: toml::de::Error| {
            // The line is not quoted, because it could hold a password.
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            error.set_input(None);
            Error::file(
                path,
                format!("line {}: {}", before.split('\n').count(), error.to_string().trim_end().replace('\n', " ")),
            )
        })?;
        config.check().map_err(|problem| Error::file(path, problem))?;
        let ServerConfig { file_roots, tls_cert, tls_key, .. } = &mut config.server;
        let named = [tls_cert, tls_key].into_iter().filter(|file| !file.as_os_str().is_empty());
        let of_sources =
            config.sources.iter_mut().flat_map(|source| source.password_file.iter_mut().chain(&mut source.ca_file));
        let roots = file_roots.iter_mut().filter(|root| !root.starts_with("s3:"));
        for relative in roots.chain(named).chain(of_sources).chain([&mut config.data_dir]) {
            *relative = path.parent().unwrap_or(path).join(&relative);
        }
        Ok(config)
    }

    fn check(&self) -> Result<()> {
        self.engine_options()?;
        self.bench_plan().check()?;
        if self.collector.interval.is_zero() {
            return Err(Error::Invalid("[collector] interval must be above zero".into()));
        }
        if self.server.tls_cert.as_os_str().is_empty() != self.server.tls_key.as_os_str().is_empty() {
            invalid!("[server] tls_cert and tls_key go together");
        }
        if let Some(name) = self.sources.iter().map(|source| &source.name).duplicates().next() {
            invalid!("two of the [[source]] are named {name}");
        }
        self.sources.iter().try_for_each(SourceConfig::check)?;
        self.limits.check()
    }

    pub fn engine_options(&self) -> Result<EngineOptions> {
        let slices = check_slices(self.store.slices)?;
        if slices > self.limits.slices {
            invalid!("the default of {slices} slices is more than [limits] slices allows; lower [store] slices");
        }
        Ok(EngineOptions {
            slices,
            memory_bytes: self.limits.memory.as_u64(),
            cache_bytes: self.store.cache.as_u64(),
            file_roots: self.server.file_roots.clone(),
            limits: self.limits.of_statements(),
        })
    }

    pub fn source(&self, name: &str) -> Result<&SourceConfig> {
        let missing = || Error::Invalid(format!("the configuration has no [[source]] named {name}"));
        self.sources.iter().find(|source| source.name == name).ok_or_else(missing)
    }

    /// What the daemon times in the background.
    pub fn bench_plan(&self) -> crate::lab::Plan {
        crate::lab::Plan { rows: self.bench.rows.clone(), n: self.bench.n.clone(), ..crate::lab::Plan::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shipped_file_lists_the_defaults() {
        assert_eq!(toml::from_str::<Config>(include_str!("../config.toml")).unwrap(), Config::default());
    }

    #[test]
    fn a_mistake_names_its_file_and_key() {
        for (text, wanted) in [
            ("[collector]\nintervall = \"1s\"", "unknown field `intervall`"),
            ("[store]\nslices = 0", "slices must be from 1 to 4096"),
            ("[limits]\nslices = 4", "lower [store] slices"),
            ("[limits]\nmemory = \"1KB\"", "memory must be at least"),
        ] {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, text).unwrap();
            let message = Config::load(Some(file.path())).unwrap_err().to_string();
            assert!(message.starts_with(file.path().to_str().unwrap()) && message.contains(wanted), "{message}");
        }
    }
}
