//! A row of cells, whose memory the next row can use again.

use super::lines::LARGE_BYTES;

#[derive(Clone, Debug, Default)]
pub(crate) struct Row {
    /// The line on which the row starts, from 1.
    pub(crate) line: u64,
    /// The row as it is written.
    pub(crate) text: String,
    /// The cells end to end.
    values: String,
    /// Where each cell ends in `values`.
    ends: Vec<usize>,
}

impl Row {
    pub(super) fn clear(&mut self) {
        self.values.clear();
        self.values.shrink_to(LARGE_BYTES);
        self.ends.clear();
    }

    pub(super) fn push(&mut self, cell: &str) {
        self.values.push_str(cell);
        self.ends.push(self.values.len());
    }

    /// Adds a cell whose quotes are doubled.
    pub(super) fn push_quoted(&mut self, mut cell: &str) {
        while let Some(quote) = cell.find('"') {
            self.values.push_str(&cell[..=quote]);
            cell = &cell[quote + 2..];
        }
        self.push(cell);
    }

    pub(crate) fn len(&self) -> usize {
        self.ends.len()
    }

    /// A cell without any white space around it. Cells past the end are empty.
    pub(crate) fn cell(&self, column: usize) -> &str {
        if column < self.len() { self.exact(column).trim_ascii() } else { "" }
    }

    pub(crate) fn cells(&self) -> impl DoubleEndedIterator<Item = &str> + ExactSizeIterator {
        (0..self.len()).map(|column| self.cell(column))
    }

    /// The number of cells up to the last that is not empty.
    pub(crate) fn filled(&self) -> usize {
        self.cells().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }

    /// Takes the cells out, with the white space that was in their quotes.
    pub(super) fn take_cells(&mut self) -> Vec<String> {
        self.take_starts(usize::MAX)
    }

    /// As [`take_cells`](Self::take_cells), but only the first `chars` characters of each.
    pub(super) fn take_starts(&mut self, chars: usize) -> Vec<String> {
        self.text.clear();
        self.text.shrink_to(LARGE_BYTES);
        let start = |column| {
            let cell = self.exact(column);
            let end = (cell.len() > chars).then(|| cell.char_indices().nth(chars)).flatten();
            end.map_or(cell, |(end, _)| &cell[..end]).to_owned()
        };
        let cells = (0..self.len()).map(start).collect();
        self.clear();
        cells
    }

    /// The bytes in all the cells.
    pub(super) fn size(&self) -> usize {
        self.values.len()
    }

    fn exact(&self, column: usize) -> &str {
        let start = column.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        &self.values[start..self.ends[column]]
    }
}
