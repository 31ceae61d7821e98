//! Where Python imports from. An editable install (`pip install -e`) names the project by its
//! absolute path, so the changed copy would never be imported, and every guard would seem to
//! survive.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Most installers add a folder to `sys.path`. setuptools may add a finder instead, which has each
/// package's folder.
const PROGRAM: &str = r#"
import os, sys
folders = [path for path in sys.path if os.path.isabs(path)]
folders = [path for path in folders if "site-packages" not in path and "/lib/python" not in path]
for name, module in list(sys.modules.items()):
    if name.startswith("__editable__"):
        folders += [os.path.dirname(path) for path in getattr(module, "MAPPING", {}).values()]
sys.stdout.buffer.write(b"\0".join(map(os.fsencode, folders)))
"#;

/// The folders that the Python on the `PATH`, or that of the project's own environment, has been
/// told to import from.
pub fn import_folders(root: &Path) -> Vec<PathBuf> {
    let pythons = [
        PathBuf::from("python3"),
        root.join(".venv/bin/python"),
        root.join("venv/bin/python"),
    ];
    let ask = |python: &PathBuf| {
        let mut command = Command::new(python);
        command
            .args(["-B", "-c", PROGRAM])
            .env_remove("PYTHONPATH")
            .stdin(Stdio::null());
        Some(command.output().ok()?.stdout)
    };
    let answers: Vec<Vec<u8>> = pythons.iter().filter_map(ask).collect();
    let folders = answers
        .iter()
        .flat_map(|answer| answer.split(|byte| *byte == 0));
    folders
        .filter(|folder| !folder.is_empty())
        .map(|folder| OsStr::from_bytes(folder).into())
        .collect()
}
