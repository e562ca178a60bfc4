use super::*;

fn workspace() -> WorkspaceId {
    WorkspaceId::new("w").unwrap()
}

fn begin(ledger: &mut Ledger, name: &str) -> Arc<TurnFacts> {
    let (id, terminal, request) =
        (TurnId::new(name).unwrap(), TerminalId::new(name).unwrap(), RequestId::new(name).ok());
    let facts = Arc::new(TurnFacts { id, terminal, workspace: workspace(), request, fingerprint: 7, order: 1 });
    let stage = Stage::Open { prompt: Prompt::new(name, false).into(), conversation: None, expires_at: None };
    ledger.begin(Turn { facts: facts.clone(), stage });
    facts
}

#[test]
fn ended_turns_are_forgotten_oldest_first_with_their_request_ids() {
    let limits = Limits { kept_turns: 3, kept_reply_bytes: 10, ..Limits::default() };
    type HourAndReply = (u64, &'static str);
    // How each turn ended, then how many of the latest are kept.
    let cases: &[(&str, &[HourAndReply], usize)] = &[
        ("within every bound", &[(0, "12345"), (1, "12345"), (24, "")], 3),
        ("too many", &[(0, ""), (0, ""), (0, ""), (0, "")], 3),
        ("too large together", &[(0, "12345"), (0, "12345"), (0, "1")], 2),
        ("too large alone", &[(0, "1"), (0, "12345678901")], 1),
        ("older than a day", &[(0, ""), (2, ""), (25, "")], 2),
        ("the clock went back", &[(48, ""), (0, "")], 2),
    ];
    for (name, ends, kept) in cases {
        let mut ledger = Ledger::new(limits, SystemTime::UNIX_EPOCH);
        let mut turns = vec![begin(&mut ledger, "open")];
        for (index, (hour, reply)) in ends.iter().enumerate() {
            let turn = begin(&mut ledger, &index.to_string());
            ledger.now = SystemTime::UNIX_EPOCH + Duration::from_secs(hour * 3600);
            ledger.end(&turn.id, TurnStatus::Completed, reply, "");
            turns.push(turn);
        }
        for (index, turn) in turns.iter().enumerate() {
            let found = [
                ledger.get(&turn.id).is_ok(),
                ledger.repeated(&workspace(), turn.request.as_ref().unwrap(), Some(7)).unwrap().is_some(),
                ledger.workspace_of(&turn.terminal).is_some(),
            ];
            assert_eq!(found, [index == 0 || index > ends.len() - kept; 3], "{name}, turn {index}");
        }
    }
}

#[test]
fn a_request_id_names_one_text_in_one_workspace() {
    let mut ledger = Ledger::new(Limits::default(), SystemTime::UNIX_EPOCH);
    let first = begin(&mut ledger, "r");
    for (workspace, request, fingerprint, expected) in [
        ("w", "r", 7, Ok(Some(first.id.clone()))),
        ("w", "r", 8, Err(Reason::RequestIdReused)),
        ("w", "other", 7, Ok(None)),
        ("other", "r", 8, Ok(None)),
    ] {
        let found = ledger.repeated(
            &WorkspaceId::new(workspace).unwrap(),
            &RequestId::new(request).unwrap(),
            Some(fingerprint),
        );
        let found = found.map_err(|error| error.reason);
        assert_eq!(found, expected, "{request} in {workspace}");
    }
}

#[test]
fn an_ended_turn_never_changes() {
    let mut ledger = Ledger::new(Limits::default(), SystemTime::UNIX_EPOCH);
    let turn = begin(&mut ledger, "r");
    ledger.update(&turn.id, TurnStatus::Waiting, "Which?", Some(&"q".to_owned()));
    ledger.end(&turn.id, TurnStatus::Completed, "reply", "");
    ledger.end(&turn.id, TurnStatus::AgentExited, "", "gone");
    ledger.update(&turn.id, TurnStatus::Running, "", None);
    let ended = Progress { status: TurnStatus::Completed, reply: "reply".into(), ..Progress::default() };
    assert_eq!(ledger.get(&turn.id).unwrap().1, ended);
}
