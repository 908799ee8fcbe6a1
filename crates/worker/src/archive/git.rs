//! Masks credentials inside Git's compressed objects.
//!
//! A masked object keeps its id, so the history around it stands as it was, and shows asterisks.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;

use flate2::read::ZlibDecoder;
use flate2::write::ZlibEncoder;
use flate2::{Compression, CrcWriter};
use gix::hash::{self, ObjectId};
use gix::objs::Kind;
use gix::odb::pack::cache::lru::MemoryCappedHashmap;
use gix::odb::pack::data::entry::Header;
use gix::odb::pack::{self, Bundle};

use super::credentials::Masker;

/// A packed object is read whole, and the agent chooses its size.
const LARGEST_PACKED_OBJECT: usize = 1 << 30;
const CACHE_BYTES: usize = 64 << 20;
const INDEX_HEADER: &[u8] = b"\xfftOc\0\0\0\x02";
/// In an index, this bit turns an offset into a place in the table of large ones.
const LARGE_OFFSET: u32 = 1 << 31;

/// Whether `path` has the name of a loose object: its id, with the first two digits as a directory.
pub(super) fn is_loose_object(path: &Path) -> bool {
    let mut digits = path.iter().rev().map(|name| {
        let name = name.as_encoded_bytes();
        name.iter().all(u8::is_ascii_hexdigit).then_some(name.len())
    });
    matches!((digits.next(), digits.next()), (Some(Some(38 | 62)), Some(Some(2))))
        && path.iter().any(|name| name == "objects")
}

/// Whether the loose object in `file` holds a credential.
pub(super) fn search_loose(file: &File, masker: &Masker, buffer: &mut [u8]) -> io::Result<bool> {
    inflate_masked(file, masker, buffer, io::sink())
}

/// The same object with its credentials masked, as a nameless file in `scratch`.
pub(super) fn mask_loose(
    file: &File,
    masker: &Masker,
    buffer: &mut [u8],
    scratch: &Path,
) -> io::Result<File> {
    let mut masked = ZlibEncoder::new(tempfile::tempfile_in(scratch)?, Compression::default());
    inflate_masked(file, masker, buffer, &mut masked)?;
    masked.finish()
}

fn inflate_masked(
    mut file: &File,
    masker: &Masker,
    buffer: &mut [u8],
    mut to: impl Write,
) -> io::Result<bool> {
    file.rewind()?;
    let (mut object, mut header) = (BufReader::new(ZlibDecoder::new(file)), Vec::new());
    object.by_ref().take(32).read_until(0, &mut header)?;
    let (_, size, _) = gix::objs::decode::loose_header(&header).map_err(io::Error::other)?;
    to.write_all(&header)?;
    masker.copy(object, size, to, buffer)
}

/// A pack with its index.
pub(super) struct Pack {
    bundle: Bundle,
    /// Each object's offset and its place in the index, in the pack's order.
    objects: Vec<(u64, u32)>,
    cache: MemoryCappedHashmap,
    inflate: gix::zlib::Inflate,
}

impl Pack {
    /// `path` is that of the `.pack` file.
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let id = path.file_stem().and_then(|stem| stem.to_str()?.rsplit('-').next());
        let kind = id.and_then(|id| hash::Kind::from_hex_len(id.len())).unwrap_or(hash::Kind::Sha1);
        let Bundle { pack, index } = Bundle::at(path, kind).map_err(io::Error::other)?;
        let mut objects = Vec::from_iter(index.iter().map(|entry| entry.pack_offset).zip(0..));
        objects.sort_unstable();
        let pack = pack.with_alloc_limit_bytes(Some(LARGEST_PACKED_OBJECT));
        let (cache, inflate) = (MemoryCappedHashmap::new(CACHE_BYTES), Default::default());
        Ok(Self { bundle: Bundle { pack, index }, objects, cache, inflate })
    }

    /// The objects that hold a credential.
    pub(super) fn search(&mut self, masker: &Masker) -> io::Result<HashSet<ObjectId>> {
        let (mut found, mut data) = (HashSet::new(), Vec::new());
        for at in 0..self.objects.len() {
            let place = self.objects[at].1;
            self.read(place, &mut data)?;
            if masker.mask(&mut data) {
                found.insert(self.id(place));
            }
        }
        Ok(found)
    }

    /// Writes the pack and its index anew, as nameless files in `scratch`. Only `tainted` objects, and those that are
    /// stored as a change to one, are compressed again.
    pub(super) fn rewrite(
        &mut self,
        tainted: &HashSet<ObjectId>,
        masker: &Masker,
        scratch: &Path,
    ) -> io::Result<[File; 2]> {
        let objects = self.objects.clone();
        let places: HashMap<u64, u32> = objects.iter().copied().collect();
        let ends = objects.iter().skip(1).map(|(offset, _)| *offset);
        let ends = ends.chain([self.bundle.pack.pack_end() as u64]);
        let mut out = self.checksummed(scratch)?;
        let start = pack::data::header::encode(pack::data::Version::V2, places.len() as u32);
        out.write_all(&start)?;
        let (mut written, mut data) = (start.len() as u64, Vec::new());
        let mut rows = vec![(0, 0); objects.len()];
        for (&(offset, place), end) in objects.iter().zip(ends) {
            let entry = self.bundle.pack.entry(offset).map_err(io::Error::other)?;
            // Offsets move, so a base is named by its id.
            let header = match entry.header {
                Header::OfsDelta { base_distance } => {
                    let base = entry.checked_base_pack_offset(base_distance);
                    let base = base.and_then(|offset| places.get(&offset));
                    Header::RefDelta { base_id: self.id(*base.ok_or(io::ErrorKind::InvalidData)?) }
                }
                other => other,
            };
            let mut bytes = CrcWriter::new(Vec::new());
            if tainted.contains(&self.id(place))
                || matches!(header, Header::RefDelta { base_id } if tainted.contains(&base_id))
            {
                self.read(place, &mut data)?.write_to(data.len() as u64, &mut bytes)?;
                masker.mask(&mut data);
                let mut compressed = ZlibEncoder::new(&mut bytes, Compression::default());
                compressed.write_all(&data)?;
                compressed.finish()?;
            } else {
                header.write_to(entry.decompressed_size, &mut bytes)?;
                let compressed = self.bundle.pack.entry_slice(entry.data_offset..end);
                bytes.write_all(compressed.ok_or(io::ErrorKind::InvalidData)?)?;
            }
            rows[place as usize] = (bytes.crc().sum(), written);
            written += bytes.get_ref().len() as u64;
            out.write_all(bytes.get_ref())?;
        }
        let (pack, checksum) = seal(out)?;
        Ok([pack, self.write_index(&rows, checksum, scratch)?])
    }

    /// `rows` has each object's CRC and offset, in the order of their ids.
    fn write_index(&self, rows: &[(u32, u64)], pack: ObjectId, scratch: &Path) -> io::Result<File> {
        let ids = Vec::from_iter(self.bundle.index.iter().map(|entry| entry.oid));
        let mut out = self.checksummed(scratch)?;
        out.write_all(INDEX_HEADER)?;
        for first in 0..=u8::MAX {
            let up_to = ids.partition_point(|id| id.first_byte() <= first);
            out.write_all(&(up_to as u32).to_be_bytes())?;
        }
        ids.iter().try_for_each(|id| out.write_all(id.as_bytes()))?;
        rows.iter().try_for_each(|(crc, _)| out.write_all(&crc.to_be_bytes()))?;
        let mut large = Vec::new();
        for (_, offset) in rows {
            let small = u32::try_from(*offset).ok().filter(|offset| *offset < LARGE_OFFSET);
            out.write_all(&small.unwrap_or(LARGE_OFFSET | large.len() as u32).to_be_bytes())?;
            large.extend(small.is_none().then_some(offset.to_be_bytes()));
        }
        out.write_all(large.as_flattened())?;
        out.write_all(pack.as_bytes())?;
        Ok(seal(out)?.0)
    }

    /// Puts the whole object into `data`, and gives the header that it would have so.
    fn read(&mut self, place: u32, data: &mut Vec<u8>) -> io::Result<Header> {
        let read = self.bundle.get_object_by_index(place, data, &mut self.inflate, &mut self.cache);
        Ok(match read.map_err(io::Error::other)?.0.kind {
            Kind::Tree => Header::Tree,
            Kind::Blob => Header::Blob,
            Kind::Commit => Header::Commit,
            Kind::Tag => Header::Tag,
        })
    }

    fn id(&self, place: u32) -> ObjectId {
        self.bundle.index.oid_at_index(place).to_owned()
    }

    fn checksummed(&self, scratch: &Path) -> io::Result<Checksummed> {
        let file = BufWriter::new(tempfile::tempfile_in(scratch)?);
        Ok(hash::io::Write::new(file, self.bundle.pack.object_hash()))
    }
}

type Checksummed = hash::io::Write<BufWriter<File>>;

/// Ends a file with the hash of all before.
fn seal(mut out: Checksummed) -> io::Result<(File, ObjectId)> {
    let checksum = out.hash.try_finalize().map_err(io::Error::other)?;
    out.inner.write_all(checksum.as_bytes())?;
    Ok((out.inner.into_inner()?, checksum))
}
