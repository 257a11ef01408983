//! Gives the decoders the checked pages of a column, one row group after another.

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use parquet::arrow::arrow_reader::RowGroups;
use parquet::column::page::{PageIterator, PageReader};
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::file::serialized_reader::SerializedPageReader;

use super::Decoded;
use super::chunk::Chunk;
use super::pages::Pages;

#[derive(Clone)]
pub(super) struct Groups {
    pub(super) file: Arc<File>,
    pub(super) footer: Arc<ParquetMetaData>,
}

impl Groups {
    fn pages(&self, group: usize, column: usize) -> Decoded<Box<dyn PageReader>> {
        let group = self.footer.row_group(group);
        let (stated, rows) = (group.column(column), group.num_rows().try_into()?);
        let chunk = Arc::new(Chunk::new(Arc::clone(&self.file), stated)?);
        Ok(Box::new(Pages::new(SerializedPageReader::new(chunk, stated, rows, None)?, stated)))
    }
}

impl RowGroups for Groups {
    fn num_rows(&self) -> usize {
        let rows = self.row_groups().map(|group| group.num_rows().try_into().unwrap_or(0));
        rows.fold(0, usize::saturating_add)
    }

    fn column_chunks(&self, column: usize) -> Decoded<Box<dyn PageIterator>> {
        let left = 0..self.footer.num_row_groups();
        Ok(Box::new(Column { groups: self.clone(), column, left }))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(self.footer.row_groups().iter())
    }

    fn metadata(&self) -> &ParquetMetaData {
        &self.footer
    }
}

struct Column {
    groups: Groups,
    column: usize,
    /// The row groups that have not been opened.
    left: Range<usize>,
}

impl Iterator for Column {
    type Item = Decoded<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.left.next().map(|group| self.groups.pages(group, self.column))
    }
}

impl PageIterator for Column {}
