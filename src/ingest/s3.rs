//! Objects in S3, or in a server that speaks its protocol.

use std::fmt;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use object_store::aws::{AmazonS3, AmazonS3Builder, AwsCredential};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path as Key;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, StaticCredentialProvider};
use tokio::runtime::Handle;

use crate::error::{Error, Result, invalid};

pub const SCHEME: &str = "s3://";
/// One request fetches at most this much, so that it ends within the client's timeout and can be tried again.
const BLOCK_BYTES: u64 = 8 << 20;
const BLOCKS_AT_ONCE: usize = 4;
/// Enough to know an object's format by.
const OPENING_BYTES: u64 = 16 << 10;

/// What a statement says in place of the `AWS_` variables of the environment.
#[derive(Clone, Default)]
pub struct S3Login {
    pub key_id: Option<String>,
    pub secret: Option<String>,
    pub token: Option<String>,
    pub region: Option<String>,
}

impl fmt::Debug for S3Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("S3Login").finish_non_exhaustive()
    }
}

#[derive(Clone)]
pub struct Bucket {
    store: AmazonS3,
    /// Does the requests of threads that block.
    runtime: Handle,
}

/// The bucket and the key that a location names, if it is in S3.
pub fn split(location: &Path) -> Option<(&str, &str)> {
    let rest = location.to_str()?.strip_prefix(SCHEME)?;
    Some(rest.split_once('/').unwrap_or((rest, "")))
}

impl Bucket {
    pub fn open(name: &str, login: &S3Login) -> Result<Self> {
        // Both become part of the address that signed requests go to.
        let is_word = |text: &str, marks: &str| {
            text.starts_with(|first: char| first.is_ascii_alphanumeric())
                && text.chars().all(|each| each.is_ascii_alphanumeric() || marks.contains(each))
        };
        if !is_word(name, ".-_") {
            invalid!("{name:?} is not the name of a bucket");
        }
        // Plain HTTP is only ever used for an endpoint that is given so.
        let mut builder = AmazonS3Builder::from_env().with_bucket_name(name).with_allow_http(true);
        match login.region.as_deref() {
            Some(region) if !is_word(region, "-") => invalid!("{region:?} is not the name of a region"),
            Some(region) => builder = builder.with_region(region),
            None => {}
        }
        match login.clone() {
            S3Login { key_id: None, secret: None, token: None, .. } => {}
            S3Login { key_id: Some(key_id), secret: Some(secret_key), token, .. } => {
                if !key_id
                    .bytes()
                    .chain(token.iter().flat_map(|token| token.bytes()))
                    .all(|byte| byte.is_ascii_graphic())
                {
                    invalid!("ACCESS_KEY_ID and SESSION_TOKEN may hold only printable ASCII, with no spaces");
                }
                let given = StaticCredentialProvider::new(AwsCredential { key_id, secret_key, token });
                builder = builder.with_credentials(Arc::new(given));
            }
            _ => invalid!("give both ACCESS_KEY_ID and SECRET_ACCESS_KEY"),
        }
        let store =
            builder.build().map_err(|error| Error::Invalid(format!("the AWS settings cannot be used: {error}")))?;
        Ok(Self { store, runtime: Handle::current() })
    }

    /// The object of exactly this key, if it has bytes. Unlike a listing, it needs only the right to read.
    pub async fn head(&self, key: &str) -> io::Result<Option<ObjectMeta>> {
        let Some(key) = Key::parse(key).ok().filter(|_| !key.is_empty() && !key.ends_with('/')) else {
            return Ok(None);
        };
        match self.store.head(&key).await {
            // Without the right to list, S3 answers so for any key that it lacks.
            Err(object_store::Error::NotFound { .. } | object_store::Error::PermissionDenied { .. }) => Ok(None),
            found => Ok(Some(found.map_err(plain)?).filter(|object| object.size > 0)),
        }
    }

    /// Every object whose key starts with `prefix`.
    pub async fn list(&self, prefix: &str) -> io::Result<Vec<ObjectMeta>> {
        let (mut objects, mut page_token) = (Vec::new(), None);
        loop {
            let options = PaginatedListOptions { page_token, ..PaginatedListOptions::default() };
            let page = self.store.list_paginated(Some(prefix), options).await.map_err(plain)?;
            objects.extend(page.result.objects);
            page_token = page.page_token;
            if page_token.is_none() {
                return Ok(objects);
            }
        }
    }
}

/// One version of an object, for a thread that may block. Reading fails if the object has been replaced.
#[derive(Clone)]
pub struct Object {
    bucket: Bucket,
    key: Key,
    tag: Option<String>,
    pub bytes: u64,
}

impl Object {
    pub fn new(bucket: Bucket, key: &str, tag: Option<String>, bytes: u64) -> io::Result<Self> {
        Ok(Self { bucket, key: Key::parse(key).map_err(io::Error::other)?, tag, bytes })
    }

    fn blocks(&self, range: Range<u64>) -> BoxStream<'static, io::Result<Bytes>> {
        let (object, end) = (self.clone(), range.end);
        let fetch = move |start: u64| {
            let Self { bucket: Bucket { store, runtime }, key, tag, .. } = object.clone();
            let range = Some((start..end.min(start + BLOCK_BYTES)).into());
            let options = GetOptions { if_match: tag, range, ..GetOptions::default() };
            let request = runtime.spawn(async move { store.get_opts(&key, options).await?.bytes().await });
            async move { request.await?.map_err(plain) }
        };
        futures::stream::iter(range.step_by(BLOCK_BYTES as usize)).map(fetch).buffered(BLOCKS_AT_ONCE).boxed()
    }

    pub fn range(&self, range: Range<u64>) -> io::Result<Bytes> {
        let blocks: Vec<Bytes> = self.bucket.runtime.block_on(self.blocks(range).try_collect())?;
        Ok(blocks.concat().into())
    }

    /// All its bytes. Past the opening, blocks are fetched ahead of the reader.
    pub fn reader(&self) -> impl Read + Send + use<> {
        let opening = self.bytes.min(OPENING_BYTES);
        let blocks = self.blocks(0..opening).chain(self.blocks(opening..self.bytes)).boxed();
        Reader { blocks, block: Bytes::new(), runtime: self.bucket.runtime.clone() }
    }
}

struct Reader {
    blocks: BoxStream<'static, io::Result<Bytes>>,
    block: Bytes,
    runtime: Handle,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.block.is_empty() {
            self.block = self.runtime.block_on(self.blocks.try_next())?.unwrap_or_default();
        }
        (&mut self.block).reader().read(buffer)
    }
}

/// S3's own answers repeat parts of the signed request, so only their code is passed on.
fn plain(error: object_store::Error) -> io::Error {
    let text = error.to_string();
    let code = text.split_once("<Code>").and_then(|(_, rest)| rest.split_once("</Code>")).map(|(code, _)| code);
    io::Error::other(match (&error, code) {
        (object_store::Error::Precondition { .. }, _) => "it was replaced while it was read; try again".into(),
        (_, Some(code)) => format!("S3 answered {code}; check the location, the keys and the region"),
        _ => format!("S3 cannot be read; check the endpoint, the keys and the region ({text})"),
    })
}
