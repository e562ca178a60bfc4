//! Fuzzing of what a client sends: a connection's bytes, and a hook's payload.

use std::sync::LazyLock;

use agenthost_proto::v1 as pb;

use super::{authority::AuthorityMender, reports::report, spooled};
use crate::config::Config;

/// The first byte is the length of a read. The rest is what follows a connection's preface.
pub fn authority(input: &[u8]) {
    let Some((&read, frames)) = input.split_first() else { return };
    let sent = [b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", frames].concat();
    let pass = |read: usize| {
        let (mut mender, mut out) = (AuthorityMender::default(), Vec::<u8>::new());
        for chunk in sent.chunks(read) {
            mender.give(chunk);
            while mender.take(read / 2 + 1, |bytes| out.extend(bytes)) {}
        }
        out
    };
    let passed = pass(sent.len());
    assert_eq!(passed, pass(usize::from(read) + 1), "how reads fall changed the bytes");
    assert!(sent.len() - passed.len() < 9 + (16 << 10), "more than a frame was held back");
    let is_kept = |(sent, passed): (&u8, &u8)| sent == passed || *passed == b'-' && !sent.is_ascii_alphanumeric();
    assert!(sent.iter().zip(&passed).all(is_kept), "a byte was changed that needed no mending");
}

/// Reads the text as the payload of each built-in agent.
pub fn payload(payload: &str) {
    static CONFIG: LazyLock<Config> = LazyLock::new(|| Config::parse("").expect("the built-in agents"));
    let request = pb::ReportEventRequest { terminal_id: "t".into(), payload: payload.into(), ..Default::default() };
    let Ok(report) = report(request, None) else { return };
    for agent in CONFIG.catalog.agents() {
        if let Ok(hook) = CONFIG.catalog.interpret(Some(agent), report.told.clone()) {
            assert!(hook.name.len() < 300 && hook.detail.is_none_or(|detail| detail.len() < 2100), "unclipped text");
        }
    }
}

/// Reads the bytes as a file of the spool.
pub fn spool(input: &[u8]) {
    if let Some(report) = spooled::read(input) {
        assert!(report.replay && report.spooled_at.is_some(), "a spooled hook passes for a live one");
    }
}
