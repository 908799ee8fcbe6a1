//! What an agent's user already has: a cloud account, a stored login, and files of their own.

use std::path::PathBuf;

use agentcore_grants::Environment;
use agentcore_model::WireApi;

/// What an agent's user may already have. Start from [`Account::NONE`].
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Account {
    /// The agent's directory of settings, from the user's home.
    pub directory: &'static str,
    /// The variable that puts that directory elsewhere.
    pub directory_variable: Option<&'static str>,
    /// The user's instruction files in it. The first that has any text is used.
    pub instruction_files: &'static [&'static str],
    /// The clouds that serve the agent's models.
    pub clouds: &'static [Cloud],
    /// Its stored login, if a session can borrow that.
    pub login: Option<Login>,
    /// The user's hooks and servers, if a session can be given those.
    pub extensions: Option<Extensions>,
}

impl Account {
    /// For an agent that takes nothing from its user.
    pub const NONE: Self = Self::instructed("", &[]);

    /// For an agent that takes only instruction files from its user.
    pub const fn instructed(
        directory: &'static str,
        instruction_files: &'static [&'static str],
    ) -> Self {
        Self {
            directory,
            directory_variable: None,
            instruction_files,
            clouds: &[],
            login: None,
            extensions: None,
        }
    }

    /// The file `name` in the user's directory of settings.
    pub(crate) fn file(&self, name: &str, host: &Environment) -> Option<PathBuf> {
        self.file_under(self.directory, name, host)
    }

    /// The file `name`, which is in the home itself unless the variable names a directory.
    pub(crate) fn home_file(&self, name: &str, host: &Environment) -> Option<PathBuf> {
        self.file_under("", name, host)
    }

    fn file_under(&self, usual: &str, name: &str, host: &Environment) -> Option<PathBuf> {
        let path = |variable| host.get(variable).map(PathBuf::from).filter(|it| it.is_absolute());
        let named = self.directory_variable.and_then(path);
        Some(named.or_else(|| Some(path("HOME")?.join(usual)))?.join(name))
    }
}

/// A cloud through which an agent can reach its models.
#[derive(Debug, Clone, Copy)]
pub struct Cloud {
    /// The provider's id.
    pub provider: &'static str,
    /// The API that the backend is then asked to speak.
    pub api: WireApi,
    /// The variable that chooses it. Without one, it is used if it has a key and the usual provider has none.
    pub switch: Option<&'static str>,
    /// The variable that names the model while the switch is on.
    pub model_variable: Option<&'static str>,
    /// The variable that replaces the scheme, host and start of the path of its endpoint.
    pub url_variable: &'static str,
    /// The agent's own names for the provider's variables, as (own, provider's).
    pub aliases: &'static [(&'static str, &'static str)],
}

/// A login that an agent keeps in a JSON file, and refreshes by itself.
#[derive(Debug, Clone, Copy)]
pub struct Login {
    /// The file, in the [directory of settings](Account::directory).
    pub file: &'static str,
    /// The members of that file that a session gets. Others may be other services' secrets.
    pub members: &'static [&'static str],
    /// JSON pointers to the tokens, which a login must have and a refresh replaces.
    pub tokens: &'static [&'static str],
    /// JSON pointers to the other values that a refresh may change.
    pub renewed: &'static [&'static str],
    /// A JSON pointer to the account's id, which a refresh must not change.
    pub identity: Option<&'static str>,
    /// How the agent is led to the sessions' copy.
    pub lookup: LoginLookup,
    /// How the supervisor renews it ahead of time, for an agent that takes no lock when it refreshes.
    pub renewal: Option<Renewal>,
    /// The vendor's hosts, on port 443. The first serves the models.
    pub hosts: &'static [&'static str],
    /// The command that makes the file.
    pub command: &'static str,
    /// A file [in the home](Extensions::servers_file) and a member of it, which show a login kept in a keychain.
    pub keychain_sign: Option<(&'static str, &'static str)>,
    /// How to get a subscription's token, which unlike the login stays outside the session.
    pub token_advice: Option<&'static str>,
}

/// An agent's own OAuth refresh, as a request with a JSON body.
#[derive(Debug, Clone, Copy)]
pub struct Renewal {
    /// The token endpoint.
    pub url: &'static str,
    /// The agent's public client id.
    pub client_id: &'static str,
    /// A JSON pointer to the object that has `access_token`, `refresh_token` and `id_token`.
    pub holder: &'static str,
    /// A JSON pointer to the time of the last refresh.
    pub renewed_at: &'static str,
}

/// How an agent is led to a login outside its home.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum LoginLookup {
    /// This variable names the directory. The agent takes a lock there before it refreshes.
    Variable(&'static str),
    /// A link stands in the file's usual place. The agent writes through it, and takes no lock.
    Link,
}

/// Where a user's hooks and MCP servers are kept.
#[derive(Debug, Clone, Copy)]
pub struct Extensions {
    /// The JSON file with `hooks`, in the [directory of settings](Account::directory).
    pub hooks_file: &'static str,
    /// The directory beside it that has their scripts.
    pub scripts: &'static str,
    /// The JSON file with `mcpServers`: in the home, unless [the variable](Account::directory_variable) is set.
    pub servers_file: &'static str,
}
