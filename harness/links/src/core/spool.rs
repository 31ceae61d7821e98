//! Bytes that a fault holds back, in bounded memory.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use tokio::io::{AsyncWrite, AsyncWriteExt};

const IN_MEMORY: usize = 256 * 1024;

/// The first bytes are kept in memory, and the rest in a file that has no name.
#[derive(Debug, Default)]
pub(crate) struct Spool {
    memory: Vec<u8>,
    file: Option<File>,
    len: u64,
}

impl Spool {
    /// The contents of a file, to be read only.
    pub fn of_file(file: File) -> io::Result<Spool> {
        Ok(Spool {
            memory: Vec::new(),
            len: file.metadata()?.len(),
            file: Some(file),
        })
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn push(&mut self, bytes: &[u8]) -> io::Result<()> {
        match &mut self.file {
            None if self.memory.len() + bytes.len() <= IN_MEMORY => {
                self.memory.extend_from_slice(bytes)
            }
            None => self.file.insert(tempfile::tempfile()?).write_all(bytes)?,
            Some(file) => file.write_all(bytes)?,
        }
        self.len += bytes.len() as u64;
        Ok(())
    }

    pub async fn write_part(
        &self,
        range: Range<u64>,
        out: &mut (impl AsyncWrite + Unpin),
    ) -> io::Result<()> {
        let held = self.memory.len() as u64;
        let end = range.end.min(self.len);
        out.write_all(&self.memory[range.start.min(held) as usize..end.min(held) as usize])
            .await?;
        let Some(file) = &self.file else {
            return Ok(());
        };
        let mut block = vec![0; 64 * 1024];
        for start in (range.start.max(held)..end).step_by(block.len()) {
            let length = (end - start).min(block.len() as u64) as usize;
            file.read_exact_at(&mut block[..length], start - held)?;
            out.write_all(&block[..length]).await?;
        }
        Ok(())
    }
}

impl From<Vec<u8>> for Spool {
    fn from(memory: Vec<u8>) -> Spool {
        Spool {
            len: memory.len() as u64,
            memory,
            file: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn any_part_reads_back_across_memory_and_file() {
        let bytes: Vec<u8> = (0..IN_MEMORY * 2).map(|at| (at % 251) as u8).collect();
        let mut spool = Spool::default();
        bytes
            .chunks(10_000)
            .for_each(|chunk| spool.push(chunk).unwrap());
        for range in [
            0..bytes.len(),
            5..10,
            100..IN_MEMORY + 70_000,
            IN_MEMORY + 1..IN_MEMORY + 2,
        ] {
            let mut out = Vec::new();
            spool
                .write_part(range.start as u64..range.end as u64, &mut out)
                .await
                .unwrap();
            assert!(out == bytes[range]);
        }
    }
}
