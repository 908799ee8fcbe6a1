//! Fetching over HTTP.

use std::num::NonZeroU32;
use std::path::Path;
use std::sync::atomic::AtomicBool;

use gix::progress::Discard;
use gix::remote::Direction;
use gix::remote::fetch::{Shallow, Tags};

use crate::error::{During, Error, Result};
use crate::git::{Head, create_bare};
use crate::{Id, Repo, Settings};

/// Where the source's `HEAD` is fetched to.
const DEFAULT: &str = "refs/remotes/origin/HEAD";

pub(super) fn fetch(
    url: gix::Url,
    reference: Option<&str>,
    dir: &Path,
    settings: &Settings,
) -> Result<()> {
    // gix builds its own client, which takes the process's provider. One that is there already stays.
    #[expect(deprecated, reason = "ring is the one provider that agentcore builds")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    // The user's configuration could rewrite the URL to one that starts a program.
    let settings = Settings { user_config: false, ..settings.clone() };
    create_bare(dir, gix::hash::Kind::Sha1)?;
    let repo = Repo::discover(dir, &settings)?;
    let names = reference.map_or(vec![DEFAULT.to_owned()], |name| {
        ["heads", "tags"].map(|kind| format!("refs/{kind}/{name}")).into()
    });
    let unknown = || Error::UnknownRevision {
        revision: reference.unwrap_or("HEAD").to_owned(),
        shallow: false,
    };
    if names.iter().any(|name| gix::validate::reference::name(name.as_str().into()).is_err()) {
        return Err(unknown());
    }
    let specs: Vec<_> =
        names.iter().map(|name| format!("{}:{name}", reference.map_or("HEAD", |_| name))).collect();
    let secrets: Vec<_> =
        [url.password(), url.user()].into_iter().flatten().map(str::to_owned).collect();
    let git = repo.open()?;
    let receive = || -> Result<bool> {
        let remote = git.remote_at(url).during("fetch")?.with_fetch_tags(Tags::None);
        let remote = remote
            .with_refspecs(specs.iter().map(String::as_str), Direction::Fetch)
            .during("fetch")?;
        #[expect(clippy::result_large_err, reason = "the error type is gix's")]
        let connection =
            remote.connect(Direction::Fetch).during("fetch")?.with_credentials(|_| Ok(None));
        let prepared = connection.prepare_fetch(Discard, Default::default()).during("fetch")?;
        if prepared.ref_map().mappings.is_empty() {
            return Ok(false);
        }
        let shallow = prepared.with_shallow(Shallow::DepthAtRemote(NonZeroU32::MIN));
        shallow.receive(Discard, &AtomicBool::new(false)).during("fetch").map(|_| true)
    };
    let found = receive().map_err(|error| match error {
        Error::Vcs { action, cause } => Error::Vcs {
            action,
            cause: secrets.iter().fold(cause, |cause, secret| cause.replace(secret, "…")),
        },
        other => other,
    })?;
    let git = repo.open()?;
    let commit = names
        .iter()
        .filter(|_| found)
        .find_map(|name| git.resolve(name).ok())
        .ok_or_else(unknown)?;
    git.write_head(&Head::Detached(Id(commit)))
}
