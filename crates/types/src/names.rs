//! The names of files that are kept from a session or a reviewer.

use std::ffi::OsStr;

/// What version control systems call their metadata.
pub const VCS_METADATA: [&str; 4] = [".git", ".hg", ".jj", ".svn"];

/// Endings of `.env.*` files that by convention hold no secret.
const TEMPLATES: [&str; 5] = [".example", ".sample", ".template", ".dist", ".defaults"];

/// Whether `name` is one of [`VCS_METADATA`]. Letter case is ignored because some file systems ignore it.
#[inline]
pub fn is_vcs_metadata(name: &OsStr) -> bool {
    VCS_METADATA.iter().any(|metadata| name.eq_ignore_ascii_case(metadata))
}

/// Whether `name` is `.env` or `.env.*`, other than a template such as `.env.example`.
#[inline]
pub fn is_env_file(name: &OsStr) -> bool {
    name.as_encoded_bytes().strip_prefix(b".env").is_some_and(|rest| {
        rest.first().is_none_or(|next| *next == b'.')
            && !TEMPLATES.iter().any(|ending| rest.ends_with(ending.as_bytes()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn templates_and_lookalikes_are_no_env_files() {
        for name in [".env", ".env.local", ".env.example.local"] {
            assert!(is_env_file(name.as_ref()), "{name}");
        }
        for name in [".env.example", ".env.test.dist", ".env.defaults", ".envrc", "a.env"] {
            assert!(!is_env_file(name.as_ref()), "{name}");
        }
    }
}
