//! `CHANGELOG.md`: a section `## Unreleased`, then one `## VERSION - DATE` for each release.

use anyhow::{Context, Result, ensure};
use jiff::civil::Date;
use semver::Version;

/// The changelog with what was unreleased under `version`, below an empty section for what comes next.
pub(super) fn release(changelog: &str, version: &Version, date: Date) -> Result<String> {
    let mut lines: Vec<_> = changelog.lines().collect();
    let number = version.to_string();
    ensure!(
        !lines.iter().any(|line| title(line) == Some(&number)),
        "CHANGELOG.md already has {version}: choose a later version"
    );
    let unreleased = lines
        .iter()
        .position(|line| title(line).is_some_and(|title| title.eq_ignore_ascii_case("unreleased")))
        .context("CHANGELOG.md has no heading `## Unreleased`")?;
    let mut notes = lines[unreleased + 1..].iter().take_while(|line| title(line).is_none());
    ensure!(
        notes.any(|line| !line.trim().is_empty()),
        "CHANGELOG.md has nothing under `## Unreleased`: say there what changed"
    );
    let heading = format!("\n## {version} - {date}");
    lines.insert(unreleased + 1, &heading);
    Ok(lines.join("\n") + "\n")
}

/// The first word of a section's heading.
fn title(line: &str) -> Option<&str> {
    line.strip_prefix("## ")?.split_whitespace().next()
}

#[cfg(test)]
mod tests {
    const LOG: &str = "# Changelog\n\n## Unreleased\n\n- New.\n\n## 0.1.0 - 2026-01-02\n\n- Old.\n";

    fn release(changelog: &str, version: &str) -> Result<String, String> {
        super::release(changelog, &version.parse().unwrap(), jiff::civil::date(2026, 3, 4))
            .map_err(|error| error.to_string())
    }

    #[test]
    fn the_unreleased_notes_get_the_version_and_the_date() {
        let expected = LOG.replace("- New.", "## 0.2.0 - 2026-03-04\n\n- New.");
        assert_eq!(release(LOG, "0.2.0").unwrap(), expected);
        assert_eq!(release(&LOG.replace('\n', "\r\n"), "0.2.0").unwrap(), expected);
    }

    #[test]
    fn a_release_needs_notes_and_a_new_number() {
        assert!(release(LOG, "0.1.0").unwrap_err().contains("already has 0.1.0"));
        let released = release(LOG, "0.2.0").unwrap();
        assert!(release(&released, "0.3.0").unwrap_err().contains("nothing under"));
        assert!(release("# Changelog\n", "0.3.0").unwrap_err().contains("no heading"));
    }
}
