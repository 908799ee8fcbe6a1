//! The options of the placements that run a session in a box: `container` and `sbx`.

use std::path::{Component, PathBuf};

use agentcore_types::{Placement, Profile};
use serde::{Deserialize, Serialize};

use crate::Refusal;

/// What a session's container or Docker Sandbox is made of. An option outside its placement is refused.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BoxOptions {
    /// See [`Profile::image`].
    pub image: Option<String>,
    /// See [`Profile::container_use`].
    pub container_use: Option<PathBuf>,
    /// See [`Profile::engine`].
    pub engine: Option<String>,
    /// See [`Profile::template`].
    pub template: Option<String>,
    /// See [`Profile::cpus`].
    pub cpus: Option<u32>,
    /// See [`Profile::memory`].
    pub memory: Option<String>,
    /// See [`Profile::pids`].
    pub pids: Option<u32>,
    /// See [`Profile::dagger_engine`].
    pub dagger_engine: Option<String>,
    /// See [`Profile::dagger_version`].
    pub dagger_version: Option<String>,
}

impl BoxOptions {
    /// The options that `profile` sets.
    pub fn of(profile: &Profile) -> Self {
        let Profile {
            image,
            container_use,
            engine,
            template,
            cpus,
            memory,
            pids,
            dagger_engine,
            dagger_version,
            ..
        } = profile.clone();
        Self {
            image,
            container_use,
            engine,
            template,
            cpus,
            memory,
            pids,
            dagger_engine,
            dagger_version,
        }
    }

    /// Makes these the options of `profile`.
    pub fn apply_to(&self, profile: &mut Profile) {
        Self {
            image: profile.image,
            container_use: profile.container_use,
            engine: profile.engine,
            template: profile.template,
            cpus: profile.cpus,
            memory: profile.memory,
            pids: profile.pids,
            dagger_engine: profile.dagger_engine,
            dagger_version: profile.dagger_version,
        } = self.clone();
    }

    /// Whether nothing is set.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

pub(crate) fn check(options: &BoxOptions, placement: Placement) -> Result<(), Refusal> {
    use Placement::{Container, Sbx};
    let BoxOptions {
        image,
        container_use,
        engine,
        template,
        cpus,
        memory,
        pids,
        dagger_engine,
        dagger_version,
    } = options;
    let belongs: [(&str, bool, &[Placement]); 8] = [
        ("image", image.is_some(), &[Container]),
        ("container_use", container_use.is_some(), &[Container]),
        ("engine", engine.is_some(), &[Container]),
        ("pids", pids.is_some(), &[Container]),
        ("cpus", cpus.is_some(), &[Container, Sbx]),
        ("memory", memory.is_some(), &[Container, Sbx]),
        ("template", template.is_some(), &[Sbx]),
        ("dagger_engine", dagger_engine.is_some(), &[Sbx]),
    ];
    let is_misplaced =
        |(_, is_set, places): &&(_, bool, &[_])| *is_set && !places.contains(&placement);
    if let Some((option, _, places)) = belongs.iter().find(is_misplaced) {
        return Err(Refusal::unsupported(
            format!("the placement {placement} has no option `{option}`"),
            format!("leave it out, or use --sandbox {}", places[0]),
        ));
    }
    let require = |holds: bool, cause: String, remedy: &str| {
        if holds { Ok(()) } else { Err(Refusal::invalid(cause, remedy)) }
    };
    require(
        placement != Container || image.is_some() != container_use.is_some(),
        "a container needs either an image or a container-use environment".into(),
        "name one of the two (--image IMAGE or --container-use DIR)",
    )?;
    for name in [image, template].into_iter().flatten() {
        let is_reference = name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:@".contains(c));
        require(is_reference, format!("{name:?} is not an image's name"), "write it like node:22")?;
    }
    if let Some(directory) = container_use {
        require(
            directory.components().all(|c| matches!(c, Component::Normal(_) | Component::CurDir)),
            format!("the container-use directory {directory:?} leaves the working directory"),
            "give a relative path free of `..`, such as `.`",
        )?;
    }
    if let Some(memory) = memory {
        let amount = memory.strip_suffix(['m', 'g']).filter(|n| !n.starts_with(['0', '+']));
        require(
            amount.is_some_and(|amount| amount.parse::<u32>().is_ok()),
            format!("{memory:?} is not an amount of memory"),
            "write it like 512m or 4g",
        )?;
    }
    require(
        dagger_engine.is_some() == dagger_version.is_some(),
        "dagger_engine and dagger_version go together".into(),
        "set both",
    )?;
    if let Some(version) = dagger_version {
        let parts: Vec<_> = version.strip_prefix('v').unwrap_or(version).split('.').collect();
        let is_number = |part: &&str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit());
        require(
            parts.len() == 3 && parts.iter().all(is_number),
            format!("{version:?} is not a release of Dagger"),
            "write it like 0.20.5",
        )?;
    }
    require(
        ![cpus, pids].contains(&&Some(0)),
        "a limit of zero lets nothing run".into(),
        "raise it, or leave it out",
    )
}
