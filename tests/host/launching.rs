//! GetOrCreate.

use crate::support::*;

#[tokio::test]
async fn a_launched_agent_is_seen_appearing_working_and_going() {
    let host = Host::start().await;
    let mut watch = host.watch().await;
    let (mut fake, binding) = host.launch_fake().await;
    assert_eq!((binding.pid, binding.launched, &binding.agent_session_id), (fake.pid, true, &fake.session));
    assert_eq!(watch.until_state(&fake.terminal, AgentState::Idle).await, binding);
    fake.hook("UserPromptSubmit").await;
    watch.until_state(&fake.terminal, AgentState::Working).await;
    fake.hook("SessionEnd").await;
    assert_eq!(watch.until_removed(&fake.terminal).await, RemovalReason::Detached);
}
