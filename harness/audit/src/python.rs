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
    let mut folders = Vec::new();
    let own = [".venv", "venv"].map(|name| root.join(name).join("bin/python"));
    for python in [PathBuf::from("python3")].into_iter().chain(own) {
        let mut command = Command::new(python);
        command.args(["-B", "-c", PROGRAM]).env_remove("PYTHONPATH");
        if let Ok(answer) = command.stdin(Stdio::null()).output() {
            let names = answer.stdout.split(|byte| *byte == 0);
            let names = names.filter(|name| !name.is_empty());
            folders.extend(names.map(|name| PathBuf::from(OsStr::from_bytes(name))));
        }
    }
    folders
}
