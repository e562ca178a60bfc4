//! The data files against what the real agents sent and showed, which is kept in `captured/`.

mod install;
mod locate;
mod payloads;
mod screens;
mod shims;
mod transcripts;
mod versions;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::{Agent, Catalog};
use crate::environment::{Environment, Variables};

fn catalog() -> Catalog {
    Catalog::new(BTreeMap::new(), BTreeMap::new()).unwrap()
}

fn agent<'a>(catalog: &'a Catalog, id: &str) -> &'a Agent {
    catalog.agent_named(id).unwrap()
}

fn captured(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("captured").join(name)
}

/// Only HOME and a bare PATH.
fn environment(home: &Path) -> Environment {
    let mut env = Environment::of_host().layered(&[&Variables::default()], &["*"]);
    env.set("HOME", home);
    env.set("PATH", "/usr/bin:/bin");
    env
}

fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

fn write_program(path: &Path, code: &str) {
    write(path, &format!("#!/bin/sh\n{code}\n"));
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

/// A file cannot be run while another thread's child has it open for writing, so the tests that run one take turns.
static RUNS_FRESH_FILES: parking_lot::Mutex<()> = parking_lot::Mutex::new(());

#[test]
fn the_docs_list_every_agent_at_its_tested_version() {
    let docs = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/agents.md")).unwrap();
    for agent in catalog().agents().filter(|agent| agent.id.as_str() != "echo") {
        let version = Some(agent.spec.tested_version.as_str()).filter(|version| !version.is_empty());
        let (id, version) = (format!("| `{}` |", agent.id), format!("| {} |", version.unwrap_or("untested")));
        assert!(
            docs.lines().any(|row| row.starts_with(&id) && row.contains(&version)),
            "docs/agents.md lacks {id} {version}"
        );
    }
}
