//! Follows the operators of a page, and puts spaces and line breaks where its strings are apart.

use std::collections::HashMap;
use std::rc::Rc;

use lopdf::content::Content;
use lopdf::{Dictionary, Document, Object, ObjectId};

use super::super::formats::MAX_BYTES;
use super::font::Font;

/// Bytes of operators in a whole document, each form counting as often as it is drawn.
const MAX_WORK: usize = 256 << 20;
/// What a page or a form costs at least. A font, and a byte of text, are priced so that they are limited too.
const STREAM_WORK: usize = 1 << 10;
const FONT_WORK: usize = 32 << 10;
const TEXT_WORK: usize = MAX_WORK / MAX_BYTES;
const MAX_FORM_DEPTH: usize = 16;
const MAX_SAVED_STATES: usize = 1024;
/// Distances in ems.
const WORD_GAP: f32 = 0.15;
const LINE_GAP: f32 = 0.6;
const PARAGRAPH_GAP: f32 = 1.7;

type Matrix = [f32; 6];
const IDENTITY: Matrix = [1.0, 0.0, 0.0, 1.0, 0.0, 0.0];

pub(super) struct Reader<'a> {
    document: &'a Document,
    fonts: HashMap<*const Dictionary, Rc<Font<'a>>>,
    work: usize,
    page: Page,
    /// Where the last string ended.
    pen: Option<(f32, f32)>,
}

#[derive(Default)]
pub(super) struct Page {
    pub(super) text: String,
    pub(super) has_images: bool,
    pub(super) is_damaged: bool,
}

#[derive(Clone, Default)]
struct State<'a> {
    transform: Matrix,
    font: Option<Rc<Font<'a>>>,
    size: f32,
    stretch: f32,
    letter_spacing: f32,
    word_spacing: f32,
    leading: f32,
}

impl<'a> Reader<'a> {
    pub(super) fn new(document: &'a Document) -> Self {
        Self { document, fonts: HashMap::new(), work: 0, page: Page::default(), pen: None }
    }

    pub(super) fn page(&mut self, id: ObjectId) -> Result<Page, String> {
        let document = self.document;
        let (own, inherited) = document.get_page_resources(id).unwrap_or_default();
        let inherited = inherited.into_iter().filter_map(|id| document.get_dictionary(id).ok());
        let resources: Vec<&Dictionary> = own.into_iter().chain(inherited).collect();
        let state = State { transform: IDENTITY, stretch: 1.0, ..State::default() };
        self.pen = None;
        self.run(document.get_page_content_with_limit(id, MAX_BYTES), &resources, state, 0)?;
        Ok(std::mem::take(&mut self.page))
    }

    fn spend(&mut self, work: usize) -> Result<(), String> {
        self.work += work;
        if self.work > MAX_WORK { Err("it unpacks to more than can be read".to_owned()) } else { Ok(()) }
    }

    fn run(
        &mut self,
        content: lopdf::Result<Vec<u8>>,
        resources: &[&'a Dictionary],
        mut state: State<'a>,
        depth: usize,
    ) -> Result<(), String> {
        self.page.is_damaged |= content.is_err();
        let is_too_large =
            matches!(content, Err(lopdf::Error::Decompress(lopdf::DecompressError::MemoryLimitExceeded { .. })));
        let content = content.unwrap_or_default();
        self.spend(STREAM_WORK + if is_too_large { MAX_BYTES } else { content.len() })?;
        let (mut saved, mut line, mut cursor) = (Vec::new(), IDENTITY, IDENTITY);
        for operation in Content::decode_iter(&content) {
            let Ok(operation) = operation.inspect_err(|_| self.page.is_damaged = true) else { break };
            let (operator, operands) = (operation.operator.as_str(), &operation.operands[..]);
            let number = |place: usize| operands.get(place).and_then(|number| number.as_float().ok()).unwrap_or(0.0);
            match operator {
                "q" if saved.len() < MAX_SAVED_STATES => saved.push(state.clone()),
                "Q" => state = saved.pop().unwrap_or(state),
                "cm" => state.transform = product(matrix(operands), state.transform),
                "Tc" => state.letter_spacing = number(0),
                "Tw" => state.word_spacing = number(0),
                "\"" => (state.word_spacing, state.letter_spacing) = (number(0), number(1)),
                "Tz" => state.stretch = number(0) / 100.0,
                "TL" => state.leading = number(0),
                "TD" => state.leading = -number(1),
                "Tf" => (state.font, state.size) = (self.font(resources, operands)?, number(1)),
                "BI" => self.page.has_images = true,
                "Do" => self.draw(resources, operands, &state, depth)?,
                _ => {}
            }
            let new_line = match operator {
                "BT" => Some(IDENTITY),
                "Tm" => Some(matrix(operands)),
                "Td" | "TD" => Some(moved(line, number(0), number(1))),
                "T*" | "'" | "\"" => Some(moved(line, 0.0, -state.leading)),
                _ => None,
            };
            if let Some(new_line) = new_line {
                (line, cursor) = (new_line, new_line);
            }
            let shown = match (operator, operands.last()) {
                ("TJ", Some(Object::Array(items))) => &items[..],
                ("Tj" | "'" | "\"", Some(string)) => std::slice::from_ref(string),
                _ => &[],
            };
            for item in shown {
                let advance = match item {
                    Object::String(codes, _) => self.show(codes, &state, cursor)?,
                    gap => -gap.as_float().unwrap_or(0.0) / 1000.0 * state.size * state.stretch,
                };
                cursor = moved(cursor, advance, 0.0);
            }
        }
        Ok(())
    }

    fn resource(&self, resources: &[&'a Dictionary], kind: &[u8], operands: &[Object]) -> Option<&'a Object> {
        let (document, name) = (self.document, operands.first()?.as_name().ok()?);
        resources
            .iter()
            .find_map(|all| all.get_deref(kind, document).ok()?.as_dict().ok()?.get_deref(name, document).ok())
    }

    fn font(&mut self, resources: &[&'a Dictionary], operands: &[Object]) -> Result<Option<Rc<Font<'a>>>, String> {
        let Some(Ok(font)) = self.resource(resources, b"Font", operands).map(Object::as_dict) else { return Ok(None) };
        let key = std::ptr::from_ref(font);
        if !self.fonts.contains_key(&key) {
            self.spend(FONT_WORK)?;
            self.fonts.insert(key, Rc::new(Font::new(self.document, font)));
        }
        Ok(self.fonts.get(&key).cloned())
    }

    fn draw(
        &mut self,
        resources: &[&'a Dictionary],
        operands: &[Object],
        state: &State<'a>,
        depth: usize,
    ) -> Result<(), String> {
        let Some(Ok(object)) = self.resource(resources, b"XObject", operands).map(Object::as_stream) else {
            return Ok(());
        };
        let entry = |key: &[u8]| object.dict.get_deref(key, self.document);
        if entry(b"Subtype").and_then(Object::as_name).ok() != Some(b"Form") {
            self.page.has_images = true;
            return Ok(());
        } else if depth == MAX_FORM_DEPTH {
            return Err("it is damaged: a form is drawn within itself".to_owned());
        }
        let own = entry(b"Resources").and_then(Object::as_dict).ok();
        let resources: Vec<&Dictionary> = own.into_iter().chain(resources.iter().copied()).collect();
        let placement = entry(b"Matrix").and_then(Object::as_array).map_or(IDENTITY, |numbers| matrix(numbers));
        let state = State { transform: product(placement, state.transform), ..state.clone() };
        self.run(object.get_plain_content_with_limit(MAX_BYTES), &resources, state, depth + 1)
    }

    /// Gives how far the string moves the cursor.
    fn show(&mut self, codes: &[u8], state: &State<'a>, cursor: Matrix) -> Result<f32, String> {
        let Some((font, text)) = state.font.as_ref().and_then(|font| Some((font, font.text(codes)?))) else {
            self.page.is_damaged |= !codes.is_empty();
            return Ok(0.0);
        };
        self.spend(text.len() * TEXT_WORK)?;
        let spaced = |(width, is_space): (f32, bool)| {
            width * state.size + state.letter_spacing + if is_space { state.word_spacing } else { 0.0 }
        };
        let advance = font.widths(codes).map(spaced).sum::<f32>() * state.stretch;
        let [a, b, c, d, x, y] = product(cursor, state.transform);
        if let Some((last_x, last_y)) = self.pen {
            // In ems, along the line and across it, however the page is turned.
            let (along, across) = (a.hypot(b), c.hypot(d));
            let gap = ((x - last_x) * a + (y - last_y) * b) / (along * along * state.size);
            let drop = ((y - last_y) * a - (x - last_x) * b) / (along * across * state.size);
            self.part(gap, drop.abs(), &text);
        }
        // Spacing after the last letter is a gap like any other.
        let end = advance - state.letter_spacing * state.stretch;
        self.pen = Some((x + end * a, y + end * b));
        self.page.text.extend(text.chars().map(|letter| if letter.is_control() { ' ' } else { letter }));
        Ok(advance)
    }

    fn part(&mut self, gap: f32, drop: f32, next: &str) {
        let text = &mut self.page.text;
        let is_broken_word = || {
            let goes_on = |word: &str| {
                [char::is_lowercase, char::is_uppercase]
                    .into_iter()
                    .any(|case| word.ends_with(case) && next.starts_with(case))
            };
            text.strip_suffix(['-', '\u{ad}']).is_some_and(goes_on)
        };
        if drop > PARAGRAPH_GAP {
            text.push_str("\n\n");
        } else if drop > LINE_GAP && is_broken_word() {
            text.pop();
        } else if drop > LINE_GAP {
            text.push('\n');
        } else if !(-1.0..=WORD_GAP).contains(&gap) && !text.ends_with(' ') && !next.starts_with(' ') {
            text.push(' ');
        }
    }
}

fn matrix(numbers: &[Object]) -> Matrix {
    std::array::from_fn(|at| numbers.get(at).and_then(|number| number.as_float().ok()).unwrap_or(IDENTITY[at]))
}

fn product([a, b, c, d, x, y]: Matrix, by: Matrix) -> Matrix {
    let [p, q, r, s, t, u] = by;
    [a * p + b * r, a * q + b * s, c * p + d * r, c * q + d * s, x * p + y * r + t, x * q + y * s + u]
}

fn moved(matrix: Matrix, x: f32, y: f32) -> Matrix {
    product([1.0, 0.0, 0.0, 1.0, x, y], matrix)
}
