//! The git worktrees that launches run in, under `.agenthost/worktrees` of their repository.
//!
//! They are inside the repository so that an agent which trusts that folder trusts them too.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{fs, io};

use agenthost_core::{Error, Reason, Result, Worktree, clip, quoted};
use agenthost_sys::slow;

use crate::environment::Environment;
use crate::programs::{self, Finished};
use crate::time::within;

const FOLDER: &str = ".agenthost/worktrees";
const LOOK_PATIENCE: Duration = Duration::from_secs(30);
/// A checkout of a large repository, with its hooks and filters.
const WORK_PATIENCE: Duration = Duration::from_secs(600);
const LOCK_INTERVAL: Duration = Duration::from_millis(20);
/// They tie git to one repository or index, as in a git hook, and would mislead it in a worktree.
pub const GIT_VARIABLES: [&str; 5] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX"];

struct Git<'a> {
    folder: &'a Path,
    env: &'a Environment,
    /// Each git gets it as its input, and so holds it to its end, also when the host has gone.
    lock: Option<File>,
}

/// A row of `git worktree list`.
#[derive(Default)]
struct Listed<'a> {
    path: &'a str,
    branch: &'a str,
    /// Its folder is gone, or its checkout was cut short.
    is_missing: bool,
}

impl<'a> Git<'a> {
    fn new(folder: &'a Path, env: &'a Environment) -> Self {
        Self { folder, env, lock: None }
    }

    /// Waits for the repository's turn. git cannot list worktrees while another is half made or half removed.
    async fn lock(mut self) -> Result<Self> {
        let common = self.folder.join(self.run(&["rev-parse", "--git-common-dir"]).await?);
        let failed = |error: io::Error| refuse(format!("The repository cannot be locked: {error}. Try again."));
        let mut lock = slow::blocking(move || File::open(common)).await.map_err(failed)?;
        let take = async {
            loop {
                let outcome;
                (outcome, lock) = slow::blocking(move || (lock.try_lock(), lock)).await;
                // Some network file systems lock no folder, and git's own checks must do there.
                if !matches!(outcome, Err(TryLockError::WouldBlock)) {
                    return lock;
                }
                tokio::time::sleep(LOCK_INTERVAL).await;
            }
        };
        self.lock =
            Some(within(Some(WORK_PATIENCE), take).await.ok_or_else(|| failed(io::ErrorKind::TimedOut.into()))?);
        Ok(self)
    }

    async fn try_run(&self, arguments: &[&str], patience: Duration) -> Result<Finished> {
        let mut env = self.env.clone();
        env.remove(&GIT_VARIABLES);
        let mut command = Command::new("git");
        command.arg("-C").arg(self.folder).args(arguments).env_clear().envs(env.into_map());
        let failed = |error| refuse(format!("`git {}` could not run: {error}. A worktree needs git.", arguments[0]));
        let stdin = self.lock.as_ref().map_or_else(|| File::open("/dev/null"), File::try_clone).map_err(failed)?;
        programs::run_on(command, stdin, patience).await.map_err(failed)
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
            (Some(("prunable", _) | ("locked", "initializing")), Some(row)) => row.is_missing = true,
            _ => {}
        }
    }
    rows
}

/// Checks that `branch` can have a worktree, and changes nothing. Also returns where `folder` would be in it.
pub async fn plan(folder: &Path, branch: &str, env: &Environment) -> Result<(Worktree, PathBuf)> {
    let (git, name, reference) = (Git::new(folder, env), quoted(branch), format!("refs/heads/{branch}"));
    let inside = git.run(&["rev-parse", "--show-prefix"]).await.map_err(|error| {
        refuse(format!("A worktree needs a git repository. Pass a `cwd` inside one, or no `worktree`. {error}"))
    })?;
    if branch.starts_with('-') || branch == "HEAD" || git.ask(&["check-ref-format", &reference]).await?.is_none() {
        return Err(refuse(format!("{name} is no name for a branch. Use one such as \"fix-tests\".")));
    }
    let git = git.lock().await?;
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
    let base = match tip {
        None => match git.commit(&format!("refs/remotes/origin/{branch}")).await? {
            None => git.commit("HEAD").await?,
            remote => remote,
        },
        tip => tip,
    };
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
    let (git, folder) = (Git::new(Path::new(repository), env).lock().await?, Path::new(repository).join(FOLDER));
    let hide = move || fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join(".gitignore"), "*\n"));
    let unwritable = |error| refuse(format!("{} cannot be made: {error}. Check the folder's rights.", quoted(path)));
    slow::blocking(hide).await.map_err(unwritable)?;
    let list = git.run(&["worktree", "list", "--porcelain"]).await?;
    if parse_list(&list).iter().any(|row| row.path == path && row.is_missing) {
        git.ask(&["worktree", "remove", "--force", "--force", path]).await?;
    }
    let target = if *has_new_branch { vec!["-b", branch, path, base] } else { vec![path.as_str(), branch] };
    git.run(&[&["worktree", "add", "--quiet"], &target[..]].concat()).await.map(drop)
}

/// Removes it and a branch that the launch made, unless there is work in it: a commit, or a file that is changed, new or ignored.
pub async fn tidy(worktree: &Worktree, env: &Environment) -> Result<()> {
    let Worktree { branch, path, repository, base, is_new, has_new_branch } = worktree;
    let (git, reference) = (Git::new(Path::new(repository), env).lock().await?, format!("refs/heads/{branch}"));
    let list = git.run(&["worktree", "list", "--porcelain"]).await?;
    let rows = parse_list(&list);
    let is_unmoved = git.commit(&reference).await?.as_ref() == Some(base);
    if let Some(row) = rows.iter().find(|row| row.path == path) {
        let inside = Git::new(Path::new(path), env);
        let status = ["status", "--porcelain", "--ignored", "--untracked-files=normal", "--ignore-submodules=none"];
        // Its own log has the commits of earlier launches, and those that are on no branch.
        let visited = inside.ask(&["reflog", "show", "--format=%H", "HEAD", "--"]).await?.unwrap_or_default();
        let has_stayed = is_unmoved && visited.lines().all(|it| it == base) && (*is_new || !visited.is_empty());
        if !row.is_missing && (!has_stayed || row.branch != branch || !inside.run(&status).await?.is_empty()) {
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
