//! What belongs to the file's format but does not work yet. Supporting one deletes its row.

use std::ptr;

use crate::{
    fault::{Fault, Span},
    layout::{INFINIBAND, Layout, ROOT},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unsupported {
    Refuse,
    /// Only for checking a file that is about to lose those parts.
    Skip,
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[allow(dead_code, reason = "no key is unsupported at present")]
enum Part {
    /// At the top level.
    Table,
    /// In `[infiniband]`.
    Infiniband,
    Role,
    NetworkKind,
}

pub struct Feature {
    part: Part,
    name: &'static str,
    pub purpose: &'static str,
}

static FEATURES: &[Feature] = &[];

pub fn keys(table: &Layout) -> impl Iterator<Item = (&'static str, &'static Feature)> {
    let here = move |feature: &&Feature| match feature.part {
        Part::Table => ptr::eq(table, &ROOT),
        Part::Infiniband => ptr::eq(table, &INFINIBAND),
        Part::Role | Part::NetworkKind => false,
    };
    FEATURES.iter().filter(here).map(|feature| (feature.name, feature))
}

pub fn key(table: &Layout, name: &str) -> Option<&'static Feature> {
    keys(table).find(|&(known, _)| known == name).map(|(_, feature)| feature)
}

pub fn role(name: &str) -> Option<&'static Feature> {
    FEATURES.iter().find(|feature| feature.part == Part::Role && feature.name == name)
}

pub fn network_kind(name: &str) -> Option<&'static Feature> {
    FEATURES.iter().find(|feature| feature.part == Part::NetworkKind && feature.name == name)
}

impl Feature {
    pub fn meet(&self, span: &Span, unsupported: Unsupported) -> Result<(), Fault> {
        if unsupported == Unsupported::Skip {
            return Ok(());
        }
        let what = match self.part {
            Part::Table | Part::Infiniband => "",
            Part::Role => "the role ",
            Part::NetworkKind => "the kind ",
        };
        let help = format!("remove it for now; a later release adds {}", self.purpose);
        Err(Fault::new(span, format!("{what}`{}` is not supported yet", self.name), help))
    }
}
