//! Which role has which tools.

use crate::{Server, Tool};

/// What a role gets that the registry does not know.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum RolePolicy {
    /// An error.
    Reject,
    /// Every tool, including those scoped to roles.
    AllTools,
    /// A server with no tools.
    NoTools,
}

/// A mistake in the definition of roles or tools.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RegistryError {
    /// The list of roles is empty, or has a blank or repeated name.
    #[error("a registry needs at least one role, each with a name of its own")]
    BadRoles,
    /// The role is not in the registry's list.
    #[error("there is no role {0:?}")]
    UnknownRole(String),
    /// The tool's name is empty or not allowed by the protocol.
    #[error("{0:?} is not a valid name for a tool")]
    BadName(String),
    /// Another tool has this name, even if for other roles.
    #[error("two tools are named {0:?}")]
    Duplicate(String),
    /// The tool's schema does not describe an object.
    #[error("the input of the tool {0:?} is not an object")]
    BadSchema(String),
    /// A property was narrowed that the schema lacks.
    #[error("the input of the tool {tool:?} has no property {property:?}")]
    NoSuchProperty {
        /// The tool.
        tool: String,
        /// The missing property.
        property: String,
    },
}

impl RegistryError {
    /// What to do about it.
    pub fn remedy(&self) -> Option<String> {
        match self {
            Self::BadName(_) => Some("use 1 to 128 letters, digits, `_`, `-` or `.`".to_owned()),
            Self::BadSchema(_) => Some("make the input a struct with named fields".to_owned()),
            Self::UnknownRole(_) => Some("use a role that the registry was built with".to_owned()),
            _ => None,
        }
    }
}

/// Tools, and the roles that may see them.
#[derive(Debug, Clone)]
pub struct Registry {
    roles: Vec<String>,
    empty_role: RolePolicy,
    unknown_role: RolePolicy,
    tools: Vec<Tool>,
}

impl Registry {
    /// A registry for `roles`, with what an empty and an unknown role get.
    pub fn new(
        roles: impl IntoIterator<Item = impl Into<String>>,
        empty_role: RolePolicy,
        unknown_role: RolePolicy,
    ) -> Result<Self, RegistryError> {
        let mut roles: Vec<String> = roles.into_iter().map(Into::into).collect();
        roles.sort();
        let repeats = roles.windows(2).any(|pair| pair[0] == pair[1]);
        if roles.is_empty() || repeats || roles.iter().any(|role| role.trim().is_empty()) {
            return Err(RegistryError::BadRoles);
        }
        Ok(Self { roles, empty_role, unknown_role, tools: Vec::new() })
    }

    /// Checks a tool and adds it.
    pub fn add(&mut self, tool: Tool) -> Result<&mut Self, RegistryError> {
        if let Some(role) = tool.roles.iter().flatten().find(|role| !self.roles.contains(role)) {
            return Err(RegistryError::UnknownRole(role.clone()));
        }
        if self.tools.iter().any(|known| known.info.name == tool.info.name) {
            return Err(RegistryError::Duplicate(tool.info.name));
        }
        self.tools.push(tool.checked()?);
        Ok(self)
    }

    /// A server with the tools that `role` has now. Tools added later do not reach it.
    pub fn server(&self, role: &str, name: &str, version: &str) -> Result<Server, RegistryError> {
        let policy = match role {
            _ if self.roles.iter().any(|known| known == role) => None,
            "" => Some(self.empty_role),
            _ => Some(self.unknown_role),
        };
        if policy == Some(RolePolicy::Reject) {
            return Err(RegistryError::UnknownRole(role.to_owned()));
        }
        let visible = |tool: &&Tool| match policy {
            Some(policy) => policy == RolePolicy::AllTools,
            None => tool.roles.as_ref().is_none_or(|roles| roles.iter().any(|it| it == role)),
        };
        Server::new(name, version, self.tools.iter().filter(visible).cloned())
    }
}
