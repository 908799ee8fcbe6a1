//! Lends a user's stored login to sessions, and brings each refresh back.
//!
//! A refresh token works once. So all sessions on one login share one copy of it, which is kept in step with the
//! user's file. The copy is never in a session's directory, and the last session to end removes it.

mod renewal;
mod tokens;

use std::fs::{File, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use agentcore_gateway::Outbound;
use agentcore_grants::{Access, Environment, Grants, HostRule};
use rustix::fs::{Mode, OFlags};
use serde_json::Value;

use crate::backend::{Backend, Login, LoginLookup, Unsupported};
use crate::store::{self, Store, StoreError};
use crate::{Error, generated, personal};

/// What a report says of a session on a stored login.
pub(crate) const NOT_HELD: &str = "The session can read the login, and its model traffic is not metered: keeping the key and any cap rests on the agent, and the cost is its own count.";

/// Where the copy's directory appears in a session's home.
const IN_HOME: &str = ".agentcore-login";
const POLL: Duration = Duration::from_millis(200);
/// A copy that stays unreadable for this long is not in the middle of being written.
const WRITING_TIME: Duration = Duration::from_secs(2);
/// How long a session that starts on an expired token keeps others waiting for its refresh.
const REFRESH_TIME: Duration = Duration::from_secs(30);
const RENEWAL_PAUSE: Duration = Duration::from_secs(60);
const MAX_BYTES: u64 = 1024 * 1024;

/// A user's login, and the place of the sessions' copy.
#[derive(Debug, Clone)]
pub(crate) struct Stored {
    format: Login,
    /// The agent's directory of settings, from a home.
    settings: &'static str,
    source: PathBuf,
    /// Has `shared/`, which sessions write, and beside it what they must not.
    state: PathBuf,
}

/// The login file of `backend`'s user, which must hold a login.
pub(crate) fn find(backend: &dyn Backend, host: &Environment) -> Result<(Login, PathBuf), Error> {
    let (account, title) = (backend.account(), backend.descriptor().title);
    let format = account.login.ok_or_else(|| Error::Unsupported {
        title,
        option: Unsupported::new("a stored login here", "leave out --login, and set a key"),
    })?;
    let path = account.file(format.file, host);
    let document: Value = personal::read_json(path.clone())?;
    let real = path.and_then(|path| path.canonicalize().ok());
    real.filter(|_| tokens::is_login(&format, &document)).map(|real| (format, real)).ok_or_else(
        || match format.token_advice.filter(|_| is_in_keychain(backend, host)) {
            Some(advice) => Error::invalid(
                format!("{title}'s login is in the keychain, which no session can reach"),
                advice,
            ),
            None => Error::invalid(
                format!("{title} has no stored login"),
                format!("run `{}`", format.command),
            ),
        },
    )
}

fn is_in_keychain(backend: &dyn Backend, host: &Environment) -> bool {
    let account = backend.account();
    account.login.and_then(|login| login.keychain_sign).is_some_and(|(file, member)| {
        personal::read_json::<Value>(account.home_file(file, host))
            .is_ok_and(|it| it[member].is_object())
    })
}

/// The one step that puts the user's login to work, if there is one.
pub(crate) fn advice(backend: &dyn Backend, host: &Environment) -> Option<&'static str> {
    match find(backend, host) {
        Ok(_) => Some("add --login to use it; the session can then read it"),
        Err(_) => backend.account().login?.token_advice.filter(|_| is_in_keychain(backend, host)),
    }
}

impl Stored {
    pub(crate) fn of(
        backend: &dyn Backend,
        host: &Environment,
        store: &Store,
    ) -> Result<Self, Error> {
        let (format, source) = find(backend, host)?;
        let name = format!(
            "{}-{:.16}",
            backend.descriptor().name,
            tokens::digest(source.as_os_str().as_bytes())
        );
        let state = store.root().join("logins").join(name);
        Ok(Self { format, settings: backend.account().directory, source, state })
    }

    /// Adds the vendor's hosts.
    pub(crate) fn grant_hosts(&self, grants: Grants) -> Grants {
        let rules = self
            .format
            .hosts
            .iter()
            .filter_map(|host| format!("{host}:443").parse::<HostRule>().ok());
        rules.fold(grants, Grants::host)
    }

    /// Makes the copy, or joins the sessions that have it. It blocks while another session refreshes an expired one.
    pub(crate) fn lend(self, outbound: Outbound) -> Result<Loan, StoreError> {
        store::create_private_dir(&self.state)?;
        let state = self.state.clone();
        Loan::begin(self, outbound).map_err(StoreError::at(&state))
    }

    fn shared(&self) -> PathBuf {
        self.state.join("shared")
    }

    fn copy(&self) -> PathBuf {
        self.shared().join(self.format.file)
    }

    /// The digest of the tokens on which the two files last agreed, by which a change is traced to one of them.
    fn agreed(&self) -> PathBuf {
        self.state.join("agreed.json")
    }

    fn lock_file(&self, name: &str) -> io::Result<File> {
        store::create_private_file(&self.state.join(name)).map_err(io::Error::other)
    }

    /// Keeps other supervisors from both files, whichever state directory they have.
    fn lock(&self) -> io::Result<Lock> {
        Lock::exclusive(File::open(self.source.parent().unwrap_or(&self.source))?)
    }

    /// Brings the user's file and the copy into step, and gives the login. Where both changed, the user's holds.
    fn reconcile(&self, _: &Lock, patience: Duration) -> io::Result<Value> {
        let format = &self.format;
        let mut own =
            read(&self.source).filter(|own| tokens::is_login(format, own)).ok_or_else(|| {
                io::Error::other(format!("{} no longer holds a login", self.source.display()))
            })?;
        let is_unchanged = read(&self.agreed()) == Some(tokens::mark(format, &own));
        match read(&self.copy()).and_then(|copy| tokens::renewed(format, &own, &copy)) {
            Some(same) if same == own && is_unchanged => return Ok(own),
            Some(renewed) if is_unchanged => {
                replace(&self.source, &renewed)?;
                own = renewed;
            }
            None if is_unchanged && age(&self.copy()).is_some_and(|age| age < patience) => {
                return Ok(own);
            }
            _ => replace(&self.copy(), &tokens::excerpt(format, &own))?,
        }
        replace(&self.agreed(), &tokens::mark(format, &own))?;
        Ok(own)
    }

    fn keep_in_step(&self, patience: Duration) -> io::Result<Value> {
        self.reconcile(&self.lock()?, patience)
    }

    /// Keeps the files in step and the login fresh until `stopped`. With a `turn`, this session's agent refreshes first.
    fn watch(&self, stopped: &mpsc::Receiver<()>, mut turn: Option<Lock>, outbound: &Outbound) {
        let began = Instant::now();
        let mut next_renewal = began;
        while stopped.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
            // A failure that lasts is reported when the loan ends.
            let login = self.keep_in_step(WRITING_TIME).ok();
            let expires_within =
                |time| login.as_ref().map(|it| tokens::expires_within(&self.format, it, time));
            let is_fresh = expires_within(tokens::AGENTS_LEAD) == Some(false);
            turn.take_if(|_| is_fresh || began.elapsed() > REFRESH_TIME);
            if let (Some(how), None) = (&self.format.renewal, &turn)
                && expires_within(renewal::LEAD) == Some(true)
                && next_renewal <= Instant::now()
            {
                // If no try works, the agents still refresh by themselves.
                if let Err(error) = self.renew(how, outbound) {
                    tracing::warn!(%error, "the login could not be renewed");
                }
                next_renewal = Instant::now() + RENEWAL_PAUSE;
            }
        }
    }
}

/// A session's use of the copy. Dropping it writes back the last refresh.
#[derive(Debug)]
pub(crate) struct Loan {
    stored: Stored,
    /// Locked, shared, by each session for as long as it runs.
    users: File,
    watcher: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl Loan {
    fn begin(stored: Stored, outbound: Outbound) -> io::Result<Self> {
        // Agents that take no lock would all refresh an expired token at once, and all but one would fail.
        let takes_turns = stored.format.lookup == LoginLookup::Link;
        let mut turn =
            takes_turns.then(|| Lock::exclusive(stored.lock_file("turn")?)).transpose()?;
        let mut loan =
            Self { users: stored.lock_file("users")?, stored: stored.clone(), watcher: None };
        let lock = stored.lock()?;
        loan.users.lock_shared()?;
        store::create_private_dir(&stored.shared()).map_err(io::Error::other)?;
        let login = stored.reconcile(&lock, WRITING_TIME)?;
        turn.take_if(|_| !tokens::expires_within(&stored.format, &login, tokens::AGENTS_LEAD));

        let (stop, stopped) = mpsc::channel();
        let watching = std::thread::Builder::new().name("login".into());
        let watching = watching.spawn(move || stored.watch(&stopped, turn, &outbound))?;
        loan.watcher = Some((stop, watching));
        Ok(loan)
    }

    /// Shows the copy in the session's home.
    pub(crate) fn grant(&self, grants: Grants) -> Grants {
        grants.bind_in_home(self.stored.shared(), IN_HOME, Access::Write)
    }

    /// Leads the agent to the copy. `home` is on the host, and `inside` is the same as the session sees it.
    pub(crate) fn point_to(
        &self,
        home: &Path,
        inside: &Path,
        environment: &mut Environment,
    ) -> Result<(), StoreError> {
        let Stored { format, settings, .. } = &self.stored;
        let directory = inside.join(IN_HOME);
        match format.lookup {
            LoginLookup::Variable(name) => environment.set(name, directory),
            LoginLookup::Link => {
                generated::link(
                    home,
                    &Path::new(settings).join(format.file),
                    &directory.join(format.file),
                )?;
            }
        }
        Ok(())
    }

    /// Writes back the last refresh, and removes the copy unless another session has it. If the refresh cannot be
    /// written, the copy stays for the next session to try.
    pub(crate) fn end(&mut self) -> io::Result<()> {
        let Some((stop, watching)) = self.watcher.take() else { return Ok(()) };
        drop(stop);
        let _ = watching.join();
        let lock = self.stored.lock()?;
        let is_logged_in = read(&self.stored.source)
            .is_some_and(|own| tokens::is_login(&self.stored.format, &own));
        let kept = is_logged_in.then(|| self.stored.reconcile(&lock, WRITING_TIME)).transpose();
        self.users.unlock()?;
        kept?;
        match self.users.try_lock() {
            Ok(()) => {
                self.users.unlock()?;
                store::remove_tree(&self.stored.shared()).map_err(io::Error::other)
            }
            Err(TryLockError::WouldBlock) => Ok(()),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let _ = self.end();
    }
}

struct Lock(File);

impl Lock {
    fn exclusive(file: File) -> io::Result<Self> {
        file.lock().map(|()| Self(file))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // A child that another thread has forked may share the descriptor, so closing is not enough.
        let _ = self.0.unlock();
    }
}

/// A session can put anything in the copy's place: a link, a pipe, or a file without end.
fn read(path: &Path) -> Option<Value> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty()).ok()?);
    let mut text = String::new();
    file.take(MAX_BYTES).read_to_string(&mut text).ok()?;
    serde_json::from_str(text.trim_start_matches('\u{feff}')).ok()
}

fn age(path: &Path) -> Option<Duration> {
    path.symlink_metadata().ok()?.modified().ok()?.elapsed().ok()
}

/// Replaces `path` in one step, and durably: the tokens that it had no longer work.
fn replace(path: &Path, document: &Value) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(format!("{document:#}\n").as_bytes())?;
    file.as_file().sync_all()?;
    if path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
        store::remove_tree(path).map_err(io::Error::other)?;
    }
    file.persist(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::backends::Codex;

    fn login(token: &str, account: &str) -> Value {
        let tokens = json!({"id_token": "id", "access_token": token, "refresh_token": token, "account_id": account});
        json!({"tokens": tokens, "OPENAI_API_KEY": "the user's"})
    }

    fn stored() -> (tempfile::TempDir, Stored) {
        let dir = tempfile::tempdir().unwrap();
        replace(&dir.path().join("auth.json"), &login("first", "me")).unwrap();
        let host = Environment::from_iter([("CODEX_HOME", dir.path())]);
        let stored = Stored::of(&Codex, &host, &Store::new(dir.path().join("state"))).unwrap();
        (dir, stored)
    }

    #[test]
    fn a_refresh_goes_either_way_and_the_last_session_removes_the_copy() {
        let (_dir, stored) = stored();
        let [one, two] = [(); 2].map(|()| stored.clone().lend(Outbound::default()).unwrap());
        assert_eq!(
            read(&stored.copy()).unwrap(),
            json!({"tokens": login("first", "me")["tokens"]})
        );

        replace(
            &stored.copy(),
            &json!({"tokens": login("second", "me")["tokens"], "OPENAI_API_KEY": "planted"}),
        )
        .unwrap();
        drop(one);
        assert_eq!(read(&stored.source).unwrap(), login("second", "me"));

        replace(&stored.source, &login("third", "me")).unwrap();
        stored.keep_in_step(WRITING_TIME).unwrap();
        assert_eq!(read(&stored.copy()).unwrap()["tokens"]["refresh_token"], "third");
        drop(two);
        assert!(!stored.shared().exists());
    }

    #[test]
    fn what_is_no_refresh_never_reaches_the_users_file() {
        let (dir, stored) = stored();
        let _loan = stored.clone().lend(Outbound::default()).unwrap();
        let holds = |plant: &dyn Fn()| {
            let lock = stored.lock().unwrap();
            plant();
            stored.reconcile(&lock, Duration::ZERO).unwrap();
            assert_eq!(read(&stored.source).unwrap(), login("first", "me"));
            assert_eq!(read(&stored.copy()).unwrap()["tokens"], login("first", "me")["tokens"]);
        };
        for planted in [login("second", "another"), login("", "me"), login("a\nb", "me"), json!([])]
        {
            holds(&|| replace(&stored.copy(), &planted).unwrap());
        }
        let elsewhere = dir.path().join("elsewhere.json");
        replace(&elsewhere, &login("second", "me")).unwrap();
        holds(&|| {
            std::fs::remove_file(stored.copy()).unwrap();
            std::os::unix::fs::symlink(&elsewhere, stored.copy()).unwrap();
        });
    }

    #[test]
    fn a_refresh_that_a_crash_left_is_written_back_by_the_next_session() {
        let (_dir, stored) = stored();
        drop(stored.clone().lend(Outbound::default()).unwrap());
        store::create_private_dir(&stored.shared()).unwrap();
        replace(&stored.copy(), &login("second", "me")).unwrap();
        drop(stored.clone().lend(Outbound::default()).unwrap());
        assert_eq!(read(&stored.source).unwrap(), login("second", "me"));
    }

    #[test]
    fn logging_out_meanwhile_is_not_undone() {
        let (_dir, stored) = stored();
        let loan = stored.clone().lend(Outbound::default()).unwrap();
        std::fs::remove_file(&stored.source).unwrap();
        replace(&stored.copy(), &login("second", "me")).unwrap();
        drop(loan);
        assert!(!stored.source.exists() && !stored.shared().exists());
    }
}
