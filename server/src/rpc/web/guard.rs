//! Which pages may call the host from a browser, and by which names they may reach it.

use std::net::IpAddr;
use std::str::FromStr;

use http::uri::Authority;
use http::{HeaderMap, HeaderValue, Request, Version, header};

const REQUEST_HEADERS: &str = "authorization, content-type, grpc-timeout, x-grpc-web, x-user-agent";
const RESPONSE_HEADERS: &str =
    "grpc-status, grpc-message, grpc-status-details-bin, agenthost-cursor, agenthost-synced, agenthost-missing-hosts";

/// A page's origin, spelled as a browser sends it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Origin(String);

impl AsRef<str> for Origin {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl FromStr for Origin {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FIX: &str = "give one exact origin, such as http://localhost:5173 or app://main, with no path or `*`";
        let text = text.to_ascii_lowercase();
        let (scheme, rest) = text.split_once("://").filter(|(scheme, _)| is_name(scheme)).ok_or(FIX)?;
        let authority = parse_authority(rest.strip_suffix('/').unwrap_or(rest)).ok_or(FIX)?;
        Ok(Self(match (scheme, authority.port_u16()) {
            ("http", Some(80)) | ("https", Some(443)) | (_, None) => format!("{scheme}://{}", authority.host()),
            (_, Some(port)) => format!("{scheme}://{}:{port}", authority.host()),
        }))
    }
}

/// A DNS name of this machine.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HostName(String);

impl AsRef<str> for HostName {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl FromStr for HostName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FIX: &str = "give one exact name, such as build-box.example, with no scheme, port or `*`";
        if is_name(text) { Ok(Self(text.to_ascii_lowercase())) } else { Err(FIX) }
    }
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
}

fn is_address(host: &str) -> bool {
    host.trim_start_matches('[').trim_end_matches(']').parse::<IpAddr>().is_ok()
}

/// Only `host` or `host:port`.
fn parse_authority(text: &str) -> Option<Authority> {
    let authority: Authority = text.parse().ok()?;
    let host = authority.host();
    let whole = authority.port().map_or_else(|| host.to_owned(), |port| format!("{host}:{port}"));
    (whole == text && (is_name(host) || is_address(host))).then_some(authority)
}

/// No page can make such a call, since a browser adds `Origin` to every POST. So it may use any name for the host.
pub fn is_plain_grpc<B>(request: &Request<B>) -> bool {
    let content_type = request.headers().get(header::CONTENT_TYPE).map_or(&[][..], HeaderValue::as_bytes);
    request.version() == Version::HTTP_2
        && request.method() == http::Method::POST
        && !request.headers().contains_key(header::ORIGIN)
        && content_type.starts_with(b"application/grpc")
        && !content_type.starts_with(b"application/grpc-web")
}

/// By default: only the host's own page, reached by an IP address or as `localhost`.
#[derive(Debug, Clone, Default)]
pub struct Guard {
    pub origins: Vec<Origin>,
    pub host_names: Vec<HostName>,
}

impl Guard {
    /// Returns the other origin that may read the response, if the request came from one.
    pub(super) fn check<B>(&self, request: &Request<B>) -> Result<Option<HeaderValue>, &'static str> {
        let host_header = request.headers().get(header::HOST).and_then(|host| host.to_str().ok());
        let named = request.uri().authority().map(Authority::as_str).or(host_header);
        let authority = named.and_then(parse_authority).filter(|authority| self.answers_to(authority.host())).ok_or(
            "The host does not answer browsers under this name. Use its IP address, or pass `agenthost serve` the \
             name with --allow-host.",
        )?;

        let Some(header) = request.headers().get(header::ORIGIN) else { return Ok(None) };
        let origin = header.to_str().unwrap_or_default();
        if matches!(origin.split_once("://"), Some(("http" | "https", own)) if authority == *own) {
            Ok(None)
        } else if self.origins.iter().any(|allowed| allowed.0 == origin) {
            Ok(Some(header.clone()))
        } else {
            Err("This page's origin may not call the host. Pass `agenthost serve` the origin with --allow-origin.")
        }
    }

    /// Anybody can point a DNS name at this machine, and a page under that name would count as the host's own.
    /// The port does not matter, so forwarded ones work.
    fn answers_to(&self, host: &str) -> bool {
        is_address(host)
            || host.eq_ignore_ascii_case("localhost")
            || self.host_names.iter().any(|name| name.0.eq_ignore_ascii_case(host))
    }
}

pub(super) fn grant(origin: Option<HeaderValue>, headers: &mut HeaderMap) {
    headers.append(header::VARY, HeaderValue::from_static("origin"));
    let Some(origin) = origin else { return };
    headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    for (name, value) in [
        (header::ACCESS_CONTROL_ALLOW_METHODS, "POST"),
        (header::ACCESS_CONTROL_ALLOW_HEADERS, REQUEST_HEADERS),
        (header::ACCESS_CONTROL_EXPOSE_HEADERS, RESPONSE_HEADERS),
        // Or each key that is typed would wait for a preflight.
        (header::ACCESS_CONTROL_MAX_AGE, "7200"),
    ] {
        headers.insert(name, HeaderValue::from_static(value));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `None` for a refusal, else whether another origin got a grant.
    fn verdict(host: &str, origin: Option<&str>) -> Option<bool> {
        let guard =
            Guard { origins: vec!["app://main".parse().unwrap()], host_names: vec!["Box.example".parse().unwrap()] };
        let mut request = Request::post("/").header(header::HOST, host);
        if let Some(origin) = origin {
            request = request.header(header::ORIGIN, origin);
        }
        guard.check(&request.body(()).unwrap()).ok().map(|grant| grant.is_some())
    }

    #[test]
    fn only_addresses_localhost_and_listed_names_are_answered() {
        for host in ["127.0.0.1:7447", "[::1]:7447", "LOCALHOST", "localhost:1", "box.example:443"] {
            assert_eq!(verdict(host, None), Some(false), "{host}");
        }
        for host in ["", "other.example", "localhost.example", "127.0.0.1.example", "a.box.example", "a@localhost"] {
            assert_eq!(verdict(host, None), None, "{host}");
            assert_eq!(verdict(host, Some(&format!("http://{host}"))), None, "{host}");
            assert_eq!(verdict(host, Some("app://main")), None, "{host}");
        }
    }

    #[test]
    fn only_the_hosts_own_origin_and_listed_ones_pass() {
        assert_eq!(verdict("localhost:7447", Some("http://localhost:7447")), Some(false));
        assert_eq!(verdict("localhost:7447", Some("app://main")), Some(true));
        for origin in ["", "null", "http://localhost:7448", "http://localhost", "app://main.example", "http://main"] {
            assert_eq!(verdict("localhost:7447", Some(origin)), None, "{origin}");
        }
    }

    #[test]
    fn an_origin_is_respelled_as_a_browser_sends_it() {
        for (given, sent) in [
            ("HTTP://Localhost:5173/", "http://localhost:5173"),
            ("https://app.example:443", "https://app.example"),
            ("http://[::1]:80", "http://[::1]"),
        ] {
            assert_eq!(given.parse(), Ok(Origin(sent.into())));
        }
    }

    #[test]
    fn what_is_no_single_origin_or_name_is_refused() {
        for text in ["*", "null", "file://", "localhost:5173", "https://*.example", "http://a/b", "http://a:99999"] {
            assert!(text.parse::<Origin>().is_err(), "{text}");
        }
        for text in ["", "*", "box:80", "http://box"] {
            assert!(text.parse::<HostName>().is_err(), "{text}");
        }
    }
}
