//! Reading, listing and searching: the tools of `agentcore-mcp`, and a look at images.

use std::path::{Path, PathBuf};

use agentcore_loop::{BoxError, Tool, ToolOutput};
use agentcore_mcp::files::{FileError, Roots};
use agentcore_model::Media;
use serde_json::Value;

use super::mcp::output;

/// Providers take 5 MB of base64.
const MAX_IMAGE_BYTES: u64 = 3_750_000;
/// Extension, MIME type and first bytes.
const IMAGE_FORMATS: [(&str, &str, &[u8]); 5] = [
    ("png", "image/png", b"\x89PNG"),
    ("jpg", "image/jpeg", b"\xff\xd8\xff"),
    ("jpeg", "image/jpeg", b"\xff\xd8\xff"),
    ("gif", "image/gif", b"GIF8"),
    ("webp", "image/webp", b"RIFF"),
];

pub(super) fn tools(cwd: &Path) -> Result<Vec<Tool>, FileError> {
    // What may be read is the sandbox's decision, except that `/proc` would show our token.
    let roots = Roots::new([cwd, Path::new("/")])?.hide("/proc");
    let tools = roots.tools().into_iter().map(|tool| {
        let info = tool.info().clone();
        let images_from = (info.name == "read_file").then(|| cwd.to_owned());
        let note = if images_from.is_some() {
            " It also shows PNG, JPEG, GIF and WebP images."
        } else {
            ""
        };
        Tool::raw(
            info.name,
            info.description + note,
            info.input_schema,
            move |arguments: Value, _| {
                let image = images_from.as_ref().and_then(|cwd| image_path(cwd, &arguments));
                let tool = tool.clone();
                async move {
                    match image {
                        Some(path) => {
                            tokio::task::spawn_blocking(move || read_image(&path)).await?
                        }
                        None => Ok(output(tool.call(&arguments).await)),
                    }
                }
            },
        )
    });
    Ok(tools.collect())
}

fn image_path(cwd: &Path, arguments: &Value) -> Option<PathBuf> {
    let path = cwd.join(arguments["path"].as_str()?);
    let extension = path.extension()?;
    let is_image = IMAGE_FORMATS.iter().any(|(known, ..)| extension.eq_ignore_ascii_case(known));
    (is_image && path.is_file()).then_some(path)
}

/// The content decides the type, since one that a provider rejects would fail every later request.
fn read_image(path: &Path) -> Result<ToolOutput, BoxError> {
    if path.metadata()?.len() > MAX_IMAGE_BYTES {
        return Err(format!(
            "{path:?} has more than {MAX_IMAGE_BYTES} bytes. Scale it down first."
        )
        .into());
    }
    let data = std::fs::read(path)?;
    let format = IMAGE_FORMATS.iter().find(|(.., magic)| data.starts_with(magic));
    let (_, mime_type, _) = format.ok_or_else(|| format!("{path:?} does not hold an image."))?;
    Ok(Media::bytes(*mime_type, data).into())
}
