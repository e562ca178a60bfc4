//! The text of a systemd unit and of a launchd job.

use std::path::Path;

pub const LABEL: &str = "agenthost";
/// Tells our file from a person's own.
pub const MARK: &str = "Written by `agenthost service install` for";

/// What the service runs.
pub struct Service {
    /// See [`comment`].
    pub comment: String,
    pub program: String,
    /// The options that name the host, for any command.
    pub place: Vec<String>,
    pub serve_options: Vec<String>,
    pub environment: Vec<(&'static str, String)>,
}

/// Says which host the file is for, in a form that no path can break out of. An XML comment may not hold "--".
pub fn comment(socket: &Path) -> String {
    let socket = socket.as_os_str().as_encoded_bytes().escape_ascii().to_string();
    format!("{MARK} \"{}\".", socket.replace("--", r"-\x2d"))
}

impl Service {
    pub fn unit(&self) -> String {
        // systemd expands variables in arguments, and not in the program's path or in `Environment`.
        let argument = |word: &String| format!(" {}", quoted(&word.replace('$', "$$")));
        let place: String = self.place.iter().map(argument).collect();
        let options: String = self.serve_options.iter().map(argument).collect();
        let variable = |(name, value): &(_, String)| format!("Environment={}\n", quoted(&format!("{name}={value}")));
        let environment: String = self.environment.iter().map(variable).collect();
        let (comment, program) = (&self.comment, quoted(&self.program));
        format!(
            "# {comment}
# It is replaced by the next install. Put your own settings in `systemctl --user edit {LABEL}`.

[Unit]
Description=agenthost

[Service]
ExecStart={program} serve{place}{options}
ExecReload={program} restart{place}
{environment}Restart=on-failure
RestartSec=1
# The agents are in this unit too. They outlive the host, and one that runs out of memory must not stop it.
KillMode=process
OOMPolicy=continue

[Install]
WantedBy=default.target
"
        )
    }

    pub fn job(&self, log: &str) -> String {
        let (start, end) = ([self.program.clone(), "serve".into()], ["--log-file".to_owned(), log.to_owned()]);
        let words = [&start[..], &self.place, &self.serve_options, &end].concat();
        let words: String = words.iter().map(|word| format!("    <string>{}</string>\n", escaped(word))).collect();
        let variable =
            |(name, value): &(_, String)| format!("    <key>{name}</key><string>{}</string>\n", escaped(value));
        let environment: String = self.environment.iter().map(variable).collect();
        let (comment, log) = (&self.comment, escaped(log));
        format!(
            r#"<?xml version="1.0" encoding="UTF-8"?>
<!-- {comment} -->
<plist version="1.0">
<dict>
  <key>Label</key><string>{LABEL}</string>
  <key>ProgramArguments</key>
  <array>
{words}  </array>
  <key>EnvironmentVariables</key>
  <dict>
{environment}  </dict>
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <key>ThrottleInterval</key><integer>1</integer>
  <!-- The agents outlive the host. -->
  <key>AbandonProcessGroup</key><true/>
  <!-- Otherwise launchd throttles the CPU and the disk for the host and every agent. -->
  <key>ProcessType</key><string>Interactive</string>
  <key>StandardErrorPath</key><string>{log}</string>
</dict>
</plist>
"#
        )
    }
}

fn quoted(word: &str) -> String {
    format!("\"{}\"", word.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%"))
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
