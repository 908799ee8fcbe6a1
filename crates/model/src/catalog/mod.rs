//! Prices and limits of known models, from a dated snapshot of open data.
//!
//! The snapshot is sorted text that is searched in place: a lookup parses one line.
//!
//! | Column | Holds |
//! |---|---|
//! | 1, 2 | provider and model |
//! | 3 | wire API |
//! | 4, 5 | context window and output limit |
//! | 6 | `IN,OUT,READ,WRITE`, then `ABOVE:IN,OUT,READ,WRITE` for each tier; empty if unknown |
//! | 7 | abilities and quirks, as words |

use std::cmp::Ordering;
use std::collections::BTreeMap;

use agentcore_types::Price;
use serde::{Deserialize, Deserializer};

use crate::{ModelInfo, Pricing, Quirk, Tier};

const SNAPSHOT: &str = include_str!("models.tsv");

/// The providers that [`find`] tries, in order: those that sell their own models, and Bedrock.
const MAKERS: &[&str] = &[
    "anthropic",
    "openai",
    "google",
    "amazon-bedrock",
    "mistral",
    "xai",
    "deepseek",
    "moonshotai",
    "zai",
    "minimax",
    "meta",
    "xiaomi",
];

/// Where the snapshot came from, and its date.
pub fn source() -> &'static str {
    SNAPSHOT.lines().next().unwrap_or_default().trim_start_matches("# ")
}

/// What is known of `model` at `provider`.
///
/// A name that is not listed is tried again without its decoration: an ARN's or a resource's
/// path, a date, a Vertex version or a suffix such as `[1m]`.
pub fn lookup(provider: &str, model: &str) -> Option<ModelInfo> {
    let listed_under = match provider {
        "google-vertex" if model.contains("claude") => "anthropic",
        other => other,
    };
    let bare = match model.starts_with("arn:") || model.contains("models/") {
        true => model.rsplit('/').next()?,
        false => model,
    };
    let bare = bare.split(['[', '@']).next()?;
    let row = [model, bare, undated(bare)].into_iter().find_map(|name| row(listed_under, name))?;
    parse(ModelInfo::new(provider, model), row)
}

/// What is known of `model` at its maker, for when the provider is not known.
pub fn find(model: &str) -> Option<ModelInfo> {
    MAKERS.iter().find_map(|maker| lookup(maker, model))
}

/// Every listed model, by provider and then by name.
pub fn models() -> impl Iterator<Item = ModelInfo> {
    SNAPSHOT.lines().filter(|line| !line.starts_with('#')).filter_map(|line| {
        let (provider, rest) = line.split_once('\t')?;
        let (model, row) = rest.split_once('\t')?;
        parse(ModelInfo::new(provider, model), row)
    })
}

fn undated(model: &str) -> &str {
    let stripped = ["-00000000", "-0000-00-00"].into_iter().find_map(|shape| {
        let (name, date) = model.split_at_checked(model.len().checked_sub(shape.len())?)?;
        date.bytes()
            .map(|b| if b.is_ascii_digit() { b'0' } else { b })
            .eq(shape.bytes())
            .then_some(name)
    });
    stripped.unwrap_or(model)
}

/// The columns after the model's name. The comment lines at the top sort before every provider.
fn row(provider: &str, model: &str) -> Option<&'static str> {
    if model.contains('\t') {
        return None;
    }
    let key = format!("{provider}\t{model}\t");
    let mut lines = SNAPSHOT;
    while !lines.is_empty() {
        let start =
            lines[..lines.floor_char_boundary(lines.len() / 2)].rfind('\n').map_or(0, |at| at + 1);
        let (line, after) = lines[start..].split_once('\n')?;
        if let Some(row) = line.strip_prefix(&key) {
            return Some(row);
        }
        lines = if line.cmp(&key) == Ordering::Less { after } else { &lines[..start] };
    }
    None
}

fn parse(mut info: ModelInfo, row: &str) -> Option<ModelInfo> {
    let mut columns = row.split('\t');
    info.origin.api = columns.next()?.parse().ok();
    info.context_window = columns.next()?.parse().ok();
    info.max_output_tokens = columns.next()?.parse().ok();
    info.pricing = parse_pricing(columns.next()?);
    (info.images, info.reasoning) = (Some(false), Some(false));
    for word in columns.next()?.split_whitespace() {
        match (word, word.strip_prefix("not-")) {
            ("images", _) => info.images = Some(true),
            ("reasoning", _) => info.reasoning = Some(true),
            (_, Some(effort)) => info.quirks = info.quirks.without_effort(effort.parse().ok()?),
            _ => info.quirks = info.quirks.with(Quirk::from_word(word)?),
        }
    }
    Some(info)
}

fn parse_pricing(column: &str) -> Option<Pricing> {
    let mut prices = column.split_whitespace();
    let base = prices.next()?.parse().ok()?;
    let tiers = prices.map(|tier| {
        let (above, price) = tier.split_once(':')?;
        Some(Tier { input_above: above.parse().ok()?, price: price.parse().ok()? })
    });
    Some(Pricing { base, tiers: tiers.collect::<Option<_>>()? })
}

/// A user's corrections and additions to the snapshot, keyed by `PROVIDER/MODEL` or by `MODEL`.
///
/// It deserialises from a map, such as this TOML:
///
/// ```toml
/// ["openai/my-fine-tune"]
/// price = "3,12,1.5,3"
/// context_window = 128000
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(transparent)]
pub struct Overrides(pub BTreeMap<String, Override>);

/// What to replace of one model's entry.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Override {
    /// The price, which replaces every tier too.
    #[serde(deserialize_with = "price_from_text")]
    pub price: Option<Price>,
    /// The context window in tokens.
    pub context_window: Option<u32>,
    /// The most tokens in a reply.
    pub max_output_tokens: Option<u32>,
}

fn price_from_text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Price>, D::Error> {
    String::deserialize(deserializer)?.parse().map(Some).map_err(serde::de::Error::custom)
}

impl Overrides {
    /// [`lookup`] with these overrides applied. A model that is in neither has nothing known.
    pub fn lookup(&self, provider: &str, model: &str) -> ModelInfo {
        self.apply(lookup(provider, model).unwrap_or_else(|| ModelInfo::new(provider, model)))
    }

    /// `info` with the entries for it applied, the one that names the provider last.
    pub fn apply(&self, mut info: ModelInfo) -> ModelInfo {
        let keys =
            [info.origin.model.clone(), format!("{}/{}", info.origin.provider, info.origin.model)];
        for entry in keys.iter().filter_map(|key| self.0.get(key)) {
            info.pricing = entry.price.map(Pricing::from).or(info.pricing);
            info.context_window = entry.context_window.or(info.context_window);
            info.max_output_tokens = entry.max_output_tokens.or(info.max_output_tokens);
        }
        info
    }
}
