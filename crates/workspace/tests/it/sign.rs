//! Signing, checked by the real git with the real signing programs.

use agentcore_workspace::{Error, SignError, ToSign};

use crate::support::{Scratch, open, sh};

/// Configures a new SSH key, for signing and for verifying.
pub(crate) fn ssh_key(scratch: &Scratch) {
    scratch.sh("ssh-keygen -qt ed25519 -N '' -f ../key; echo \"signer@example.com $(cat ../key.pub)\" >../allowed");
    scratch.sh("git config gpg.format ssh; git config user.signingKey $PWD/../key; git config user.name Signer");
    scratch.sh("git config gpg.ssh.allowedSignersFile $PWD/../allowed; git config user.email signer@example.com");
}

pub(crate) fn two_commits() -> [ToSign; 2] {
    [
        ToSign::new("HEAD:src", "# one\n\n\n").parent("main"),
        ToSign::new("HEAD", "two").follows_previous(),
    ]
}

fn refusal<T: std::fmt::Debug>(result: Result<T, Error>) -> SignError {
    match result {
        Err(Error::Sign(error)) => error,
        other => panic!("{other:?}"),
    }
}

#[test]
fn ssh_signatures_verify_and_signing_again_changes_nothing() {
    let scratch = Scratch::git();
    ssh_key(&scratch);
    let (before, signer) = (scratch.users_state(), scratch.open().signer());
    let signing = signer.sign("op", &two_commits()).unwrap();
    let head = signing.head().unwrap();
    scratch.sh(&format!("git gc -q --prune=now; git verify-commit {head} {head}~1"));
    assert_eq!(
        scratch.sh(&format!("git log --format='%an %G?' {head}")),
        "Signer G\nSigner G\nTester N"
    );
    assert!(
        scratch
            .sh(&format!("git cat-file commit {head}~1; echo end"))
            .ends_with("\n\n# one\n\n\nend")
    );
    scratch.sh("rm ../key");
    assert_eq!(signer.sign("op", &two_commits()).unwrap(), signing);
    assert_eq!(signer.status("op").unwrap(), signing);
    assert_eq!(scratch.users_state(), before);
    scratch.assert_sound();

    scratch.sh("git commit -q --allow-empty -m moved");
    assert!(matches!(refusal(signer.sign("op", &two_commits())), SignError::Mismatch(_)));
    signer.forget("op").unwrap();
    assert_eq!(scratch.sh("git for-each-ref refs/agentcore"), "");
    assert!(matches!(refusal(signer.status("op")), SignError::NoSigning(_)));
    assert!(matches!(refusal(signer.forget("op")), SignError::NoSigning(_)));
}

#[test]
fn gpg_signatures_verify_in_a_bare_repository() {
    let scratch = Scratch::git();
    // The agent that gpg starts ends when its home directory goes.
    let home = scratch.root.join("gnupg");
    scratch.sh(&format!("mkdir -m 700 {home:?}; printf '#!/bin/sh\\nexec gpg --homedir %s \"$@\"\\n' {home:?} >../gpg"));
    scratch.sh("chmod +x ../gpg; ../gpg -q --batch --passphrase '' --quick-generate-key 'S <s@example.com>' ed25519");
    scratch.sh("git clone -q --bare -c user.name=S -c user.email=s@example.com -c gpg.program=$PWD/../gpg . ../bare");
    let bare = scratch.root.join("bare");
    let head = open(&bare).signer().sign("op", &two_commits()).unwrap().head().unwrap();
    sh(
        &bare,
        &format!("git verify-commit {head} {head}~1; gpgconf --homedir {home:?} --kill gpg-agent"),
    );
}

#[test]
fn nothing_unsigned_is_ever_returned() {
    let scratch = Scratch::git();
    let signer = scratch.open().signer();
    assert!(matches!(refusal(signer.sign("op", &two_commits())), SignError::NoIdentity));
    ssh_key(&scratch);
    // It signs once. After that it succeeds with an empty signature.
    let program =
        "if mkdir $0.used; then exec ssh-keygen \"$@\"; fi; for last; do :; done; : >$last.sig";
    scratch.sh(&format!("printf '#!/bin/sh\\n%s\\n' '{program}' >../flaky; chmod +x ../flaky"));
    scratch.sh("git config gpg.ssh.program $PWD/../flaky");
    let SignError::Unsigned { progress, .. } = refusal(signer.sign("op", &two_commits())) else {
        panic!()
    };
    assert_eq!((progress.commits.len(), progress.head()), (1, None));
    scratch.sh("git config gpg.ssh.program false");
    assert!(matches!(refusal(signer.sign("op", &two_commits())), SignError::Unsigned { .. }));

    let unsigned =
        format!("$(printf two | git commit-tree -p {} HEAD^{{tree}})", progress.commits[0]);
    scratch.sh(&format!(
        "git config --unset gpg.ssh.program; git update-ref refs/agentcore/sign/op/1 {unsigned}"
    ));
    assert!(matches!(refusal(signer.sign("op", &two_commits())), SignError::Foreign(_)));
    scratch.sh("git update-ref -d refs/agentcore/sign/op/1");
    assert_eq!(signer.sign("op", &two_commits()).unwrap().commits[0], progress.commits[0]);

    assert!(matches!(signer.sign("../op", &two_commits()), Err(Error::Invalid { .. })));
    assert!(matches!(signer.sign("other", &two_commits()[1..]), Err(Error::Invalid { .. })));
}

#[cfg(feature = "jj")]
#[test]
fn jj_s_own_store_can_be_signed_in() {
    let scratch = Scratch::jj(false);
    scratch.sh("echo gitdir: .jj/repo/store/git >.git");
    ssh_key(&scratch);
    scratch.sh("rm .git");
    let head = scratch
        .open()
        .signer()
        .sign("op", &[ToSign::new("@-", "signed").parent("main")])
        .unwrap()
        .head();
    scratch.sh(&format!("git --git-dir .jj/repo/store/git verify-commit {}", head.unwrap()));
}
