//! Collects the warnings of each test's thread.

use std::cell::RefCell;
use std::fmt::Debug;
use std::sync::Once;

use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

thread_local!(static WARNINGS: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) });

struct Collector;

impl Subscriber for Collector {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        *metadata.level() == Level::WARN
    }

    fn event(&self, event: &Event<'_>) {
        event.record(&mut |_: &Field, value: &dyn Debug| {
            WARNINGS.with_borrow_mut(|warnings| warnings.push(format!("{value:?}")));
        });
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

/// Every test calls this before it can warn, since `tracing` remembers who listened at first.
pub(crate) fn listen() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| tracing::subscriber::set_global_default(Collector).unwrap());
}

/// Checks that `run` gives one warning for each of `parts`, and no other.
#[track_caller]
pub(crate) fn assert_warns<T>(parts: &[&str], run: impl FnOnce() -> T) -> T {
    listen();
    WARNINGS.take();
    let (result, found) = (run(), WARNINGS.take());
    let is_alike = found.iter().zip(parts).all(|(warning, part)| warning.contains(part));
    assert!(is_alike && found.len() == parts.len(), "{found:?} is not like {parts:?}");
    result
}
