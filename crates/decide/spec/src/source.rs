use std::path::{Path, PathBuf};

use crate::{Cluster, Error, fault::Faults, field::Table, input, key_check, section, syntax};

/// Reads a cluster file the way `read_text` does, without checking it.
pub fn read(path: &Path) -> Result<Source, Error> {
    let text = input::read_or_suggest(path, "write one with `beowright init`, or name yours with --file")?;
    Ok(Source { path: path.to_owned(), text })
}

/// The text of a cluster file, and the path that errors name and relative paths start from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Source {
    path: PathBuf,
    text: String,
}

impl Source {
    pub fn new(path: impl Into<PathBuf>, text: impl Into<String>) -> Self {
        Self { path: path.into(), text: text::file::tidy(&text.into()) }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn parse(&self) -> Result<Cluster, Error> {
        self.check().map_err(|faults| self.error(faults))
    }

    /// Like `parse`, and reads the files whose content `apply` installs.
    pub fn load(&self) -> Result<Cluster, Error> {
        let mut cluster = self.parse()?;
        cluster.load_topology()?;
        Ok(cluster)
    }

    fn check(&self) -> Result<Cluster, Faults> {
        let document = syntax::parse(&self.text)?;
        let root = Table::root(document.as_table());
        // Keys go first: a misspelt one would also be reported as missing.
        key_check::check(&root)?;
        section::cluster(&root, &self.path)
    }

    fn error(&self, faults: Faults) -> Error {
        Error::in_text(&self.path, &self.text, faults)
    }
}
