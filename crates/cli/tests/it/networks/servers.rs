//! A web server, and a company's forward proxy with an authority of its own.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};
use std::thread;

use agentcore_testkit::Rig;

use super::words;
use crate::command::{Ran, program};

/// The request lines that a server has seen.
pub(super) type Log = Arc<Mutex<Vec<String>>>;

/// A program that ends with the test.
pub(super) struct Daemon(pub(super) Child);

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn listen(
    handle: impl Fn(&str, BufReader<TcpStream>) -> io::Result<()> + Send + Sync + 'static,
) -> (SocketAddr, Log) {
    let (listener, log) = (TcpListener::bind("127.0.0.1:0").unwrap(), Log::default());
    let (address, shared) = (listener.local_addr().unwrap(), Arc::new((handle, log.clone())));
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let shared = shared.clone();
            thread::spawn(move || {
                let (mut reader, mut head) = (BufReader::new(stream), String::new());
                while reader.read_line(&mut head)? > 2 {}
                shared.1.lock().unwrap().extend(head.lines().next().map(Into::into));
                shared.0(&head, reader)
            });
        }
    });
    (address, log)
}

/// Serves what `answer` makes of each request's path and body, and 404 for `None`.
pub(super) fn web(
    answer: impl Fn(&str, &str) -> Option<Vec<u8>> + Send + Sync + 'static,
) -> (SocketAddr, Log) {
    listen(move |head, mut reader| {
        let lower = head.to_lowercase();
        let length =
            lower.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = String::new();
        reader.by_ref().take(length.unwrap_or(0)).read_to_string(&mut body)?;
        let reply = answer(head.split(' ').nth(1).unwrap_or_default(), &body);
        let (status, reply) = reply.map_or((404, Vec::new()), |reply| (200, reply));
        let headers = format!(
            "Connection: close\r\nContent-Type: application/json\r\nContent-Length: {}",
            reply.len()
        );
        write!(reader.get_mut(), "HTTP/1.1 {status} Answer\r\n{headers}\r\n\r\n")?;
        reader.get_mut().write_all(&reply)
    })
}

/// The only way out of a company's network. It ends TLS itself, under a private authority.
pub(super) struct Company {
    pub(super) authority: PathBuf,
    pub(super) log: Log,
    _terminators: Vec<Daemon>,
}

impl Company {
    /// Leads each of `hosts` to a plain server, and sets the rig's `HTTPS_PROXY`.
    pub(super) fn start(rig: &mut Rig, hosts: &[(&str, SocketAddr)]) -> Self {
        let issue = |options: &str| {
            let common = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
            Ran::of(
                program(rig, "openssl", &words(common))
                    .args(words(options))
                    .current_dir(rig.root()),
            )
            .exits(0);
        };
        issue("-subj /CN=authority -keyout ca.key -out ca.pem");
        let names: Vec<_> = hosts.iter().map(|(name, _)| format!("DNS:{name}")).collect();
        issue(&format!(
            "-subj /CN=site -keyout site.key -out site.pem -CA ca.pem -CAkey ca.key \
             -addext basicConstraints=CA:FALSE -addext subjectAltName={}",
            names.join(",")
        ));

        let (mut routes, mut _terminators) = (Vec::new(), Vec::new());
        for (name, server) in hosts {
            let port = free_port();
            let line = format!(
                "-d -d OPENSSL-LISTEN:{port},bind=127.0.0.1,fork,verify=0,cert=site.pem,key=site.key TCP:{server}"
            );
            let mut socat = program(rig, "socat", &words(&line));
            _terminators.push(started(socat.current_dir(rig.root()), "listening on"));
            routes.push((format!("CONNECT {name}:443 "), port));
        }
        let (address, log) = listen(move |head, mut near| {
            let Some((_, port)) = routes.iter().find(|(start, _)| head.starts_with(start)) else {
                return near.get_mut().write_all(b"HTTP/1.1 403 Forbidden\r\n\r\n");
            };
            let mut far = TcpStream::connect(("127.0.0.1", *port))?;
            near.get_mut().write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            let (mut from, mut to) = (far.try_clone()?, near.get_ref().try_clone()?);
            thread::spawn(move || io::copy(&mut from, &mut to).and(to.shutdown(Shutdown::Write)));
            io::copy(&mut near, &mut far).and(far.shutdown(Shutdown::Write))
        });
        rig.host.set("HTTPS_PROXY", format!("http://{address}"));
        Self { authority: rig.root().join("ca.pem"), log, _terminators }
    }
}

/// Nothing else in the test's network namespace listens meanwhile.
pub(super) fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// Starts `command`, and waits until it writes `sign` to its standard error.
pub(super) fn started(command: &mut std::process::Command, sign: &str) -> Daemon {
    let mut daemon = Daemon(command.stdin(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap());
    let (mut output, mut seen) = (BufReader::new(daemon.0.stderr.take().unwrap()), String::new());
    while !seen.contains(sign) {
        assert!(output.read_line(&mut seen).unwrap() > 0, "{seen}");
    }
    thread::spawn(move || io::copy(&mut output, &mut io::sink()));
    daemon
}
