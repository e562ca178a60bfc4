//! What the chaos test does to a host.

use std::path::Path;

use super::*;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    Kill,
    KillStarting,
    Restart,
    Delete,
    #[cfg(target_os = "linux")]
    FillDisk,
    #[cfg(target_os = "linux")]
    FillDiskAndKill,
    PauseHost,
    PauseKeeper,
    StarveHook,
    MoveBinary,
}

/// Each kind with its name, and how often it comes in one pass through the deck.
const DECK: &[(Fault, &str, usize)] = &[
    (Fault::Kill, "kill", 4),
    (Fault::KillStarting, "kill-starting", 1),
    (Fault::Restart, "restart", 1),
    (Fault::Delete, "delete", 4),
    #[cfg(target_os = "linux")]
    (Fault::FillDisk, "fill-disk", 1),
    #[cfg(target_os = "linux")]
    (Fault::FillDiskAndKill, "fill-disk-and-kill", 1),
    (Fault::PauseHost, "pause-host", 2),
    (Fault::PauseKeeper, "pause-keeper", 2),
    (Fault::StarveHook, "starve-hook", 2),
    (Fault::MoveBinary, "move-binary", 2),
];

impl Fault {
    pub fn name(self) -> &'static str {
        DECK.iter().find(|(fault, ..)| *fault == self).unwrap().1
    }

    /// They come from a shuffled deck, so that even a short run has every kind. `only` is names with commas between.
    pub fn deal(count: usize, only: Option<&str>, mut dice: Dice) -> Vec<Self> {
        let kind =
            |name| DECK.iter().find(|kind| kind.1 == name).unwrap_or_else(|| panic!("{name} is not in {DECK:?}"));
        let kinds: Vec<_> = only.map_or(DECK.iter().collect(), |names| names.split(',').map(kind).collect());
        let mut deck = Vec::new();
        let draw = |_| {
            if deck.is_empty() {
                deck.extend(kinds.iter().flat_map(|(fault, _, copies)| vec![*fault; *copies]));
            }
            deck.swap_remove(dice.below(deck.len() as u64) as usize)
        };
        (0..count).map(draw).collect()
    }
}

pub struct Saboteur {
    pub host: Host,
    /// What it has done, for the report of a failure.
    pub story: Vec<String>,
    dice: Dice,
    /// The folder of the binary that hosts now start from.
    version: usize,
    start_millis: u64,
}

/// Puts the binary in a folder of its own, as Homebrew and Nix do, and points the link `bin/agenthost` at it.
fn install(sandbox: &Sandbox, version: usize) -> PathBuf {
    let (binary, link) = (sandbox.path(format!("versions/{version}/agenthost")), sandbox.path("bin/agenthost"));
    fs::create_dir_all(binary.parent().unwrap()).unwrap();
    let earlier = link.canonicalize().unwrap_or(BIN.into());
    if fs::hard_link(&earlier, &binary).is_err() {
        // By another process, since a file that this one has had open for writing may not be runnable yet.
        assert!(std::process::Command::new("cp").args([&earlier, &binary]).status().unwrap().success());
    }
    let staged = sandbox.path("bin/.agenthost");
    std::os::unix::fs::symlink(binary, &staged).and_then(|()| fs::rename(staged, &link)).unwrap();
    link
}

/// A folder, and all that is in it.
fn tree(path: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(path).into_iter().flatten().flatten();
    std::iter::once(path.to_owned()).chain(entries.flat_map(|entry| tree(&entry.path()))).collect()
}

impl Saboteur {
    pub async fn start(sandbox: Sandbox, dice: Dice) -> Self {
        let link = install(&sandbox, 0);
        Self { host: sandbox.serve_from(link).start().await, story: Vec::new(), dice, version: 0, start_millis: 1 }
    }

    /// A host serves before and after.
    pub async fn cause(&mut self, fault: Fault, batch: &Batch) {
        self.story.push(fault.name().into());
        self.dice.pause(200).await;
        match fault {
            Fault::Kill => self.kill(batch).await,
            Fault::KillStarting => {
                self.host.crash().await;
                self.host.spawn_again();
                // Adoption comes late in a start.
                sleep(Duration::from_millis(self.start_millis / 2)).await;
                self.dice.pause(self.start_millis / 2 + 1).await;
                self.kill(batch).await;
            }
            Fault::Restart => self.restart(batch).await,
            Fault::Delete => self.delete(batch).await,
            #[cfg(target_os = "linux")]
            Fault::FillDisk => {
                batch.may_lose_output.set(true);
                self.limit_file_size(Some(0), Some(0));
                self.dice.pause(400).await;
                self.limit_file_size(None, None);
                self.until_well().await;
            }
            #[cfg(target_os = "linux")]
            Fault::FillDiskAndKill => {
                batch.may_lose_output.set(true);
                batch.may_lose_history.set(true);
                // As on a real disk, the reserve can still be overwritten. The journal fails once it is that long.
                self.limit_file_size(Some(2 << 20), Some(0));
                within("the journal to fill", async {
                    while status(&self.host).await.degraded.is_empty() {
                        batch.close_ui_session(&open_ui_session(&self.host.client, "").await).await;
                    }
                })
                .await;
                self.dice.pause(400).await;
                self.kill(batch).await;
                self.limit_file_size(None, None);
            }
            Fault::PauseHost => self.pause(vec![self.host.pid()]).await,
            Fault::PauseKeeper => self.pause(self.keepers()).await,
            Fault::StarveHook => {
                // The next hook of any agent takes the order, so it overlaps with the faults that follow.
                let (micros, has_payload) = (self.dice.below(4000), self.dice.below(2));
                fs::write(batch.folder.join(format!("starve-{micros}-{has_payload}")), "").unwrap();
            }
            Fault::MoveBinary => self.move_binary(batch).await,
        }
    }

    async fn kill(&mut self, batch: &Batch) {
        self.host.crash().await;
        self.dice.pause(50).await;
        let spawned_at = Instant::now();
        self.host.spawn_again();
        batch.until_served().await;
        self.start_millis = spawned_at.elapsed().as_millis() as u64;
    }

    async fn restart(&mut self, batch: &Batch) {
        let request = RestartRequest { binary: self.host.path("bin/agenthost").display().to_string() };
        // It is refused while the host has something that it cannot save.
        until("a restart", async || match Client::unix(self.host.socket()).host().restart(request.clone()).await {
            Err(status) if status.reason().as_deref() == Some("RESTART_REFUSED") => false,
            outcome => outcome.map(|_| true).unwrap(),
        })
        .await;
        let fresh = Client::unix(self.host.socket());
        within("a host to serve", insist(|| async { fresh.host().get_status(GetStatusRequest {}).await })).await;
        batch.until_served().await;
    }

    fn keepers(&self) -> Vec<i32> {
        self.host.processes().into_iter().filter(|(_, command)| command.ends_with(" keeper")).map(|it| it.0).collect()
    }

    /// Sometimes for longer than a hook waits.
    async fn pause(&mut self, pids: Vec<i32>) {
        pids.iter().for_each(|pid| signal(*pid, Signal::STOP));
        self.dice.pause(800).await;
        pids.iter().for_each(|pid| signal(*pid, Signal::CONT));
    }

    /// The host comes first, since a keeper that it starts inherits its limit.
    #[cfg(target_os = "linux")]
    fn limit_file_size(&self, of_host: Option<u64>, of_keeper: Option<u64>) {
        files::limit_file_size(self.host.pid(), of_host);
        self.keepers().into_iter().for_each(|keeper| files::limit_file_size(keeper, of_keeper));
    }

    async fn until_well(&self) {
        until("the host to be well", async || status(&self.host).await.degraded.is_empty()).await;
    }

    /// Any file or folder, but for an event in the spool, of which there is no other copy. A host that is killed
    /// before it has put its checkpoint back has nothing to recover from, so the next fault waits for that.
    async fn delete(&mut self, batch: &Batch) {
        let (spool, output) = (self.host.path("run/host.sock.spool"), self.host.path("state/output"));
        let mut paths = [tree(&self.host.path("state")), tree(&self.host.path("run"))].concat();
        paths.retain(|path| path.parent() != Some(&spool) && !path.starts_with(&output));
        paths.sort();
        // The many tapes together are as likely as one other file.
        let tapes = tree(&output);
        paths.push(tapes[self.dice.below(tapes.len() as u64) as usize].clone());
        let path = &paths[self.dice.below(paths.len() as u64) as usize];
        self.story.push(format!("  {}", path.display()));
        if path.starts_with(&output) || output.starts_with(path) {
            batch.may_lose_output.set(true);
        }
        if ["state/history.db", "state/history.db-wal"].iter().any(|name| self.host.path(name).starts_with(path)) {
            batch.may_lose_history.set(true);
        }
        // With the spool go the events in it, and with its program the hook itself. So hooks wait for those.
        let program = self.host.path("run/host.sock.bin/agenthost");
        let gate = fs::File::create(batch.folder.join("gate")).unwrap();
        if spool.starts_with(path) || program.starts_with(path) {
            until("the hooks to end", async || gate.try_lock().is_ok()).await;
            until("the spool to be taken", async || tree(&spool).len() == 1).await;
        }
        let needed = ["run/host.sock", "state/keeper.sock", CHECKPOINT].map(|name| self.host.path(name));
        let needed: Vec<_> = needed.into_iter().chain([spool, program]).filter(|file| file.exists()).collect();
        // It may have gone by itself, and a folder may be filled again meanwhile.
        let _ = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
        until("the host to put its files back", async || needed.iter().all(|file| file.exists())).await;
        gate.unlock().unwrap();
        self.until_well().await;
        save(&self.host).await;
    }

    /// The old folder goes before or after the next host starts, or that host starts only at a later fault.
    async fn move_binary(&mut self, batch: &Batch) {
        let old = self.host.path(format!("versions/{}", self.version));
        self.version += 1;
        install(&self.host, self.version);
        match self.dice.below(3) {
            0 => self.restart(batch).await,
            1 => self.kill(batch).await,
            _ => {}
        }
        fs::remove_dir_all(old).unwrap();
    }
}
