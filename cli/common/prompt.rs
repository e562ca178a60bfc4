//! A prompt's text, from an argument or standard input.

use std::io::{self, IsTerminal, Read};

use anyhow::{Context, Result, ensure};

use super::output;

/// Bounds an endless input. The host's own limit on a prompt is lower.
const MAX_INPUT_BYTES: u64 = 64 << 20;

pub fn text(argument: Option<String>) -> Result<String> {
    let text = argument.filter(|text| text != "-").map_or_else(read_prompt, Ok)?;
    ensure!(!text.trim().is_empty(), "The prompt is empty. Give it as an argument or on standard input.");
    Ok(text)
}

/// Standard input, without a BOM and the last line's end.
fn read_prompt() -> Result<String> {
    if io::stdin().is_terminal() {
        output::note("Type the prompt, then press Ctrl-D on a line of its own.");
    }
    let mut input = Vec::new();
    let length = io::stdin().take(MAX_INPUT_BYTES + 1).read_to_end(&mut input).context("Cannot read the prompt")?;
    ensure!(length as u64 <= MAX_INPUT_BYTES, "The prompt is over 64 MiB. Put it in a file for the agent to read.");
    let text = String::from_utf8(input).ok().context("The prompt is not UTF-8. Convert it, as with iconv.")?;
    Ok(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).replace("\r\n", "\n"))
}
