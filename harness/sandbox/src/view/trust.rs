//! Files that programs read in place of those that they name, so that they trust the run's
//! certificate authority. Many libraries carry a bundle of roots that no variable overrides.
//! A stubbed program that is not installed is made to seem so in the same way.

use std::ffi::{OsStr, OsString};
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::copy_up::copy_times;
use super::spec::Spec;

/// A file with such a name is taken for a bundle wherever it is, if it holds a certificate.
pub(super) const BUNDLE_NAMES: [&str; 9] = [
    "ca-bundle.crt",
    "ca-bundle.pem",
    "ca-certificates.crt",
    "cacert.pem",
    "cacerts.pem",
    "cacerts.txt",
    "cert.pem",
    "roots.pem",
    "tls-ca-bundle.pem",
];
/// No table can list these, so the shim leaves all names that end in `.crt` to the tracer.
const BUNDLE_ENDING: &[u8] = b".ca.crt";

/// On a system with none of these, each is the authority alone.
const SYSTEM_BUNDLES: [&str; 8] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/pki/tls/cacert.pem",
    "/etc/pki/tls/cert.pem",
    "/usr/lib/ssl/cert.pem",
];

const NAMED: &str = "substitutes";
const BUNDLES: &str = "bundles";
const STUB: &str = "stub";
const AUTHORITY: &str = "authority.pem";

/// What programs read from any file of a name.
#[derive(Clone)]
pub struct Substitute {
    pub name: OsString,
    pub content: Vec<u8>,
    /// Every folder seems to have the file, though no listing shows it.
    pub even_if_missing: bool,
}

pub(super) fn store(
    spec: &mut Spec,
    authority: Option<&[u8]>,
    substitutes: &[Substitute],
) -> io::Result<()> {
    fs::create_dir(spec.common(NAMED))?;
    fs::create_dir(spec.common(BUNDLES))?;
    for substitute in substitutes {
        let name = substitute.name.clone();
        write_for_all(&spec.common(NAMED).join(&name), &substitute.content)?;
        spec.substitutes.push((name, substitute.even_if_missing));
    }
    spec.authority = authority.map(Into::into);
    authority.map_or(Ok(()), |pem| write_for_all(&spec.common(AUTHORITY), pem))
}

/// The file is only looked at: the tracer starts a go-between in its place.
pub(super) fn store_stubs(spec: &mut Spec, names: &[OsString]) -> io::Result<()> {
    spec.stubs = names.to_vec();
    fs::write(spec.common(STUB), "#!/bin/sh\nexit 126\n")?;
    fs::set_permissions(spec.common(STUB), Permissions::from_mode(0o755))
}

pub(crate) struct Substitutes(Spec);

impl Substitutes {
    pub fn new(spec: &Spec) -> Substitutes {
        Substitutes(spec.clone())
    }

    /// Whether a path's last name is one that may have a substitute.
    pub fn may_cover(&self, path: &Path) -> bool {
        path.file_name()
            .is_some_and(|name| self.named(name).is_some() || self.is_bundle(name))
            || self.is_stub(path)
    }

    /// The file to read when a program asks for `path`, which leads to `file` or to nothing.
    pub fn find(&self, path: &Path, file: Option<&Path>) -> io::Result<Option<PathBuf>> {
        let name = path.file_name().unwrap_or_default();
        if self.is_stub(path) && file.is_none() {
            return Ok(Some(self.0.common(STUB)));
        }
        if let Some(even_if_missing) = self.named(name) {
            let applies = even_if_missing || file.is_some();
            return Ok(applies.then(|| self.0.common(NAMED).join(name)));
        }
        match (&self.0.authority, file) {
            (Some(authority), Some(file)) if self.is_bundle(name) => self.extend(file, authority),
            (Some(_), None) => {
                let mut usual = SYSTEM_BUNDLES.iter().map(Path::new);
                let applies = usual.clone().any(|it| it == path) && !usual.any(Path::exists);
                Ok(applies.then(|| self.0.common(AUTHORITY)))
            }
            _ => Ok(None),
        }
    }

    fn named(&self, name: &OsStr) -> Option<bool> {
        let found = self.0.substitutes.iter().find(|(known, _)| known == name);
        found.map(|(_, even_if_missing)| *even_if_missing)
    }

    fn is_stub(&self, path: &Path) -> bool {
        let is_in_bin = |dir: &Path| dir.ends_with("bin") || dir.ends_with("sbin");
        self.0.stubs.iter().any(|name| path.ends_with(name)) && path.parent().is_some_and(is_in_bin)
    }

    fn is_bundle(&self, name: &OsStr) -> bool {
        let is_listed = BUNDLE_NAMES.iter().any(|known| name == *known);
        self.0.authority.is_some() && (is_listed || name.as_bytes().ends_with(BUNDLE_ENDING))
    }

    /// Each version of a bundle is extended once, for all branches.
    fn extend(&self, bundle: &Path, authority: &[u8]) -> io::Result<Option<PathBuf>> {
        let file = fs::metadata(bundle)?;
        let changed = format!("{}.{}", file.ctime(), file.ctime_nsec());
        let version = format!("{}-{}-{}-{changed}", file.dev(), file.ino(), file.len());
        let extended = self.0.common(BUNDLES).join(version);
        if extended.exists() {
            return Ok(Some(extended));
        }
        // The program learns for itself that it cannot read the file.
        let roots = fs::read(bundle).unwrap_or_default();
        let text = String::from_utf8_lossy(&roots);
        let has_authority = text.contains(&*String::from_utf8_lossy(authority));
        if has_authority || !text.contains("CERTIFICATE-----") {
            return Ok(None);
        }
        let draft = self.0.common(BUNDLES).join(std::process::id().to_string());
        write_for_all(&draft, &[&roots, &b"\n"[..], authority].concat())?;
        copy_times(&file, &draft)?;
        // Unlike a rename, this leaves in place the one that another supervisor may have given out.
        let _ = fs::hard_link(&draft, &extended);
        fs::remove_file(&draft)?;
        Ok(Some(extended))
    }
}

fn write_for_all(path: &Path, content: &[u8]) -> io::Result<()> {
    fs::write(path, content)?;
    fs::set_permissions(path, Permissions::from_mode(0o644))
}
