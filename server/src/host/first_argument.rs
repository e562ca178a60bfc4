//! Whether a launch's command takes the conversation to resume by itself, as `$1`.

/// What the shell is in the middle of.
#[derive(Clone, Copy, PartialEq)]
enum Within {
    DoubleQuotes,
    Backticks,
    Parentheses,
    Braces,
    /// A function has a `$1` of its own.
    Function,
}

/// True if `/bin/sh` would expand its own `$1` in `command`. One in single quotes is another program's, such as awk's.
pub fn uses_first_argument(command: &str) -> bool {
    use Within::*;
    if !command.contains("$1") && !command.contains("${1") {
        return false;
    }
    let (mut open, mut rest, mut starts_word) = (Vec::new(), command, true);
    while let Some(sign) = rest.chars().next() {
        let before = &command[..command.len() - rest.len()];
        rest = &rest[sign.len_utf8()..];
        let is_first =
            rest.starts_with('1') || rest.strip_prefix("{1").is_some_and(|end| !end.starts_with(char::is_numeric));
        match (sign, open.last().copied()) {
            ('\\', _) => rest = rest.strip_prefix(|_| true).unwrap_or_default(),
            ('$', _) if is_first && !open.contains(&Function) => return true,
            ('$', _) if rest.starts_with('$') => rest = &rest[1..],
            ('$', _) if rest.starts_with('(') => {
                open.push(Parentheses);
                rest = &rest[1..];
            }
            ('"', Some(DoubleQuotes)) | ('`', Some(Backticks)) => drop(open.pop()),
            (')', Some(Parentheses)) | ('}', Some(Braces | Function)) => drop(open.pop()),
            ('`', _) => open.push(Backticks),
            (_, Some(DoubleQuotes)) => {}
            ('"', _) => open.push(DoubleQuotes),
            ('(', _) => open.push(Parentheses),
            ('{', _) => open.push(if before.trim_end().ends_with("()") { Function } else { Braces }),
            ('\'', _) => rest = rest.split_once('\'').map_or("", |(_, after)| after),
            ('#', _) if starts_word => rest = rest.trim_start_matches(|sign| sign != '\n'),
            _ => {}
        }
        starts_word = sign.is_whitespace() || sign == ';';
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_shells_own_first_argument_counts() {
        let own = [
            r#"agent --resume "$1""#,
            r#"agent --resume=${1}"#,
            r#"agent ${1:+--resume "$1"}"#,
            r#"echo "it's"; agent "'$1'""#,
            r#"agent "$(echo "$1" | awk '{print $2}')""#,
            r#"f() { echo "${HOME}" ${x}; }; agent a#b $1"#,
            "# isn't\nagent $1",
        ];
        let foreign = [
            "agent",
            r#"X=$(echo a b | awk '{print $1}'); agent"#,
            r#"agent --name "$(id | awk '{print $1}')""#,
            r#"agent --name "`id | awk '{print $1}'`""#,
            r#"awk "{print \$1}" file; agent ${10} $$1"#,
            r#"say() { echo ${x} "$1"; }; say hi; agent"#,
            "# takes $1\nagent",
        ];
        own.iter().for_each(|command| assert!(uses_first_argument(command), "{command}"));
        foreign.iter().for_each(|command| assert!(!uses_first_argument(command), "{command}"));
    }
}
