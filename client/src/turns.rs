//! Prompts that survive a dropped connection.

use std::time::{Duration, Instant};

use tonic::Status;

use crate::{
    Client, retry,
    v1::{AgentState, GetOrCreateRequest, PromptRequest, Turn, TurnStatus, WaitForStateRequest, WaitForTurnRequest},
};

/// A long wait is made of calls this long, so that each outage gets the full patience of [`retry`].
const WAIT_SLICE: Duration = Duration::from_secs(10);
/// Looking at a question this often keeps its hook waiting for a caller's answer.
const ANSWER_SLICE: Duration = Duration::from_secs(1);

impl Client {
    /// Reuses or launches an agent, prompts it once, and returns the turn when it ends or needs a person.
    ///
    /// A turn that did not complete is no error: read its `status`.
    pub async fn ask(&self, agent: GetOrCreateRequest, text: impl Into<String>) -> Result<Turn, Status> {
        let found = self.get_or_create(agent).await?;
        let terminal_id = found.binding.unwrap_or_default().terminal_id;
        let mut turn = self.prompt(PromptRequest { terminal_id, text: text.into(), ..Default::default() }).await?;
        while matches!(turn.status(), TurnStatus::Queued | TurnStatus::Running) {
            turn = self.wait_for_turn(&turn.turn_id, WAIT_SLICE).await?;
        }
        Ok(turn)
    }

    /// `Prompt`, repeated while the host is away. An empty `request_id` is filled in, so the agent gets the text once.
    pub async fn prompt(&self, mut request: PromptRequest) -> Result<Turn, Status> {
        if request.request_id.is_empty() {
            request.request_id = random_id();
        }
        let response = retry(|| async { self.agents().prompt(request.clone()).await }).await?;
        Ok(response.turn.unwrap_or_default())
    }

    /// Waits for the turn's end, through its questions. At `timeout` it returns the turn as it stands.
    pub async fn wait_for_end(&self, turn_id: &str, timeout: Duration) -> Result<Turn, Status> {
        let started = Instant::now();
        loop {
            let slice = timeout.saturating_sub(started.elapsed()).min(WAIT_SLICE);
            let turn = self.wait_for_turn(turn_id, slice).await?;
            if is_final(&turn) || started.elapsed() >= timeout {
                return Ok(turn);
            }
            if turn.status() == TurnStatus::Waiting {
                self.wait_for_answer(&turn.terminal_id, slice.min(ANSWER_SLICE)).await;
            }
        }
    }

    /// Returns when the agent no longer waits, or at `timeout`. `WaitForTurn` returns at once while it does.
    pub async fn wait_for_answer(&self, terminal_id: &str, timeout: Duration) {
        let states = [AgentState::Working, AgentState::Idle, AgentState::Failed].map(i32::from).to_vec();
        let request = WaitForStateRequest { terminal_id: terminal_id.into(), states, timeout: timeout.try_into().ok() };
        // However this ends, the turn tells what happened.
        let _ = self.agents().wait_for_state(request).await;
    }

    /// `WaitForTurn`, repeated while the host is away. At `timeout` it returns the turn as it stands.
    pub async fn wait_for_turn(&self, turn_id: &str, timeout: Duration) -> Result<Turn, Status> {
        let request = WaitForTurnRequest { turn_id: turn_id.to_owned(), timeout: timeout.try_into().ok() };
        let response = retry(|| async { self.agents().wait_for_turn(request.clone()).await }).await?;
        Ok(response.turn.unwrap_or_default())
    }
}

/// The turn will not change again. That includes a status newer than this crate.
pub fn is_final(turn: &Turn) -> bool {
    !matches!(turn.status(), TurnStatus::Queued | TurnStatus::Running | TurnStatus::Waiting)
}

/// 128 random bits in hex, as for a `request_id`.
pub fn random_id() -> String {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the OS has a source of randomness");
    format!("{:032x}", u128::from_ne_bytes(bytes))
}
