//! The config file.

use crate::support::*;

const CONFIG: &str = r#"[agents.mine]
command = """
fake \
  --tui"""
launch_timeout = "42s"

[agents.echo]
launch_timeout = "7s"

[limits]
terminals = 12
"#;

async fn assert_config_is_read(host: &Host) {
    let agents = ok(host.agents().list_agents(ListAgentsRequest {})).await.agents;
    let agent = |id: &str| agents.iter().find(|agent| agent.agent_id == id).unwrap();
    assert_eq!((&*agent("mine").command, agent("mine").launch_timeout), ("fake --tui", millis(42_000)));
    assert_eq!((agent("echo").built_in, agent("echo").launch_timeout), (true, millis(7000)));
    assert_contains(&agent("echo").command, "echo-agent");
    assert_eq!(ok(host.client.host().get_status(GetStatusRequest {})).await.limits["terminals"], 12);
}

#[tokio::test]
async fn a_config_works_the_same_with_a_bom_crlf_or_empty_lines() {
    for text in [CONFIG.into(), format!("\u{feff}{}", CONFIG.replace('\n', "\r\n")), format!("\n \n{}", CONFIG.trim())]
    {
        let sandbox = Sandbox::new();
        sandbox.write("config.toml", text);
        assert_config_is_read(&sandbox.start().await).await;
    }
}

#[tokio::test]
async fn the_default_config_is_optional_and_a_named_one_is_not() {
    let sandbox = Sandbox::new();
    assert_contains(&sandbox.run(&["serve", "--config", "missing.toml"]).await.stderr, "missing.toml");
    let mut host = sandbox.without_env("AGENTHOST_CONFIG").start().await;
    host.write("home/.config/agenthost/config.toml", CONFIG);
    signal(host.pid(), Signal::TERM);
    host.start_again().await;
    assert_config_is_read(&host).await;
}

#[tokio::test]
async fn a_broken_config_names_its_file_its_line_and_the_fault_and_starts_nothing() {
    let sandbox = Sandbox::new();
    for (text, line, fault) in [
        ("[limts]", 1, "limts"),
        ("[limits]\nterminals = 1\nterminal = 2", 3, "unknown field `terminal`"),
        ("[limits]\nterminals = -1", 2, "-1"),
        ("[limits]\nterminals = 1\nterminals = 2", 3, "duplicate"),
        ("\u{feff}\r\n[agents.a]\r\ncommand = 'a'\r\ncomand = 'b'\r\n", 4, "comand"),
        ("[agents.a]\ncommand = 'unclosed", 2, "unclosed"),
        ("[agents.a]\ncommand = 'a'\nlaunch_timeout = 'soon'", 3, "soon"),
        ("[agents.echo]\nready.when.screen = '('", 2, "unclosed group"),
        ("\n[agents.'a b']\ncommand = 'a'", 2, "letters"),
        ("\n\n[agents.a]\nlaunch_timeout = '1s'", 3, "needs a `command`"),
        ("\n[definitions.plain]\nagent = 'echo'", 2, "custom:plain"),
        ("\n[definitions.'custom:x']\nagent = 'nobody'", 2, "not a known agent"),
        ("[definitions.'custom:x']\nagent = 'echo'\nenv = { 'A=' = 'b' }", 3, "A="),
        ("[definitions.'custom:x']\nagent = 'echo'\ncommand = ''", 1, "`command`"),
    ] {
        let path = sandbox.write("config.toml", text);
        let ran = sandbox.run(&["serve"]).await;
        assert!(ran.code.is_some_and(|code| code != 0), "{ran:?}");
        for part in [path.to_str().unwrap(), &format!("line {line}"), fault] {
            assert_contains(&ran.stderr, part);
        }
        assert!(!sandbox.socket().exists());
    }
}

#[tokio::test]
async fn a_config_that_is_not_utf_8_says_so() {
    let sandbox = Sandbox::new();
    sandbox.write("config.toml", b"\xff\xfe[\0");
    assert_contains(&sandbox.run(&["serve"]).await.stderr, "UTF-8");
}
