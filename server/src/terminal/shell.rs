//! What a terminal runs: a command under `/bin/sh`, or the user's shell with command-end markers added.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use agenthost_core::{ConversationId, shell_word};
use agenthost_sys::files::refresh;

use super::RESET_MODES;
use crate::environment::Environment;

const SH: &str = "/bin/sh";
const SCRIPTS: [(&str, &str); 4] = [
    ("init.bash", include_str!("shell/init.bash")),
    ("init.fish", include_str!("shell/init.fish")),
    (".zshenv", include_str!("shell/init.zsh")),
    ("keep-shell.sh", include_str!("shell/keep-shell.sh")),
];
const HIBERNATE: &str = include_str!("shell/hibernate.sh");
/// Terminals on macOS start login shells, and people's dotfiles count on that.
const LOGIN: bool = agenthost_sys::IS_MACOS;

/// A command's `conversation` reaches its line as `$1`, so it is never read as shell code.
#[derive(Debug, Clone)]
pub enum Job {
    Shell,
    Command {
        line: String,
        conversation: Option<ConversationId>,
        keep_shell: bool,
    },
    /// A command that may be ended and started again as `resume_line`, for the conversation that `wake_file` names.
    Hibernating {
        line: String,
        conversation: Option<ConversationId>,
        resume_line: String,
        wake_file: PathBuf,
    },
}

pub struct ShellIntegration {
    folder: PathBuf,
}

impl ShellIntegration {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder }
    }

    pub fn write_scripts(&self) -> io::Result<()> {
        SCRIPTS.iter().try_for_each(|(name, script)| refresh(&self.folder.join(name), script.as_bytes(), 0o600))
    }

    /// The program and its arguments.
    pub fn command_line(&self, job: &Job, env: &Environment) -> Vec<OsString> {
        if let Job::Hibernating { line, conversation, resume_line, wake_file } = job {
            // Inline, since it must outlast whatever becomes of the state folder.
            let code = HIBERNATE.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
            let script = code.collect::<Vec<_>>().join("\n");
            let conversation = conversation.as_ref().map_or("", ConversationId::as_str);
            let words = [SH, "-c", &script, SH, line, conversation, resume_line].map(OsString::from);
            return words.into_iter().chain([wake_file.into()]).collect();
        }
        let Job::Command { line, conversation, keep_shell } = job else { return self.interactive(env) };
        let conversation = conversation.as_ref().map(|conversation| OsString::from(conversation.as_str()));
        if !keep_shell {
            let arguments = conversation.into_iter().flat_map(|id| [SH.into(), id]);
            return [SH.into(), "-c".into(), line.into()].into_iter().chain(arguments).collect();
        }
        let script = self.folder.join("keep-shell.sh").into();
        let reset = format!("\x1b7\x1b[?1047l\x1b8{RESET_MODES}").into();
        let wrapper = vec![SH.into(), script, line.into(), conversation.unwrap_or_default(), reset];
        [wrapper, self.interactive(env)].concat()
    }

    fn interactive(&self, env: &Environment) -> Vec<OsString> {
        let shell = env.get("SHELL").map_or(Path::new(SH), Path::new);
        let assign = |name: &str, value: &std::ffi::OsStr| OsString::from_iter([name.as_ref(), "=".as_ref(), value]);
        let mut words: Vec<OsString> = vec![shell.into()];
        match shell.file_name().and_then(|name| name.to_str()) {
            Some("bash") => words.extend(["--rcfile".into(), self.folder.join("init.bash").into()]),
            Some("zsh") => {
                let theirs = env.get("ZDOTDIR").map(|folder| assign("AGENTHOST_ZDOTDIR", folder));
                let ours = assign("ZDOTDIR", self.folder.as_os_str());
                words.splice(..0, ["/usr/bin/env".into(), ours].into_iter().chain(theirs));
                words.extend(LOGIN.then(|| "-l".into()));
            }
            Some("fish") => {
                let script = shell_word(&self.folder.join("init.fish").to_string_lossy());
                words.extend(["--init-command".into(), format!("source {script}").into()]);
                words.extend(LOGIN.then(|| "-l".into()));
            }
            _ => {}
        }
        words
    }
}
