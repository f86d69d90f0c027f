//! Certificates and keys, from PEM files.

use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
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

/// The certificates of a PEM file or, with none, the system's.
pub fn roots(authorities: Option<&Path>) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(
        authorities.map_or_else(|| Ok(rustls_native_certs::load_native_certs().certs), certificates)?,
    );
    Ok(roots)
}

/// Trusts the [`roots`] of `authorities`.
pub fn client(authorities: Option<&Path>) -> Result<ClientConfig> {
    let roots = roots(authorities)?;
    let config = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    Ok(config.map_err(|error| Error::Internal(error.to_string()))?.with_root_certificates(roots).with_no_client_auth())
}

/// Whether a host's name or address stays on this machine, where a secret needs no TLS.
pub fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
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
