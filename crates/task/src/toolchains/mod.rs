//! The toolchains on the user's `PATH`, made usable under a private home and without their credentials.

mod cargo;
mod prefix;
mod registry;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use agentcore_grants::{Access, Environment, Grants};

pub(crate) use registry::Registries;
pub use registry::{InvalidRegistry, Registry};

/// Variables that choose a toolchain or its version, and hold no secret.
const SELECTING_VARIABLES: [&str; 12] = [
    "CONDA_DEFAULT_ENV",
    "CONDA_PREFIX",
    "DOTNET_ROOT",
    "GOROOT",
    "JAVA_HOME",
    "NODENV_VERSION",
    "NVM_BIN",
    "NVM_DIR",
    "PYENV_VERSION",
    "RBENV_VERSION",
    "RUSTUP_TOOLCHAIN",
    "VIRTUAL_ENV",
];

/// Where package managers keep tokens inside an installation.
const CREDENTIAL_FILES: [&str; 6] =
    [".condarc", "condarc", ".npmrc", "etc/npmrc", "lib/node_modules/npm/npmrc", "pip.conf"];

/// Downloaded dependencies and version choices, which their tools look for in the home.
const HOME_FILES: [&str; 4] =
    ["go/pkg/mod", ".m2/repository", ".tool-versions", ".cache/node/corepack"];

/// What the toolchains on a `PATH` need, so that builds and tests work on dependencies already fetched.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Toolchains {
    readable: BTreeSet<PathBuf>,
    hidden: BTreeSet<PathBuf>,
    /// Host paths by where they appear in the private home.
    in_home: BTreeMap<PathBuf, PathBuf>,
    /// Files to generate, by where they appear in the private home.
    generated: BTreeMap<PathBuf, String>,
    variables: BTreeMap<String, OsString>,
}

impl Toolchains {
    /// Looks through the `PATH` of `host`. What lies inside `project` is granted with it, and is left out.
    pub fn discover(host: &Environment, project: &Path) -> Self {
        let home = host.get("HOME").and_then(|home| Path::new(home).canonicalize().ok());
        let mut found = Self::default();
        let on_path = host
            .get("PATH")
            .into_iter()
            .flat_map(std::env::split_paths)
            .filter(|dir| dir.is_absolute());
        let mut seen = BTreeSet::new();
        for dir in on_path {
            let Ok(real) = dir.canonicalize() else { continue };
            if real.starts_with(project)
                || prefix::is_distribution(&real)
                || (real != dir && prefix::is_planted(&dir, &real, project, home.as_deref()))
            {
                continue;
            }
            found.add_programs(&real, home.as_deref());
            // The session must find the directory by the name that PATH has for it.
            if real != dir && found.covers(&real) {
                found.readable.insert(dir);
            }
            if seen.insert(real.clone()) {
                for target in
                    prefix::link_targets(&real).filter(|target| !target.starts_with(project))
                {
                    found.add_program(&target, home.as_deref());
                }
            }
        }
        for environment in [project.join(".venv"), project.join("venv")] {
            found.readable.extend(prefix::base_python(&environment, home.as_deref()));
        }
        if let Some(home) = &home {
            cargo::add(&mut found, host, home);
            found.add_home_files(home);
        }
        found.hide_credentials();
        found
    }

    fn covers(&self, path: &Path) -> bool {
        self.readable.iter().any(|readable| path.starts_with(readable))
    }

    fn add_programs(&mut self, dir: &Path, home: Option<&Path>) {
        let needs = prefix::needs(dir, home);
        self.variables.extend(needs.variables);
        self.readable.extend(needs.paths);
    }

    /// A program that a link on `PATH` leads to brings its installation, but not the other files beside it.
    fn add_program(&mut self, program: &Path, home: Option<&Path>) {
        if !self.covers(program) && !prefix::is_system(program) {
            self.readable.insert(
                prefix::installation_of(program, home).unwrap_or_else(|| program.to_owned()),
            );
        }
    }

    fn add_home_files(&mut self, home: &Path) {
        let present = HOME_FILES.iter().filter(|name| home.join(name).exists());
        self.in_home.extend(present.map(|name| (name.into(), home.join(name))));
    }

    fn hide_credentials(&mut self) {
        let prefixes =
            self.readable.iter().map(PathBuf::as_path).chain(["/usr", "/usr/local"].map(Path::new));
        let managed = self.readable.iter().flat_map(|root| prefix::managed_versions(root));
        let prefixes: Vec<PathBuf> = prefixes.map(Into::into).chain(managed).collect();
        let files =
            prefixes.iter().flat_map(|prefix| CREDENTIAL_FILES.map(|name| prefix.join(name)));
        self.hidden.extend(files.filter(|file| file.is_file()));
    }

    /// Adds the toolchains to `grants` and their settings to `variables`. Generated files go into `scratch`.
    pub fn grant(
        &self,
        mut grants: Grants,
        variables: &mut BTreeMap<String, String>,
        scratch: &Path,
    ) -> std::io::Result<Grants> {
        grants = SELECTING_VARIABLES.into_iter().fold(grants, Grants::env);
        grants = self.readable.iter().fold(grants, Grants::installation);
        grants = self.hidden.iter().fold(grants, Grants::hide);
        for (target, source) in &self.in_home {
            grants = grants.bind_in_home(source, target, Access::Read);
        }
        for (target, contents) in &self.generated {
            let source = scratch.join(target.to_string_lossy().replace('/', "-"));
            std::fs::write(&source, contents)?;
            grants = grants.bind_in_home(source, target, Access::Read);
        }
        for (name, value) in &self.variables {
            grants = grants.env(name);
            variables.entry(name.clone()).or_insert_with(|| value.to_string_lossy().into_owned());
        }
        Ok(grants)
    }
}
