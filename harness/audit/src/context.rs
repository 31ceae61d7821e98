//! Where an audit's builds, tests and scenarios run: the copy, the variables that lead into it, and
//! the session that says when to stop.

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use atmostonce_live::Session;

use crate::copy::Copy;
use crate::error::Error;
use crate::file::Project;
use crate::options::Options;

pub struct Context<'a> {
    // Servers and trials end before the folder that they run in is taken apart.
    pub session: Arc<Session>,
    pub copy: Copy,
    pub env: Vec<(OsString, OsString)>,
    pub root: &'a Path,
    pub options: &'a Options<'a>,
}

impl<'a> Context<'a> {
    /// `None` if the audit was stopped in the meantime.
    pub fn set_up(project: &'a Project, options: &'a Options) -> Result<Option<Self>, Error> {
        let mut session = options.frontend.start_session()?;
        let copy = match Copy::make(project, &|| session.stop().is_some()) {
            Ok(copy) => copy,
            Err(_) if session.stop().is_some() => return Ok(None),
            Err(why) => {
                let fix = "List what is not needed in `exclude`";
                return Err(format!("cannot copy the project: {why}. {fix}").into());
            }
        };
        tracing::debug!(to = %copy.dir.display(), "copied the project");
        let env = copy.env(project)?;
        session.add_env(&env)?;
        Ok(Some(Context {
            session: Arc::new(session),
            copy,
            env,
            root: &project.root,
            options,
        }))
    }

    pub fn print(&self, text: &str) {
        self.options.frontend.print(text);
    }

    pub fn is_stopped(&self) -> bool {
        self.session.stop().is_some()
    }
}
