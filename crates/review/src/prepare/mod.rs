//! All that happens before a model is asked: the checkout, what to skip, and the context.

mod callers;
mod disguised;
mod generated;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

pub(crate) use generated::globs;

use crate::patch::Section;
use crate::sources::remove_outward_links;
use crate::store::{self, Store};
use crate::{
    Change, ContextItem, ContextKind, Error, Patch, Reference, Revisions, Settings, SkippedFile,
    Sources,
};

const STYLE_FILES: [&str; 5] =
    ["AGENTS.md", "CLAUDE.md", "CONTRIBUTING.md", "STYLE.md", ".editorconfig"];

/// What `review.json` holds. It binds the directory to one change.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Bundle {
    pub(crate) fingerprint: String,
    pub(crate) patch_sha256: String,
    pub(crate) reference: Reference,
    pub(crate) revisions: Revisions,
    pub(crate) has_files: bool,
    pub(crate) context: Vec<ContextItem>,
    pub(crate) not_gathered: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) skipped: Vec<SkippedFile>,
    /// Each path, and how we know.
    pub(crate) generated: BTreeMap<String, String>,
    /// The paths that the patch calls binary, and that may be code.
    #[serde(default)]
    pub(crate) disguised: BTreeSet<String>,
}

#[derive(Debug)]
pub(crate) struct Prepared {
    pub(crate) store: Store,
    pub(crate) bundle: Bundle,
    pub(crate) patch: Patch,
}

impl Change {
    /// A hash of the revisions, the patch, the context and the skipped paths.
    ///
    /// If the review's directory is named after it, running the same review again resumes it.
    pub fn fingerprint(&self) -> String {
        let about = json!([self.revisions, self.context]).to_string();
        let skipped = self.skipped.iter().map(|file| file.path.as_str());
        sha256(&[&about, self.patch.text()].into_iter().chain(skipped).collect::<Vec<_>>())
    }
}

impl Bundle {
    /// The patch's copy in the checkout. No file of the change can have a name made from its hash.
    pub(crate) fn patch_name(&self) -> String {
        format!("review-{}.patch", self.patch_sha256.get(..16).unwrap_or_default())
    }

    fn gather(change: &Change, settings: &Settings, checkout: &Path) -> Result<Self, Error> {
        let (sources, sections) = (change.sources.as_deref(), change.patch.sections());
        let mut bundle = Self {
            fingerprint: change.fingerprint(),
            patch_sha256: sha256(&[change.patch.text()]),
            reference: change.reference.clone(),
            revisions: change.revisions.clone(),
            has_files: sources.is_some(),
            context: Vec::new(),
            not_gathered: change.not_gathered.clone(),
            skipped: change.skipped.clone(),
            generated: generated::find(sections, &settings.generated, sources)?,
            disguised: disguised::find(sections, sources, checkout)?,
        };
        let (mut items, commits): (Vec<_>, Vec<_>) =
            change.context.iter().cloned().partition(|item| item.kind != ContextKind::Commit);
        if let Some(sources) = sources {
            let readable: Vec<_> =
                sections.iter().filter(|section| bundle.is_readable(section)).collect();
            items.extend(style_files(&readable, sources)?);
            items.extend(callers::find(&readable, checkout, &bundle.generated));
        } else {
            bundle.not_gathered.push(
                "style files, callers and marks of generated files: there is only the patch".into(),
            );
        }
        items.extend(commits);
        bundle.fill_context(items, settings.context_bytes);
        Ok(bundle)
    }

    /// An item goes in whole or not at all. Descriptions were checked to fit, so room is kept for them.
    fn fill_context(&mut self, items: Vec<ContextItem>, limit: usize) {
        let mut room = limit.saturating_sub(description_bytes(&items));
        let mut over = Vec::new();
        for item in items {
            let bytes = if item.kind == ContextKind::Description { 0 } else { item.content.len() };
            if bytes <= room {
                room -= bytes;
                self.context.push(item);
            } else {
                over.push(item.name);
            }
        }
        if let Some(first) = over.first() {
            let count = over.len();
            self.not_gathered
                .push(format!("{count} item(s) of context, first {first}: over the size limit"));
        }
    }

    fn is_readable(&self, section: &Section) -> bool {
        !section.binary && !self.generated.contains_key(&section.path)
    }
}

impl Prepared {
    /// Starts a review in `dir`, or picks up the review of the same change that is there.
    pub(crate) async fn start(
        change: Change,
        settings: &Settings,
        dir: &Path,
    ) -> Result<Self, Error> {
        let (settings, dir) = (settings.clone(), dir.to_owned());
        let task =
            tokio::task::spawn_blocking(move || Self::start_blocking(change, &settings, &dir));
        match task.await.map_err(tokio::task::JoinError::try_into_panic) {
            Ok(result) => result,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            Err(Err(_)) => Err(Error::Cancelled),
        }
    }

    fn start_blocking(change: Change, settings: &Settings, dir: &Path) -> Result<Self, Error> {
        if change.patch.sections().is_empty() {
            return Err(Error::NoChange);
        }
        let (bytes, limit) = (description_bytes(&change.context), settings.context_bytes);
        if bytes > limit {
            return Err(Error::ContextTooLarge { bytes, limit });
        }
        let store = Store::create(dir)?;
        let checkout = store.checkout();
        let bundle = match store.read::<Bundle>(store::BUNDLE)? {
            Some(bundle) if bundle.fingerprint != change.fingerprint() => {
                return Err(Error::OtherChange(dir.to_owned()));
            }
            Some(bundle) if checkout.join(bundle.patch_name()).exists() => {
                return Ok(Self { store, bundle, patch: change.patch });
            }
            _ => {
                export(&change, &checkout)?;
                Bundle::gather(&change, settings, &checkout)?
            }
        };
        let text = change.patch.text().as_bytes();
        store::write_atomically(&store.dir().join(store::PATCH), text)?;
        store.write(store::BUNDLE, &bundle)?;
        // Written last, this copy also marks the checkout as whole.
        store::write_atomically(&checkout.join(bundle.patch_name()), text)?;
        Ok(Self { store, bundle, patch: change.patch })
    }

    pub(crate) fn open(dir: &Path) -> Result<Self, Error> {
        let store = Store::open(dir)?;
        let bundle: Bundle =
            store.read(store::BUNDLE)?.ok_or_else(|| Error::NotAReview(dir.to_owned()))?;
        let path = store.dir().join(store::PATCH);
        let text = store::read_text(&path)?;
        if sha256(&[&text]) != bundle.patch_sha256 {
            return Err(Error::corrupt(&path, "it is not the patch that was reviewed"));
        }
        Ok(Self { store, bundle, patch: Patch::parse(text)? })
    }

    /// Without its checkout, an agent would read nothing and true quotes would look invented.
    pub(crate) fn require_checkout(&self) -> Result<(), Error> {
        let copy = self.store.checkout().join(self.bundle.patch_name());
        fs::metadata(&copy).map(drop).map_err(Error::at(&copy))
    }

    /// The sections that go to the models.
    pub(crate) fn readable(&self) -> impl Iterator<Item = &Section> {
        self.patch.sections().iter().filter(|section| self.bundle.is_readable(section))
    }
}

fn export(change: &Change, checkout: &Path) -> Result<(), Error> {
    if checkout.exists() {
        fs::remove_dir_all(checkout).map_err(Error::at(checkout))?;
    }
    store::create_private_dir(checkout)?;
    let exported = change.sources.iter().try_for_each(|sources| sources.export_head(checkout));
    exported.and_then(|()| remove_outward_links(checkout)).map_err(Error::at(checkout))
}

/// From the base, so that a change is not held to rules that it wrote itself.
fn style_files(sections: &[&Section], sources: &dyn Sources) -> Result<Vec<ContextItem>, Error> {
    let mut directories = BTreeSet::from([".github/"]);
    directories.extend(sections.iter().flat_map(|section| directories_above(&section.path)));
    let mut items: Vec<ContextItem> = Vec::new();
    for name in directories.iter().flat_map(|dir| STYLE_FILES.map(|file| format!("{dir}{file}"))) {
        let content = base_text(sources, &name)?;
        items.extend(content.map(|content| ContextItem {
            kind: ContextKind::Style,
            name,
            content,
        }));
    }
    Ok(items)
}

/// `""`, `"a/"` and `"a/b/"` for `a/b/c`.
fn directories_above(path: &str) -> impl Iterator<Item = &str> {
    std::iter::once("").chain(path.match_indices('/').map(|(at, _)| &path[..=at]))
}

fn base_text(sources: &dyn Sources, path: &str) -> Result<Option<String>, Error> {
    let bytes = sources.base_file(path).map_err(Error::at(Path::new(path)))?;
    Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned()))
}

fn description_bytes(items: &[ContextItem]) -> usize {
    let descriptions = items.iter().filter(|item| item.kind == ContextKind::Description);
    descriptions.map(|item| item.content.len()).sum()
}

pub(crate) fn sha256(texts: &[&str]) -> String {
    let mut hasher = Sha256::new();
    texts.iter().for_each(|text| hasher.update(text));
    hex::encode(hasher.finalize())
}
