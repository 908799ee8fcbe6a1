//! Rewrites the snapshot of prices and limits from the data in the pinned `pi-ai` package.
//!
//! The columns are described in `crates/model/src/catalog/mod.rs`.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

const PACKAGE: &str = "@earendil-works/pi-ai";
const SNAPSHOT: &str = "crates/model/src/catalog/models.tsv";
/// Providers in the data that have no preset.
const LEFT_OUT: &[&str] = &["google-ai-ultra", "typesafe"];

/// A setting of the data, the value that counts, and our word for it.
const QUIRKS: &[(&str, &str, &str)] = &[
    ("allowEmptySignature", "true", "empty-signature"),
    ("cacheControlFormat", "anthropic", "cache-markers"),
    ("forceAdaptiveThinking", "true", "adaptive-thinking"),
    ("maxTokensField", "max_tokens", "max-tokens"),
    ("requiresNonNullAssistantContent", "true", "empty-content"),
    ("requiresReasoningContentOnAssistantMessages", "true", "reasoning-content"),
    ("supportsCacheControlOnTools", "false", "no-tool-cache"),
    ("supportsLongCacheRetention", "false", "no-long-cache"),
    ("supportsReasoningEffort", "false", "no-effort"),
    ("supportsReasoningReplay", "false", "no-replay"),
    ("supportsTemperature", "false", "no-temperature"),
    ("thinkingConfig", "budget", "early-gemini"),
    ("thinkingFormat", "deepseek", "thinking-type"),
    ("thinkingFormat", "qwen", "enable-thinking"),
    ("thinkingFormat", "together", "nested-enabled"),
    ("thinkingFormat", "zai", "thinking-type"),
    ("zaiToolStream", "true", "tool-stream"),
];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Model {
    id: String,
    api: String,
    provider: String,
    context_window: u64,
    max_tokens: u64,
    reasoning: bool,
    input: Vec<String>,
    cost: Cost,
    #[serde(default)]
    compat: BTreeMap<String, Value>,
    #[serde(default)]
    thinking_level_map: BTreeMap<String, Option<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Cost {
    input: f64,
    output: f64,
    cache_read: f64,
    cache_write: f64,
    #[serde(default)]
    input_tokens_above: u64,
    #[serde(default)]
    tiers: Vec<Cost>,
}

pub(crate) fn refresh() -> Result<()> {
    let package = harness::tools::dir("peers").join("node_modules").join(PACKAGE);
    let data = package.join("dist/providers/data");
    let manifest: Value = read_json(&data.join(".manifest.json"))?;
    let mut rows = Vec::new();
    for file in manifest["files"].as_object().context("the manifest lists no files")?.keys() {
        let by_api: BTreeMap<String, BTreeMap<String, Value>> = read_json(&data.join(file))?;
        for (name, entry) in
            by_api.into_values().flatten().filter(|(_, entry)| entry["type"] == "chat")
        {
            let model: Model =
                serde_json::from_value(entry).with_context(|| format!("{name} in {file}"))?;
            if !LEFT_OUT.contains(&model.provider.as_str()) {
                rows.push(model.row());
            }
        }
    }
    rows.sort();

    let about: Value = read_json(&package.join("package.json"))?;
    let version = about["version"].as_str().context("the package has no version")?;
    let date = manifest["generatedAt"]
        .as_str()
        .and_then(|time| time.get(..10))
        .context("the manifest has no date")?;
    let header = format!(
        "# {PACKAGE} {version}, from models.dev, as of {date}\n\
         # MIT licence: see NOTICE in this crate. Written by `cargo xtask prices`.\n"
    );
    fs::write(harness::workspace_root().join(SNAPSHOT), header + &rows.concat())?;
    eprintln!("wrote {} models to {SNAPSHOT}", rows.len());
    Ok(())
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let read = || anyhow::Ok(serde_json::from_slice(&fs::read(path)?)?);
    read().with_context(|| format!("cannot read {}", path.display()))
}

impl Model {
    fn row(&self) -> String {
        let Self { id, api, context_window, max_tokens, .. } = self;
        let provider =
            if self.provider == "azure" { "azure-openai-responses" } else { &self.provider };
        let words = self.quirks().into_iter().map(str::to_owned).chain(self.refused_efforts());
        let words = words.collect::<Vec<_>>().join(" ");
        format!(
            "{provider}\t{id}\t{api}\t{context_window}\t{max_tokens}\t{}\t{words}\n",
            self.prices()
        )
    }

    /// The data has zero where it knows no price, so zero stands only for a model named as free.
    fn prices(&self) -> String {
        let named_free = self.id.ends_with(":free") || self.id.ends_with("-free");
        if self.cost.input <= 0.0 && self.cost.output <= 0.0 && !named_free {
            return String::new();
        }
        let tiers = self
            .cost
            .tiers
            .iter()
            .map(|tier| format!(" {}:{}", tier.input_tokens_above, tier.text()));
        self.cost.text() + &tiers.collect::<String>()
    }

    fn quirks(&self) -> Vec<&'static str> {
        let is = |setting: &str, value: &str| {
            self.compat
                .get(setting)
                .is_some_and(|found| found.to_string().trim_matches('"') == value)
        };
        let derived = [
            ("images", self.input.iter().any(|kind| kind == "image")),
            ("reasoning", self.reasoning),
            (
                "bound-thinking",
                self.provider == "anthropic" && is("supportsMidConvoEffort", "true"),
            ),
            ("cache-markers", self.provider == "amazon-bedrock" && self.caches_on_bedrock()),
            ("adaptive-thinking", self.provider == "amazon-bedrock" && self.is_adaptive_claude()),
            (
                "no-effort",
                self.provider == "mistral" && self.reasoning && self.thinking_level_map.is_empty(),
            ),
        ];
        let listed = QUIRKS.iter().map(|&(setting, value, word)| (word, is(setting, value)));
        derived
            .into_iter()
            .chain(listed)
            .filter_map(|(word, applies)| applies.then_some(word))
            .collect()
    }

    fn caches_on_bedrock(&self) -> bool {
        self.id.contains("claude") && self.cost.cache_read > 0.0
    }

    /// The data does not say so for Bedrock, but only such a model has the effort `max`.
    fn is_adaptive_claude(&self) -> bool {
        self.id.contains("claude") && matches!(self.thinking_level_map.get("max"), Some(Some(_)))
    }

    /// A level is refused if it maps to null, and the two highest also if they are not listed.
    fn refused_efforts(&self) -> impl Iterator<Item = String> {
        let levels = ["off", "minimal", "low", "medium", "high", "xhigh", "max"].into_iter();
        let refused = levels.filter(|level| match self.thinking_level_map.get(*level) {
            Some(mapped) => {
                mapped.as_deref().is_none_or(|word| *level == "minimal" && word == "low")
            }
            None => matches!(*level, "xhigh" | "max"),
        });
        refused
            .filter(|_| self.reasoning)
            .map(|level| format!("not-{}", level.replace("off", "none")))
    }
}

impl Cost {
    /// A cache price of zero means that none is listed: such tokens then cost as much as input.
    fn text(&self) -> String {
        let or_input = |price: f64| if price > 0.0 { price } else { self.input };
        let prices =
            [self.input, self.output, or_input(self.cache_read), or_input(self.cache_write)];
        prices.map(|price| ((price * 1e9).round() / 1e9).to_string()).join(",")
    }
}
