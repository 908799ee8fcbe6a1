//! Files that a diff calls binary, and that may be code all the same.
//!
//! One NUL byte in a comment makes a diff leave a file's text out, and most compilers and interpreters do not mind it.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::patch::Section;
use crate::sources::inside;
use crate::{Error, Sources};

const SAMPLE_BYTES: usize = 1 << 20;
const SOURCE_ENDINGS: &str = "bash bat c cc cfg cjs clj cmake cmd conf cpp cs css cts cxx dart dockerfile erl ex exs \
    fish gemfile go gradle groovy h hpp hs htm html ini java jl js json jsx kt kts lua m makefile md mjs mk ml mm mts \
    nix php pl pm proto ps1 py r rakefile rb rs scala sh sql svelte svg swift tf toml ts tsx vue xml yaml yml zig zsh";
const BINARY_ENDINGS: &str = "7z a avif bin bmp bz2 class db dll docx dylib eot exe flac gif gz icns ico jar jpeg \
    jpg mov mp3 mp4 o ogg otf parquet pdf png pptx so sqlite tar tgz tif tiff ttf wasm wav webm webp woff woff2 xlsx \
    xz zip zst";

/// The paths of the binary sections that cannot be taken for data.
pub(super) fn find(
    sections: &[Section],
    sources: Option<&dyn Sources>,
    checkout: &Path,
) -> Result<BTreeSet<String>, Error> {
    let mut found = BTreeSet::new();
    for section in sections.iter().filter(|section| section.binary) {
        let old = section.from.as_deref().unwrap_or(&section.path);
        let base = sources
            .map(|sources| sources.base_file(old))
            .transpose()
            .map_err(Error::at(Path::new(old)))?;
        let head = inside(checkout, &section.path).and_then(|path| {
            let mut sample = Vec::new();
            File::open(path).ok()?.take(SAMPLE_BYTES as u64).read_to_end(&mut sample).ok()?;
            Some(sample)
        });
        let versions: Vec<_> = base.flatten().into_iter().chain(head).collect();
        if may_be_code(&section.path, &versions) {
            found.insert(section.path.clone());
        }
    }
    Ok(found)
}

/// With no version to look at, only a name such as `logo.png` clears a file.
fn may_be_code(path: &str, versions: &[Vec<u8>]) -> bool {
    let ending = path.rsplit(['.', '/']).next().unwrap_or_default();
    let is_among =
        |endings: &str| endings.split(' ').any(|known| known.eq_ignore_ascii_case(ending));
    is_among(SOURCE_ENDINGS)
        || versions.iter().any(|content| is_mostly_text(content))
        || versions.is_empty() && !is_among(BINARY_ENDINGS)
}

fn is_mostly_text(content: &[u8]) -> bool {
    let sample = &content[..content.len().min(SAMPLE_BYTES)];
    let is_script_or_utf16 =
        [b"#!", b"\xff\xfe", b"\xfe\xff"].iter().any(|start| sample.starts_with(*start));
    let characters = sample.utf8_chunks().flat_map(|chunk| chunk.valid().chars());
    let readable: usize =
        characters.filter(|c| !c.is_control() || c.is_whitespace()).map(char::len_utf8).sum();
    is_script_or_utf16 || readable * 4 > sample.len() * 3
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_data_is_cleared() {
        let noise: Vec<u8> = (0..=255).cycle().take(4096).collect();
        let script = [b"#!/bin/sh\nrm -r data\nexit\n".as_slice(), &noise].concat();
        for (path, versions, expected) in [
            ("logo.png", vec![noise.clone()], false),
            ("logo.PNG", vec![], false),
            ("blob", vec![Vec::new(), noise.clone()], false),
            ("blob", vec![], true),
            ("src/a.js", vec![noise.clone()], true),
            ("logo.png", vec![b"run(); /* \0 */\n".to_vec()], true),
            ("install", vec![script], true),
            ("notes", vec![b"was text\n".to_vec(), noise], true),
        ] {
            assert_eq!(may_be_code(path, &versions), expected, "{path}");
        }
    }
}
