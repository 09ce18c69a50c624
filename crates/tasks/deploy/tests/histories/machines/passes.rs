//! A model of how the agent previews, makes and reverts a run's steps, with its journal and its claims.

use std::collections::HashSet;

use protocol::{
    Action, Change, Failure, FileState, Item, Resource, ResourceId, Subject,
    stored::Copied,
    wire::{Converge, Leaving, Outcome, Preview, PreviewRevert, PutBack, Revert},
};

use super::{
    Node,
    agent::DISK_IS_FULL,
    connections::Progress,
    steps::{Claim, Edit, Entry, MANAGER, Step},
};

pub struct Pass<'a> {
    progress: &'a mut Progress,
    at: usize,
    work: Work,
    outcome: Outcome,
    /// A run that was cut off has left systemd to be reloaded.
    owes_reload: bool,
}

enum Work {
    /// On a copy of the node.
    Preview(Box<Node>),
    Run(String),
}

impl<'a> Pass<'a> {
    /// Without a run it is a preview.
    pub fn new(progress: &'a mut Progress, at: usize, run: Option<&str>) -> Self {
        let node = &progress.fleet.nodes[at];
        let owes_reload = node.records.due.contains(MANAGER);
        let work = run.map_or_else(|| Work::Preview(node.clone().into()), |run| Work::Run(run.to_owned()));
        Self { progress, at, work, outcome: Outcome::default(), owes_reload }
    }

    pub fn preview(mut self, call: &Preview) -> Outcome {
        let wanted: HashSet<_> = call.items.iter().map(|item| item.resource.id()).collect();
        let is_spared = |step: &Step| step.topic.as_ref().is_some_and(|topic| call.spared.contains(topic));
        let unwanted =
            self.node().records.claims.values().filter(|step| !wanted.contains(&step.id) && !is_spared(step));
        let leaving: Vec<_> =
            unwanted.map(|step| Leaving { id: step.id.clone(), topic: step.topic.clone() }).collect();
        self.give_back(leaving.iter().map(|leaving| &leaving.id));
        self.reach(&call.items);
        Outcome { leaving, ..self.finish() }
    }

    pub fn converge(mut self, call: &Converge) -> Outcome {
        self.give_back(call.leaving.iter());
        self.reach(&call.items);
        self.finish()
    }

    pub fn preview_revert(mut self, call: &PreviewRevert) -> Outcome {
        let entries = self.entries(&call.undone);
        self.take_back(entries, &call.peek);
        self.reach(&call.then);
        self.finish()
    }

    pub fn revert(mut self, call: &Revert) -> Outcome {
        let entries = self.entries(&call.undone);
        self.take_back(entries, &[]);
        self.finish()
    }

    pub fn put_back(mut self, call: &PutBack) -> Outcome {
        let mut entries = self.entries(&call.run);
        entries.retain(|Entry { step, .. }| {
            matches!(step.edit, Edit::File { secret: false, .. })
                && step.restarts.iter().any(|unit| call.readers.contains(unit))
        });
        self.take_back(entries, &[]);
        self.finish()
    }

    fn node(&mut self) -> &mut Node {
        match &mut self.work {
            Work::Preview(copy) => copy,
            Work::Run(_) => &mut self.progress.fleet.nodes[self.at],
        }
    }

    fn entries(&mut self, run: &str) -> Vec<Entry> {
        self.node().records.journals.get(run).cloned().unwrap_or_default()
    }

    fn goes_on(&self) -> bool {
        self.outcome.failure.is_none() && !self.progress.is_cut_off(self.at)
    }

    /// Returns whether it was made.
    fn take(&mut self, step: &Step, claim: Claim) -> bool {
        let made = match &mut self.work {
            Work::Preview(copy) => {
                copy.imagine(step);
                Ok(())
            }
            Work::Run(run) => {
                let run = run.clone();
                self.make(run, step, claim)
            }
        };
        match made {
            Ok(()) => self.outcome.changes.push(step.describe()),
            Err(why) => self.outcome.failure = Some(Failure::new(step.id.clone(), why)),
        }
        self.outcome.failure.is_none()
    }

    fn make(&mut self, run: String, step: &Step, claim: Claim) -> Result<(), String> {
        if self.node().is_full {
            return Err(DISK_IS_FULL.to_owned());
        }
        let records = &mut self.node().records;
        if let Claim::Taken = claim {
            records.claims.insert(step.id.clone(), step.clone());
        }
        records.journals.entry(run).or_default().push(Entry { step: step.clone(), claim });
        if step.id == ResourceId::Packages {
            self.progress.in_long_stage = Some(self.at);
        }
        self.progress.fleet.make(self.at, step)?;
        self.progress.advance(1);
        Ok(())
    }

    fn give_back<'i>(&mut self, ids: impl Iterator<Item = &'i ResourceId>) {
        let claims = &self.node().records.claims;
        let mut firsts: Vec<_> = ids.filter_map(|id| claims.get(id).cloned()).collect();
        firsts.sort_by_key(|first| {
            let is_trigger = first.id.to_string().ends_with(".automount");
            (first.takes_up_files(), !matches!(first.edit, Edit::Service { .. }), is_trigger)
        });
        for first in firsts {
            if self.goes_on()
                && self
                    .node()
                    .step_back(&first)
                    .is_none_or(|back| self.take(&back, Claim::GivenBack(first.clone().into())))
            {
                self.node().records.claims.remove(&first.id);
            }
        }
    }

    fn reach(&mut self, items: &[Item]) {
        for item in items {
            if !self.goes_on() {
                return;
            }
            match (self.node().step_to(item), &item.resource) {
                (Some(step), _) => {
                    let is_first = step.is_claimed() && !self.node().records.claims.contains_key(&step.id);
                    self.take(&step, if is_first { Claim::Taken } else { Claim::Unchanged });
                }
                (None, Resource::Service(service)) => drop(self.node().records.due.remove(&service.unit)),
                (None, _) => {}
            }
        }
    }

    fn take_back(&mut self, mut entries: Vec<Entry>, peek: &[String]) {
        self.outcome.journalled = entries.iter().map(|entry| entry.step.id.clone()).collect();
        let mut seen = HashSet::new();
        entries.retain(|entry| entry.step.id == ResourceId::Packages || seen.insert(entry.step.id.clone()));
        entries.reverse();
        entries.sort_by_key(|entry| entry.step.takes_up_files());
        for Entry { step, claim } in &entries {
            if !self.goes_on() {
                break;
            }
            let back = self.node().step_back(step);
            if let Some(Step { edit: Edit::File { path, sides, .. }, .. }) = &back
                && peek.iter().any(|asked| std::path::Path::new(path).ends_with(asked))
            {
                let content = if let Some(FileState::Regular { content, .. }) = &sides[1] {
                    content.clone()
                } else {
                    "".into()
                };
                self.outcome.peeked.insert(path.clone(), content);
            }
            if back.is_none_or(|back| self.take(&back, Claim::Unchanged)) {
                let claims = &mut self.node().records.claims;
                match claim {
                    Claim::Unchanged => None,
                    Claim::Taken => claims.remove(&step.id),
                    Claim::GivenBack(first) => claims.insert(step.id.clone(), (**first).clone()),
                };
            }
        }
        for Entry { step, .. } in &entries {
            if let Edit::Service { service, sides: [before, _], .. } = &step.edit
                && !before.running
            {
                self.node().records.due.remove(&service.unit);
            }
        }
    }

    fn finish(mut self) -> Outcome {
        let is_run = matches!(self.work, Work::Run(_));
        if self.owes_reload && self.goes_on() {
            self.outcome.changes.push(Change::new(ResourceId::service(MANAGER), Action::Reload, ""));
        }
        if self.goes_on() {
            self.node().records.due.remove(MANAGER);
        }
        if is_run && let Err(why) = self.node().save_claims() {
            self.outcome.failure.get_or_insert_with(|| Failure::new(Subject::Node, why));
        }
        self.outcome
    }
}

impl Node {
    /// Only so that the files exist. The claims themselves are in `records`.
    pub fn save_claims(&mut self) -> Result<(), &'static str> {
        Copied::Claims.paths().iter().try_for_each(|path| self.keep_record(path, &Some("".into())))
    }
}
