//! Compiles the program in `inside/`, statically, for the library to embed.
//!
//! Cargo cannot link one target of a package statically, nor hand it to another, so this calls the compiler itself.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=inside");
    let given = |name| env::var(name).map_err(io::Error::other);
    let program = PathBuf::from(given("OUT_DIR")?).join("inside");
    if given("CARGO_CFG_TARGET_OS")? != "linux" {
        return Ok(());
    }
    let mut rustc = Command::new(given("RUSTC")?);
    rustc.args(["inside/main.rs", "--edition=2024", "--target", &given("TARGET")?, "-o"]);
    rustc.arg(&program).args(["-Ctarget-feature=+crt-static", "-Cpanic=abort"]);
    rustc.args(["-Copt-level=s", "-Cstrip=symbols"]);
    rustc.args(given("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    let output = rustc.output()?;
    if !output.status.success() {
        // The other placements do not need it, and this one says what is missing when it is asked for.
        println!("cargo::warning=the placement container is left out: it needs a static C library");
        for line in String::from_utf8_lossy(&output.stderr).lines() {
            println!("cargo::warning={line}");
        }
        fs::write(program, "")?;
    }
    Ok(())
}
