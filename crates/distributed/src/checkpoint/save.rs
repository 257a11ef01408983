//! A checkpoint on its way to the disk.

use std::path::PathBuf;

use emberloom_core::Result;

use super::draft::{Draft, hidden_name};
use super::portion::{Held, Portion};
use super::writer::Writer;
use super::{Checkpoints, Counters, Record, Section};
use crate::World;

/// Each rank writes its portion of the tensors, and rank 0 then makes one checkpoint of them.
/// Dropping it gives the checkpoint up.
pub(crate) struct Save {
    /// It comes before the draft, so that it has ended when the folder is removed.
    writer: Writer,
    /// Only rank 0 has it.
    draft: Option<Draft>,
    checkpoints: Checkpoints,
    record: Record,
    tensors: usize,
}

impl Save {
    /// Takes a snapshot and starts to write it. All ranks call it, and all or none get a save.
    pub(crate) fn begin(
        checkpoints: &Checkpoints,
        world: &World,
        record: Record,
        held: Vec<Held>,
    ) -> Result<Self> {
        let name = world.is_first().then(hidden_name);
        let draft = name.as_ref().map(|name| checkpoints.draft(name)).transpose()?;
        // Each rank may know the run's folder under another path.
        let folder = checkpoints.folder.join(&world.exchange(name.unwrap_or_default())?[0]);

        let Portion { mut tensors, total } = Portion::collect(world, held)?;
        let rank = (world.size() > 1).then(|| world.rank());
        if rank.is_none() {
            // A single rank always leaves the same two files, for other programs to find.
            tensors.entry(Section::Optimizer).or_default();
        }
        let writer = world.agree_soon(Writer::start(folder, rank, tensors))?;
        Ok(Self { writer, draft, checkpoints: checkpoints.clone(), record, tensors: total })
    }

    pub(crate) fn counters(&self) -> Counters {
        self.record.counters
    }

    /// Whether this rank would come to the commit without a wait.
    pub(crate) fn is_written(&self) -> bool {
        self.writer.has_ended()
    }

    /// Waits for the files of all ranks, which all call it. Rank 0 gets the checkpoint's folder,
    /// and deletes all but the newest `keep` and the best.
    pub(crate) fn commit(self, world: &World, keep: usize) -> Result<Option<PathBuf>> {
        let path = self.checkpoints.of_step(self.record.counters.step);
        let own = self.writer.finish().map_err(|error| world.fail(error))?;
        let checksums = world.exchange(own)?.into_iter().flatten().collect();
        let Some(draft) = self.draft else { return Ok(None) };
        draft.publish(&path, &self.record, self.tensors, checksums)?;
        self.checkpoints.prune(keep, self.record.counters.best.map(|best| best.step))?;
        Ok(Some(path))
    }
}
