//! Reads `config.json`, and names the field in each refusal.

use std::fs;
use std::path::Path;

use emberloom_core::{Error, Result};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::Prediction;

/// Transformers attends both ways where this is false.
const IS_CAUSAL: &str = "is_causal";
/// A field of our own.
const IS_SHIFTED: &str = "shifted_logits";

/// A JSON object, in which `null` counts as absent.
pub(crate) struct Fields(pub(super) Map<String, Value>);

impl From<Map<String, Value>> for Fields {
    fn from(fields: Map<String, Value>) -> Self {
        Self(fields)
    }
}

impl Fields {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let text = fs::read_to_string(path).map_err(|error| Error::io("read", path, error))?;
        let fields = serde_json::from_str(text.trim_start_matches('\u{feff}'));
        fields.map(Self).map_err(|error| Error::data(error).context(path.display()))
    }

    pub(crate) fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let Some(value) = self.0.get(name) else { return Ok(None) };
        serde_json::from_value(value.clone())
            .map_err(|error| Error::setting(name, value, format!("it cannot be read ({error})")))
    }

    pub(crate) fn size(&self, name: &str) -> Result<usize> {
        match self.get(name)? {
            Some(0) => Err(Error::setting(name, 0, "it must be at least 1")),
            size => size.ok_or_else(|| Error::setting(name, "missing", "it is needed")),
        }
    }

    /// Refuses a field that has a value, unless it is one of `supported`.
    pub(crate) fn require(&self, name: &str, supported: &[Value]) -> Result<()> {
        let Some(value) = self.get(name)?.filter(|value| !supported.contains(value)) else {
            return Ok(());
        };
        let problem = match &Vec::from_iter(supported.iter().map(Value::to_string))[..] {
            [] => "that is not supported".to_owned(),
            values => format!("only {} is supported", values.join(" or ")),
        };
        Err(Error::setting(name, value, problem))
    }

    /// Dropout changes no logit, so it is no reason to refuse a model. But it is not kept silently.
    pub(crate) fn warn_of_dropout(&self, names: &[&str]) -> Result<()> {
        let mut rates = Vec::new();
        for name in names {
            let rate = self.get::<f64>(name)?.filter(|&rate| rate != 0.0);
            rates.extend(rate.map(|rate| format!("{name} {rate}")));
        }
        if !rates.is_empty() {
            tracing::warn!(
                "the model has {}, but is trained and exported without dropout",
                rates.join(", ")
            );
        }
        Ok(())
    }

    /// The start, the first end and the padding id. Configs often keep a default that is no token.
    pub(crate) fn special_ids(&self, vocab_size: usize) -> Result<[Option<u32>; 3]> {
        let first = |name| Ok::<_, Error>(self.ids(name, vocab_size)?.first().copied());
        Ok([first("bos_token_id")?, first("eos_token_id")?, first("pad_token_id")?])
    }

    /// Those of a field's one or several ids that are in the vocabulary.
    pub(super) fn ids(&self, name: &str, vocab_size: usize) -> Result<Vec<u32>> {
        let ids = match self.0.get(name) {
            Some(Value::Array(_)) => self.get(name)?.unwrap_or_default(),
            _ => Vec::from_iter(self.get::<i64>(name)?),
        };
        let ids = ids.into_iter().filter_map(|id| u32::try_from(id).ok());
        Ok(ids.filter(|&id| (id as usize) < vocab_size).collect())
    }

    pub(crate) fn prediction(&self) -> Result<Prediction> {
        Ok(match (self.get(IS_CAUSAL)?, self.get(IS_SHIFTED)?) {
            (None | Some(true), _) => Prediction::NextToken,
            (Some(false), Some(false)) => Prediction::Masked,
            // A model that was made bidirectional elsewhere still has its causal alignment.
            (Some(false), None | Some(true)) => Prediction::MaskedShifted,
        })
    }
}

/// Adds to `fields` what [`Fields::prediction`] reads.
pub(super) fn write_prediction(prediction: Prediction, fields: &mut Value) {
    if prediction != Prediction::NextToken {
        fields[IS_CAUSAL] = false.into();
        fields[IS_SHIFTED] = (prediction == Prediction::MaskedShifted).into();
    }
}
