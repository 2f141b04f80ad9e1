//! A file's bytes as text, and text as bytes in the way in which that file was saved.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

pub(super) struct Text<'a> {
    /// With no BOM. Its line ends are as they are, unless they are all a lone `\r`.
    pub(super) raw: Cow<'a, str>,
    encoding: &'static Encoding,
    bom: &'a [u8],
    ends_lines_with_return: bool,
}

impl<'a> Text<'a> {
    /// Nothing if it is binary. Without a BOM, what is not UTF-8 is taken as Windows-1252, which keeps every byte.
    pub(super) fn decode(bytes: &'a [u8]) -> Option<Self> {
        let unmarked = || (if str::from_utf8(bytes).is_ok() { UTF_8 } else { WINDOWS_1252 }, 0);
        let (encoding, bom_length) = Encoding::for_bom(bytes).unwrap_or_else(unmarked);
        let (bom, rest) = bytes.split_at(bom_length);
        let raw = encoding.decode_without_bom_handling_and_without_replacement(rest)?;
        let ends_lines_with_return = !raw.contains('\n') && raw.contains('\r');
        let raw = if ends_lines_with_return { raw.replace('\r', "\n").into() } else { raw };
        (!raw.contains('\0')).then_some(Self { raw, encoding, bom, ends_lines_with_return })
    }

    /// With `\n` for each line end, which is how a model sees it.
    pub(super) fn plain(&self) -> Cow<'_, str> {
        plain(&self.raw)
    }

    /// `text` with the line ends that most of this file's lines have.
    pub(super) fn with_line_ends(&self, text: &str) -> String {
        match (self.raw.matches("\r\n").count(), self.raw.matches('\n').count()) {
            (_, 0) => text.to_owned(),
            (windows, all) if windows * 2 > all => plain(text).replace('\n', "\r\n"),
            _ => plain(text).into_owned(),
        }
    }

    /// Nothing if this file's encoding lacks one of the characters.
    pub(super) fn encode(&self, text: &str) -> Option<Vec<u8>> {
        let text: Cow<'_, str> =
            if self.ends_lines_with_return { text.replace('\n', "\r").into() } else { text.into() };
        let mut bytes = self.bom.to_vec();
        // The library reads UTF-16, but does not write it.
        if self.encoding == UTF_16LE {
            bytes.extend(text.encode_utf16().flat_map(u16::to_le_bytes));
        } else if self.encoding == UTF_16BE {
            bytes.extend(text.encode_utf16().flat_map(u16::to_be_bytes));
        } else {
            let (encoded, _, false) = self.encoding.encode(&text) else { return None };
            bytes.extend_from_slice(&encoded);
        }
        Some(bytes)
    }
}

pub(super) fn plain(text: &str) -> Cow<'_, str> {
    if text.contains('\r') { text.replace("\r\n", "\n").into() } else { text.into() }
}
