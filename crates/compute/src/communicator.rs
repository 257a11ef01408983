use burn::Tensor;
use emberloom_core::Result;

/// The processes that share a run.
///
/// Every rank makes the same calls in the same order, and gets the same bits back.
pub trait Communicator: Send {
    /// This process's number, from 0.
    fn rank(&self) -> usize;

    /// The number of processes.
    fn world_size(&self) -> usize;

    /// Replaces each value with its sum over all ranks.
    fn sum(&self, values: &mut [f64]) -> Result<()>;

    /// Replaces each tensor with its sum over all ranks.
    fn sum_tensors(&self, tensors: &mut [Tensor<2>]) -> Result<()>;
}

/// A world of one, where each sum has a single term.
#[derive(Clone, Copy, Debug, Default)]
pub struct SingleProcess;

impl Communicator for SingleProcess {
    fn rank(&self) -> usize {
        0
    }

    fn world_size(&self) -> usize {
        1
    }

    fn sum(&self, _: &mut [f64]) -> Result<()> {
        Ok(())
    }

    fn sum_tensors(&self, _: &mut [Tensor<2>]) -> Result<()> {
        Ok(())
    }
}
