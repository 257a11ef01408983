//! Iterators that can be read only once.

use emberloom_data::chat::{Conversation, Message};
use emberloom_data::{DataFiles, Record};

use crate::{assert_error, assert_read, records, texts};

#[test]
fn every_epoch_has_all_rows() {
    let (sender, receiver) = std::sync::mpsc::channel();
    ["a\nb", "", " c"].into_iter().for_each(|text| sender.send(text).unwrap());
    drop(sender);
    let files = DataFiles::spool(receiver).unwrap();
    for _ in 0..2 {
        assert_read(texts(&files), &["a\nb", " c"], "null or blank records: 1");
    }
}

#[test]
fn conversations_come_back() {
    let chat = Conversation::new(vec![Message::user("Hi"), Message::assistant("Ho")]);
    assert_eq!(records(&DataFiles::spool([&chat]).unwrap()).unwrap(), [Record::Chat(chat)]);
}

#[test]
fn an_iterator_that_fails_or_is_empty_says_so() {
    assert_error(DataFiles::try_spool([Ok("a"), Err("lost")]), &["item 2", "lost"]);
    assert_error(texts(&DataFiles::spool([""; 0]).unwrap()), &["no records in the iterator"]);
}
