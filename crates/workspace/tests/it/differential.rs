//! Generated histories, on which we must agree with the real git and jj.
//!
//! `DIFFERENTIAL_CASES` runs more of them.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use agentcore_workspace::{Acquire, Provider};
use fastrand::Rng;
use gix::bstr::ByteSlice;

use crate::replay::request;
use crate::support::{Scratch, contents, sh};

const DIRS: [&str; 5] = ["", "", "d/", "d/e/", "with space/"];
const NAMES: [&[u8]; 10] = [
    b"a",
    b"b.txt",
    b"d.txt",
    b"c.crlf",
    b"-dash",
    b"tab\tquote\"",
    "né🦀".as_bytes(),
    b"new\nline",
    b"*?[",
    b"\xff\xfe",
];

#[derive(Clone, PartialEq)]
enum Item {
    Text { lines: Vec<String>, executable: bool },
    Binary(u32),
    Link(u32),
    Submodule(u32),
}

type Tree = BTreeMap<Vec<u8>, Item>;

struct Generator {
    rng: Rng,
    /// jj has no place for a name that is not UTF-8.
    names: &'static [&'static [u8]],
}

impl Generator {
    fn free_path(&mut self, tree: &Tree) -> Vec<u8> {
        loop {
            let path =
                [self.rng.choice(DIRS).unwrap().as_bytes(), self.rng.choice(self.names).unwrap()]
                    .concat();
            if !tree.contains_key(&path) {
                return path;
            }
        }
    }

    fn item(&mut self) -> Item {
        let number = self.rng.u32(1..);
        match self.rng.u8(..12) {
            0 => Item::Binary(number),
            1 => Item::Link(number),
            2 => Item::Submodule(number),
            _ => Item::Text { lines: (0..12).map(|_| self.line()).collect(), executable: false },
        }
    }

    fn line(&mut self) -> String {
        format!("{:032x}\n", self.rng.u128(..))
    }

    /// Makes up to three changes, or none for an empty commit.
    fn change(&mut self, tree: &mut Tree) {
        for _ in 0..self.rng.u8(..4) {
            let (path, free) =
                (self.rng.choice(tree.keys()).unwrap().clone(), self.free_path(tree));
            let (fresh, line, at) = (self.item(), self.line(), self.rng.usize(..12));
            match (self.rng.u8(..12), tree.get_mut(&path).unwrap()) {
                (0, _) => drop(tree.insert(free, fresh)),
                (1, _) => drop(tree.remove(&path)),
                (2 | 3, Item::Text { .. }) => {
                    drop(tree.remove(&path).map(|item| tree.insert(free, item)))
                }
                (4, Item::Text { executable, .. }) => *executable ^= true,
                (5, Item::Text { lines, .. }) => lines.insert(at, line),
                (_, Item::Text { lines, .. }) => lines[at] = line,
                (_, Item::Binary(number) | Item::Link(number) | Item::Submodule(number)) => {
                    *number = self.rng.u32(1..)
                }
            }
        }
    }

    /// A repository with the tag `base`, and the branches `main` and `topic` above it.
    fn repository(&mut self) -> Scratch {
        let mut base = Tree::new();
        for _ in 0..14 {
            base.insert(self.free_path(&base), self.item());
        }
        let mut stream = commit("refs/tags/base", "", &base);
        for (branch, commits) in [("main", 3), ("topic", 4)] {
            let mut tree = base.clone();
            for number in 0..commits {
                self.change(&mut tree);
                let from = if number == 0 { "from refs/tags/base\n" } else { "" };
                stream.extend(commit(&format!("refs/heads/{branch}"), from, &tree));
            }
        }
        let scratch = Scratch::unborn();
        fs::write(scratch.root.join("stream"), stream).unwrap();
        scratch.sh("git fast-import --quiet <../stream; git reset -q --hard");
        scratch
    }
}

/// One commit for `git fast-import`.
fn commit(reference: &str, from: &str, tree: &Tree) -> Vec<u8> {
    let mut stream =
        format!("commit {reference}\ncommitter Tester <tester@example.com> 1700000000 +0100\n");
    stream += &format!("data 2\nm\n{from}deleteall\nM 100644 inline .gitattributes\n");
    stream += "data <<END\n*.crlf text eol=crlf\n*.txt text=auto\nEND\n";
    for (path, item) in tree {
        let path: String = path.iter().map(|byte| format!("\\{byte:03o}")).collect();
        let inline = |mode, data: String| {
            format!("M {mode} inline \"{path}\"\ndata {}\n{data}\n", data.len())
        };
        stream += &match item {
            Item::Text { lines, executable } => {
                inline(if *executable { 100755 } else { 100644 }, lines.concat())
            }
            Item::Binary(number) => inline(100644, format!("\0{number}")),
            Item::Link(number) => inline(120000, format!("target-{number}")),
            Item::Submodule(number) => format!("M 160000 {number:040x} \"{path}\"\n"),
        };
    }
    stream.into_bytes()
}

fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("DIFFERENTIAL_CASES").map_or(usual, |cases| cases.parse().unwrap())
}

/// Paths as text, each followed by a NUL.
fn joined(paths: &[std::path::PathBuf]) -> String {
    paths.iter().map(|path| format!("{}\0", path.as_os_str().as_bytes().to_str_lossy())).collect()
}

#[test]
fn replay_agrees_with_git_on_commits_conflicts_and_files() {
    let (mut clean, mut conflicted, mut disagreements) = (0, 0, Vec::new());
    for seed in seeds(50) {
        let scratch = Generator { rng: Rng::with_seed(seed), names: &NAMES }.repository();
        let real = scratch.root.join("real");
        scratch.sh("git worktree add -qd ../real main");
        sh(&real, "git cherry-pick --keep-redundant-commits base..topic >/dev/null 2>&1 || :");
        let conflicts = sh(&real, "git ls-files -uz | cut -zf2- | uniq -z");
        let state = scratch.open().replay().unwrap().start(&request()).unwrap();
        // A file that must make room for another gets a suffix, which each of us spells in its own way.
        let plain = |paths: String| {
            paths
                .split('\0')
                .map(|path| path.split('~').next().unwrap().to_owned())
                .collect::<Vec<_>>()
        };
        let ours = (scratch.sh("git rev-parse HEAD"), plain(joined(state.conflicts())));
        let theirs = (sh(&real, "git rev-parse HEAD"), plain(conflicts));
        if ours != theirs {
            disagreements.push(format!("seed {seed}: ours {ours:?}, git's {theirs:?}"));
        } else if state.candidate().is_some() {
            clean += 1;
            assert_eq!(contents(&scratch.repo), contents(&real), "seed {seed}");
            assert_eq!(scratch.sh("git status -s"), "", "seed {seed}");
        } else {
            conflicted += 1;
        }
        scratch.assert_sound();
    }
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
    assert!(clean >= 10 && conflicted >= 10, "{clean} clean and {conflicted} conflicted histories");
}

#[test]
fn checkouts_snapshots_and_patches_agree_with_git() {
    for seed in seeds(20) {
        let scratch = Generator { rng: Rng::with_seed(seed), names: &NAMES }.repository();
        let (provider, real) = (scratch.worktrees(), scratch.root.join("real"));
        provider.acquire(&Acquire::new("spare").from("topic")).unwrap().release().unwrap();
        let workspace = provider.acquire(&Acquire::new("w")).unwrap();
        let dir = &workspace.info().path;
        scratch.sh("git worktree add -qd ../real main");
        assert_eq!(contents(dir), contents(&real), "seed {seed}");

        // The same edits in both: the files of another branch, line endings to normalise, and ignore rules.
        let edits = "GIT_INDEX_FILE=$PWD.index sh -ec 'git read-tree main; git update-index -q --refresh; git read-tree --reset -u topic'; \
                     rm $PWD.index; mkdir -p x/y; printf 'a\\r\\nb\\r\\n' | tee x/n.crlf x/n.txt x/n x/y/n.log x/y/keep.log; \
                     echo '*.log' >.gitignore; echo '!keep.log' >x/y/.gitignore";
        sh(dir, edits);
        workspace.commit("Edits").unwrap().unwrap();
        let expected = sh(&real, &format!("{edits} ; git add -A; git write-tree"));
        assert_eq!(
            sh(dir, "git rev-parse HEAD^{tree}"),
            expected.lines().last().unwrap(),
            "seed {seed}"
        );

        let history = scratch.open().history().unwrap();
        let diff = history
            .diff(history.resolve("main").unwrap(), history.resolve("topic").unwrap())
            .unwrap();
        fs::write(scratch.root.join("patch"), diff.patch).unwrap();
        let applied =
            "git apply --cached --allow-empty ../patch; git diff --cached --name-status topic";
        assert_eq!(scratch.sh(applied), "", "seed {seed}");
        scratch.assert_sound();
    }
}

#[cfg(feature = "jj")]
#[test]
fn replay_agrees_with_jj_on_trees_and_conflicts() {
    let mut conflicted = 0;
    for seed in seeds(12) {
        let scratch = Generator { rng: Rng::with_seed(seed), names: &NAMES[..9] }.repository();
        scratch.sh("jj git init --colocate; jj new main; cp -a . ../real");
        let real = scratch.root.join("real");
        sh(&real, "jj duplicate base..topic -d main");
        let copies = "(main:: ~ main ~ @)";
        let conflicts = r#"self.conflicted_files().map(|file| file.path() ++ "\0").join("")"#;
        let expected = sh(
            &real,
            &format!("jj log --no-graph -r 'roots({copies} & conflicts())' -T '{conflicts}'"),
        );
        let state = scratch.open().replay().unwrap().start(&request()).unwrap();
        let mut expected: Vec<_> = expected.split_inclusive('\0').collect();
        expected.sort();
        assert_eq!(joined(state.conflicts()), expected.concat(), "seed {seed}");
        conflicted += usize::from(!expected.is_empty());
        let trees = format!(
            "for c in $(jj log --no-graph -r '{copies} ~ conflicts()' -T 'commit_id ++ \" \"'); do git rev-parse $c^{{tree}}; done"
        );
        assert_eq!(scratch.sh(&trees), sh(&real, &trees), "seed {seed}");
    }
    assert!(conflicted > 0);
}
