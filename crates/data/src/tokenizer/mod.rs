mod added;
mod encoded;
mod files;
mod hf;
mod locate;
mod pipeline;
mod special;

use emberloom_core::{Error, Fingerprint, Result};

pub use self::encoded::Encoded;
pub(crate) use self::encoded::Rejection;
#[cfg(feature = "hub")]
pub(crate) use self::files::FILES;
pub(crate) use self::files::{Config, read_tokenizer};
pub use self::hf::HfTokenizer;
pub(crate) use self::locate::locate;
pub(crate) use self::special::{MARKS, SpecialTokens, unused_marks};
use crate::Record;

/// Turns a record into the ids of one sample.
pub trait Tokenizer: Send + Sync {
    /// The ids of `text`, start and end tokens included. No character may be dropped.
    fn encode(&self, text: &str) -> Result<Vec<u32>>;

    /// A number above every id.
    fn vocab_size(&self) -> usize;

    /// A value that changes whenever [`encode`](Self::encode) or
    /// [`encode_record`](Self::encode_record) would give another result.
    fn fingerprint(&self) -> Fingerprint;

    /// What a [`TokenStore`](crate::TokenStore) keeps of `record`. An error stops its building.
    ///
    /// By default, all of a text is trained, ready tokens are kept as they are, and a chat is an error.
    fn encode_record(&self, record: &Record) -> Result<Encoded> {
        match record {
            Record::Text(text) => self.encode(text).map(Encoded::new),
            Record::Tokens(sample) => Ok(Encoded::new(sample.clone())),
            Record::Chat(_) => Err(Error::data(
                "this is a chat, but the tokenizer reads only plain text; use an HfTokenizer",
            )),
        }
    }
}

impl<T: Tokenizer + ?Sized> Tokenizer for Box<T> {
    fn encode(&self, text: &str) -> Result<Vec<u32>> {
        (**self).encode(text)
    }

    fn vocab_size(&self) -> usize {
        (**self).vocab_size()
    }

    fn fingerprint(&self) -> Fingerprint {
        (**self).fingerprint()
    }

    fn encode_record(&self, record: &Record) -> Result<Encoded> {
        (**self).encode_record(record)
    }
}
