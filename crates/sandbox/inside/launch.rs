//! Taking the supervisor's orders, checking the engine's work, and running the command.

use std::ffi::OsStr;
use std::io::{self, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::process::{self, Command};
use std::{fs, thread};

use crate::landlock::{Handled, RESOLVE_UNIX, Rules};
use crate::{protocol, relay, system};

/// What a shell reports of a process that was killed.
const KILLED: i32 = 128 + 9;
/// Version 1 of control groups writes "no limit" as a number above this.
const BOUNDLESS: u64 = 1 << 62;
/// Landlock's right to move a file between directories, which every ruleset denies unless it allows it.
const REFER: u64 = 1 << 13;

/// Gives the command's exit code.
pub(crate) fn supervise() -> io::Result<i32> {
    system::keep_to_ourselves()?;
    let mut supervisor = UnixStream::connect(protocol::CONTROL)?;
    let orders = read_orders(&supervisor)?;
    // Before the command starts, which could use up the limit on threads.
    let mut lifeline = supervisor.try_clone()?;
    thread::Builder::new().spawn(move || {
        let _ = io::copy(&mut lifeline, &mut io::sink());
        process::exit(KILLED);
    })?;
    let command = match start(&orders) {
        Ok(command) => command,
        Err((answer, detail)) => {
            writeln!(supervisor, "{answer} {detail}")?;
            return Ok(1);
        }
    };
    system::pass_signals_to(command);
    writeln!(supervisor, "{}", protocol::STARTED)?;
    Ok(system::reap_until(command))
}

struct Orders(Vec<(u8, Vec<u8>)>);

impl Orders {
    fn all(&self, wanted: u8) -> impl Iterator<Item = &[u8]> {
        self.0.iter().filter(move |(tag, _)| *tag == wanted).map(|(_, bytes)| bytes.as_slice())
    }

    fn texts(&self, wanted: u8) -> impl Iterator<Item = &str> {
        self.all(wanted).map(|bytes| str::from_utf8(bytes).unwrap_or_default())
    }
}

fn read_orders(supervisor: &UnixStream) -> io::Result<Orders> {
    let (mut reader, mut orders) = (BufReader::new(supervisor), Vec::new());
    loop {
        let mut head = [0; 5];
        reader.read_exact(&mut head)?;
        let [tag, length @ ..] = head;
        if tag == protocol::GO {
            return Ok(Orders(orders));
        }
        let mut bytes = vec![0; u32::from_le_bytes(length) as usize];
        reader.read_exact(&mut bytes)?;
        orders.push((tag, bytes));
    }
}

/// Gives the command's process id, or the answer that says why there is none.
fn start(orders: &Orders) -> Result<u32, (&'static str, String)> {
    if let Some(path) = orders.texts(protocol::IDENTITY).find_map(replaced) {
        return Err((protocol::REPLACED, path.to_owned()));
    }
    if let Some(limit) = orders.texts(protocol::LIMIT).find(|limit| !is_in_force(limit)) {
        return Err((protocol::UNLIMITED, limit.to_owned()));
    }
    let rules = orders.all(protocol::GUARD_SOCKETS).next().map(|_| socket_rules(orders));
    let rules = rules.transpose().map_err(|cause| (protocol::UNGUARDED, cause.to_string()))?;
    for port in orders.texts(protocol::PORT) {
        relay::start(port).map_err(|cause| (protocol::FAILED, format!("port {port}: {cause}")))?;
    }

    let mut words = orders.all(protocol::ARGUMENT).map(OsStr::from_bytes);
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words).env_clear();
    for variable in orders.all(protocol::VARIABLE) {
        let mut parts = variable.splitn(2, |byte| *byte == b'=').map(OsStr::from_bytes);
        command.env(parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    }
    system::confine(&mut command, rules, orders.all(protocol::FILTER).next().unwrap_or_default());
    let child = command.spawn().map_err(|cause| match cause.raw_os_error() {
        Some(number) => (protocol::NOT_RUN, number.to_string()),
        None => (protocol::FAILED, cause.to_string()),
    })?;
    Ok(child.id())
}

/// A read-only mount does not keep a process from connecting to a socket in it. These rules do, and deny nothing else.
fn socket_rules(orders: &Orders) -> io::Result<Rules> {
    let rules = Rules::new(Handled { files: REFER | RESOLVE_UNIX, network: 0, scoped: 0 })?;
    rules.allow(system::locate("/")?.as_fd(), REFER)?;
    for path in orders.texts(protocol::WRITABLE) {
        rules.allow(system::locate(path)?.as_fd(), RESOLVE_UNIX)?;
    }
    Ok(rules)
}

/// The engine mounts by path, some time after the supervisor looked.
fn replaced(identity: &str) -> Option<&str> {
    let path = identity.splitn(3, ':').last()?;
    let found = fs::metadata(path).map(|found| format!("{}:{}:{path}", found.dev(), found.ino()));
    (!found.is_ok_and(|found| found == identity)).then_some(path)
}

/// An engine that has no control group to give only warns, and runs the container unlimited.
fn is_in_force(limit: &str) -> bool {
    let files = match limit {
        "cpus" => ["cpu.max", "cpu/cpu.cfs_quota_us"],
        "memory" => ["memory.max", "memory/memory.limit_in_bytes"],
        _ => ["pids.max", "pids/pids.max"],
    };
    files.iter().any(|file| {
        let text = fs::read_to_string(format!("/sys/fs/cgroup/{file}")).unwrap_or_default();
        text.split_whitespace().next().is_some_and(|n| n.parse().is_ok_and(|n: u64| n < BOUNDLESS))
    })
}
