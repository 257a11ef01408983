//! Finds the rows of a JSON file that is one object, such as `{"version": 1, "data": [{..}, {..}]}`.
//!
//! The file may be larger than memory, so its members are passed item by item.

use std::io::{self, BufRead};

use serde_json::Value;

use super::json_values::JsonValues;
use super::{Columns, Kind};
use crate::source::charset::invalid;

/// An object with more members than this is no wrapper.
const MAX_MEMBERS: usize = 1000;

#[derive(Clone, Copy)]
pub(super) struct Wrapper {
    /// How many members come before the rows.
    rows_at: usize,
    /// How many members there are beside the rows.
    pub(super) others: usize,
}

impl Wrapper {
    /// `None` unless the file is one object with one list of rows, and no key that `is_named` takes.
    pub(super) fn find(
        values: &mut JsonValues<impl BufRead>,
        is_named: &dyn Fn(&Columns) -> bool,
    ) -> io::Result<Option<Self>> {
        let (mut keys, mut lists) = (Columns::default(), Vec::new());
        let mut is_alone = || {
            if !values.pass(b'{')? {
                return Ok(false);
            }
            while !values.pass(b'}')? {
                keys.0.push((key(values)?, Kind::Text));
                if is_named(&keys) || keys.0.len() > MAX_MEMBERS {
                    return Ok(false);
                }
                pass_member(values, &mut || lists.push(keys.0.len() - 1))?;
            }
            values.peek().map(|next| next.is_none())
        };
        match (is_alone(), &lists[..]) {
            (Ok(true), &[rows_at]) => Ok(Some(Self { rows_at, others: keys.0.len() - 1 })),
            (Err(error), [_]) => Err(error),
            // Reading the object as a record finds any damage again.
            _ => Ok(None),
        }
    }

    /// Makes the rows the only values that are left.
    pub(super) fn enter(self, values: &mut JsonValues<impl BufRead>) -> io::Result<()> {
        values.pass(b'{')?;
        for _ in 0..self.rows_at {
            key(values)?;
            pass_member(values, &mut || {})?;
        }
        key(values)?;
        values.enter_array()
    }
}

/// Passes a key and its colon.
fn key(values: &mut JsonValues<impl BufRead>) -> io::Result<String> {
    match values.value()? {
        Value::String(key) if values.pass(b':')? => Ok(key),
        _ => Err(invalid("the file is not valid JSON: a key and a colon were expected")),
    }
}

/// Passes a member's value, and calls `on_rows` if it is a list that has rows.
fn pass_member(values: &mut JsonValues<impl BufRead>, on_rows: &mut dyn FnMut()) -> io::Result<()> {
    if !values.pass(b'[')? {
        return values.value().map(drop);
    }
    let mut has_rows = false;
    while !values.pass(b']')? {
        if has_rows {
            values.skip_value()?;
        } else if is_row(&values.value()?) {
            has_rows = true;
            on_rows();
        }
    }
    Ok(())
}

/// A list of turns is one chat, and not a table.
fn is_row(item: &Value) -> bool {
    let is_turn = |keys: &[&str; 2]| keys.iter().all(|key| item.get(key).is_some());
    item.is_object() && ![["role", "content"], ["from", "value"]].iter().any(is_turn)
}
