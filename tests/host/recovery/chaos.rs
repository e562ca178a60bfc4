//! Does one thing after another to a host that is busy with launches, prompts, hooks, hibernation and background
//! work, and compares what the last host says with the agents' and processes' own records. A round is one [`Fault`].
//!
//! `CHAOS_ROUNDS=1000 CHAOS_SEED=7 cargo test --test host chaos -- --nocapture` is the long run, and
//! `CHAOS_FAULTS=kill,delete` picks the kinds. `CHAOS_KILLS=1000` is that many rounds of kills alone.
//! The seed fixes the choices and the pauses, though not the scheduler.

mod faults;

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, BTreeSet},
    fs,
    path::PathBuf,
    time::{Duration, Instant},
};

use agenthost_client::is_final;
use tokio::time::sleep;
use tonic::Response;

use self::faults::{Fault, Saboteur};
use super::*;

/// After each batch the host is left alone, and everything is counted.
const ROUNDS_PER_BATCH: usize = 20;
const HIBERNATE_AFTER_MILLIS: u64 = 30;
const AGENT: &str = r#"
[agents.chaos]
command = "chaos"
resume = '--resume "$1"'
launch_timeout = "60s"
input.submit_timeout = "60s"
"#;

/// SplitMix64.
struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ mixed >> 31) % bound
    }

    fn split(&mut self) -> Self {
        Self(self.below(u64::MAX))
    }

    async fn pause(&mut self, longest_millis: u64) {
        sleep(Duration::from_micros(self.below(longest_millis * 1000))).await;
    }
}

#[derive(Debug, Default)]
struct Tally {
    rounds: BTreeMap<&'static str, usize>,
    done: BTreeMap<&'static str, usize>,
    broken: BTreeMap<&'static str, Vec<String>>,
}

impl Tally {
    fn count(&mut self, what: &'static str, count: usize) {
        *self.done.entry(what).or_default() += count;
    }

    fn check(&mut self, kind: &'static str, holds: bool, case: impl std::fmt::Debug) {
        self.broken.entry(kind).or_default().extend((!holds).then(|| format!("{case:?}")));
    }
}

struct Agent {
    key: String,
    hibernates: bool,
    /// Its prompts that were sent while it had a process, and found it hibernated.
    races: usize,
    /// Of its first run, from each GetOrCreate that returned.
    pids: BTreeSet<i32>,
    was_killed: bool,
    turns: Vec<(String, Turn)>,
}

struct Listener {
    session: String,
    cursor: RefCell<String>,
    /// By process id.
    heard: RefCell<BTreeMap<String, String>>,
}

struct Batch {
    client: Client,
    /// Also the workspace.
    folder: PathBuf,
    is_calm: Cell<bool>,
    /// Tapes were deleted, or could not be written.
    may_lose_output: Cell<bool>,
    /// Its file was deleted, or the host was killed while that could not be written.
    may_lose_history: Cell<bool>,
    listeners: Vec<Listener>,
    /// The listeners' sessions, and last one that has closed.
    origins: Vec<String>,
}

/// Quicker than the client's own `retry`, so that calls meet a host that has only just started. It has no bound,
/// since on a starved machine a launch can outlast many hosts. The saboteur notices a host that does not start.
async fn insist<T, F: Future<Output = Result<Response<T>, Status>>>(mut call: impl FnMut() -> F) -> T {
    loop {
        match within("a call to return", call()).await {
            Err(status) if status.is_disconnect() => sleep(Duration::from_millis(10)).await,
            outcome => return outcome.unwrap().into_inner(),
        }
    }
}

/// The agent's records have this pid, in its later runs too.
fn first_pid(binding: &Binding) -> i32 {
    binding.agent_session_id.trim_start_matches("session-").parse().unwrap()
}

/// Gives a condition time to come true. What is still false then counts as a broken promise.
async fn allow(mut holds: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE / 2;
    while !holds().await && Instant::now() < deadline {
        sleep(Duration::from_millis(20)).await;
    }
}

impl Batch {
    async fn begin(host: &Host, number: usize) -> Self {
        let mut batch = Self {
            client: Client::unix(host.socket()),
            folder: host.write(&format!("batch-{number}/jobs"), "").parent().unwrap().to_owned(),
            is_calm: Cell::new(false),
            may_lose_output: Cell::new(false),
            may_lose_history: Cell::new(false),
            listeners: Vec::new(),
            origins: Vec::new(),
        };
        for _ in 0..2 {
            let session = open_ui_session(&batch.client, "").await;
            start_job(host, job("true", &session)).await;
            let (_, cursor) = hear_until(&mut listen(host, &session, "").await, "<exit").await;
            batch.origins.push(session.clone());
            batch.listeners.push(Listener { session, cursor: cursor.into(), heard: RefCell::default() });
        }
        batch.origins.push(open_ui_session(&batch.client, "").await);
        batch.close_ui_session(&batch.origins[2]).await;
        batch
    }

    async fn close_ui_session(&self, id: &str) {
        ok(ui_sessions(&self.client).close_ui_session(CloseUiSessionRequest { ui_session_id: id.into() })).await;
    }

    fn workspace(&self) -> String {
        self.folder.display().to_string()
    }

    /// The lines of a record, each a pid and a text.
    fn record(&self, name: &str) -> Vec<(i32, String)> {
        let text = fs::read_to_string(self.folder.join(name)).unwrap_or_default();
        text.lines()
            .filter_map(|line| line.split_once(' '))
            .map(|(pid, text)| (pid.parse().unwrap(), text.into()))
            .collect()
    }

    async fn until_served(&self) {
        within("a host to serve", insist(|| async { self.client.host().get_status(GetStatusRequest {}).await })).await;
    }

    async fn use_agents(&self, name: &str, hibernates: bool, mut dice: Dice) -> Vec<Agent> {
        let mut agents = Vec::new();
        while !self.is_calm.get() {
            let key = format!("{name}{}", agents.len());
            let mut agent =
                Agent { key, hibernates, races: 0, pids: BTreeSet::new(), was_killed: false, turns: Vec::new() };
            // Faults come too fast for a turn in doubt to end, so an agent that is slow is left until the calm.
            while self.use_agent(&mut agent, &mut dice).await && dice.below(8) > 0 && !self.is_calm.get() {
                dice.pause(80).await;
            }
            agent.was_killed = !hibernates && dice.below(3) == 0;
            agent.pids.iter().filter(|_| agent.was_killed).for_each(|pid| signal(*pid, Signal::KILL));
            agents.push(agent);
        }
        agents
    }

    /// Returns whether the turn has ended.
    async fn use_agent(&self, agent: &mut Agent, dice: &mut Dice) -> bool {
        let env = [("CHAOS_RECORDS", self.workspace()), ("CHAOS_KEY", agent.key.clone())];
        let launch = GetOrCreateRequest {
            workspace_id: self.workspace(),
            agent_id: "chaos".into(),
            reuse_key: agent.key.clone(),
            env: env.map(|(name, value)| (name.to_owned(), value)).into(),
            hibernate_after: millis(HIBERNATE_AFTER_MILLIS).filter(|_| agent.hibernates),
            ..Default::default()
        };
        let binding =
            insist(|| async { self.client.agents().get_or_create(launch.clone()).await }).await.binding.unwrap();
        agent.pids.insert(if agent.hibernates { first_pid(&binding) } else { binding.pid });
        if agent.hibernates && dice.below(3) == 0 {
            // Its idle time began with that call, so the prompt comes shortly before or after it falls asleep.
            dice.pause(2 * HIBERNATE_AFTER_MILLIS).await;
        } else if agent.hibernates && binding.turns_finished > 0 {
            self.await_hibernation(&agent.key).await;
        }
        // The second of two waits in the queue.
        for wait in [false, true].into_iter().skip(dice.below(2) as usize) {
            let text = format!("{}-{}", agent.key, agent.turns.len());
            let request = PromptRequest {
                terminal_id: binding.terminal_id.clone(),
                text: text.clone(),
                request_id: text.clone(),
                wait,
                timeout: millis(100),
                ..Default::default()
            };
            let was_alive = self.has_process(&agent.key);
            let turn = insist(|| async { self.client.agents().prompt(request.clone()).await }).await.turn.unwrap();
            agent.races += usize::from(was_alive && !binding.hibernated && turn.detail.contains("hibernation"));
            agent.turns.push((text, turn));
        }
        for _ in 0..if agent.hibernates { 40 } else { 8 } {
            let turn = &mut agent.turns.last_mut().unwrap().1;
            if is_final(turn) {
                return true;
            }
            *turn = self.wait_for(turn, 50).await;
        }
        false
    }

    /// Returns as soon as its binding says so, while its process is still ending. A fault may keep it awake.
    async fn await_hibernation(&self, key: &str) {
        for _ in 0..100 {
            if self.bindings().await.iter().any(|binding| binding.reuse_key == key && binding.hibernated) {
                return;
            }
            sleep(Duration::from_millis(5)).await;
        }
    }

    /// Each run of an agent holds this lock. A shared one, held for a moment here, does not pass for a twin's.
    fn has_process(&self, key: &str) -> bool {
        fs::File::open(self.folder.join(format!("alive-{key}"))).unwrap().try_lock_shared().is_err()
    }

    async fn wait_for(&self, turn: &Turn, longest_millis: u64) -> Turn {
        let request = WaitForTurnRequest { turn_id: turn.turn_id.clone(), timeout: millis(longest_millis) };
        insist(|| async { self.client.agents().wait_for_turn(request.clone()).await }).await.turn.unwrap()
    }

    /// Returns the numbers of the processes whose start was confirmed. A start is not safe to repeat.
    async fn start_jobs(&self, mut dice: Dice) -> Vec<usize> {
        let mut confirmed = Vec::new();
        for number in (0..).take_while(|_| !self.is_calm.get()) {
            let (pause, code) = (dice.below(300), number % 100);
            // It may have inherited the limit that stands for a full disk.
            let command = format!(
                "ulimit -S -f \"$(ulimit -H -f)\"; echo $$ {number} >>jobs; \
                 echo {number} a; sleep 0.{pause:03}; echo {number} b; exit {code}"
            );
            let request =
                StartProcessRequest { workspace_id: self.workspace(), ..job(&command, &self.origins[number % 3]) };
            match processes(&self.client).start_process(request).await {
                Ok(_) => confirmed.push(number),
                Err(status) => assert!(status.is_disconnect(), "{status:?}"),
            }
            dice.pause(200).await;
        }
        confirmed
    }

    async fn listen(&self, listener: &Listener) {
        loop {
            let (ui_session_id, cursor) = (listener.session.clone(), listener.cursor.borrow().clone());
            let request = WatchUiSessionRequest { ui_session_id, cursor };
            let mut stream =
                insist(|| async { ui_sessions(&self.client).watch_ui_session(request.clone()).await }).await;
            while let Ok(Some(message)) = stream.message().await {
                if !spell(&message).is_empty() {
                    *listener.heard.borrow_mut().entry(message.process_id.clone()).or_default() += &spell(&message);
                }
                listener.cursor.replace(message.cursor);
            }
        }
    }

    async fn bindings(&self) -> Vec<Binding> {
        let request = ListByWorkspaceRequest { workspace_id: self.workspace(), ..Default::default() };
        insist(|| async { self.client.agents().list_by_workspace(request.clone()).await }).await.bindings
    }

    async fn judge_turns(&self, agents: &[Agent], tally: &mut Tally) {
        for agent in agents {
            for (text, told) in &agent.turns {
                let turn = self.wait_for(told, PATIENCE.as_millis() as u64 / 2).await;
                let takers: Vec<i32> =
                    self.record("prompts").into_iter().filter(|(_, taken)| taken == text).map(|(pid, _)| pid).collect();
                tally.count("turns", 1);
                tally.count("turns UNKNOWN", usize::from(turn.status() == TurnStatus::Unknown));
                tally.count(
                    "turns UNKNOWN that were taken",
                    usize::from(turn.status() == TurnStatus::Unknown && !takers.is_empty()),
                );
                tally.check("prompts sent twice", takers.len() <= 1, text);
                tally.check("prompts misrouted", takers.iter().all(|pid| agent.pids.contains(pid)), text);
                let is_true = match turn.status() {
                    TurnStatus::Completed => turn.reply == format!("re: {text}") && !takers.is_empty(),
                    TurnStatus::Unknown => true,
                    TurnStatus::AgentExited | TurnStatus::NotDelivered => agent.was_killed,
                    _ => false,
                };
                let has_run = self.record("runs").iter().any(|(_, run)| run == text);
                tally.check(
                    "undelivered prompts that ran",
                    turn.status() != TurnStatus::NotDelivered || !has_run,
                    text,
                );
                tally.check("turns left open", is_final(&turn), (text, &turn));
                tally.check("turns with a wrong outcome", is_true || !is_final(&turn), (text, &turn));
                let outcome = |turn: &Turn| {
                    let Turn { terminal_id, status, reply, detail, .. } = turn.clone();
                    let in_checkpoint = Turn { terminal_id, status, reply, detail, ..Default::default() };
                    if self.may_lose_history.get() { in_checkpoint } else { turn.clone() }
                };
                tally.check(
                    "outcomes changed",
                    !is_final(told) || outcome(told) == outcome(&turn),
                    (text, told, &turn),
                );
            }
        }
        let sent: BTreeSet<_> = agents.iter().flat_map(|agent| &agent.turns).map(|(text, _)| text).collect();
        for (_, text) in self.record("prompts") {
            tally.check("prompts garbled", sent.contains(&text), &text);
        }
    }

    async fn judge_agents(&self, agents: &[Agent], tally: &mut Tally) {
        let launches = self.record("launches");
        let is_current = |binding: &Binding| {
            let taken = self.record("prompts").iter().filter(|(pid, _)| *pid == first_pid(binding)).count();
            (binding.state(), binding.turns_finished as usize) == (AgentState::Idle, taken)
        };
        let hibernates = |binding: &Binding| agents.iter().any(|it| it.hibernates && it.key == binding.reuse_key);
        // An agent with no turn has nothing to resume.
        let is_at_rest = |binding: &Binding| {
            if hibernates(binding) && binding.turns_finished > 0 {
                binding.hibernated && binding.pid == 0 && !self.has_process(&binding.reuse_key)
            } else {
                !binding.hibernated && is_alive(binding.pid)
            }
        };
        allow(async || self.bindings().await.iter().all(|binding| is_at_rest(binding) && is_current(binding))).await;
        let bindings = self.bindings().await;
        tally.count("agents", agents.len());
        tally.count("wakes", self.record("wakes").len());
        tally.count("prompts that raced a falling asleep", agents.iter().map(|agent| agent.races).sum());
        tally.check("agents doubled", self.record("twins").is_empty(), self.record("twins"));
        tally.count("hooks that were stopped", self.record("starved").len());
        for Agent { key, pids, was_killed, .. } in agents {
            let started = launches.iter().filter(|(_, launched)| launched == key).count();
            let bound: Vec<_> = bindings.iter().filter(|binding| binding.reuse_key == *key).collect();
            tally.check("agents doubled", started == 1 && pids.len() == 1 && bound.len() <= 1, key);
            tally.check(
                "agents lost or ended",
                *was_killed || bound.iter().any(|binding| pids.contains(&first_pid(binding))),
                key,
            );
        }
        for binding in &bindings {
            tally.check("ghosts", is_at_rest(binding), binding);
            tally.check("hooks lost or doubled", is_current(binding), binding);
            tally.check("events misrouted", hibernates(binding) || first_pid(binding) == binding.pid, binding);
        }
        self.record("failed-hooks").iter().for_each(|failure| tally.check("hooks that failed", false, failure));
        for (pid, key) in &launches {
            tally.check("orphans", !is_alive(*pid) || bindings.iter().any(|binding| binding.pid == *pid), key);
        }
    }

    /// It is all there, or lines that may have been lost are missing and the rest is in order.
    fn is_fair(&self, given: &str, whole: &str) -> bool {
        let (without_gaps, mut lines) = (given.replace("<gap>", ""), whole.lines());
        given == whole || self.may_lose_output.get() && without_gaps.lines().all(|line| lines.any(|it| it == line))
    }

    async fn judge_jobs(&self, confirmed: &[usize], tally: &mut Tally) {
        let list = async || {
            let request =
                ListProcessesRequest { workspace_id: self.workspace(), page_size: 1000, ..Default::default() };
            ok(processes(&self.client).list_processes(request)).await.processes
        };
        allow(async || list().await.iter().all(|job| !job.running)).await;
        let (listed, mut ran) = (list().await, BTreeSet::new());
        let mut expected = vec![BTreeMap::new(); 3];
        for (pid, number) in self.record("jobs") {
            let number: usize = number.parse().unwrap();
            tally.count("background processes", 1);
            let job = listed.iter().find(|job| job.pid == pid);
            tally.check("processes lost or doubled", ran.insert(number) && job.is_some(), number);
            let Some(job) = job else { continue };
            let (output, code) = (format!("{number} a\n{number} b\n"), number as i32 % 100);
            let read = read_job(&self.client, &job.process_id).await.1;
            tally.check(
                "output or exit codes lost",
                self.is_fair(&read, &output) && job.exit_code == code,
                (job, &read),
            );
            expected[number % 3].insert(job.process_id.clone(), format!("{output}<exit {code}>"));
        }
        confirmed.iter().for_each(|number| tally.check("processes lost or doubled", ran.contains(number), number));
        for (listener, expected) in self.listeners.iter().zip(&expected) {
            let is_over = |id| listener.heard.borrow().get(id).is_some_and(|heard| heard.contains("<exit"));
            allow(async || expected.keys().all(is_over)).await;
            let heard = listener.heard.borrow();
            heard.iter().for_each(|event| tally.check("events misrouted", expected.contains_key(event.0), event));
            for (id, events) in expected {
                let is_fair = |heard: &String| heard.contains("<exit") && self.is_fair(heard, events);
                tally.check("events lost or doubled", heard.get(id).is_some_and(is_fair), (events, heard.get(id)));
            }
        }
    }

    async fn play(&self, saboteur: &mut Saboteur, faults: &[Fault], dice: &mut Dice, tally: &mut Tally) {
        let (a, b, c, jobs) = (dice.split(), dice.split(), dice.split(), dice.split());
        let sabotage = async {
            for fault in faults {
                saboteur.cause(*fault, self).await;
                *tally.rounds.entry(fault.name()).or_default() += 1;
            }
            self.until_served().await;
            self.is_calm.set(true);
        };
        let ((), a, b, c, confirmed) = tokio::join!(
            sabotage,
            self.use_agents("a", false, a),
            self.use_agents("b", false, b),
            self.use_agents("c", true, c),
            self.start_jobs(jobs)
        );
        let agents = Vec::from_iter([a, b, c].into_iter().flatten());
        self.judge_turns(&agents, tally).await;
        self.judge_agents(&agents, tally).await;
        self.judge_jobs(&confirmed, tally).await;
    }

    async fn end(&self, host: &Host, tally: &mut Tally) {
        ok(self.client.agents().close_workspace(CloseWorkspaceRequest { workspace_id: self.workspace() })).await;
        for listener in &self.listeners {
            self.close_ui_session(&listener.session).await;
        }
        // The host, and its keeper.
        let is_alone = || {
            let left = host.processes();
            left.len() <= 2 && left.iter().all(|(pid, command)| *pid == host.pid() || command.ends_with(" keeper"))
        };
        allow(async || is_alone()).await;
        tally.check("orphans", is_alone(), host.processes());
        let counts = status(host).await.counts.unwrap();
        tally.check("ghosts", counts.terminals + counts.bindings + counts.launches + counts.processes == 0, counts);
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

#[tokio::test]
async fn random_faults_lose_double_and_misroute_nothing() {
    let rounds = setting("CHAOS_ROUNDS", setting("CHAOS_KILLS", 2 * ROUNDS_PER_BATCH as u64));
    let kills_only = std::env::var_os("CHAOS_KILLS").map(|_| "kill,kill-starting".to_owned());
    let (kinds, seed) = (std::env::var("CHAOS_FAULTS").ok().or(kills_only), setting("CHAOS_SEED", 1));
    let sandbox = Sandbox::new().config(AGENT);
    sandbox.install_python("chaos", include_str!("chaos.py"));
    let (mut dice, mut tally, started) = (Dice(seed), Tally::default(), Instant::now());
    let faults = Fault::deal(rounds as usize, kinds.as_deref(), dice.split());
    let mut saboteur = Saboteur::start(sandbox, dice.split()).await;
    for (number, faults) in faults.chunks(ROUNDS_PER_BATCH).enumerate() {
        let batch = Batch::begin(&saboteur.host, number).await;
        tokio::select! {
            () = batch.play(&mut saboteur, faults, &mut dice, &mut tally) => {}
            _ = async { tokio::join!(batch.listen(&batch.listeners[0]), batch.listen(&batch.listeners[1])) } => {}
        }
        batch.end(&saboteur.host, &mut tally).await;
        let story = std::mem::take(&mut saboteur.story);
        assert!(tally.broken.values().all(Vec::is_empty), "seed {seed}, after {story:#?}: {tally:#?}");
    }
    println!("seed {seed}, {rounds} rounds in {:.0?}: {tally:#?}", started.elapsed());
    assert!(["agents", "turns", "wakes", "background processes"].iter().all(|work| tally.done[work] > 0));
}
