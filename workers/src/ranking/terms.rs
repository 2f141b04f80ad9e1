//! Turns text into the terms that keyword search compares.

use icu_normalizer::{ComposingNormalizer, DecomposingNormalizer};
use rust_stemmers::{Algorithm, Stemmer};
use unicode_segmentation::UnicodeSegmentation;

/// English words that say nothing about a topic.
const FILLERS: [&str; 44] = [
    "a", "about", "an", "and", "are", "as", "at", "be", "by", "did", "do", "does", "for", "from", "had", "has", "have",
    "her", "his", "how", "i", "in", "is", "it", "me", "my", "of", "on", "or", "that", "the", "their", "they", "this",
    "to", "was", "were", "what", "when", "where", "which", "who", "with", "you",
];
const JOINERS: [char; 3] = ['.', '_', ':'];

pub(super) fn of(text: &str) -> Vec<String> {
    terms(text, &[])
}

/// Sorted, and each once. Fillers count only in a query that has nothing else.
pub(super) fn of_query(query: &str) -> Vec<String> {
    let mut terms = Some(terms(query, &FILLERS)).filter(|terms| !terms.is_empty()).unwrap_or_else(|| of(query));
    terms.sort_unstable();
    terms.dedup();
    terms
}

fn terms(text: &str, ignored: &[&str]) -> Vec<String> {
    let (text, stemmer) = (fold(text), Stemmer::create(Algorithm::English));
    let words = text.split(is_unspaced).flat_map(str::unicode_words).filter(|word| !ignored.contains(word));
    // The index would split a term at ASCII punctuation, as in `don't` and `1,000`.
    let whole = |word: &str| word.replace(|letter: char| letter.is_ascii() && !letter.is_ascii_alphanumeric(), "");
    let mut terms: Vec<String> = words.map(|word| whole(&stemmer.stem(word))).collect();
    // Where spaces do not part words, each pair of neighbours stands for one.
    for run in text.split(|letter| !is_unspaced(letter)).filter(|run| !run.is_empty()) {
        terms.extend(run.chars().filter(|letter| can_be_word(*letter)).map(String::from));
        terms.extend(run.chars().zip(run.chars().skip(1)).map(|(first, second)| format!("{first}{second}")));
    }
    terms
}

/// Without capitals, accents, soft hyphens, or variants such as full-width letters. The parts of `a.b` and `a_b` are words.
fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase().replace(JOINERS, " ");
    }
    let letters = DecomposingNormalizer::new_nfkd().normalize_iter(text.chars());
    let plain =
        letters.filter(|letter| !matches!(letter, '\u{ad}' | '\u{300}'..='\u{36f}')).flat_map(char::to_lowercase);
    let plain = plain.map(|letter| match letter {
        '’' => '\'',
        'ς' => 'σ',
        joiner if JOINERS.contains(&joiner) => ' ',
        other => other,
    });
    ComposingNormalizer::new_nfc().normalize_iter(plain).collect()
}

/// Han characters and Hangul syllables.
fn can_be_word(letter: char) -> bool {
    matches!(letter, '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7a3}' | '\u{20000}'..='\u{3ffff}')
}

/// Those, and Thai, Lao, Burmese, Khmer and kana.
fn is_unspaced(letter: char) -> bool {
    can_be_word(letter)
        || matches!(letter, '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{3041}'..='\u{30ff}')
}
