//! Every reader is fed cut and corrupted files.

mod harness;
mod harness_faults;
