//! The files that a scenario's trials start from, and the view that each gets of them. The user's
//! own files are only ever read.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use atmostonce_links::tls::trust;
use atmostonce_sandbox::{FrozenView, Layout, Substitute, View};
use atmostonce_scenario::Scenario;

use crate::programs;
use crate::session::Session;

/// Folders that hold only what a compiler would make again. What the first baseline puts there is
/// kept, or every trial would compile the program.
pub(crate) const CACHES: [&str; 2] = ["__pycache__", "go-build"];

pub(crate) struct Views {
    /// `None` if trials work on the real files.
    origin: Mutex<Option<View>>,
    dir: PathBuf,
    count: AtomicU64,
}

/// One trial's view. What it wrote goes with it, unless it is kept.
pub(crate) struct TrialView(Option<View>);

impl Views {
    pub fn new(session: &Session, scenario: &Scenario) -> io::Result<Views> {
        let dir = tempfile::TempDir::with_prefix_in("views-", session.scratch())?.keep();
        // Faults in files would damage them, so those need a view even with no sandbox.
        let is_needed = scenario.sandbox.is_some() || !scenario.folders.is_empty();
        let origin = is_needed.then(|| View::new(&dir.join("origin"), &layout(session, scenario)?));
        Ok(Views {
            origin: Mutex::new(origin.transpose()?),
            dir,
            count: AtomicU64::new(0),
        })
    }

    pub fn branch(&self) -> io::Result<TrialView> {
        let view = self.origin().as_ref().map(|it| it.branch(&self.new_dir()));
        view.transpose().map(TrialView)
    }

    pub fn branch_from(&self, frozen: &FrozenView) -> io::Result<TrialView> {
        frozen.branch(&self.new_dir()).map(Some).map(TrialView)
    }

    fn new_dir(&self) -> PathBuf {
        let number = self.count.fetch_add(1, Ordering::Relaxed);
        self.dir.join(number.to_string())
    }

    /// Later trials start from all that this one wrote.
    pub fn keep(&self, mut view: TrialView) {
        if let Some(view) = view.0.take() {
            *self.origin() = Some(view);
        }
    }

    pub fn keep_caches(&self, view: TrialView) -> io::Result<()> {
        view.get().map_or(Ok(()), |view| view.keep_only(&CACHES))?;
        self.keep(view);
        Ok(())
    }

    fn origin(&self) -> MutexGuard<'_, Option<View>> {
        self.origin.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl TrialView {
    pub fn get(&self) -> Option<&View> {
        self.0.as_ref()
    }
}

impl Drop for TrialView {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(View::discard);
    }
}

/// The repository that a folder is in, and what its own symbolic links lead to in the temporary
/// folder.
fn rest_of_project(folder: &Path) -> Vec<PathBuf> {
    let Ok(real) = folder.canonicalize() else {
        return Vec::new();
    };
    let repository = real.ancestors().find(|above| above.join(".git").exists());
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    let mut rest: Vec<PathBuf> = links.flat_map(|link| link.path().canonicalize()).collect();
    rest.retain(|target| {
        temporary_folders()
            .iter()
            .any(|top| target.starts_with(top))
    });
    rest.extend(repository.map(Path::to_owned));
    rest
}

fn temporary_folders() -> Vec<PathBuf> {
    vec![PathBuf::from("/tmp"), std::env::temp_dir()]
}

/// All is private but the temporary folder and what is allowed. A project may be in the temporary
/// folder, or be that folder.
fn layout(session: &Session, scenario: &Scenario) -> io::Result<Layout> {
    let cwds = scenario.jobs.iter().map(|job| &job.cwd);
    let cwds = cwds.chain(scenario.services.iter().map(|service| &service.cwd));
    let written = cwds
        .flatten()
        .chain(scenario.folders.iter().map(|(_, path)| path));
    let mut private = vec![
        PathBuf::from("/"),
        scenario.dir.clone(),
        std::env::current_dir()?,
    ];
    private.extend(written.map(|path| scenario.path(path, session.scratch())));
    private.extend(
        private[1..]
            .iter()
            .flat_map(|folder| rest_of_project(folder))
            .collect::<Vec<_>>(),
    );
    private.retain(|folder| !folder.starts_with(session.scratch()));
    let real = |folder: &Path| folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
    let mut shared = temporary_folders();
    shared.retain(|folder| private.iter().all(|own| real(own) != real(folder)));
    // A link may lead from a watched folder to anywhere, and faults would damage what is there.
    if !scenario.folders.is_empty() {
        shared.clear();
    }
    shared.push(session.scratch().to_owned());
    let mut layout = Layout {
        private,
        shared,
        ..Layout::default()
    };
    if let Some(sandbox) = &scenario.sandbox {
        let allowed = sandbox
            .allowed()
            .iter()
            .filter(|place| place.host.starts_with('/'));
        layout
            .shared
            .extend(allowed.map(|place| PathBuf::from(&place.host)));
        let stubs = programs::of(scenario).filter(|(link, _)| link.is_stub());
        layout.stubs = Vec::from_iter(stubs.map(|(_, program)| program.file_name().into()));
        layout.authority = Some(session.authority.pem().into_bytes());
        let substitute = |file: trust::TrustFile| Substitute {
            name: file.name.into(),
            content: file.content,
            even_if_missing: file.even_if_missing,
        };
        layout.substitutes = trust::files(&session.authority)
            .into_iter()
            .map(substitute)
            .collect();
    }
    Ok(layout)
}
