//! What a caller asks for.

use std::fmt;
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Postgres,
    Mysql,
    Redis,
}

impl Kind {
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
    pub kind: Kind,
    /// A SQL file.
    pub schema: Option<PathBuf>,
    /// A server of the user's.
    pub url: Option<String>,
    /// Whether `url` may name another machine.
    pub allow_remote: bool,
    pub image: Option<String>,
}

impl Spec {
    pub fn new(kind: Kind) -> Spec {
        Spec {
            kind,
            schema: None,
            url: None,
            allow_remote: false,
            image: None,
        }
    }
}
