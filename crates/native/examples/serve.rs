//! The agent as a program of its own. Its one argument is the settings, as JSON or as a path.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let settings = std::env::args_os().nth(1).ok_or("give the settings as JSON or as a path")?;
    Ok(agentcore_native::run(settings).map_err(|error| error.to_string())?)
}
