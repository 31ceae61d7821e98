//! A schema file, read as `psql` or `mysql` would read it. What `pg_dump` and `mysqldump` write loads as it is.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::Session;
use super::statements::{Statement, split};
use crate::error::{Context, Error, Result};
use crate::spec::Kind;

const MOST_BYTES: u64 = 256 << 20;

pub(crate) struct Schema {
    path: PathBuf,
    statements: Vec<Statement>,
}

impl Schema {
    pub fn read(kind: Kind, path: &Path) -> Result<Schema> {
        let text = text_of(path).context(format!("cannot read the schema {}", path.display()))?;
        let statements = split(kind, &text).map_err(|(line, error)| at(path, line, error))?;
        Ok(Schema { path: path.into(), statements })
    }

    pub(super) fn load(&self, mut session: Session) -> Result<()> {
        for Statement { line, sql, data } in &self.statements {
            let result = match data {
                Some(data) => session.copy_in(sql, data),
                None => session.run(sql).map(drop),
            };
            result.map_err(|error| at(&self.path, *line, error))?;
        }
        session.close();
        Ok(())
    }
}

fn at(path: &Path, line: usize, error: Error) -> Error {
    Error { message: format!("the schema {}, line {line}: {}", path.display(), error.message), ..error }
}

fn text_of(path: &Path) -> std::io::Result<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(MOST_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MOST_BYTES {
        return Err(std::io::Error::other(format!("it is over {} MiB; load it with `migrate`", MOST_BYTES >> 20)));
    }
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| std::io::Error::other("it is not UTF-8 text"))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}
