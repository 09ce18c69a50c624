//! Previews, makes and reverts a run's steps. Each is in the journal before it is made.

mod own;

use std::{
    collections::HashSet,
    fs,
    sync::atomic::{AtomicBool, Ordering},
};

use protocol::{
    Action, Change, Failure, Item, Resource, ResourceId, Subject,
    wire::{Converge, Leaving, Outcome, Preview, PreviewRevert, PutBack, Reclaim, Revert},
};

use crate::{
    error::{Error, Result},
    journal::{ClaimChange, Entry, Journal},
    resources::{self, Context, Step},
};

/// Answers one request. It stops at the first failure, since later resources build on earlier ones.
pub struct Engine<'a> {
    journal: &'a Journal,
    node: Context<'a>,
    /// `None` in a preview.
    run: Option<String>,
    /// A run that was cut off has left it, so a plan shows it. Any other reload is a part of the step that needs it.
    owed_reload: Option<ResourceId>,
    /// Those of own files are saved once, at the end. Until then, the journal has what they would say.
    has_unsaved_claims: bool,
    outcome: Outcome,
}

impl<'a> Engine<'a> {
    pub fn new(journal: &'a Journal, note: &'a dyn Fn(String), abandoned: &'a AtomicBool) -> Result<Self> {
        let save = Box::new(|claims: &_| journal.save_claims(claims));
        let node = Context::new(
            journal.claims()?,
            save,
            journal.pending()?,
            journal.content_folder(),
            note,
            abandoned,
        )?;
        Ok(Self {
            journal,
            owed_reload: node.pending_reload(),
            node,
            run: None,
            has_unsaved_claims: false,
            outcome: Outcome::default(),
        })
    }

    /// For a caller that starts Slurm's daemons itself after an exchange of their packages.
    pub fn leaving_daemons_stopped(mut self) -> Self {
        self.node.leaves_daemons_stopped = true;
        self
    }

    pub fn preview(mut self, call: &Preview) -> Result<Outcome> {
        self.node.pending.only_imagine();
        self.node.look_ahead(&call.items)?;
        self.node.wanted = call
            .items
            .iter()
            .filter(|item| !own::is_only_restart(item))
            .map(|item| item.resource.id())
            .collect();
        let wanted = &self.node.wanted;
        let is_spared = |step: &Step| step.topic.as_ref().is_some_and(|topic| call.spared.contains(topic));
        let unwanted =
            self.node.claims.steps.values().filter(|step| !wanted.contains(&step.id) && !is_spared(step));
        let leaving: Vec<_> =
            unwanted.map(|step| Leaving { id: step.id.clone(), topic: step.topic.clone() }).collect();
        self.give_back(leaving.iter().map(|leaving| &leaving.id));
        self.reach(&call.items);
        Ok(Outcome { leaving, ..self.finish() })
    }

    pub fn converge(mut self, call: &Converge) -> Result<Outcome> {
        self.run = Some(call.run.clone());
        self.node.wanted = call.items.iter().map(|item| item.resource.id()).collect();
        self.give_back(call.leaving.iter());
        self.reach(&call.items);
        Ok(self.finish())
    }

    pub fn preview_revert(mut self, call: &PreviewRevert) -> Result<Outcome> {
        self.node.pending.only_imagine();
        self.node.look_ahead(&call.then)?;
        self.undo(self.journal.entries(&call.undone)?, &call.peek)?;
        self.reach(&call.then);
        self.outcome.has_programs = self.journal.has(&protocol::own::programs_journal(&call.undone));
        Ok(self.finish())
    }

    pub fn revert(mut self, call: &Revert) -> Result<Outcome> {
        self.run = Some(call.run.clone());
        self.undo(self.journal.entries(&call.undone)?, &[])?;
        Ok(self.finish())
    }

    pub fn put_back(mut self, call: &PutBack) -> Result<Outcome> {
        self.run = Some(call.run.clone());
        let mut entries = self.journal.entries(&call.run)?;
        entries.retain(|Entry { step, .. }| {
            step.edit.kind().goes_back_for_reader()
                && step.restarts.iter().any(|unit| call.readers.contains(unit))
        });
        self.undo(entries, &[])?;
        Ok(self.finish())
    }

    /// Gives a node that has lost its claims one for each item that shows itself to be ours. Without a claim,
    /// nothing is taken away when it leaves the cluster file.
    pub fn reclaim(mut self, call: &Reclaim) -> Result<()> {
        for item in &call.items {
            if let Some(step) = Step::presumed(item, &self.node)? {
                self.node.claims.steps.entry(step.id.clone()).or_insert(step);
            }
        }
        self.node.save_claims()?;
        self.journal.copy_claims(&self.node.claims)
    }

    fn attempt(&mut self, id: &ResourceId, work: impl FnOnce(&mut Self) -> Result<()>) {
        if self.outcome.failure.is_some() {
            return;
        }
        let abandoned = || Err(Error::refused("the connection was lost", "apply again"));
        let result = if self.node.abandoned.load(Ordering::SeqCst) { abandoned() } else { work(self) };
        match result {
            Ok(()) => {}
            Err(Error::InUse(why)) => self.node.kept.push(why),
            Err(error) => self.outcome.failure = Some(Failure::new(id.clone(), error)),
        }
    }

    fn take(&mut self, step: &Step, claim: ClaimChange) -> Result<()> {
        let taken = claim == ClaimChange::Taken;
        if let Some(run) = &self.run {
            self.journal.append(run, &Entry { step: step.clone(), claim })?;
        }
        if taken {
            self.set_claim(&step.id, Some(step.clone()))?;
        }
        self.make(step)
    }

    fn make(&mut self, step: &Step) -> Result<()> {
        self.note_own_restarts(step)?;
        step.restarts.iter().try_for_each(|unit| self.node.pending.add(unit))?;
        match self.run {
            None => step.edit.kind().imagine(&mut self.node)?,
            Some(_) => step.edit.kind().make(&mut self.node)?,
        }
        self.outcome.changes.push(step.change());
        Ok(())
    }

    fn set_claim(&mut self, id: &ResourceId, step: Option<Step>) -> Result<()> {
        if self.run.is_none() {
            return Ok(());
        }
        let is_own_file = step.as_ref().or(self.node.claims.steps.get(id)).is_some_and(Step::is_own_file);
        match step {
            Some(step) => self.node.claims.steps.insert(id.clone(), step),
            None => self.node.claims.steps.remove(id),
        };
        self.has_unsaved_claims |= is_own_file;
        if is_own_file { Ok(()) } else { self.node.save_claims() }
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

    fn give_back<'i>(&mut self, ids: impl Iterator<Item = &'i ResourceId>) {
        let mut firsts: Vec<_> = ids.filter_map(|id| self.node.claims.steps.get(id).cloned()).collect();
        firsts.sort_by_key(|first| first.edit.kind().turn());
        for first in firsts {
            self.attempt(&first.id, |engine| {
                let back = first.back(&mut engine.node)?;
                engine.take_back(&first, back.as_ref(), ClaimChange::GivenBack(first.clone().into()))?;
                engine.set_claim(&first.id, None)
            });
        }
    }

    fn reach(&mut self, items: &[Item]) {
        let is_own_file = |item: &Item| matches!(item.resource, Resource::OwnFile(_));
        for alike in items.chunk_by(|a, b| is_own_file(a) == is_own_file(b)) {
            if alike.iter().all(is_own_file) { self.reach_own(alike) } else { self.reach_each(alike) }
        }
    }

    fn reach_each(&mut self, items: &[Item]) {
        for item in items {
            let id = item.resource.id();
            self.attempt(&id, |engine| engine.follow_renaming(&id, item));
            self.attempt(&id, |engine| match Step::towards(item, &engine.node)? {
                Some(step) => {
                    let first = step.claims() && !engine.node.claims.steps.contains_key(&id);
                    engine.take(&step, if first { ClaimChange::Taken } else { ClaimChange::Unchanged })
                }
                None => resources::already_so(&item.resource, &mut engine.node),
            });
        }
    }

    /// A network or share has another name. Its claims must know, or they would not be spared under it.
    fn follow_renaming(&mut self, id: &ResourceId, item: &Item) -> Result<()> {
        let Some(first) = self.node.claims.steps.get(id) else { return Ok(()) };
        let (Some(old), Some(new)) = (&first.topic, &item.topic) else { return Ok(()) };
        if old == new || own::is_only_restart(item) {
            return Ok(());
        }
        self.outcome.changes.push(Change::new(
            id.clone(),
            Action::Update,
            format!("-for {old}\n+for {new}\n"),
        ));
        self.set_claim(id, Some(Step { topic: item.topic.clone(), ..first.clone() }))
    }

    fn undo(&mut self, mut entries: Vec<Entry>, peek: &[String]) -> Result<()> {
        self.outcome.journalled = entries.iter().map(|entry| entry.step.id.clone()).collect();
        let own = entries
            .iter()
            .map(|entry| &entry.step)
            .filter(|step| step.topic.as_ref().is_some_and(protocol::Topic::is_own));
        self.outcome.leaving =
            own.map(|step| Leaving { id: step.id.clone(), topic: step.topic.clone() }).collect();
        // A run that was resumed may have made a step twice. The first knows how things were.
        let mut seen = HashSet::new();
        entries.retain(|Entry { step, .. }| step.edit.kind().adds_up() || seen.insert(step.id.clone()));
        entries.reverse();
        entries.sort_by_key(|entry| entry.step.edit.kind().turn().in_undo());
        for Entry { step, claim } in &entries {
            self.attempt(&step.id, |engine| {
                let back = step.back(&mut engine.node)?;
                if let Some((path, content)) = back.as_ref().and_then(|back| back.edit.kind().written())
                    && let Some(path) = peek.iter().find(|asked| path.ends_with(asked))
                    && !(content.is_empty() && engine.outcome.peeked.contains_key(path))
                {
                    engine.outcome.peeked.insert(path.clone(), content.to_vec().into());
                }
                engine.take_back(step, back.as_ref(), ClaimChange::Unchanged)?;
                match claim {
                    ClaimChange::Unchanged => Ok(()),
                    ClaimChange::Taken => engine.set_claim(&step.id, None),
                    ClaimChange::GivenBack(first) => engine.set_claim(&step.id, Some(Step::clone(first))),
                }
            });
        }
        entries.iter().try_for_each(|entry| entry.step.edit.kind().after_undo(&mut self.node))
    }

    fn finish(mut self) -> Outcome {
        if let (Some(id), Some(_)) = (self.node.pending_reload(), &self.run) {
            self.attempt(&id, |engine| engine.node.reload_if_pending());
        }
        if let Err(error) = self.finish_own() {
            self.outcome.failure.get_or_insert_with(|| Failure::new(Subject::Node, error));
        }
        let has_reloaded = self.run.is_none() || self.outcome.failure.is_none();
        let reload = self.owed_reload.take().filter(|_| has_reloaded);
        self.outcome.changes.extend(reload.map(|id| Change::new(id, Action::Reload, "")));
        if self.run.is_some()
            && let Err(error) = self.journal.copy_claims(&self.node.claims)
        {
            self.outcome.failure.get_or_insert_with(|| Failure::new(Subject::Node, error));
        }
        Outcome { kept: self.node.kept, ..self.outcome }
    }
}

#[cfg(test)]
mod own_tests;
#[cfg(test)]
mod tests;
