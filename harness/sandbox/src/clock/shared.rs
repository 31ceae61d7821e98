//! What the shim and the tracer both do with the page, each for the programs that it keeps on the
//! trial's clock. The shim compiles this file too.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::SeqCst;

use super::page::{Page, Slot};

/// In a spare argument, it marks a call as the harness's own rather than the program's.
pub const MARK: u32 = 0x71c7_0cc5;

/// Where `struct stat` has its access, modification and change times, on both architectures.
pub const STAT_TIMES: usize = 72;
/// Where `struct statx` has its access, birth, change and modification times.
pub const STATX_TIMES: usize = 64;

/// One bit for each clock but those that count CPU time.
pub const SKIPPING_CLOCKS: u32 = 0b1011_1111_0011;

/// The harness locks a slot for one system call. This bounds the wait for one that died there.
const MAX_WAITS: u32 = 60;

pub fn is_skipping(clock: i32) -> bool {
    (0..32).contains(&clock) && SKIPPING_CLOCKS >> clock & 1 == 1
}

impl Page {
    /// Takes a slot for the thread's wait, which the harness sees once it has been described.
    pub fn publish(&self, thread: u32, describe: impl FnOnce(&Slot)) -> Option<&Slot> {
        let slots = &self.slots;
        let is_ours = |slot: &&Slot| slot.owner.load(SeqCst) & !Slot::LOCKED == thread;
        for earlier in slots.used().iter().filter(is_ours) {
            earlier.abandoned.store(true, SeqCst);
        }
        let added = core::iter::from_fn(|| slots.grow());
        let mut candidates = slots.used().iter().chain(added);
        let slot = candidates.find(|slot| slot.pass(Slot::FREE, thread | Slot::LOCKED))?;
        slot.wakes.store(0, SeqCst);
        slot.abandoned.store(false, SeqCst);
        slot.watches_timers.store(false, SeqCst);
        slot.is_traced.store(false, SeqCst);
        describe(slot);
        slot.owner.store(thread, SeqCst);
        Some(slot)
    }

    /// One of a file's times on the trial's clock, or `None` if it is right as it is.
    pub fn file_time(&self, stamp: i64, changed: i64) -> Option<i64> {
        let jumps = self.jumps.used();
        let before = jumps.partition_point(|jump| jump.since.load(SeqCst) <= stamp);
        let jump = jumps.get(before.checked_sub(1)?)?;
        // A time later than the last change was set by the program, and so is on the trial's clock
        // already.
        (stamp <= changed).then(|| stamp.saturating_add(jump.offset.load(SeqCst)))
    }
}

impl Slot {
    /// Frees the slot, and says whether the harness signalled it. After this it cannot.
    ///
    /// `wait` sleeps for up to a second while a word has a value. The thread that is woken often
    /// takes the core from the harness, which still has the lock, so spinning would waste its turn.
    pub fn withdraw(&self, thread: u32, wait: impl Fn(&AtomicU32, u32)) -> bool {
        for _ in 0..MAX_WAITS {
            if self.pass(thread, thread | Slot::LOCKED) {
                let woken = self.wakes.load(SeqCst) > 0;
                self.owner.store(Slot::FREE, SeqCst);
                return woken;
            }
            if self.owner.load(SeqCst) & !Slot::LOCKED != thread {
                break;
            }
            wait(&self.owner, thread | Slot::LOCKED);
        }
        false
    }
}
