//! Rows in a temporary file. They are kept as pages where their types allow, in a fraction of Arrow's bytes.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::buffer::{Buffer, MutableBuffer};
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use itertools::Itertools;

use super::shuffle::compacted;
use crate::error::{Error, Result};
use crate::store::{Decoder, Effort, Encoder, check_room};
use crate::types::ColumnType;

const SPACE_CHECK_BYTES: u64 = 8 << 20;

/// Any thread may add to it or read it. It has no name, so nothing is left however the process ends.
pub struct Spill {
    file: File,
    folder: PathBuf,
    end: AtomicU64,
    schema: SchemaRef,
    as_pages: bool,
}

/// Where one batch lies.
#[derive(Clone)]
pub struct Spilled {
    start: u64,
    /// Where each column's page ends, or else the whole Arrow stream, counted from `start`.
    ends: Vec<usize>,
    rows: usize,
    /// About what it takes in memory.
    pub bytes: usize,
}

impl Spill {
    pub fn new(folder: &Path, schema: SchemaRef) -> Result<Self> {
        let is_storable = |data_type| ColumnType::holding(data_type).is_some_and(|stored| stored.arrow() == *data_type);
        Ok(Self {
            file: tempfile::tempfile_in(folder).map_err(Error::io("make a temporary file in", folder))?,
            folder: folder.to_owned(),
            end: AtomicU64::new(0),
            as_pages: schema.fields().iter().all(|field| is_storable(field.data_type())),
            schema,
        })
    }

    pub fn put(&self, batch: &RecordBatch) -> Result<Spilled> {
        let (mut bytes, mut ends) = (Vec::new(), Vec::new());
        if self.as_pages {
            for values in batch.columns() {
                bytes.extend(Encoder::new(Effort::Quick).encode(values)?);
                bytes.resize(bytes.len().next_multiple_of(8), 0);
                ends.push(bytes.len());
            }
        } else {
            let mut writer = StreamWriter::try_new(&mut bytes, &self.schema)?;
            writer.write(&compacted(batch)?).and_then(|()| writer.finish())?;
            ends.push(bytes.len());
        }
        let (start, length) = (self.end.fetch_add(bytes.len() as u64, Relaxed), bytes.len() as u64);
        if start == 0 || start / SPACE_CHECK_BYTES != (start + length) / SPACE_CHECK_BYTES {
            check_room(&self.folder, SPACE_CHECK_BYTES + length)?;
        }
        self.file.write_all_at(&bytes, start).map_err(Error::io("write a temporary file in", &self.folder))?;
        Ok(Spilled { start, ends, rows: batch.num_rows(), bytes: batch.columns().iter().map(own_bytes).sum() })
    }

    /// The rows of all these as one batch.
    pub fn get(&self, batches: &[Spilled]) -> Result<RecordBatch> {
        let read = |batch: &Spilled| {
            let mut bytes = MutableBuffer::from_len_zeroed(batch.ends.last().copied().unwrap_or(0));
            let read = self.file.read_exact_at(&mut bytes, batch.start);
            read.map(|()| Buffer::from(bytes)).map_err(Error::io("read a temporary file in", &self.folder))
        };
        let stored: Vec<Buffer> = batches.iter().map(read).try_collect()?;
        if !self.as_pages {
            let streams = stored.iter().map(|bytes| StreamReader::try_new(bytes.as_slice(), None)).flatten_ok();
            return Ok(concat_batches(&self.schema, &streams.map(Result::flatten).collect::<Result<Vec<_>, _>>()?)?);
        }
        let column = |(at, field): (usize, &arrow::datatypes::FieldRef)| {
            let mut decoder = Decoder::new(field.data_type(), batches.iter().map(|batch| batch.rows).sum());
            for (batch, bytes) in batches.iter().zip(&stored) {
                let start = at.checked_sub(1).map_or(0, |before| batch.ends[before]);
                decoder.append(&bytes.slice(start), batch.rows, crate::store::Rows::All)?;
            }
            decoder.finish()
        };
        let columns = self.schema.fields().iter().enumerate().map(column).try_collect();
        let altered = |_| Error::Unavailable(format!("a temporary file in {} was altered", self.folder.display()));
        Ok(RecordBatch::try_new(self.schema.clone(), columns.map_err(altered)?)?)
    }
}

/// The memory that the values would take if they shared none.
fn own_bytes(values: &ArrayRef) -> usize {
    match values.as_string_view_opt() {
        Some(texts) => size_of::<u128>() * texts.len() + texts.total_buffer_bytes_used(),
        None => values.to_data().get_slice_memory_size().unwrap_or_else(|_| values.get_array_memory_size()),
    }
}
