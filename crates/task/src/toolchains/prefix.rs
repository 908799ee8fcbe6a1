//! How much around a directory of programs belongs to them.
//!
//! The parent of a `bin` may be a toolchain, or a home, or someone's dotfiles. It is taken whole only when it
//! shows what it is.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

/// Files that mark the top of an installation: conda, a Python environment, Node, Go, a JDK, Ruby.
const MARKS: [&str; 6] =
    ["conda-meta", "pyvenv.cfg", "include/node", "pkg/tool", "lib/jvm.cfg", "lib/ruby"];

/// Version managers, by a program of theirs or the name of their root, with the variable that names that root.
const MANAGERS: [(&str, &str); 7] = [
    ("pyenv", "PYENV_ROOT"),
    ("rbenv", "RBENV_ROOT"),
    ("nodenv", "NODENV_ROOT"),
    ("goenv", "GOENV_ROOT"),
    ("asdf", "ASDF_DATA_DIR"),
    ("mise", "MISE_DATA_DIR"),
    ("volta", "VOLTA_HOME"),
];

#[derive(Debug, Default)]
pub(super) struct Needs {
    pub(super) paths: Vec<PathBuf>,
    pub(super) variables: Vec<(String, OsString)>,
}

/// Whether the system preset already shows `path`.
pub(super) fn is_system(path: &Path) -> bool {
    ["/usr", "/bin", "/sbin", "/lib", "/nix/store", "/System"]
        .iter()
        .any(|system| path.starts_with(system))
}

/// Whether only the system's own packages put programs in `dir`, so that its links lead nowhere new.
pub(super) fn is_distribution(dir: &Path) -> bool {
    is_system(dir) && !dir.starts_with("/usr/local")
}

/// Whether `dir` holds more than software: a home or what contains one, or the catch-all directories in a home.
fn is_personal(dir: &Path, home: Option<&Path>) -> bool {
    let in_home = |home: &Path| {
        [".local", ".local/share", ".config", ".cache"].iter().any(|name| dir == home.join(name))
    };
    dir.parent().is_none() || home.is_some_and(|home| home.starts_with(dir) || in_home(home))
}

fn is_installation(dir: &Path, home: Option<&Path>) -> bool {
    // Homebrew is a repository itself. Any other is someone's project, whatever has been installed into it.
    let is_homebrew = dir.join("Cellar").is_dir() && dir.join("bin/brew").is_file();
    let is_marked = || MARKS.iter().any(|mark| dir.join(mark).exists()) || is_python(dir);
    !is_personal(dir, home) && (is_homebrew || (!dir.join(".git").exists() && is_marked()))
}

/// Going by the standard library, since anyone's `bin` may have a link called `python3`.
fn is_python(dir: &Path) -> bool {
    dir.join("bin/python3").exists()
        && (fs::read_dir(dir.join("lib")).into_iter().flatten().flatten())
            .any(|library| library.path().join("os.py").is_file())
}

/// Whether `dir`, a directory on `PATH`, comes to `real` by a link that leaves the project or another checkout.
/// A repository or an earlier session may have made that link, so it may lead only to an installation's programs.
pub(super) fn is_planted(dir: &Path, real: &Path, project: &Path, home: Option<&Path>) -> bool {
    let is_checkout = |dir: &&Path| {
        *dir == project
            || (!is_personal(dir, home) && [".git", ".jj"].iter().any(|it| dir.join(it).exists()))
    };
    let links = dir.ancestors().filter(|part| part.is_symlink());
    let mut holders = links.filter_map(|link| link.parent()?.canonicalize().ok());
    let leaves = |holder: PathBuf| {
        holder.ancestors().find(is_checkout).is_some_and(|checkout| !real.starts_with(checkout))
    };
    let is_installed =
        || real.ends_with("bin") && real.parent().is_some_and(|top| is_installation(top, home));
    holders.any(leaves) && !is_installed()
}

/// What the programs in `dir`, a directory on `PATH`, need.
pub(super) fn needs(dir: &Path, home: Option<&Path>) -> Needs {
    let Some(prefix) = dir.parent().filter(|_| !is_personal(dir, home) && !is_system(dir)) else {
        return Needs::default();
    };
    let name = prefix.file_name().unwrap_or_default().to_string_lossy();
    let is_root_of = |manager: &str| {
        name.trim_start_matches('.') == manager || prefix.join("libexec").join(manager).is_file()
    };
    let manager = MANAGERS
        .iter()
        .find(|(manager, _)| is_root_of(manager))
        .filter(|_| !is_personal(prefix, home));
    if let Some((_, variable)) = manager {
        return Needs {
            paths: vec![prefix.to_owned()],
            variables: vec![(variable.to_string(), prefix.into())],
        };
    }
    if is_installation(prefix, home) {
        let base = base_python(prefix, home);
        return Needs {
            paths: [prefix.to_owned()].into_iter().chain(base).collect(),
            ..Needs::default()
        };
    }
    let mut needs = Needs { paths: vec![dir.to_owned()], ..Needs::default() };
    if home.is_some_and(|home| prefix == home.join(".local")) {
        // Where `pip install --user` and `npm install --prefix ~/.local` put their packages.
        needs.paths.extend(Some(prefix.join("lib")).filter(|lib| lib.is_dir()));
        needs.variables.push(("PYTHONUSERBASE".into(), prefix.into()));
    } else if dir.ends_with("bin") && !is_personal(prefix, home) && !prefix.join(".git").exists() {
        needs.paths.extend(
            ["lib", "lib64", "libexec"]
                .iter()
                .map(|name| prefix.join(name))
                .filter(|lib| lib.is_dir()),
        );
    }
    needs
}

/// The executable files outside `dir` that its links lead to.
pub(super) fn link_targets(dir: &Path) -> impl Iterator<Item = PathBuf> {
    use std::os::unix::fs::PermissionsExt;
    let links = fs::read_dir(dir)
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    // Most links name a neighbour, which is not worth resolving.
    let leaving = links.filter(|link| {
        fs::read_link(link.path()).is_ok_and(|target| target.components().count() > 1)
    });
    let is_program = |path: &PathBuf| {
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    leaving.filter_map(|link| link.path().canonicalize().ok()).filter(is_program)
}

/// The installation that holds `program`, if it shows itself as one.
pub(super) fn installation_of(program: &Path, home: Option<&Path>) -> Option<PathBuf> {
    let packages = program.ancestors().filter(|dir| dir.ends_with("node_modules")).last();
    packages
        .or_else(|| program.ancestors().nth(2).filter(|prefix| is_installation(prefix, home)))
        .map(Into::into)
}

/// The Python that a virtual environment was made from. The environment may be the project's, and so untrusted:
/// only what really is an installation of Python is taken.
pub(super) fn base_python(environment: &Path, home: Option<&Path>) -> Option<PathBuf> {
    let interpreter = environment
        .join("bin/python")
        .canonicalize()
        .ok()
        .filter(|real| !real.starts_with(environment))?;
    let prefix = interpreter.ancestors().nth(2)?;
    let standard_library = prefix.join("lib").join(interpreter.file_name()?).join("os.py");
    (standard_library.is_file() && !is_system(prefix) && is_installation(prefix, home))
        .then(|| prefix.to_owned())
}

/// The installations inside a version manager's or conda's root.
pub(super) fn managed_versions(root: &Path) -> impl Iterator<Item = PathBuf> {
    let parents = ["versions", "envs"].map(|name| root.join(name));
    parents
        .into_iter()
        .filter_map(|parent| fs::read_dir(parent).ok())
        .flatten()
        .flatten()
        .map(|entry| entry.path())
}
