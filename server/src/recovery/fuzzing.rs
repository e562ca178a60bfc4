//! Fuzzing of what a host reads back: the keeper's messages and the checkpoint's records.

use std::{io::Write, os::unix::net::UnixStream};

use prost::Message;

use super::{
    Label,
    keeper::protocol::{Greeting, Reply, Request, Will, receive, send},
    records::{Batch, Records},
};

/// What a socket takes on every system while nobody reads it.
const MAX_STREAM: usize = 4096;

/// The first byte picks the message. The rest arrives on the keeper's socket.
pub fn keeper(input: &[u8]) {
    fn drain<M: Message + Default + PartialEq>(bytes: &[u8]) {
        let (mut theirs, ours) = UnixStream::pair().expect("a socket pair");
        theirs.write_all(&bytes[..bytes.len().min(MAX_STREAM)]).expect("room in the socket");
        drop(theirs);
        while let Ok((message, _)) = receive::<M>(&ours) {
            let (theirs, ours) = UnixStream::pair().expect("a socket pair");
            send(&theirs, &message, None).expect("room in the socket");
            assert!(receive::<M>(&ours).expect("what was sent").0 == message, "a message changed on its way");
        }
    }
    let Some((kind, bytes)) = input.split_first() else { return };
    match kind % 4 {
        0 => drain::<Greeting>(bytes),
        1 => drain::<Request>(bytes),
        2 => drain::<Reply>(bytes),
        _ => Will::decode(bytes).into_iter().flat_map(|will| will.ended).for_each(|held| label(&held.label)),
    }
}

/// Lines that are each a keeper's label, or a record: its kind, key and value, with tabs between.
pub fn checkpoint(input: &[u8]) {
    let mut records = Records::default();
    for line in String::from_utf8_lossy(input).lines() {
        match line.splitn(3, '\t').collect::<Vec<_>>()[..] {
            [kind, key, value] => drop(records.add(kind, key, value)),
            _ => label(line.as_bytes()),
        }
    }
    fn changes<K, V>(records: impl IntoIterator<Item = (K, V)>) -> Vec<(K, Option<V>)> {
        records.into_iter().map(|(key, value)| (key, Some(value))).collect()
    }
    let batch = Batch {
        host: changes(records.host),
        terminal: changes(records.terminal),
        screen: changes(records.screen),
        ending: changes(records.ending),
        resumable: changes(records.resumable),
        turn: changes(records.turn),
        ui_session: changes(records.ui_session),
        ui_event: changes(records.ui_event),
        process: changes(records.process),
    };
    for row in batch.into_rows() {
        let value = row.value.expect("no record is deleted");
        Records::default().add(row.kind, &row.key, &value).expect("a record that was written can be read");
    }
}

fn label(bytes: &[u8]) {
    if let Ok(label) = serde_json::from_slice::<Label>(bytes) {
        serde_json::from_slice::<Label>(&label.encode()).expect("a label that was written can be read");
    }
}
