//! Reads the history, page by page.

use std::{time::SystemTime, vec};

use tonic::Status;

use crate::{
    Client, retry,
    v1::{ListTurnsRequest, Turn},
};

/// A turn can hold a mebibyte of text, and most readers want only the latest few.
const FIRST_PAGE: i32 = 32;
const LARGEST_PAGE: i32 = 1000;

/// Which turns to list or follow. All that is set must hold, so the default takes every turn.
#[derive(Debug, Clone, Default)]
pub struct TurnFilter {
    pub workspace_id: String,
    /// It may be closed.
    pub terminal_id: String,
    /// The host cannot filter by this, so the other agents' turns are read and dropped.
    pub agent_id: String,
    pub agent_session_id: String,
    /// Only turns that were queued or begun at this time or later.
    pub since: Option<SystemTime>,
}

/// Turns, latest first. A page is fetched when it is needed, and again while the host is away.
#[derive(Debug)]
pub struct TurnList {
    client: Client,
    agent_id: String,
    /// `None` after the last page.
    next_page: Option<ListTurnsRequest>,
    page: vec::IntoIter<Turn>,
}

impl Client {
    /// Queued and running turns are listed too.
    pub fn list_turns(&self, filter: TurnFilter) -> TurnList {
        let TurnFilter { workspace_id, terminal_id, agent_id, agent_session_id, since } = filter;
        let request = ListTurnsRequest {
            workspace_id,
            terminal_id,
            agent_session_id,
            since: since.map(Into::into),
            page_size: FIRST_PAGE,
            page_token: String::new(),
        };
        TurnList { client: self.clone(), agent_id, next_page: Some(request), page: Default::default() }
    }
}

impl TurnList {
    /// The next older turn. It is cancel safe.
    pub async fn next(&mut self) -> Result<Option<Turn>, Status> {
        loop {
            if let Some(turn) = self.page.find(|turn| self.agent_id.is_empty() || turn.agent_id == self.agent_id) {
                return Ok(Some(turn));
            }
            let Some(request) = &mut self.next_page else { return Ok(None) };
            let page = retry(|| async { self.client.agents().list_turns(request.clone()).await }).await?;
            self.page = page.turns.into_iter();
            request.page_size = (request.page_size * 4).min(LARGEST_PAGE);
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                self.next_page = None;
            }
        }
    }

    /// All that are left.
    pub async fn rest(mut self) -> Result<Vec<Turn>, Status> {
        let mut turns = Vec::new();
        while let Some(turn) = self.next().await? {
            turns.push(turn);
        }
        Ok(turns)
    }
}
