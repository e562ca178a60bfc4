//! Bounds on text, so that every event fits into one message to the host.

/// The start of `text` that takes at most `max` bytes as a JSON string.
pub fn start(text: &str, max: usize) -> &str {
    let mut taken = 0;
    let is_over = |(_, char): &(usize, char)| {
        taken += escaped_len(*char);
        taken > max
    };
    text.char_indices().find(is_over).map_or(text, |(at, _)| &text[..at])
}

/// The same, marked where it is cut.
pub fn clip(text: &str, max: usize) -> String {
    let kept = start(text, max);
    if kept.len() < text.len() { format!("{kept}…") } else { kept.into() }
}

/// What it takes as a JSON string.
pub fn size(text: &str) -> usize {
    text.chars().map(escaped_len).sum()
}

fn escaped_len(char: char) -> usize {
    match char {
        '"' | '\\' | '\n' | '\r' | '\t' => 2,
        ..' ' => 6,
        _ => char.len_utf8(),
    }
}
