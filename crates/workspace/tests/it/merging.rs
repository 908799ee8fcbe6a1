//! Merges that are hard to get the same as git's: crowded trees, near copies and lines that repeat.

use fastrand::Rng;

use crate::differential::{
    Agreed, Item, Tree, assert_replays_agree, history, replay_beside_git, seeds,
};
use crate::replay::{diverged, request, unresolved};

/// So few names that files and directories keep meeting.
const NAMES: [&str; 6] = ["a", "b", "c", "d", "e.union", "f.whole"];

fn path(rng: &mut Rng) -> Vec<u8> {
    let mut names: Vec<_> = (0..rng.usize(..3)).map(|_| NAMES[rng.usize(..4)]).collect();
    names.push(rng.choice(NAMES).unwrap());
    names.join("/").into_bytes()
}

/// Like source code: some lines are everywhere, and the others rare.
fn line(rng: &mut Rng) -> String {
    match rng.choice(["}\n", "\n", "    return;\n", "", "", ""]).unwrap() {
        "" => format!("line {}\n", rng.u8(..40)),
        common => common.to_owned(),
    }
}

fn text(rng: &mut Rng, length: usize) -> Item {
    Item::Text { lines: (0..length).map(|_| line(rng)).collect(), executable: false }
}

fn item(rng: &mut Rng) -> Item {
    match rng.usize(..16) {
        0 => Item::Binary(rng.u32(1..4)),
        1 => Item::Link(rng.u32(1..4)),
        2 => Item::Submodule(rng.u32(1..4)),
        3 => text(rng, 0),
        length => text(rng, length),
    }
}

fn edit(rng: &mut Rng, item: &mut Item) {
    let Item::Text { lines, executable } = item else { return *item = self::item(rng) };
    let start = rng.usize(..=lines.len());
    let end = lines.len().min(start + rng.usize(..4));
    match rng.u8(..12) {
        0 => *executable ^= true,
        1..4 => drop(lines.splice(start..start, lines[start..end].to_vec())),
        4 if end == lines.len() => lines.push("no newline".into()),
        _ => drop(lines.splice(start..end, (0..rng.u8(..4)).map(|_| line(rng)))),
    }
}

/// Adds a file in the place of whatever is in its way.
fn put(tree: &mut Tree, path: Vec<u8>, item: Item) {
    let is_below = |a: &[u8], b: &[u8]| a.starts_with(&[b, b"/"].concat());
    tree.retain(|other, _| !is_below(other, &path) && !is_below(&path, other));
    tree.insert(path, item);
}

fn rearrange(rng: &mut Rng, tree: &mut Tree) {
    let Some((old, mut found)) = rng.choice(tree.clone()) else { return };
    let dir = &old[..old.iter().rposition(|byte| *byte == b'/').map_or(0, |at| at + 1)];
    match rng.u8(..9) {
        0 => put(tree, path(rng), item(rng)),
        1 => put(tree, [dir, rng.choice(NAMES).unwrap().as_bytes()].concat(), item(rng)),
        2 => drop(tree.remove(&old)),
        3 => put(tree, path(rng), found),
        4 | 5 => {
            tree.remove(&old);
            (0..rng.u8(..3)).for_each(|_| edit(rng, &mut found));
            put(tree, path(rng), found);
        }
        6 if !dir.is_empty() => {
            let new = path(rng);
            for (path, mut item) in
                tree.extract_if(.., |path, _| path.starts_with(dir)).collect::<Vec<_>>()
            {
                (0..rng.u8(..2)).for_each(|_| edit(rng, &mut item));
                put(tree, [&new, &path[dir.len() - 1..]].concat(), item);
            }
        }
        _ => edit(rng, tree.get_mut(&old).unwrap()),
    }
}

#[test]
fn crowded_trees_merge_as_in_git() {
    assert_replays_agree(seeds(60, &[330, 643, 1081, 1267, 2593]), |mut rng| {
        let mut base = Tree::new();
        (0..12).for_each(|_| put(&mut base, path(&mut rng), item(&mut rng)));
        history(base, [2, 2], |tree| (0..rng.u8(1..4)).for_each(|_| rearrange(&mut rng, tree)))
    });
}

#[test]
fn repetitive_texts_merge_as_in_git() {
    assert_replays_agree(seeds(40, &[]), |mut rng| {
        // A union never conflicts, so every one of these shows how its lines were aligned.
        let names = (0..20).map(|number| format!("{number}.union")).chain(["plain".into()]);
        let base = names.map(|name| (name.into_bytes(), text(&mut rng, 30))).collect();
        history(base, [2, 1], |tree| {
            for item in tree.values_mut() {
                (0..rng.u8(1..3)).for_each(|_| edit(&mut rng, item));
            }
        })
    });
}

#[test]
fn corners_merge_as_in_git() {
    let two = "seq 100 120 >x; seq 200 220 >y";
    let cases = [
        // Both sides rename a file, and one of its new names is also another's.
        (two, "mv x p; mv y q", "mv x q", Agreed::Conflicted),
        // Lines in another order are still the same file.
        (two, "tac x >z; rm x", "chmod +x x", Agreed::Clean),
        // Of two copies, one gets the edit.
        (two, "mkdir m n; cp x m; mv x n", "echo 1 >>x", Agreed::Clean),
        (two, "mkdir k src/l; cp x k; mv x src/l", "echo 1 >>x", Agreed::Clean),
        (
            "mkdir m; echo 0 >m/k; seq 20 >x",
            "cp x m.rs; mv x m/y",
            "echo 1 >>x; echo 1 >m/k",
            Agreed::Clean,
        ),
        (
            "mkdir m; echo 0 >m/k; touch m.a; seq 20 >x",
            "cp x m.0; mv x m/y",
            "echo 1 >>x; echo 1 >m/k",
            Agreed::Clean,
        ),
        // A directory is split evenly, and has a new file.
        (
            "mkdir d; cd d; seq 9 >x; seq 20 40 >y; cd ..",
            "mkdir m n; mv d/x m; mv d/y n",
            "echo 1 >d/z",
            Agreed::Conflicted,
        ),
        (
            "printf 'a\\r\\nb' >x",
            "printf 'a\\r\\nc' >x",
            "printf 'a\\r\\nd' >x",
            Agreed::Conflicted,
        ),
        (
            "echo 'a.txt conflict-marker-size=9' >.gitattributes",
            "echo 1 >a.txt",
            "echo 2 >a.txt",
            Agreed::Conflicted,
        ),
    ];
    for (base, ours, theirs, expected) in cases {
        assert_eq!(replay_beside_git(&diverged(base, ours, &[theirs])), Ok(expected), "{ours}");
    }
}

#[test]
fn attributes_that_a_replayed_commit_adds_hold_for_the_next() {
    let theirs = ["echo 121 >>x; echo 'a.txt merge=union' >.gitattributes", "echo 2 >a.txt"];
    let scratch = diverged("seq 100 120 >x", "sed -i 1d x; echo 1 >a.txt", &theirs);
    assert_eq!(replay_beside_git(&scratch), Ok(Agreed::Clean));
}

#[test]
fn a_merge_that_git_would_do_by_other_means_stops_for_a_look() {
    let driver = "seq 20 >x; echo 'x merge=mine' >.gitattributes";
    let union = "yes | head -200 >x; echo 'x merge=union' >.gitattributes";
    for base in [driver, "yes | head -200 >x", union] {
        let scratch = diverged(base, "sed -i 2s/^/ours/ x", &["sed -i 18s/^/theirs/ x"]);
        let replay = scratch.open().replay().unwrap();
        assert_eq!(replay.start(&request()).unwrap().conflicts(), ["x"].map(std::path::Path::new));
        assert_eq!(unresolved(replay.resume(&[])).len(), 1);
    }
}

#[test]
fn a_rename_onto_an_equal_file_commits_no_markers_and_drops_no_edit() {
    let (text, binary) = ("seq 20 >x", "seq 20 >x; echo '? -merge' >.gitattributes");
    let (renames, copies) =
        ("mv x y; sed -i 2s/^/a/ y", "cp x y; sed -i 2s/^/a/ y; sed -i 2s/^/edit/ x");
    let cases = [
        (text, renames, copies),
        (text, copies, renames),
        (binary, renames, copies),
        (text, "cp x y; echo edit >>x", "mv x y"),
    ];
    for (base, ours, theirs) in cases {
        let scratch = diverged(base, ours, &[theirs]);
        let replay = scratch.open().replay().unwrap();
        assert_eq!(replay.start(&request()).unwrap().conflicts(), ["y"].map(std::path::Path::new));
        assert_eq!(unresolved(replay.resume(&[])).len(), 1);
        assert_eq!(scratch.sh("grep -q edit y && echo shown || :").is_empty(), base == binary);
    }
    // Here git keeps the edit, so there is nothing to stop for.
    let scratch = diverged(text, "mv x y", &["cp x y; echo edit >>x"]);
    assert_eq!(replay_beside_git(&scratch), Ok(Agreed::Clean));
    assert_eq!(scratch.sh("tail -1 y"), "edit");
}
