use std::time::SystemTime;

use agenthost_core::{Note, Remark, Usage};
use agenthost_proto::v1::watch_turn_response::Event;

use super::record::{MAX_EVENT_BYTES, Record};

fn piece(index: u64, text: &str) -> Note {
    Note::Piece { message: "m".into(), index: Some(index), text: text.into() }
}

fn take(record: &mut Record, key: usize, note: Note) {
    record.take(SystemTime::UNIX_EPOCH, Remark { key: key as u64 * 1000, is_of_subagent: false, note });
}

fn said(record: &Record) -> String {
    let events = record.entries.iter().filter_map(|entry| entry.event.clone()?.event);
    events.map(|event| if let Event::Text(text) = event { text } else { "|".into() }).collect()
}

#[test]
fn each_word_is_said_once_however_the_pieces_fall_and_wherever_the_host_restarts() {
    let text = |text: &str| Note::Text(text.into());
    let cases = [
        (vec![piece(0, "a\n"), piece(1, "b\n"), text("a\nb\nc")], "a\nb\nc"),
        (vec![piece(1, "b\n"), piece(0, "a\n"), piece(2, "c"), text("a\nb\nc")], "a\nb\nc"),
        (vec![piece(0, "ab"), text("ab"), text("ab and more")], "ab\n\nab and more"),
        (vec![text("zero"), piece(0, "one "), text("one two")], "zero\n\none two"),
        (vec![piece(0, "a\n"), text("a\nb"), piece(1, "b")], "a\nb"),
        (vec![piece(0, "given up"), text("anew")], "given up\n\nanew"),
    ];
    for (notes, expected) in cases {
        for restart_at in 0..=notes.len() {
            let mut record = Record::default();
            for (key, note) in notes.iter().cloned().enumerate() {
                if key == restart_at {
                    let stored = std::mem::take(&mut record);
                    record.restore(stored);
                }
                take(&mut record, key, note);
            }
            assert_eq!(said(&record), expected, "with a restart at {restart_at}");
        }
    }
}

#[test]
fn a_preview_that_comes_after_its_message_is_dropped() {
    let mut record = Record::default();
    take(&mut record, 0, Note::Text("a\nb".into()));
    take(&mut record, 1, piece(0, "a\n"));
    assert_eq!(said(&record), "a\nb");
}

#[test]
fn words_that_are_said_again_after_a_call_are_no_late_preview() {
    let mut record = Record::default();
    take(&mut record, 0, Note::Text("a".into()));
    take(&mut record, 1, Note::ToolFinished { call: "c".into(), failed: false });
    take(&mut record, 2, piece(0, "a"));
    assert_eq!(said(&record), "a\n\na");
}

#[test]
fn past_its_bound_a_turn_has_one_gap_and_still_counts_its_tokens() {
    let mut record = Record::default();
    for key in 0..12 {
        take(&mut record, key, Note::Text("x".repeat(3 << 20)));
        take(&mut record, 100 + key, Note::Usage(Usage { input: 1, ..Usage::default() }, None));
    }
    assert!(record.bytes() < MAX_EVENT_BYTES + (2 << 20));
    assert_eq!((said(&record).matches('|').count(), record.turn.usage.unwrap().input_tokens), (1, 12));
}

#[test]
fn a_request_that_is_told_again_counts_as_it_was_told_last() {
    let mut record = Record::default();
    for (key, output) in [(0, 1), (1, 10), (0, 5), (0, 5)] {
        take(&mut record, key, Note::Usage(Usage { output, ..Usage::default() }, None));
    }
    assert_eq!((record.turn.usage.unwrap().output_tokens, record.entries.len()), (15, 3));
}
