//! Previews, makes and reverts a run's steps. Each is in the journal before it is made.

use std::{collections::HashSet, fs};

use protocol::{
    Action, Change, Failure, Item, Resource, ResourceId, Subject,
    wire::{Converge, Leaving, Outcome, Preview, PreviewRevert, PutBack, Revert},
};

use crate::{
    describe::describe,
    error::{Error, Result},
    journal::{ClaimChange, Entry},
    machine::{MANAGER, Machine},
    step::{Edit, Step, content},
};

/// Stops at the first failure, since later resources build on earlier ones.
struct Pass<'m, 'a> {
    machine: &'m mut Machine<'a>,
    /// `None` in a preview.
    run: Option<&'m str>,
    outcome: Outcome,
}

impl<'m, 'a> Pass<'m, 'a> {
    fn new(machine: &'m mut Machine<'a>, run: Option<&'m str>) -> Self {
        Self { machine, run, outcome: Outcome::default() }
    }

    fn attempt(&mut self, id: &ResourceId, work: impl FnOnce(&mut Self) -> Result<()>) {
        if self.outcome.failure.is_some() {
            return;
        }
        let abandoned = || Err(Error::refused("the connection was lost", "apply again"));
        let result = if self.machine.is_abandoned() { abandoned() } else { work(self) };
        match result {
            Ok(()) => {}
            Err(Error::InUse(why)) => self.machine.kept.push(why),
            Err(error) => self.outcome.failure = Some(Failure::new(id.clone(), error)),
        }
    }

    fn take(&mut self, step: &Step, claim: ClaimChange) -> Result<()> {
        match self.run {
            None => self.machine.imagine(step),
            Some(run) => {
                let taken = claim == ClaimChange::Taken;
                self.machine.journal.append(run, &Entry { step: step.clone(), claim })?;
                if taken {
                    self.set_claim(&step.id, Some(step.clone()))?;
                }
                self.machine.make(step)?;
            }
        }
        self.outcome.changes.push(describe(step));
        Ok(())
    }

    fn set_claim(&mut self, id: &ResourceId, step: Option<Step>) -> Result<()> {
        if self.run.is_none() {
            return Ok(());
        }
        match step {
            Some(step) => self.machine.claims.steps.insert(id.clone(), step),
            None => self.machine.claims.steps.remove(id),
        };
        self.machine.journal.save_claims(&self.machine.claims)
    }

    /// Goes back to before `step`, and clears away the folders that it made if they are empty.
    fn take_back(&mut self, step: &Step, back: Option<&Step>, claim: ClaimChange) -> Result<()> {
        if let Some(back) = back {
            self.take(back, claim)?;
        }
        if self.run.is_some() {
            step.new_folders.iter().for_each(|folder| drop(fs::remove_dir(folder)));
        }
        Ok(())
    }

    fn give_back(&mut self, ids: &[ResourceId]) {
        let mut firsts: Vec<_> =
            ids.iter().filter_map(|id| self.machine.claims.steps.get(id).cloned()).collect();
        // A mount fails to stop while it is in use, and its automount would detach it all the same.
        firsts.sort_by_key(|first| {
            (
                first.turn_to_go_back(),
                matches!(&first.id, ResourceId::Service(unit) if unit.ends_with(".automount")),
            )
        });
        for first in firsts {
            let id = &first.id;
            self.attempt(id, |pass| {
                let back = pass.machine.step_back(&first)?;
                pass.take_back(&first, back.as_ref(), ClaimChange::GivenBack(first.clone().into()))?;
                pass.set_claim(id, None)
            });
        }
    }

    fn reach(&mut self, items: &[Item]) {
        for item in items {
            self.attempt(&item.resource.id(), |pass| pass.follow_renaming(item));
            self.attempt(&item.resource.id(), |pass| match (pass.machine.step_to(item)?, &item.resource) {
                (Some(step), _) => {
                    let first = step.claims() && !pass.machine.claims.steps.contains_key(&step.id);
                    pass.take(&step, if first { ClaimChange::Taken } else { ClaimChange::Unchanged })
                }
                (None, Resource::Service(service)) => pass.settle(&service.unit),
                (None, _) => Ok(()),
            });
        }
    }

    /// A network or share has another name. Its claims must know, or they would not be spared under it.
    fn follow_renaming(&mut self, item: &Item) -> Result<()> {
        let id = item.resource.id();
        let Some(first) = self.machine.claims.steps.get(&id) else { return Ok(()) };
        let (Some(old), Some(new)) = (&first.topic, &item.topic) else { return Ok(()) };
        if old == new {
            return Ok(());
        }
        let diff = format!("-for {old}\n+for {new}\n");
        self.outcome.changes.push(Change::new(id.clone(), Action::Update, diff));
        self.set_claim(&id, Some(Step { topic: item.topic.clone(), ..first.clone() }))
    }

    fn revert(&mut self, mut entries: Vec<Entry>, peek: &[String]) -> Result<()> {
        self.outcome.journalled = entries.iter().map(|entry| entry.step.id.clone()).collect();
        // A run that was resumed may have made a step twice. The first knows how things were.
        let mut seen = HashSet::new();
        entries.retain(|entry| entry.step.id == ResourceId::Packages || seen.insert(entry.step.id.clone()));
        entries.reverse();
        entries.sort_by_key(|entry| (entry.step.takes_up_files(), !entry.step.goes_back_first()));
        let off = entries.iter().filter_map(|entry| match &entry.step.edit {
            Edit::Service { service, state, .. } if !state.before.running => Some(service.unit.clone()),
            _ => None,
        });
        let off: Vec<_> = off.collect();
        for Entry { step, claim } in entries {
            self.attempt(&step.id, |pass| {
                let back = pass.machine.step_back(&step)?;
                if let Some(Step { edit: Edit::File { path, file, .. }, .. }) = &back
                    && let Some(path) = peek.iter().find(|asked| path.as_os_str() == asked.as_str())
                {
                    pass.outcome.peeked.insert(path.clone(), content(&file.after).to_vec().into());
                }
                pass.take_back(&step, back.as_ref(), ClaimChange::Unchanged)?;
                match claim {
                    ClaimChange::Unchanged => Ok(()),
                    ClaimChange::Taken => pass.set_claim(&step.id, None),
                    ClaimChange::GivenBack(first) => pass.set_claim(&step.id, Some(*first)),
                }
            });
        }
        // What was off before the run must not be started to take up its restored files.
        off.iter().try_for_each(|unit| self.settle(unit))
    }

    /// The unit needs no restart after all.
    fn settle(&mut self, unit: &str) -> Result<()> {
        if self.run.is_none() {
            self.machine.imagine_settled(unit);
            return Ok(());
        }
        self.machine.set_due(unit, false)
    }

    fn finish(mut self) -> Result<Outcome> {
        let id = ResourceId::service(MANAGER);
        if self.run.is_some() {
            self.attempt(&id, |pass| pass.machine.reload_manager_if_due());
            if let Err(error) = self.machine.journal.copy_claims(&self.machine.claims) {
                self.outcome.failure.get_or_insert_with(|| Failure::new(Subject::Node, error));
            }
        } else if self.machine.is_due(MANAGER) {
            self.outcome.changes.push(Change::new(id, Action::Reload, ""));
        }
        self.outcome.kept = std::mem::take(&mut self.machine.kept);
        Ok(self.outcome)
    }
}

pub fn preview(machine: &mut Machine, call: &Preview) -> Result<Outcome> {
    machine.observe_units(&call.items)?;
    let wanted: HashSet<_> = call.items.iter().map(|item| item.resource.id()).collect();
    let is_spared = |step: &Step| step.topic.as_ref().is_some_and(|topic| call.spared.contains(topic));
    let unwanted =
        machine.claims.steps.values().filter(|step| !wanted.contains(&step.id) && !is_spared(step));
    let leaving: Vec<_> =
        unwanted.map(|step| Leaving { id: step.id.clone(), topic: step.topic.clone() }).collect();
    let mut pass = Pass::new(machine, None);
    pass.give_back(&leaving.iter().map(|leaving| leaving.id.clone()).collect::<Vec<_>>());
    pass.reach(&call.items);
    pass.outcome.leaving = leaving;
    pass.finish()
}

pub fn converge(machine: &mut Machine, call: &Converge) -> Result<Outcome> {
    let mut pass = Pass::new(machine, Some(&call.run));
    pass.give_back(&call.leaving);
    pass.reach(&call.items);
    pass.finish()
}

pub fn preview_revert(machine: &mut Machine, call: &PreviewRevert) -> Result<Outcome> {
    machine.observe_units(&call.then)?;
    let entries = machine.journal.entries(&call.undone)?;
    let mut pass = Pass::new(machine, None);
    pass.revert(entries, &call.peek)?;
    pass.reach(&call.then);
    pass.finish()
}

pub fn revert(machine: &mut Machine, call: &Revert) -> Result<Outcome> {
    let entries = machine.journal.entries(&call.undone)?;
    let mut pass = Pass::new(machine, Some(&call.run));
    pass.revert(entries, &[])?;
    pass.finish()
}

pub fn put_back(machine: &mut Machine, call: &PutBack) -> Result<Outcome> {
    let mut entries = machine.journal.entries(&call.run)?;
    entries.retain(|Entry { step, .. }| {
        matches!(step.edit, Edit::File { secret: false, .. } | Edit::StateMove(_))
            && step.restarts.iter().any(|unit| call.readers.contains(unit))
    });
    let mut pass = Pass::new(machine, Some(&call.run));
    pass.revert(entries, &[])?;
    pass.finish()
}

#[cfg(test)]
mod tests;
