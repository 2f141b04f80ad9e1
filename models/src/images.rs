//! Images, as the APIs take them.

use muster_proto::{Image, Prompt};
use serde::{Serialize, Serializer};

use crate::failure::Fault;

/// Content that is a plain string until it needs a list of parts.
#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum Content<'a, P> {
    Text(&'a str),
    Parts(Vec<P>),
}

impl<'a, P: From<&'a str> + From<&'a Image>> Content<'a, P> {
    pub(crate) fn new(text: &'a str, images: &'a [Image]) -> Self {
        if images.is_empty() { Self::Text(text) } else { Self::Parts(text_and_images(text, images).collect()) }
    }

    pub(crate) fn extend(&mut self, more: impl IntoIterator<Item = P>) {
        match self {
            Self::Text(first) => *self = Self::Parts([P::from(*first)].into_iter().chain(more).collect()),
            Self::Parts(parts) => parts.extend(more),
        }
    }
}

/// Beside an image, blank text is left out.
pub(crate) fn text_and_images<'a, P: From<&'a str> + From<&'a Image>>(
    text: &'a str,
    images: &'a [Image],
) -> impl Iterator<Item = P> {
    let text = (images.is_empty() || !text.trim().is_empty()).then(|| P::from(text));
    text.into_iter().chain(images.iter().map(P::from))
}

pub(crate) struct DataUrl<'a>(pub(crate) &'a Image);

impl Serialize for DataUrl<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("data:{};base64,{}", self.0.media_type, self.0.base64))
    }
}

/// How many bytes the prompt's images add to a request.
pub(crate) fn size_of_images(prompt: &Prompt) -> Result<usize, Fault> {
    let size = |image: &Image| match image.base64.len() {
        0 => Err(Fault::Unsendable(format!("the image {} has no content", image.hash))),
        bytes => Ok(bytes + 128),
    };
    prompt.messages.iter().flat_map(|message| &message.images).map(size).sum()
}
