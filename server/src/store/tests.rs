//! Format 1 against records that the release wrote, one of every variant.

use agenthost_core::Records;
use serde_json::{Value, json};

use super::*;

/// The second file has what the format has gained since, as optional fields.
const RELEASED: &str =
    concat!(include_str!("../../captured/format-1.tsv"), include_str!("../../captured/format-1-additions.tsv"));

/// Reads a record into the live types, and writes it again from those.
fn round_trip(kind: &str, key: &str, value: &str) -> (String, String) {
    match kind {
        "label" => (key.into(), String::from_utf8(write_label(&read_label(value.as_bytes()).unwrap())).unwrap()),
        "spool" => {
            let header: SpoolHeader = serde_json::from_str(value).unwrap();
            let ancestry = Vec::<agenthost_sys::process::Ancestor>::thaw(header.ancestry).unwrap().freeze();
            (key.into(), serde_json::to_string(&SpoolHeader { ancestry, ..header }).unwrap())
        }
        _ => {
            let mut records = Records::default();
            add_row(&mut records, kind, key, value).unwrap();
            let rows = Vec::from_iter(rows(records));
            let [((written_kind, key), value)] = <[_; 1]>::try_from(rows).expect("one row of a known kind");
            assert_eq!(written_kind, kind);
            (key, value.unwrap())
        }
    }
}

#[test]
fn every_released_record_is_read_whole_and_written_the_same() {
    for line in RELEASED.lines() {
        let [kind, key, value] = line.splitn(3, '\t').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let (new_key, new_value) = round_trip(kind, key, value);
        let json = |text: &str| serde_json::from_str::<Value>(text).unwrap();
        assert_eq!((new_key.as_str(), json(&new_value)), (key, json(value)));
    }
}

#[test]
fn every_variant_of_the_format_has_a_released_record() {
    let source = include_str!("format1.rs");
    let mut variants = 0;
    for declaration in source.split("enum ").skip(1).filter(|text| !text.starts_with("Label")) {
        let (mut depth, mut own_level) = (0, String::new());
        for sign in declaration[declaration.find('{').unwrap()..].chars() {
            depth += i32::from(sign == '{') - i32::from(sign == '}');
            match depth {
                0 => break,
                1 => own_level.push(sign),
                _ => {}
            }
        }
        // `Awake` is stored as the absence of its field.
        for variant in own_level.split(|sign: char| !sign.is_alphabetic()).filter(|word| !["", "Awake"].contains(word))
        {
            let stored = format!("\"{}\"", variant.to_lowercase());
            assert!(RELEASED.replace('_', "").contains(&stored), "captured/format-1.tsv has no {variant}");
            variants += 1;
        }
    }
    assert!(variants >= 48, "only {variants} variants were found");
}

#[test]
fn a_record_with_a_malformed_id_is_refused() {
    let error = add_row(&mut Records::default(), "resumable", "\"\"", "[]").unwrap_err();
    assert!(error.to_string().contains("`workspace_id` is required"), "{error}");
}

#[test]
fn open_questions_and_policies_are_read_whole_and_written_the_same() {
    let terminal = RELEASED.lines().find_map(|line| line.strip_prefix("terminal\t"));
    let (key, value) = terminal.and_then(|rest| rest.split_once('\t')).unwrap();
    let mut record: Value = serde_json::from_str(value).unwrap();
    let options =
        ["allow_once", "allow_always", "deny", "other"].map(|kind| json!({"id": "a", "label": "b", "kind": kind}));
    let offer = json!({"options": options, "takes_text": true, "takes_reason": false, "takes_answers": true});
    let question = |(kind, deed, route)| {
        json!({
            "number": 3, "asked_at": {"secs_since_epoch": 1, "nanos_since_epoch": 2}, "event": "PermissionRequest",
            "event_id": 4, "tool": 5, "subagent": "helper", "route": route, "is_with_policy": true,
            "content": {
                "kind": kind, "text": "Bash: ls", "input_json": "{}", "plan": "# Plan", "subject": "ls",
                "call": {"tool": "Bash", "deed": deed, "targets": ["ls"], "cwd": "/project", "is_cut": true},
                "fields": [{"id": "1", "text": "?", "options": [{"label": "a", "description": "b"}], "multiple": true}],
                "by_hook": offer, "by_keys": offer,
            },
        })
    };
    let variants = [
        ("permission", "shell", "keys"),
        ("form", "read", "hook"),
        ("plan", "edit", "hook_alone"),
        ("screen", "fetch", "keys"),
        ("screen", "other", "keys"),
    ];
    let activity = &mut record["agent"]["live"]["activity"];
    activity["question"] = Value::Null;
    activity["questions"] = variants.map(question).into();
    activity["approved"] = json!([6]);
    activity["just_answered"] = json!("PermissionRequest");
    let policy = |otherwise| json!({"allow": ["shell(git *)"], "deny": ["read(.env)"], "otherwise": otherwise});
    record["charter"]["launch"]["policy"] = policy("ask");
    record["lane"]["unconfirmed"] = json!({"text": "a", "as_command": false, "gist": "a", "policy": policy("deny")});
    let (_, written) = round_trip("terminal", key, &record.to_string());
    assert_eq!(serde_json::from_str::<Value>(&written).unwrap(), record);
}

#[test]
fn the_optional_fields_of_a_lane_are_read_whole_and_written_the_same() {
    let terminal = RELEASED.lines().find_map(|line| line.strip_prefix("terminal\t"));
    let (key, value) = terminal.and_then(|rest| rest.split_once('\t')).unwrap();
    let mut record: Value = serde_json::from_str(value).unwrap();
    record["lane"] = json!({
        "active": {
            "turn": "turn-0000000000000001", "phase": "ending", "cancelled": true, "interrupt_due": true,
            "transcript_before": ["/transcripts/1.jsonl", 7],
            "end": {"status": "failed", "reply": null, "detail": "rate limit"},
        },
        "leftover": null, "answered": null, "was_told_to_stop": true,
        "unconfirmed": {"text": "Fix it", "as_command": false, "gist": "Fixit"},
        "keys": {"any": true, "interrupt": false, "answer": true, "ends_in_enter": false},
    });
    let (_, written) = round_trip("terminal", key, &record.to_string());
    assert_eq!(serde_json::from_str::<Value>(&written).unwrap(), record);
}
