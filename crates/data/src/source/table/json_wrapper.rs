//! Finds the rows of a JSON file that is one object, such as `{"version": 1, "data": [{..}, {..}]}`.
//!
//! The file may be larger than memory, so its members are passed item by item.

use std::io::{self, BufRead};

use serde_json::Value;

use super::json_values::JsonValues;
use super::{Columns, Fields, Kind};
use crate::source::charset::invalid;

/// An object with more members than this is no wrapper.
const MAX_MEMBERS: usize = 1000;
/// Names that say of a list that it holds the records.
const USUAL_NAMES: [&str; 6] = ["data", "rows", "records", "items", "examples", "train"];
/// In a column of a chat, any of these makes an item a turn or a part of one.
const TURN_KEYS: [&str; 4] = ["role", "from", "content", "type"];

#[derive(Clone, Copy)]
pub(super) struct Wrapper {
    /// How many members come before the rows.
    rows_at: usize,
    /// How many members there are beside the rows.
    pub(super) others: usize,
}

impl Wrapper {
    /// `None` unless the file is one object with one list of rows, and it is clear that the rows
    /// are the records: `is_named` takes their keys, the list has a usual name, or no other member
    /// has text. No other key may be one that `is_named` takes.
    pub(super) fn find(
        values: &mut JsonValues<impl BufRead>,
        is_named: &dyn Fn(&Columns) -> bool,
    ) -> io::Result<Option<Self>> {
        let (mut keys, mut lists, mut has_text) = (Columns::default(), Vec::new(), false);
        let mut is_alone = || {
            if !values.pass(b'{')? {
                return Ok(false);
            }
            while !values.pass(b'}')? {
                let (name, place) = (key(values)?, keys.0.len());
                let is_usual = USUAL_NAMES.contains(&&*name.to_lowercase());
                keys.0.push((name, Kind::Text));
                let is_a_column = is_named(&keys);
                // Only a name that is a column by itself, as `answer` is not, may name the list.
                let may_be_rows =
                    values.peek()? == Some(b'[') && is_named(&Columns(keys.0[place..].to_vec()));
                if place == MAX_MEMBERS || is_a_column && !may_be_rows {
                    return Ok(false);
                }
                let mut has_named_rows = false;
                let kind = pass_member(values, &mut |row| {
                    let may_be_turn = TURN_KEYS.iter().any(|&key| row.contains_key(key));
                    has_named_rows = is_named(&Columns::of(row)) && !(is_a_column && may_be_turn);
                    if has_named_rows || !is_a_column {
                        lists.push((place, has_named_rows || is_usual));
                    }
                })?;
                if is_a_column && !has_named_rows {
                    return Ok(false);
                }
                if is_a_column {
                    // The name is spent on the list, and must not make the next key a column.
                    keys.0[place].0.clear();
                }
                match kind {
                    Some(kind) => has_text |= kind.has_text(),
                    None if is_usual => lists.push((place, true)),
                    None => {}
                }
            }
            values.peek().map(|next| next.is_none())
        };
        match (is_alone(), &lists[..]) {
            (Ok(true), &[(rows_at, is_clear)]) if is_clear || !has_text => {
                Ok(Some(Self { rows_at, others: keys.0.len() - 1 }))
            }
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
            pass_member(values, &mut |_| {})?;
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

/// Passes a member's value, and calls `on_rows` on its first row if it is a list that has rows.
/// Returns what it holds other than rows, or `None` for an empty list.
fn pass_member(
    values: &mut JsonValues<impl BufRead>,
    on_rows: &mut dyn FnMut(&Fields),
) -> io::Result<Option<Kind>> {
    if !values.pass(b'[')? {
        return Ok(Some(Kind::of(&values.value()?)));
    }
    let (mut has_rows, mut kind) = (false, None);
    while !values.pass(b']')? {
        if has_rows {
            values.skip_value()?;
            continue;
        }
        match values.value()? {
            Value::Object(row) if !is_turn(&row) => {
                (has_rows, kind) = (true, Some(Kind::Other));
                on_rows(&row);
            }
            item if !kind.is_some_and(Kind::has_text) => kind = Some(Kind::of(&item)),
            _ => {}
        }
    }
    Ok(kind)
}

/// A list of turns is one chat, and not a table.
fn is_turn(item: &Fields) -> bool {
    let has = |key| item.contains_key(key);
    has("role") && (has("content") || has("tool_calls")) || has("from") && has("value")
}
