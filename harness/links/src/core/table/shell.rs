//! How a command that is written as a string is given to `sh`.

/// Commands that the shell runs itself, and `setsid`, which would fork and return if it led a
/// process group.
const NOT_FOR_EXEC: &str = ". alias bg break cd command continue echo eval exec exit export false fg getopts hash jobs \
    kill let local printf pwd read readonly return set setsid shift source test time times trap true type ulimit umask \
    unalias unset wait";

/// A line that only starts one program gets an `exec`, as some shells add by themselves. Under the
/// others, the job's first process would be a shell that dies of SIGTERM at once, and a program
/// that drains slowly would be its leak.
pub(super) fn script(line: &str) -> String {
    let start = word_starts(line.trim_end())
        .and_then(|starts| starts.into_iter().find(|at| !assigns(&line[*at..])));
    match start.map(|at| line.split_at(at)) {
        Some((assignments, rest)) if starts_with_program(rest) => {
            format!("{assignments}exec {rest}")
        }
        _ => line.to_owned(),
    }
}

/// `None` if the line may be more than one simple command.
fn word_starts(line: &str) -> Option<Vec<usize>> {
    let mut starts = Vec::new();
    let mut quote = None;
    let mut previous = ' ';
    let mut characters = line
        .char_indices()
        .skip_while(|(_, c)| c.is_ascii_whitespace());
    while let Some((at, c)) = characters.next() {
        if quote.is_none() && previous.is_ascii_whitespace() && !c.is_ascii_whitespace() {
            starts.push(at);
        }
        match (quote, c) {
            (Some(open), _) if c == open => quote = None,
            (Some('\''), _) => {}
            (_, '\\') => _ = characters.next(),
            (_, '`') => return None,
            (_, '(') if previous == '$' => return None,
            // It may hold spaces, which do not end the word.
            (None, '{') if previous == '$' => _ = characters.find(|(_, c)| *c == '}'),
            (None, '\'' | '"') => quote = Some(c),
            (None, '&') if matches!(previous, '<' | '>') => {}
            (None, ';' | '&' | '|' | '(' | ')' | '#' | '\n') => return None,
            _ => {}
        }
        previous = c;
    }
    quote.is_none().then_some(starts)
}

fn assigns(rest: &str) -> bool {
    let is_name = |name: &str| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    rest.split_once('=').is_some_and(|(name, _)| is_name(name))
}

fn starts_with_program(rest: &str) -> bool {
    let word = rest.split_ascii_whitespace().next().unwrap_or_default();
    let is_name = word
        .chars()
        .all(|c| c.is_alphanumeric() || "._+-".contains(c));
    let is_path = word.contains('/') && !word.contains(['<', '>', '=']);
    (is_name || is_path)
        && !word.starts_with('-')
        && !NOT_FOR_EXEC.split(' ').any(|other| other == word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_that_only_starts_one_program_gets_an_exec() {
        assert_eq!(script("pay 'a; b' 2>&1"), "exec pay 'a; b' 2>&1");
        assert_eq!(
            script("A=${B:-a b} ./bin/pay"),
            "A=${B:-a b} exec ./bin/pay"
        );
        for line in [
            "pay; log",
            "cd /shop",
            "pay $(date)",
            "-x",
            ">log/a pay",
            "A=1",
            "pay 'a",
        ] {
            assert_eq!(script(line), line);
        }
    }
}
