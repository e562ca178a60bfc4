//! What a launch, a prompt and a background process can be asked for by an automation.

mod launches;
mod notify;
mod prompts;
mod waking;
mod worktrees;

use crate::support::*;

fn echo(host: &Host) -> GetOrCreateRequest {
    GetOrCreateRequest { timeout: millis(60_000), ..host.request("echo") }
}

async fn launch(host: &Host, request: GetOrCreateRequest) -> Binding {
    host.get_or_create(request).outcome().await.unwrap().binding.unwrap()
}

fn prompt(terminal: &str, text: &str) -> PromptRequest {
    PromptRequest { terminal_id: terminal.into(), text: text.into(), ..Default::default() }
}

async fn send(host: &Host, request: PromptRequest) -> Turn {
    ok(host.agents().prompt(request)).await.turn.unwrap()
}

async fn ended(host: &Host, turn: &Turn) -> Turn {
    within("the turn to end", host.client.wait_for_end(&turn.turn_id, PATIENCE)).await.unwrap()
}

async fn until_detail(host: &Host, turn: &Turn, text: &str) -> Turn {
    let look = async || host.client.wait_for_turn(&turn.turn_id, std::time::Duration::ZERO).await.unwrap();
    eventually(text, async || Some(look().await).filter(|turn| turn.detail.contains(text))).await
}
