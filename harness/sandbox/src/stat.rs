//! The lines in a thread's `/proc` files `stat` and `syscall`. The clock reads them for every
//! thread at every jump, so they are parsed in place, and only the fields that are asked for.

/// The number and the arguments of the call that a thread is in.
pub(crate) fn parse_system_call(line: &str) -> Option<(libc::c_long, [u64; 6])> {
    let mut words = line.split_ascii_whitespace();
    let number = words.next()?.parse().ok()?;
    let mut next = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
    Some((number, std::array::from_fn(|_| next().unwrap_or(0))))
}

pub(crate) struct Stat<'a> {
    pub name: &'a str,
    pub state: &'a str,
    rest: &'a str,
}

impl<'a> Stat<'a> {
    pub fn parse(line: &'a str) -> Option<Stat<'a>> {
        let (name, rest) = line.split_once('(')?.1.rsplit_once(')')?;
        Some(Stat {
            name,
            state: rest.get(1..2)?,
            rest,
        })
    }

    pub fn is_asleep(&self) -> bool {
        matches!(self.state, "S" | "T" | "t" | "Z")
    }

    /// A process whose first thread has ended shows as a zombie, though its other threads run on.
    pub fn lives(&self) -> bool {
        !matches!(self.state, "Z" | "X") || self.threads().is_some_and(|threads| threads > 1)
    }

    pub fn parent(&self) -> Option<i32> {
        self.field(4)
    }

    pub fn group(&self) -> Option<i32> {
        self.field(5)
    }

    pub fn threads(&self) -> Option<usize> {
        self.field(20)
    }

    pub fn handles(&self, signal: i32) -> Option<bool> {
        Some(self.field::<u64>(34)? >> (signal - 1) & 1 == 1)
    }

    /// Numbered as in proc_pid_stat(5).
    fn field<T: std::str::FromStr>(&self, number: usize) -> Option<T> {
        let mut fields = self.rest.split_ascii_whitespace();
        fields.nth(number - 3)?.parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_hold_brackets_and_spaces() {
        let stat = Stat::parse("7 (a) Z (b) S 3 5 5 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0").unwrap();
        assert_eq!(
            (stat.name, stat.lives(), stat.parent(), stat.group()),
            ("a) Z (b", true, Some(3), Some(5))
        );
    }

    #[test]
    fn a_zombie_lives_while_it_has_other_threads() {
        let lives = |threads| {
            let line = format!("7 (a) Z 3 5 5 0 -1 0 0 0 0 0 0 0 0 0 20 0 {threads} 0");
            Stat::parse(&line).unwrap().lives()
        };
        assert_eq!((lives(1), lives(2)), (false, true));
    }
}
