//! The agent that runs this command. If it prompted itself, it would wait for ever for its own turn to end.

use agenthost_client::v1::Binding;
use agenthost_sys::process;
use anyhow::{Result, ensure};

use super::{Globals, launch::inherited};

const MAX_DEPTH: usize = 128;

pub fn refuse_itself(binding: &Binding, globals: &Globals) -> Result<()> {
    let agent = &binding.agent_id;
    ensure!(
        globals.is_remote() || !runs_under(binding),
        "The {agent} in terminal {} is the one that runs this command, so the prompt would wait behind the command \
         itself. To get another {agent}, give it a name or a key of its own, as with `--name helper` or `--reuse-key helper`. To \
         leave a prompt for after this turn, run `agenthost bg -- agenthost ask {agent} …`.",
        binding.terminal_id
    );
    Ok(())
}

fn runs_under(binding: &Binding) -> bool {
    if inspect(binding.pid).is_none() {
        // An agent's sandbox may hide every process outside it.
        return inherited("AGENTHOST_TERMINAL_ID") == binding.terminal_id;
    }
    ancestors().any(|pid| pid == binding.pid)
}

/// The agent that this process runs under. Some agents keep their variables from what they start.
pub fn own_agent<'a>(bindings: &'a [Binding], globals: &Globals) -> Option<&'a Binding> {
    let by_pid = |pid| bindings.iter().find(|binding| binding.pid == pid);
    let by_variable = || bindings.iter().find(|binding| binding.terminal_id == inherited("AGENTHOST_TERMINAL_ID"));
    if globals.is_remote() { None } else { ancestors().find_map(by_pid).or_else(by_variable) }
}

/// From this process up.
fn ancestors() -> impl Iterator<Item = i32> {
    let parent = |pid: &i32| Some(inspect(*pid)?.parent).filter(|parent| *parent > 0);
    std::iter::successors(Some(std::process::id() as i32), parent).take(MAX_DEPTH)
}

fn inspect(pid: i32) -> Option<process::Process> {
    process::inspect(pid).ok().flatten()
}
