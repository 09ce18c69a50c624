use std::path::{Path, PathBuf};

use crate::{
    Cluster, Error, Part,
    fault::{Fault, Faults},
    field::{Field, Table},
    include, input, key_check,
    local::Locals,
    origin::Origins,
    section, syntax,
};

/// Reads a cluster file and what it includes the way `read_text` does, without checking it.
pub fn read(path: &Path) -> Result<Source, Error> {
    let text = input::read_or_suggest(path, "write one with `beowright init`, or name yours with --file")?;
    let file = Part { path: path.to_owned(), text };
    let included = if include::is_used(&file.text) { file.read_included()? } else { Vec::new() };
    Source::joined(file, included)
}

/// The text of a cluster file, and the path that errors name and relative paths start from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Source {
    path: PathBuf,
    text: String,
    /// The files that `text` was joined from. Empty without `include`.
    parts: Vec<Part>,
}

impl Source {
    pub fn new(path: impl Into<PathBuf>, text: impl Into<String>) -> Self {
        Self { path: path.into(), text: text::file::tidy(&text.into()), parts: Vec::new() }
    }

    /// Its text is one document that includes nothing, and its errors point into the files.
    pub fn joined(file: Part, included: Vec<Part>) -> Result<Self, Error> {
        if !include::is_used(&file.text) {
            return Ok(Self::new(file.path, file.text));
        }
        let path = file.path.clone();
        let parts: Vec<_> = [file].into_iter().chain(included).collect();
        Ok(Self { path, text: include::join(&parts)?, parts })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Opens none of the files that it names.
    pub fn parse(&self) -> Result<Cluster, Error> {
        self.check(&Locals::new(&self.path, false)).map_err(|faults| self.error(faults))
    }

    /// Like `parse`, and reads the files whose content `apply` installs.
    pub fn load(&self) -> Result<Cluster, Error> {
        let mut cluster = self.check(&Locals::new(&self.path, true)).map_err(|faults| self.error(faults))?;
        cluster.load_topology()?;
        cluster.own.source = (!cluster.own.is_empty()).then(|| self.clone());
        Ok(cluster)
    }

    /// The same text, naming the same files from whatever folder it is in.
    pub fn with_absolute_paths(&self) -> Result<String, Error> {
        let locals = Locals::new(&self.path, false);
        self.check(&locals).map_err(|faults| self.error(faults))?;
        Ok(locals.with_absolute_paths(&self.text))
    }

    fn check(&self, locals: &Locals) -> Result<Cluster, Faults> {
        let document = syntax::parse(&self.text)?;
        let root = Table::root(document.as_table());
        // Keys go first: a misspelt one would also be reported as missing.
        key_check::check(&root)?;
        if let Some(unread) = root.optional(include::KEY, Field::texts)?.unwrap_or_default().first() {
            return Err(Fault::new(&unread.span, "no file can be included here", "give it all in one").into());
        }
        section::cluster(&root, locals)
    }

    pub(crate) fn error(&self, faults: Faults) -> Error {
        if self.parts.is_empty() {
            return Error::in_text(&self.path, &self.text, faults);
        }
        let (written, joined) = (Origins::of(&self.parts), Origins::of_texts([self.text.as_str()]));
        Error::in_parts(&self.parts, faults.moved(|span| written.find(&joined, span)))
    }
}
