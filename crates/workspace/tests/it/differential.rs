//! Generated histories, on which we must agree with the real git and jj.
//!
//! `DIFFERENTIAL_SEEDS=0..1000` runs others.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use agentcore_workspace::{Acquire, Provider};
use fastrand::Rng;
use gix::bstr::{BString, ByteSlice};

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
pub(crate) enum Item {
    Text { lines: Vec<String>, executable: bool },
    Binary(u32),
    Link(u32),
    Submodule(u32),
}

pub(crate) type Tree = BTreeMap<Vec<u8>, Item>;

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

    fn repository(&mut self) -> Scratch {
        let mut base = Tree::new();
        for _ in 0..14 {
            base.insert(self.free_path(&base), self.item());
        }
        history(base, [3, 4], |tree| self.change(tree))
    }
}

/// A repository with the tag `base`, and so many commits above it on `main` and on `topic`.
pub(crate) fn history(
    base: Tree,
    [main, topic]: [usize; 2],
    mut change: impl FnMut(&mut Tree),
) -> Scratch {
    let mut stream = commit("refs/tags/base", "", &base);
    for (branch, commits) in [("main", main), ("topic", topic)] {
        let mut tree = base.clone();
        for number in 0..commits {
            change(&mut tree);
            let from = if number == 0 { "from refs/tags/base\n" } else { "" };
            stream.extend(commit(&format!("refs/heads/{branch}"), from, &tree));
        }
    }
    let scratch = Scratch::unborn();
    fs::write(scratch.root.join("stream"), stream).unwrap();
    scratch.sh("git fast-import --quiet <../stream; git reset -q --hard");
    scratch
}

/// One commit for `git fast-import`.
fn commit(reference: &str, from: &str, tree: &Tree) -> Vec<u8> {
    let mut stream =
        format!("commit {reference}\ncommitter Tester <tester@example.com> 1700000000 +0100\n");
    stream += &format!("data 2\nm\n{from}deleteall\nM 100644 inline .gitattributes\n");
    stream += "data <<END\n*.crlf text eol=crlf\n*.txt text=auto\n*.union merge=union\n*.whole -merge\nEND\n";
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

/// The `usual` seeds and those that once showed a fault, unless a range is asked for.
pub(crate) fn seeds(usual: u64, finds: &[u64]) -> Vec<u64> {
    let Ok(range) = std::env::var("DIFFERENTIAL_SEEDS") else {
        return (0..usual).chain(finds.iter().copied()).collect();
    };
    let (start, end) = range.split_once("..").unwrap();
    (start.parse().unwrap()..end.parse().unwrap()).collect()
}

/// Paths as text, each followed by a NUL.
fn joined(paths: &[std::path::PathBuf]) -> String {
    paths.iter().map(|path| format!("{}\0", path.as_os_str().as_bytes().to_str_lossy())).collect()
}

/// How a replay of `base..topic` onto `main` ended, on which git agrees.
#[derive(Debug, PartialEq)]
pub(crate) enum Agreed {
    Clean,
    Conflicted,
    /// Git 2.47 breaks down on some tangled renames, and so gives nothing to compare with.
    GitCrashed,
}

/// Replays beside `git cherry-pick`, and compares the commit, the conflicts, their stages and the files.
pub(crate) fn replay_beside_git(scratch: &Scratch) -> Result<Agreed, String> {
    let real = scratch.root.join("real");
    scratch.sh("git worktree add -qd ../real main");
    let state = scratch.open().replay().unwrap().start(&request()).unwrap();
    // First, since git itself can write a malformed tree in a tangled merge.
    scratch.assert_sound();
    let said = sh(&real, "git cherry-pick --keep-redundant-commits base..topic 2>&1 || :");
    let crashes = ["git: merge-ort.c", "BUG: merge-ort.c", "cache entry has null sha1"];
    if crashes.iter().any(|words| said.contains(words)) {
        return Ok(Agreed::GitCrashed);
    }
    // A file that must make room for another gets a suffix, which each of us spells in its own way.
    let plain = |paths: String| {
        let paths = paths.split_terminator('\0');
        paths.map(|path| path.split('~').next().unwrap().to_owned()).collect::<Vec<_>>()
    };
    let unmerged = plain(sh(&real, "git ls-files -uz | cut -zf2- | uniq -z"));
    let mut named = plain(joined(state.conflicts()));
    // For these git stops without marking a path, while we name the files that it leaves in doubt.
    if ["(directory rename split)", "(implicit dir rename)"].iter().any(|kind| said.contains(kind))
    {
        if named.is_empty() {
            return Err(format!("we did not stop, but git said: {said}"));
        }
        named.retain(|path| unmerged.contains(path));
    }
    let summary = "git rev-parse HEAD; git ls-files -uz --format='%(objectmode) %(stage) %(path)'";
    let outcome = |dir: &Path, paths| (paths, plain(sh(dir, summary)), without_labels(dir, dir));
    let (ours, theirs) = (outcome(&scratch.repo, named), outcome(&real, unmerged));
    if ours != theirs {
        let files = ours.2.symmetric_difference(&theirs.2).collect::<Vec<_>>();
        let (ours, theirs) = ((&ours.0, &ours.1), (&theirs.0, &theirs.1));
        return Err(format!("ours {ours:?}, git's {theirs:?}, files {files:?}; it said: {said}"));
    }
    if state.candidate().is_none() {
        return Ok(Agreed::Conflicted);
    }
    assert_eq!(contents(&scratch.repo), contents(&real));
    assert_eq!(scratch.sh("git status -s"), "");
    Ok(Agreed::Clean)
}

/// The path and content of each file below `dir`, less the names of the sides in markers and suffixes.
fn without_labels(top: &Path, dir: &Path) -> BTreeSet<(BString, BString)> {
    let mut files = BTreeSet::new();
    for path in fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
        let content = match fs::read_link(&path) {
            _ if path.ends_with(".git") => continue,
            Ok(target) => target.as_os_str().as_bytes().to_vec(),
            Err(_) if path.is_dir() => {
                files.extend(without_labels(top, &path));
                continue;
            }
            Err(_) => fs::read(&path).unwrap(),
        };
        let lines = content.lines_with_terminator().map(|line| match line[0] {
            b'<' | b'>' => line.split_str(" ").next().unwrap(),
            _ => line,
        });
        let name = path.strip_prefix(top).unwrap().as_os_str().as_bytes().split_str("~").next();
        files.insert((name.unwrap().into(), lines.collect::<Vec<_>>().concat().into()));
    }
    files
}

/// Compares the replay of each seed's repository with git's.
pub(crate) fn assert_replays_agree(seeds: Vec<u64>, repository: impl Fn(Rng) -> Scratch) {
    let (mut agreed, mut disagreements) = (Vec::new(), Vec::new());
    for seed in seeds {
        match replay_beside_git(&repository(Rng::with_seed(seed))) {
            Ok(how) => agreed.push(how),
            Err(difference) => disagreements.push(format!("seed {seed}: {difference}")),
        }
    }
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
    let [clean, conflicted] = [Agreed::Clean, Agreed::Conflicted]
        .map(|kind| agreed.iter().filter(|how| **how == kind).count());
    assert!(clean >= 10 && conflicted >= 10, "{clean} clean and {conflicted} conflicted histories");
}

#[test]
fn replay_agrees_with_git_on_commits_conflicts_and_files() {
    assert_replays_agree(seeds(50, &[151]), |rng| Generator { rng, names: &NAMES }.repository());
}

#[test]
fn checkouts_snapshots_and_patches_agree_with_git() {
    for seed in seeds(20, &[]) {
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
    for seed in seeds(12, &[]) {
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
