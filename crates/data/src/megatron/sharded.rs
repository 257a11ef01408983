use emberloom_core::Sampler;

use crate::CyclicSampler;

/// The order in which each rank reads only its own run of indices, its shard, for a whole epoch.
///
/// The first epoch has Megatron's shards. Each later one passes them on by one rank, and shifts
/// them by the size of the tail that fills no step, so that every item has its turn.
pub(super) struct ShardedOrder {
    pub(super) shuffle: CyclicSampler,
    pub(super) ranks: u64,
    pub(super) micro_batch_size: u64,
}

impl Sampler for ShardedOrder {
    fn index(&self, position: u64, len: usize) -> Option<usize> {
        let (len, micro) = (len as u64, self.micro_batch_size);
        let (epoch, at) = (position.checked_div(len)?, position % len);
        let step_size = self.ranks * micro;
        let (shard_size, tail) = (len / step_size * micro, len % step_size);

        let (step, rank) = (at / step_size, at % step_size / micro);
        let read_before = epoch * shard_size + step * micro + at % micro;
        let in_shard = self.shuffle.index(read_before, shard_size as usize)? as u64;
        let shard = (rank + epoch % self.ranks) % self.ranks;
        Some(((epoch * tail + shard * shard_size + in_shard) % len) as usize)
    }
}
