//! Finding the servers that are installed on this machine.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::error::{Context, Error, Result};
use crate::product::Product;
use crate::version;

/// The version and path of the server that native mode would start.
pub(crate) fn native_version(product: &Product) -> Result<String> {
    let program = find_program(product)?;
    let said = version_text(&program)?;
    let version = version::number(&said).unwrap_or("an unknown version");
    Ok(format!("{version} at {}", program.display()))
}

/// Looks on the `PATH`, then where packages put servers.
pub(crate) fn find_program(product: &Product) -> Result<PathBuf> {
    let native = &product.native;
    let path = std::env::var_os("PATH").unwrap_or_default();
    let programs = std::env::split_paths(&path)
        .filter(|folder| folder.is_absolute())
        .chain((native.usual_folders)())
        .flat_map(|folder| native.programs.iter().map(move |name| folder.join(name)))
        .filter(|program| is_executable(program) && (native.is_whole)(program));
    let mut unsupported = None;
    for program in programs {
        // A program that cannot be run is found out when it is started.
        let said = product
            .supported
            .as_ref()
            .and_then(|_| version_text(&program).ok());
        let Err(error) = product.check_version(&said.unwrap_or_default()) else {
            return Ok(program);
        };
        unsupported.get_or_insert(format!("{} ({})", error.message, program.display()));
    }
    let hint = format!(
        "Install {product} ({}), or put the folder of its `{}` on the PATH.",
        native.package, native.programs[0]
    );
    Err(Error::new(unsupported.unwrap_or(format!("no {product} server is installed"))).hint(hint))
}

pub(crate) fn is_executable(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|metadata| metadata.is_file() && metadata.permissions().mode() & 0o111 != 0)
}

fn version_text(program: &Path) -> Result<String> {
    let output = Command::new(program)
        .arg("--version")
        .stdin(Stdio::null())
        .output()
        .context(format!("cannot run {}", program.display()))?;
    Ok(String::from_utf8_lossy(&output.stdout).into())
}
