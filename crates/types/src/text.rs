//! Text as people save it: the one reader of the files that a user names.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// No prompt or configuration is longer; a wrong file or an endless pipe may be.
pub const MAX_BYTES: usize = 32 << 20;

/// Reads up to [`MAX_BYTES`] of UTF-8, without the byte order mark and carriage returns that some editors add.
pub fn read(source: impl Read) -> io::Result<String> {
    Ok(read_with_endings(source, MAX_BYTES)?.replace("\r\n", "\n"))
}

/// [`read`] for the file at `path`.
pub fn read_file(path: impl AsRef<Path>) -> io::Result<String> {
    read(File::open(path)?)
}

/// [`read`] with a limit of whole MiB, which leaves CRLF as it was saved.
pub fn read_with_endings(source: impl Read, max_bytes: usize) -> io::Result<String> {
    let mut bytes = Vec::new();
    source.take(max_bytes as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > max_bytes {
        let cause = format!("it is larger than {} MiB", max_bytes >> 20);
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, cause));
    }
    // UTF-16 without a byte order mark can be valid UTF-8, full of zeros.
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text =
        text.ok_or_else(|| io::Error::new(io::ErrorKind::InvalidData, "it is not UTF-8 text"))?;
    let text = text.trim_start_matches('\u{feff}');
    Ok(if text.contains('\n') { text.to_owned() } else { text.replace('\r', "\n") })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_from_windows_reads_like_a_clean_one() {
        let saved = "\u{feff}é\r\n\r\nb\r\n".as_bytes();
        assert_eq!(read(saved).unwrap(), "é\n\nb\n");
        assert_eq!(read_with_endings(saved, MAX_BYTES).unwrap(), "é\r\n\r\nb\r\n");
        assert_eq!(read(&b"a\rb\r"[..]).unwrap(), "a\nb\n");
    }

    #[test]
    fn another_encoding_or_an_endless_source_is_refused() {
        for saved in [&b"\xff\xfea\0"[..], b"a\0b\0", b"caf\xe9"] {
            assert_eq!(read(saved).unwrap_err().to_string(), "it is not UTF-8 text");
        }
        assert_eq!(read(io::repeat(b'a')).unwrap_err().to_string(), "it is larger than 32 MiB");
        assert!(read_with_endings(io::repeat(b'a').take(1 << 20), 1 << 20).is_ok());
    }
}
