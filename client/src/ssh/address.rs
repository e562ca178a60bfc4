//! `ssh://[USER@]HOST[:PORT]`.

use std::{fmt, net::Ipv6Addr, num::NonZeroU16};

/// No part of it can be read as an option, or as syntax by the shell that runs a config's `ProxyCommand`.
#[derive(Debug, Clone)]
pub struct Address {
    user: Option<String>,
    pub host: String,
    port: Option<NonZeroU16>,
}

impl Address {
    pub fn parse(url: &str) -> Option<Self> {
        let rest = url.strip_prefix("ssh://")?;
        let rest = rest.strip_suffix('/').unwrap_or(rest);
        let (user, place) = rest.rsplit_once('@').map_or((None, rest), |(user, place)| (Some(user), place));
        let (host, port) = match place.strip_prefix('[') {
            Some(rest) => rest.split_once(']').filter(|(host, _)| host.parse::<Ipv6Addr>().is_ok())?,
            None => Some(place.split_at(place.find(':').unwrap_or(place.len()))).filter(|(host, _)| is_name(host))?,
        };
        let port = if port.is_empty() { None } else { Some(port.strip_prefix(':')?.parse().ok()?) };
        let is_user_sound = user.is_none_or(|user| user.split('@').all(is_name));
        is_user_sound.then(|| Self { user: user.map(Into::into), host: host.into(), port })
    }

    /// The last of ssh's arguments before the command.
    pub fn arguments(&self) -> Vec<String> {
        let user = self.user.iter().flat_map(|user| ["-l".into(), user.clone()]);
        let port = self.port.iter().flat_map(|port| ["-p".into(), port.to_string()]);
        user.chain(port).chain(["--".into(), self.host.clone()]).collect()
    }
}

/// The command that a person would type to log in there.
impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let port = self.port.map(|port| format!("-p {port} ")).unwrap_or_default();
        let user = self.user.as_ref().map(|user| format!("{user}@")).unwrap_or_default();
        write!(out, "ssh {port}{user}{}", self.host)
    }
}

fn is_name(text: &str) -> bool {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-+".contains(&byte));
    is_plain && (1..=255).contains(&text.len()) && !text.starts_with('-')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_part_becomes_an_argument_of_its_own() {
        for (url, arguments) in [
            ("ssh://box", "-- box"),
            ("ssh://box/", "-- box"),
            ("ssh://me@build-1.lan:2222", "-l me -p 2222 -- build-1.lan"),
            ("ssh://me@corp@[::1]:22", "-l me@corp -p 22 -- ::1"),
        ] {
            assert_eq!(Address::parse(url).unwrap().arguments().join(" "), arguments);
        }
    }

    #[test]
    fn what_could_act_as_an_option_or_as_shell_syntax_is_refused() {
        let names = ["", "-V", "-oProxyCommand=x", "a b", "a;b", "$(a)", "`a`", "a'b", "a\nb", "%h", "a/b"];
        let urls = names.iter().flat_map(|name| [format!("ssh://{name}"), format!("ssh://{name}@box")]);
        let others = ["box:", "box:0", "box:65536", "box:-1", "me:secret@box", "[-V]", "[::1]x", "::1"];
        for url in urls.chain(others.map(|rest| format!("ssh://{rest}"))) {
            assert!(Address::parse(&url).is_none(), "{url}");
        }
    }
}
