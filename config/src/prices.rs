//! List prices of common hosted models, from the table that `prices/generate.py` writes.

use muster_agent::definitions::Price;
use regex::Regex;
use url::Url;

const TABLE: &str = include_str!("../prices/prices.tsv");

/// Where a price depends on the hour or the prompt's length, it is the highest.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct KnownModel {
    pub(crate) price: Price,
    pub(crate) context_tokens: Option<u64>,
}

/// A model is known only at its provider's own host: a gateway or a local server may charge anything.
pub(crate) fn known_model(url: &Url, model: &str) -> Option<KnownModel> {
    // Gemini lists its models with this prefix, and takes them either way.
    let name = model.strip_prefix("models/").unwrap_or(model).to_lowercase();
    let [.., context, input, output, cache_read, cache_write] = rows().find(|[host, names, pattern, ..]| {
        let fits_pattern = || !pattern.is_empty() && Regex::new(pattern).is_ok_and(|pattern| pattern.is_match(&name));
        url.host_str() == Some(host) && (names.split_terminator(',').any(|known| known == name) || fits_pattern())
    })?;
    let [input, output, cache_read, cache_write] = [input, output, cache_read, cache_write].map(|usd| usd.parse().ok());
    let price = Price { input: input?, output: output?, cache_read: cache_read?, cache_write: cache_write? };
    Some(KnownModel { price, context_tokens: context.parse().ok() })
}

fn rows() -> impl Iterator<Item = [&'static str; 8]> {
    TABLE.lines().filter_map(|line| line.split('\t').collect::<Vec<_>>().try_into().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    const OPENAI: &str = "https://api.openai.com/v1";

    fn known_model(url: &str, model: &str) -> Option<KnownModel> {
        super::known_model(&url.parse().unwrap(), model)
    }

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
        let price = Price { input: 0.15, output: 0.6, cache_read: 0.075, cache_write: 0.15 };
        let mini = KnownModel { price, context_tokens: Some(128_000) };
        assert_eq!(known_model(OPENAI, "gpt-4o-mini"), Some(mini));
        let haiku = known_model("https://api.anthropic.com", "claude-haiku-4-5-20251001").unwrap().price;
        assert_eq!((haiku.input, haiku.output, haiku.cache_read, haiku.cache_write), (1.0, 5.0, 0.1, 1.25));
    }

    #[test]
    fn the_highest_tier_and_the_dearest_hour_count() {
        let pro =
            known_model("https://generativelanguage.googleapis.com/v1beta/openai/", "models/gemini-3-pro-preview")
                .unwrap();
        assert_eq!((pro.price.input, pro.price.output), (4.0, 18.0));
        assert_eq!(known_model("https://api.deepseek.com", "deepseek-v4-pro").unwrap().price.output, 3.96);
    }

    #[test]
    fn an_unknown_price_is_none() {
        for (url, model) in [
            (OPENAI, "made-up"),
            (OPENAI, ""),
            (OPENAI, "whisper-1"),
            ("http://localhost:11434/v1", "gpt-4o-mini"),
            ("https://api.openai.com.example/v1", "gpt-4o-mini"),
        ] {
            assert_eq!(known_model(url, model), None, "{url} {model}");
        }
    }
}
