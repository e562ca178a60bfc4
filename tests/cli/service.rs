//! `agenthost service`, under a stand-in for each manager.

use std::{fs, net::TcpListener, path::PathBuf};

use serde_json::Value;

use crate::user::{BIN, Done, Running, User, eventually, run, text};

/// Each of these means something in a unit or in XML.
const AWKWARD: &str = r#"my "odd" $HOME %h \ <&> -- ż.toml"#;

struct Rig {
    user: User,
    manager: &'static str,
}

impl Rig {
    fn new(manager: &'static str) -> Self {
        let user = User::new();
        for name in ["systemctl", "launchctl"] {
            user.install_python(name, include_str!("manager.py"));
        }
        Self { user, manager }
    }

    fn service(&self, words: &[&str]) -> Done {
        self.user.run(&[&["service", "--manager", self.manager], words].concat())
    }

    fn file(&self) -> PathBuf {
        self.user.path(match self.manager {
            "systemd" => ".config/systemd/user/agenthost.service",
            _ => "Library/LaunchAgents/agenthost.plist",
        })
    }

    fn host_is_the_services(&self) -> bool {
        let started = fs::read_to_string(self.user.path("manager.pid")).unwrap_or_default();
        self.user.json(&["status"])["pid"].as_i64() == started.parse().ok()
    }

    /// The echo agent's pid, once it has been launched and is in the middle of a turn.
    fn busy_agent(&self) -> Value {
        self.user.run(&["ask", "echo", "echo:ask"]).fails(3, "waiting");
        self.user.echo()["pid"].take()
    }

    fn assert_goes_on(&self, pid: &Value) {
        let agent = self.user.echo();
        assert_eq!((&agent["pid"], text(&agent["state"])), (pid, "AGENT_STATE_WAITING".into()));
    }
}

#[test]
fn a_service_takes_over_and_hands_back_with_no_agent_ended() {
    for rig in ["systemd", "launchd"].map(Rig::new) {
        let user = &rig.user;
        user.write(AWKWARD, "[limits]\nkept_turns = 77\n");
        // SIGHUP is lost on this host, and SIGTERM would end its agent.
        let first = Running::start(user.program("nohup").args([BIN, "serve", "--config", AWKWARD]));
        eventually("the host answers", || user.run(&["status"]).code == Some(0));
        let agent = rig.busy_agent();

        for _ in 0..2 {
            rig.service(&["install"]).ok();
            assert!(rig.host_is_the_services());
            rig.assert_goes_on(&agent);
            assert_eq!(user.json(&["status"])["limits"]["kept_turns"], "77");
        }
        first.finish().ok();
        assert_eq!(rig.service(&["install", "--print"]).ok(), fs::read_to_string(rig.file()).unwrap());

        rig.service(&["uninstall"]).ok();
        assert!(!rig.host_is_the_services() && !rig.file().exists() && !user.path("manager.loaded").exists());
        rig.assert_goes_on(&agent);
        user.run(&["respond", "echo", "--approve"]).ok();
        assert_eq!(user.run(&["ask", "echo", "hello"]).ok(), "hello\n");
        rig.service(&["uninstall"]).fails(0, "No service is installed");
    }
}

#[test]
fn a_command_starts_a_stopped_service_and_no_host_beside_it() {
    for rig in ["systemd", "launchd"].map(Rig::new) {
        rig.service(&["install"]).ok();
        rig.user.run(&["stop"]).ok();
        assert_eq!(rig.user.run(&["ask", "echo", "hello"]).ok(), "hello\n");
        assert!(rig.host_is_the_services());

        rig.user.run(&["stop"]).ok();
        rig.user.write("manager.fail", if rig.manager == "systemd" { "is-enabled" } else { "kickstart" });
        assert_eq!(rig.user.run(&["ask", "echo", "hello"]).ok(), "hello\n");
        assert!(!rig.host_is_the_services());
    }
}

#[test]
fn a_service_whose_host_cannot_start_is_undone() {
    for rig in ["systemd", "launchd"].map(Rig::new) {
        let agent = rig.busy_agent();
        let taken = TcpListener::bind("127.0.0.1:0").unwrap();
        let install = ["install", "--", "--listen", &taken.local_addr().unwrap().to_string()];
        rig.service(&install).fails(1, "The service was not installed");
        assert!(!rig.file().exists() && !rig.host_is_the_services());
        rig.assert_goes_on(&agent);

        rig.service(&["install"]).ok();
        let working = fs::read_to_string(rig.file()).unwrap();
        rig.service(&install).fails(1, "The service was not installed");
        assert!(fs::read_to_string(rig.file()).unwrap() == working && rig.host_is_the_services());
        rig.assert_goes_on(&agent);
    }
}

#[test]
fn a_fault_that_can_be_seen_beforehand_leaves_the_host_alone() {
    let rig = Rig::new("systemd");
    let pid = rig.user.json(&["status", "--start"])["pid"].take();
    rig.user.write("broken.toml", "no_such_key = 1");
    rig.service(&["install", "--", "--config", "broken.toml"]).fails(1, "no_such_key");
    rig.service(&["install", "--", "--log-level=debug"]).fails(1, "takes no --log-level");
    rig.service(&["install", "--", "--config", "two\nlines"]).fails(1, "control character");
    for (verb, message) in [("show-environment", "needs a systemd"), ("enable", "The manager says no")] {
        rig.user.write("manager.fail", verb);
        rig.service(&["install"]).fails(1, message);
    }
    assert!(!rig.file().exists());
    assert_eq!(rig.user.json(&["status"])["pid"], pid);
}

#[test]
fn a_persons_own_unit_is_never_lost() {
    let rig = Rig::new("systemd");
    rig.user.write(".config/systemd/user/agenthost.service", "mine");
    rig.service(&["uninstall"]).fails(1, "was not written by this command");
    rig.service(&["install"]).ok();
    assert_eq!(fs::read_to_string(rig.file().with_added_extension("bak")).unwrap(), "mine");
}

#[test]
#[ignore = "needs systemd-analyze: run `.ci/run shells`"]
fn systemd_accepts_the_unit() {
    let user = User::new();
    let unit = user.run(&["service", "install", "--print", "--state-dir", "a b", "--", "--config", AWKWARD]).ok();
    let file = user.write("agenthost.service", unit);
    let checked = run(user.program("systemd-analyze").args(["verify", "--man=no"]).arg(file));
    assert!(checked.code == Some(0) && !checked.stderr.contains("agenthost"), "{checked:?}");
}
