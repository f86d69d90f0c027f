//! Files to typed batches, on all cores and in bounded memory. Every error names its file, line and column.

mod cells;
mod chunks;
mod contents;
mod convert;
mod delimited;
mod field_ends;
mod files;
mod json;
mod options;
mod parquet;
mod pieces;
mod s3;
mod sniff;
mod survey;
mod typed;

use std::sync::Arc;

use futures::{Stream, StreamExt, TryStreamExt};

pub use self::contents::{Progress, decode_text, read_text};
pub use self::convert::{Loaded, Target};
pub use self::files::{FileAccess, InputFile};
pub use self::options::{Format, Header, ReadOptions, TextLimits, parse_encoding};
use self::pieces::{Piece, Pieces};
pub use self::s3::S3Login;
pub use self::survey::Survey;
use crate::error::Result;
use crate::types::Column;

/// Some files that are read as one table.
#[derive(Clone)]
pub struct Dataset {
    files: Arc<[InputFile]>,
    options: Arc<ReadOptions>,
    progress: Arc<Progress>,
}

impl Dataset {
    pub fn new(files: Vec<InputFile>, options: ReadOptions, progress: Arc<Progress>) -> Self {
        Self { files: files.into(), options: Arc::new(options), progress }
    }

    #[cfg(feature = "workers")]
    pub fn files(&self) -> &[InputFile] {
        &self.files
    }

    #[cfg(feature = "workers")]
    pub fn options(&self) -> &ReadOptions {
        &self.options
    }

    /// Reads every row to find the columns' names and types.
    pub async fn survey(&self) -> Result<Survey> {
        self.survey_pieces(usize::MAX).await
    }

    /// As [`Self::survey`], from the first rows only.
    pub async fn glance(&self) -> Result<Survey> {
        self.survey_pieces(1).await
    }

    /// Enough of a survey to settle how values are spelled: `whole` is awaited only if the first rows leave that open.
    pub async fn spellings(&self, whole: impl Future<Output = Result<Survey>>) -> Result<Survey> {
        let first = self.glance().await?;
        if first.is_unsettled() { whole.await } else { Ok(first) }
    }

    async fn survey_pieces(&self, pieces_max: usize) -> Result<Survey> {
        let options = self.options.clone();
        let surveys =
            self.map_pieces(Piece::tells_all_types, move |piece| Survey::of(&piece, &options)).take(pieces_max);
        surveys.try_fold(Survey::default(), async |all, next| all.merge(next)).await
    }

    /// The columns that hold the surveyed values unchanged. Fails if a spelling is ambiguous.
    pub fn columns(&self, survey: &Survey) -> Result<Vec<Column>> {
        survey.columns(&self.options.spelling)
    }

    /// A target for `columns`, with the spellings that `survey` found.
    pub fn target(&self, columns: Vec<Column>, survey: Option<&Survey>) -> Target {
        let spelling = |column: &Column| match survey {
            Some(survey) => survey.spelling(column, &self.options.spelling),
            None => self.options.spelling.clone(),
        };
        let spellings = columns.iter().map(spelling).collect();
        Target::new(columns, spellings)
    }

    /// The rows, in file order.
    pub fn read(&self, target: Target) -> impl Stream<Item = Result<Loaded>> + Send + use<> {
        let options = self.options.clone();
        self.map_pieces(|_| false, move |piece| target.convert(&piece, &options))
    }

    /// One thread cuts the files into pieces, and all cores run `work` on them. A file ends early at `is_enough`.
    fn map_pieces<T: Send + 'static, F>(
        &self,
        is_enough: fn(&Piece) -> bool,
        work: F,
    ) -> impl Stream<Item = Result<T>> + Send + use<T, F>
    where
        F: Fn(Piece) -> Result<T> + Send + Sync + 'static,
    {
        let (sender, mut receiver) = tokio::sync::mpsc::channel(2);
        let Self { files, options, progress } = self.clone();
        progress.start(files.iter().map(|file| file.bytes).sum());
        let cutter = tokio::task::spawn_blocking(move || {
            for file in files.iter() {
                for piece in Pieces::open(file, &options, &progress)? {
                    let piece = piece?;
                    let is_last = is_enough(&piece);
                    if sender.blocking_send(piece).is_err() {
                        return Ok(());
                    }
                    if is_last {
                        break;
                    }
                }
            }
            Ok(())
        });
        let work = Arc::new(work);
        let worked = futures::stream::poll_fn(move |context| receiver.poll_recv(context)).map(move |piece| {
            let work = work.clone();
            let task = tokio::task::spawn_blocking(move || work(piece));
            async move { task.await? }
        });
        // The cutter's failure, a panic too, must end the stream in an error and never look like the end of the rows.
        let outcome = futures::stream::once(async move { cutter.await? })
            .filter_map(async |done: Result<()>| done.err().map(Err));
        worked.buffered(crate::cores()).chain(outcome)
    }
}

#[cfg(test)]
mod tests;
