//! `skewd worker`, and the workers of `skewd advise`. Both need the `workers` feature.

use std::net::SocketAddr;
use std::path::PathBuf;

use super::serve::address;

#[derive(clap::Args)]
pub struct Arguments {
    /// Where to take jobs. Beyond this machine it needs tls_cert and tls_key in the configuration
    #[arg(long, env = "SKEWD_LISTEN", value_name = "ADDR", value_parser = address, default_value = "127.0.0.1:9440")]
    listen: SocketAddr,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Workers")]
pub struct Workers {
    /// Have these `skewd worker` processes read the files, which all must see under the same names
    #[arg(long = "workers", value_delimiter = ',', value_name = "HOST:PORT")]
    addresses: Vec<String>,
    /// Trust this PEM file's certificates for the workers, in place of the system's
    #[arg(long, value_name = "FILE", requires = "addresses")]
    ca_file: Option<PathBuf>,
}

impl Workers {
    pub fn are_named(&self) -> bool {
        !self.addresses.is_empty()
    }
}

#[cfg(feature = "workers")]
mod built {
    use tokio::net::TcpListener;

    use super::{Arguments, Workers};
    use crate::advisor::{Crew, Worker};
    use crate::cli::Setup;
    use crate::cli::advise::empty_engine;
    use crate::cli::output::{Outcome, note};
    use crate::cli::serve::stop_signal;
    use crate::config::Config;
    use crate::error::{Error, Result, invalid};
    use crate::token::Token;
    use crate::workers::{Pool, serve};

    impl Arguments {
        pub async fn run(self, Setup { config, compute, .. }: Setup) -> Outcome {
            let (token, stop, tls) = (token(&config)?, stop_signal()?, config.server.tls());
            if tls.is_none() && !self.listen.ip().is_loopback() {
                invalid!("the token may not reach {} in plain text; set [server] tls_cert and tls_key", self.listen);
            }
            if config.server.file_roots.is_empty() && !self.listen.ip().is_loopback() {
                invalid!("set [server] file_roots before listening beyond loopback: jobs read files as this user");
            }
            let (_folder, engine) = empty_engine(config.engine_options()?)?;
            let failed = |source| Error::Io { action: format!("listen on {}", self.listen), source };
            let listener = TcpListener::bind(self.listen).await.map_err(failed)?;
            let address = listener.local_addr().map_err(failed)?;
            let serving = compute.spawn(serve(listener, tls, token, Worker(engine))?);
            note(format!("skewd worker is listening on {address}"));
            tokio::select! {
                ended = serving => Ok(ended.map_err(Error::from)??),
                () = stop => Ok(()),
            }
        }
    }

    impl Workers {
        pub fn crew(&self, config: &Config) -> Result<Box<dyn Crew>> {
            Ok(Box::new(Pool::new(&self.addresses, self.ca_file.as_deref(), &token(config)?)?))
        }
    }

    fn token(config: &Config) -> Result<Token> {
        let missing = || Error::Denied("workers need a token; give them and this command the same SKEWD_TOKEN".into());
        Token::find(&config.data_dir)?.ok_or_else(missing)
    }
}

#[cfg(not(feature = "workers"))]
mod left_out {
    use super::{Arguments, Workers};
    use crate::advisor::Crew;
    use crate::cli::Setup;
    use crate::cli::output::Outcome;
    use crate::config::Config;
    use crate::error::{Result, invalid};

    const REFUSAL: &str = "this build has no workers; install skewd with --features workers";

    impl Arguments {
        pub async fn run(self, _: Setup) -> Outcome {
            invalid!("{REFUSAL}")
        }
    }

    impl Workers {
        pub fn crew(&self, _: &Config) -> Result<Box<dyn Crew>> {
            invalid!("{REFUSAL}")
        }
    }
}
