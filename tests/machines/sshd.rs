//! A real sshd on loopback, with scratch keys, whose logins land in a sandbox.

use std::{
    fs,
    net::TcpListener,
    os::{fd::OwnedFd, unix::fs::symlink},
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
};

use agenthost_client::Client;

use crate::support::{BIN, Sandbox, Signal, program, signal};

pub const URL: &str = "ssh://box";
const SSHD: &str = "/usr/sbin/sshd";

/// Two machines. On `near`, `ssh box` logs in to `far`, which has agenthost only in `~/.cargo/bin`.
pub struct Machines {
    pub near: Sandbox,
    pub far: Sandbox,
    pub port: u16,
    is_closing: Arc<AtomicBool>,
    listener: Option<JoinHandle<()>>,
}

impl Machines {
    pub fn new() -> Self {
        assert!(fs::exists(SSHD).unwrap(), "the tests need {SSHD}: run `.ci/tools ssh`");
        let (near, far) = (Sandbox::new(), Sandbox::new());
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        far.write("authorized_keys", make_key(&near, "key"));
        near.write("known_hosts", format!("box {}", make_key(&far, "host_key")));
        fs::create_dir_all(far.path("home/.cargo/bin")).unwrap();
        symlink(BIN, far.path("home/.cargo/bin/agenthost")).unwrap();
        configure_ssh(&near, port);
        configure_sshd(&far);

        // Each connection gets an sshd of its own, as under inetd, so the port is never up for grabs.
        let mut sshd = far.command(SSHD);
        sshd.args(["-i", "-f"]).arg(far.path("sshd_config")).arg("-E").arg(far.path("sshd.log"));
        let is_closing = Arc::new(AtomicBool::new(false));
        let must_end = is_closing.clone();
        let listener = thread::spawn(move || {
            for stream in listener.incoming().take_while(|_| !must_end.load(Ordering::SeqCst)) {
                let stream = OwnedFd::from(stream.unwrap());
                let mut child = sshd.stdin(stream.try_clone().unwrap()).stdout(stream).spawn().unwrap();
                sshd.stdin(std::process::Stdio::null()).stdout(std::process::Stdio::null());
                thread::spawn(move || child.wait());
            }
        });
        Self { near, far, port, is_closing, listener: Some(listener) }
    }

    /// The `ssh` of `near`, which reads only the scratch config.
    pub fn ssh(&self) -> PathBuf {
        self.near.path("bin/ssh")
    }

    pub fn client(&self) -> Client {
        Client::ssh_with(self.ssh(), URL).unwrap()
    }

    /// The pids of the `ssh` processes of `near`.
    pub fn connections(&self) -> Vec<i32> {
        let is_ssh = |(_, command): &(i32, String)| command.contains("BatchMode");
        self.near.processes().into_iter().filter(is_ssh).map(|(pid, _)| pid).collect()
    }

    /// How many times `ssh` has been run.
    pub fn attempts(&self) -> usize {
        fs::read_to_string(self.near.path("attempts")).unwrap_or_default().len()
    }

    pub fn cut(&self) {
        self.connections().into_iter().for_each(|pid| signal(pid, Signal::KILL));
    }
}

impl Drop for Machines {
    fn drop(&mut self) {
        self.is_closing.store(true, Ordering::SeqCst);
        std::net::TcpStream::connect(("127.0.0.1", self.port)).ok();
        self.listener.take().map(JoinHandle::join);
        self.far.command(BIN).arg("stop").output().ok();
    }
}

/// Returns the public key.
pub fn make_key(machine: &Sandbox, name: &str) -> String {
    let mut keygen = machine.command(&program("ssh-keygen"));
    assert!(keygen.args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(machine.path(name)).status().unwrap().success());
    fs::read_to_string(machine.path(format!("{name}.pub"))).unwrap()
}

fn configure_ssh(near: &Sandbox, port: u16) {
    let root = near.path("").display().to_string();
    // Every name leads to loopback. The last five lines are a user's settings that a relay cannot live with.
    let config = format!(
        "HostName 127.0.0.1\nPort {port}\nHostKeyAlias box\nIdentityFile {root}key\nIdentitiesOnly yes\n\
         IdentityAgent none\nUserKnownHostsFile {root}known_hosts\nGlobalKnownHostsFile /dev/null\n\
         KexAlgorithms curve25519-sha256\nControlPath {root}master\n\
         RequestTTY force\nRemoteCommand tmux attach\nLogLevel QUIET\nControlMaster auto\nControlPersist yes\n"
    );
    near.write("ssh_config", config);
    let script = format!(
        "#!/bin/sh\nprintf . >>{root}attempts\nexec env TEST_SANDBOX={} {} -F {root}ssh_config \"$@\"\n",
        root.trim_end_matches('/'),
        program("ssh")
    );
    near.install("ssh", &script);
}

fn configure_sshd(far: &Sandbox) {
    let root = far.path("").display().to_string();
    let quote = |text: &std::ffi::OsStr| shlex::try_quote(text.to_str().unwrap()).unwrap().into_owned();
    let command = far.command("sh");
    let variables = command.get_envs().map(|(name, value)| format!("{}={}", name.display(), quote(value.unwrap())));
    let variables: Vec<_> = variables.collect();
    // It plays the login shell, with `~/.profile` as its start-up file.
    let shell = r#"sh -c 'cd; [ ! -f .profile ] || . ./.profile; eval "$0"' "$SSH_ORIGINAL_COMMAND""#;
    far.install("login", &format!("#!/bin/sh\nexec env -i {} {shell}\n", variables.join(" ")));
    let config = format!(
        "HostKey {root}host_key\nAuthorizedKeysFile {root}authorized_keys\nStrictModes no\nUsePAM no\nUseDNS no\n\
         PasswordAuthentication no\nKbdInteractiveAuthentication no\nPermitUserRC no\nSetEnv HOME={root}home\n\
         ForceCommand {root}bin/login\n"
    );
    far.write("sshd_config", config);
}
