//! One Docker Sandbox, from its record to its removal.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{fs, mem};

use agentcore_grants::{Access, Policy, VCS_PROGRAMS, VcsLevel};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::workspaces::Workspaces;
use crate::boxed::{Client, Janitor, Stage, fresh_name};
use crate::process::VCS_STUB;
use crate::{Error, Setup};

const RECORD: &str = "sbx.json";
const RECORD_VERSION: u32 = 1;
/// The stage holds the record, and so stays for as long as the machine may.
const REMOVE: &str = r#"for rule in $notes; do "$0" policy rm network --sandbox "$1" --resource "$rule" --force; done
"$0" rm --force "$1" || case $("$0" ls || echo "$1") in *"$1"*) exit 1 ;; esac
exec /bin/rm -rf -- "$2""#;

/// It is written before what it names exists, so that no crash can lose either.
#[derive(Debug, Serialize, Deserialize)]
struct Record {
    version: u32,
    name: String,
    rules: Vec<String>,
}

#[derive(Debug)]
pub(super) struct Machine {
    pub(super) client: Client,
    pub(super) name: String,
    /// The directory that goes ahead of the template's `PATH`.
    pub(super) programs: PathBuf,
    rules: Mutex<BTreeSet<String>>,
    janitor: Janitor,
    stage: Stage,
}

impl Machine {
    pub(super) async fn create(
        policy: &Policy,
        setup: &Setup,
        workspaces: &Workspaces,
    ) -> Result<Self, Error> {
        let (client, name) = (super::client(&setup.host)?, fresh_name());
        let mut stage = Stage::new(setup.owner_directory())?;
        let mut workspaces = workspaces.clone();
        let programs = stage.directory("bin")?;
        if policy.vcs() == VcsLevel::None {
            workspaces.add(&programs, Access::Read)?;
            for program in VCS_PROGRAMS {
                stage.file(programs.join(program), 0o555, VCS_STUB.as_bytes())?;
            }
        }
        let first = match policy.working_directory() {
            directory if workspaces.may_lead(directory) => directory.to_owned(),
            _ => stage.directory("first/empty")?,
        };

        let options = policy.box_options();
        let mut arguments: Vec<OsString> =
            ["create", "--no-progress", "--name", &name, "--skills", "off"].map(Into::into).into();
        let chosen = [
            ("--template", options.template.clone()),
            ("--cpus", options.cpus.map(|cpus| cpus.to_string())),
            ("--memory", options.memory.clone()),
        ];
        for (flag, value) in chosen {
            arguments.extend(value.into_iter().flat_map(|value| [flag.into(), value.into()]));
        }
        arguments.push(if policy.agent().is_empty() { "shell" } else { policy.agent() }.into());
        arguments.extend(workspaces.arguments(&first));

        let janitor = Janitor::hire(&client, REMOVE, &[name.as_ref(), stage.path().as_ref()])?;
        stage.keep();
        let machine = Self { client, name, programs, rules: Mutex::default(), janitor, stage };
        let created = async {
            machine.record(&BTreeSet::new())?;
            machine.client.run("create the Docker Sandbox", Client::LONG, arguments).await
        };
        match created.await {
            Ok(_) => Ok(machine),
            Err(error) => {
                machine.remove().await;
                Err(error)
            }
        }
    }

    fn record(&self, rules: &BTreeSet<String>) -> Result<(), Error> {
        let rules = rules.iter().cloned().collect();
        let record = Record { version: RECORD_VERSION, name: self.name.clone(), rules };
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(self.stage.path())?;
            file.write_all(&serde_json::to_vec(&record)?)?;
            file.persist(self.stage.path().join(RECORD))?;
            self.janitor.note(&record.rules)
        };
        write().map_err(|cause: io::Error| Error::setup("record the Docker Sandbox", cause))
    }

    /// Opens the network to these hosts and ports.
    pub(super) async fn allow(&self, wanted: BTreeSet<String>) -> Result<(), Error> {
        let mut rules = self.rules.lock().await;
        rules.extend(wanted.iter().cloned());
        self.record(&rules)?;
        for rule in &wanted {
            let arguments = ["policy", "allow", "network", "--sandbox", &self.name, rule];
            self.client
                .run(&format!("open {rule} to the Docker Sandbox"), Client::BRIEF, arguments)
                .await?;
        }
        Ok(())
    }

    /// Closes what [`allow`](Self::allow) opened. A rule that stays open stays on record.
    pub(super) async fn revoke(&self) {
        let mut rules = self.rules.lock().await;
        for rule in mem::take(&mut *rules) {
            if !revoke(&self.client, &self.name, &rule).await {
                rules.insert(rule);
            }
        }
        // The old record only names too much.
        let _ = self.record(&rules);
    }

    pub(super) async fn is_closed(&self) -> bool {
        self.rules.lock().await.is_empty()
    }

    pub(super) async fn remove(self) {
        self.janitor.finish().await;
    }
}

async fn revoke(client: &Client, name: &str, rule: &str) -> bool {
    let arguments = ["policy", "rm", "network", "--sandbox", name, "--resource", rule, "--force"];
    client.run("remove a rule", Client::BRIEF, arguments).await.is_ok()
}

fn read(stage: &Path) -> Option<Record> {
    let record: Record = serde_json::from_slice(&fs::read(stage.join(RECORD)).ok()?).ok()?;
    let is_name = record.name.starts_with(|c: char| c.is_ascii_alphanumeric());
    (record.version == RECORD_VERSION && is_name).then_some(record)
}

/// The name and stage of each machine on record in the directories of `sessions`.
pub(crate) fn recorded(sessions: &Path) -> Vec<(String, PathBuf)> {
    entries(sessions).flat_map(|session| recorded_in(&session.path())).collect()
}

/// Whether a session's directory has the record of a Docker Sandbox that may still exist. Deleting the directory
/// would lose the only way to [find](crate::find_boxes) it.
pub fn has_sbx_record(session: &Path) -> bool {
    !recorded_in(session).is_empty()
}

fn recorded_in(session: &Path) -> Vec<(String, PathBuf)> {
    // Only a stage counts: a session could leave a record in its home.
    let stages = entries(session)
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(Stage::PREFIX));
    stages.filter_map(|stage| Some((read(&stage.path())?.name, stage.path()))).collect()
}

fn entries(directory: &Path) -> impl Iterator<Item = fs::DirEntry> {
    fs::read_dir(directory).into_iter().flatten().flatten()
}

pub(crate) async fn revoke_recorded(client: &Client, stage: &Path) {
    let Some(Record { name, rules, .. }) = read(stage) else { return };
    for rule in rules {
        revoke(client, &name, &rule).await;
    }
}
