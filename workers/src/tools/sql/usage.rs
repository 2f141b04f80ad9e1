//! What a query does with each name in it, judged by the tokens around the name.
//!
//! SQLite turns text into 0 in arithmetic and ranks it above every number, with no hook to object. This is how such
//! a query is caught before it runs. It plays no part in keeping queries read-only.

use std::collections::HashSet;

const ARITHMETIC: [&str; 5] = ["+", "-", "*", "/", "%"];
const RANKING: [&str; 5] = ["<", ">", "<=", ">=", "between"];
const EQUALITY: [&str; 4] = ["=", "==", "!=", "<>"];
const CLAUSES: [&str; 11] =
    ["select", "from", "where", "group", "having", "order", "limit", "union", "except", "intersect", "on"];
const MATH: [&str; 12] =
    ["round", "abs", "ceil", "ceiling", "floor", "trunc", "sign", "sqrt", "pow", "power", "ln", "log"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Usage {
    /// Shown, counted, grouped by, matched or cast to text: right for any value.
    Plain,
    Sorted,
    /// The whole argument of `sum`, `total` or `avg`.
    Summed,
    /// Surely taken as a number.
    Arithmetic,
    Other,
}

struct Token {
    /// In lower case, without quotes. A string is just `'`, and a number is just `0`.
    text: String,
    is_quoted: bool,
}

pub(super) struct Query(Vec<Token>);

impl Query {
    pub(super) fn new(mut sql: &str) -> Self {
        let mut tokens = Vec::new();
        while let Some(first) = sql.chars().next() {
            let through = |from: usize, end: &str| sql[from..].find(end).map_or(sql.len(), |at| from + at + end.len());
            let is_word = |letter: char| letter.is_ascii_alphanumeric() || letter == '_' || !letter.is_ascii();
            let pair = ["->>", "->", "||", "<=", ">=", "==", "!=", "<>"].into_iter().find(|pair| sql.starts_with(pair));
            let length = match first {
                '-' if sql.starts_with("--") => through(2, "\n"),
                '/' if sql.starts_with("/*") => through(2, "*/"),
                '\'' | '"' | '`' => through(1, &sql[..1]),
                '[' => through(1, "]"),
                '0'..='9' => sql.find(|letter| !is_word(letter) && letter != '.').unwrap_or(sql.len()),
                _ if is_word(first) => sql.find(|letter| !is_word(letter)).unwrap_or(sql.len()),
                _ => pair.map_or(1, str::len),
            };
            let (written, rest) = sql.split_at(length);
            sql = rest;
            let text = match first {
                _ if first.is_ascii_whitespace() || written.starts_with("--") || written.starts_with("/*") => continue,
                '\'' => "'",
                '0'..='9' => "0",
                _ => written.trim_matches(['"', '`', '[', ']']),
            };
            tokens.push(Token { text: text.to_ascii_lowercase(), is_quoted: matches!(first, '"' | '`' | '[') });
        }
        Self(tokens)
    }

    pub(super) fn has_several_statements(&self) -> bool {
        (0..self.0.len()).skip_while(|&at| self.bare(at) != ";").any(|at| self.bare(at) != ";")
    }

    pub(super) fn has_word(&self, word: &str) -> bool {
        self.0.iter().any(|token| token.text == word)
    }

    /// Each name, in lower case, with each way in which it is used.
    pub(super) fn usages(&self) -> HashSet<(&str, Usage)> {
        let mut usages = HashSet::new();
        // For each open bracket: the clause that it has reached, or else the word before it.
        let mut scopes = vec![""];
        for (at, token) in self.0.iter().enumerate() {
            match (self.bare(at), scopes.last_mut()) {
                ("(", _) => scopes.push(self.bare(at.wrapping_sub(1))),
                // A column may be called `end`.
                ("case", _) => scopes.push("case"),
                (")", _) | ("end", Some(&mut "case")) => drop(scopes.pop()),
                (clause, Some(scope)) if CLAUSES.contains(&clause) => *scope = clause,
                (_, Some(scope)) if !matches!(self.bare(at + 1), "(" | ".") => {
                    usages.insert((token.text.as_str(), self.usage(at, scope)));
                }
                _ => {}
            }
        }
        usages
    }

    /// The token as a keyword or an operator. Past either end it is `;`.
    fn bare(&self, at: usize) -> &str {
        self.0.get(at).map_or(";", |token| if token.is_quoted { "" } else { &token.text })
    }

    fn usage(&self, at: usize, scope: &str) -> Usage {
        let mut start = at;
        while start >= 2 && self.bare(start - 1) == "." {
            start -= 2;
        }
        let (before, after) = (self.bare(start.wrapping_sub(1)), self.bare(at + 1));
        let (two_before, two_after) = (self.bare(start.wrapping_sub(2)), self.bare(at + 2));
        let is_argument = matches!(before, "(" | "distinct") && after == ")";
        let is_list_item = matches!(before, "select" | "distinct" | "by" | ",")
            && (matches!(after, "," | ")" | ";" | "asc" | "desc") || CLAUSES.contains(&after));
        let cast_to = (scope == "cast" && before == "(" && after == "as").then_some(two_after);

        if ARITHMETIC.contains(&before)
            || ARITHMETIC.contains(&after)
            || (RANKING.contains(&after) && matches!(two_after, "0" | "-"))
            || (RANKING.contains(&before) && two_before == "0")
            || (MATH.contains(&scope) && before == "(" && matches!(after, ")" | ","))
            || matches!(cast_to, Some("real" | "float" | "double" | "numeric" | "decimal" | "integer" | "int"))
        {
            Usage::Arithmetic
        } else if is_argument && matches!(scope, "sum" | "total" | "avg") {
            Usage::Summed
        } else if is_list_item && scope == "order" {
            Usage::Sorted
        } else if (is_list_item && matches!(scope, "select" | "group"))
            || (is_argument && matches!(scope, "count" | "typeof" | "group_concat" | "using"))
            || cast_to == Some("text")
            || matches!(before, "as" | "from" | "join" | "||")
            || matches!(after, "is" | "in" | "like" | "glob" | "||")
            || (after == "not" && two_after != "between")
            || EQUALITY.contains(&before)
            || EQUALITY.contains(&after)
        {
            Usage::Plain
        } else {
            Usage::Other
        }
    }
}
