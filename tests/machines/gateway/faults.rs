//! Cuts links and kills gateways, hosts and etcd, while callers launch and prompt agents through both gateways.
//!
//! The agents themselves keep the record, so it does not rest on what a host or a gateway says: each takes a lock named
//! after its workspace, and logs each prompt that it takes.

use std::{
    collections::{BTreeMap, VecDeque},
    fs,
    process::Command,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use agenthost_client::{Client, is_final};
use tokio::time::{sleep, timeout};
use tonic::{Response, Status};

use super::{etcd::*, network::*, rig::*};
use crate::{support::*, tcp::echo};

/// The hosts are the nodes 0 to 2.
const GATEWAYS: [usize; 2] = [3, 4];
const ETCD: usize = 5;
const CALLERS: usize = 3;
const PROMPTS_PER_WORKSPACE: usize = 3;
/// Each caller leaves this many of its agents running, for the mirrors to show.
const KEPT_WORKSPACES: usize = 2;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Fault {
    Isolate(usize),
    /// A gateway does not hear a host's or etcd's answers.
    Deafen(usize, usize),
    KillHost(usize),
    FreezeHost(usize),
    KillGateway(usize),
    KillEtcd,
}

impl Fault {
    fn draw(random: &mut impl FnMut(usize) -> usize) -> Self {
        match random(8) {
            0 | 1 => Self::Isolate(random(6)),
            2 | 3 => Self::Deafen(GATEWAYS[random(2)], [0, 1, 2, ETCD][random(4)]),
            4 => Self::KillHost(random(3)),
            5 => Self::KillGateway(random(2)),
            6 => Self::KillEtcd,
            _ => Self::FreezeHost(random(3)),
        }
    }

    fn excludes(self, other: Self) -> bool {
        use Fault::{FreezeHost, KillHost};
        self == other || matches!((self, other), (KillHost(a) | FreezeHost(a), KillHost(b) | FreezeHost(b)) if a == b)
    }
}

struct Cluster {
    gateways: Vec<Host>,
    _joins: Vec<Daemon>,
    hosts: Vec<Host>,
    etcd: Etcd,
    network: Network,
    shared: Sandbox,
}

impl Cluster {
    async fn start() -> Self {
        let (shared, network) = (Sandbox::new(), Network::new(6).await);
        let at = |name: &str| shared.path(name).display().to_string();
        shared.write("token", "a token for this test");
        shared.write("doubles", "");
        let log_and_report = format!(
            "payload=$(cat)\nprintf '%s\\n' \"$payload\" >>{}\nexec \"$REAL\" \"$@\" <<END\n$payload\nEND\n",
            at("events")
        );
        let hook = shared.install("hook", &format!("#!/bin/sh\n{log_and_report}"));
        let lock = format!(
            "exec 9>{}/$AGENTHOST_WORKSPACE_ID; flock -n 9 || echo $AGENTHOST_WORKSPACE_ID >>{}",
            at("tmp"),
            at("doubles")
        );
        let agent =
            format!("{lock}; export REAL=$AGENTHOST_BIN AGENTHOST_BIN={}; exec $REAL echo-agent", hook.display());
        let url = |port| format!("http://{}:{port}", address(ETCD));
        let etcd = Etcd::start(url(2379), &url(2380), &[], |sandbox, etcd| network.command(ETCD, sandbox, etcd));
        let mut cluster = Self { gateways: Vec::new(), _joins: Vec::new(), hosts: Vec::new(), etcd, network, shared };
        for (node, name) in NAMES.into_iter().enumerate() {
            let sandbox = Sandbox::new().config(&format!("[agents.echo]\ncommand = '{agent}'\nlaunch_timeout = '60s'"));
            let command = cluster.host_command(node, &sandbox);
            let host = sandbox.start_as(command).await;
            let (join, url) = (cluster.network.command(node, &host, BIN), format!("http://{}:7447", address(node)));
            cluster._joins.push(cluster.etcd.join(join, &host, name, &url));
            cluster.hosts.push(host);
        }
        for node in GATEWAYS {
            let settings =
                format!("[gateway]\nunreachable_after = '1500ms'\ntoken_file = {:?}", cluster.shared.path("token"));
            let sandbox = Sandbox::new().config(&settings);
            let command = cluster.gateway_command(node, &sandbox);
            cluster.gateways.push(sandbox.start_as(command).await);
        }
        cluster.until_whole().await;
        cluster
    }

    fn host_command(&self, node: usize, sandbox: &Sandbox) -> Command {
        let mut command = self.network.command(node, sandbox, BIN);
        command.args(["serve", "--listen", &format!("{}:7447", address(node)), "--allow-plaintext", "--token-file"]);
        command.arg(self.shared.path("token"));
        command
    }

    fn gateway_command(&self, node: usize, sandbox: &Sandbox) -> Command {
        let mut command = self.network.command(node, sandbox, BIN);
        command.args(["gateway", "--etcd", &self.etcd.url]);
        command
    }

    async fn until_whole(&self) {
        for gateway in &self.gateways {
            for name in NAMES {
                gateway.until_reachable(name, true).await;
            }
        }
    }

    async fn inflict(&mut self, fault: Fault) {
        match fault {
            Fault::Isolate(node) => self.network.set_isolated(node, true),
            Fault::Deafen(from, to) => self.network.set_deaf(from, to, true),
            Fault::KillHost(index) => self.hosts[index].crash().await,
            Fault::FreezeHost(index) => signal(self.hosts[index].pid(), Signal::STOP),
            Fault::KillGateway(index) => self.gateways[index].crash().await,
            Fault::KillEtcd => self.etcd.daemon.kill(),
        }
    }

    async fn heal(&mut self, fault: Fault) {
        match fault {
            Fault::Isolate(node) => self.network.set_isolated(node, false),
            Fault::Deafen(from, to) => self.network.set_deaf(from, to, false),
            Fault::KillHost(index) => {
                let command = self.host_command(index, &self.hosts[index]);
                self.hosts[index].start_again_as(command).await;
            }
            Fault::FreezeHost(index) => signal(self.hosts[index].pid(), Signal::CONT),
            Fault::KillGateway(index) => {
                let command = self.gateway_command(GATEWAYS[index], &self.gateways[index]);
                self.gateways[index].start_again_as(command).await;
            }
            Fault::KillEtcd => self.etcd.daemon.start_again(),
        }
    }
}

#[derive(Default)]
struct Tally {
    is_over: AtomicBool,
    is_etcd_down: AtomicBool,
    repeats: AtomicUsize,
    completed_without_etcd: AtomicUsize,
    workspaces: AtomicUsize,
    /// By prompt.
    outcomes: Mutex<BTreeMap<String, TurnStatus>>,
}

/// Repeats a call at one gateway and then the other, as a client behind a load balancer would.
async fn insist<T, F: Future<Output = Result<Response<T>, Status>>>(
    gateways: &[Client],
    first: usize,
    tally: &Tally,
    call: impl Fn(Client) -> F,
) -> T {
    let mut last = None;
    for attempt in first..first + 3000 {
        match timeout(Duration::from_secs(5), call(gateways[attempt % 2].clone())).await {
            Ok(Ok(answer)) => return answer.into_inner(),
            Ok(Err(status)) => {
                assert!(status.is_disconnect(), "{status:?}");
                last = Some(status);
            }
            Err(_) => {}
        }
        tally.repeats.fetch_add(1, SeqCst);
        sleep(Duration::from_millis(50)).await;
    }
    panic!("no gateway answers: {last:?}")
}

async fn call_agents(caller: usize, gateways: Vec<Client>, tally: Arc<Tally>) {
    let (gateways, tally, mut kept) = (&gateways, &*tally, VecDeque::new());
    while !tally.is_over.load(SeqCst) {
        let workspace = format!("w{caller}-{}", tally.workspaces.fetch_add(1, SeqCst));
        let launch = &echo(&workspace);
        for number in 0..PROMPTS_PER_WORKSPACE {
            let get = |first| {
                insist(gateways, first, tally, |it| async move { it.agents().get_or_create(launch.clone()).await })
            };
            let (one, other) = tokio::join!(get(0), get(1));
            let (binding, other) = (one.binding.unwrap(), other.binding.unwrap());
            assert_eq!((&binding.host, &binding.terminal_id), (&other.host, &other.terminal_id), "{workspace}");

            let (request, began_without_etcd) =
                (&prompt(&binding, &format!("echo:wait 100ms {workspace}/{number}")), tally.is_etcd_down.load(SeqCst));
            let send =
                |first| insist(gateways, first, tally, |it| async move { it.agents().prompt(request.clone()).await });
            let (one, other) = tokio::join!(send(0), send(1));
            let (turn, other) = (one.turn.unwrap(), other.turn.unwrap());
            assert!(turn.turn_id == other.turn_id && is_final(&turn), "{turn:?} {other:?}");
            if began_without_etcd && tally.is_etcd_down.load(SeqCst) && turn.status() == TurnStatus::Completed {
                tally.completed_without_etcd.fetch_add(1, SeqCst);
            }
            tally.outcomes.lock().unwrap().insert(request.text.clone(), turn.status());
        }
        kept.push_back(CloseWorkspaceRequest { workspace_id: workspace });
        if kept.len() > KEPT_WORKSPACES {
            let oldest = &kept.pop_front().unwrap();
            insist(gateways, caller, tally, |it| async move { it.agents().close_workspace(oldest.clone()).await })
                .await;
        }
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect(name))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs etcd and network namespaces, and takes minutes"]
async fn no_agent_is_doubled_no_prompt_runs_twice_and_every_mirror_ends_true() {
    let (count, seed) = (setting("AGENTHOST_TEST_FAULTS", 200), setting("AGENTHOST_TEST_SEED", 1));
    let mut state = seed;
    let mut random = move |below: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize % below
    };
    let (mut cluster, tally) = (Cluster::start().await, Arc::new(Tally::default()));
    let clients = Vec::from_iter(cluster.gateways.iter().map(|gateway| Client::unix(gateway.socket())));
    let mirrors = Vec::from_iter(clients.iter().map(|client| {
        let (mut watch, mirror) = (client.watch_all_workspaces(), Arc::new(Mutex::new(None)));
        let copy = mirror.clone();
        tokio::spawn(async move {
            loop {
                watch.next().await.unwrap();
                *copy.lock().unwrap() = (!watch.is_stale()).then(|| sorted(watch.mirror().bindings()));
            }
        });
        mirror
    }));
    let callers =
        Vec::from_iter((0..CALLERS).map(|caller| tokio::spawn(call_agents(caller, clients.clone(), tally.clone()))));

    let (mut active, mut inflicted) = (VecDeque::new(), BTreeMap::<String, u32>::new());
    for step in 1..=count {
        let fault = std::iter::repeat_with(|| Fault::draw(&mut random))
            .find(|new| !active.iter().any(|old| new.excludes(*old)))
            .unwrap();
        cluster.inflict(fault).await;
        active.push_back(fault);
        *inflicted.entry(format!("{fault:?}").split('(').next().unwrap().to_owned()).or_default() += 1;
        tally.is_etcd_down.store(active.contains(&Fault::KillEtcd), SeqCst);
        // Some faults end before a gateway notices them, and some after. Up to three overlap.
        sleep(Duration::from_millis(100 + random(2200) as u64)).await;
        tally.is_etcd_down.store(false, SeqCst);
        let left = if step == count { 0 } else { [0, 0, 1, 2][random(4)] };
        while active.len() > left {
            cluster.heal(active.pop_front().unwrap()).await;
        }
        sleep(Duration::from_millis(if active.is_empty() { random(800) as u64 } else { 0 })).await;
        assert!(!callers.iter().any(|caller| caller.is_finished()), "a caller failed at fault {step} of seed {seed}");
    }
    tally.is_over.store(true, SeqCst);
    for caller in callers {
        within("a caller to finish", caller).await.unwrap();
    }
    cluster.until_whole().await;
    until("every mirror equals the hosts' lists", async || {
        let truth = Some(truth(&cluster.hosts).await);
        mirrors.iter().all(|mirror| *mirror.lock().unwrap() == truth)
    })
    .await;

    let read = |name: &str| fs::read_to_string(cluster.shared.path(name)).unwrap();
    assert_eq!(read("doubles"), "", "these workspaces had two agents at once");
    let mut runs = BTreeMap::<String, u32>::new();
    for event in read("events").lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()) {
        if event["hook_event_name"] == "UserPromptSubmit" {
            *runs.entry(event["prompt"].as_str().unwrap().to_owned()).or_default() += 1;
        }
    }
    let mut statuses = BTreeMap::<&str, u32>::new();
    for (text, status) in tally.outcomes.lock().unwrap().iter() {
        let allowed = match status {
            TurnStatus::NotDelivered => 0..=0,
            TurnStatus::Unknown => 0..=1,
            _ => 1..=1,
        };
        let count = runs.remove(text).unwrap_or(0);
        assert!(allowed.contains(&count), "{text:?} is {status:?}, and ran {count} times");
        *statuses.entry(status.as_str_name()).or_default() += 1;
    }
    assert_eq!(runs, BTreeMap::new(), "these ran, and nobody sent them");
    let (live, without_etcd) = (truth(&cluster.hosts).await.len(), tally.completed_without_etcd.load(SeqCst));
    println!("Seed {seed}, {count} faults: {inflicted:?}");
    println!("{:?} workspaces, {live} agents left, {:?} calls repeated", tally.workspaces, tally.repeats);
    println!("Prompts: {statuses:?}. Begun and completed while etcd was down: {without_etcd}");
    assert_eq!(live, tally.workspaces.load(SeqCst).min(CALLERS * KEPT_WORKSPACES));
    assert!(statuses["TURN_STATUS_COMPLETED"] as u64 >= count && (without_etcd > 0 || count < 100));
}
