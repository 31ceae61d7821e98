//! Where a call goes.

use std::{ffi::OsString, fs::File, sync::Arc};

use subject_http::http::{HeaderMap, HeaderName, HeaderValue, Uri};

use crate::{Invalid, request::digest};

/// Headers that frame a request or belong to an MCP session.
const RESERVED_HEADERS: [&str; 4] = [
    "content-length",
    "transfer-encoding",
    "mcp-session-id",
    "mcp-protocol-version",
];
/// What a program needs in order to start, and what is nobody's secret.
const INHERITED_VARIABLES: [&str; 3] = ["PATH", "HOME", "LANG"];

/// A URL, and the headers that go with every request to it. It has no `Debug`, since both may hold
/// credentials.
#[derive(Clone)]
pub struct Endpoint {
    pub(crate) uri: Uri,
    pub(crate) headers: HeaderMap,
}

impl Endpoint {
    pub fn new(url: &str) -> Result<Self, Invalid> {
        let unusable =
            Invalid("a URL starts with http:// or https:// and a host, and has its spaces escaped");
        let uri: Uri = url.parse().map_err(|_| unusable)?;
        let (Some("http" | "https"), Some(authority)) = (uri.scheme_str(), uri.authority()) else {
            return Err(unusable);
        };
        if authority.as_str().contains('@') {
            return Err(Invalid(
                "a URL cannot hold a user or password; send an Authorization header",
            ));
        }
        Ok(Self {
            uri,
            headers: HeaderMap::new(),
        })
    }

    /// Headers are no part of a call's identity, so that a credential can be renewed between a call
    /// and its recovery.
    pub fn header(mut self, name: &str, value: &str) -> Result<Self, Invalid> {
        let name =
            HeaderName::try_from(name).map_err(|_| Invalid("a header's name is one ASCII word"))?;
        if RESERVED_HEADERS.contains(&name.as_str()) {
            return Err(Invalid(
                "the ledger sets the framing and MCP session headers itself; leave them out",
            ));
        }
        let mut value = HeaderValue::try_from(value)
            .map_err(|_| Invalid("a header's value is one line of text"))?;
        value.set_sensitive(true);
        self.headers
            .try_insert(name, value)
            .map_err(|_| Invalid("there are too many headers"))?;
        Ok(self)
    }

    pub(crate) fn provider(&self) -> String {
        let usual_port = if self.uri.scheme_str() == Some("https") {
            443
        } else {
            80
        };
        let host = self.uri.host().unwrap_or_default().to_ascii_lowercase();
        digest(&[
            host.as_bytes(),
            &self.uri.port_u16().unwrap_or(usual_port).to_be_bytes(),
        ])
    }
}

/// An MCP server that speaks on its standard input and output. It is started for one call, and
/// ended after it.
#[derive(Clone)]
pub struct Program {
    pub(crate) name: OsString,
    pub(crate) arguments: Vec<OsString>,
    pub(crate) variables: Vec<(OsString, OsString)>,
    pub(crate) log: Option<Arc<File>>,
}

impl Program {
    /// Of this process's environment it gets `PATH`, `HOME` and `LANG`, and nothing else.
    pub fn new(
        name: impl Into<OsString>,
        arguments: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Self {
        let inherited = |name: &&str| Some((name.into(), std::env::var_os(name)?));
        Self {
            name: name.into(),
            arguments: arguments.into_iter().map(Into::into).collect(),
            variables: INHERITED_VARIABLES.iter().filter_map(inherited).collect(),
            log: None,
        }
    }

    /// Gives it a variable. Like a header, that is no part of a call's identity.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    /// Keeps its standard error, which is otherwise dropped because it may quote arguments and
    /// credentials.
    pub fn log(self, file: File) -> Self {
        Self {
            log: Some(Arc::new(file)),
            ..self
        }
    }
}

/// An MCP server.
#[derive(Clone)]
pub enum Server {
    Http(Endpoint),
    Stdio(Program),
}

impl From<Endpoint> for Server {
    fn from(endpoint: Endpoint) -> Self {
        Self::Http(endpoint)
    }
}

impl From<Program> for Server {
    fn from(program: Program) -> Self {
        Self::Stdio(program)
    }
}

impl Server {
    /// What the server adds to a call's identity.
    pub(crate) fn identity(&self) -> String {
        match self {
            Self::Http(endpoint) => endpoint.uri.to_string(),
            Self::Stdio(Program {
                name, arguments, ..
            }) => digest(&Vec::from_iter(
                [name]
                    .into_iter()
                    .chain(arguments)
                    .map(|word| word.as_encoded_bytes()),
            )),
        }
    }

    /// A digest of a URL's host and port, or of a program's name. It tells providers apart, and
    /// names none.
    pub fn provider(&self) -> String {
        match self {
            Self::Http(endpoint) => endpoint.provider(),
            Self::Stdio(program) => digest(&[program.name.as_encoded_bytes()]),
        }
    }
}
