//! Certificates and keys, from PEM files.

use std::path::Path;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

use crate::error::{Error, Result};

/// Serves `protocol` with a certificate chain and its key.
pub fn acceptor(chain: &Path, key: &Path, protocol: &str) -> Result<TlsAcceptor> {
    let secret = PrivateKeyDer::from_pem_file(key);
    let secret = secret.map_err(|error| Error::file(key, format!("cannot read an unencrypted PEM key ({error})")))?;
    let config = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let config = config
        .map_err(|error| Error::Internal(error.to_string()))?
        .with_no_client_auth()
        .with_single_cert(certificates(chain)?, secret);
    let mut config =
        config.map_err(|error| Error::file(key, format!("it does not fit {} ({error})", chain.display())))?;
    config.alpn_protocols = vec![protocol.into()];
    Ok(Arc::new(config).into())
}

#[expect(deprecated, reason = "pgwire and object_store already bring ring, which lacks only post-quantum key exchange")]
fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if !found.is_empty() => Ok(found),
        Ok(_) => Err(Error::file(path, "it holds no PEM certificate")),
        Err(error) => Err(Error::file(path, format!("cannot read a PEM certificate ({error})"))),
    }
}
