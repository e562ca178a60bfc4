//! Turns a folder as a person types it, such as ` ~/code/app/`, into the one path that names it on this machine.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use agenthost_core::{Error, Reason, Result, no_nul, quoted};
use agenthost_proto::v1::ResolveFolderResponse;

use crate::folders;

/// The longest path that Linux takes.
const MAX_BYTES: usize = 4096;
const MAX_FOLDERS: usize = 1000;
/// So that a folder of a million files is answered quickly too.
const MAX_ENTRIES: usize = 20_000;

pub async fn resolve(typed: &str, home: &Path) -> Result<ResolveFolderResponse> {
    no_nul("path", typed)?;
    if typed.len() > MAX_BYTES {
        return Err(Error::invalid(format!("`path` is over {MAX_BYTES} bytes. Give a shorter one.")));
    }
    let path = expand(typed, home);
    folders::look(&path.clone(), None, move || inspect(&path)).await?
}

fn expand(typed: &str, home: &Path) -> PathBuf {
    let typed = typed.trim_matches(|sign: char| sign.is_whitespace() || sign == '\u{feff}');
    let in_home = typed.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/'));
    home.join(in_home.map_or(typed, |rest| rest.trim_start_matches('/'))).components().collect()
}

fn inspect(given: &Path) -> Result<ResolveFolderResponse> {
    let refuse = |why: &str| Reason::BadCwd.because(format!("{} {why}", quoted(&given.to_string_lossy())));
    let explain = |error: std::io::Error| match error.kind() {
        ErrorKind::NotFound => refuse("does not exist on the host. Create it, or choose another folder."),
        ErrorKind::NotADirectory => refuse("is not a folder. Choose a folder."),
        _ => refuse(&format!("cannot be opened: {error}. Choose another folder.")),
    };
    let path = given.canonicalize().map_err(explain)?;
    let entries = path.read_dir().map_err(explain)?.take(MAX_ENTRIES).flatten();
    // A link is not followed, since it may lead to a file system that hangs.
    let inner = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    let mut folders: Vec<_> = inner.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    folders.retain(|name| !name.starts_with('.'));
    folders.sort();
    folders.truncate(MAX_FOLDERS);
    Ok(ResolveFolderResponse {
        in_repository: path.ancestors().any(|folder| folder.join(".git").exists()),
        path: path.to_str().ok_or_else(|| refuse("leads to a path that is not UTF-8. Choose another folder."))?.into(),
        folders,
    })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[tokio::test]
    async fn every_spelling_of_a_folder_gives_the_same_path() {
        let root = tempfile::tempdir().unwrap();
        let home = root.path().canonicalize().unwrap();
        for folder in ["code/app/.git", "code/app/src", "code/app/docs"] {
            fs::create_dir_all(home.join(folder)).unwrap();
        }
        std::os::unix::fs::symlink(home.join("code/app"), home.join("link")).unwrap();
        let path = home.join("code/app").display().to_string();
        let expected = ResolveFolderResponse { path, in_repository: true, folders: vec!["docs".into(), "src".into()] };
        let padded = format!("\u{feff} {}/\r\n", expected.path);
        for typed in ["~/code/app", "code/app", "./code//app/", "~//code/app/src/..", "link", &padded] {
            assert_eq!(resolve(typed, &home).await.unwrap(), expected, "{typed:?}");
        }
        for typed in ["", "~", " ~/ "] {
            assert_eq!(resolve(typed, &home).await.unwrap().path, home.to_str().unwrap(), "{typed:?}");
        }
    }

    #[tokio::test]
    async fn what_is_no_folder_is_refused_with_the_cause() {
        let home = tempfile::tempdir().unwrap();
        fs::write(home.path().join("file"), "").unwrap();
        let long = "a".repeat(MAX_BYTES + 1);
        for (typed, cause) in [
            ("~/gone", "does not exist"),
            ("~other", "~other"),
            ("file", "not a folder"),
            (&long, "4096"),
            ("\0", "NUL"),
        ] {
            let message = resolve(typed, home.path()).await.unwrap_err().message;
            assert!(message.contains(cause), "{message}");
        }
    }
}
