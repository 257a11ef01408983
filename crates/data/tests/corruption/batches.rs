//! Small tables with the kinds of columns that Parquet and Arrow files are read for.

use std::sync::Arc;

use arrow_array::types::{Int8Type, Int32Type};
use arrow_array::{
    ArrayRef, Date32Array, Decimal128Array, DictionaryArray, FixedSizeBinaryArray,
    FixedSizeListArray, Int32Array, ListArray, RecordBatch, StringArray, StringViewArray,
    StructArray, TimestampSecondArray,
};
use arrow_schema::Field;

const TEXTS: [Option<&str>; 5] =
    [Some("CCO"), None, Some("CCCCCCCCCCCCCCCCCCCCCCCCCCCCCCCCCCCCN"), Some("CCO"), Some("CCN")];

fn strings<const N: usize>(values: [&str; N]) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(values))
}

fn table<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter(columns).unwrap()
}

pub(crate) fn texts() -> RecordBatch {
    let ids = Arc::new(Int32Array::from_iter_values(0..5));
    table([("id", ids), ("text", Arc::new(StringArray::from_iter(TEXTS)))])
}

pub(crate) fn views() -> RecordBatch {
    table([("text", Arc::new(StringViewArray::from_iter(TEXTS)))])
}

fn chats() -> RecordBatch {
    let turns = vec![("role", strings(["user", "assistant"])), ("content", strings(["Hi", "Ho"]))];
    let turns: ArrayRef = Arc::new(StructArray::try_from(turns).unwrap());
    let field = Arc::new(Field::new_list_field(turns.data_type().clone(), true));
    table([("messages", Arc::new(ListArray::from(FixedSizeListArray::new(field, 2, turns, None))))])
}

fn tokens() -> RecordBatch {
    let rows = |rows: [[i32; 3]; 2]| rows.map(|row| Some(row.map(Some)));
    let ids = ListArray::from_iter_primitive::<Int32Type, _, _>(rows([[1, 2, 3], [3, 2, 9]]));
    let labels = rows([[-100, 2, 3], [3, 2, -100]]);
    let labels = FixedSizeListArray::from_iter_primitive::<Int32Type, _, _>(labels, 3);
    table([("input_ids", Arc::new(ids)), ("labels", Arc::new(labels))])
}

fn answers(answer: ArrayRef) -> RecordBatch {
    let questions = FixedSizeBinaryArray::try_from_iter([b"how?", b"who?"].into_iter()).unwrap();
    table([("question", Arc::new(questions)), ("answer", answer)])
}

/// Each with a name for its file.
pub(crate) fn all() -> [(&'static str, RecordBatch); 8] {
    let decimals = Decimal128Array::from(vec![150, -7]).with_precision_and_scale(5, 2).unwrap();
    [
        ("texts", texts()),
        ("views", views()),
        ("keys", table([("text", Arc::new(DictionaryArray::<Int8Type>::from_iter(TEXTS)))])),
        ("chats", chats()),
        ("tokens", tokens()),
        ("decimals", answers(Arc::new(decimals))),
        ("dates", answers(Arc::new(Date32Array::from(vec![18263, 0])))),
        ("times", answers(Arc::new(TimestampSecondArray::from(vec![1 << 30, 0])))),
    ]
}
