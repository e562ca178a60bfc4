//! The `[limits]` table of the config file.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Hosted and external, on the whole host.
    pub terminals: usize,
    pub terminals_per_workspace: usize,
    pub scrollback_lines: usize,
    /// One request.
    pub message_bytes: usize,
    /// Typed into one terminal and not yet read by its program.
    pub input_bytes: usize,
    pub prompt_bytes: usize,
    /// What is kept of one turn's reply.
    pub reply_bytes: usize,
    /// Waiting for one agent.
    pub queued_prompts: usize,
    /// The prompts of all open turns, together.
    pub open_prompt_bytes: usize,
    /// The content of all open questions, together.
    pub question_bytes: usize,
    /// Ended conversations kept for one workspace.
    pub resumable_sessions: usize,
    /// The same of all workspaces, together.
    pub resumable_bytes: usize,
    /// Ended conversations whose late events are still refused.
    pub ended_conversations: usize,
    /// Ended turns that WaitForTurn and a repeated `request_id` can still find.
    pub kept_turns: usize,
    /// The replies of those turns, together.
    pub kept_reply_bytes: usize,
    /// In flight, on the whole host.
    pub launches: usize,
    /// How long a line of delegates may be, each launched by the one before.
    pub delegate_depth: usize,
    /// Under one terminal, at every depth together.
    pub delegates: usize,
    pub watchers: usize,
    /// Open views of terminals' output.
    pub viewers: usize,
    /// On each listener.
    pub connections: usize,
    /// In flight on each listener, waits and streams too.
    pub calls: usize,
    pub ui_sessions: usize,
    /// Of each kind, kept for one UI session.
    pub ui_session_events: usize,
    /// The events of all UI sessions, together.
    pub ui_event_bytes: usize,
    /// Background processes that run at once.
    pub processes: usize,
    /// Ended ones whose output can still be read.
    pub kept_processes: usize,
    /// The latest output of one background process.
    pub process_output_bytes: usize,
    /// The disk space for the output of all running processes.
    pub running_output_bytes: usize,
    /// The output and commands of all ended processes, together.
    pub kept_process_bytes: usize,
    /// The commands of all terminals and running processes, together.
    pub command_bytes: usize,
    /// The last screens of closed terminals, together.
    pub last_screen_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            terminals: 200_000,
            terminals_per_workspace: 1000,
            scrollback_lines: 5000,
            message_bytes: 4 << 20,
            input_bytes: 4 << 20,
            prompt_bytes: 1 << 20,
            // With the rest of a turn, it fits the 4 MiB that gRPC clients take.
            reply_bytes: 4_150_000,
            queued_prompts: 1000,
            open_prompt_bytes: 128 << 20,
            question_bytes: 128 << 20,
            resumable_sessions: 100,
            resumable_bytes: 32 << 20,
            ended_conversations: 16_384,
            kept_turns: 100_000,
            kept_reply_bytes: 128 << 20,
            launches: 1000,
            delegate_depth: 3,
            delegates: 16,
            watchers: 10_000,
            viewers: 10_000,
            connections: 10_000,
            calls: 50_000,
            ui_sessions: 10_000,
            ui_session_events: 2000,
            ui_event_bytes: 64 << 20,
            processes: 1000,
            kept_processes: 500,
            process_output_bytes: 4 << 20,
            running_output_bytes: 2 << 30,
            kept_process_bytes: 512 << 20,
            command_bytes: 64 << 20,
            last_screen_bytes: 32 << 20,
        }
    }
}

impl Limits {
    pub fn by_key(&self) -> HashMap<String, u64> {
        serde_json::to_value(self).and_then(serde_json::from_value).unwrap_or_default()
    }
}

/// What one entry of a store counts as beyond its text, so that a bound in bytes also bounds their number.
pub(crate) const ENTRY_BYTES: usize = 256;

/// The part of a shared bound that those who already have much may fill. The rest is left for everybody else.
pub fn common_part(bound: usize) -> usize {
    bound - bound / 4
}

/// A store that drops entries at its bound, when no caller is there to be told.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Store {
    EndedTurns,
    Questions,
    ResumeRecords,
    EndedConversations,
    UiEvents,
    EndedProcesses,
    RunningOutput,
    TerminalOutput,
    LastScreens,
}
