//! What a caller asks for.

use std::fmt;
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Postgres,
    Mysql,
    Redis,
}

/// A kind of server. It is displayed as its title in messages.
pub trait Engine: fmt::Display + fmt::Debug + Sync {
    /// The name of its table in a scenario.
    fn name(&self) -> &'static str;
    #[doc(hidden)]
    fn kind(&self) -> Kind;
    /// The image that a scenario gets if it names none.
    fn image(&self) -> String {
        Kind::image(self.kind())
    }
}

impl Engine for Kind {
    fn name(&self) -> &'static str {
        ["postgres", "mysql", "redis"][*self as usize]
    }

    fn kind(&self) -> Kind {
        *self
    }
}

pub fn engines() -> &'static [&'static dyn Engine] {
    &[&Kind::Postgres, &Kind::Mysql, &Kind::Redis]
}

pub fn engine(name: &str) -> Option<&'static dyn Engine> {
    engines()
        .iter()
        .copied()
        .find(|engine| engine.name() == name)
}

impl Kind {
    pub fn engine(self) -> &'static dyn Engine {
        engines()[self as usize]
    }

    pub const ALL: [Kind; 3] = [Kind::Postgres, Kind::Mysql, Kind::Redis];

    /// The image that a scenario gets if it names none.
    pub fn image(self) -> String {
        let official = match self {
            Kind::Postgres => "postgres:17",
            Kind::Mysql => "mysql:8.4",
            Kind::Redis => "redis:7",
        };
        std::env::var(self.image_variable())
            .ok()
            .filter(|image| !image.is_empty())
            .unwrap_or(official.into())
    }

    pub(crate) fn image_variable(self) -> &'static str {
        match self {
            Kind::Postgres => "ATMOSTONCE_POSTGRES_IMAGE",
            Kind::Mysql => "ATMOSTONCE_MYSQL_IMAGE",
            Kind::Redis => "ATMOSTONCE_REDIS_IMAGE",
        }
    }

    pub(crate) fn usual_port(self) -> u16 {
        match self {
            Kind::Postgres => 5432,
            Kind::Mysql => 3306,
            Kind::Redis => 6379,
        }
    }

    /// The first is the one that most clients accept.
    pub(crate) fn schemes(self) -> &'static [&'static str] {
        match self {
            Kind::Postgres => &["postgresql", "postgres"],
            Kind::Mysql => &["mysql"],
            Kind::Redis => &["redis"],
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Kind::Postgres => "Postgres",
            Kind::Mysql => "MySQL",
            Kind::Redis => "Redis",
        })
    }
}

/// Where servers come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Native if it is installed and no image is named; otherwise a container.
    #[default]
    Auto,
    Native,
    Container,
}

/// The database that each trial starts with.
#[derive(Clone, Debug)]
pub struct Spec {
    pub engine: &'static dyn Engine,
    /// A SQL file.
    pub schema: Option<PathBuf>,
    /// A server of the user's.
    pub url: Option<String>,
    /// Whether `url` may name another machine.
    pub allow_remote: bool,
    pub image: Option<String>,
}

impl Spec {
    pub fn new(engine: &'static dyn Engine) -> Spec {
        Spec {
            engine,
            schema: None,
            url: None,
            allow_remote: false,
            image: None,
        }
    }
}
