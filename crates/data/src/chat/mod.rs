//! Conversations: how they are found in rows, and how they become tokens.

mod conversation;

pub use conversation::{Conversation, Message};
