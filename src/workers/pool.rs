//! The workers that one command uses.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use datafusion::common::exec_datafusion_err;
use datafusion::error::Result as PlanResult;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use datafusion_distributed::{
    ChannelResolver, DistributedExec, DistributedExt, NetworkBoundary, NetworkCoalesceExec, RouteTasksEvent,
    RouteTasksEventResponse, Stage, WorkerChannel,
};
use hyper::HeaderMap;
use hyper::header::HeaderValue;
use itertools::Itertools;
use parking_lot::Mutex;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};
use url::Url;

use super::job::{JobCodec, JobExec};
use super::{TOKEN_HEADER, VERSION, VERSION_HEADER};
use crate::error::{Error, Result, invalid};
use crate::tls;
use crate::token::Token;

/// A peer that does not connect, or answer a ping, within this is lost.
pub const SILENCE_MAX: Duration = Duration::from_secs(10);
/// While one job waits for its files, the other computes.
const JOBS_AT_ONCE_PER_WORKER: usize = 2;

pub struct Pool {
    members: Vec<Member>,
    /// For each member, how many jobs it has, or why it is lost.
    loads: Mutex<Vec<Result<usize, String>>>,
    headers: HeaderMap,
}

#[derive(Clone)]
struct Member {
    address: String,
    url: Url,
    channel: Channel,
}

impl Pool {
    /// Each address is a host and a port. TLS is used beyond this machine, and everywhere if `ca_file` is given.
    pub fn new(addresses: &[String], ca_file: Option<&Path>, token: &Token) -> Result<Self> {
        let members: Vec<_> =
            addresses.iter().unique().map(|address| Member::new(address.trim(), ca_file)).try_collect()?;
        let Ok(mut bearer) = HeaderValue::try_from(format!("Bearer {}", token.reveal())) else {
            invalid!("the token may hold only printable ASCII");
        };
        bearer.set_sensitive(true);
        let mut headers = HeaderMap::new();
        headers.insert(TOKEN_HEADER, bearer);
        headers.insert(VERSION_HEADER, HeaderValue::from_static(VERSION));
        Ok(Self { loads: Mutex::new(vec![Ok(0); members.len()]), members, headers })
    }

    /// With those that are lost.
    pub fn size(&self) -> usize {
        self.members.len()
    }

    pub fn jobs_at_once(&self) -> usize {
        JOBS_AT_ONCE_PER_WORKER * self.size()
    }

    /// The job's whole answer. It moves on from a worker that is lost, but a job that fails is not tried again.
    pub async fn run(&self, job: Vec<u8>) -> Result<Vec<u8>> {
        let job = Arc::from(job);
        loop {
            let at = self.take_least_busy()?;
            let (outcome, address) =
                (self.members[at].run(Arc::clone(&job), &self.headers).await, &self.members[at].address);
            let load = &mut self.loads.lock()[at];
            match outcome {
                Ok(outcome) => {
                    load.iter_mut().for_each(|jobs| *jobs -= 1);
                    return outcome.map_err(|problem| Error::Invalid(format!("worker {address}: {problem}")));
                }
                Err(error) if load.is_ok() => {
                    let why = reason(&error);
                    tracing::warn!("worker {address} is lost, and gets no more jobs: {why}");
                    *load = Err(why);
                }
                Err(_) => {}
            }
        }
    }

    fn take_least_busy(&self) -> Result<usize> {
        let mut loads = self.loads.lock();
        let live = loads.iter_mut().enumerate().filter_map(|(at, load)| Some((at, load.as_mut().ok()?)));
        let Some((at, jobs)) = live.min_by_key(|(_, jobs)| **jobs) else {
            let why = loads.iter().find_map(|load| load.as_ref().err()).cloned().unwrap_or_default();
            return Err(Error::Unavailable(format!(
                "no worker is left, so there is no advice; the first was lost because: {why}"
            )));
        };
        *jobs += 1;
        Ok(at)
    }
}

/// What the worker said, or else the deepest cause: the layers between only repeat it.
fn reason(error: &(dyn std::error::Error + 'static)) -> String {
    let deepest = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
    deepest.downcast_ref::<tonic::Status>().map_or_else(|| deepest.to_string(), |status| status.message().into())
}

impl Member {
    fn new(address: &str, ca_file: Option<&Path>) -> Result<Self> {
        let malformed =
            || Error::Invalid(format!("the worker {address:?} must be a host and a port, such as 10.0.0.7:9440"));
        let (host, _) =
            address.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).ok_or_else(malformed)?;
        let is_plain = tls::is_loopback(host) && ca_file.is_none();
        let url =
            Url::parse(&format!("{}://{address}", if is_plain { "http" } else { "https" })).map_err(|_| malformed())?;
        if address.contains(['/', '@', '?', '#', '\\']) {
            return Err(malformed());
        }
        let mut endpoint = Endpoint::from_shared(url.to_string()).map_err(|_| malformed())?;
        if !is_plain {
            let trust = ClientTlsConfig::new().trust_anchors(tls::roots(ca_file)?.roots).timeout(SILENCE_MAX);
            endpoint =
                endpoint.tls_config(trust.domain_name(host.trim_matches(['[', ']']))).map_err(|_| malformed())?;
        }
        let endpoint = endpoint
            .connect_timeout(SILENCE_MAX)
            .http2_keep_alive_interval(SILENCE_MAX)
            .keep_alive_timeout(SILENCE_MAX);
        Ok(Self { address: address.into(), url, channel: endpoint.connect_lazy() })
    }

    /// The outer error is the worker's or the network's, and the inner one the job's.
    async fn run(&self, job: Arc<[u8]>, headers: &HeaderMap) -> PlanResult<Result<Vec<u8>, String>> {
        let boundary = NetworkCoalesceExec::try_new(Arc::new(JobExec::new(job)), 1, 1)?;
        let mut stage = boundary.input_stage().clone();
        if let Stage::Local(stage) = &mut stage {
            (stage.query_id, stage.num) = (uuid::Uuid::from_u128(rand::random()), 1);
        }
        let plan = DistributedExec::new(Arc::new(CoalescePartitionsExec::new(boundary.with_input_stage(stage)?)));
        let url = self.url.clone();
        let session = SessionStateBuilder::new()
            .with_distributed_channel_resolver(self.clone())
            .with_distributed_route_tasks_handler(move |_: RouteTasksEvent<'_>| {
                Some(Ok(RouteTasksEventResponse::new(vec![url.clone()])))
            })
            .with_distributed_user_codec(JobCodec)
            .with_distributed_metrics_collection(false)?
            .with_distributed_passthrough_headers(headers.clone())?
            .build();
        let batches = datafusion::physical_plan::collect(Arc::new(plan), session.task_ctx()).await?;
        JobExec::outcome(&batches).ok_or_else(|| exec_datafusion_err!("it sent no answer"))
    }
}

#[async_trait]
impl ChannelResolver for Member {
    async fn get_worker_client_for_url(&self, _: &Url) -> PlanResult<Box<dyn WorkerChannel>> {
        Ok(create_worker_client(BoxCloneSyncChannel::new(self.channel.clone())))
    }
}
