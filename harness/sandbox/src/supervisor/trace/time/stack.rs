//! The stack of a program that has been loaded and has not yet run. Its environment is changed
//! here, and not in the call to `execve`, because only now is it known what kind of program it is.
//!
//! ```text
//! sp ── argc │ argv..., 0 │ envp..., 0 │ auxiliary vector │ the strings
//! ```

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;

use crate::clock::page::VARIABLE;
use crate::supervisor::trace::tracee::{Pointers, Tracee};

const LD_PRELOAD: &[u8] = b"LD_PRELOAD";
const WORD: u64 = 8;
const STACK_ALIGNMENT: u64 = 16;

/// The paths that put a program under the shim.
pub(super) struct Preload {
    shim: Vec<u8>,
    page: OsString,
}

impl Preload {
    /// As `Clock::prepare` left them.
    pub fn in_environment(environment: &[(OsString, OsString)]) -> Option<Preload> {
        let value = |name: &[u8]| {
            let mut variables = environment.iter();
            Some(&variables.rfind(|(key, _)| key.as_bytes() == name)?.1)
        };
        Some(Preload {
            shim: libraries(value(LD_PRELOAD)?.as_bytes()).last()?.to_vec(),
            page: value(VARIABLE.to_bytes())?.clone(),
        })
    }

    pub fn page(&self) -> &OsStr {
        &self.page
    }
}

pub(super) struct InitialStack {
    tracee: Tracee,
    environment: Vec<Vec<u8>>,
    auxiliary: Vec<u64>,
    /// Where `envp` starts.
    envp: u64,
}

impl InitialStack {
    pub fn of(tracee: Tracee) -> Option<InitialStack> {
        let strings = fs::read(format!("/proc/{}/environ", tracee.0)).ok()?;
        let strings = strings.split_inclusive(|byte| *byte == 0);
        let stack = tracee.pointers().ok()?.stack;
        let arguments = u32::try_from(tracee.word_at(stack)?).ok()?;
        Some(InitialStack {
            tracee,
            environment: strings.map(|it| it[..it.len() - 1].to_vec()).collect(),
            auxiliary: auxiliary_vector_of(tracee)?,
            envp: stack + WORD * (u64::from(arguments) + 2),
        })
    }

    pub fn auxiliary_vector(&self) -> &[u64] {
        &self.auxiliary
    }

    pub fn auxiliary(&self, key: u64) -> Option<u64> {
        self.auxiliary.get(self.index_of(key)? + 1).copied()
    }

    /// Where the program will find this key.
    pub fn address_of(&self, key: u64) -> Option<u64> {
        Some(self.auxiliary_start() + WORD * self.index_of(key)? as u64)
    }

    pub fn add_shim(&mut self, preload: &Preload) -> Option<()> {
        let mut preloaded = self.preloaded();
        let mut changes = Vec::new();
        if !preloaded.contains(&preload.shim) {
            preloaded.push(preload.shim.clone());
            changes.push((LD_PRELOAD, preloaded.join(&b':')));
        }
        if self.value(VARIABLE.to_bytes()).is_none() {
            changes.push((VARIABLE.to_bytes(), preload.page.as_bytes().to_vec()));
        }
        self.change(&changes)
    }

    pub fn remove_shim(&mut self, preload: &Preload) -> Option<()> {
        let mut preloaded = self.preloaded();
        if !preloaded.contains(&preload.shim) {
            return Some(());
        }
        preloaded.retain(|library| *library != preload.shim);
        self.change(&[(LD_PRELOAD, preloaded.join(&b':'))])
    }

    fn index_of(&self, key: u64) -> Option<usize> {
        let mut keys = self.auxiliary.iter().step_by(2);
        Some(2 * keys.position(|found| *found == key)?)
    }

    fn auxiliary_start(&self) -> u64 {
        self.envp + WORD * (self.environment.len() as u64 + 1)
    }

    /// Of two, the loader takes the last.
    fn value(&self, name: &[u8]) -> Option<&[u8]> {
        let mut entries = self.environment.iter().rev();
        entries.find_map(|entry| value_in(entry, name))
    }

    fn preloaded(&self) -> Vec<Vec<u8>> {
        let list = self.value(LD_PRELOAD).unwrap_or_default();
        libraries(list).map(<[u8]>::to_vec).collect()
    }

    /// Sets each variable, or removes it if its value is empty. The new strings go where the
    /// vectors ended, and the vectors move down, into room that the kernel leaves on a new stack.
    fn change(&mut self, changes: &[(&[u8], Vec<u8>)]) -> Option<()> {
        if changes.is_empty() {
            return Some(());
        }
        let pointers = self.tracee.pointers().ok()?;
        let length = (self.auxiliary_start() - WORD - pointers.stack) as usize;
        let old = words(&self.tracee.read(pointers.stack, length).ok()?);
        let (head, addresses) = old.split_at(old.len() - self.environment.len());
        let mut entries: Vec<_> = addresses
            .iter()
            .copied()
            .zip(self.environment.clone())
            .collect();
        let mut end = self.auxiliary_start() + WORD * self.auxiliary.len() as u64;
        let mut strings = Vec::new();
        for (name, value) in changes {
            entries.retain(|(_, entry)| value_in(entry, name).is_none());
            if !value.is_empty() {
                let entry = [name, &b"="[..], value].concat();
                end -= entry.len() as u64 + 1;
                strings.splice(..0, entry.iter().copied().chain([0]));
                entries.push((end, entry));
            }
        }
        let addresses = entries.iter().map(|(address, _)| address);
        let vectors = head
            .iter()
            .chain(addresses)
            .chain(&[0])
            .chain(&self.auxiliary);
        let mut bytes: Vec<u8> = vectors.flat_map(|word| word.to_ne_bytes()).collect();
        let stack = (end - bytes.len() as u64) & !(STACK_ALIGNMENT - 1);
        bytes.resize((end - stack) as usize, 0);
        bytes.extend(strings);
        self.tracee.write(stack, &bytes).ok()?;
        self.tracee.set_pointers(Pointers { stack, ..pointers });
        self.envp = stack + WORD * head.len() as u64;
        self.environment = entries.into_iter().map(|(_, entry)| entry).collect();
        Some(())
    }
}

pub(super) fn auxiliary_vector_of(tracee: Tracee) -> Option<Vec<u64>> {
    Some(words(&fs::read(format!("/proc/{}/auxv", tracee.0)).ok()?))
}

fn words(bytes: &[u8]) -> Vec<u64> {
    let words = bytes.as_chunks().0.iter();
    words.map(|word| u64::from_ne_bytes(*word)).collect()
}

fn value_in<'a>(entry: &'a [u8], name: &[u8]) -> Option<&'a [u8]> {
    entry.strip_prefix(name)?.strip_prefix(b"=")
}

fn libraries(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    let paths = list.split(|byte| matches!(byte, b':' | b' '));
    paths.filter(|path| !path.is_empty())
}
