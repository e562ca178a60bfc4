//! Keeps the manual's tables of errors and limits equal to the code.

use std::collections::BTreeMap;

use agenthost_core::{Limits, Reason};

/// The first two cells of each row under `heading` whose first cell is code.
fn table(page: &str, heading: &str) -> BTreeMap<String, String> {
    let text = std::fs::read_to_string(format!("{}/../docs/{page}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let section = text.lines().skip_while(|line| *line != heading).skip(1).take_while(|line| !line.starts_with('#'));
    let row = |line: &str| {
        let mut cells = line.split('|').skip(1).map(|cell| cell.trim().replace(['`', ','], ""));
        (cells.next().unwrap(), cells.next().unwrap())
    };
    section.filter(|line| line.starts_with("| `")).map(row).collect()
}

/// serde lists every variant when it refuses a name.
fn every_reason() -> Vec<Reason> {
    let parse = |name: &str| serde_json::from_value::<Reason>(name.into());
    let refusal = parse("?").unwrap_err().to_string();
    refusal.split('`').skip(3).step_by(2).map(|name| parse(name).unwrap()).collect()
}

#[test]
fn the_api_page_has_every_error_reason_with_its_code() {
    let code = |reason: Reason| format!("{:?}", crate::error::status(reason.because("")).code()).to_uppercase();
    let actual: BTreeMap<_, _> = every_reason().into_iter().map(|reason| (reason.name(), code(reason))).collect();
    let mut documented = table("api.md", "## Errors");
    documented.values_mut().for_each(|code| *code = code.replace('_', ""));
    assert_same(&actual, &documented, "docs/api.md");
}

#[test]
fn the_configuration_page_has_every_limit_with_its_default() {
    let actual = Limits::default().by_key().into_iter().map(|(key, value)| (key, value.to_string())).collect();
    assert_same(&actual, &table("configuration.md", "### Limits"), "docs/configuration.md");
}

fn assert_same(actual: &BTreeMap<String, String>, documented: &BTreeMap<String, String>, page: &str) {
    let missing: Vec<_> = actual.iter().filter(|(key, value)| documented.get(*key) != Some(value)).collect();
    let stale: Vec<_> = documented.keys().filter(|key| !actual.contains_key(*key)).collect();
    assert!(!actual.is_empty() && missing.is_empty() && stale.is_empty(), "{page} lacks {missing:?} and has {stale:?}");
}
