//! What a worker lets its tasks name.

use url::Url;

use crate::{Problem, Source, Spec};

#[derive(Debug, Clone, Default)]
pub(super) struct Offer {
    pub(super) repos: Vec<Source>,
    /// A profile brings grants, so the worker's configuration may have some that are not meant for the queue.
    pub(super) profiles: Vec<String>,
}

impl Offer {
    /// The source to fetch, if `wanted` is one on offer or below one. A URL gets that one's credentials.
    pub(super) fn repo(&self, wanted: &Source) -> Result<Source, Problem> {
        let permitted = self.repos.iter().find_map(|allowed| match (wanted, allowed) {
            (Source::Path(wanted), Source::Path(allowed)) => {
                let (real, top) = (wanted.canonicalize().ok()?, allowed.canonicalize().ok()?);
                real.starts_with(top).then_some(Source::Path(real))
            }
            (Source::Url(wanted), Source::Url(allowed)) => below(wanted, allowed).map(Source::Url),
            _ => None,
        });
        permitted.ok_or_else(|| {
            Problem::with(
                format!("the worker does not offer the repository {wanted}"),
                "start the workers with --offer-repo and that path or URL, or one above it",
            )
        })
    }

    pub(super) fn check_profiles(&self, spec: &Spec) -> Result<(), Problem> {
        let reviewer = spec.review.iter().flat_map(|review| &review.profile);
        let is_offered =
            |name: &str| self.profiles.iter().any(|offered| offered.eq_ignore_ascii_case(name));
        match spec.profile.iter().chain(reviewer).find(|name| !is_offered(name)) {
            None => Ok(()),
            Some(name) => Err(Problem::with(
                format!("the worker does not offer the profile {name:?}"),
                "start the workers with --offer-profile and that name",
            )),
        }
    }
}

fn below(wanted: &Url, allowed: &Url) -> Option<Url> {
    let mut permitted = allowed.clone();
    permitted.set_path(wanted.path());
    let rest = wanted.path().strip_prefix(allowed.path().trim_end_matches('/'))?;
    // A server might decode an escape into a way up.
    let is_below = (rest.is_empty() || rest.starts_with('/')) && !rest.contains(['%', ';']);
    let place =
        |url: &Url| (url.scheme().to_owned(), url.host_str().map(str::to_owned), url.port());
    (is_below && place(wanted) == place(allowed)).then_some(permitted)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offering(repo: Source) -> Offer {
        Offer { repos: vec![repo], profiles: Vec::new() }
    }

    #[test]
    fn a_url_must_be_below_an_allowed_one_and_takes_its_credentials() {
        let offer = offering("https://bot:token@git.example/team/".parse().unwrap());
        let permit = |url: &str| offer.repo(&url.parse().unwrap()).ok().map(String::from);
        assert_eq!(
            permit("https://git.example/team/a.git").unwrap(),
            "https://bot:token@git.example/team/a.git"
        );
        for url in [
            "https://git.example/team-b/a",
            "https://git.example/team/../b",
            "https://git.example/team/..%2Fb",
            "https://git.example:8443/team/a",
            "http://git.example/team/a",
            "https://git.example.invalid/team/a",
        ] {
            assert_eq!(permit(url), None, "{url}");
        }
    }

    #[test]
    fn a_path_counts_where_it_really_is() {
        let dir = tempfile::tempdir().unwrap();
        let at = |name: &str| dir.path().join(name);
        ["offered/a", "other"].iter().for_each(|name| std::fs::create_dir_all(at(name)).unwrap());
        std::os::unix::fs::symlink(at("other"), at("offered/link")).unwrap();
        let is_permitted =
            |name| offering(Source::Path(at("offered"))).repo(&Source::Path(at(name))).is_ok();
        assert_eq!(
            ["offered/a", "offered/link", "offered/../other"].map(is_permitted),
            [true, false, false]
        );
    }
}
