//! Sessions in SQLite: a row for each session, and a row for each message.

use std::fs::{DirBuilder, OpenOptions};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use rusqlite::{Connection, ErrorCode, OptionalExtension, TransactionBehavior, params};

use crate::session::lock;
use crate::{BoxError, Claim, IfMissing, Snapshot, Store, StoreError};

const VERSION: i64 = 1;
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);
const SCHEMA: &str = "
    CREATE TABLE sessions (
        id       TEXT PRIMARY KEY,
        owner    INTEGER NOT NULL,
        head     TEXT NOT NULL, -- the snapshot as JSON, less its messages
        messages INTEGER NOT NULL,
        created  INTEGER NOT NULL, -- microseconds since 1970
        updated  INTEGER NOT NULL
    ) STRICT;
    CREATE INDEX sessions_by_update ON sessions (updated DESC, id);
    CREATE TABLE messages (
        session  TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
        position INTEGER NOT NULL,
        message  TEXT NOT NULL,
        PRIMARY KEY (session, position)
    ) STRICT;";

/// A [`Store`] in one SQLite file, which several processes may share. Clones share a connection.
///
/// A save that has returned survives the death of the process. A power cut may lose the last few.
#[derive(Debug, Clone)]
pub struct SqliteStore(Arc<Mutex<Connection>>);

/// A stored session, in a list.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct SessionSummary {
    /// Its id.
    pub id: String,
    /// The length of its history.
    pub messages: u32,
    /// When it was first opened.
    pub created: Timestamp,
    /// When it was last saved.
    pub updated: Timestamp,
}

/// A part of a list. The default is the first hundred.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Page {
    /// How many to return.
    pub limit: u32,
    /// How many to skip.
    pub offset: u32,
}

impl Default for Page {
    fn default() -> Self {
        Self { limit: 100, offset: 0 }
    }
}

impl SqliteStore {
    /// Opens or creates the file. What it creates, folders too, only the user can read.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        let path = path.as_ref();
        let opened = create_privately(path).and_then(|path| Self::prepare(Connection::open(path)?));
        opened.map_err(|cause| match cause.downcast::<StoreError>() {
            Ok(error) => *error,
            Err(cause) => StoreError::backend(format!("{}: {cause}", path.display())),
        })
    }

    /// A store that lasts as long as its clones do.
    pub fn in_memory() -> Result<Self, StoreError> {
        Self::prepare(Connection::open_in_memory().map_err(StoreError::backend)?).map_err(typed)
    }

    fn prepare(mut connection: Connection) -> Result<Self, BoxError> {
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON")?;
        use_write_ahead_log(&connection)?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        match transaction.pragma_query_value(None, "user_version", |row| row.get(0))? {
            0 => {
                transaction.execute_batch(SCHEMA)?;
                transaction.pragma_update(None, "user_version", VERSION)?;
            }
            VERSION => {}
            found => return Err(StoreError::Version { found, supported: VERSION }.into()),
        }
        transaction.commit()?;
        Ok(Self(Arc::new(Mutex::new(connection))))
    }

    /// Reads a session as it was last saved, without taking it over or repairing it.
    pub async fn load(&self, id: &str) -> Result<Snapshot, StoreError> {
        let id = id.to_owned();
        self.transact(TransactionBehavior::Deferred, move |db| read(db, &id)).await
    }

    /// Deletes a session.
    pub async fn delete(&self, id: &str) -> Result<(), StoreError> {
        let id = id.to_owned();
        self.transact(TransactionBehavior::Immediate, move |db| {
            match db.execute("DELETE FROM sessions WHERE id = ?", [&id])? {
                0 => Err(StoreError::NotFound(id).into()),
                _ => Ok(()),
            }
        })
        .await
    }

    /// The sessions, the most recently saved first.
    pub async fn list(&self, page: Page) -> Result<Vec<SessionSummary>, StoreError> {
        self.transact(TransactionBehavior::Deferred, move |db| {
            let mut select = db.prepare_cached(
                "SELECT id, messages, created, updated FROM sessions
                 ORDER BY updated DESC, id LIMIT ? OFFSET ?",
            )?;
            let rows = select.query_and_then([page.limit, page.offset], |row| {
                Ok(SessionSummary {
                    id: row.get(0)?,
                    messages: row.get(1)?,
                    created: Timestamp::from_microsecond(row.get(2)?)?,
                    updated: Timestamp::from_microsecond(row.get(3)?)?,
                })
            })?;
            rows.collect()
        })
        .await
    }

    async fn transact<T: Send + 'static>(
        &self,
        behavior: TransactionBehavior,
        work: impl FnOnce(&Connection) -> Result<T, BoxError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let connection = Arc::clone(&self.0);
        let task = tokio::task::spawn_blocking(move || {
            let mut connection = lock(&connection);
            let transaction = connection.transaction_with_behavior(behavior)?;
            let value = work(&transaction)?;
            transaction.commit()?;
            Ok(value)
        });
        task.await.map_err(StoreError::backend)?.map_err(typed)
    }
}

#[async_trait]
impl Store for SqliteStore {
    async fn claim(&self, id: &str, if_missing: IfMissing) -> Result<Claim, StoreError> {
        let id = id.to_owned();
        self.transact(TransactionBehavior::Immediate, move |db| {
            if if_missing == IfMissing::Create {
                let insert = "INSERT OR IGNORE INTO sessions VALUES (?1, 0, '{}', 0, ?2, ?2)";
                db.execute(insert, params![id, Timestamp::now().as_microsecond()])?;
            }
            let snapshot = read(db, &id)?;
            // Random rather than counted, so that deleting a session does not revive an old claim.
            let take = "UPDATE sessions SET owner = random() WHERE id = ? RETURNING owner";
            let owner: i64 = db.query_row(take, [&id], |row| row.get(0))?;
            Ok(Claim { owner: owner.cast_unsigned(), snapshot })
        })
        .await
    }

    async fn save(
        &self,
        id: &str,
        owner: u64,
        snapshot: &Snapshot,
        unchanged: usize,
    ) -> Result<(), StoreError> {
        let (id, mut head) = (id.to_owned(), snapshot.clone());
        let messages = std::mem::take(&mut head.state.messages);
        self.transact(TransactionBehavior::Immediate, move |db| {
            let (head, count) = (serde_json::to_string(&head)?, u32::try_from(messages.len())?);
            let now = Timestamp::now().as_microsecond();
            let mut update = db.prepare_cached(
                "UPDATE sessions SET head = ?, messages = ?, updated = ? WHERE id = ? AND owner = ?",
            )?;
            if update.execute(params![head, count, now, id, owner.cast_signed()])? == 0 {
                return Err(StoreError::Superseded(id).into());
            }
            db.prepare_cached("DELETE FROM messages WHERE session = ? AND position >= ?")?
                .execute(params![id, u32::try_from(unchanged)?])?;
            let mut insert = db.prepare_cached("INSERT INTO messages VALUES (?, ?, ?)")?;
            for (position, message) in (0..count).zip(&messages).skip(unchanged) {
                insert.execute(params![id, position, serde_json::to_string(message)?])?;
            }
            Ok(())
        })
        .await
    }
}

fn read(db: &Connection, id: &str) -> Result<Snapshot, BoxError> {
    let head = db.query_row("SELECT head FROM sessions WHERE id = ?", [id], |row| row.get(0));
    let head: String = head.optional()?.ok_or_else(|| StoreError::NotFound(id.to_owned()))?;
    let mut snapshot: Snapshot = serde_json::from_str(&head)?;
    let mut select =
        db.prepare("SELECT message FROM messages WHERE session = ? ORDER BY position")?;
    snapshot.state.messages = select
        .query_and_then([id], |row| Ok(serde_json::from_str(row.get_ref(0)?.as_str()?)?))?
        .collect::<Result<_, BoxError>>()?;
    Ok(snapshot)
}

/// SQLite does not wait for this one lock when two processes create the same file at once.
fn use_write_ahead_log(connection: &Connection) -> rusqlite::Result<()> {
    let started = std::time::Instant::now();
    loop {
        match connection.pragma_update(None, "journal_mode", "WAL") {
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                    && started.elapsed() < BUSY_TIMEOUT =>
            {
                std::thread::sleep(Duration::from_millis(5));
            }
            outcome => return outcome,
        }
    }
}

/// Returns the absolute path, which SQLite cannot take for a URI or for `:memory:`.
fn create_privately(path: &Path) -> Result<std::path::PathBuf, BoxError> {
    let (mut folders, mut file) = (DirBuilder::new(), OpenOptions::new());
    #[cfg(unix)]
    {
        use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
        folders.mode(0o700);
        file.mode(0o600);
    }
    let path = std::path::absolute(path)?;
    if let Some(parent) = path.parent() {
        folders.recursive(true).create(parent)?;
    }
    // An existing file is not opened here: closing it would drop this process's SQLite locks.
    match file.write(true).create_new(true).open(&path) {
        Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => Err(error.into()),
        _ => Ok(path),
    }
}

fn typed(cause: BoxError) -> StoreError {
    cause.downcast().map_or_else(StoreError::backend, |error| *error)
}
