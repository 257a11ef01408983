//! Molecules as SMILES strings: reading, tokenizing and judging them.

mod column;
mod files;
mod lexer;
mod quality;
mod structured;
mod synthetic;
mod tokenizer;
mod tokenizer_json;
mod validity;

#[cfg(feature = "hub")]
pub(crate) use files::EXTENSIONS;
pub use files::SmilesFiles;
pub(crate) use lexer::tokens;
pub use quality::SampleQuality;
pub use synthetic::SyntheticMolecules;
pub use tokenizer::SmilesTokenizer;
pub(crate) use tokenizer::{END, PAD, START, UNKNOWN};
pub use validity::canonical;
