//! What makes programs trust the run's authority with no change: variables, and files for the
//! sandbox to show them. Whatever they trusted before stays trusted, for the real hosts that they
//! may reach.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::authority::{Authority, HASHED_NAME};
use super::key_store::key_store;

const FILE: &str = "SSL_CERT_FILE";
const FOLDERS: &str = "SSL_CERT_DIR";

/// What a client trusts while a variable that names a file of roots is not set.
#[derive(Clone, Copy)]
enum Unset {
    /// Roots that the variable replaces.
    Replaced,
    /// Roots that the variable adds to.
    Kept,
    /// What another of the variables names, so this one can stay unset.
    Covered,
}

const VARIABLES: [(&str, Unset); 15] = [
    (FILE, Unset::Replaced),
    ("AWS_CA_BUNDLE", Unset::Replaced),
    ("CURL_CA_BUNDLE", Unset::Replaced),
    ("GIT_SSL_CAINFO", Unset::Replaced),
    ("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", Unset::Replaced),
    ("HTTPLIB2_CA_CERTS", Unset::Replaced),
    ("REQUESTS_CA_BUNDLE", Unset::Replaced),
    ("DENO_CERT", Unset::Kept),
    ("NODE_EXTRA_CA_CERTS", Unset::Kept),
    ("CARGO_HTTP_CAINFO", Unset::Covered),
    ("CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE", Unset::Covered),
    ("NIX_SSL_CERT_FILE", Unset::Covered),
    ("PERL_LWP_SSL_CA_FILE", Unset::Covered),
    ("PGSSLROOTCERT", Unset::Covered),
    ("PIP_CERT", Unset::Covered),
];

/// Writes files of roots into `folder`, and gives the variables that name them. `inherited` gives
/// the value that a variable would otherwise have.
pub fn variables(
    authority: &Authority,
    folder: &Path,
    inherited: impl Fn(&str) -> Option<OsString>,
) -> io::Result<Vec<(OsString, OsString)>> {
    let inherited = |name: &str| inherited(name).filter(|value| !value.is_empty());
    let pem = authority.pem();
    fs::create_dir_all(folder)?;
    let mut variables = Vec::new();
    let mut written: HashMap<Vec<PathBuf>, PathBuf> = HashMap::new();
    let usual = usual_roots(inherited(FILE), inherited(FOLDERS));
    for (name, unset) in VARIABLES {
        let sources = match (inherited(name), unset) {
            (Some(theirs), _) => files_at(Path::new(&theirs)),
            (None, Unset::Replaced) => usual.clone(),
            (None, Unset::Kept) => Vec::new(),
            (None, Unset::Covered) => continue,
        };
        let file = folder.join(format!("roots-{}.pem", written.len()));
        if !written.contains_key(&sources) {
            fs::write(&file, [read_all(&sources), pem.clone().into()].concat())?;
        }
        let file = written.entry(sources).or_insert(file);
        variables.push((name.into(), file.clone().into()));
    }
    // Some clients read no file while this is set.
    if let Some(theirs) = inherited(FOLDERS) {
        let hashed = folder.join("hashed");
        fs::create_dir_all(&hashed)?;
        fs::write(hashed.join(HASHED_NAME), &pem)?;
        let all = env::join_paths(env::split_paths(&theirs).chain([hashed]));
        variables.push((FOLDERS.into(), all.map_err(io::Error::other)?));
    }
    Ok(variables)
}

/// What a program is to find in any file of this name.
pub struct TrustFile {
    pub name: &'static str,
    pub content: Vec<u8>,
    /// It is looked for by name, in folders that do not have it.
    pub even_if_missing: bool,
}

/// The files that no variable reaches, and that are not lists to which [`Authority::pem`] can be
/// added.
pub fn files(authority: &Authority) -> Vec<TrustFile> {
    let usual = read_all(&usual_roots(env::var_os(FILE), env::var_os(FOLDERS)));
    let mut roots: Vec<_> = CertificateDer::pem_slice_iter(&usual).flatten().collect();
    roots.push(authority.certificate().clone());
    let store = key_store(&roots);
    let java = ["cacerts", "jssecacerts"].map(|name| TrustFile {
        name,
        content: store.clone(),
        even_if_missing: false,
    });
    let openssl = TrustFile {
        name: HASHED_NAME,
        content: authority.pem().into(),
        even_if_missing: true,
    };
    java.into_iter().chain([openssl]).collect()
}

/// The files with the roots that OpenSSL would trust.
fn usual_roots(file: Option<OsString>, folders: Option<OsString>) -> Vec<PathBuf> {
    if let Some(file) = file {
        return vec![file.into()];
    }
    let folders = folders.iter().flat_map(env::split_paths);
    let in_folders = folders.flat_map(|folder| files_at(&folder));
    let system = openssl_probe::probe().cert_file;
    system.into_iter().chain(in_folders).collect()
}

/// The file itself, or those of a folder that are named as OpenSSL names them.
fn files_at(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(path) else {
        return vec![path.to_owned()];
    };
    let is_hashed = |file: &PathBuf| {
        let extension = file.extension().and_then(|extension| extension.to_str());
        extension.is_some_and(|number| number.parse::<u8>().is_ok())
    };
    let files = entries.flatten().map(|entry| entry.path());
    files.filter(is_hashed).collect()
}

/// A file that cannot be read gave a client no roots either.
fn read_all(files: &[PathBuf]) -> Vec<u8> {
    let mut all = Vec::new();
    for content in files.iter().flat_map(fs::read) {
        all.extend(content);
        all.push(b'\n');
    }
    all
}
