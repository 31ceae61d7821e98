//! A queue of bytes of any length, in bounded memory. A fault can hold back a request or a reply of
//! any size, so what does not fit goes to a file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

/// What does not fit here goes to a file that has no name, and so cannot be left behind.
const IN_MEMORY: usize = 1 << 20;
/// No server takes a single request of more than 1 GiB.
const ON_DISK: u64 = 8 << 30;

#[derive(Default)]
pub(crate) struct Queue {
    memory: Vec<u8>,
    /// How much of `memory` has been consumed. If all of it has, there is no overflow.
    start: usize,
    overflow: Option<Overflow>,
}

struct Overflow {
    file: File,
    read: u64,
    written: u64,
}

impl Queue {
    pub fn len(&self) -> u64 {
        self.front().len() as u64
            + self
                .overflow
                .as_ref()
                .map_or(0, |overflow| overflow.written - overflow.read)
    }

    pub fn is_empty(&self) -> bool {
        self.front().is_empty()
    }

    /// The oldest bytes. Empty only if the queue is.
    pub fn front(&self) -> &[u8] {
        &self.memory[self.start..]
    }

    pub fn push(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        if self.overflow.is_none() {
            if self.start > self.memory.len() / 2 {
                self.memory.drain(..std::mem::take(&mut self.start));
            }
            let (fits, rest) = bytes.split_at(bytes.len().min(IN_MEMORY - self.memory.len()));
            self.memory.extend_from_slice(fits);
            bytes = rest;
        }
        if bytes.is_empty() {
            return Ok(());
        }
        let overflow = match &mut self.overflow {
            Some(overflow) => overflow,
            none => none.insert(Overflow {
                file: tempfile::tempfile()?,
                read: 0,
                written: 0,
            }),
        };
        if overflow.written > ON_DISK {
            return Err(io::Error::other(format!(
                "more than {} GiB are waiting",
                ON_DISK >> 30
            )));
        }
        overflow.file.seek(SeekFrom::Start(overflow.written))?;
        overflow.file.write_all(bytes)?;
        overflow.written += bytes.len() as u64;
        Ok(())
    }

    /// Drops that much of `front`.
    pub fn consume(&mut self, count: usize) -> io::Result<()> {
        self.start += count;
        if !self.is_empty() {
            return Ok(());
        }
        self.memory.clear();
        self.start = 0;
        if let Some(mut overflow) = self.overflow.take() {
            overflow.file.seek(SeekFrom::Start(overflow.read))?;
            overflow.read += (&overflow.file)
                .take(IN_MEMORY as u64)
                .read_to_end(&mut self.memory)? as u64;
            self.overflow = Some(overflow).filter(|overflow| overflow.read < overflow.written);
        }
        Ok(())
    }

    /// Moves the oldest `count` bytes, or all if there are fewer.
    pub fn move_some(&mut self, mut count: u64, to: &mut Queue) -> io::Result<()> {
        while count > 0 && !self.is_empty() {
            let step = count.min(self.front().len() as u64) as usize;
            to.push(&self.front()[..step])?;
            self.consume(step)?;
            count -= step as u64;
        }
        Ok(())
    }

    pub fn move_all(&mut self, to: &mut Queue) -> io::Result<()> {
        if to.is_empty() {
            std::mem::swap(self, to);
        }
        self.move_some(u64::MAX, to)
    }

    pub fn clear(&mut self) {
        self.memory.clear();
        self.start = 0;
        self.overflow = None;
    }
}

#[cfg(test)]
impl Queue {
    pub fn drain(&mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        while !self.is_empty() {
            bytes.extend_from_slice(self.front());
            self.consume(self.front().len()).unwrap();
        }
        bytes
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::core::relay::testing::seeded;

    proptest! {
        #![proptest_config(seeded(24))]

        #[test]
        fn bytes_leave_in_the_order_they_came_and_memory_stays_bounded(
            steps in prop::collection::vec((any::<bool>(), 0..3 * IN_MEMORY / 2), 1..12),
        ) {
            let pattern: Vec<u8> = (0..=250).collect::<Vec<u8>>().repeat(IN_MEMORY / 128);
            let mut queue = Queue::default();
            let mut out = Queue::default();
            let mut pushed = Vec::new();
            for (pushes, count) in steps {
                if pushes {
                    let bytes = &pattern[pushed.len() % 251..][..count];
                    queue.push(bytes).unwrap();
                    pushed.extend_from_slice(bytes);
                } else {
                    queue.move_some(count as u64, &mut out).unwrap();
                }
                prop_assert_eq!(queue.len() + out.len(), pushed.len() as u64);
                prop_assert!(queue.memory.len() <= IN_MEMORY);
            }
            queue.move_all(&mut out).unwrap();
            prop_assert!(queue.is_empty() && out.drain() == pushed);
        }
    }
}
