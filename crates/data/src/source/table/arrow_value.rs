//! Turns one Arrow value into JSON.

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Decimal32Type, Decimal64Type, Decimal128Type, Decimal256Type, DecimalType, Float16Type,
    Float32Type, Float64Type,
};
use arrow_array::{
    Array, downcast_dictionary_array, downcast_integer_array, downcast_run_array,
    downcast_temporal_array,
};
use arrow_schema::DataType;
use emberloom_core::{Error, Result};
use serde_json::Value;

use super::{Kind, MAX_DEPTH};
use crate::source::lines::{MAX_RECORD_BYTES, too_long};

pub(super) fn kind(data_type: &DataType) -> Kind {
    use DataType::*;
    match data_type {
        Null => Kind::Empty,
        Utf8 | LargeUtf8 | Utf8View => Kind::Text,
        // A UUID.
        FixedSizeBinary(16) => Kind::Other,
        // Older programs store text without marking it so.
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Kind::Text,
        List(item)
        | LargeList(item)
        | FixedSizeList(item, _)
        | ListView(item)
        | LargeListView(item) => {
            if kind(item.data_type()).has_text() {
                Kind::TextList
            } else {
                Kind::List
            }
        }
        Struct(fields) if fields.iter().any(|it| kind(it.data_type()).has_text()) => {
            Kind::TextObject
        }
        Dictionary(_, values) => kind(values),
        RunEndEncoded(_, values) => kind(values.data_type()),
        _ => Kind::Other,
    }
}

/// The value in `row` of an array that is inside `depth` others.
///
/// A column of dates or times gives text. Those inside a value become their raw numbers.
pub(super) fn to_json(array: &dyn Array, row: usize, depth: usize) -> Result<Value> {
    if depth > MAX_DEPTH {
        return Err(Error::data(format!("the record nests deeper than the limit of {MAX_DEPTH}")));
    }
    if array.is_null(row) {
        return Ok(Value::Null);
    }
    let inner = |array: &dyn Array, row| to_json(array, row, depth + 1);
    let list = |items: &dyn Array| (0..items.len()).map(|item| inner(items, item)).collect();
    match array.data_type() {
        DataType::Null => Ok(Value::Null),
        DataType::Boolean => Ok(array.as_boolean().value(row).into()),
        DataType::Float16 => Ok(array.as_primitive::<Float16Type>().value(row).to_f64().into()),
        // As an answer, 0.1 must not become 0.10000000149011612.
        DataType::Float32 if depth == 0 => {
            let shortest = array.as_primitive::<Float32Type>().value(row).to_string();
            Ok(shortest.parse::<f64>().ok().into())
        }
        DataType::Float32 => Ok(array.as_primitive::<Float32Type>().value(row).into()),
        DataType::Float64 => Ok(array.as_primitive::<Float64Type>().value(row).into()),
        DataType::Decimal32(..) => decimal::<Decimal32Type>(array, row),
        DataType::Decimal64(..) => decimal::<Decimal64Type>(array, row),
        DataType::Decimal128(..) => decimal::<Decimal128Type>(array, row),
        DataType::Decimal256(..) => decimal::<Decimal256Type>(array, row),
        DataType::Utf8 => text(array.as_string::<i32>().value(row)),
        DataType::LargeUtf8 => text(array.as_string::<i64>().value(row)),
        DataType::Utf8View => text(array.as_string_view().value(row)),
        DataType::Binary => utf8(array.as_binary::<i32>().value(row)),
        DataType::LargeBinary => utf8(array.as_binary::<i64>().value(row)),
        DataType::BinaryView => utf8(array.as_binary_view().value(row)),
        DataType::FixedSizeBinary(_) => utf8(array.as_fixed_size_binary().value(row)),
        DataType::List(_) => list(&array.as_list::<i32>().value(row)),
        DataType::LargeList(_) => list(&array.as_list::<i64>().value(row)),
        DataType::ListView(_) => list(&array.as_list_view::<i32>().value(row)),
        DataType::LargeListView(_) => list(&array.as_list_view::<i64>().value(row)),
        DataType::FixedSizeList(..) => list(&array.as_fixed_size_list().value(row)),
        DataType::Struct(fields) => {
            let columns = fields.iter().zip(array.as_struct().columns());
            // A struct has the keys of all rows, so a tool call would get those of every other tool.
            let values =
                columns.map(|(field, column)| Ok((field.name().clone(), inner(column, row)?)));
            values.filter(|value| !matches!(value, Ok((_, Value::Null)))).collect()
        }
        DataType::Map(..) => {
            let entries = array.as_map().value(row);
            let entry = |at| {
                let key = inner(entries.column(0), at)?;
                let key = key.as_str().map_or_else(|| key.to_string(), str::to_owned);
                Ok((key, inner(entries.column(1), at)?))
            };
            (0..entries.len()).map(entry).collect()
        }
        DataType::Dictionary(..) => downcast_dictionary_array!(
            array => array.key(row).map_or(Ok(Value::Null), |key| inner(array.values(), key)),
            other => Err(unsupported(other)),
        ),
        DataType::RunEndEncoded(..) => downcast_run_array!(
            array => inner(array.values(), array.get_physical_index(row)),
            other => Err(unsupported(other)),
        ),
        integer if integer.is_integer() => downcast_integer_array!(
            array => Ok(array.value(row).into()),
            other => Err(unsupported(other)),
        ),
        temporal => downcast_temporal_array!(
            array => {
                let text = match temporal {
                    _ if depth > 0 => None,
                    DataType::Date32 | DataType::Date64 => {
                        array.value_as_date(row).map(|date| date.to_string())
                    }
                    DataType::Timestamp(..) => array.value_as_datetime(row).map(|at| at.to_string()),
                    _ => array.value_as_time(row).map(|time| time.to_string()),
                };
                Ok(text.map_or_else(|| array.value(row).into(), Value::String))
            },
            other => Err(unsupported(other)),
        ),
    }
}

fn decimal<T: DecimalType>(array: &dyn Array, row: usize) -> Result<Value> {
    text(&array.as_primitive::<T>().value_as_string(row))
}

fn text(text: &str) -> Result<Value> {
    if text.len() > MAX_RECORD_BYTES {
        return Err(Error::data(too_long(MAX_RECORD_BYTES)));
    }
    Ok(text.into())
}

fn utf8(bytes: &[u8]) -> Result<Value> {
    text(str::from_utf8(bytes).map_err(|_| not_utf8())?)
}

pub(super) fn not_utf8() -> Error {
    Error::data("the bytes are not UTF-8 text")
}

fn unsupported(data_type: &DataType) -> Error {
    Error::data(format!("values of the type {data_type} cannot be read"))
}
