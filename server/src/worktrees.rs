//! The git worktrees that launches run in, under `.agenthost/worktrees` of their repository.
//!
//! They are inside the repository so that an agent which trusts that folder trusts them too.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{fs, io};

use agenthost_core::{Error, Reason, Result, Worktree, clip, quoted};
use agenthost_sys::slow;
use tokio::sync::Mutex;

use crate::environment::Environment;
use crate::programs::{self, Finished};

const FOLDER: &str = ".agenthost/worktrees";
const LOOK_PATIENCE: Duration = Duration::from_secs(30);
/// A checkout of a large repository, with its hooks and filters.
const WORK_PATIENCE: Duration = Duration::from_secs(600);
/// They tie git to one repository or index, as in a git hook, and would mislead it in a worktree.
pub const GIT_VARIABLES: [&str; 5] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX"];

/// git cannot list worktrees while another is half made or half removed.
static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());

struct Git<'a> {
    folder: &'a Path,
    env: &'a Environment,
}

/// A row of `git worktree list`.
#[derive(Default)]
struct Listed<'a> {
    path: &'a str,
    branch: &'a str,
    is_missing: bool,
}

impl Git<'_> {
    async fn try_run(&self, arguments: &[&str], patience: Duration) -> Result<Finished> {
        let mut env = self.env.clone();
        env.remove(&GIT_VARIABLES);
        let mut command = Command::new("git");
        command.arg("-C").arg(self.folder).args(arguments).env_clear().envs(env.into_map());
        let failed = |error| refuse(format!("`git {}` could not run: {error}. A worktree needs git.", arguments[0]));
        programs::run(command, Vec::new(), patience).await.map_err(failed)
    }

    /// Its output, or `None` if it failed.
    async fn ask(&self, arguments: &[&str]) -> Result<Option<String>> {
        let done = self.try_run(arguments, LOOK_PATIENCE).await?;
        Ok(done.status.success().then(|| done.output.trim_end_matches('\n').to_owned()))
    }

    async fn run(&self, arguments: &[&str]) -> Result<String> {
        let done = self.try_run(arguments, WORK_PATIENCE).await?;
        if done.status.success() {
            return Ok(done.output.trim_end_matches('\n').to_owned());
        }
        let (folder, why) = (quoted(&self.folder.to_string_lossy()), clip(done.errors.trim(), 600));
        Err(refuse(format!("`git {}` failed in {folder}: {why}", arguments[0])))
    }

    async fn commit(&self, name: &str) -> Result<Option<String>> {
        self.ask(&["rev-parse", "--verify", "--quiet", &format!("{name}^{{commit}}")]).await
    }
}

fn refuse(message: String) -> Error {
    Reason::BadWorktree.because(message)
}

fn parse_list(text: &str) -> Vec<Listed<'_>> {
    let mut rows = Vec::<Listed>::new();
    for line in text.lines() {
        match (line.split_once(' '), rows.last_mut()) {
            (Some(("worktree", path)), _) => rows.push(Listed { path, ..Listed::default() }),
            (Some(("branch", name)), Some(row)) => row.branch = name.trim_start_matches("refs/heads/"),
            (Some(("prunable", _)), Some(row)) => row.is_missing = true,
            _ => {}
        }
    }
    rows
}

/// Checks that `branch` can have a worktree, and changes nothing. Also returns where `folder` would be in it.
pub async fn plan(folder: &Path, branch: &str, env: &Environment) -> Result<(Worktree, PathBuf)> {
    let (git, name, reference) = (Git { folder, env }, quoted(branch), format!("refs/heads/{branch}"));
    let inside = git.run(&["rev-parse", "--show-prefix"]).await.map_err(|error| {
        refuse(format!("A worktree needs a git repository. Pass a `cwd` inside one, or no `worktree`. {error}"))
    })?;
    if branch.starts_with('-') || branch == "HEAD" || git.ask(&["check-ref-format", &reference]).await?.is_none() {
        return Err(refuse(format!("{name} is no name for a branch. Use one such as \"fix-tests\".")));
    }
    let _turn = ONE_AT_A_TIME.lock().await;
    let list = git.run(&["worktree", "list", "--porcelain"]).await?;
    let rows = parse_list(&list);
    let repository = rows.first().map_or(String::new(), |main| main.path.to_owned());
    let path = format!("{repository}/{FOLDER}/{}", branch.replace('/', "+"));
    if let Some(other) = rows.iter().find(|row| row.branch == branch && row.path != path) {
        let place = quoted(other.path);
        return Err(refuse(format!("The branch {name} is checked out in {place}. Choose another branch.")));
    }
    let kept = rows.iter().find(|row| row.path == path && !row.is_missing);
    if kept.is_some_and(|row| row.branch != branch) {
        let fix = "Check the branch out there, or choose another.";
        return Err(refuse(format!("The worktree {} is no longer on the branch {name}. {fix}", quoted(&path))));
    }
    let tip = git.commit(&reference).await?;
    let has_new_branch = tip.is_none();
    let base = if has_new_branch { git.commit("HEAD").await? } else { tip };
    let base = base.ok_or_else(|| refuse("The repository has no commit to start a branch from. Make one.".into()))?;
    // A folder that is not committed will not be there.
    let is_there = git.ask(&["cat-file", "-e", &format!("{base}:{inside}")]).await?.is_some();
    let cwd = Path::new(&path).join(if is_there { &inside } else { "" }).components().collect();
    Ok((Worktree { branch: branch.into(), path, repository, base, is_new: kept.is_none(), has_new_branch }, cwd))
}

pub async fn make(worktree: &Worktree, env: &Environment) -> Result<()> {
    let Worktree { branch, path, repository, base, is_new, has_new_branch } = worktree;
    if !is_new {
        return Ok(());
    }
    let _turn = ONE_AT_A_TIME.lock().await;
    let (git, folder) = (Git { folder: Path::new(repository), env }, Path::new(repository).join(FOLDER));
    let hide = move || fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join(".gitignore"), "*\n"));
    let unwritable = |error| refuse(format!("{} cannot be made: {error}. Check the folder's rights.", quoted(path)));
    slow::blocking(hide).await.map_err(unwritable)?;
    // git still lists one whose folder was deleted. This removes nothing else.
    if !slow::blocking({
        let path = path.clone();
        move || Path::new(&path).exists()
    })
    .await
    {
        git.ask(&["worktree", "remove", path]).await?;
    }
    let target = if *has_new_branch { vec!["-b", branch, path, base] } else { vec![path.as_str(), branch] };
    git.run(&[&["worktree", "add", "--quiet"], &target[..]].concat()).await.map(drop)
}

/// Removes what the launch made, unless there is work in it: a commit, or a file that is changed, new or ignored.
pub async fn tidy(worktree: &Worktree, env: &Environment) -> Result<()> {
    let Worktree { branch, path, repository, base, is_new, has_new_branch } = worktree;
    if !is_new {
        return Ok(());
    }
    let _turn = ONE_AT_A_TIME.lock().await;
    let (git, reference) = (Git { folder: Path::new(repository), env }, format!("refs/heads/{branch}"));
    let list = git.run(&["worktree", "list", "--porcelain"]).await?;
    let rows = parse_list(&list);
    let is_unmoved = git.commit(&reference).await?.as_ref() == Some(base);
    if let Some(row) = rows.iter().find(|row| row.path == path) {
        let inside = Git { folder: Path::new(path), env };
        let status = ["status", "--porcelain", "--ignored", "--untracked-files=normal", "--ignore-submodules=none"];
        if !row.is_missing && (!is_unmoved || row.branch != branch || !inside.run(&status).await?.is_empty()) {
            return Ok(());
        }
        git.run(&["worktree", "remove", path]).await?;
    }
    if *has_new_branch && is_unmoved {
        // It refuses a branch that somebody has checked out meanwhile.
        git.ask(&["branch", "--delete", "--force", branch]).await?;
    }
    let folder = Path::new(repository).join(FOLDER);
    slow::blocking(move || remove_if_unused(&folder)).await.ok();
    Ok(())
}

fn remove_if_unused(folder: &Path) -> io::Result<()> {
    if fs::read_dir(folder)?.count() == 1 {
        fs::remove_file(folder.join(".gitignore"))?;
        folder.ancestors().take(2).try_for_each(fs::remove_dir)?;
    }
    Ok(())
}
