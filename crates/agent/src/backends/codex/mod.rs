//! Codex, through its app-server protocol.

mod driver;
mod items;
mod launch;

use std::path::{Path, PathBuf};

use agentcore_model::WireApi;
use agentcore_types::Tool;

use crate::backend::{
    Account, Backend, Cloud, Descriptor, Driver, Feature, Installation, Launch, Login, LoginLookup,
    Renewal, SearchPath, TokenKind, ToolNames, Turn, Unsupported,
};

const SHELL: &str = "exec_command";
const PATCH: &str = "apply_patch";
const VIEW_IMAGE: &str = "view_image";
const WEB_SEARCH: &str = "web_search";

static DESCRIPTOR: Descriptor = Descriptor {
    name: "codex",
    title: "Codex",
    executable: "codex",
    install: "npm install -g @openai/codex",
    tested_versions: "~0.177.4",
    providers: &["openai"],
    key_variables: &[("CODEX_API_KEY", TokenKind::Key)],
    wire_apis: &[WireApi::Responses],
    tools: ToolNames {
        portable: &[
            (Tool::Read, &["read_file", VIEW_IMAGE]),
            (Tool::Search, &["list_directory", "search_files"]),
            (Tool::Edit, &[PATCH]),
            (Tool::Shell, &[SHELL, "write_stdin"]),
            (Tool::Web, &[WEB_SEARCH]),
        ],
        other: &[],
        served: &["read_file", "list_directory", "search_files"],
        removed: &["request_user_input", "request_user_input_async", "send_message_to_user_async"],
        inert: &["exec", "wait"],
    },
    features: &[Feature::Steer, Feature::Schema, Feature::Approvals, Feature::DefaultModel],
    project_code: &[],
    instruction_files: &["AGENTS.override.md", "AGENTS.md"],
};

const ACCOUNT: Account = Account {
    directory_variable: Some("CODEX_HOME"),
    clouds: &[Cloud {
        provider: "azure-openai-responses",
        api: WireApi::AzureResponses,
        switch: None,
        model_variable: None,
        url_variable: "AZURE_OPENAI_ENDPOINT",
        aliases: &[],
    }],
    login: Some(Login {
        file: "auth.json",
        members: &["auth_mode", "tokens", "last_refresh"],
        tokens: &["/tokens/access_token", "/tokens/refresh_token"],
        renewed: &["/tokens/id_token", "/last_refresh"],
        identity: Some("/tokens/account_id"),
        lookup: LoginLookup::Link,
        renewal: Some(Renewal {
            url: "https://auth.openai.com/oauth/token",
            client_id: "app_EMoamEEZ73f0CkXaXp7hrann",
            holder: "/tokens",
            renewed_at: "/last_refresh",
        }),
        hosts: &["chatgpt.com", "auth.openai.com"],
        command: "codex login -c cli_auth_credentials_store=file",
        keychain_sign: None,
        token_advice: None,
    }),
    ..Account::instructed(".codex", &["AGENTS.override.md", "AGENTS.md"])
};

/// OpenAI's Codex.
#[derive(Debug, Clone, Copy, Default)]
pub struct Codex;

impl Backend for Codex {
    fn descriptor(&self) -> &Descriptor {
        &DESCRIPTOR
    }

    fn locate(&self, search: &SearchPath) -> Option<Installation> {
        let found = search.installation(DESCRIPTOR.executable)?;
        let program = native_binary(found.entry()).unwrap_or_else(|| found.entry().to_owned());
        if program == found.entry() && program != found.program {
            return Some(found);
        }
        // It starts helpers that are shipped beside it.
        let mut native = Installation::standalone(&program);
        let bundle =
            program.ancestors().nth(2).filter(|bundle| bundle.join("codex-package.json").is_file());
        let code_mode_host =
            Some(program.with_file_name("codex-code-mode-host")).filter(|host| host.is_file());
        native.readable.extend(bundle.map(Path::to_owned).or(code_mode_host));
        Some(native)
    }

    fn account(&self) -> Account {
        ACCOUNT
    }

    fn launch(&self, turn: &Turn) -> Result<Launch, Unsupported> {
        launch::launch(turn)
    }

    fn driver(&self, turn: &Turn) -> Box<dyn Driver> {
        Box::new(driver::CodexDriver::new(turn))
    }
}

/// The binary that npm's launcher would start. Skipping the launcher saves a Node process and its start-up.
fn native_binary(launcher: &Path) -> Option<PathBuf> {
    use std::env::consts::{ARCH, OS};
    let (os, triple) =
        if OS == "macos" { ("darwin", "apple-darwin") } else { (OS, "unknown-linux-musl") };
    let cpu = if ARCH == "aarch64" { "arm64" } else { "x64" };
    let binary = format!("node_modules/@openai/codex-{os}-{cpu}/vendor/{ARCH}-{triple}/bin/codex");
    let launcher = Some(launcher).filter(|launcher| launcher.ends_with("bin/codex.js"))?;
    launcher.ancestors().find_map(|dir| dir.join(&binary).canonicalize().ok())
}
