//! The code blocks of the README and of every page under `docs`.
//!
//! | Block | Is |
//! |---|---|
//! | `console` | run, and must print what it shows |
//! | `sh`, `yaml` | searched for `atmostonce` commands, which must parse |
//! | `toml` | loaded as a scenario or a guards file, or as a part of one |
//! | `python`, `toml` | saved for its page's sessions, if it starts with a file's name |
//! | `rust` | found among the simulation's tests |

mod examples;
mod sessions;

use std::fs;
use std::path::{Path, PathBuf};

use crate::project::fixture;

struct Block {
    /// From the repository's root.
    page: PathBuf,
    text: String,
}

impl Block {
    /// From a first line such as `# shop.py`.
    fn file_name(&self) -> Option<&str> {
        let name = self.text.lines().next()?.strip_prefix("# ")?;
        (name.contains('.') && !name.contains(' ')).then_some(name)
    }
}

/// The files at or below a path from the repository's root whose names end like this, and their
/// texts.
fn files(path: &Path, extension: &str) -> Vec<(PathBuf, String)> {
    let whole = Path::new(&fixture("..")).join(path);
    if whole.is_dir() {
        let mut names: Vec<_> = whole
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().file_name())
            .collect();
        names.sort();
        return names
            .iter()
            .flat_map(|name| files(&path.join(name), extension))
            .collect();
    }
    let is_wanted = path.extension().is_some_and(|it| it == extension);
    Vec::from_iter(is_wanted.then(|| (path.to_owned(), fs::read_to_string(whole).unwrap())))
}

/// Every block in this language, page by page. There is at least one.
fn blocks(language: &str) -> Vec<Block> {
    let mut blocks = Vec::new();
    for (page, text) in ["README.md", "docs"]
        .iter()
        .flat_map(|path| files(Path::new(path), "md"))
    {
        let mut lines = text.lines();
        while let Some((indent, info)) = lines.find_map(fence) {
            let inside = lines.by_ref().take_while(|line| fence(line).is_none());
            let text: String = inside
                .flat_map(|line| [line.strip_prefix(indent).unwrap_or(line), "\n"])
                .collect();
            blocks.extend((info == language).then(|| Block {
                page: page.clone(),
                text,
            }));
        }
    }
    assert!(!blocks.is_empty(), "no page has a `{language}` block");
    blocks
}

/// The indentation and the language of a line that opens or closes a block.
fn fence(line: &str) -> Option<(&str, &str)> {
    line.split_once("```")
        .filter(|(indent, _)| indent.trim().is_empty())
}
