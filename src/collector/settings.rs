//! A `[[source]]` of the configuration.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio_postgres::config::{Host, SslMode};
use url::Url;

use crate::diagnostics::LOCAL_SOURCE;
use crate::error::{Error, Result, invalid};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Redshift,
    Postgres,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SourceConfig {
    pub name: String,
    pub kind: Kind,
    url: String,
    password_env: Option<String>,
    pub password_file: Option<PathBuf>,
    /// Known only so that it is refused with advice, and without its value.
    password: Option<IgnoredAny>,
    /// The certificates to trust in place of the system's.
    pub ca_file: Option<PathBuf>,
    #[serde(default = "hour", with = "humantime_serde")]
    pub interval: Duration,
    /// Of one statement.
    #[serde(default = "five_minutes", with = "humantime_serde")]
    pub timeout: Duration,
    /// Count the rows of each partition, rather than take the planner's estimates.
    #[serde(default)]
    pub exact: bool,
}

/// Redshift Serverless bills every query.
fn hour() -> Duration {
    Duration::from_hours(1)
}

fn five_minutes() -> Duration {
    Duration::from_mins(5)
}

const PASSWORD_ADVICE: &str = "name its place with password_env or password_file";

impl SourceConfig {
    pub fn check(&self) -> Result<()> {
        let times = Duration::from_millis(1)..=Duration::from_hours(24 * 24);
        let problem = match () {
            () if self.name.is_empty() || self.name == LOCAL_SOURCE => "its name cannot be empty, or `local`".into(),
            () if self.password.is_some() => format!("a password does not belong in this file; {PASSWORD_ADVICE}"),
            () if self.password_env.is_some() && self.password_file.is_some() => {
                "give password_env or password_file, not both".into()
            }
            () if !times.contains(&self.interval) || !times.contains(&self.timeout) => {
                "its interval and timeout must be from 1 ms to 24 days".into()
            }
            () if self.exact && self.kind == Kind::Redshift => {
                "exact is for postgres; Redshift's counts always are".into()
            }
            () => return self.address().map(drop).map_err(|problem| self.failed(problem)),
        };
        Err(self.failed(problem))
    }

    pub(super) fn failed(&self, problem: impl std::fmt::Display) -> Error {
        Error::Unavailable(format!("source {}: {problem}", self.name))
    }

    /// Where to connect, and whether with TLS, which is always verified. No message repeats the URL.
    pub(super) fn address(&self) -> Result<tokio_postgres::Config> {
        let malformed = || Error::Invalid("its url must be like postgres://user@host:5432/database".into());
        let mut url = Url::parse(&self.url).map_err(|_| malformed())?;
        let (modes, others): (Vec<_>, Vec<_>) = url.query_pairs().into_owned().partition(|(key, _)| key == "sslmode");
        url.set_query(None);
        let encode =
            |text: &str| percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC).to_string();
        let query: Vec<String> =
            others.iter().map(|(key, value)| format!("{}={}", encode(key), encode(value))).collect();
        let mut address: tokio_postgres::Config =
            format!("{url}?{}", query.join("&")).parse().map_err(|_| malformed())?;
        if address.get_password().is_some() {
            invalid!("its url holds a password; {PASSWORD_ADVICE}");
        }
        if address.get_hosts().is_empty() || address.get_user().is_none() {
            return Err(malformed());
        }
        let is_here = |host: &Host| !matches!(host, Host::Tcp(name) if !crate::tls::is_loopback(name));
        let stays_here =
            address.get_hosts().iter().all(is_here) && address.get_hostaddrs().iter().all(|ip| ip.is_loopback());
        address.ssl_mode(match modes.last().map(|(_, mode)| mode.as_str()) {
            None if stays_here && self.ca_file.is_none() => SslMode::Disable,
            Some("disable") => SslMode::Disable,
            None | Some("require" | "verify-ca" | "verify-full") => SslMode::Require,
            Some(_) => invalid!("its sslmode must be verify-full or disable"),
        });
        if url.port().is_none() && self.kind == Kind::Redshift && others.iter().all(|(key, _)| key != "port") {
            invalid!("its url needs a port, which is usually 5439");
        }
        Ok(address)
    }

    /// Read for each connection, so that a changed file needs no restart.
    pub(super) fn password(&self) -> Result<Option<String>> {
        Ok(match (&self.password_env, &self.password_file) {
            // A password that was put here by mistake must not be shown, so the name is not either.
            (Some(variable), _) => {
                Some(std::env::var(variable).map_err(|_| {
                    Error::Invalid("the environment variable that password_env names is not set".into())
                })?)
            }
            (_, Some(file)) => match crate::ingest::read_text(file) {
                Ok(text) => Some(text.trim_end_matches(['\r', '\n']).into()),
                Err(Error::File { problem, .. }) => {
                    invalid!("the file that password_file names cannot be read: {problem}")
                }
                Err(other) => return Err(other),
            },
            _ => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn source(url: &str) -> SourceConfig {
        toml::from_str(&format!("name = 'p'\nkind = 'postgres'\nurl = '{url}'")).unwrap()
    }

    #[test]
    fn tls_is_the_default_beyond_this_machine() {
        for (url, mode) in [
            ("postgres://u@db.example.com/d", SslMode::Require),
            ("postgres://u@localhost/d?hostaddr=192.0.2.1", SslMode::Require),
            ("postgres://u@localhost/d?sslmode=verify-full&application_name=a%20b", SslMode::Require),
            ("postgres://u@db.example.com/d?sslmode=disable", SslMode::Disable),
            ("postgresql://u@[::1]:5432/d", SslMode::Disable),
            ("postgres://u@%2Frun%2Fpostgresql/d", SslMode::Disable),
        ] {
            assert_eq!(source(url).address().unwrap().get_ssl_mode(), mode, "{url}");
        }
    }

    #[test]
    fn a_password_in_the_url_is_refused_and_not_repeated() {
        for url in
            ["postgres://u:hunter2@h/d", "postgres://u@h/d?password=hunter2", "u:hunter2@h", "postgres://u:hunter2@"]
        {
            assert!(!source(url).check().unwrap_err().to_string().contains("hunter2"), "{url}");
        }
    }
}
