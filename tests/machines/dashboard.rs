//! `dashboard` over SSH.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Stdio},
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::{
    sshd::{Machines, URL},
    support::*,
};

/// Returns the command, and the link that it printed.
fn start(machines: &Machines, page: &str) -> (Child, serde_json::Value) {
    machines.far.write("home/page/index.html", page);
    machines.far.write("home/.profile", "export AGENTHOST_DASHBOARD_DIR=$HOME/page");
    let mut command = machines.near.command(BIN);
    command.args(["--host", URL, "--json", "dashboard", "--no-open"]).stdout(Stdio::piped());
    let mut dashboard = command.spawn().unwrap();
    let line = BufReader::new(dashboard.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    (dashboard, serde_json::from_str(&line).unwrap())
}

/// The whole answer, which is empty while the link is down.
async fn http(address: &str, request: &str, headers: &str) -> String {
    let mut stream = TcpStream::connect(address).await.unwrap();
    let head = format!("{request} HTTP/1.1\r\nhost: {address}\r\n{headers}connection: close\r\n\r\n");
    stream.write_all(head.as_bytes()).await.unwrap();
    let mut answer = Vec::new();
    within("an answer", stream.read_to_end(&mut answer)).await.ok();
    String::from_utf8_lossy(&answer).into_owned()
}

#[tokio::test]
#[ignore = "needs sshd: run `.ci/run machines`"]
async fn the_dashboard_is_served_here_signs_in_there_and_outlives_a_cut_link() {
    let machines = Machines::new();
    let page = format!("<p>{}the end", "a long page ".repeat(100_000));
    let (mut dashboard, link) = start(&machines, &page);
    let (url, redirect) = (link["url"].as_str().unwrap(), link["redirectFile"].as_str().unwrap());
    assert_contains(&std::fs::read_to_string(redirect).unwrap(), url);
    let (address, code) = url.trim_start_matches("http://").split_once("/#code=").unwrap();

    assert!(http(address, "GET /", "").await.ends_with(&page));
    let unsigned = "content-type: application/grpc-web+proto\r\n";
    assert_contains(&http(address, "POST /agenthost.v1.HostService/GetStatus", unsigned).await, "grpc-status: 16");
    let sign_in = format!("authorization: Bearer {code}\r\norigin: http://{address}\r\n");
    assert_contains(&http(address, "POST /sign-in", &sign_in).await, "200 OK");
    assert_eq!(machines.attempts(), 1);

    machines.cut();
    until("the page is back", async || http(address, "GET /", "").await.ends_with(&page)).await;
    assert_eq!(machines.attempts(), 2);
    signal(dashboard.id() as i32, Signal::INT);
    assert!(dashboard.wait().unwrap().success());
    assert!(!std::fs::exists(redirect).unwrap());
}

#[tokio::test]
#[ignore = "needs sshd: run `.ci/run machines`"]
async fn the_dashboard_ends_when_a_reconnects_login_is_refused() {
    let machines = Machines::new();
    let (mut dashboard, link) = start(&machines, "the page");
    machines.far.write("authorized_keys", "");
    machines.cut();
    let address = link["url"].as_str().unwrap().split('/').nth(2).unwrap();
    let exit = eventually("the command to end", async || {
        if let Ok(mut browser) = TcpStream::connect(address).await {
            browser.read_u8().await.ok();
        }
        dashboard.try_wait().unwrap()
    });
    assert_eq!(exit.await.code(), Some(1));
}
