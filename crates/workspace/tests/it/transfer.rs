//! Fetching and bundles.

use agentcore_workspace::{Acquire, Error, Provider, Repo, Settings, Worktrees};

use crate::support::{Scratch, sh};

/// `main` has two commits, and the annotated tag `v1` is on the first.
fn source() -> Scratch {
    let scratch = Scratch::git();
    scratch.sh("git tag -am v1 v1; echo 2 >a.txt; git commit -qam second");
    scratch
}

fn assert_fetches(scratch: &Scratch, source: &str) {
    let dir = scratch.root.join("fetched");
    for (reference, subject) in [(None, "second"), (Some("main"), "second"), (Some("v1"), "first")]
    {
        Repo::fetch(source, reference, &dir, &Settings::isolated()).unwrap();
        assert_eq!(
            sh(&dir, "git fsck --strict --no-dangling; git log --format=%s; rm -r $PWD"),
            subject
        );
    }
    let missing = Repo::fetch(source, Some("nothing"), &dir, &Settings::isolated());
    assert!(matches!(missing, Err(Error::UnknownRevision { .. })) && !dir.exists(), "{missing:?}");
}

#[test]
fn one_commit_is_fetched_from_a_path() {
    let scratch = source();
    assert_fetches(&scratch, scratch.repo.to_str().unwrap());
    assert_fetches(&scratch, &format!("file://{}", scratch.repo.display()));
    for source in ["ssh://localhost/x", "localhost:x"] {
        let refused =
            Repo::fetch(source, None, &scratch.root.join("fetched"), &Settings::isolated());
        assert!(matches!(refused, Err(Error::Invalid { .. })), "{refused:?}");
    }
}

#[test]
fn work_on_a_fetched_commit_comes_home_in_a_bundle() {
    let scratch = source();
    let fetched = Repo::fetch(
        scratch.repo.to_str().unwrap(),
        None,
        &scratch.root.join("fetched"),
        &Settings::isolated(),
    )
    .unwrap();
    let provider = Worktrees::new(&fetched, &scratch.root.join("home")).unwrap();
    let workspace = provider.acquire(&Acquire::new("w").branch("work")).unwrap();
    sh(&workspace.info().path, "echo new >src/new");
    let commit = workspace.commit("Work").unwrap().unwrap();
    let file = scratch.root.join("work.bundle");
    assert!(matches!(fetched.bundle("work", None, &file), Err(Error::TooShallow)));
    assert_eq!(fetched.bundle("work", workspace.info().start, &file).unwrap(), commit);
    assert_eq!(
        scratch.sh("git fetch -q ../work.bundle work:work; git log --format=%s work"),
        "Work\nsecond\nfirst"
    );

    scratch.open().bundle("work", None, &file).unwrap();
    assert_eq!(scratch.sh("git clone -qb work ../work.bundle ../clone; cd ../clone; git fsck --strict; cat src/new"), "new");
}

/// The real `git http-backend` behind a listener of the test's own.
#[cfg(feature = "fetch")]
mod http {
    use std::io::{BufRead, BufReader, Read, Write};
    use std::net::{TcpListener, TcpStream};
    use std::path::Path;

    use super::*;
    use crate::support::shell;

    fn answer(root: &Path, mut stream: TcpStream) {
        let mut reader = BufReader::new(stream.try_clone().unwrap());
        let head: Vec<_> = reader
            .by_ref()
            .lines()
            .map(Result::unwrap)
            .take_while(|line| !line.is_empty())
            .collect();
        let header = |name: &str| {
            let fields = head.iter().filter_map(|line| line.split_once(": "));
            fields
                .filter(|(found, _)| found.eq_ignore_ascii_case(name))
                .map(|(_, value)| value)
                .collect::<String>()
        };
        assert_eq!(header("authorization"), "");
        let mut body = vec![0; header("content-length").parse().unwrap_or(0)];
        reader.read_exact(&mut body).unwrap();
        std::fs::write(root.join("body"), body).unwrap();
        let words: Vec<_> = head[0].split(' ').collect();
        let (path, query) = words[1].split_once('?').unwrap_or((words[1], ""));
        let mut backend =
            shell(root, "GIT_PROJECT_ROOT=$PWD GIT_HTTP_EXPORT_ALL=1 git http-backend <body");
        backend.envs([("REQUEST_METHOD", words[0]), ("PATH_INFO", path), ("QUERY_STRING", query)]);
        backend.envs([
            ("CONTENT_TYPE", header("content-type")),
            ("GIT_PROTOCOL", header("git-protocol")),
        ]);
        stream
            .write_all(
                &[
                    b"HTTP/1.1 200 OK\r\nConnection: close\r\n",
                    &backend.output().unwrap().stdout[..],
                ]
                .concat(),
            )
            .unwrap();
    }

    #[test]
    fn one_commit_is_fetched_and_a_password_is_neither_sent_in_clear_nor_shown() {
        let scratch = source();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, root) = (listener.local_addr().unwrap(), scratch.root.clone());
        std::thread::spawn(move || {
            listener.incoming().for_each(|stream| answer(&root, stream.unwrap()))
        });
        assert_fetches(&scratch, &format!("http://{address}/repo"));
        let wrong = format!("http://user:WRONG@{address}/repo");
        let error = Repo::fetch(&wrong, None, &scratch.root.join("fetched"), &Settings::isolated())
            .unwrap_err();
        assert!(!format!("{error} {error:?}").contains("WRONG"), "{error}");
    }
}
