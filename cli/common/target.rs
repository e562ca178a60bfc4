//! Arguments that name a workspace or a terminal.

use std::{env, path::PathBuf};

use agenthost_client::Client;
use anyhow::{Context, Result, anyhow};

use super::{Globals, launch::inherited};

#[derive(clap::Args, Default, PartialEq)]
pub struct Workspace {
    /// The workspace [default: the path of the current git work tree, else of the current folder]
    #[arg(short, long, value_name = "ID")]
    workspace: Option<String>,
}

impl Workspace {
    /// Where none is named, that of the tracked terminal or background process that this command runs in.
    pub fn or_terminals(self, globals: &Globals) -> Self {
        let around = Some(inherited("AGENTHOST_WORKSPACE_ID")).filter(|id| !id.is_empty() && !globals.is_remote());
        Self { workspace: self.workspace.or(around) }
    }

    /// For a search, since an id holds in any folder, also in one that is gone.
    fn id_or_none(&self) -> String {
        self.id().unwrap_or_else(|_| "?".into())
    }

    pub fn id(&self) -> Result<String> {
        if let Some(id) = &self.workspace {
            return Ok(id.clone());
        }
        let here = current_folder()?;
        // `.git` is a file in a linked work tree or a submodule.
        let is_work_tree = |git: PathBuf| git.is_file() || git.join("HEAD").exists();
        path_text(here.ancestors().find(|folder| is_work_tree(folder.join(".git"))).unwrap_or(&here).to_owned())
    }
}

#[derive(clap::Args)]
pub struct Terminal {
    /// An agent's name, a terminal's id or its start, or an agent's id for the workspace's most recently active one
    terminal: String,
    #[command(flatten)]
    workspace: Workspace,
}

impl Terminal {
    pub async fn id(&self, client: &Client) -> Result<String> {
        terminal_id(client, &self.terminal, &self.workspace).await
    }
}

pub async fn terminal_id(client: &Client, word: &str, workspace: &Workspace) -> Result<String> {
    Ok(client.terminal_id(word, &workspace.id_or_none()).await?)
}

pub fn current_folder() -> Result<PathBuf> {
    env::current_dir().context("Cannot tell the current folder. Change to one that exists")
}

pub fn path_text(path: PathBuf) -> Result<String> {
    let refuse = |path| anyhow!("The path {path:?} is not UTF-8, which the API needs. Use another folder.");
    path.into_os_string().into_string().map_err(refuse)
}
