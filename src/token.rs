//! The one secret that lets a client in.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use subtle::ConstantTimeEq;

use crate::error::{Error, Result, invalid};

const VARIABLE: &str = "SKEWD_TOKEN";
const FILE_NAME: &str = "token";

/// Has no `Debug` or `Display`, so that it cannot reach a log by accident.
#[derive(Clone)]
pub struct Token(String);

impl Token {
    pub fn random() -> Self {
        Self(format!("{:032x}", rand::random::<u128>()))
    }

    /// From the environment, or else from the data folder.
    pub fn find(folder: &Path) -> Result<Option<Self>> {
        match std::env::var(VARIABLE).ok().filter(|text| !text.is_empty()) {
            Some(text) if text.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(Some(Self(text))),
            Some(_) => invalid!("{VARIABLE} may hold only printable ASCII, with no spaces"),
            None => Ok(fs::read_to_string(folder.join(FILE_NAME))
                .ok()
                .map(|text| Self(text.trim().into()))
                .filter(|token| !token.0.is_empty())),
        }
    }

    /// As [`Self::find`], or else a new one that only the daemon's user can read.
    pub fn find_or_create(folder: &Path) -> Result<Self> {
        if let Some(token) = Self::find(folder)? {
            return Ok(token);
        }
        let (token, path) = (Self::random(), folder.join(FILE_NAME));
        let file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&path);
        file.and_then(|mut file| writeln!(file, "{}", token.0)).map_err(Error::io("write", &path)).map(|()| token)
    }

    /// Takes the same time wherever a guess goes wrong.
    pub fn matches(&self, given: &str) -> bool {
        self.0.as_bytes().ct_eq(given.as_bytes()).into()
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }
}
