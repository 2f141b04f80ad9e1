//! Images in requests.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::dialect::{list, part_text};
use crate::request::ensure;
use crate::{Message, Request, Role};

/// The types that all three APIs take, and how each kind of file begins.
const KINDS: [(&str, &[u8]); 4] =
    [("image/png", b"\x89PNG"), ("image/jpeg", b"\xff\xd8\xff"), ("image/gif", b"GIF8"), ("image/webp", b"RIFF")];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Image {
    pub media_type: String,
    pub bytes: Vec<u8>,
}

impl Image {
    pub(crate) fn decode(media_type: &str, base64: &str) -> Result<Self, String> {
        let bytes = BASE64_STANDARD.decode(base64).map_err(|error| format!("an image is not base64: {error}"))?;
        let is_as_named = KINDS.iter().any(|(kind, start)| *kind == media_type && bytes.starts_with(start));
        ensure(is_as_named, || format!("an image is not of the type '{media_type}', or that type is not supported"))?;
        Ok(Self { media_type: media_type.into(), bytes })
    }

    pub(crate) fn from_url(url: &str) -> Result<Self, String> {
        let parts = url.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,"));
        let (media_type, base64) = parts.ok_or("this mock only takes an image as a base64 data URL")?;
        Self::decode(media_type, base64)
    }
}

/// What an API calls its parts.
pub(crate) struct PartKinds {
    pub(crate) text: &'static str,
    pub(crate) image: &'static str,
    pub(crate) read_image: fn(&Value) -> Result<Image, String>,
}

impl PartKinds {
    /// A user message for each text in `object[name]`, with the images that follow it.
    pub(crate) fn messages(&self, object: &Value, name: &str) -> Result<Vec<Message>, String> {
        if let Some(text) = object[name].as_str() {
            return Ok(vec![Message::new(Role::User, text)]);
        }
        let mut found = Request::default();
        for part in list(object, name)? {
            if part["type"] == self.image {
                found.open(Role::User).images.push((self.read_image)(part)?);
            } else {
                found.messages.push(Message::new(Role::User, part_text(part, name, self.text)?));
            }
        }
        Ok(found.messages)
    }

    pub(crate) fn result(&self, call_id: &str, object: &Value, name: &str) -> Result<Message, String> {
        let mut result = Message::result(call_id, "");
        for part in self.messages(object, name)? {
            result.text += &part.text;
            result.images.extend(part.images);
        }
        Ok(result)
    }
}
