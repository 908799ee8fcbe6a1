//! Finding programs in an image, which may have no shell to ask.

use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::protocol::{DIRECTORY, FILE, ON_PATH};

const USUAL: [&str; 6] =
    ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"];

pub(crate) fn print(names: &[String]) -> io::Result<()> {
    let path = env::var_os("PATH").unwrap_or_default();
    let on_path: Vec<_> = env::split_paths(&path).filter(|dir| dir.is_absolute()).collect();
    let mut out = io::stdout().lock();
    for name in names {
        let mut say = |kind, path: &Path| writeln!(out, "{kind} {name} {}", path.display());
        if let Some(found) = on_path.iter().map(|dir| dir.join(name)).find(|file| file.is_file()) {
            say(ON_PATH, &found)?;
        }
        for directory in on_path.iter().cloned().chain(USUAL.map(PathBuf::from)) {
            let Ok(real) = directory.join(name).canonicalize() else { continue };
            // A link to a launcher of many programs is not the program.
            let is_named = real.file_name().is_some_and(|f| f.to_string_lossy().contains(name));
            let Some(beside) = real.parent().filter(|_| is_named && real.is_file()) else {
                continue;
            };
            say(FILE, &real)?;
            let program = real.metadata()?;
            if program.nlink() > 1 {
                for entry in fs::read_dir(beside)?.flatten() {
                    if entry.metadata().is_ok_and(|other| other.ino() == program.ino()) {
                        say(FILE, &entry.path())?;
                    }
                }
            }
            for parts in ["libexec", "lib"].map(|dir| beside.join(format!("../{dir}/{name}-core")))
            {
                parts.canonicalize().map_or(Ok(()), |parts| say(DIRECTORY, &parts))?;
            }
        }
    }
    Ok(())
}
