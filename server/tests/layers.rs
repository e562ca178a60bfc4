//! Holds the server to the layers that `docs/architecture.md` draws.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

/// Each module, and those that it may import beside the leaves. Imports point only to earlier rows, so there is no circle.
const SERVER: &[(&str, &[&str])] = &[
    ("folders", &[]),
    ("typed_folder", &["folders"]),
    ("programs", &[]),
    ("notify", &["programs"]),
    ("worktrees", &["programs"]),
    ("keeper", &[]),
    ("terminal", &[]),
    ("catalog", &[]),
    ("store", &[]),
    ("children", &["keeper", "store"]),
    ("hooks", &["catalog", "store"]),
    ("drivers", &["catalog", "folders", "terminal"]),
    ("history", &["catalog", "folders", "terminal"]),
    ("config", &["catalog", "children", "history", "notify"]),
    (
        "host",
        &[
            "catalog",
            "children",
            "config",
            "drivers",
            "folders",
            "history",
            "hooks",
            "keeper",
            "notify",
            "store",
            "terminal",
            "worktrees",
        ],
    ),
    ("access", &[]),
    ("rpc", &["access", "catalog", "drivers", "folders", "history", "hooks", "host", "terminal", "typed_folder"]),
    ("claims", &[]),
    ("installer", &["catalog", "config"]),
    ("setup", &["catalog", "config"]),
    ("shell_init", &["catalog", "config", "hooks"]),
    ("machines", &["claims"]),
    ("succession", &["config", "keeper", "store"]),
    ("listening", &["config", "rpc"]),
    ("upkeep", &["access", "claims", "hooks", "host", "rpc", "store"]),
    (
        "serve",
        &[
            "access",
            "children",
            "claims",
            "config",
            "hooks",
            "host",
            "keeper",
            "listening",
            "rpc",
            "store",
            "succession",
            "upkeep",
        ],
    ),
    ("front", &["access", "claims", "config", "host", "listening", "rpc", "serve"]),
    ("fuzzing", &["config", "hooks", "keeper", "rpc", "store", "terminal"]),
];
/// Small helpers that any module may import, and that import none.
const LEAVES: &[&str] =
    &["environment", "error", "health", "identity", "liveness", "metrics", "quota", "secrets", "time", "wire"];

/// The product's code under `folder`, by path, without tests and comments.
fn sources(folder: &str) -> BTreeMap<PathBuf, String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
    let (mut pending, mut found) = (vec![root.clone()], BTreeMap::new());
    while let Some(path) = pending.pop() {
        if path.file_stem().is_some_and(|name| name == "tests" || name == "documented") {
            continue;
        } else if path.is_dir() {
            pending.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = fs::read_to_string(&path).unwrap();
            let lines = text.lines().take_while(|line| *line != "mod tests {" && !line.starts_with("#[cfg(all(test"));
            let code: Vec<_> = lines.filter(|line| !line.trim_start().starts_with("//")).collect();
            found.insert(path.strip_prefix(&root).unwrap().to_owned(), code.join("\n"));
        }
    }
    assert!(!found.is_empty(), "there is no code in {folder}");
    found
}

fn module_of(path: &Path) -> String {
    path.iter().next().unwrap().to_string_lossy().trim_end_matches(".rs").to_owned()
}

/// The first name of each path that starts at the crate's root, be it by `crate::` or by enough `super::`.
fn imports(path: &Path, code: &str) -> BTreeSet<String> {
    let depth = path.iter().count() - usize::from(path.ends_with("mod.rs"));
    let root = Regex::new(&format!(r"\bcrate::|(?:super::){{{depth}}}")).unwrap();
    let mut names = BTreeSet::new();
    for start in root.find_iter(code) {
        let (mut nesting, mut name, mut is_first) = (0, String::new(), true);
        for sign in code[start.end()..].chars() {
            if sign.is_alphanumeric() || sign == '_' || sign == '*' {
                name.push(sign);
                continue;
            }
            if !name.is_empty() && std::mem::take(&mut is_first) {
                names.insert(name.clone());
            }
            name.clear();
            nesting += i32::from(sign == '{') - i32::from(sign == '}');
            is_first |= sign == ',' && nesting == 1;
            if nesting <= 0 {
                break;
            }
        }
    }
    names
}

#[test]
fn the_reader_of_imports_finds_every_spelling() {
    let code = "use crate::{a::{x, y}, b};\nuse super::super::c::z;\nuse super::near;\nfn f() { crate::d::g(e) }";
    assert_eq!(Vec::from_iter(imports(Path::new("m/file.rs"), code)), ["a", "b", "c", "d"]);
}

#[test]
fn imports_go_one_way() {
    for (index, (module, allowed)) in SERVER.iter().enumerate() {
        let is_earlier = |name: &&str| SERVER[..index].iter().any(|(earlier, _)| earlier == name);
        assert!(allowed.iter().all(is_earlier), "{module} may import a module that is not below it");
    }
    for (path, code) in sources("src").iter().filter(|(path, _)| !path.ends_with("lib.rs")) {
        let module = module_of(path);
        let allowed = match SERVER.iter().find(|(name, _)| *name == module) {
            _ if LEAVES.contains(&&*module) => Vec::new(),
            _ if module == "keeper" => vec!["health"],
            Some((_, allowed)) => [allowed, LEAVES].concat(),
            None => panic!("give the module {module} its place in this test and in docs/architecture.md"),
        };
        for name in imports(path, code) {
            assert!(name == module || allowed.contains(&&*name), "{} may not import {name}", path.display());
        }
    }
}

#[test]
fn the_modules_of_the_core_and_of_the_os_layer_form_no_circle() {
    for folder in ["core/src", "sys/src"] {
        let mut graph = BTreeMap::<String, BTreeSet<String>>::new();
        for (path, code) in sources(folder).iter().filter(|(path, _)| !path.ends_with("lib.rs")) {
            graph.entry(module_of(path)).or_default().extend(imports(path, code));
        }
        let is_bottom = |graph: &BTreeMap<String, BTreeSet<String>>, module: &String| {
            graph[module].iter().all(|name| name == module || !graph.contains_key(name))
        };
        while let Some(bottom) = graph.keys().find(|module| is_bottom(&graph, module)).cloned() {
            graph.remove(&bottom);
        }
        assert!(graph.is_empty(), "a circle in {folder} runs through some of {graph:?}");
    }
}

#[test]
fn each_kind_of_code_stays_in_its_room() {
    let rules: &[(&str, &[&str])] = &[
        (r"impl(<[^>]*>)? (\S+ for )?Host\b", &["host"]),
        (r"\bunsafe\b|target_os", &[]),
        // These go wrong on macOS, and `sys` has a function for each.
        (r"\.set_(read|write)_timeout\(|== (process::)?(boot_id|pid_scope)\(|/dev/fd", &[]),
        (r"spawn_blocking|block_in_place", &[]),
        // Use `agenthost_sys::vital`, which ends the host if the task or the thread panics.
        (r"tokio::(task::)?spawn|thread::(spawn|Builder)", &[]),
        (
            r"\bagenthost_proto\b",
            &[
                "access",
                "error",
                "front",
                "fuzzing",
                "history",
                "hooks",
                "host/bridges.rs",
                "host/history.rs",
                "host/reports.rs",
                "host/waiting_hooks.rs",
                "rpc",
                "typed_folder",
                "wire",
            ],
        ),
        (r"\bStateAccess\b", &["drivers", "host"]),
    ];
    for (path, code) in sources("src") {
        for (pattern, rooms) in rules {
            let is_allowed = rooms.iter().any(|room| *room == module_of(&path) || Path::new(room) == path);
            assert!(is_allowed || !Regex::new(pattern).unwrap().is_match(&code), "{} has {pattern}", path.display());
        }
        assert!(module_of(&path) != "keeper" || !code.contains("agenthost_core"), "the keeper knows no agent");
    }
}

#[test]
fn the_core_depends_on_nothing_that_does_io_and_the_os_layer_not_on_the_core() {
    let dependencies = |folder: &str| {
        let manifest = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder).join("Cargo.toml"));
        let manifest: toml::Table = toml::from_str(&manifest.unwrap()).unwrap();
        Vec::from_iter(manifest["dependencies"].as_table().unwrap().keys().cloned())
    };
    assert_eq!(
        dependencies("core"),
        ["hashlink", "serde", "serde_json", "shlex", "thiserror", "tree-sitter", "tree-sitter-bash"]
    );
    assert!(!dependencies("sys").iter().any(|name| name.starts_with("agenthost")));
}
