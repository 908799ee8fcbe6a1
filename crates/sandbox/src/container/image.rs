//! An image, pinned by its digest, and what is in it.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use agentcore_grants::Policy;
use serde::Deserialize;

use super::engine::Engine;
use super::environment::Recipe;
use super::{binds, protocol};
use crate::Error;
use crate::boxed::Client;

/// By image and programs. What has a digest never changes.
static SURVEYS: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Image {
    /// `sha256:` and the digest.
    pub(super) id: String,
    config: Option<Config>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Config {
    env: Option<Vec<String>>,
}

impl Image {
    pub(super) async fn obtain(engine: &Engine, policy: &Policy) -> Result<Self, Error> {
        let options = policy.box_options();
        let recipe =
            options.container_use.as_ref().map(|dir| Recipe::read(policy, dir)).transpose()?;
        let name = recipe.as_ref().map(Recipe::tag).or(options.image.clone()).unwrap_or_default();
        if let Ok(image) = Self::inspect(engine, &name).await {
            return Ok(image);
        }
        match recipe {
            Some(recipe) => recipe.build(&engine.client).await?,
            None => {
                let action = format!("pull the image {name}");
                engine.client.run(&action, Client::LONG, ["pull", "--quiet", &name]).await?;
            }
        }
        Self::inspect(engine, &name).await
    }

    async fn inspect(engine: &Engine, name: &str) -> Result<Self, Error> {
        let action = format!("inspect the image {name}");
        let answer = engine.client.run(&action, Client::BRIEF, ["image", "inspect", name]).await?;
        let [mut image]: [Self; 1] = serde_json::from_str(&answer)
            .map_err(|cause| Error::setup(action, io::Error::from(cause)))?;
        // Podman leaves the algorithm out.
        image.id = format!("sha256:{}", image.id.trim_start_matches("sha256:"));
        Ok(image)
    }

    /// The variables that it sets.
    pub(super) fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        let entries = self.config.iter().flat_map(|config| config.env.iter().flatten());
        entries.filter_map(|entry| entry.split_once('='))
    }

    /// Looks for programs, in a container that has nothing of the host's but `inside`.
    pub(super) async fn survey(
        &self,
        engine: &Engine,
        inside: &Path,
        names: &[&str],
    ) -> Result<Survey, Error> {
        if names.is_empty() {
            return Ok(Survey(String::new()));
        }
        let surveys = || SURVEYS.lock().unwrap_or_else(PoisonError::into_inner);
        let key = format!("{} {names:?}", self.id);
        if let Some(known) = surveys().get(&key) {
            return Ok(Survey(known.clone()));
        }
        let mut arguments = engine.run_arguments();
        arguments.push(binds::read_only(inside, protocol::PROGRAM.as_ref())?);
        arguments.extend(
            ["--workdir=/", &self.id, protocol::SURVEY].iter().chain(names).map(|a| a.to_string()),
        );
        let found = engine.client.run("look into the image", Client::BRIEF, arguments).await?;
        surveys().insert(key, found.clone());
        Ok(Survey(found))
    }
}

pub(super) struct Survey(String);

impl Survey {
    fn entries(&self) -> impl Iterator<Item = (&str, &str, &str)> {
        self.0.lines().filter_map(|line| {
            let (kind, rest) = line.split_once(' ')?;
            rest.split_once(' ').map(|(name, path)| (kind, name, path))
        })
    }

    pub(super) fn on_path(&self, program: &str) -> Option<PathBuf> {
        let found =
            self.entries().find(|(kind, name, _)| (*kind, *name) == (protocol::ON_PATH, program));
        found.map(|(.., path)| path.into())
    }

    /// The files and directories of these programs, each with whether it is a directory.
    pub(super) fn parts_of(&self, programs: &[&str]) -> BTreeSet<(PathBuf, bool)> {
        self.entries()
            .filter(|(kind, name, _)| {
                [protocol::FILE, protocol::DIRECTORY].contains(kind) && programs.contains(name)
            })
            .map(|(kind, _, path)| (path.into(), kind == protocol::DIRECTORY))
            .collect()
    }
}
