//! Keeps text from models and tools as text.

use std::borrow::Cow;
use std::fmt::Write;

use serde::Serialize;

/// It can move the cursor, start an escape sequence, or reorder what follows.
fn steers(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Prose has a use for some of these, but they make two different values look the same.
fn hides(letter: char) -> bool {
    matches!(letter, '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{180e}' | '\u{200b}'..='\u{200f}'
        | '\u{2028}' | '\u{2029}' | '\u{2060}'..='\u{206f}' | '\u{3164}' | '\u{feff}' | '\u{ffa0}'
        | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e01ef}')
}

/// The escapes are JSON's, so JSON keeps its meaning.
fn escape(text: &str, is_suspect: impl Fn(char) -> bool) -> String {
    let (mut escaped, mut letters) = (String::with_capacity(text.len()), text.chars().peekable());
    while let Some(letter) = letters.next() {
        let is_layout = matches!(letter, '\n' | '\t') || letter == '\r' && letters.peek() == Some(&'\n');
        if is_layout || !is_suspect(letter) {
            escaped.push(letter);
            continue;
        }
        for unit in letter.encode_utf16(&mut [0; 2]) {
            let _ = write!(escaped, "\\u{unit:04x}");
        }
    }
    escaped
}

pub(crate) fn harmless(text: &str) -> String {
    escape(text, steers)
}

/// Harmless, and with nothing invisible in it.
pub(crate) fn exact(text: &str) -> String {
    escape(text, |letter| steers(letter) || hides(letter))
}

/// On one line of at most `width` columns.
pub(crate) fn brief(text: &str, width: usize) -> String {
    let words: Vec<&str> = text.split_whitespace().collect();
    console::truncate_str(&exact(&words.join(" ")), width, "…").into_owned()
}

pub(crate) fn pretty(value: &impl Serialize) -> String {
    exact(&serde_json::to_string_pretty(value).unwrap_or_default())
}

/// Set off by a bar, so that it cannot pass for Muster's own words.
pub(crate) fn quoted(text: &str) -> String {
    text.lines().map(|line| format!("  │ {line}")).collect::<Vec<_>>().join("\n")
}

pub(crate) fn shell_word(word: &str) -> Cow<'_, str> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-./:,+@%".contains(&byte);
    if !word.is_empty() && word.bytes().all(is_plain) {
        return word.into();
    }
    format!("'{}'", word.replace('\'', r"'\''")).into()
}

/// Such as "1 turn" or "3 turns".
pub(crate) fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    fn awkward_texts() -> impl Iterator<Item = String> {
        let letters: Vec<char> =
            "a é漢'\"\\$`*~#;=\n\r\t\x1b[\x07\x7f\u{9b}\u{202e}\u{2067}\u{200b}\u{e0041}".chars().collect();
        let mut random = StdRng::seed_from_u64(1);
        (0..500).map(move |length| (0..length % 20).map(|_| letters[random.random_range(0..letters.len())]).collect())
    }

    #[test]
    fn nothing_that_steers_a_terminal_gets_through() {
        for text in awkward_texts() {
            assert!(!harmless(&text).replace("\r\n", "").replace(['\n', '\t'], "").contains(steers), "{text:?}");
            let line = brief(&text, 12);
            assert!(!line.contains(steers) && !line.contains(hides), "{text:?}");
            assert!(console::measure_text_width(&line) <= 12, "{text:?}");
        }
        assert_eq!(harmless("a\x1b[2J\rb\u{202e}"), r"a\u001b[2J\u000db\u202e");
    }

    #[test]
    fn ordinary_prose_is_untouched() {
        let prose = "a,b\r\n\tمرحبا\u{200f} 👩\u{200d}🔧\n";
        assert_eq!(harmless(prose), prose);
    }

    #[test]
    fn escaped_json_means_the_same() {
        for text in awkward_texts() {
            assert_eq!(serde_json::from_str::<String>(&pretty(&text)).unwrap(), text);
        }
    }

    #[test]
    fn a_shell_reads_quoted_words_back() {
        let words: Vec<String> = awkward_texts().collect();
        let script = words.iter().fold(r"printf '%s\0'".to_owned(), |script, word| script + " " + &shell_word(word));
        let printed = std::process::Command::new("sh").args(["-c", &script]).output().unwrap().stdout;
        assert_eq!(String::from_utf8(printed).unwrap().split_terminator('\0').collect::<Vec<_>>(), words);
    }
}
