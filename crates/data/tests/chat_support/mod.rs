//! What the tests of chats share.

use emberloom_core::{Fingerprint, Result};
use emberloom_data::{Record, RecordSource, Skipped};

/// A template that renders tools, tool calls and reasoning.
pub(crate) const TOOLS: &str = include_str!("tools.jinja");

pub(crate) struct Records(pub(crate) Vec<Record>);

impl RecordSource for Records {
    fn records(&self, sink: &mut dyn FnMut(Record) -> Result<()>) -> Result<Skipped> {
        for (index, record) in self.0.iter().enumerate() {
            sink(record.clone()).map_err(|error| error.context(format_args!("item {index}")))?;
        }
        Ok(Skipped::default())
    }

    fn records_id(&self) -> Result<Fingerprint> {
        Ok(Fingerprint::of(format!("{:?}", self.0)))
    }
}
