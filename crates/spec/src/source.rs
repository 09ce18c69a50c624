use std::path::{Path, PathBuf};

use toml_edit::Document;

use crate::{
    Cluster, Error, fault::Faults, field::Table, input, key_check, section, strip, syntax,
    unsupported::Unsupported,
};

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
        Self { path: path.into(), text: input::tidy(text.into()) }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn parse(&self) -> Result<Cluster, Error> {
        self.check(Unsupported::Refuse).map(|(_, cluster)| cluster).map_err(|faults| self.error(faults))
    }

    /// Like `parse`, and reads the files whose content `apply` installs.
    pub fn load(&self) -> Result<Cluster, Error> {
        let mut cluster = self.parse()?;
        cluster.load_topology()?;
        Ok(cluster)
    }

    /// The same file less all that is not supported yet, and a line on each thing left out.
    ///
    /// The rest is checked first, so that errors point into the file as it was written.
    pub fn without_unsupported(&self) -> Result<(Source, Vec<String>), Error> {
        let (document, _) = self.check(Unsupported::Skip).map_err(|faults| self.error(faults))?;
        let mut document = document.into_mut();
        let left_out = strip::strip(&mut document);
        Ok((Self { path: self.path.clone(), text: document.to_string() }, left_out))
    }

    fn check(&self, unsupported: Unsupported) -> Result<(Document<&str>, Cluster), Faults> {
        let document = syntax::parse(&self.text)?;
        let root = Table::root(document.as_table());
        // Keys go first: a misspelt one would also be reported as missing.
        key_check::check(&root, unsupported)?;
        let cluster = section::cluster(&root, &self.path)?;
        Ok((document, cluster))
    }

    fn error(&self, faults: Faults) -> Error {
        Error::in_text(&self.path, &self.text, faults)
    }
}
