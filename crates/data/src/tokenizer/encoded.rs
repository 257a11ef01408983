use emberloom_core::{Error, Result, TokenSample};

use crate::Skipped;

/// What a [`Tokenizer`](crate::Tokenizer) made of a record: a sample, or a reason to skip it.
#[derive(Debug)]
pub struct Encoded {
    pub(crate) outcome: Result<TokenSample, Rejection>,
    pub(crate) omitted: Skipped,
}

/// Why one record gives no sample, though others may.
#[derive(Debug)]
pub(crate) struct Rejection {
    /// What it is counted as.
    pub(crate) reason: &'static str,
    pub(crate) cause: Error,
}

impl Encoded {
    /// A record that became `sample`.
    pub fn new(sample: impl Into<TokenSample>) -> Self {
        Self { outcome: Ok(sample.into()), omitted: Skipped::default() }
    }

    /// A record that is skipped and counted under `reason`, such as `"texts in another script"`.
    pub fn skip(reason: &'static str, cause: Error) -> Self {
        Rejection { reason, cause }.into()
    }

    /// The parts of the record that the sample lacks, such as tool calls.
    pub fn omitted(&self) -> &Skipped {
        &self.omitted
    }

    /// The sample, or the cause for which there is none.
    pub fn into_sample(self) -> Result<TokenSample> {
        self.outcome.map_err(|rejection| rejection.cause)
    }
}

impl From<Rejection> for Encoded {
    fn from(rejection: Rejection) -> Self {
        Self { outcome: Err(rejection), omitted: Skipped::default() }
    }
}
