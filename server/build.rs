//! Lists the data files of `agents/`, so that adding an agent touches no Rust.

use std::{env, error::Error, fs, path::PathBuf};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed=agents");
    let mut entries = Vec::new();
    for file in fs::read_dir("agents")? {
        if let Some(name) = file?.file_name().to_str().and_then(|name| name.strip_suffix(".toml")) {
            let path = format!("/agents/{name}.toml");
            entries.push(format!("({name:?}, include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), {path:?})))"));
        }
    }
    entries.sort();
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("agents.rs"), format!("&[{}]", entries.join(",")))?;
    Ok(())
}
