use std::path::Path;

use agentcore_grants::Environment;
use agentcore_worker::{Config, Error};

fn load(text: &str, variables: &[(&str, &str)], settings: &[&str]) -> Result<Config, Error> {
    let file = tempfile::NamedTempFile::new().expect("a temporary file");
    std::fs::write(&file, text).expect("it is written");
    let settings: Vec<_> = settings.iter().map(ToString::to_string).collect();
    Config::load(Some(file.path()), &variables.iter().copied().collect(), &settings)
}

#[test]
fn the_sample_gives_its_budgets_and_paths_from_its_own_directory() {
    let file = harness::fixture("worker/team/worker.toml").canonicalize().unwrap();
    let config = Config::load(Some(&file), &Environment::new(), &[]).unwrap();
    let budgets = config.harness.profile();
    let figures = [
        budgets.prompt_tokens,
        budgets.compact_at_tokens,
        budgets.output_tokens,
        budgets.tool_output_bytes,
    ];
    assert_eq!(
        figures.map(|figure| figure.map(u64::from)),
        [Some(272_000), Some(217_600), None, Some(1 << 20)]
    );
    assert_eq!(config.socket(), Path::new("/var/lib/agentcore/acp.sock"));
    assert_eq!(config.team.unwrap().mcp.unwrap(), file.with_file_name("mcp.json"));
}

#[test]
fn settings_beat_variables_which_beat_the_file() {
    let file = "\u{feff}[harness]\r\nagent = 'codex'\r\nversion = '1.2.3'\r\nmodel = 'a'\r\n";
    let variables = [
        ("AGENTCORE_HARNESS_MODEL", "b"),
        ("AGENTCORE_HARNESS_OUTPUT_TOKENS", "99"),
        ("AGENTCORE_TEAM_NAME", "7"),
    ];
    let config = load(file, &variables, &["harness.model=4.5"]).unwrap();
    let harness = config.harness;
    assert_eq!((harness.model.unwrap(), harness.output_tokens.unwrap().get()), ("4.5".into(), 99));
    assert_eq!((harness.version.unwrap(), config.team.unwrap().name), ("1.2.3".into(), "7".into()));
    assert_eq!(load(file, &[], &["harness.agent=pi"]).unwrap().harness.version, None);
}

#[test]
fn a_wrong_setting_is_named() {
    for (text, cause) in [
        ("harness.modle = 'a'", "unknown field `modle`"),
        ("harness.version = 'next'", "neither exact"),
        ("harness.prompt_tokens = 17000", "more than 16384"),
        ("harness.tool_output_bytes = 0", "nonzero"),
        ("harness.compact_fraction = 0.5", "which is not set"),
        ("harness = { prompt_tokens = 100000, compact_fraction = nan }", "between 0 and 0.95"),
        ("harness = { prompt_tokens = 100000, output_tokens = 95000 }", "less than 95%"),
    ] {
        let error = load(text, &[], &[]).unwrap_err().to_string();
        assert!(error.contains(cause), "{text}: {error}");
    }
}
