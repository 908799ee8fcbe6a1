//! Reading and writing objects, on disk or in a buffer that is written later or never.

use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use gix::hashtable::HashMap;
use gix::objs::{
    CommitRef, Data, Exists, Find, FindHeader, Header, Kind, TreeRef, Write, WriteTo, find,
};
use gix::{ObjectId, oid};

use super::{Git, PackWriter};
use crate::Identity;
use crate::error::{During, Error, Result, Unsupported};

/// From this many objects on, one pack is written instead of a file for each. Git's own threshold.
const PACK_FROM: usize = 100;

type Objects = HashMap<ObjectId, (Kind, Vec<u8>)>;

#[derive(Clone, Default)]
pub(super) struct Buffer(Arc<RwLock<Objects>>);

impl Buffer {
    fn read(&self) -> RwLockReadGuard<'_, Objects> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Objects> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A commit that is yet to be written.
pub(crate) struct NewCommit<'a> {
    pub tree: ObjectId,
    pub parents: Vec<ObjectId>,
    pub message: &'a str,
    pub author: Identity,
    pub committer: Identity,
}

impl NewCommit<'_> {
    /// The object, dated now.
    pub(crate) fn into_object(self) -> Result<gix::objs::Commit> {
        if self.message.contains('\0') {
            let rule = "it must not hold a NUL";
            return Err(Error::Invalid {
                what: "commit message",
                value: self.message.to_owned(),
                rule,
            });
        }
        Ok(gix::objs::Commit {
            tree: self.tree,
            parents: self.parents.into(),
            author: self.author.now(),
            committer: self.committer.now(),
            encoding: None,
            message: self.message.into(),
            extra_headers: Vec::new(),
        })
    }
}

impl Git {
    /// Holds new objects back until [`Git::flush`]. Without that call, the repository stays as it is.
    pub(crate) fn buffered(mut self) -> Self {
        self.buffer = Some(Buffer::default());
        self
    }

    pub(crate) fn is_buffered(&self) -> bool {
        self.buffer.is_some()
    }

    pub(crate) fn store(&self, kind: Kind, content: &[u8]) -> Result<ObjectId> {
        let id =
            gix::objs::compute_hash(self.object_hash(), kind, content).during("hash an object")?;
        match &self.buffer {
            None => self.write_loose(kind, content, id)?,
            // Trees and commits are nearly always new, so they are not looked for.
            Some(buffer) if kind != Kind::Blob || !self.listed.exists(&id) => {
                buffer.write().entry(id).or_insert_with(|| (kind, content.to_vec()));
            }
            Some(_) => {}
        }
        Ok(id)
    }

    /// An object that has moved into a new pack meanwhile is written again, which does no harm.
    fn write_loose(&self, kind: Kind, content: &[u8], id: ObjectId) -> Result<()> {
        if !self.listed.exists(&id) {
            self.objects.write_buf_with_known_id(kind, content, id).during("store an object")?;
        }
        Ok(())
    }

    pub(crate) fn store_object(&self, object: &dyn WriteTo) -> Result<ObjectId> {
        let mut content = Vec::new();
        object.write_to(&mut content).during("encode an object")?;
        self.store(object.kind(), &content)
    }

    /// Writes the buffered objects to disk.
    pub(crate) fn flush(&self) -> Result<()> {
        let objects = self
            .buffer
            .as_ref()
            .map(|buffer| std::mem::take(&mut *buffer.write()))
            .unwrap_or_default();
        if objects.len() < PACK_FROM {
            let mut objects = objects.into_iter();
            return objects
                .try_for_each(|(id, (kind, content))| self.write_loose(kind, &content, id));
        }
        PackWriter::install(self, objects.len(), |pack| {
            objects.iter().try_for_each(|(id, (kind, content))| pack.add(*id, *kind, content))
        })
    }

    /// Commits a tree under [`Git::identity`], with a final newline on the message.
    pub(crate) fn commit_tree(
        &self,
        tree: ObjectId,
        parent: Option<ObjectId>,
        message: &str,
    ) -> Result<ObjectId> {
        let (message, identity) = (&format!("{}\n", message.trim_end()), self.identity());
        let parents = parent.into_iter().collect();
        self.store_object(
            &NewCommit { tree, parents, message, author: identity.clone(), committer: identity }
                .into_object()?,
        )
    }

    pub(crate) fn read<'a>(&self, id: &oid, buffer: &'a mut Vec<u8>) -> Result<Data<'a>> {
        self.try_find(id, buffer).during("read an object")?.ok_or_else(|| self.missing(id))
    }

    pub(crate) fn read_tree<'a>(&self, id: &oid, buffer: &'a mut Vec<u8>) -> Result<TreeRef<'a>> {
        TreeRef::from_bytes(self.read(id, buffer)?.data, id.kind()).during("read a tree")
    }

    pub(crate) fn read_commit<'a>(
        &self,
        id: &oid,
        buffer: &'a mut Vec<u8>,
    ) -> Result<CommitRef<'a>> {
        CommitRef::from_bytes(self.read(id, buffer)?.data, id.kind()).during("read a commit")
    }

    /// The tree of a commit, or the tree itself.
    pub(crate) fn tree_of(&self, treeish: ObjectId) -> Result<ObjectId> {
        let mut buffer = Vec::new();
        match self.read(&treeish, &mut buffer)?.try_into_commit_iter() {
            Some(mut commit) => commit.tree_id().during("read a commit"),
            None => Ok(treeish),
        }
    }

    /// The tree of a commit, or the empty tree where there is no commit yet.
    pub(crate) fn tree_or_empty(&self, commit: Option<ObjectId>) -> Result<ObjectId> {
        commit.map_or(Ok(self.object_hash().empty_tree()), |commit| self.tree_of(commit))
    }

    pub(crate) fn entry_at(
        &self,
        treeish: ObjectId,
        path: &[u8],
    ) -> Result<Option<gix::objs::tree::Entry>> {
        let (mut top, mut buffer) = (Vec::new(), Vec::new());
        let tree = self.read(&self.tree_of(treeish)?, &mut top)?;
        let entries = gix::objs::TreeRefIter::from_bytes(tree.data, treeish.kind());
        entries
            .lookup_entry(self, &mut buffer, path.split(|byte| *byte == b'/'))
            .during("read a tree")
    }

    pub(crate) fn missing(&self, id: &oid) -> Error {
        let config = self.config_snapshot();
        let mut remotes = config.sections_by_name("remote").into_iter().flatten();
        if remotes.any(|remote| remote.value("promisor").is_some()) {
            return Unsupported::PartialClone.into();
        }
        Error::Vcs { action: "read an object", cause: format!("the repository does not have {id}") }
    }
}

impl Find for Git {
    fn try_find<'a>(
        &self,
        id: &oid,
        buffer: &'a mut Vec<u8>,
    ) -> Result<Option<Data<'a>>, find::Error> {
        let held = self.buffer.as_ref().map(Buffer::read);
        let Some((kind, content)) = held.as_ref().and_then(|objects| objects.get(id)) else {
            return self.repo.try_find(id, buffer);
        };
        buffer.clone_from(content);
        Ok(Some(Data { kind: *kind, object_hash: id.kind(), data: buffer }))
    }
}

impl FindHeader for Git {
    fn try_header(&self, id: &oid) -> Result<Option<Header>, find::Error> {
        let held = self.buffer.as_ref().map(Buffer::read);
        match held.as_ref().and_then(|objects| objects.get(id)) {
            Some((kind, content)) => Ok(Some(Header { kind: *kind, size: content.len() as u64 })),
            None => self.repo.try_header(id),
        }
    }
}
