//! Megatron-LM's corpora, and its per-rank batches.

mod id_type;
mod index;
mod indexed;
mod packed_row;
mod rank_view;
mod sharded;
mod unpacked;
mod varlen;
mod varlen_batch;
mod varlen_collator;
mod varlen_sample;
mod writer;

pub use id_type::IdType;
pub use indexed::IndexedDataset;
pub use packed_row::PackedRow;
pub use rank_view::{LastStep, RankBatches, RankView};
pub use unpacked::Unpacked;
pub use varlen::{Unshifted, Varlen};
pub use varlen_batch::VarlenBatch;
pub use varlen_collator::VarlenCollator;
pub use varlen_sample::{VarlenFormat, VarlenSample};
pub use writer::IndexedWriter;
