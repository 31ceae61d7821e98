//! The harness's own servers of one run, and the choice between native and container.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::process::{self, Source};
use crate::product::Product;
use crate::turns::Turns;

/// Where servers come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Native if it is installed and no image is named; otherwise a container.
    #[default]
    Auto,
    Native,
    Container,
}

#[derive(Default)]
pub struct Fleet {
    pub(crate) mode: Mode,
    pub(crate) turns: Arc<Turns>,
    /// What the user should be told about the servers that were chosen.
    pub(crate) notes: Vec<String>,
    /// By the name of the engine, which chooses the type.
    running: BTreeMap<(&'static str, Source), Arc<dyn Any + Send + Sync>>,
}

impl Fleet {
    /// What an earlier call started, if that `is_fit`, or else something new. One that is not fit
    /// stays with the templates that are on it.
    pub(crate) fn provide<T: Any + Send + Sync>(
        &mut self,
        product: &Product,
        image: Option<&str>,
        is_fit: impl FnOnce(&Arc<T>) -> bool,
        start: impl FnOnce(&Source) -> Result<T>,
    ) -> Result<Arc<T>> {
        let key = (product.name, self.choose(product, image)?);
        let known = self.running.remove(&key).and_then(|it| it.downcast().ok());
        let server = match known.filter(is_fit) {
            Some(server) => server,
            None => Arc::new(start(&key.1)?),
        };
        self.running.insert(key, server.clone());
        Ok(server)
    }

    fn choose(&mut self, product: &Product, named: Option<&str>) -> Result<Source> {
        let image = named.map_or_else(|| product.default_image(), String::from);
        let (program, why) = match (self.mode, process::find_program(product)) {
            (Mode::Native | Mode::Auto, Ok(program)) if named.is_none() => {
                return Ok(Source::Native(program));
            }
            (Mode::Native, program) => (program?, "--db native asks for that"),
            (Mode::Auto, Ok(program)) if process::docker_version().is_err() => {
                (program, "Docker is not there")
            }
            (Mode::Auto, Err(missing)) => {
                process::docker_version().map_err(|docker| {
                    let hint = format!("{} Or start Docker.", missing.hint.unwrap_or_default());
                    Error::new(format!("{}, and {}", missing.message, docker.message)).hint(hint)
                })?;
                return Ok(Source::Image(image));
            }
            (Mode::Container, Ok(program))
                if product.container.native_will_do && !process::has_image(&image) =>
            {
                (program, "that image is not on this machine")
            }
            (Mode::Auto | Mode::Container, _) => return Ok(Source::Image(image)),
        };
        let note = format!("{product} runs natively, not in a container of {image}: {why}.");
        self.notes.push(note);
        Ok(Source::Native(program))
    }
}
