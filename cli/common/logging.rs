//! Where a host's log goes, and in what form.

use std::{
    fs::{File, Permissions},
    io::{self, Write},
    os::{
        fd::AsFd,
        unix::fs::{MetadataExt, PermissionsExt},
    },
    path::{Path, PathBuf},
    sync::Mutex,
};

use anyhow::{Context, Result};
use rolling_file::{BasicRollingFileAppender, RollingConditionBasic};
use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt, fmt::writer::BoxMakeWriter, prelude::*};

const OLD_FILES: usize = 2;

#[derive(clap::Args)]
#[group(skip)]
pub struct Logging {
    /// The least level that is logged: error, warn, info or debug
    #[arg(long, env = "AGENTHOST_LOG", value_name = "LEVEL", default_value = "info")]
    log_level: Level,
    /// The form of each line. --json means json too
    #[arg(long, env = "AGENTHOST_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: Format,
    /// Log to this file and rotate it, in place of standard error
    #[arg(long, value_name = "FILE")]
    log_file: Option<PathBuf>,
    /// The size at which that file is rotated
    #[arg(long, env = "AGENTHOST_LOG_BYTES", value_name = "BYTES", default_value_t = 8 << 20)]
    log_bytes: u64,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Logging {
    pub fn start(&self, json: bool) -> Result<()> {
        let writer = match &self.log_file {
            None => BoxMakeWriter::new(io::stderr),
            Some(path) => BoxMakeWriter::new(Mutex::new(
                LogFile::open(path, self.log_bytes)
                    .with_context(|| format!("Cannot write the log {path:?}. Name another with --log-file"))?,
            )),
        };
        // Libraries log headers at the finer levels, and those hold the token.
        let filter = Targets::new()
            .with_default(self.log_level.min(Level::WARN))
            .with_target("agenthost_server", self.log_level);
        let lines = fmt::layer().with_writer(writer).with_target(false).log_internal_errors(false);
        let lines = if json || self.log_format == Format::Json { lines.json().boxed() } else { lines.boxed() };
        tracing_subscriber::registry().with(lines.with_filter(filter)).init();
        std::panic::set_hook(Box::new(|panic| {
            // A message that was formatted may quote a prompt or a screen.
            let message = panic.payload().downcast_ref::<&'static str>().unwrap_or(&"its message is withheld");
            tracing::error!("panicked at {}: {message}", panic.location().map(ToString::to_string).unwrap_or_default());
        }));
        Ok(())
    }
}

struct LogFile {
    appender: BasicRollingFileAppender,
    path: PathBuf,
    bytes: u64,
    /// The file that was at `path` after the last write.
    current: Option<(u64, u64)>,
    /// Standard error was this file at the start, as for a background host, and so moves on with it.
    has_stderr: bool,
}

fn identity(file: io::Result<std::fs::Metadata>) -> Option<(u64, u64)> {
    file.ok().map(|file| (file.dev(), file.ino()))
}

fn appender(path: &Path) -> io::Result<BasicRollingFileAppender> {
    BasicRollingFileAppender::new(path, RollingConditionBasic::new(), OLD_FILES)
}

impl LogFile {
    fn open(path: &Path, bytes: u64) -> io::Result<Self> {
        // Rotation renames it, which must never happen to /dev/null or its like.
        if path.symlink_metadata().is_ok_and(|file| !file.is_file()) {
            return Err(io::Error::other("it is no plain file"));
        }
        let appender = appender(path)?;
        let stderr = identity(File::from(io::stderr().as_fd().try_clone_to_owned()?).metadata());
        Ok(Self { appender, path: path.into(), bytes, current: None, has_stderr: stderr == identity(path.metadata()) })
    }

    fn follow_rotation(&mut self) -> io::Result<()> {
        let latest = identity(self.path.metadata());
        if latest != self.current {
            let file = File::options().append(true).open(&self.path)?;
            file.set_permissions(Permissions::from_mode(0o600))?;
            if self.has_stderr {
                rustix::stdio::dup2_stdout(&file).and_then(|()| rustix::stdio::dup2_stderr(&file))?;
            }
            self.current = latest;
        }
        Ok(())
    }
}

impl Write for LogFile {
    /// One whole line at a time.
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        // Not left to the library, which prints a failure and so panics on a full disk. A deleted log starts anew too.
        if self.path.metadata().map_or(true, |file| file.len() >= self.bytes) {
            self.appender.rollover()?;
        } else if identity(self.path.metadata()) != self.current {
            // Another program, such as logrotate, has put a new file there.
            self.appender = appender(&self.path)?;
        }
        self.appender.write_all(line)?;
        self.appender.flush()?;
        self.follow_rotation().map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn the_log_moves_on_to_a_file_that_another_program_put_in_its_place() {
        let folder = tempfile::tempdir().unwrap();
        let (path, moved) = (folder.path().join("log"), folder.path().join("moved"));
        let mut log = LogFile::open(&path, 100).unwrap();
        log.write_all(b"one\n").unwrap();
        fs::rename(&path, &moved).and_then(|()| fs::write(&path, "")).unwrap();
        log.write_all(b"two\n").unwrap();
        assert_eq!([moved, path].map(|file| fs::read_to_string(file).unwrap()), ["one\n", "two\n"]);
    }
}
