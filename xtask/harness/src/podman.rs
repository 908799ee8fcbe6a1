//! A real container engine for one test, and images that are made here, since none can be pulled.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::tools;

/// Podman with a store of its own, for the body of an [`isolated`](crate::isolated) test, whose end kills whatever it left.
///
/// Inside that body, the `podman` on `PATH` is this one, whatever environment it is given.
#[derive(Debug)]
pub struct Podman {
    root: PathBuf,
}

impl Podman {
    /// Sets it up, or declares a [`skip`](crate::skip()) and gives none.
    ///
    /// # Panics
    /// Outside an isolated body.
    pub fn new() -> Option<Self> {
        assert!(crate::is_isolated(), "Podman runs only in an isolated body");
        if !rustix::process::geteuid().is_root() {
            crate::skip("Podman's store needs root inside the isolation");
            return None;
        }
        let home = PathBuf::from(env::var_os("HOME").expect("the isolation sets it"));
        let root = home.with_file_name("podman");
        let settings = root.join("etc");
        let in_memory = |path: &Path| {
            run(Command::new("mount").args(["--no-mtab", "-t", "tmpfs", "tmpfs"]).arg(path));
        };
        fs::create_dir(&root).expect("the scratch directory should be writable");
        // Podman waits for its disk at every step.
        in_memory(&root);
        fs::create_dir(&settings).expect("the scratch directory should be writable");
        let root_text = root.display();
        let files = [
            (
                "containers.conf",
                format!(
                    "[containers]\ndefault_ulimits = ['nofile=4096:4096', 'nproc=4096:4096']\n\
                     [engine]\nruntime = 'runc'\ncgroup_manager = 'cgroupfs'\nevents_logger = 'none'\n\
                     tmp_dir = '{root_text}/tmp'\nlock_type = 'file'\n"
                ),
            ),
            (
                "storage.conf",
                format!(
                    "[storage]\ndriver = 'vfs'\ngraphroot = '{root_text}/store'\nrunroot = '{root_text}/run'\n"
                ),
            ),
            ("policy.json", r#"{"default": [{"type": "insecureAcceptAnything"}]}"#.to_owned()),
        ];
        for (name, text) in files {
            fs::write(settings.join(name), text).expect("the scratch directory should be writable");
        }
        // Root's Podman reads no settings from its home. These mounts last as long as the isolation.
        run(Command::new("mount")
            .args(["--no-mtab", "--bind"])
            .arg(&settings)
            .arg("/etc/containers"));
        in_memory(Path::new("/run"));
        Some(Self { root })
    }

    /// A command that runs it.
    pub fn command(&self) -> Command {
        Command::new(tools::program("podman"))
    }

    /// Runs it to its end, and gives what it printed.
    ///
    /// # Panics
    /// If it fails.
    pub fn run(&self, args: &[&str]) -> String {
        run(self.command().args(args))
    }

    /// The names of all containers, running or not.
    pub fn containers(&self) -> Vec<String> {
        self.run(&["ps", "--all", "--format={{.Names}}"]).lines().map(str::to_owned).collect()
    }

    /// Makes an image that holds only a static BusyBox, and so no glibc. Returns its name.
    pub fn busybox_image(&self) -> String {
        self.image("busybox", &[])
    }

    /// Makes an image of BusyBox and these programs of the host, each in `/usr/bin`, with the libraries that
    /// they load. Returns its name.
    pub fn image(&self, name: &str, programs: &[PathBuf]) -> String {
        self.image_for(name, programs, &[])
    }

    /// As [`image`](Self::image), with the libraries of `guests` too, which a test mounts from the host.
    pub fn image_for(&self, name: &str, programs: &[PathBuf], guests: &[PathBuf]) -> String {
        let tree = self.root.join("images").join(name);
        let busybox = tools::program("busybox");
        copy(&busybox, &tree.join("bin/busybox"));
        for applet in run(Command::new(&busybox).arg("--list")).lines().filter(|a| *a != "busybox")
        {
            symlink("busybox", tree.join("bin").join(applet)).expect("each applet is listed once");
        }
        for program in programs {
            copy(program, &tree.join("usr/bin").join(program.file_name().expect("it is a file")));
        }
        for program in programs.iter().chain(guests) {
            // `ldd` fails on what is static, which needs nothing.
            let listed =
                Command::new("ldd").arg(program).output().expect("ldd should start").stdout;
            let listed = String::from_utf8_lossy(&listed);
            for library in listed.split_whitespace().filter_map(|word| word.strip_prefix('/')) {
                copy(&Path::new("/").join(library), &tree.join(library));
            }
        }
        // The tree becomes the image's root, which any user must be able to enter.
        fs::set_permissions(&tree, fs::Permissions::from_mode(0o755)).expect("it is ours");
        let archive = tree.with_added_extension("tar");
        run(Command::new("tar").arg("-C").arg(&tree).arg("-cf").arg(&archive).arg("."));
        let image = format!("localhost/{name}:latest");
        let path = "ENV PATH=/usr/local/bin:/usr/bin:/bin";
        run(self.command().args(["import", "--quiet", "--change", path]).arg(&archive).arg(&image));
        fs::remove_dir_all(&tree).expect("it is ours");
        image
    }
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to.parent().expect("it is inside the tree"))
        .and_then(|()| fs::copy(from, to))
        .unwrap_or_else(|error| panic!("cannot copy {}: {error}", from.display()));
}

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}
