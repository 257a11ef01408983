use emberloom_core::{Dataset, Error, Fingerprint, Result, TokenSample};
use rayon::prelude::*;

use super::PackedRow;
use crate::Skipped;
use crate::adapter::wrapped;

/// The samples in rows that are already packed, one by one, so that they can be packed anew.
#[derive(Clone, Debug)]
pub struct Unpacked<D> {
    rows: D,
    samples: Vec<Place>,
    skipped: Skipped,
}

#[derive(Clone, Copy, Debug)]
struct Place {
    row: usize,
    piece: usize,
    length: usize,
}

impl<D: Dataset<Item = PackedRow>> Unpacked<D> {
    /// Loads every row once, in parallel.
    ///
    /// A piece that is empty or has nothing to learn is left out and counted. It is an error if all
    /// are so.
    pub fn new(rows: D) -> Result<Self> {
        let examine = |row| -> Result<Vec<_>> {
            let learnable =
                |sample: &TokenSample| (1..sample.len()).any(|at| sample.is_trained(at));
            let row = wrapped::load(&rows, row)?;
            Ok(row.samples().iter().map(|sample| (sample.len(), learnable(sample))).collect())
        };
        let examined: Vec<_> =
            (0..rows.len()).into_par_iter().map(examine).collect::<Result<_>>()?;
        let (mut samples, mut skipped) = (Vec::new(), Skipped::default());
        for (row, pieces) in examined.into_iter().enumerate() {
            for (piece, (length, learnable)) in pieces.into_iter().enumerate() {
                match (length, learnable) {
                    (0, _) => skipped.count("empty pieces"),
                    (_, false) => skipped.count("pieces with nothing to learn"),
                    (_, true) => samples.push(Place { row, piece, length }),
                }
            }
        }
        if samples.is_empty() && !rows.is_empty() {
            return Err(Error::data(format!("no row has anything to learn (skipped {skipped})")));
        }
        Ok(Self { rows, samples, skipped })
    }

    /// The pieces that were left out.
    pub fn skipped(&self) -> &Skipped {
        &self.skipped
    }
}

impl<D: Dataset<Item = PackedRow>> Dataset for Unpacked<D> {
    type Item = TokenSample;

    fn len(&self) -> usize {
        self.samples.len()
    }

    fn get(&self, index: usize) -> Result<TokenSample> {
        let place = self.samples.get(index).ok_or_else(|| Error::index(index, self.len()))?;
        let changed = || wrapped::at_item(Error::data("its cu_seqlens have changed"), place.row);
        wrapped::load(&self.rows, place.row)?
            .samples()
            .get(place.piece)
            .cloned()
            .ok_or_else(changed)
    }

    fn length(&self, index: usize) -> Option<usize> {
        self.samples.get(index).map(|place| place.length)
    }

    fn fingerprint(&self) -> Option<Fingerprint> {
        let mut builder = wrapped::fingerprint("unpacked", [&self.rows]);
        for place in &self.samples {
            builder.number(place.length as u64);
        }
        Some(builder.finish())
    }
}
