//! Conversations: how they are found in rows, and how they become tokens.

mod conversation;
mod fields;
mod schema;
mod turn;

pub use conversation::{Conversation, Message, ToolCall};
pub use schema::ChatSchema;
