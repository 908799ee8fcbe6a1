//! Writing a pack without deltas, and its index.

use std::io::{BufWriter, Write};

use gix::ObjectId;
use gix::objs::Kind;
use gix::odb::pack::data::entry::Header;
use gix::zlib::Compression;
use gix::zlib::stream::deflate;

use super::Git;
use crate::disk;
use crate::error::{At, During, Result};

/// An index holds larger offsets than this in a table of their own.
const LARGE_OFFSET: u32 = 0x8000_0000;

struct Packed {
    id: ObjectId,
    offset: u64,
    crc: u32,
}

pub(crate) struct PackWriter<'a> {
    out: gix::hash::io::Write<&'a mut dyn Write>,
    entry: Vec<u8>,
    offset: u64,
    packed: Vec<Packed>,
}

impl PackWriter<'_> {
    /// Writes a pack of exactly `count` objects, which `fill` adds.
    pub(crate) fn stream(
        git: &Git,
        out: &mut dyn Write,
        count: usize,
        fill: impl FnOnce(&mut PackWriter<'_>) -> Result<()>,
    ) -> Result<()> {
        write_pack(git, out, count, fill).map(drop)
    }

    /// As [`PackWriter::stream`], into the repository. The objects appear all at once.
    pub(crate) fn install(
        git: &Git,
        count: usize,
        fill: impl FnOnce(&mut PackWriter<'_>) -> Result<()>,
    ) -> Result<()> {
        let dir = git.layout.common_dir.join("objects/pack");
        std::fs::create_dir_all(&dir).at(&dir)?;
        let mut pack = BufWriter::with_capacity(1 << 16, disk::object_file(&dir)?);
        let (name, packed) = write_pack(git, &mut pack, count, fill)?;
        let mut index = disk::object_file(&dir)?;
        index.write_all(&encode_index(name, packed)?).at(&dir)?;
        let path = dir.join(format!("pack-{name}.pack"));
        pack.into_inner().at(&path)?.persist(&path).at(&path)?;
        index.persist(path.with_extension("idx")).map(drop).at(&path)
    }

    /// Adds objects of another repository, or of this one.
    pub(crate) fn copy(&mut self, source: &Git, objects: &[ObjectId]) -> Result<()> {
        let mut buffer = Vec::new();
        objects.iter().try_for_each(|id| {
            let object = source.read(id, &mut buffer)?;
            self.add(*id, object.kind, object.data)
        })
    }

    pub(super) fn add(&mut self, id: ObjectId, kind: Kind, content: &[u8]) -> Result<()> {
        // A tree is mostly ids, which do not compress, and a commit is too short to gain much.
        let (header, level) = match kind {
            Kind::Blob => (Header::Blob, Some(Compression::BEST_SPEED)),
            Kind::Tree => (Header::Tree, None),
            Kind::Commit => (Header::Commit, None),
            Kind::Tag => (Header::Tag, None),
        };
        let mut write = || {
            self.entry.clear();
            header.write_to(content.len() as u64, &mut self.entry)?;
            let mut deflater =
                deflate::Write::new(&mut self.entry, level.unwrap_or(Compression::NONE));
            deflater.write_all(content)?;
            deflater.flush()?;
            self.out.write_all(&self.entry)
        };
        write().during("write a pack")?;
        self.packed.push(Packed {
            id,
            offset: self.offset,
            crc: gix::features::hash::crc32(&self.entry),
        });
        self.offset += self.entry.len() as u64;
        Ok(())
    }
}

fn write_pack(
    git: &Git,
    out: &mut dyn Write,
    count: usize,
    fill: impl FnOnce(&mut PackWriter<'_>) -> Result<()>,
) -> Result<(ObjectId, Vec<Packed>)> {
    let header =
        [*b"PACK", 2u32.to_be_bytes(), u32::try_from(count).during("write a pack")?.to_be_bytes()]
            .concat();
    let out = gix::hash::io::Write::new(out, git.object_hash());
    let mut pack =
        PackWriter { out, entry: Vec::new(), offset: header.len() as u64, packed: Vec::new() };
    pack.out.write_all(&header).during("write a pack")?;
    fill(&mut pack)?;
    let name = pack.out.hash.try_finalize().during("write a pack")?;
    pack.out.inner.write_all(name.as_bytes()).during("write a pack")?;
    Ok((name, pack.packed))
}

/// Version 2 of git's pack index.
fn encode_index(name: ObjectId, mut packed: Vec<Packed>) -> Result<Vec<u8>> {
    packed.sort_unstable_by_key(|object| object.id);
    let mut index = [*b"\xfftOc", 2u32.to_be_bytes()].concat();
    for byte in 0..=u8::MAX {
        index.extend(
            (packed.partition_point(|object| object.id.first_byte() <= byte) as u32).to_be_bytes(),
        );
    }
    index.extend(packed.iter().flat_map(|object| object.id.as_bytes()));
    index.extend(packed.iter().flat_map(|object| object.crc.to_be_bytes()));
    let mut large = Vec::new();
    for object in &packed {
        let small = u32::try_from(object.offset).ok().filter(|offset| *offset < LARGE_OFFSET);
        index.extend(small.unwrap_or(LARGE_OFFSET | large.len() as u32).to_be_bytes());
        large.extend(small.is_none().then_some(object.offset));
    }
    index.extend(large.iter().flat_map(|offset| offset.to_be_bytes()));
    index.extend(name.as_bytes());
    let mut hasher = gix::hash::hasher(name.kind());
    hasher.update(&index);
    index.extend(hasher.try_finalize().during("write a pack")?.as_bytes());
    Ok(index)
}
