//! The user's service manager, and a host that runs under it.

pub mod definition;

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use agenthost_client::{Backoff, Client, v1::GetStatusResponse};
use anyhow::{Context, Result, bail, ensure};

use self::definition::{LABEL, Service};
use super::{autostart, target::path_text};

const UNIT: &str = "agenthost.service";
const START_TIMEOUT: Duration = Duration::from_secs(60);
/// A host that fails is started again after a second, so one look cannot tell.
const FAILURE_PATIENCE: Duration = Duration::from_secs(3);
const BOOTSTRAP_TRIES: u32 = 10;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Manager {
    Systemd,
    Launchd,
}

impl Manager {
    pub const NATIVE: Self = if agenthost_sys::IS_MACOS { Self::Launchd } else { Self::Systemd };

    /// The one that has a service for the host on `socket`.
    pub fn of(socket: &Path) -> Option<Self> {
        let text = |manager: &Self| fs::read_to_string(manager.file().ok()?).ok();
        let has_it = |manager: &Self| text(manager).is_some_and(|text| text.contains(&definition::comment(socket)));
        [Self::Systemd, Self::Launchd].into_iter().find(has_it)
    }

    pub fn file(self) -> Result<PathBuf> {
        let config = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
        Ok(match self {
            Self::Systemd => config.map_or_else(|| in_home(".config"), Ok)?.join("systemd/user").join(UNIT),
            Self::Launchd => in_home(&format!("Library/LaunchAgents/{LABEL}.plist"))?,
        })
    }

    pub fn text(self, service: &Service) -> Result<String> {
        Ok(match self {
            Self::Systemd => service.unit(),
            Self::Launchd => service.job(&path_text(launchd_log()?)?),
        })
    }

    /// For a person who wants to read the host's log.
    pub fn log(self) -> &'static str {
        match self {
            Self::Systemd => "`journalctl --user -u agenthost`",
            Self::Launchd => "~/Library/Logs/agenthost.log",
        }
    }

    pub fn check(self) -> Result<()> {
        let (answer, need) = match self {
            Self::Systemd => (systemctl(&["show-environment"]), "a systemd for this user, which containers often lack"),
            Self::Launchd => (launchctl(&["print", &domain()]), "a user who is logged in at the screen"),
        };
        answer
            .map(drop)
            .with_context(|| format!("A service needs {need}. Without one, commands start a host as needed"))
    }

    /// Makes the manager read its file again. launchd does that only when it loads the job.
    pub fn reload(self) -> Result<()> {
        if self == Self::Systemd {
            systemctl(&["daemon-reload"])?;
        }
        Ok(())
    }

    /// From now on it starts at login.
    pub fn enable(self) -> Result<()> {
        match self {
            Self::Systemd => systemctl(&["enable", UNIT])?,
            Self::Launchd => launchctl(&["enable", &job()])?,
        };
        Ok(())
    }

    /// Runs what the file says now, in place of what the service may still run.
    pub fn start_anew(self) -> Result<()> {
        if self == Self::Systemd {
            // It refuses a unit that has failed too often. For one that is not loaded, this fails.
            systemctl(&["reset-failed", UNIT]).ok();
            return systemctl(&["restart", UNIT]).map(drop);
        }
        self.remove()?;
        fs::create_dir_all(launchd_log()?.parent().unwrap_or(Path::new("/")))?;
        let (file, mut backoff) = (path_text(self.file()?)?, Backoff::default());
        let bootstrap = || launchctl(&["bootstrap", &domain(), &file]).map(drop);
        // It fails while the job that was just unloaded is still being taken down.
        for _ in 1..BOOTSTRAP_TRIES {
            if bootstrap().is_ok() {
                return Ok(());
            }
            thread::sleep(backoff.next_pause());
        }
        bootstrap()
    }

    /// Starts the service unless it runs, or has been disabled or unloaded on purpose.
    pub fn start(self) -> Result<()> {
        match self {
            Self::Systemd => systemctl(&["is-enabled", UNIT]).and_then(|_| systemctl(&["start", UNIT]))?,
            Self::Launchd => launchctl(&["kickstart", &job()])?,
        };
        Ok(())
    }

    /// Stops the host, which leaves its agents running. The file stays.
    pub fn remove(self) -> Result<()> {
        match self {
            Self::Systemd => systemctl(&["disable", "--now", UNIT])?,
            Self::Launchd if launchctl(&["print", &job()]).is_err() => return Ok(()),
            Self::Launchd => launchctl(&["bootout", &job()])?,
        };
        Ok(())
    }

    /// Of the service's host, while one runs.
    pub fn pid(self) -> Option<i32> {
        let (report, key) = match self {
            Self::Systemd => (systemctl(&["show", "--property=MainPID", UNIT]), "MainPID="),
            Self::Launchd => (launchctl(&["print", &job()]), "pid = "),
        };
        report.ok()?.lines().find_map(|line| line.trim().strip_prefix(key)?.parse().ok()).filter(|pid| *pid > 0)
    }

    /// Returns once the service's host answers `client`.
    pub async fn wait_for_host(self, client: &Client) -> Result<GetStatusResponse> {
        let (started, mut backoff) = (Instant::now(), Backoff::default());
        loop {
            let (answer, pid) = (autostart::status(client).await, self.pid());
            match answer {
                Ok(status) if Some(status.pid) == pid => return Ok(status),
                _ if pid.is_none() && started.elapsed() > FAILURE_PATIENCE => bail!("Its host ended"),
                _ => ensure!(started.elapsed() < START_TIMEOUT, "Its host does not answer after {START_TIMEOUT:?}"),
            }
            tokio::time::sleep(backoff.next_pause()).await;
        }
    }
}

fn in_home(path: &str) -> Result<PathBuf> {
    Ok(env::home_dir().filter(|home| home.is_absolute()).context("There is no home folder. Set HOME.")?.join(path))
}

fn launchd_log() -> Result<PathBuf> {
    in_home("Library/Logs/agenthost.log")
}

fn domain() -> String {
    format!("gui/{}", rustix::process::getuid().as_raw())
}

fn job() -> String {
    format!("{}/{LABEL}", domain())
}

fn systemctl(arguments: &[&str]) -> Result<String> {
    output_of("systemctl", &[&["--user"], arguments].concat())
}

fn launchctl(arguments: &[&str]) -> Result<String> {
    output_of("launchctl", arguments)
}

fn output_of(program: &str, arguments: &[&str]) -> Result<String> {
    let ran = Command::new(program).args(arguments).stdin(Stdio::null()).output();
    let ran = ran.with_context(|| format!("Cannot run `{program}`"))?;
    let said = String::from_utf8_lossy(&ran.stderr);
    ensure!(ran.status.success(), "`{program} {}` failed: {}", arguments.join(" "), said.trim().trim_end_matches('.'));
    Ok(String::from_utf8_lossy(&ran.stdout).into_owned())
}
