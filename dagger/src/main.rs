//! Runs `cargo xtask` on this checkout in a container. The arguments go to xtask, and are `check` if there are none.

use std::env;

use dagger_sdk::{Container, ContainerWithExecOptsBuilder, HostDirectoryOptsBuilder, Query};
use eyre::Result;

const RUST_IMAGE: &str = "docker.io/library/rust:1.95-bookworm";
const MICROMAMBA_IMAGE: &str = "docker.io/mambaorg/micromamba:2.9.0";
const CHECKOUT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

#[tokio::main]
async fn main() -> Result<()> {
    let mut arguments: Vec<_> = env::args().skip(1).collect();
    if arguments.is_empty() {
        arguments.push("check".to_owned());
    }
    dagger_sdk::connect(|client| async move {
        // Tests make namespaces, mounts and containers of their own. The checks need no such power.
        let privileged = arguments[0] != "check";
        let options = ContainerWithExecOptsBuilder::default()
            .insecure_root_capabilities(privileged)
            .build()?;
        let command = ["cargo", "xtask"].map(String::from).into_iter().chain(arguments).collect();
        let finished = checkout(&client)?.with_exec_opts(command, options);
        print!("{}", finished.stdout().await?);
        eprint!("{}", finished.stderr().await?);
        Ok(())
    })
    .await?;
    Ok(())
}

/// What xtask needs before it installs its own tools.
fn toolchain(client: &Query) -> Container {
    let micromamba = client.container().from(MICROMAMBA_IMAGE).file("/bin/micromamba");
    client
        .container()
        .from(RUST_IMAGE)
        .with_exec(vec!["rustup", "component", "add", "clippy", "rustfmt"])
        .with_file("/usr/local/bin/micromamba", micromamba)
        .with_env_variable("CARGO_INCREMENTAL", "0")
        .with_env_variable("CI", "true")
}

/// The toolchain with the sources. Downloads, tools and compiled dependencies are kept between runs.
fn checkout(client: &Query) -> Result<Container> {
    let unwanted = vec![".git", ".jj", "**/target"];
    let filter = HostDirectoryOptsBuilder::default().exclude(unwanted).gitignore(true).build()?;
    Ok(toolchain(client)
        .with_directory("/src", client.host().directory_opts(CHECKOUT, filter))
        .with_workdir("/src")
        .with_mounted_cache("/usr/local/cargo/registry", client.cache_volume("agentcore-registry"))
        .with_mounted_cache("/src/target", client.cache_volume("agentcore-target"))
        // xtask asks git which files there are, and needs no history.
        .with_exec(vec!["git", "init", "--quiet"]))
}
