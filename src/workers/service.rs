//! A worker's port.

use std::path::Path;
use std::sync::Arc;

use datafusion::common::plan_err;
use datafusion_distributed::{
    DistributedExt, Worker, WorkerPlanRewriteEvent, WorkerPlanRewriteEventResponse, WorkerQueryContext,
};
use tokio::net::TcpListener;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Identity, Server, ServerTlsConfig};
use tonic::{Request, Status};

use super::job::{Doer, JobCodec, JobExec};
use super::pool::SILENCE_MAX;
use super::{TOKEN_HEADER, VERSION, VERSION_HEADER, Work};
use crate::error::{Error, Result, causes};
use crate::ingest::read_text;
use crate::token::Token;

/// The future that does the jobs of those who have the token. `tls` is a certificate chain and its key.
pub fn serve<W: Work>(
    listener: TcpListener,
    tls: Option<(&Path, &Path)>,
    token: Token,
    work: W,
) -> Result<impl Future<Output = Result<()>> + use<W>> {
    let mut server =
        Server::builder().http2_keepalive_interval(Some(SILENCE_MAX)).http2_keepalive_timeout(Some(SILENCE_MAX));
    if let Some((chain, key)) = tls {
        let identity = ServerTlsConfig::new().identity(Identity::from_pem(read_text(chain)?, read_text(key)?));
        let unfit = |error| Error::file(key, format!("it does not fit {} ({})", chain.display(), causes(&error)));
        server = server.tls_config(identity.timeout(SILENCE_MAX)).map_err(unfit)?;
    }
    let doer = Arc::new(Doer(Arc::new(work)));
    let worker = Worker::from_session_builder(move |WorkerQueryContext { mut builder, .. }| {
        builder.config().get_or_insert_default().set_extension(doer.clone());
        let builder =
            builder.with_distributed_user_codec(JobCodec).with_distributed_worker_plan_rewrite_handler(only_jobs);
        async move { Ok(builder.build()) }
    });
    let service = InterceptedService::new(worker.into_worker_server(), move |request| admitted(request, &token));
    let serving = server.serve_with_incoming(service, TcpIncoming::from(listener).with_nodelay(Some(true)));
    Ok(async { serving.await.map_err(|error| Error::Unavailable(format!("the worker stopped: {}", causes(&error)))) })
}

fn admitted(request: Request<()>, token: &Token) -> Result<Request<()>, Status> {
    let header = |name| request.metadata().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    if !header(TOKEN_HEADER).strip_prefix("Bearer ").is_some_and(|given| token.matches(given)) {
        return Err(Status::unauthenticated("it has another token; give all the same SKEWD_TOKEN"));
    }
    if header(VERSION_HEADER) != VERSION {
        return Err(Status::failed_precondition(format!("it runs skewd {VERSION}; run one version everywhere")));
    }
    Ok(request)
}

/// DataFusion's own nodes read and write files with no regard to `file_roots`.
fn only_jobs(event: WorkerPlanRewriteEvent<'_>) -> datafusion::error::Result<WorkerPlanRewriteEventResponse> {
    match event.plan.downcast_ref::<JobExec>() {
        Some(_) => Ok(WorkerPlanRewriteEventResponse::new(event.plan)),
        None => plan_err!("a worker does only skewd's jobs, and no {}", event.plan.name()),
    }
}
