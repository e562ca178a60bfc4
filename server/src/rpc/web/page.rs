//! The dashboard's files. A compressed build is committed, so that building the host needs no Node.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agenthost_core::{Reason, Result};
use agenthost_sys::files::belongs_to_user_or_root;
use agenthost_sys::slow;
use axum::body::Bytes;
use axum::response::{IntoResponse, Response};
use http::StatusCode;

use super::text;
use crate::quota::{Quota, Share};

const INDEX: &str = "index.html";
/// Each is held in memory until its client has read it. Strangers alone cannot use them up.
const FILES_IN_FLIGHT: usize = 2 * crate::rpc::strangers::SLOTS;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; \
    trusted-types shared-streams";

macro_rules! built_in {
    ($($name:literal),*) => {
        [$(($name, include_bytes!(concat!("../../../dashboard/", $name, ".gz")))),*]
    };
}

/// `client/web/build` writes them.
const BUILT_IN: [(&str, &[u8]); 6] =
    built_in!("index.html", "page.js", "page.css", "streams.js", "icon.svg", "licenses.txt");

#[derive(Clone)]
pub struct Page {
    /// Served in place of the built-in page. It is read at each request, so that a new build needs no restart.
    folder: Option<Arc<Path>>,
    in_flight: Arc<Quota>,
}

/// The connection may hold these bytes for longer than it holds the response.
struct InFlight {
    contents: Vec<u8>,
    _share: Share,
}

impl AsRef<[u8]> for InFlight {
    fn as_ref(&self) -> &[u8] {
        &self.contents
    }
}

impl Page {
    pub fn new(folder: Option<PathBuf>) -> Self {
        Self { folder: folder.map(Into::into), in_flight: Arc::new(Quota::new("", "", FILES_IN_FLIGHT)) }
    }

    /// Fails if the chosen folder has no page to serve. It blocks.
    pub(super) fn check(&self) -> Result<()> {
        // The page gets the token. A checkout under /tmp may be long gone, and its path another user's by now.
        match &self.folder {
            Some(folder) if !belongs_to_user_or_root(&folder.join(INDEX)).unwrap_or(false) => {
                Err(Reason::DashboardNotBuilt.because(format!(
                    "There is no {INDEX} of yours or root's in {folder:?}. Run `client/web/build`, or start the host \
                     without --dashboard-dir and AGENTHOST_DASHBOARD_DIR to get the built-in page."
                )))
            }
            _ => Ok(()),
        }
    }

    pub(super) async fn serve(self, path: String) -> Response {
        let Some(folder) = self.folder.clone() else { return built_in(&path).unwrap_or_else(no_such_page) };
        let Ok(share) = self.in_flight.take() else {
            return text(StatusCode::SERVICE_UNAVAILABLE, "Too many of the page's files are being sent. Try again.");
        };
        slow::blocking(move || self.read(&folder, &path, share)).await
    }

    fn read(&self, folder: &Path, path: &str, share: Share) -> Response {
        // No token is needed here, so the answer names no path.
        if self.check().is_err() {
            return text(StatusCode::NOT_FOUND, "The dashboard is not built. `agenthost dashboard` says how to.");
        }
        let file = file_of(path).and_then(|(name, kind)| Some((fs::read(folder.join(name)).ok()?, kind)));
        let Some((contents, content_type)) = file else { return no_such_page() };
        (headers(content_type), Bytes::from_owner(InFlight { contents, _share: share })).into_response()
    }
}

/// As it is stored, since every browser takes gzip.
fn built_in(path: &str) -> Option<Response> {
    let (name, content_type) = file_of(path)?;
    let (_, gzip) = BUILT_IN.into_iter().find(|(known, _)| *known == name)?;
    Some((headers(content_type), [("content-encoding", "gzip")], gzip).into_response())
}

fn no_such_page() -> Response {
    text(StatusCode::NOT_FOUND, "There is no such page.")
}

fn headers(content_type: &'static str) -> [(&'static str, &'static str); 6] {
    [
        ("content-type", content_type),
        ("cache-control", "no-store"),
        ("content-security-policy", POLICY),
        ("referrer-policy", "same-origin"),
        ("cross-origin-opener-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
    ]
}

/// The file that a URL's path names, and its type. Only what a build makes is served.
fn file_of(path: &str) -> Option<(&str, &'static str)> {
    let name = path.strip_prefix('/')?;
    if name.is_empty() {
        return Some((INDEX, "text/html; charset=utf-8"));
    }
    let (stem, extension) = name.strip_prefix("assets/").unwrap_or(name).split_once('.')?;
    let content_type = match extension {
        "js" => "text/javascript; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "svg" => "image/svg+xml",
        "txt" => "text/plain; charset=utf-8",
        _ => return None,
    };
    stem.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)).then_some((name, content_type))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_path_names_a_file_outside_the_build() {
        assert_eq!(file_of("/assets/index-B_2.js").unwrap().0, "assets/index-B_2.js");
        for path in ["", "/../a.js", "/assets/../../a.js", "//tmp/a.js", "/assets//a.js", "/%2e%2e/a.js", "/token"] {
            assert_eq!(file_of(path), None, "{path}");
        }
    }

    #[tokio::test]
    async fn files_that_nobody_reads_are_bounded_until_their_bytes_are_let_go() {
        use http_body_util::BodyExt;
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(INDEX), "the page").unwrap();
        let page = Page::new(Some(folder.path().into()));
        let mut unsent = Vec::new();
        for _ in 0..FILES_IN_FLIGHT {
            unsent.push(page.clone().serve("/".into()).await.into_body().frame().await.unwrap().unwrap());
        }
        assert_eq!(page.clone().serve("/".into()).await.status(), StatusCode::SERVICE_UNAVAILABLE);
        unsent.pop();
        assert_eq!(page.serve("/".into()).await.status(), StatusCode::OK);
    }

    #[test]
    fn every_committed_file_is_built_in() {
        for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/dashboard")).unwrap() {
            let name = entry.unwrap().file_name().into_string().unwrap();
            let Some(name) = name.strip_suffix(".gz") else { continue };
            assert!(built_in(&format!("/{}", name.replace(INDEX, ""))).is_some(), "{name}");
        }
    }
}
