//! Output in the database: raw writes that only append, then a seal that makes them readable.

use std::ops::Range;

use sha2::{Digest as _, Sha256};
use subject_store::{Error, Store, Tx, params};

use crate::schema::{from_json, int, to_json};
use crate::{Digest, Problem, Receipt, Stream};

/// The most bytes in one raw write.
pub(crate) const CHUNK: usize = 1 << 20;

/// The stored output of all executions.
#[derive(Clone)]
pub struct Captures {
    store: Store,
}

/// The hash of a stream's first `length` bytes.
#[derive(Clone, Default)]
pub(crate) struct Prefix {
    pub length: u64,
    hash: Sha256,
}

/// Reads one sealed stream in bounded memory.
pub struct Reader {
    captures: Captures,
    id: Digest,
    stream: Stream,
    end: u64,
    sha256: Digest,
    read: Prefix,
}

impl Prefix {
    pub fn extend(&mut self, bytes: &[u8]) {
        self.length += bytes.len() as u64;
        self.hash.update(bytes);
    }

    pub fn digest(&self) -> Digest {
        Digest::finish(self.hash.clone())
    }
}

impl Captures {
    pub fn new(store: Store) -> Self {
        Self { store }
    }

    /// The receipt that an execution's capture was sealed with.
    pub async fn receipt(&self, id: &Digest) -> Result<Receipt, Problem> {
        let id = id.clone();
        let receipt = self
            .store
            .read("read seal", |tx| async move { seal_of(&tx, &id).await })
            .await?;
        receipt.ok_or_else(|| Problem::conflict("this execution has no sealed capture"))
    }

    pub async fn read(&self, id: &Digest, stream: Stream) -> Result<Reader, Problem> {
        let capture = self.receipt(id).await?.ending.capture(stream).clone();
        if self.is_pruned(id).await? {
            return Err(Problem::conflict(
                "this output has been pruned; its receipt is kept",
            ));
        }
        let captures = self.clone();
        let id = id.clone();
        Ok(Reader {
            captures,
            id,
            stream,
            end: capture.length,
            sha256: capture.sha256,
            read: Prefix::default(),
        })
    }

    async fn is_pruned(&self, id: &Digest) -> Result<bool, Problem> {
        let key = params![id];
        let sql = "SELECT pruned_at FROM seals WHERE execution = ? AND pruned_at IS NOT NULL";
        Ok(self
            .store
            .read("read pruning", move |tx| async move {
                tx.optional(sql, key).await
            })
            .await?
            .is_some())
    }

    pub(crate) async fn write(
        &self,
        id: &Digest,
        stream: Stream,
        offset: u64,
        bytes: Vec<u8>,
    ) -> Result<(), Problem> {
        let id = id.clone();
        let write = move |tx: Tx| async move {
            let last = "SELECT start_at + size FROM chunks WHERE execution = ? AND kind = ? \
                        ORDER BY start_at DESC LIMIT 1";
            let last = tx.optional(last, params![&id, stream.name()]).await?;
            let expected = last.map_or(Ok(0), |row| row.get::<i64>(0))?.unsigned_abs();
            if offset != expected {
                return Ok(Err(Problem::Offset(expected)));
            }
            if seal_of(&tx, &id).await?.is_some() {
                return Ok(Err(Problem::conflict("the capture is sealed")));
            }
            let row = params![&id, stream.name(), int(offset), int(bytes.len()), bytes];
            let first = tx
                .insert_if_absent("INSERT INTO chunks VALUES (?, ?, ?, ?, ?)", row)
                .await?;
            // A rival wrote here meanwhile. Asking again finds out where its write ended.
            Ok(if first {
                Ok(())
            } else {
                Err(Problem::Offset(offset))
            })
        };
        self.store.transaction("write chunk", write).await?
    }

    /// Seals the capture if what is stored is what `receipt` declares. `known` spares reading back
    /// what it covers.
    pub(crate) async fn seal(&self, receipt: Receipt, known: [Prefix; 2]) -> Result<(), Problem> {
        for (stream, mut stored) in Stream::BOTH.into_iter().zip(known) {
            let declared = receipt.ending.capture(stream);
            while stored.length < declared.length {
                stored.extend(
                    &self
                        .piece(&receipt.execution, stream, stored.length..declared.length)
                        .await?,
                );
            }
            if stored.length != declared.length || stored.digest() != declared.sha256 {
                return Err(Problem::conflict(format!(
                    "the stored {} is not what the receipt declares",
                    stream.name()
                )));
            }
        }
        let seal = |tx: Tx| async move {
            let row = params![&receipt.execution, to_json(&receipt)];
            Ok(tx
                .insert_if_absent("INSERT INTO seals (execution, receipt) VALUES (?, ?)", row)
                .await?
                || seal_of(&tx, &receipt.execution).await? == Some(receipt))
        };
        let ours = self.store.transaction("seal", seal).await?;
        ours.then_some(())
            .ok_or_else(|| Problem::conflict("the capture is sealed with another receipt"))
    }

    /// The whole of a short range.
    pub(crate) async fn range(
        &self,
        id: &Digest,
        stream: Stream,
        mut range: Range<u64>,
    ) -> Result<Vec<u8>, Problem> {
        let mut bytes = Vec::new();
        while !range.is_empty() {
            let piece = self.piece(id, stream, range.clone()).await?;
            range.start += piece.len() as u64;
            bytes.extend(piece);
        }
        Ok(bytes)
    }

    /// As much of the start of `range` as one chunk holds, which is at least a byte.
    async fn piece(
        &self,
        id: &Digest,
        stream: Stream,
        range: Range<u64>,
    ) -> Result<Vec<u8>, Problem> {
        let key = params![id, stream.name(), int(range.start)];
        let find = |tx: Tx| async move {
            let sql = "SELECT start_at, bytes FROM chunks WHERE execution = ? AND kind = ? AND \
                start_at <= ? ORDER BY start_at DESC LIMIT 1";
            let Some(row) = tx.optional(sql, key).await? else {
                return Ok((0, Vec::new()));
            };
            Ok((row.get::<i64>(0)?.unsigned_abs(), row.get::<Vec<u8>>(1)?))
        };
        let (start, mut bytes) = self.store.read("read chunk", find).await?;
        bytes.truncate(usize::try_from(range.end.saturating_sub(start)).unwrap_or(usize::MAX));
        match usize::try_from(range.start.saturating_sub(start)) {
            Ok(skip) if skip < bytes.len() => bytes.drain(..skip),
            _ => {
                return Err(Problem::conflict(format!(
                    "{} is not stored from byte {}",
                    stream.name(),
                    range.start
                )));
            }
        };
        Ok(bytes)
    }
}

pub(crate) async fn seal_of(tx: &Tx, id: &Digest) -> Result<Option<Receipt>, Error> {
    let row = tx
        .optional("SELECT receipt FROM seals WHERE execution = ?", params![id])
        .await?;
    row.map(|row| from_json(&row, 0)).transpose()
}

impl Reader {
    /// The next bytes. `None` comes at the declared length, and only if what was read has the
    /// declared digest.
    pub async fn next(&mut self) -> Result<Option<Vec<u8>>, Problem> {
        if self.read.length >= self.end {
            let intact = self.read.digest() == self.sha256;
            return if intact {
                Ok(None)
            } else {
                Err(Problem::conflict(
                    "the stored output does not have its digest",
                ))
            };
        }
        let bytes = self
            .captures
            .piece(&self.id, self.stream, self.read.length..self.end)
            .await?;
        self.read.extend(&bytes);
        Ok(Some(bytes))
    }
}
