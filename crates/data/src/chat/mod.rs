//! Conversations: how they are found in rows, and how they become tokens.
//!
//! [`DataFiles`](crate::DataFiles) reads a row as a [`Conversation`], and an
//! [`HfTokenizer`](crate::HfTokenizer) writes that with its chat template.

mod conversation;
mod fields;
mod jinja;
mod message;
mod python;
mod schema;
mod template;
mod tool_call;
mod train_on;
mod transcript;
mod turn;

pub use conversation::Conversation;
pub use message::Message;
pub(crate) use schema::ChatSchema;
pub(crate) use template::{CHATML, ChatTemplate};
pub use tool_call::ToolCall;
pub use train_on::TrainOn;
pub(crate) use transcript::Transcript;
