//! A row of cells, whose memory the next row can use again.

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
        self.ends.clear();
    }

    pub(super) fn push(&mut self, cell: &str) {
        self.values.push_str(cell);
        self.ends.push(self.values.len());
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

    /// The cells, with the white space that was in their quotes.
    pub(super) fn to_vec(&self) -> Vec<String> {
        (0..self.len()).map(|column| self.exact(column).to_owned()).collect()
    }

    fn exact(&self, column: usize) -> &str {
        let start = column.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        &self.values[start..self.ends[column]]
    }
}
