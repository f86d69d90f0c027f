//! Finds the files that a location stands for, within the places that statements may use.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use object_store::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::s3::{self, Bucket, Object, S3Login};
use crate::error::{Error, Result, unsupported};

const FOLDER_DEPTH_MAX: usize = 32;
const GLOB_MARKS: [char; 3] = ['*', '?', '['];

type FolderValue = (String, Option<String>);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct InputFile {
    /// Or `s3://bucket/key`.
    pub path: PathBuf,
    pub bytes: u64,
    /// From folders named `column=value`, as Hive and Spark write partitions.
    pub folder_values: Vec<FolderValue>,
    /// An object's ETag.
    tag: Option<String>,
    /// It holds the keys, so it never leaves this process.
    #[serde(skip)]
    bucket: Option<Bucket>,
}

impl InputFile {
    /// A file of the daemon's own, holding rows that a client sent.
    pub fn spooled(path: &Path) -> Result<Self> {
        let bytes = fs::metadata(path).map_err(Error::io("read", path))?.len();
        Ok(Self { path: path.to_owned(), bytes, ..Self::default() })
    }

    pub(super) fn object(&self) -> io::Result<Option<Object>> {
        let place = self.bucket.clone().zip(s3::split(&self.path));
        place.map(|(bucket, (_, key))| Object::new(bucket, key, self.tag.clone(), self.bytes)).transpose()
    }
}

/// Where statements may read and write.
#[derive(Debug, Clone, Default)]
pub struct FileAccess {
    /// Canonical, or in S3. With none, anywhere.
    roots: Vec<PathBuf>,
    /// The store's own folder, which is never a user's file.
    data_folder: Option<PathBuf>,
}

impl FileAccess {
    pub fn new(roots: &[PathBuf], data_folder: &Path) -> Result<Self> {
        let canonical = |root: &PathBuf| match s3::split(root) {
            Some(_) => Ok(root.clone()),
            None => root.canonicalize().map_err(Error::io("use the file root", root)),
        };
        Ok(Self { roots: roots.iter().map(canonical).try_collect()?, data_folder: data_folder.canonicalize().ok() })
    }

    /// The path that a statement's location names, if it is allowed once `..` and links are followed.
    pub fn resolve(&self, location: &str) -> Result<PathBuf> {
        let local = location.strip_prefix("file://").unwrap_or(location);
        if let Some((scheme, _)) = local.split_once("://") {
            let advice = if scheme == "s3" { "S3 is only read" } else { "use files on this machine, or s3://" };
            unsupported!("a location in {scheme}:// ({advice})");
        }
        let path = std::path::absolute(local).map_err(|error| Error::file(Path::new(local), error))?;
        self.check(&path).map(|()| path)
    }

    pub fn check(&self, path: &Path) -> Result<()> {
        let existing = path.ancestors().find(|ancestor| ancestor.symlink_metadata().is_ok()).unwrap_or(path);
        // What does not exist yet cannot be followed, so it may not climb.
        let climbs = path.strip_prefix(existing).is_ok_and(|rest| rest.iter().any(|part| part == ".."));
        let real = if s3::split(path).is_some() { Some(path.to_owned()) } else { existing.canonicalize().ok() };
        let real = real.filter(|_| !climbs);
        let within = |folder: &PathBuf| real.as_ref().is_some_and(|real| real.starts_with(folder));
        if self.data_folder.iter().any(within) {
            return Err(Error::Denied(format!("{} is inside the data folder; use another place", path.display())));
        }
        if !self.roots.is_empty() && !self.roots.iter().any(within) {
            return Err(Error::Denied(format!("{} is outside file_roots in the configuration", path.display())));
        }
        if climbs {
            return Err(Error::Denied(format!("{} has .. after a folder that does not exist", path.display())));
        }
        Ok(())
    }

    /// The files of a path, a folder or a glob, in order of their names. Redshift's COPY also takes a `prefix`.
    pub async fn find(&self, location: &str, prefix: bool, login: &S3Login) -> Result<Vec<InputFile>> {
        match s3::split(Path::new(location)) {
            Some((bucket, key)) => self.find_objects(bucket, key, prefix, login).await,
            None => self.find_here(self.resolve(location)?, prefix),
        }
    }

    /// Files that another process found, if this one may read them and sees the same.
    #[cfg(feature = "workers")]
    pub fn admit(&self, mut files: Vec<InputFile>) -> Result<Vec<InputFile>> {
        let mut buckets = std::collections::HashMap::new();
        for file in &mut files {
            self.check(&file.path)?;
            if let Some((name, _)) = s3::split(&file.path) {
                if !buckets.contains_key(name) {
                    buckets.insert(name.to_owned(), Bucket::open(name, &S3Login::default())?);
                }
                file.bucket = buckets.get(name).cloned();
            } else if !fs::metadata(&file.path).is_ok_and(|seen| seen.is_file() && seen.len() == file.bytes) {
                return Err(Error::file(
                    &file.path,
                    "it is missing here, or has another size; share its folder under this path",
                ));
            }
        }
        Ok(files)
    }

    async fn find_objects(&self, name: &str, key: &str, prefix: bool, login: &S3Login) -> Result<Vec<InputFile>> {
        let locate = |key: &str| PathBuf::from(format!("{}{name}/{key}", s3::SCHEME));
        let (literal, path) = (key.split(GLOB_MARKS).next().unwrap_or_default(), locate(key));
        self.check(&locate(literal))?;
        let (bucket, failed) = (Bucket::open(name, login)?, |error| Error::file(&path, error));
        let file = |object: ObjectMeta, folder_values| {
            let (path, bucket) = (locate(object.location.as_ref()), Some(bucket.clone()));
            self.check(&path).map(|()| InputFile { path, bytes: object.size, folder_values, tag: object.e_tag, bucket })
        };
        if let Some(object) = bucket.head(key).await.map_err(failed)? {
            return Ok(vec![file(object, Vec::new())?]);
        }
        let listed = bucket.list(literal).await.map_err(failed)?;
        let folder = key.trim_end_matches('/');
        let is_folder = folder.is_empty()
            || listed.iter().any(|object| object.location.as_ref().starts_with(&format!("{folder}/")));
        let (base, pattern) = match is_folder {
            true => (folder, glob::Pattern::escape(folder)),
            false => (literal.rsplit_once('/').map_or("", |(folder, _)| folder), pattern(key, prefix)),
        };
        let pattern = glob::Pattern::new(&pattern).map_err(|error| Error::file(&path, error))?;
        let within_names = glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
        let values = |object: &ObjectMeta| {
            let key = Path::new(object.location.as_ref());
            let rest = key.strip_prefix(base).ok().filter(|rest| !rest.ancestors().any(is_hidden))?;
            key.ancestors().find(|part| pattern.matches_path_with(part, within_names))?;
            Some(
                rest.parent()
                    .iter()
                    .flat_map(|folders| folders.iter())
                    .filter_map(|name| folder_value(name.as_ref()))
                    .collect(),
            )
        };
        // An object with no bytes has no rows, and is how some tools mark a folder.
        let found =
            listed.into_iter().filter(|object| object.size > 0).filter_map(|object| Some((values(&object)?, object)));
        let found = found.sorted_by_cached_key(|(_, object)| PathBuf::from(object.location.as_ref()));
        let found: Vec<_> = found.map(|(values, object)| file(object, values)).try_collect()?;
        if found.is_empty() {
            Err(Error::file(&path, "there is no such object or folder, or it is empty"))
        } else {
            Ok(found)
        }
    }

    fn find_here(&self, path: PathBuf, prefix: bool) -> Result<Vec<InputFile>> {
        let mut found = Vec::new();
        if path.exists() {
            return self.add(&path, &[], 0, &mut found).map(|()| found);
        }
        for matched in
            glob::glob(&pattern(&path.to_string_lossy(), prefix)).map_err(|error| Error::file(&path, error))?
        {
            let matched = matched.map_err(|error| Error::file(&path, error.error()))?;
            let ranged = matched.ancestors().skip(1).take_while(|folder| !path.starts_with(folder)).collect_vec();
            let is_passed_over =
                |folder: &&Path| is_hidden(folder) && !path.iter().any(|named| folder.ends_with(named));
            if !is_hidden(&matched) && !ranged.iter().any(is_passed_over) {
                // The folders that the glob ranges over are partitions, as they would be under a folder.
                let values = ranged
                    .into_iter()
                    .rev()
                    .chain([&*matched])
                    .filter(|part| part.is_dir())
                    .filter_map(folder_value)
                    .collect_vec();
                self.add(&matched, &values, 0, &mut found)?;
            }
        }
        // With `**`, a file can match along with its folder.
        let found = found.into_iter().unique_by(|file| file.path.clone()).collect_vec();
        if found.is_empty() { Err(Error::file(&path, "there is no such file or folder")) } else { Ok(found) }
    }

    fn add(&self, path: &Path, values: &[FolderValue], depth: usize, found: &mut Vec<InputFile>) -> Result<()> {
        self.check(path)?;
        let failed = |error| Error::file(path, error);
        let metadata = fs::metadata(path).map_err(failed)?;
        if metadata.is_file() {
            let (path, folder_values) = (path.to_owned(), values.to_vec());
            found.push(InputFile { path, bytes: metadata.len(), folder_values, ..InputFile::default() });
            return Ok(());
        }
        if !metadata.is_dir() || depth > FOLDER_DEPTH_MAX {
            return Err(Error::file(path, "only files, and folders of files, can be read; save the data to a file"));
        }
        let entries: Vec<_> = fs::read_dir(path).and_then(|all| all.map_ok(|e| e.path()).collect()).map_err(failed)?;
        for entry in entries.into_iter().filter(|entry| !is_hidden(entry)).sorted() {
            let value = folder_value(&entry).filter(|_| entry.is_dir());
            self.add(&entry, &values.iter().cloned().chain(value).collect_vec(), depth + 1, found)?;
        }
        Ok(())
    }
}

fn pattern(location: &str, prefix: bool) -> String {
    if location.trim_end_matches('/').ends_with("/**") {
        // Alone, it would match only folders.
        format!("{}/*", location.trim_end_matches('/'))
    } else if location.contains(GLOB_MARKS) {
        location.into()
    } else {
        glob::Pattern::escape(location) + if prefix { "*" } else { "" }
    }
}

fn folder_value(path: &Path) -> Option<FolderValue> {
    let name = path.file_name()?.to_string_lossy();
    let (column, value) = name.split_once('=')?;
    let value = percent_encoding::percent_decode_str(value).decode_utf8_lossy().into_owned();
    Some((column.to_lowercase(), Some(value).filter(|value| value != "__HIVE_DEFAULT_PARTITION__")))
}

/// Hadoop's rule, which passes over `_SUCCESS` and `.crc` files.
fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(['.', '_']))
}
