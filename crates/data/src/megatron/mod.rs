//! Megatron-LM's corpora, and its per-rank batches.
