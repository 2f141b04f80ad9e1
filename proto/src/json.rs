//! Enum fields are numbers in protobuf and names in JSON.

use serde::{Deserialize, Deserializer, Serialize, Serializer, ser::Error};

/// The name that an enum value has in JSON, such as `turn_limit`.
pub fn name_of(value: impl Serialize) -> String {
    serde_json::to_value(value).ok().and_then(|name| name.as_str().map(str::to_owned)).unwrap_or_default()
}

pub(crate) fn write_name<E: TryFrom<i32> + Serialize, S: Serializer>(number: &i32, out: S) -> Result<S::Ok, S::Error> {
    E::try_from(*number).map_err(|_| S::Error::custom(format!("unknown enum value {number}")))?.serialize(out)
}

pub(crate) fn read_name<'de, E: Into<i32> + Deserialize<'de>, D: Deserializer<'de>>(input: D) -> Result<i32, D::Error> {
    E::deserialize(input).map(Into::into)
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
