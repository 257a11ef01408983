use crate::{Error, Result};

/// One document, molecule or conversation as token ids, unshifted.
#[derive(Clone, Debug, PartialEq)]
pub struct TokenSample {
    tokens: Vec<u32>,
    trained: Option<Vec<bool>>,
}

impl TokenSample {
    /// A sample in which the model learns to predict every token.
    pub fn new(tokens: Vec<u32>) -> Self {
        Self { tokens, trained: None }
    }

    /// A sample in which the model learns to predict token `i` only where `trained[i]` is set.
    pub fn with_mask(tokens: Vec<u32>, trained: Vec<bool>) -> Result<Self> {
        if trained.len() != tokens.len() {
            let (tokens, flags) = (tokens.len(), trained.len());
            return Err(Error::data(format!(
                "a sample has {tokens} tokens, but its mask has {flags}"
            )));
        }
        Ok(Self { tokens, trained: Some(trained) })
    }

    /// The token ids.
    pub fn tokens(&self) -> &[u32] {
        &self.tokens
    }

    /// The number of tokens.
    pub fn len(&self) -> usize {
        self.tokens.len()
    }

    /// Whether there are no tokens.
    pub fn is_empty(&self) -> bool {
        self.tokens.is_empty()
    }

    /// Whether there is a token at `index` that the model learns to predict.
    pub fn is_trained(&self, index: usize) -> bool {
        index < self.len() && self.trained.as_ref().is_none_or(|trained| trained[index])
    }
}

impl From<Vec<u32>> for TokenSample {
    fn from(tokens: Vec<u32>) -> Self {
        Self::new(tokens)
    }
}
