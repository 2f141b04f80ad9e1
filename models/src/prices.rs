//! List prices of common hosted models, from the table that `prices/generate.py` writes.

use regex::Regex;
use reqwest::Url;

const TABLE: &str = include_str!("../prices/prices.tsv");

/// Prices are in US dollars a million tokens. Where one depends on the hour or the prompt's length, it is the highest.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct KnownModel {
    pub input: f64,
    pub output: f64,
    pub cache_read: f64,
    pub cache_write: f64,
    pub context_tokens: Option<u64>,
}

/// A model is known only at its provider's own host: a gateway or a local server may charge anything.
/// This searches the table, so keep the answer.
pub fn known_model(base_url: &str, model: &str) -> Option<KnownModel> {
    let url = Url::parse(base_url).ok()?;
    // Gemini lists its models with this prefix, and takes them either way.
    let name = model.strip_prefix("models/").unwrap_or(model).to_lowercase();
    let [.., context, input, output, cache_read, cache_write] = rows().find(|[host, names, pattern, ..]| {
        let fits_pattern = || !pattern.is_empty() && Regex::new(pattern).is_ok_and(|pattern| pattern.is_match(&name));
        url.host_str() == Some(host) && (names.split_terminator(',').any(|known| known == name) || fits_pattern())
    })?;
    Some(KnownModel {
        input: input.parse().ok()?,
        output: output.parse().ok()?,
        cache_read: cache_read.parse().ok()?,
        cache_write: cache_write.parse().ok()?,
        context_tokens: context.parse().ok(),
    })
}

fn rows() -> impl Iterator<Item = [&'static str; 8]> {
    TABLE.lines().filter_map(|line| line.split('\t').collect::<Vec<_>>().try_into().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    const OPENAI: &str = "https://api.openai.com/v1";

    #[test]
    fn every_row_is_usable_and_no_price_is_zero() {
        assert_eq!(rows().count(), TABLE.lines().filter(|line| !line.starts_with('#')).count());
        for [_, _, pattern, _, prices @ ..] in rows() {
            Regex::new(pattern).unwrap();
            assert!(prices == [""; 4] || prices.iter().all(|price| price.parse::<f64>().unwrap() > 0.0));
        }
    }

    #[test]
    fn a_model_is_found_by_name_or_snapshot() {
        let mini = KnownModel {
            input: 0.15,
            output: 0.6,
            cache_read: 0.075,
            cache_write: 0.15,
            context_tokens: Some(128_000),
        };
        assert_eq!(known_model(OPENAI, "gpt-4o-mini"), Some(mini));
        let haiku = known_model("https://api.anthropic.com", "claude-haiku-4-5-20251001").unwrap();
        assert_eq!((haiku.input, haiku.output, haiku.cache_read, haiku.cache_write), (1.0, 5.0, 0.1, 1.25));
    }

    #[test]
    fn the_highest_tier_and_the_dearest_hour_count() {
        let pro =
            known_model("https://generativelanguage.googleapis.com/v1beta/openai/", "models/gemini-3-pro-preview")
                .unwrap();
        assert_eq!((pro.input, pro.output), (4.0, 18.0));
        assert_eq!(known_model("https://api.deepseek.com", "deepseek-v4-pro").unwrap().output, 3.96);
    }

    #[test]
    fn an_unknown_price_is_none() {
        for (url, model) in [
            (OPENAI, "made-up"),
            (OPENAI, ""),
            (OPENAI, "whisper-1"),
            ("http://localhost:11434/v1", "gpt-4o-mini"),
            ("https://api.openai.com.example/v1", "gpt-4o-mini"),
            ("", "gpt-4o-mini"),
        ] {
            assert_eq!(known_model(url, model), None, "{url} {model}");
        }
    }
}
