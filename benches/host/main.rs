//! Measures the release binary beside each baseline, in one run. `cargo bench -- NAME…` runs only some parts.

mod bridge;
mod calls;
mod crowd;
mod gateway;
mod history;
mod hooks;
mod measure;
mod neighbour;
mod output;
mod rig;
mod table;
mod tmux;

use anyhow::Result;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    anyhow::ensure!(cfg!(target_os = "linux"), "The benchmarks read /proc, so they run on Linux only.");
    let names: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    rig::build_release_binary()?;
    measure::raise_open_file_limit();
    table::print_head();
    macro_rules! run {
        ($($module:ident::$part:ident),*) => {$(
            if names.is_empty() || names.iter().any(|name| name == stringify!($part)) {
                $module::$part().await?;
            }
        )*};
    }
    run!(
        hooks::hook,
        hooks::policy,
        history::history,
        bridge::bridge,
        calls::lookups,
        calls::changes,
        calls::watchers,
        gateway::gateway,
        output::flood,
        output::memory,
        neighbour::neighbour,
        crowd::crowd,
        output::gigabyte
    );
    Ok(())
}
