//! Finds an agent's program, also where a bare PATH does not reach.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::Agent;
use crate::environment::Environment;

const UNDER_HOME: &[&str] =
    &[".local/bin", "bin", ".npm-global/bin", ".bun/bin", ".volta/bin", ".cargo/bin", ".opencode/bin", ".claude/local"];
const SYSTEM: &[&str] = &["/opt/homebrew/bin", "/usr/local/bin", "/home/linuxbrew/.linuxbrew/bin"];

impl Agent {
    /// The program that its command starts. `None` when only running the command can tell.
    pub fn program(&self) -> Option<String> {
        let program = program_word(&self.spec.command)?;
        let is_plain = !program.contains(['$', '`', '~', '(', '{', ';']) && !matches!(&*program, "cd" | "." | "export");
        is_plain.then_some(program)
    }

    pub fn locate(&self, env: &Environment) -> Option<PathBuf> {
        find(&self.program()?, env.search_path().into_iter().chain(usual_folders(env)))
    }

    pub fn is_installed(&self, env: &Environment) -> bool {
        self.program().is_none() || self.locate(env).is_some()
    }

    /// Puts the program's folder on PATH if it is missing. It goes first, since it may hold the right `node` too.
    pub fn make_reachable(&self, env: &mut Environment) {
        let Some(program) = self.program().filter(|program| find(program, env.search_path()).is_none()) else { return };
        if let Some(folder) = find(&program, usual_folders(env)).as_deref().and_then(Path::parent) {
            env.set_search_path(std::iter::once(folder.to_owned()).chain(env.search_path()));
        }
    }
}

/// The word of a shell command that names its program.
pub fn program_word(command: &str) -> Option<String> {
    shlex::Shlex::new(command).find(|word| !word.contains('=') && !matches!(word.as_str(), "exec" | "env"))
}

fn find(program: &str, folders: impl IntoIterator<Item = PathBuf>) -> Option<PathBuf> {
    agenthost_sys::slow::waits_for_disk();
    let runs =
        |path: &PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
    folders.into_iter().map(|folder| folder.join(program)).find(runs)
}

fn usual_folders(env: &Environment) -> Vec<PathBuf> {
    let home = env.home();
    let nvm = env.get("NVM_DIR").map_or_else(|| home.join(".nvm"), PathBuf::from).join("versions/node");
    let mut versions: Vec<PathBuf> =
        fs::read_dir(nvm).into_iter().flatten().flatten().map(|node| node.path()).collect();
    versions.sort_by_key(|folder| {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        let numbers = name.trim_start_matches('v').split('.').map(|part| part.parse::<u32>().unwrap_or(0));
        std::cmp::Reverse(numbers.collect::<Vec<_>>())
    });
    let under_home = UNDER_HOME.iter().map(|folder| home.join(folder));
    under_home.chain(versions.iter().map(|node| node.join("bin"))).chain(SYSTEM.iter().map(PathBuf::from)).collect()
}
