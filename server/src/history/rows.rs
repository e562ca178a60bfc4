//! The statements that write, find and delete turns. Each uses an index, so its cost does not grow with the history.

use agenthost_core::clip;
use agenthost_proto::v1 as pb;
use prost::Message;
use rusqlite::{Connection, OptionalExtension, Row, named_params, params};

use super::database::Fault;
use super::record::{Entry, Record, Saved};

const MAX_GIST: usize = 200;
/// How many turns one step deletes or sums, so that writes get their turn in between.
const DELETED_AT_ONCE: usize = 200;
const SUMMED_AT_ONCE: usize = 5000;

type Result<T> = std::result::Result<T, Fault>;

/// A turn's place in lists: when it was created, in nanoseconds, and its id.
pub type Place = (i64, String);

#[derive(Debug, Clone, Default)]
pub struct Filter {
    /// Each is empty for any.
    pub workspace: String,
    pub terminal: String,
    pub session: String,
    pub since: i64,
    pub before: Option<Place>,
}

/// What a record has that the database lacks.
pub struct Change {
    id: String,
    head: Option<Head>,
    first: usize,
    entries: Vec<Vec<u8>>,
    pub saved: Saved,
}

struct Head {
    turn: pb::Turn,
    is_open: bool,
    title: String,
    transcript: String,
}

/// A turn that has run, as far as a sum needs it.
pub struct Summand {
    pub created: i64,
    pub row: i64,
    pub agent: String,
    pub workspace: String,
    pub usage: Option<pb::Usage>,
}

pub fn nanos(stamp: Option<prost_types::Timestamp>) -> i64 {
    stamp.map_or(0, |stamp| stamp.seconds.saturating_mul(1_000_000_000).saturating_add(stamp.nanos.into()))
}

pub fn place(turn: &pb::Turn) -> Place {
    (nanos(turn.created_at), turn.turn_id.clone())
}

impl Filter {
    fn columns(&self) -> [(&'static str, &String); 3] {
        [("session", &self.session), ("terminal", &self.terminal), ("workspace", &self.workspace)]
    }

    pub fn holds(&self, turn: &pb::Turn) -> bool {
        let (created, values) =
            (nanos(turn.created_at), [&turn.agent_session_id, &turn.terminal_id, &turn.workspace_id]);
        self.columns().iter().zip(values).all(|((_, wanted), value)| wanted.is_empty() || *wanted == value)
            && created >= self.since
            && self.before.as_ref().is_none_or(|(time, id)| (created, &turn.turn_id) < (*time, id))
    }

    /// With no statistics, SQLite would not know that a session has fewer turns than a workspace.
    fn index(&self) -> &'static str {
        self.columns().iter().find(|(_, wanted)| !wanted.is_empty()).map_or("time", |(column, _)| column)
    }

    fn clause(&self) -> String {
        let test = |(column, wanted): &(&str, &String)| match wanted.is_empty() {
            true => format!(":{column} = ''"),
            false => format!("{column} = :{column}"),
        };
        let tests = self.columns().each_ref().map(test).join(" AND ");
        format!("FROM turns INDEXED BY by_{} WHERE {tests} AND NOT is_open AND created >= :since", self.index())
    }
}

impl Change {
    pub fn of(record: &Record, file: u64) -> Self {
        let known = Some(record.saved).filter(|saved| saved.file == file).unwrap_or_default();
        let Record { turn, title, transcript, entries, version, is_over, .. } = record;
        let head =
            || Head { turn: turn.clone(), is_open: !is_over, title: title.clone(), transcript: transcript.clone() };
        Self {
            id: turn.turn_id.clone(),
            head: (known.version != *version).then(head),
            first: known.entries,
            entries: entries[known.entries..].iter().map(Entry::encode_to_vec).collect(),
            saved: Saved { file, version: *version, entries: entries.len() },
        }
    }

    pub fn write(&self, connection: &Connection) -> Result<()> {
        if let Some(Head { turn, is_open, title, transcript }) = &self.head {
            let mut upsert = connection.prepare_cached(
                "INSERT INTO turns VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13)
                 ON CONFLICT (id) DO UPDATE SET created = ?2, is_open = ?3, session = ?6, agent = ?7, has_run = ?8,
                     usage = ?9, title = ?10, gist = ?11, transcript = ?12, turn = ?13",
            )?;
            let words = clip(&turn.prompt, 4 * MAX_GIST);
            upsert.execute(params![
                turn.turn_id,
                nanos(turn.created_at),
                is_open,
                turn.workspace_id,
                turn.terminal_id,
                turn.agent_session_id,
                turn.agent_id,
                turn.started_at.is_some(),
                turn.usage.as_ref().map(Message::encode_to_vec),
                title,
                clip(&Vec::from_iter(words.split_whitespace()).join(" "), MAX_GIST),
                if *is_open { transcript.as_str() } else { "" },
                turn.encode_to_vec(),
            ])?;
        }
        let mut add = connection.prepare_cached("REPLACE INTO entries SELECT row, ?2, ?3 FROM turns WHERE id = ?1")?;
        for (place, entry) in (self.first..).zip(&self.entries) {
            add.execute((&self.id, place, entry))?;
        }
        Ok(())
    }
}

fn decode<T: Message + Default>(row: &Row, column: usize) -> Result<T> {
    Ok(T::decode(row.get_ref(column)?.as_blob().map_err(rusqlite::Error::from)?)?)
}

pub fn open_ids(connection: &Connection) -> Result<Vec<String>> {
    let mut select = connection.prepare("SELECT id FROM turns WHERE is_open ORDER BY row")?;
    Ok(select.query_map([], |row| row.get(0))?.collect::<rusqlite::Result<_>>()?)
}

/// Only the stored fields of the record are set.
pub fn load(connection: &Connection, file: u64, id: &str, with_entries: bool) -> Result<Option<Record>> {
    let mut select =
        connection.prepare_cached("SELECT row, is_open, title, transcript, turn FROM turns WHERE id = ?1")?;
    let mut rows = select.query([id])?;
    let Some(row) = rows.next()? else { return Ok(None) };
    let mut record = Record::default();
    (record.is_over, record.title, record.transcript) = (!row.get::<_, bool>(1)?, row.get(2)?, row.get(3)?);
    record.turn = decode(row, 4)?;
    if with_entries {
        let mut select = connection.prepare_cached("SELECT entry FROM entries WHERE turn = ?1 ORDER BY place")?;
        record.entries =
            select.query_and_then([row.get::<_, i64>(0)?], |row| decode(row, 0))?.collect::<Result<_>>()?;
    }
    record.saved = Saved { file, version: 0, entries: record.entries.len() };
    Ok(Some(record))
}

/// Ended turns, latest first, until there are `count` or they are over `bytes`. Also returns whether there are more.
pub fn list(connection: &Connection, filter: &Filter, count: usize, bytes: usize) -> Result<(Vec<pb::Turn>, bool)> {
    let mut select = connection.prepare_cached(&format!(
        "SELECT turn {} AND created <= :before AND (created < :before OR id < :id) ORDER BY created DESC, id DESC",
        filter.clause()
    ))?;
    let Filter { workspace, terminal, session, since, before } = filter;
    let (before, id) = before.clone().unwrap_or((i64::MAX, String::new()));
    let mut rows = select.query(named_params! {
        ":workspace": workspace, ":terminal": terminal, ":session": session, ":since": since, ":before": before, ":id": id,
    })?;
    let (mut turns, mut used) = (Vec::<pb::Turn>::new(), 0);
    while let Some(row) = rows.next()? {
        if turns.len() == count || used > bytes {
            return Ok((turns, true));
        }
        used += row.get_ref(0)?.as_blob().map_or(0, <[u8]>::len);
        turns.push(decode(row, 0)?);
    }
    Ok((turns, false))
}

/// The next ones before a time and a row, latest first. Empty at the end.
pub fn summands(connection: &Connection, filter: &Filter, (before, row): (i64, i64)) -> Result<Vec<Summand>> {
    let mut select = connection.prepare_cached(&format!(
        "SELECT created, row, agent, workspace, usage {} AND has_run AND created <= :before
         AND (created < :before OR row < :row) ORDER BY created DESC, row DESC LIMIT {SUMMED_AT_ONCE}",
        filter.clause()
    ))?;
    let Filter { workspace, terminal, session, since, .. } = filter;
    let values = named_params! {
        ":workspace": workspace, ":terminal": terminal, ":session": session, ":since": since, ":before": before, ":row": row,
    };
    let read = |row: &Row| {
        let usage = row.get::<_, Option<Vec<u8>>>(4)?.map(|usage| pb::Usage::decode(&*usage)).transpose()?;
        Ok(Summand { created: row.get(0)?, row: row.get(1)?, agent: row.get(2)?, workspace: row.get(3)?, usage })
    };
    select.query_and_then(values, read)?.collect()
}

/// The agent's own latest, or else the start of the first prompt.
pub fn title(connection: &Connection, session: &str) -> Result<String> {
    let mut select = connection.prepare_cached(
        "SELECT coalesce(
             (SELECT title FROM turns WHERE session = ?1 AND title != '' ORDER BY created DESC LIMIT 1),
             (SELECT gist FROM turns WHERE session = ?1 AND gist != '' AND has_run ORDER BY created LIMIT 1), '')",
    )?;
    Ok(select.query_row([session], |row| row.get(0))?)
}

pub fn workspaces_after(connection: &Connection, after: &str, count: usize) -> Result<Vec<String>> {
    let mut select =
        connection.prepare_cached("SELECT workspace FROM turns WHERE workspace > ?1 ORDER BY workspace LIMIT 1")?;
    let mut found = Vec::<String>::new();
    while found.len() < count {
        let last = found.last().map_or(after, String::as_str);
        let Some(next) = select.query_row([last], |row| row.get(0)).optional()? else { break };
        found.push(next);
    }
    Ok(found)
}

/// Deletes some of the oldest ended turns from before that time, and returns how many.
pub fn delete(connection: &Connection, workspace: Option<&str>, before: i64, at_most: Option<usize>) -> Result<usize> {
    let test = if workspace.is_some() { "workspace = ?1" } else { "?1 IS NULL" };
    let mut delete = connection.prepare_cached(&format!(
        "DELETE FROM turns WHERE row IN
             (SELECT row FROM turns WHERE {test} AND created < ?2 AND NOT is_open ORDER BY created LIMIT ?3)"
    ))?;
    Ok(delete.execute((workspace, before, at_most.unwrap_or(DELETED_AT_ONCE)))?)
}

pub fn oldest_ended(connection: &Connection) -> Result<Option<i64>> {
    let mut select =
        connection.prepare_cached("SELECT created FROM turns WHERE NOT is_open ORDER BY created LIMIT 1")?;
    Ok(select.query_row([], |row| row.get(0)).optional()?)
}

pub fn bytes(connection: &Connection) -> Result<u64> {
    let mut select =
        connection.prepare_cached("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")?;
    Ok(select.query_row([], |row| row.get(0))?)
}

/// What was deleted stays in the journal until that is folded in.
pub fn fold_journal(connection: &Connection) -> Result<()> {
    Ok(connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE);")?)
}
