//! The batches of a Parquet file. From S3, one row group is fetched at a time.

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema};
use itertools::Itertools;
use parquet::DecodeResult;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::arrow::push_decoder::{ParquetPushDecoder, ParquetPushDecoderBuilder};
use parquet::errors::{ParquetError, Result};
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{
    FooterTail, PageIndexPolicy, ParquetMetaData, ParquetMetaDataPushDecoder, ParquetMetaDataReader,
};

use super::s3::Object;

const BATCH_ROWS: usize = 16_384;

pub struct Parquet {
    pub rows: u64,
    /// The first has no rows, so that learning the columns costs none.
    pub batches: Box<dyn Iterator<Item = Result<RecordBatch>> + Send>,
}

impl Parquet {
    pub fn of_file(file: File) -> Result<Self> {
        let metadata = for_tables(ParquetMetaDataReader::new().parse_and_finish(&file)?)?;
        let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata.clone());
        Ok(Self::new(&metadata, [reader.with_batch_size(BATCH_ROWS).build()].into_iter()))
    }

    pub fn of_object(object: Object) -> Result<Self> {
        // The decoder would panic on a length that reaches before the start.
        let tail_start = object.bytes.saturating_sub(FOOTER_SIZE as u64);
        let tail = object.range(tail_start..object.bytes)?;
        if FooterTail::try_from(&tail[..])?.metadata_length() as u64 > tail_start {
            return Err(ParquetError::General("its footer is damaged".into()));
        }
        let mut footer =
            ParquetMetaDataPushDecoder::try_new(object.bytes)?.with_page_index_policy(PageIndexPolicy::Skip);
        footer.push_range(tail_start..object.bytes, tail)?;
        let metadata = loop {
            match footer.try_decode()? {
                DecodeResult::NeedsData(ranges) => footer.push_range(span(&ranges), object.range(span(&ranges))?)?,
                DecodeResult::Data(metadata) => break for_tables(metadata)?,
                DecodeResult::Finished => return Err(ParquetError::General("it has no footer".into())),
            }
        };
        let mut decoder =
            ParquetPushDecoderBuilder::new_with_metadata(metadata.clone()).with_batch_size(BATCH_ROWS).build()?;
        Ok(Self::new(&metadata, std::iter::from_fn(move || next_row_group(&mut decoder, &object).transpose())))
    }

    fn new(
        metadata: &ArrowReaderMetadata,
        readers: impl Iterator<Item = Result<ParquetRecordBatchReader>> + Send + 'static,
    ) -> Self {
        let (empty, rows) =
            (RecordBatch::new_empty(metadata.schema().clone()), metadata.metadata().file_metadata().num_rows());
        let batches = readers.flatten_ok().map(|batch| Ok(batch??));
        Self { rows: rows as u64, batches: Box::new([Ok(empty)].into_iter().chain(batches)) }
    }
}

/// Text is read straight into the views that tables hold.
fn for_tables(metadata: ParquetMetaData) -> Result<ArrowReaderMetadata> {
    let stored =
        ArrowReaderMetadata::try_new(Arc::new(metadata), ArrowReaderOptions::new().with_skip_arrow_metadata(true))?;
    let fields = stored.schema().fields().iter().map(|field| match field.data_type() {
        DataType::Utf8 => field.as_ref().clone().with_data_type(DataType::Utf8View),
        _ => field.as_ref().clone(),
    });
    let schema = Arc::new(Schema::new(fields.collect_vec()));
    ArrowReaderMetadata::try_new(stored.metadata().clone(), ArrowReaderOptions::new().with_schema(schema))
}

fn next_row_group(decoder: &mut ParquetPushDecoder, object: &Object) -> Result<Option<ParquetRecordBatchReader>> {
    decoder.clear_all_ranges();
    loop {
        match decoder.try_next_reader()? {
            DecodeResult::NeedsData(ranges) => decoder.push_range(span(&ranges), object.range(span(&ranges))?)?,
            DecodeResult::Data(reader) => return Ok(Some(reader)),
            DecodeResult::Finished => return Ok(None),
        }
    }
}

/// Every column is read, so the ranges adjoin and are fetched as one.
fn span(ranges: &[Range<u64>]) -> Range<u64> {
    ranges.iter().cloned().reduce(|all, next| all.start.min(next.start)..all.end.max(next.end)).unwrap_or_default()
}
