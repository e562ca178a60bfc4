//! `listen` and TLS in the config file.

use std::{fs, net::TcpListener};

use agenthost_client::Client;

use crate::support::*;

async fn restart_with(host: &mut Host, config: &str) -> Ran {
    host.write("config.toml", config);
    let ran = host.run(&["restart"]).await;
    host.client = Client::unix(host.socket());
    ran
}

#[tokio::test]
async fn restart_picks_up_listen_and_refuses_what_could_not_be_served() {
    let mut host = Host::start().await;
    assert_eq!(restart_with(&mut host, "listen = '127.0.0.1:0'").await.code, Some(0));
    let address = host.address().await;
    let own = host.with_secret(&fs::read_to_string(host.path("state/token")).unwrap()).await;
    ok(own.host().get_status(GetStatusRequest {})).await;

    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    for (config, saying) in [
        (format!("listen = '{}'", taken.local_addr().unwrap()), "a free address"),
        ("listen = '0.0.0.0:0'".into(), "in the clear"),
        ("listen = '127.0.0.1:0'\ntls_cert = 'a.pem'".into(), "go together"),
        ("listen = '127.0.0.1:0'\ntls_cert = 'a.pem'\ntls_key = 'a.key'".into(), "a.pem"),
        ("listen = '127.0.0.1:0'\nallow_origin = ['*']".into(), "allow_origin"),
    ] {
        assert_contains(&restart_with(&mut host, &config).await.stderr, saying);
        assert_eq!(host.address().await, address);
    }
    // The port that is taken is the host's own.
    host.write("config.toml", format!("listen = '{address}'"));
    assert_eq!(host.run(&["serve", "--check"]).await.code, Some(0));
    assert_eq!(restart_with(&mut host, "").await.code, Some(0));
    assert_eq!(host.address().await, "");
}

#[tokio::test]
async fn the_flag_outranks_the_key() {
    let sandbox = Sandbox::new();
    sandbox.write("config.toml", "listen = 'no address'");
    assert_contains(&crate::tcp::start(sandbox).await.address().await, "127.0.0.1:");
}

#[tokio::test]
#[ignore = "needs openssl: run `.ci/run machines`"]
async fn restart_picks_up_tls_from_beside_the_config_file() {
    let mut host = Host::start().await;
    host.write("openssl.cnf", "[req]\ndistinguished_name = name\n[name]\n[host]\nsubjectAltName = IP:127.0.0.1\n");
    let request = "req -x509 -newkey rsa:2048 -sha256 -nodes -days 1 -config openssl.cnf -extensions host -subj /CN=own \
        -out own.pem -keyout own.key";
    let mut openssl = host.command(&program("openssl"));
    openssl.args(request.split_whitespace()).current_dir(host.path(""));
    assert_eq!(Ran::of(openssl).await.code, Some(0));
    let ran = restart_with(&mut host, "listen = '127.0.0.1:0'\ntls_cert = 'own.pem'\ntls_key = 'own.key'").await;
    assert_eq!(ran.code, Some(0), "{ran:?}");
    let (url, secret) = (format!("https://{}", host.address().await), host.token("ci", "--scope read").await);
    let client = Client::connect(&url, Some(&secret), Some(&host.path("own.pem"))).unwrap();
    ok(client.host().get_status(GetStatusRequest {})).await;
}
