//! The history's file. Turns and entries are stored as protobuf, whose wire format never changes.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use agenthost_sys::files::FileId;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode};

const FILE: &str = "history.db";
const FORMAT: u32 = 1;
const MAGIC: &[u8] = b"SQLite format 3\0";
const FORMAT_OFFSET: usize = 60;
/// The large column comes last, so that a sum reads none of it.
const SCHEMA: &str = "
    CREATE TABLE turns (
        row INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, created INTEGER NOT NULL, is_open INTEGER NOT NULL,
        workspace TEXT NOT NULL, terminal TEXT NOT NULL, session TEXT NOT NULL, agent TEXT NOT NULL,
        has_run INTEGER NOT NULL, usage BLOB, title TEXT NOT NULL, gist TEXT NOT NULL, transcript TEXT NOT NULL,
        turn BLOB NOT NULL);
    CREATE INDEX by_time ON turns (created);
    CREATE INDEX by_workspace ON turns (workspace, created);
    CREATE INDEX by_terminal ON turns (terminal, created);
    CREATE INDEX by_session ON turns (session, created);
    CREATE INDEX open_turns ON turns (row) WHERE is_open;
    CREATE TABLE entries (turn INTEGER NOT NULL, place INTEGER NOT NULL, entry BLOB NOT NULL, PRIMARY KEY (turn, place));
    CREATE TRIGGER with_its_entries AFTER DELETE ON turns BEGIN DELETE FROM entries WHERE turn = old.row; END;";

pub struct Database {
    path: PathBuf,
    /// With the file and the journal that it has open.
    connection: Option<(Connection, [Option<FileId>; 2])>,
    /// Grows with each file that is opened.
    pub files: u64,
    /// Where a damaged file was put.
    pub set_aside: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("{0}")]
    Sql(#[from] rusqlite::Error),
    #[error("{0}")]
    Io(#[from] std::io::Error),
    #[error("a record cannot be read")]
    Unreadable(#[from] prost::DecodeError),
    #[error("it is from a newer agenthost (format {0}; this one reads {FORMAT}), and was left untouched")]
    Newer(u32),
}

impl Fault {
    fn is_damage(&self) -> bool {
        use ErrorCode::{DatabaseCorrupt, NotADatabase, Unknown};
        match self {
            Self::Sql(error) => {
                matches!(error.sqlite_error_code(), None | Some(DatabaseCorrupt | NotADatabase | Unknown))
            }
            Self::Unreadable(_) => true,
            Self::Io(_) | Self::Newer(_) => false,
        }
    }
}

impl Database {
    pub fn new(state_dir: &Path) -> Self {
        Self { path: state_dir.join(FILE), connection: None, files: 0, set_aside: None }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Gives the default if there is no file, and makes none.
    pub fn read<T: Default>(&mut self, work: impl Fn(&mut Connection, u64) -> Result<T, Fault>) -> Result<T, Fault> {
        if self.path.exists() { self.write(work) } else { Ok(T::default()) }
    }

    /// `work` is told which file it has. If it finds that damaged, it runs again on a new one.
    pub fn write<T>(&mut self, work: impl Fn(&mut Connection, u64) -> Result<T, Fault>) -> Result<T, Fault> {
        agenthost_sys::slow::waits_for_disk();
        let attempt = |this: &mut Self| this.connect().and_then(|(connection, file)| work(connection, file));
        match attempt(self) {
            Err(fault) if fault.is_damage() => self.put_aside(&fault).and_then(|()| attempt(self)),
            outcome => outcome,
        }
    }

    fn files_at_path(&self) -> [Option<FileId>; 2] {
        [FileId::at(&self.path), FileId::at(&journal(&self.path))]
    }

    fn connect(&mut self) -> Result<(&mut Connection, u64), Fault> {
        // Whoever deletes the file wants the history gone, so it is not put back.
        let found = self.files_at_path();
        if let Some((connection, known)) = self.connection.take_if(|(_, known)| *known != found) {
            close_untouched(connection, known[0] != found[0]);
        }
        let open = match self.connection.take() {
            Some(open) => open,
            None => {
                let connection = open(&self.path)?;
                self.files += 1;
                (connection, self.files_at_path())
            }
        };
        Ok((&mut self.connection.insert(open).0, self.files))
    }

    fn put_aside(&mut self, fault: &Fault) -> Result<(), Fault> {
        self.connection.take().into_iter().for_each(|(connection, _)| close_untouched(connection, true));
        let aside = self.path.with_added_extension("damaged");
        fs::rename(&self.path, &aside)?;
        fs::rename(journal(&self.path), journal(&aside)).ok();
        tracing::warn!(%fault, "the history is damaged, and was set aside as {}", aside.display());
        self.set_aside = Some(aside);
        Ok(())
    }

    /// Folds the journal in.
    pub fn close(&mut self) {
        self.connection = None;
    }
}

/// An ordinary close folds the journal into the file, and deletes whatever then has the journal's name.
fn close_untouched(connection: Connection, is_untouched: bool) {
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, is_untouched).ok();
}

fn journal(path: &Path) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push("-wal");
    name.into()
}

fn open(path: &Path) -> Result<Connection, Fault> {
    if !path.exists() {
        create(path)?;
    }
    // Only the header is read, so a file that is refused stays as it is.
    let mut header = [0; FORMAT_OFFSET + 4];
    if File::open(path)?.read_exact(&mut header).is_ok() && header.starts_with(MAGIC) {
        let [.., a, b, c, d] = header;
        Some(u32::from_be_bytes([a, b, c, d]))
            .filter(|format| *format > FORMAT)
            .map_or(Ok(()), |it| Err(Fault::Newer(it)))?;
    }
    let connection = Connection::open(path)?;
    // With an exclusive lock the journal needs no shared-memory file. No prompt may land in /tmp, or outlive an erasure.
    connection.execute_batch(
        "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
         PRAGMA journal_size_limit = 8388608; PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY;
         SELECT 1 FROM turns LIMIT 0;",
    )?;
    Ok(connection)
}

/// The file appears whole or not at all.
fn create(path: &Path) -> Result<(), Fault> {
    let fresh = path.with_added_extension("new");
    File::options().write(true).create(true).truncate(true).mode(0o600).open(&fresh)?;
    Connection::open(&fresh)?.execute_batch(&format!(
        "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA auto_vacuum = FULL; PRAGMA user_version = {FORMAT};
         BEGIN; {SCHEMA} COMMIT;"
    ))?;
    fs::remove_file(journal(path)).ok();
    Ok(fs::rename(fresh, path)?)
}
