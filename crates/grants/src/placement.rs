//! What each placement needs of the grants, whatever the host.

use std::path::{Path, PathBuf};

use agentcore_types::{Placement, VcsLevel};

use crate::layout::Layout;
use crate::{Access, Ask, Grants, Mount, Refusal, resolve, vcs};

const USE_OS: &str = "use the placement os (--sandbox os)";

/// Whether the placement can hide a path inside a mount, or show one at another place.
pub(crate) fn can_mask(placement: Placement) -> bool {
    matches!(placement, Placement::Os | Placement::Container)
}

pub(crate) fn cannot_hold(placement: Placement, path: &Path) -> Refusal {
    Refusal::unsupported(
        format!("the placement {placement} cannot hide, protect or relocate {path:?}"),
        format!("{USE_OS}, or do without that"),
    )
}

pub(crate) fn check(
    grants: &Grants,
    ask: &Ask,
    layout: &Layout,
    vcs: VcsLevel,
    working_directory: &Path,
) -> Result<(), Refusal> {
    let placement = ask.placement;
    let needs = |holds: bool, need: &str, remedy: &str| {
        let cause = || format!("the placement {placement} needs {need}");
        if holds { Ok(()) } else { Err(Refusal::unsupported(cause(), remedy)) }
    };
    let mounts = || layout.mounts.values().chain(&layout.home_mounts);
    let root = layout.mounts.get(Path::new("/")).map(Mount::access);
    let without = |characters: &[char]| {
        let has = |path: &&Path| path.to_string_lossy().contains(characters);
        match mounts().flat_map(|mount| [mount.source(), mount.target()]).find(has) {
            Some(path) => Err(Refusal::unsupported(
                format!(
                    "the placement {placement} cannot mount {path:?}: it has one of {characters:?}"
                ),
                format!("rename it, or {USE_OS}"),
            )),
            None => needs(root.is_none(), "mounts other than `/`", "grant narrower paths"),
        }
    };

    let least = if placement == Placement::None { Access::Write } else { Access::Read };
    if let Some(mount) = mounts().find(|mount| mount.access < least || mount.is_relocated())
        && !can_mask(placement)
        && (placement != Placement::None || root == Some(Access::Write))
    {
        return Err(cannot_hold(placement, &mount.target));
    }
    let only_sbx = grants.empty_repositories.is_empty() || placement == Placement::Sbx;
    needs(only_sbx, "a VCS grant in place of an empty-repository mount", "use --sandbox sbx")?;

    match placement {
        Placement::Os => Ok(()),
        Placement::Container => without(&[',', '"', '\n']),
        Placement::None => needs(
            root == Some(Access::Write) && vcs == VcsLevel::Write,
            "grants that admit that it holds nothing back",
            &format!(
                "grant `/` to write and the VCS level write (--write / --vcs write), or {USE_OS}"
            ),
        ),
        Placement::Claude => {
            needs(ask.agent == "claude", "the agent claude", USE_OS)?;
            needs(root == Some(Access::Read), "`/` to be readable", "grant it (--read /)")?;
            let writable = layout.access(working_directory) == Access::Write;
            needs(writable, "a writable working directory", "grant it (--write DIR)")?;
            match mounts().find(|m| m.access == Access::Read && m.target.parent().is_some()) {
                Some(mount)
                    if mount.target.ancestors().any(|a| layout.access(a) == Access::Write) =>
                {
                    Err(cannot_hold(placement, &mount.target))
                }
                _ => forbid_writable_metadata(grants, layout, vcs),
            }
        }
        Placement::Sbx => {
            without(&[':'])?;
            let has_template = ["", "claude", "codex", "opencode"].contains(&ask.agent.as_str());
            needs(has_template, "an agent with a template: claude, codex or opencode", USE_OS)?;
            let is_mount = layout.mounts.contains_key(working_directory);
            needs(is_mount, "a working directory that is itself a mount", "grant it by name")?;
            forbid_writable_metadata(grants, layout, vcs)
        }
        _ => needs(false, "a newer agentcore-grants", "update that crate"),
    }
}

/// Where metadata cannot be hidden, a session may write it only at the VCS level `write`.
fn forbid_writable_metadata(
    grants: &Grants,
    layout: &Layout,
    vcs: VcsLevel,
) -> Result<(), Refusal> {
    let mut exempt: Vec<PathBuf> = Vec::new();
    for path in &grants.empty_repositories {
        let (directory, _) = resolve::granted("empty repository", path, &mut Vec::new())?;
        vcs::require_empty_repository(&directory)?;
        exempt.push(directory.join(".git"));
    }
    if vcs == VcsLevel::Write {
        return Ok(());
    }
    let mut writable = layout.clone();
    writable.mounts.retain(|_, mount| mount.access == Access::Write);
    let scans = writable.scans(&grants.scans)?;
    let inside = writable.mounts.keys().filter(|path| vcs::is_in_metadata(path));
    let mut metadata = scans.iter().flat_map(|scan| scan.vcs_metadata()).chain(inside);
    match metadata.find(|path| layout.access(path) == Access::Write && !exempt.contains(path)) {
        Some(path) => Err(Refusal::not_granted(
            format!("the VCS metadata {path:?} would be writable at the VCS level {vcs}"),
            format!("{USE_OS}, which protects it, or grant the level write (--vcs write)"),
        )),
        None => Ok(()),
    }
}
