//! What a font's codes mean, and how wide they are.

use std::collections::BTreeMap;

use lopdf::{Dictionary, Document, Encoding, Object};

const MAX_MAP_BYTES: usize = 4 << 20;
/// The standard fonts come without widths. These guesses keep letters that are placed one by one together, and words
/// that are placed one by one apart.
const WIDEST_LETTER: f32 = 950.0;
const NARROWEST_LETTER: f32 = 200.0;
/// From code 11 on, in TeX's fonts, whose encoding is only in the font's program.
const TEX_LIGATURES: [&str; 5] = ["ff", "fi", "fl", "ffi", "ffl"];

pub(super) struct Font<'a> {
    encoding: Option<Encoding<'a>>,
    code_bytes: usize,
    /// For the first code of each run: its last code, and their width.
    widths: BTreeMap<u32, (u32, f32)>,
    default_width: Option<f32>,
    /// Widths to the em.
    scale: f32,
}

impl<'a> Font<'a> {
    pub(super) fn new(document: &'a Document, font: &'a Dictionary) -> Self {
        let resolve = |object: &'a Object| document.dereference(object).map_or(object, |(_, object)| object);
        let number = |object: &'a Object| resolve(object).as_float().ok();
        let array =
            |holder: &'a Dictionary, key: &[u8]| holder.get_deref(key, document).and_then(Object::as_array).ok();
        let mut widths = BTreeMap::new();
        let run = |first: f32, list: &'a [Object]| {
            (first as u32..u32::from(u16::MAX))
                .zip(list)
                .filter_map(|(code, width)| Some((code, (code, number(width)?))))
        };
        let descendant = array(font, b"DescendantFonts").and_then(|fonts| resolve(fonts.first()?).as_dict().ok());
        let mut rest = descendant.and_then(|font| array(font, b"W")).map_or(&[][..], Vec::as_slice);
        while let [first, second, others @ ..] = rest {
            let first = number(first).unwrap_or_default();
            if let Ok(list) = resolve(second).as_array() {
                widths.extend(run(first, list));
                rest = others;
            } else {
                let last = number(second).unwrap_or_default() as u32;
                widths.extend(others.first().and_then(number).map(|width| (first as u32, (last, width))));
                rest = others.get(1..).unwrap_or_default();
            }
        }
        if let Some(list) = array(font, b"Widths") {
            widths.extend(run(font.get(b"FirstChar").ok().and_then(number).unwrap_or_default(), list));
        }
        // For a font of two-byte codes that has no map to Unicode, the library's last resort gives nonsense.
        let fits = |encoding: &Encoding<'_>| descendant.is_none() || !matches!(encoding, Encoding::OneByteEncoding(_));
        Self {
            encoding: font.get_font_encoding_with_limit(document, MAX_MAP_BYTES).ok().filter(fits),
            code_bytes: if descendant.is_some() { 2 } else { 1 },
            widths,
            default_width: descendant.map(|font| font.get(b"DW").ok().and_then(number).unwrap_or(1000.0)),
            scale: array(font, b"FontMatrix").and_then(|matrix| number(matrix.first()?)).unwrap_or(0.001),
        }
    }

    pub(super) fn text(&self, codes: &[u8]) -> Option<String> {
        let decode = |codes: &[u8]| self.encoding.as_ref()?.bytes_to_string(codes).ok();
        let ligature = |code: u8| TEX_LIGATURES.get(usize::from(code.wrapping_sub(11)));
        // Alone, such a code is a symbol, as the bullet is.
        if self.code_bytes > 1 || codes.len() == 1 || codes.iter().all(|&code| ligature(code).is_none()) {
            return decode(codes);
        }
        let letter = |&code: &u8| match (decode(&[code])?, ligature(code)) {
            (text, Some(ligature)) if text.is_empty() => Some((*ligature).to_owned()),
            (text, _) => Some(text),
        };
        codes.iter().map(letter).collect()
    }

    /// The width of each code in ems, and whether it is the one that word spacing applies to.
    pub(super) fn widths(&self, codes: &[u8]) -> impl Iterator<Item = (f32, bool)> {
        let default = self.default_width.unwrap_or(if codes.len() == 1 { WIDEST_LETTER } else { NARROWEST_LETTER });
        codes.chunks(self.code_bytes).map(move |bytes| {
            let code = bytes.iter().fold(0, |code, &byte| code << 8 | u32::from(byte));
            let run = self.widths.range(..=code).next_back().filter(|(_, (last, _))| code <= *last);
            (run.map_or(default, |(_, (_, width))| *width) * self.scale, bytes == b" ")
        })
    }
}
