//! Writes to standard output and error. A closed pipe is no error.
//!
//! Text may come from an agent, so every function but [`write`] spells out its control characters.

use std::{
    io::{self, Write},
    os::fd::AsFd,
    sync::LazyLock,
    thread,
};

use agenthost_client::StatusExt;
use anyhow::{Context, Result};
use heck::ToShoutySnakeCase;
use prost::Name;
use prost_reflect::{DescriptorPool, DynamicMessage};
use tonic::{Code, Status};

use super::inert;

static DESCRIPTORS: LazyLock<DescriptorPool> = LazyLock::new(|| {
    DescriptorPool::decode(agenthost_proto::FILE_DESCRIPTOR_SET).expect("the build made these descriptors")
});

/// One line of protobuf JSON.
pub fn json<M: Name>(message: &M) -> Result<String> {
    let descriptor = DESCRIPTORS.get_message_by_name(&M::full_name()).context("The message is not of this API")?;
    let message = DynamicMessage::decode(descriptor, message.encode_to_vec().as_slice())?;
    Ok(inert::json(&serde_json::to_string(&message)?))
}

/// The same as a value, for a command that adds to it.
pub fn json_value<M: Name>(message: &M) -> Result<serde_json::Value> {
    Ok(serde_json::from_str(&json(message)?)?)
}

pub fn print_json(value: &serde_json::Value) -> Result<()> {
    print(&inert::json(&value.to_string()))
}

/// An error without a status is the command's own. One without a reason has its code's name for that.
pub fn error_as_json(status: Option<&Status>, message: &str) {
    let code = format!("{:?}", status.map_or(Code::Unknown, Status::code)).to_shouty_snake_case();
    let reason = status.map_or("COMMAND_FAILED".into(), |status| status.reason().unwrap_or_else(|| code.clone()));
    let _ = print_json(&serde_json::json!({"error": {"reason": reason, "code": code, "message": message}}));
}

/// Prints `text` as whole lines, or nothing if it is empty.
pub fn print(text: &str) -> Result<()> {
    print_if_read(text).map(drop)
}

/// As [`print`], and false once nobody reads.
pub fn print_if_read(text: &str) -> Result<bool> {
    write(whole_lines(text).as_bytes())
}

/// Writes `bytes` as they are. False once nobody reads.
pub fn write(bytes: &[u8]) -> Result<bool> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        outcome => outcome.map(|()| true).context("Cannot write to standard output"),
    }
}

/// Resolves when the reader of standard output has gone, for a command that may have nothing to write for hours.
pub async fn reader_gone() {
    let (sender, gone) = tokio::sync::oneshot::channel();
    thread::spawn(move || {
        if agenthost_sys::descriptors::wait_until_unread(io::stdout().as_fd()) {
            let _ = sender.send(());
        }
    });
    if gone.await.is_err() {
        std::future::pending().await
    }
}

/// Tells the user something on standard error.
pub fn note(text: impl AsRef<str>) {
    let _ = io::stderr().write_all(whole_lines(text.as_ref()).as_bytes());
}

fn whole_lines(text: &str) -> String {
    let mut text = inert::text(text);
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    text
}
