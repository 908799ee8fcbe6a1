//! Gzip on every core. Each block is a member of its own, and any gzip reader joins them.

use std::fs::File;
use std::io::{self, Write};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;

use flate2::{Compress, Compression, FlushCompress};
use sha2::{Digest, Sha256};

const BLOCK_BYTES: usize = 1024 * 1024;
const SAMPLE_BYTES: usize = 2048;
const SAMPLES: usize = 8;
/// More would only wait for the one thread that reads.
const MOST_THREADS: usize = 8;
/// This library's level 1 has fixed codes, and gives files a third larger than `gzip -1` does.
const LEVEL: Compression = Compression::new(2);
/// After this much, the disk is told to start writing, so that little is left for the last sync.
const SYNC_EVERY_BLOCKS: usize = 64;

/// The size and digest of what was written.
pub(super) struct Written {
    pub(super) bytes: u64,
    pub(super) sha256: String,
}

/// Hands blocks to the compressing threads in turn.
pub(super) struct Blocks {
    block: Vec<u8>,
    threads: Vec<SyncSender<Vec<u8>>>,
    sent: usize,
}

impl Write for Blocks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = bytes.len().min(BLOCK_BYTES - self.block.len());
        self.block.extend_from_slice(&bytes[..taken]);
        if self.block.len() == BLOCK_BYTES {
            self.flush()?;
        }
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        let block = std::mem::replace(&mut self.block, Vec::with_capacity(BLOCK_BYTES));
        self.threads[self.sent % self.threads.len()]
            .send(block)
            .map_err(|_| io::ErrorKind::BrokenPipe)?;
        self.sent += 1;
        Ok(())
    }
}

/// Compresses what `produce` writes and flushes into `file`, and syncs that. The outer error is the file's,
/// which also makes `produce` fail.
pub(super) fn into_file<T>(
    file: &File,
    produce: impl FnOnce(Blocks) -> T,
) -> io::Result<(Written, T)> {
    let count = thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
    thread::scope(|scope| {
        let start = |_| {
            let ((give, blocks), (done, members)) = (sync_channel::<Vec<u8>>(2), sync_channel(2));
            scope.spawn(move || blocks.iter().try_for_each(|block| done.send(member(&block))));
            (give, members)
        };
        let (threads, members) = (0..count).map(start).unzip();
        let (ask_for_sync, asked) = sync_channel(1);
        let syncer = scope.spawn(move || asked.iter().try_for_each(|()| file.sync_data()));
        let writer = scope.spawn(move || write_in_order(members, file, &ask_for_sync));
        let produced = produce(Blocks { block: Vec::with_capacity(BLOCK_BYTES), threads, sent: 0 });
        let written = writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        syncer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        file.sync_all()?;
        Ok((written, produced))
    })
}

fn write_in_order(
    members: Vec<Receiver<io::Result<Vec<u8>>>>,
    mut file: &File,
    ask_for_sync: &SyncSender<()>,
) -> io::Result<Written> {
    let (mut digest, mut bytes) = (Sha256::new(), 0);
    for (index, member) in members.iter().cycle().map_while(|thread| thread.recv().ok()).enumerate()
    {
        let member = member?;
        file.write_all(&member)?;
        digest.update(&member);
        bytes += member.len() as u64;
        if (index + 1) % SYNC_EVERY_BLOCKS == 0 {
            // A sync that is already waiting covers this too.
            let _ = ask_for_sync.try_send(());
        }
    }
    Ok(Written { bytes, sha256: hex::encode(digest.finalize()) })
}

fn member(block: &[u8]) -> io::Result<Vec<u8>> {
    gzip(block, if is_compressed_already(block)? { Compression::none() } else { LEVEL })
}

/// Git's objects, images and packages gain nothing, and are the slowest input that there is.
fn is_compressed_already(block: &[u8]) -> io::Result<bool> {
    let starts =
        block.chunks(BLOCK_BYTES / SAMPLES).map(|part| &part[..part.len().min(SAMPLE_BYTES)]);
    let sample = starts.collect::<Vec<_>>().concat();
    Ok(gzip(&sample, LEVEL)?.len() * 100 > sample.len() * 97)
}

fn gzip(bytes: &[u8], level: Compression) -> io::Result<Vec<u8>> {
    let mut member = Vec::with_capacity(bytes.len() + bytes.len() / 8 + 1024);
    match Compress::new_gzip(level, 15).compress_vec(bytes, &mut member, FlushCompress::Finish)? {
        flate2::Status::StreamEnd => Ok(member),
        _ => Err(io::Error::other("a block grew past the bound of its compression")),
    }
}
