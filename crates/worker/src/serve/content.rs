//! A prompt's blocks as text for any agent. Binary blocks become files that its own tools can open.

use std::io::Write;
use std::path::Path;

use agentcore_acp::{Content, RpcError};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

/// The prompt as one text, with each binary block saved in `attachments` and named by its path.
pub(super) fn flatten(prompt: Vec<Content>, attachments: &Path) -> Result<String, RpcError> {
    let block = |block| match block {
        Content::Image { mime_type, data } => attach("An image", &mime_type, &data, attachments),
        Content::Blob { uri, mime_type, data } => {
            attach(&format!("The file {uri:?}"), &mime_type.unwrap_or_default(), &data, attachments)
        }
        other => Ok(other),
    };
    let text = Content::join_text(&prompt.into_iter().map(block).collect::<Result<Vec<_>, _>>()?);
    if text.trim().is_empty() {
        Err(RpcError::invalid_params("the prompt is empty"))
    } else {
        Ok(text)
    }
}

fn attach(
    what: &str,
    mime_type: &str,
    data: &str,
    attachments: &Path,
) -> Result<Content, RpcError> {
    let bytes = STANDARD
        .decode(data)
        .map_err(|error| RpcError::invalid_params(format!("a block is not base64: {error}")))?;
    // Agents tell an image or a PDF by the end of its name.
    let subtype = mime_type.rsplit('/').next().unwrap_or_default();
    let extension: String =
        subtype.chars().take_while(char::is_ascii_alphanumeric).take(8).collect();
    let suffix = format!(".{}", if extension.is_empty() { "bin" } else { &extension });
    let saving = || -> std::io::Result<_> {
        let (mut file, path) =
            tempfile::Builder::new().prefix("").suffix(&suffix).tempfile_in(attachments)?.keep()?;
        file.write_all(&bytes).map(|()| path)
    };
    let path = saving().map_err(RpcError::internal)?;
    Ok(Content::Text(format!("[{what} is attached. Open it with your tools: {}]", path.display())))
}
