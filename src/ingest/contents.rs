//! A file's bytes, according to its signature.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::InputFile;
use super::parquet::Parquet;
use crate::error::{Error, Result};

/// How far one pass over a statement's files has come, in bytes on disk.
#[derive(Debug, Default)]
pub struct Progress {
    done: AtomicU64,
    total: AtomicU64,
}

impl Progress {
    pub(super) fn start(&self, total_bytes: u64) {
        self.done.store(0, Ordering::Relaxed);
        self.total.store(total_bytes, Ordering::Relaxed);
    }

    pub(super) fn advance(&self, bytes: u64) {
        self.done.fetch_add(bytes, Ordering::Relaxed);
    }

    /// Bytes read, and bytes in all.
    pub fn bytes(&self) -> (u64, u64) {
        (self.done.load(Ordering::Relaxed), self.total.load(Ordering::Relaxed))
    }
}

struct Counted(Box<dyn Read + Send>, Arc<Progress>);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&bytes| self.1.advance(bytes as u64))
    }
}

pub(super) enum Contents {
    Parquet(Parquet),
    /// Decompressed, but not yet decoded.
    Text(Box<dyn Read + Send>),
}

pub(super) fn open(input: &InputFile, progress: &Arc<Progress>) -> io::Result<Contents> {
    let object = input.object()?;
    let bytes: Box<dyn Read + Send> = match &object {
        Some(object) => Box::new(object.reader()),
        None => Box::new(File::open(&input.path)?),
    };
    let mut file = BufReader::new(Counted(bytes, progress.clone()));
    Ok(Contents::Text(match file.fill_buf()? {
        [b'P', b'A', b'R', b'1', 0..0x20, ..] => {
            let parquet = object.map_or_else(|| Parquet::of_file(File::open(&input.path)?), Parquet::of_object);
            return parquet.map(Contents::Parquet).map_err(io::Error::other);
        }
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(file)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::with_buffer(file)?),
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', b'&', b'S', b'Y', ..] => {
            Box::new(bzip2::bufread::MultiBzDecoder::new(file))
        }
        [b'P', b'K', 3, 4, ..] => {
            return Err(io::Error::other("this is a ZIP or Excel file; unpack it, or save it as CSV"));
        }
        [0xfd, b'7', b'z', b'X', b'Z', ..] => {
            return Err(io::Error::other("this is an xz file; unpack it, or use gzip, zstd or bzip2"));
        }
        _ => Box::new(file),
    }))
}

/// A whole file of text, such as a script. It is UTF-8, unless a byte-order mark says otherwise.
pub fn read_text(path: &Path) -> Result<String> {
    File::open(path).and_then(decode_text).map_err(|error| Error::file(path, error))
}

pub fn decode_text(bytes: impl Read) -> io::Result<String> {
    io::read_to_string(encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes))
        .map_err(|error| match error.kind() {
            io::ErrorKind::InvalidData => io::Error::other("it is not UTF-8 text; save it as UTF-8"),
            _ => error,
        })
}
