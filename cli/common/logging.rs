//! Where a host's log goes, and in what form.

use std::{
    fs::{self, File, Metadata, Permissions},
    io::{self, Write},
    os::{
        fd::AsFd,
        unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt},
    },
    path::{Path, PathBuf},
    sync::Mutex,
};

use anyhow::{Context, Result};
use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt, fmt::writer::BoxMakeWriter, prelude::*};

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
    /// Finds what would make [`Self::start`] fail, and changes nothing.
    pub fn check(&self) -> Result<()> {
        let Some(path) = &self.log_file else { return Ok(()) };
        let usable = match path.symlink_metadata() {
            Ok(file) if !file.is_file() => Err(io::Error::other("it is no plain file")),
            Ok(_) => File::options().append(true).open(path).map(drop),
            Err(_) => std::path::absolute(path)
                .and_then(|path| Ok(rustix::fs::access(path.parent().unwrap_or(&path), rustix::fs::Access::WRITE_OK)?)),
        };
        usable.with_context(|| cannot_write(path))
    }

    pub fn start(&self, json: bool) -> Result<()> {
        let writer = match &self.log_file {
            None => BoxMakeWriter::new(io::stderr),
            Some(path) => {
                BoxMakeWriter::new(Mutex::new(LogFile::open(path, self.log_bytes).with_context(|| cannot_write(path))?))
            }
        };
        // Libraries log headers at the finer levels, and those hold the token.
        let filter = Targets::new()
            .with_default(self.log_level.min(Level::WARN))
            .with_target("agenthost_server", self.log_level)
            .with_target("agenthost_gateway", self.log_level);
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

fn cannot_write(path: &Path) -> String {
    format!("Cannot write the log {path:?}. Name another with --log-file")
}

/// A log file that moves to `PATH.1` when it is full, as that one moves to `PATH.2`.
///
/// The `rolling-file` crate would do only the renaming. It keeps writing to a file that was deleted or replaced, makes
/// files that others can read, and prints its failures, which panics when standard error is on the same full disk.
struct LogFile {
    file: File,
    path: PathBuf,
    max_bytes: u64,
    /// A background host starts with its standard output and error in this file, so they follow each rotation.
    holds_stderr: bool,
}

impl LogFile {
    fn open(path: &Path, max_bytes: u64) -> io::Result<Self> {
        // Rotation renames it, which must never happen to /dev/null or its like.
        if path.symlink_metadata().is_ok_and(|file| !file.is_file()) {
            return Err(io::Error::other("it is no plain file"));
        }
        let file = open_private(path)?;
        let stderr = File::from(io::stderr().as_fd().try_clone_to_owned()?);
        let holds_stderr = is_same_file(&stderr.metadata()?, &file.metadata()?);
        Ok(Self { file, path: path.into(), max_bytes, holds_stderr })
    }

    fn rotate(&self) -> io::Result<()> {
        let [newer, older] = ["1", "2"].map(|number| self.path.with_added_extension(number));
        for (from, to) in [(&newer, &older), (&self.path, &newer)] {
            match fs::rename(from, to) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    fn reopen(&mut self) -> io::Result<()> {
        self.file = open_private(&self.path)?;
        if self.holds_stderr {
            rustix::stdio::dup2_stdout(&self.file)?;
            rustix::stdio::dup2_stderr(&self.file)?;
        }
        Ok(())
    }
}

impl Write for LogFile {
    /// Takes one whole line at a time, so no line is split between two files.
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        match self.path.metadata() {
            Ok(at_path) if at_path.len() >= self.max_bytes => {
                self.rotate()?;
                self.reopen()?;
            }
            Ok(at_path) if is_same_file(&at_path, &self.file.metadata()?) => {}
            // Another program, such as logrotate, has removed or replaced the file.
            _ => self.reopen()?,
        }
        self.file.write_all(line)?;
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn open_private(path: &Path) -> io::Result<File> {
    let file = File::options().append(true).create(true).mode(0o600).open(path)?;
    // A file that was there may be readable by others. If it is another user's, its mode is theirs to choose.
    let _ = file.set_permissions(Permissions::from_mode(0o600));
    Ok(file)
}

fn is_same_file(one: &Metadata, other: &Metadata) -> bool {
    one.dev() == other.dev() && one.ino() == other.ino()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_moves_on_to_a_file_that_another_program_put_in_its_place() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        let moved = folder.path().join("moved");
        let mut log = LogFile::open(&path, 100).unwrap();
        log.write_all(b"one\n").unwrap();
        fs::rename(&path, &moved).and_then(|()| fs::write(&path, "")).unwrap();
        log.write_all(b"two\n").unwrap();
        assert_eq!([moved, path].map(|file| fs::read_to_string(file).unwrap()), ["one\n", "two\n"]);
    }
}
