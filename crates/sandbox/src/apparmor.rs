//! The AppArmor profile with which Ubuntu lets one program have user namespaces.

use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The text of a file for `/etc/apparmor.d` that lets `program`, a real path, create user namespaces.
pub fn apparmor_profile(program: &Path) -> String {
    // The path is read as a pattern, so all but the plainest characters go by number.
    let mut pattern = String::new();
    for &byte in program.as_os_str().as_bytes() {
        if byte.is_ascii_alphanumeric() || b"/._-".contains(&byte) {
            pattern.push(byte.into());
        } else {
            let _ = write!(pattern, "\\{byte:03o}");
        }
    }
    format!(
        "abi <abi/4.0>,\nprofile agentcore \"{pattern}\" flags=(unconfined) {{\n  userns,\n}}\n"
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_path_stays_one_path() {
        let profile = super::apparmor_profile("/opt/a b/*\"/agentcore".as_ref());
        assert!(profile.contains(r#" "/opt/a\040b/\052\042/agentcore" "#), "{profile}");
    }
}
