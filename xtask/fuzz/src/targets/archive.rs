//! A worker's archive, restored.

use std::fs;
use std::io::Write;
use std::os::unix::fs::MetadataExt;

use agentcore_worker::archive;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::support::json;

const MANIFEST: &[u8] = include_bytes!(
    "../../../../fixtures/worker/state/shutdown/20270102-120000.000000-0a1b/manifest.json"
);
const BLOCK: usize = 512;
const CHECKSUM: std::ops::Range<usize> = 148..156;

/// The input is a tar file, which gets the right checksums and seal. Nothing beside the target is made or changed.
pub(super) fn restore(input: &[u8]) {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::none());
    let packed = encoder.write_all(&with_checksums(input)).and_then(|()| encoder.finish());
    let packed = packed.expect("memory can be written");
    let mut manifest: Value = json(MANIFEST);
    manifest["bytes"] = packed.len().into();
    manifest["sha256"] = hex::encode(Sha256::digest(&packed)).into();

    let dir = tempfile::tempdir().expect("a temporary directory can be made");
    let files = [
        ("state.tar.gz", packed),
        ("manifest.json", manifest.to_string().into()),
        ("beside", vec![1]),
    ];
    for (name, contents) in &files {
        fs::write(dir.path().join(name), contents).expect("it can be written");
    }
    let beside = || {
        fs::metadata(dir.path().join("beside"))
            .map(|it| (it.len(), it.mode(), it.nlink(), it.mtime()))
            .ok()
    };
    let before = beside();
    let _ = archive::restore(dir.path(), &dir.path().join("target"));
    assert_eq!(beside(), before);
    let names = fs::read_dir(&dir).expect("it is still there").count();
    assert_eq!(names, files.len() + 1, "only the target is new");
}

fn with_checksums(input: &[u8]) -> Vec<u8> {
    let mut tar = input.to_vec();
    for header in tar.chunks_exact_mut(BLOCK).filter(|block| block[257..].starts_with(b"ustar")) {
        header[CHECKSUM].fill(b' ');
        let sum: u32 = header.iter().map(|byte| u32::from(*byte)).sum();
        header[CHECKSUM].copy_from_slice(format!("{sum:06o}\0 ").as_bytes());
    }
    tar
}
