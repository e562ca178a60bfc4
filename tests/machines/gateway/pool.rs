//! Three hosts and two gateways on a real etcd.

use futures_util::future::join_all;

use super::{etcd::*, rig::*};
use crate::{support::*, tcp::*};

struct Pool {
    gateways: [Host; 2],
    joins: [Daemon; 3],
    cables: [Cable; 3],
    hosts: [Host; 3],
    etcd: Etcd,
}

impl Pool {
    async fn start() -> Self {
        let (etcd, hosts) = (Etcd::on_loopback(), start_hosts([""; 3]).await);
        let cables = hosts.each_ref().map(Cable::to);
        let joins = [0, 1, 2].map(|at| etcd.join(hosts[at].command(BIN), &hosts[at], NAMES[at], &cables[at].url()));
        let start = async || start_gateway(Sandbox::new().config(PATIENT), &["--etcd", &etcd.url]).await;
        let pool = Self { gateways: tokio::join!(start(), start()).into(), joins, cables, hosts, etcd };
        for name in NAMES {
            pool.until_reachable(name, true).await;
        }
        pool
    }

    async fn until_reachable(&self, name: &str, is_reachable: bool) {
        join_all(self.gateways.iter().map(|gateway| gateway.until_reachable(name, is_reachable))).await;
    }

    async fn crash_gateway(&mut self, index: usize) {
        let gateway = &mut self.gateways[index];
        gateway.crash().await;
        gateway.start_again_as(gateway_command(gateway, &["--etcd", &self.etcd.url])).await;
    }
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn two_hundred_calls_through_two_gateways_start_one_agent() {
    let mut pool = Pool::start().await;
    // Left to themselves, the two would now choose different hosts.
    pool.cables[0].cut();
    pool.until_reachable("a", false).await;
    let own_link = host_table("a", &format!("unix://{}", pool.hosts[0].socket().display()));
    pool.gateways[0].write("config.toml", format!("{PATIENT}{own_link}"));
    pool.crash_gateway(0).await;
    pool.gateways[0].until_reachable("a", true).await;
    let outcomes = join_all(pool.gateways.iter().map(|gateway| gateway.place(echo("disputed")))).await;
    assert!(outcomes[0].is_ok());
    assert_eq!(terminals_of(&pool.hosts).await.iter().sum::<u32>(), 1, "{outcomes:?}");

    pool.cables[0].mend();
    pool.until_reachable("a", true).await;
    let calls = Vec::from_iter((0..200).map(|number| pool.gateways[number % 2].get_or_create(echo("shared"))));
    let found = Vec::from_iter(join_all(calls.into_iter().map(Pending::outcome)).await.into_iter().map(Result::unwrap));
    assert_eq!(found.iter().filter(|found| found.created).count(), 1);
    assert!(
        found
            .iter()
            .all(|it| it.binding.as_ref().unwrap().terminal_id == found[0].binding.as_ref().unwrap().terminal_id)
    );
    assert_eq!(terminals_of(&pool.hosts).await.iter().sum::<u32>(), 2);
    for gateway in &pool.gateways {
        let (truth, mut watch) = (truth(&pool.hosts).await, gateway.client.watch_all_workspaces());
        within("the mirror", watch.until(|mirror| sorted(mirror.bindings()) == truth)).await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn with_etcd_down_placed_workspaces_go_on_and_new_ones_wait() {
    let mut pool = Pool::start().await;
    let placed = pool.gateways[0].place(echo("placed")).await.unwrap();
    pool.gateways[1].place(GetOrCreateRequest { reuse_key: "seen".into(), ..echo("placed") }).await.unwrap();
    pool.etcd.daemon.kill();
    for (number, gateway) in pool.gateways.iter().enumerate() {
        until("it is degraded", async || gateway.prints("status").await.contains("etcd does not answer")).await;
        assert_eq!(gateway.client.ask(echo("placed"), "hello").await.unwrap().terminal_id, placed.terminal_id);
        let another = GetOrCreateRequest { reuse_key: number.to_string(), ..echo("placed") };
        assert_eq!(gateway.place(another).await.unwrap().host, placed.host);
        refused(gateway.place(echo("new")).await, Code::Unavailable, "POOL_UNAVAILABLE");
    }
    pool.crash_gateway(1).await;
    let blind = pool.gateways[1].agents().watch_all_workspaces(WatchAllWorkspacesRequest::default()).await;
    refused(blind.map(drop), Code::Unavailable, "POOL_UNAVAILABLE");

    pool.etcd.daemon.start_again();
    let new = pool.gateways[0].client.get_or_create(echo("new")).await.unwrap();
    assert!(new.created && !pool.gateways[1].client.get_or_create(echo("new")).await.unwrap().created);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_host_whose_lease_has_run_out_keeps_its_workspaces_until_it_is_released() {
    let mut pool = Pool::start().await;
    pool.gateways[0].place(on("a", "placed")).await.unwrap();
    launch(&pool.hosts[0].client, echo("direct")).await;
    pool.joins[0].kill();
    until("its lease ends", async || pool.gateways[1].hosts().await[0].detail.contains("no lease")).await;
    for workspace in ["1", "2", "3", "4", "5"] {
        assert_ne!(pool.gateways[1].client.get_or_create(echo(workspace)).await.unwrap().binding.unwrap().host, "a");
    }
    assert_eq!(pool.gateways[1].place(echo("placed")).await.unwrap().host, "a");

    // This gateway never sees the host, and has only etcd's word.
    pool.cables[0].cut();
    pool.crash_gateway(1).await;
    pool.until_reachable("a", false).await;
    for workspace in ["placed", "direct"] {
        out_of_reach(pool.gateways[1].place(echo(workspace)).await);
    }
    pool.gateways[1].client.get_or_create(echo("new")).await.unwrap();
    let taken = ["join", "a", "--etcd", &pool.etcd.url, "--advertise", "unix:///elsewhere"];
    assert_contains(&pool.hosts[1].run(&taken).await.stderr, "has a host a already");

    pool.gateways[0].prints("hosts release -w placed").await;
    let moved = pool.gateways[1].client.get_or_create(echo("placed")).await.unwrap();
    assert!(moved.created && !pool.gateways[0].client.get_or_create(echo("placed")).await.unwrap().created);
    assert_contains(&pool.gateways[1].prints("hosts release a").await, "direct");
    until("it has left", async || pool.gateways[0].hosts().await.len() == 2).await;
    assert_eq!(pool.gateways[0].listed("direct").await, []);

    pool.cables[0].mend();
    pool.joins[0].start_again();
    pool.until_reachable("a", true).await;
    assert!(!pool.gateways[0].client.get_or_create(echo("direct")).await.unwrap().created);
}

#[tokio::test]
#[ignore = "needs etcd and openssl"]
async fn etcd_is_reached_by_tls_with_a_client_certificate_past_a_dead_member() {
    let (host, sandbox) = (Host::start().await, Sandbox::new().config(PATIENT));
    let [certificate, key] = ["etcd.pem", "etcd.key"].map(|name| sandbox.path(name).display().to_string());
    let mut openssl = sandbox.command(&program("openssl"));
    openssl.args("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1 -subj /CN=etcd".split(' '));
    openssl.args(["-addext", &format!("subjectAltName=IP:{LOOPBACK}"), "-addext", "basicConstraints=CA:FALSE"]);
    assert!(openssl.args(["-out", &certificate, "-keyout", &key]).output().unwrap().status.success());
    let secured = [
        format!("--cert-file={certificate}"),
        format!("--key-file={key}"),
        format!("--trusted-ca-file={certificate}"),
        "--client-cert-auth".into(),
    ];
    let etcd = Etcd::on_loopback_with("https", &secured);

    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(format!("{LOOPBACK}:0").parse().unwrap()).unwrap();
    let dead = format!("https://{}", closed.local_addr().unwrap());
    let tls = ["--etcd-ca-cert", &certificate, "--etcd-cert", &certificate, "--etcd-key", &key, "--etcd", &dead];
    let mut join = host.command(BIN);
    join.args(["join", "a", "--advertise", &format!("unix://{}", host.socket().display())])
        .args(tls)
        .args(["--etcd", &etcd.url]);
    let join = Daemon::start(join, host.path("join.log"));
    let gateway = start_gateway(sandbox, &[&tls[..], &["--etcd", &etcd.url]].concat()).await;
    assert_eq!(gateway.client.ask(echo("w"), "hello").await.unwrap().host, "a");

    signal(join.pid(), Signal::TERM);
    until("its lease ends", async || gateway.hosts().await[0].detail.contains("no lease")).await;
}
