//! Reads the sources, each at its own pace, and publishes what they gave.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, RwLock};

use super::App;
use crate::collector::{Collection, Local, Poll, Source, SourceConfig, SourceStatus};
use crate::config::Config;
use crate::diagnostics::LOCAL_SOURCE;
use crate::engine::Engine;
use crate::error::{Error, Result};

/// After a failure. Each further one doubles it, up to the source's interval.
const FIRST_RETRY: Duration = Duration::from_secs(5);

pub struct Watch {
    /// Each is locked while it is read, so that an older reading is never published over a newer.
    sources: Vec<(String, tokio::sync::Mutex<Box<dyn Source>>)>,
    publishing: Mutex<()>,
    latest: RwLock<Arc<Collection>>,
}

impl Watch {
    pub fn new(engine: &Arc<Engine>, config: &Config) -> Self {
        let local: Box<dyn Source> = Box::new(Local(engine.clone()));
        let sources = [local].into_iter().chain(config.sources.iter().map(SourceConfig::source));
        let sources: Vec<_> = sources.map(|source| (source.name().to_owned(), source.into())).collect();
        let unread = sources.iter().map(|(name, _)| SourceStatus { name: name.clone(), ..SourceStatus::default() });
        let latest = Collection { tables: Vec::new(), sources: unread.collect() };
        Self { sources, publishing: Mutex::default(), latest: RwLock::new(Arc::new(latest)) }
    }
}

impl App {
    /// Reads the local store, and returns the figures once they are published.
    pub async fn collect(self: &Arc<Self>) -> Result<Arc<Collection>> {
        self.poll(LOCAL_SOURCE).await
    }

    /// The figures that were published last.
    pub async fn collection(self: &Arc<Self>) -> Result<Arc<Collection>> {
        let latest = self.watch.latest.read().clone();
        if latest.sources[0].success.is_some() { Ok(latest) } else { self.collect().await }
    }

    /// As [`Self::collect`], for any source. That it cannot be read is no error here, but part of what is published.
    pub async fn poll(self: &Arc<Self>, name: &str) -> Result<Arc<Collection>> {
        let found = self.watch.sources.iter().find(|(known, _)| known == name);
        let source = found.ok_or_else(|| Error::NotFound { kind: "source", name: name.into() })?.1.lock().await;
        let (poll, app) = (Poll::of(source.as_ref()).await, self.clone());
        let publish = move || {
            let _turn = app.watch.publishing.lock();
            let collection = Arc::new(app.watch.latest.read().with(poll));
            app.metrics.publish_collection(&collection, app.engine.store().usage(), &app.config.collector)?;
            *app.watch.latest.write() = collection.clone();
            Ok(collection)
        };
        self.blocking(publish).await?
    }
}

pub async fn keep_polling(app: Arc<App>, source: SourceConfig) {
    let mut retry = FIRST_RETRY;
    loop {
        let error = app.poll(&source.name).await.map_or_else(
            |error| Some(error.to_string()),
            |collection| collection.sources.iter().find(|status| status.name == source.name)?.error.clone(),
        );
        let pause = if error.is_some() { retry.min(source.interval) } else { source.interval };
        retry = if error.is_some() { pause * 2 } else { FIRST_RETRY };
        if let Some(error) = error {
            tracing::warn!("{}; trying again in {pause:?}", error.escape_debug());
        }
        tokio::time::sleep(pause).await;
    }
}
