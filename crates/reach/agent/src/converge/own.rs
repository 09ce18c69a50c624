//! The engine's work on the site's own files. There may be thousands, so they are journalled and claimed together.

use std::{collections::HashSet, path::PathBuf};

use protocol::{
    Item, Resource, ResourceId, Topic,
    own::{CompareOwn, CopyFiles, Difference, UnitWish},
    wire::Outcome,
};

use super::Engine;
use crate::{
    error::Result,
    journal::{ClaimChange, Entry},
    resources::{self, Step},
};

/// With a unit's name after it, the pending work that says that an own file has asked for the unit's restart.
const ASKED_BY_OWN: &str = "own ";

/// A restart alone is no reason to keep a unit that has left `[services]`.
pub fn is_only_restart(item: &Item) -> bool {
    matches!(&item.resource, Resource::OwnUnit(unit) if unit.wanted != UnitWish::Running)
}

impl Engine<'_> {
    /// All are own files. Nothing is written unless each of them passes its checks.
    pub(super) fn reach_own(&mut self, items: &[Item]) {
        let mut steps = Vec::new();
        for item in items {
            let Resource::OwnFile(file) = &item.resource else { continue };
            self.attempt(&file.id(), |engine| {
                steps.extend(Step::with_own_claim(item, file, &engine.node)?);
                Ok(())
            });
        }
        // A folder that has a step of its own goes when that is taken back, and not with its last file.
        let folders = items.iter().filter_map(|item| match item.resource.id() {
            ResourceId::Folder(path) => Some(PathBuf::from(path)),
            _ => None,
        });
        let folders: HashSet<_> = folders.collect();
        for step in steps.iter_mut().flat_map(|(step, claim)| [Some(step), claim.as_mut()]).flatten() {
            step.new_folders.retain(|folder| !folders.contains(folder));
        }
        if let Some((first, _)) = steps.first() {
            self.attempt(&first.id, |engine| engine.announce(&steps));
        }
        for (step, _) in &steps {
            self.attempt(&step.id, |engine| engine.make(step));
        }
    }

    /// A step that is journalled and then never made does no harm, since going back starts from what is there.
    fn announce(&mut self, steps: &[(Step, Option<Step>)]) -> Result<()> {
        let Some(run) = &self.run else { return Ok(()) };
        let entry = |(step, claim): &(Step, Option<Step>)| {
            let claim = match (claim, self.node.claims.steps.get(&step.id)) {
                (None, _) => ClaimChange::Unchanged,
                (Some(_), None) => ClaimChange::Taken,
                (Some(_), Some(old)) => ClaimChange::GivenBack(old.clone().into()),
            };
            Entry { step: step.clone(), claim }
        };
        self.journal.append_all(run, &Vec::from_iter(steps.iter().map(entry)))?;
        let claims = steps.iter().filter_map(|(step, claim)| Some((step.id.clone(), claim.clone()?)));
        self.node.claims.steps.extend(claims);
        self.node.save_claims()
    }

    /// The plan may no longer name these units, so the node must remember that they are to be asked for.
    pub(super) fn note_own_restarts(&mut self, step: &Step) -> Result<()> {
        let mut units = step.restarts.iter().filter(|_| step.topic.as_ref().is_some_and(Topic::is_own));
        units.try_for_each(|unit| self.node.pending.add(&format!("{ASKED_BY_OWN}{unit}")))
    }

    pub(super) fn finish_own(&mut self) -> Result<()> {
        self.node.own.save_hashes();
        self.outcome.lacks = std::mem::take(&mut self.node.own.lacks).into_iter().collect();
        self.outcome.due = self.node.pending.after(ASKED_BY_OWN);
        if self.run.is_none() {
            return Ok(());
        }
        if self.has_unsaved_claims {
            self.node.save_claims()?;
        }
        for unit in &self.outcome.due {
            if !self.node.pending.has(unit) {
                self.node.pending.clear(&format!("{ASKED_BY_OWN}{unit}"))?;
            }
        }
        resources::trim_store(&self.node)?;
        if self.outcome.failure.is_none() { self.node.own.take_up_logins() } else { Ok(()) }
    }

    pub fn compare_own(mut self, CompareOwn(items): &CompareOwn) -> Vec<(ResourceId, Difference)> {
        let differences = items.iter().filter_map(|item| {
            let difference = resources::own_difference(&item.resource, &self.node);
            Some((
                item.resource.id(),
                difference.unwrap_or_else(|error| Some(Difference::Unknown(error.to_string())))?,
            ))
        });
        let differences = differences.collect();
        self.node.own.save_hashes();
        differences
    }

    pub fn copy(mut self, call: &CopyFiles) -> Outcome {
        self.node.own.keeps_earlier = false;
        self.node.pending.only_imagine();
        // A folder that `apply` has made must stay as it is, like any other.
        self.node.claims.steps.retain(|id, _| !matches!(id, ResourceId::Folder(_)));
        for file in &call.files {
            let item = Item { resource: Resource::OwnFile(file.clone()), restarts: Vec::new(), topic: None };
            self.attempt(&file.id(), |engine| {
                let Some(step) = Step::towards(&item, &engine.node)? else { return Ok(()) };
                let kind = step.edit.kind();
                if call.is_preview { kind.imagine(&mut engine.node) } else { kind.make(&mut engine.node) }?;
                // Nobody has said whether it is a secret.
                engine.outcome.changes.push(protocol::Change::new(step.id.clone(), kind.describe().0, ""));
                Ok(())
            });
        }
        self.node.own.save_hashes();
        Outcome { lacks: self.node.own.lacks.into_iter().collect(), ..self.outcome }
    }
}
