//! How the audit and the woven code talk. They use files, whose paths are compiled in, since tests
//! often start programs with no variables.
//!
//! ```text
//! on           the index of the mutant that is switched on; read once by each function of a process
//! called/N     made by function N, while none is
//! ```

use std::collections::HashSet;
use std::path::Path;
use std::{fs, io};

use tempfile::TempDir;

pub struct Switch(TempDir);

impl Switch {
    pub fn new(scratch: &Path) -> io::Result<Switch> {
        // With the same path each time, the compiler can reuse its work of the last audit.
        let mut named = tempfile::Builder::new();
        let folder = named.prefix("switch").rand_bytes(0).tempdir_in(scratch)?;
        fs::create_dir(folder.path().join("called"))?;
        Ok(Switch(folder))
    }

    /// Rust for the function with this number, which gives the mutant that is on, if one is.
    pub fn expression(&self, site: usize) -> String {
        let on = self.0.path().join("on");
        let called = self.0.path().join(format!("called/{site}"));
        format!(
            "{{ extern crate std; use std::{{fs, option::Option, sync::LazyLock}}; \
             static ON: LazyLock<Option<usize>> = LazyLock::new(|| {{ \
             let text = fs::read_to_string({on:?}); \
             if text.is_err() {{ let _ = fs::File::create({called:?}); }} \
             text.ok()?.parse().ok() }}); *ON }}"
        )
    }

    pub fn turn_on(&self, mutant: usize) -> io::Result<()> {
        fs::write(self.0.path().join("on"), mutant.to_string())
    }

    /// The functions that have been called since this was last asked.
    pub fn take_calls(&self) -> io::Result<HashSet<usize>> {
        let mut sites = HashSet::new();
        for entry in fs::read_dir(self.0.path().join("called"))? {
            let entry = entry?;
            sites.extend(entry.file_name().to_string_lossy().parse::<usize>());
            fs::remove_file(entry.path())?;
        }
        Ok(sites)
    }
}
