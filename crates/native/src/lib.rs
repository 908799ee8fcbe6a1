//! agentcore's own coding agent, served over the Agent Client Protocol.
//!
//! It confines nothing itself: run it inside a sandbox.
//!
//! ```
//! use agentcore_native::{Native, Settings};
//!
//! let settings: Settings = r#"{
//!     "api": "openai-completions", "base_url": "http://127.0.0.1:8080/v1", "model": "qwen3",
//!     "tools": ["read", "search"], "persist": false
//! }"#.parse()?;
//! let agent = Native::new(settings, [("PATH", "/usr/bin")])?;
//! let server = agentcore_acp::Server::new(agent); // or call `run` from `main`
//! # Ok::<(), agentcore_native::Error>(())
//! ```
//!
//! # The contract with a launcher
//!
//! The process calls [`run`] with one argument: a JSON object, or the path of a file that holds
//! one. It then speaks ACP on standard input and output until its input ends. Bad settings make
//! `run` return an error before anything is read. Unknown fields are refused.
//!
//! | Field | Default | Meaning |
//! |---|---|---|
//! | `model` | required | The model's id, as its provider spells it |
//! | `provider` | | A preset, such as `anthropic`. Without one, `api` and `base_url` are required |
//! | `api` | the provider's | A wire API, such as `anthropic-messages` or `openai-responses` |
//! | `base_url` | the provider's | The endpoint, as the provider's own SDK takes it |
//! | `token_env` | the provider's variables | The variable that holds the token. Shell commands do not get it |
//! | `effort` | the model's | `none`, `minimal`, `low`, `medium`, `high`, `xhigh` or `max` |
//! | `max_output_tokens` | the model's | The most tokens in one reply |
//! | `retries` | `3` | Repeats of a failed request. Give `0` behind a gateway that retries |
//! | `max_turns` | no limit | The most replies to one prompt |
//! | `tools` | all | The tools to offer, named as below. `[]` offers none |
//! | `disallowed_tools` | `[]` | Tools to withhold |
//! | `ask_permission` | `false` | Whether to send `session/request_permission` before each edit, command and MCP call |
//! | `mcp_servers` | `{}` | Entries as under `mcpServers`, beside those of `session/new`. References to variables are resolved from the agent's environment |
//! | `system_prompt` | built in | Replaces the built-in prompt and its description of the environment |
//! | `append_system_prompt` | | Follows the system prompt |
//! | `project_instructions` | `true` | Whether to read the project's `AGENTS.md` files and skills |
//! | `skill_dirs` | `[]` | Folders that hold a `SKILL.md`, or folders of such folders |
//! | `output_schema` | | A JSON Schema for the answer, which is then the prompt's only message: bare JSON |
//! | `context_window` | the price table's | The window in tokens |
//! | `compact_fraction` | `0.8` | The share of the window at which older messages are summarised |
//! | `persist` | `true` | Whether to store conversations, in `$HOME/.local/state/agentcore/native/` |
//!
//! | Name in `tools` | Tools on the wire |
//! |---|---|
//! | `read` | `read_file`, `list_directory` |
//! | `search` | `search_files`, `list_directory` |
//! | `edit` | `edit_file`, `write_file` |
//! | `shell` | `shell` |
//! | a name from the right-hand column | that tool |
//! | `mcp__SERVER`, `mcp__SERVER__TOOL` | `mcp__SERVER__TOOL` |
//!
//! Any other name, `web` included, is refused. Where there are skills and at least one tool, the
//! inert tool `skill` is offered too.
//!
//! `session/load` resumes a stored conversation and refuses an unknown id. `_session/steering`
//! steers and `session/cancel` cancels. An MCP server that cannot start fails `session/new`. A
//! failed prompt is an error that carries its [`Ending`](agentcore_types::Ending).

mod conversation;
mod error;
mod events;
mod instructions;
mod model;
mod offer;
mod permission;
mod server;
mod settings;
mod structured;
mod tools;

pub use conversation::Conversation;
pub use error::Error;
pub use server::{Native, run};
pub use settings::Settings;
