//! What the runner does for an agent that cannot do it itself.

/// What the runner does for an agent that cannot do it itself. Start from [`Assistance::NONE`].
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Assistance {
    /// It carries on without an MCP server that fails, so the runner first tries each: a command in the session's
    /// sandbox, a URL through its gateway.
    pub probe_servers: bool,
    /// It has no sound switch for its system prompt, so the gateway makes that change in each request.
    pub system_prompt: bool,
    /// Instruction files that it reads whatever its switches say. They are hidden from a session that is to take
    /// nothing from the project, in every directory of it.
    pub loaded_instructions: &'static [&'static str],
    /// The program that its search tools run. It is made readable and put on the session's `PATH`.
    pub search_program: Option<&'static str>,
    /// It unpacks itself when it first starts. The runner has that done once for each program, and shares the
    /// result read-only.
    pub unpack: Option<Unpack>,
}

impl Assistance {
    /// For an agent that needs no help.
    pub const NONE: Self = Self {
        probe_servers: false,
        system_prompt: false,
        loaded_instructions: &[],
        search_program: None,
        unpack: None,
    };
}

/// How to make an agent unpack itself.
#[derive(Debug, Clone, Copy)]
pub struct Unpack {
    /// The variable that names the directory, both then and in a session.
    pub variable: &'static str,
    /// Arguments with which it unpacks and exits.
    pub args: &'static [&'static str],
}
