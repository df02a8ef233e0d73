//! The protocol by example: what each side sends, as it appears on the wire.

mod api;
mod host;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

#[track_caller]
fn read<T: DeserializeOwned>(json: Value) -> T {
    serde_json::from_value(json).expect("a valid message")
}

/// Asserts that `json` is read as `value`, and that `value` is written as `json`.
#[track_caller]
fn assert_wire<T>(json: Value, value: T)
where
    T: Serialize + DeserializeOwned + PartialEq + std::fmt::Debug,
{
    assert_eq!(serde_json::json!(value), json);
    assert_eq!(read::<T>(json), value);
}
