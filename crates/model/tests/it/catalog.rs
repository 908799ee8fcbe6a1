//! The snapshot and the presets.

use agentcore_model::catalog::{self, Overrides};
use agentcore_model::scripted::{Reply, ScriptedServer};
use agentcore_model::{Client, Provider, SetupError, Usage, Usd, Variables, WireApi};
use serde_json::json;

use crate::support::*;

#[test]
fn every_line_of_the_snapshot_parses_and_is_found() {
    let lines =
        include_str!("../../src/catalog/models.tsv").lines().filter(|line| !line.starts_with('#'));
    assert_eq!(catalog::models().count(), lines.clone().count());
    for (model, line) in catalog::models().zip(lines) {
        assert_eq!(model.pricing.is_none(), line.contains("\t\t"), "{line}");
        Provider::named(&model.origin.provider).unwrap();
        assert_eq!(
            catalog::lookup(&model.origin.provider, &model.origin.model).as_ref(),
            Some(&model)
        );
    }
    assert!(catalog::source().contains("as of 20"));
}

#[test]
fn decorated_names_are_found_and_unknown_ones_are_not() {
    let price = |provider, model| catalog::lookup(provider, model).and_then(|info| info.pricing);
    let haiku = price("anthropic", "claude-haiku-4-5");
    assert!(haiku.is_some());
    assert_eq!(price("anthropic", "claude-haiku-4-5-20990101[1m]"), haiku);
    assert_eq!(price("google-vertex", "claude-haiku-4-5@20251001"), haiku);
    assert!(
        price(
            "amazon-bedrock",
            "arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-sonnet-4-6"
        )
        .is_some()
    );
    assert!(price("openai", "gpt-5.5-2099-01-01").is_some() && catalog::find("gpt-5.5").is_some());
    for unknown in [
        "",
        "claude",
        "claude-haiku-4-5-turbo",
        "你好你好你好你好",
        "claude-haiku-4-5\tanthropic-messages",
    ] {
        assert_eq!(catalog::lookup("anthropic", unknown), None, "{unknown}");
    }
    let on_a_plan = catalog::models().find(|model| model.origin.provider == "qwen-token-plan");
    assert_eq!(on_a_plan.unwrap().pricing, None, "a missing price is not zero");
}

#[test]
fn a_tier_reprices_the_whole_request_and_counts_cached_input() {
    let pricing =
        catalog::models().filter_map(|model| model.pricing).find(|p| p.tiers.len() == 1).unwrap();
    let tier = pricing.tiers[0];
    let at = Usage { input: 1, cache_read: tier.input_above - 1, output: 1000, cache_write: 0 };
    let above = Usage { input: 2, ..at };
    assert_eq!(
        [pricing.cost(&at), pricing.cost(&above)],
        [pricing.base.cost(&at), tier.price.cost(&above)]
    );
}

#[tokio::test]
async fn an_override_prices_a_reply() {
    let overrides: Overrides =
        serde_json::from_value(json!({"m": {"price": "9,9"}, "groq/m": {"price": "1,2"}})).unwrap();
    let server = ScriptedServer::start([Reply::text("a").tokens(1_000_000, 1_000_000)]);
    let builder =
        Client::builder("groq", "m").base_url(server.url()).api_key(KEY).overrides(&overrides);
    assert_eq!(
        builder.build().unwrap().complete(request()).await.unwrap().cost,
        Some(Usd::from_cents(300))
    );
    assert!(serde_json::from_value::<Overrides>(json!({"m": {"prize": "1,2"}})).is_err());
}

#[tokio::test]
async fn every_preset_completes_a_turn_on_each_of_its_apis() {
    assert!(
        Provider::all().len() == 42 && Provider::all().is_sorted_by_key(|provider| provider.id)
    );
    let server = ScriptedServer::start([Reply::text("hi").forever()]).require_key(KEY);
    for provider in Provider::all() {
        for &(api, _) in provider.endpoints {
            let variables =
                Variables::default().with(provider.key_variables[0], format!("{KEY}\n"));
            let builder = Client::builder(provider.id, "m")
                .api(api)
                .base_url(server.base_url(api))
                .variables(variables);
            assert_eq!(builder.build().unwrap().complete(request()).await.unwrap().text(), "hi");
            let seen = server.requests().pop().unwrap();
            let header = match (provider.id, api) {
                ("cloudflare-ai-gateway", _) => "cf-aig-authorization",
                ("github-copilot", _) => "authorization",
                (_, WireApi::Anthropic) => "x-api-key",
                (_, WireApi::AzureResponses) => "api-key",
                (_, WireApi::Gemini | WireApi::Vertex) => "x-goog-api-key",
                _ => "authorization",
            };
            let carriers: Vec<_> = seen
                .headers
                .iter()
                .filter(|(_, v)| v.to_str().unwrap().contains(KEY))
                .map(|(name, _)| name)
                .collect();
            assert_eq!(carriers, [header], "{}", provider.id);
        }
    }
}

#[test]
fn cloud_addresses_come_from_variables() {
    let directory = tempfile::tempdir().unwrap();
    let config = directory.path().join("config");
    std::fs::write(
        &config,
        "\u{feff}[default]\r\nregion=a\r\n\r\n[profile work]\r\nregion = eu-north-1\r\n",
    )
    .unwrap();
    let url = |provider: &str, model: &str, set: &[(&str, &str)]| {
        let variables =
            set.iter().fold(Variables::default(), |all, (name, value)| all.with(*name, *value));
        let provider = Provider::named(provider).unwrap();
        provider.base_url(provider.api_for(model), model, &variables)
    };
    let profile = [("AWS_PROFILE", "work"), ("AWS_CONFIG_FILE", config.to_str().unwrap())];
    assert_eq!(
        url("amazon-bedrock", "m", &profile).unwrap(),
        "https://bedrock-runtime.eu-north-1.amazonaws.com"
    );
    assert_eq!(
        url("amazon-bedrock", "arn:aws:bedrock:ap-south-1:1:x/y", &profile).unwrap(),
        "https://bedrock-runtime.ap-south-1.amazonaws.com"
    );
    assert_eq!(
        url("amazon-bedrock", "arn:aws:bedrock:example.com/:1:x", &[]),
        Err(SetupError::Variable("AWS_REGION"))
    );
    assert_eq!(
        url(
            "google-vertex",
            "m",
            &[("GOOGLE_CLOUD_PROJECT", "p"), ("GOOGLE_CLOUD_LOCATION", "global")]
        )
        .unwrap(),
        "https://aiplatform.googleapis.com/v1/projects/p/locations/global/publishers/google"
    );
    let copilot = |host: &str| {
        url(
            "github-copilot",
            "m",
            &[("GITHUB_COPILOT_TOKEN", &format!("tid=1;proxy-ep={host};exp=2"))],
        )
    };
    assert_eq!(
        copilot("proxy.business.githubcopilot.com").unwrap(),
        "https://api.business.githubcopilot.com"
    );
    assert_eq!(
        copilot("proxy.x.invalid/.githubcopilot.com").unwrap(),
        "https://api.individual.githubcopilot.com"
    );
    let bare = [("AZURE_OPENAI_BASE_URL", "https://r.openai.azure.com/")];
    assert_eq!(
        url("azure-openai-responses", "m", &bare).unwrap(),
        "https://r.openai.azure.com/openai/v1"
    );
}

#[test]
fn a_bad_setup_names_its_cause_and_remedy() {
    let keyed = |provider, model| Client::builder(provider, model).api_key(KEY);
    for (builder, cause, remedy) in [
        (keyed("antropic", "m"), "no provider named", "anthropic"),
        (keyed("groq", "m").api(WireApi::Gemini), "does not serve", "use openai-completions"),
        (keyed("groq", " "), "is empty", ""),
        (keyed("groq", "m").base_url("ftp://host"), "not an http", "https://"),
        (keyed("groq", "m").base_url("https://me:secret@host"), "password", "https://"),
        (keyed("groq", "m").header("x", "secret\r\nmore"), "header \"x\"", ""),
        (keyed("cloudflare-workers-ai", "m"), "CLOUDFLARE_ACCOUNT_ID", "set CLOUDFLARE_ACCOUNT_ID"),
        (Client::builder("groq", "m"), "no credential", "set GROQ_API_KEY"),
    ] {
        let error = builder.build().unwrap_err();
        assert!(
            error.to_string().contains(cause) && !format!("{error:?}").contains("secret"),
            "{error}"
        );
        assert!(error.remedy().unwrap_or_default().contains(remedy), "{error}");
    }
}
