//! Data sets and tokenizers from the Hugging Face Hub.
