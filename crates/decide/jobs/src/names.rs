//! Each distinct name is kept once, and jobs hold its number.

use foldhash::HashMap;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    User,
    Account,
    Partition,
    Cluster,
    NodeList,
    GpuModel,
}

pub(crate) const KINDS: usize = 6;

/// Threads hand these out as they come, so no result may depend on their order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Name(pub(crate) u32);

impl Name {
    pub const NONE: Self = Self(0);

    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Debug, Clone)]
pub struct Names {
    texts: [Vec<String>; KINDS],
    numbers: [HashMap<String, Name>; KINDS],
}

impl Default for Names {
    fn default() -> Self {
        Self { texts: std::array::from_fn(|_| vec![String::new()]), numbers: Default::default() }
    }
}

impl Names {
    pub fn add(&mut self, kind: Kind, text: &str) -> Name {
        if text.is_empty() {
            return Name::NONE;
        }
        let texts = &mut self.texts[kind as usize];
        *self.numbers[kind as usize].entry(text.to_owned()).or_insert_with(|| {
            texts.push(text.to_owned());
            Name(texts.len() as u32 - 1)
        })
    }

    /// Empty for [`Name::NONE`].
    pub fn text(&self, kind: Kind, name: Name) -> &str {
        &self.texts[kind as usize][name.index()]
    }

    /// By number, so the first is empty.
    /// By the name that the history gave, even once that is hidden.
    pub(crate) fn find(&self, kind: Kind, text: &str) -> Option<Name> {
        self.numbers[kind as usize].get(text).copied()
    }

    pub(crate) fn all(&self, kind: Kind) -> &[String] {
        &self.texts[kind as usize]
    }

    pub(crate) fn has_any(&self, kind: Kind) -> bool {
        self.all(kind).len() > 1
    }

    pub(crate) fn rename(&mut self, kind: Kind, name: Name, text: String) {
        self.texts[kind as usize][name.index()] = text;
    }
}
