//! Numbers as people and spreadsheets write them: `$1,234.50`, `1.234,50 €`, `(12.00)`, `12-`.

/// Each way to write a currency, and the currency. Longer ones come before those that they contain.
const CURRENCIES: [(&str, &str); 17] = [
    ("US$", "$"),
    ("R$", "R$"),
    ("$", "$"),
    ("USD", "$"),
    ("€", "€"),
    ("EUR", "€"),
    ("£", "£"),
    ("GBP", "£"),
    ("¥", "¥"),
    ("JPY", "¥"),
    ("₹", "₹"),
    ("INR", "₹"),
    ("CHF", "CHF"),
    ("CAD", "CAD"),
    ("AUD", "AUD"),
    ("zł", "zł"),
    ("kr", "kr"),
];
const SPACERS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mark {
    Point,
    Comma,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Number {
    Whole(i64),
    Real(f64),
}

impl Number {
    pub(super) fn as_f64(self) -> f64 {
        match self {
            Self::Whole(whole) => whole as f64,
            Self::Real(real) => real,
        }
    }
}

/// What a cell is worth under each decimal mark. At least one of the two is set.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Amount {
    pub(super) with_point: Option<Number>,
    pub(super) with_comma: Option<Number>,
    pub(super) currency: Option<&'static str>,
}

impl Amount {
    pub(super) fn with(self, mark: Mark) -> Option<Number> {
        if mark == Mark::Point { self.with_point } else { self.with_comma }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Reading {
    /// Empty, or `N/A`.
    Blank,
    /// Such as `-` or `NA`: a gap among numbers, but a value among words.
    Gap,
    Amount(Amount),
    /// Digits that a number would not keep, such as `007`.
    Id,
    Text,
}

pub(super) fn is_blank(cell: &str) -> bool {
    cell.is_empty() || cell.eq_ignore_ascii_case("n/a")
}

pub(super) fn read(cell: &str) -> Reading {
    if is_blank(cell) {
        return Reading::Blank;
    }
    if !cell.bytes().any(|byte| byte.is_ascii_digit()) {
        let gaps = ["-", "--", "–", "—", "na", "n.a.", "#n/a", "nan", "null", "none", "\\n"];
        return if gaps.iter().any(|gap| gap.eq_ignore_ascii_case(cell)) { Reading::Gap } else { Reading::Text };
    }
    let Some((digits, negative, currency)) = undress(cell) else { return Reading::Text };
    if digits.bytes().all(|byte| byte.is_ascii_digit()) {
        let is_phone = cell.starts_with('+') && digits.len() > 8;
        return match digits.parse::<i64>() {
            Ok(whole) if !is_phone && (digits.len() == 1 || !digits.starts_with('0')) => {
                let number = Some(Number::Whole(if negative { -whole } else { whole }));
                Reading::Amount(Amount { with_point: number, with_comma: number, currency })
            }
            _ => Reading::Id,
        };
    }
    if digits.parse::<std::net::Ipv4Addr>().is_ok() {
        return Reading::Text;
    }
    let with_point = value(digits, negative, '.', ',');
    // `$1,234` is not a dollar and a bit.
    let is_dollars = matches!(currency, Some("$" | "£")) && matches!(with_point, Some(Number::Whole(_)));
    let with_comma = value(digits, negative, ',', '.').filter(|_| !is_dollars || !digits.contains(','));
    match with_point.or(with_comma) {
        Some(_) => Reading::Amount(Amount { with_point, with_comma, currency }),
        None => Reading::Text,
    }
}

/// Takes off one sign and one currency, in any order, and gives what is left, whether it is negative, and the currency.
fn undress(cell: &str) -> Option<(&str, bool, Option<&'static str>)> {
    const MINUS: [char; 3] = ['-', '−', '–'];
    let is_edge = |letter: char| letter.is_ascii_digit() || letter == '.' || letter == ',';
    let (mut rest, mut negative, mut currency) = (cell, None, None);
    while !(rest.starts_with(is_edge) && rest.ends_with(is_edge)) {
        let minus = rest.strip_prefix('(').and_then(|inside| inside.strip_suffix(')'));
        let minus = minus.or_else(|| rest.strip_prefix(MINUS)).or_else(|| rest.strip_suffix(MINUS));
        let sign = minus.map(|inner| (inner, true)).or_else(|| Some((rest.strip_prefix('+')?, false)));
        rest = match sign {
            Some((inner, is_minus)) => negative.replace(is_minus).is_none().then_some(inner)?,
            None => {
                let (inner, name) = CURRENCIES.iter().find_map(|&(written, name)| {
                    Some((rest.strip_prefix(written).or_else(|| rest.strip_suffix(written))?, name))
                })?;
                // `EUR-12` is a ticket.
                let is_key = rest.starts_with(char::is_alphabetic) && !rest.contains('$') && inner.starts_with('-');
                (currency.replace(name).is_none() && !is_key).then_some(inner)?
            }
        }
        .trim();
    }
    Some((rest, negative == Some(true), currency))
}

fn value(digits: &str, negative: bool, mark: char, grouping: char) -> Option<Number> {
    let (mantissa, exponent) = digits.split_at(digits.find(['e', 'E']).unwrap_or(digits.len()));
    let (whole, fraction) = mantissa.split_once(mark).map_or((mantissa, None), |(whole, rest)| (whole, Some(rest)));
    let fraction_is_digits = fraction.is_none_or(|fraction| fraction.bytes().all(|byte| byte.is_ascii_digit()));
    if !fraction_is_digits || !is_whole_part(whole, grouping) {
        return None;
    }
    let mut plain = String::with_capacity(digits.len() + 1);
    plain.extend(negative.then_some('-'));
    plain.extend(whole.chars().filter(char::is_ascii_digit));
    if fraction.is_none() && exponent.is_empty() {
        return plain.parse().ok().map(Number::Whole);
    }
    plain.extend([".", fraction.unwrap_or_default(), exponent]);
    plain.parse().ok().filter(|real: &f64| real.is_finite()).map(Number::Real)
}

/// Plain digits, or groups of three (or of two and then three, as in India) with one kind of separator.
fn is_whole_part(whole: &str, grouping: char) -> bool {
    let Some(separator) = whole.chars().find(|letter| !letter.is_ascii_digit()) else { return true };
    let has = |sizes: std::ops::RangeInclusive<usize>, group: &str| {
        sizes.contains(&group.len()) && group.bytes().all(|byte| byte.is_ascii_digit())
    };
    let mut groups = whole.split(separator);
    (separator == grouping || SPACERS.contains(&separator))
        && groups.next().is_some_and(|first| has(1..=3, first) && !first.starts_with('0'))
        && groups.next_back().is_some_and(|last| has(3..=3, last))
        && groups.all(|middle| has(if separator == ',' { 2..=3 } else { 3..=3 }, middle))
}
