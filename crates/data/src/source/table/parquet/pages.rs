//! Checks the counts of values in unpacked pages, before they are decoded.

use parquet::basic::{Encoding, Type};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use super::chunk::Chunk;
use super::{Decoded, damage, varint};

/// A count up to this is believed whatever the footer says, since some writers add up wrongly.
const HARMLESS_VALUES: i64 = 1 << 20;

pub(super) struct Pages {
    pages: SerializedPageReader<Chunk>,
    most_values: i64,
    /// The fewest that a value takes in a dictionary.
    value_bits: u64,
    /// The highest repetition level and definition level.
    max_levels: [i16; 2],
}

impl Pages {
    pub(super) fn new(pages: SerializedPageReader<Chunk>, stated: &ColumnChunkMetaData) -> Self {
        let column = stated.column_descr();
        let max_levels = [column.max_rep_level(), column.max_def_level()];
        let value_bits = match column.physical_type() {
            Type::BOOLEAN => 1,
            Type::FIXED_LEN_BYTE_ARRAY => 8 * u64::from(column.type_length().unsigned_abs().max(1)),
            _ => 32,
        };
        let most_values = stated.num_values().max(HARMLESS_VALUES);
        Self { pages, most_values, value_bits, max_levels }
    }

    /// `None` if the page cannot hold as many values as it says.
    fn check(&self, page: &Page) -> Option<()> {
        let count = u64::from(page.num_values());
        if page.is_dictionary_page() {
            return (count <= 8 * page.buffer().len() as u64 / self.value_bits).then_some(());
        }
        (i64::from(page.num_values()) <= self.most_values).then_some(())?;
        match page.encoding() {
            Encoding::DELTA_LENGTH_BYTE_ARRAY => pass_deltas(&mut self.values(page)?, count),
            Encoding::DELTA_BYTE_ARRAY => {
                // The lengths of the prefixes, and then those of the suffixes.
                let mut values = self.values(page)?;
                (0..2).try_for_each(|_| pass_deltas(&mut values, count))
            }
            _ => Some(()),
        }
    }

    /// What follows the levels in a data page.
    fn values<'a>(&self, page: &'a Page) -> Option<&'a [u8]> {
        let mut bytes = &page.buffer()[..];
        match *page {
            Page::DataPage { rep_level_encoding, def_level_encoding, num_values, .. } => {
                let levels = [rep_level_encoding, def_level_encoding].into_iter();
                for (encoding, max) in levels.zip(self.max_levels).filter(|&(_, max)| max > 0) {
                    let len = if encoding == Encoding::RLE {
                        u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?).into()
                    } else {
                        (u64::from(num_values) * u64::from(max.ilog2() + 1)).div_ceil(8)
                    };
                    bytes = bytes.get(len.try_into().ok()?..)?;
                }
                Some(bytes)
            }
            Page::DataPageV2 { rep_levels_byte_len, def_levels_byte_len, .. } => {
                bytes.get(rep_levels_byte_len as usize..)?.get(def_levels_byte_len as usize..)
            }
            Page::DictionaryPage { .. } => Some(bytes),
        }
    }
}

/// Passes a run of numbers in the encoding `DELTA_BINARY_PACKED`. `None` if it has over `most`.
///
/// One that ends too soon is left for the decoder to judge, since writers differ in their padding.
fn pass_deltas(bytes: &mut &[u8], most: u64) -> Option<()> {
    if bytes.is_empty() {
        return Some(());
    }
    let [block, miniblocks, count, _first] = [(); 4].map(|()| varint(bytes));
    let per_miniblock = block?.checked_div(miniblocks?).filter(|&it| it > 0)?;
    let mut left = count.filter(|&count| count <= most)?.saturating_sub(1);
    while left > 0 {
        let _least = varint(bytes)?;
        let widths = bytes.split_off(..miniblocks?.try_into().ok()?)?;
        for &width in widths.iter().take(left.div_ceil(per_miniblock) as usize) {
            let len = usize::try_from(per_miniblock.checked_mul(width.into())? / 8).ok()?;
            *bytes = bytes.get(len..).unwrap_or_default();
            left = left.saturating_sub(per_miniblock);
        }
    }
    Some(())
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Decoded<Option<Page>> {
        match self.pages.get_next_page()? {
            Some(page) if self.check(&page).is_none() => {
                Err(damage("a page cannot hold as many values as it says"))
            }
            page => Ok(page),
        }
    }

    fn peek_next_page(&mut self) -> Decoded<Option<PageMetadata>> {
        self.pages.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Decoded<()> {
        self.pages.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> Decoded<bool> {
        self.pages.at_record_boundary()
    }
}

impl Iterator for Pages {
    type Item = Decoded<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
