//! Weighs whether a row is a header when no name in it settles that.

use std::collections::HashSet;

use super::{HEADER_ROWS, Sample, filled, is_like_a_name, is_number};
use crate::source::Columns;

/// What programs write in place of a number that is missing.
const MISSING: [&str; 5] = ["na", "n/a", "none", "null", "unknown"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Header {
    Certain,
    /// It could be a row of values too.
    Guessed,
    Absent,
}

impl Sample {
    pub(super) fn header(&self, at: usize) -> Header {
        let row = &self.rows[at].1;
        let has_label = (0..row.len()).any(|index| self.labels_numbers(at, index));
        let is_name_or_year =
            |index: usize| is_like_a_name(&row[index]) || self.is_lone_year(at, index);
        if self.has_row_names || has_label && self.is_all_names(at) {
            Header::Certain
        } else if has_label || self.is_numbered(at) || (0..row.len()).all(is_name_or_year) {
            Header::Guessed
        } else {
            Header::Absent
        }
    }

    /// The cells of a column below row `at` that are not empty.
    fn below(&self, at: usize, index: usize) -> impl Iterator<Item = &str> {
        let cells = self.rows[at + 1..].iter().filter_map(move |(_, row)| row.get(index));
        cells.map(String::as_str).filter(|cell| !cell.is_empty())
    }

    /// Whether a cell is a word above a column of numbers.
    fn labels_numbers(&self, at: usize, index: usize) -> bool {
        let is_missing = |cell: &str| MISSING.iter().any(|word| word.eq_ignore_ascii_case(cell));
        let cell = &self.rows[at].1[index];
        !(cell.is_empty() || is_number(cell) || is_missing(cell))
            && self.below(at, index).any(is_number)
            && self.below(at, index).all(|cell| is_number(cell) || is_missing(cell))
    }

    /// Whether a cell is a year above a column that has no number of that size.
    fn is_lone_year(&self, at: usize, index: usize) -> bool {
        let cell = &self.rows[at].1[index];
        cell.parse::<u16>().is_ok_and(|year| (1900..2100).contains(&year))
            && self.below(at, index).next().is_some()
            && !self.below(at, index).any(|other| is_number(other) && other.len() == cell.len())
    }

    /// Whether row `at` counts from 0 above some text, as pandas heads columns without names.
    fn is_numbered(&self, at: usize) -> bool {
        let row = &self.rows[at].1;
        let mut names = row.iter().skip(usize::from(row[0].is_empty())).enumerate();
        names.all(|(number, name)| *name == number.to_string())
            && (0..row.len()).any(|index| !self.below(at, index).all(is_number))
    }

    /// Whether the first row lacks a cell above the names of the rows, as in R's `write.table`.
    ///
    /// A stray comma in each row looks the same, so it takes R's quotes, or else tabs.
    pub(super) fn lacks_row_names(&self, is_quoted: bool) -> bool {
        let [(_, header), body @ ..] = &self.rows[..] else { return false };
        let names: HashSet<&str> = self.below(0, 0).collect();
        let is_numbered = names.iter().all(|name| name.parse::<u64>().is_ok());
        let is_wide = header.len() > 1;
        body.iter().all(|(_, row)| row.len() == header.len() + 1)
            && body.iter().any(|(_, row)| filled(row) > header.len())
            && names.len() == body.len()
            && self.is_all_names(0)
            && if is_numbered {
                is_quoted || is_wide && self.separator == Some(b'\t')
            } else {
                is_quoted && is_wide && !self.is_all_names(1)
            }
    }

    /// Whether a header that `is_named` accepts stands above rows of its width.
    pub(super) fn has_named_table(&self, is_named: &dyn Fn(&Columns) -> bool) -> bool {
        (0..self.rows.len().min(HEADER_ROWS)).any(|at| {
            let is_last = at + 1 == self.rows.len() && self.error.is_none();
            // Ragged rows below such a first row are damage, and not prose.
            let is_plain =
                at == 0 && (self.separator == Some(b'\t') || self.is_tight && self.is_all_names(0));
            self.rows[at].1.len() > 1
                && self.may_be_header(at)
                && (is_plain
                    || !is_last && self.is_typical(at) && self.header(at) != Header::Absent)
                && is_named(&self.columns(at, true))
        })
    }

    /// Whether the rows are cut alike by tabs, or below a header.
    pub(super) fn is_like_a_table(&self) -> bool {
        self.rows.len() > 1
            && self.first_row().is_some_and(|at| {
                self.header(at) == Header::Certain
                    || self.separator == Some(b'\t') && !self.rows[at].1[0].is_empty()
            })
    }
}
