//! A plan on one screen: what changes for whom, by subsystem, with whatever may hurt first.
//!
//! It starts from one row for each subsystem, which counts all that it does not name. Then it adds detail, the most
//! important first, for as long as there is room.

mod item;
mod rows;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use connection::Plan;
use protocol::Action;

use self::{
    item::{Item, Section},
    rows::{Group, Row},
};
use crate::{
    output::{BOLD, PLAIN, RED, paint},
    show,
};

const MOST_LINES: usize = 50;
/// What diffs leave free at first, so that rows can say which nodes get what.
const LINES_FOR_NODES: usize = 12;
const MOST_REFUSALS: usize = 4;

pub fn plan(plan: &Plan) -> String {
    let head = show::plan_head(plan) + &refusals(plan);
    if plan.changes.is_empty() {
        return head + show::no_changes(plan.failures.is_empty() && plan.refusals.is_empty());
    }
    let foot = format!("{}. --diff shows each in full.\n", show::tally(&plan.changes));
    let mut groups = BTreeMap::new();
    for item in item::items(plan) {
        let key = (item.what.section, item.what.subsystem);
        groups.entry(key).or_insert_with(|| Group::new(key.0, key.1)).items.push(item);
    }
    let mut summary = Summary { groups: groups.into_values().collect() };
    summary.fit(MOST_LINES.saturating_sub(head.lines().count() + foot.lines().count()));
    head + &summary.text() + &foot
}

/// Each follows in full, with its next step, as an error.
fn refusals(plan: &Plan) -> String {
    if plan.refusals.is_empty() {
        return String::new();
    }
    let mut text = paint(RED.bold(), "Refused, so apply would change nothing") + "\n";
    for refusal in plan.refusals.iter().take(MOST_REFUSALS) {
        text += &format!("  {}\n", paint(PLAIN, refusal.cause.lines().next().unwrap_or_default()));
    }
    if plan.refusals.len() > MOST_REFUSALS {
        text += &format!("  and {} more\n", plan.refusals.len() - MOST_REFUSALS);
    }
    text + "\n"
}

struct Summary<'a> {
    /// By section, then by subsystem.
    groups: Vec<Group<'a>>,
}

impl Summary<'_> {
    fn fit(&mut self, room: usize) {
        while self.height() > room && self.merge_last_groups() {}
        let spare = room.saturating_sub(LINES_FOR_NODES);
        // A block that comes or goes whole is the least of news.
        let is_whole = |item: &Item| matches!(item.what.action, Action::Create | Action::Remove);
        self.split_by_nodes(room, Section::Interruptions);
        self.split_by_nodes(room, Section::Removals);
        self.show_diffs(spare, |item| item.diffs.len() == 1 && !is_whole(item));
        self.split_by_nodes(room, Section::Changes);
        self.show_diffs(room, |item| !is_whole(item));
        self.show_diffs(spare, is_whole);
    }

    fn sections(&self) -> impl Iterator<Item = &[Group<'_>]> {
        self.groups.chunk_by(|a, b| a.section == b.section)
    }

    /// A section has a heading, and a blank line after it.
    fn height(&self) -> usize {
        self.sections().count() * 2 + self.groups.iter().map(Group::height).sum::<usize>()
    }

    /// In the longest section. Returns whether that had two.
    fn merge_last_groups(&mut self) -> bool {
        let longest = self.sections().filter(|groups| groups.len() > 1).max_by_key(|groups| groups.len());
        let section = longest.map(|groups| groups[0].section);
        let Some(last) = self.groups.iter().rposition(|group| Some(group.section) == section) else {
            return false;
        };
        let merged = self.groups.remove(last);
        self.groups[last - 1].absorb(merged);
        true
    }

    fn split_by_nodes(&mut self, room: usize, section: Section) {
        for position in 0..self.groups.len() {
            if self.groups[position].section == section {
                self.groups[position].is_split = true;
                self.groups[position].is_split = self.height() <= room;
            }
        }
    }

    fn show_diffs(&mut self, room: usize, is_chosen: impl Fn(&Item) -> bool) {
        let is_due = &|item: &Item| !item.shows_diffs && !item.diffs.is_empty() && is_chosen(item);
        let items = self.groups.iter().enumerate().flat_map(|(position, group)| {
            (0..group.items.len()).filter(move |&at| is_due(&group.items[at])).map(move |at| (position, at))
        });
        for (group, item) in items.take(MOST_LINES).collect::<Vec<_>>() {
            self.groups[group].items[item].shows_diffs = true;
            self.groups[group].items[item].shows_diffs = self.height() <= room;
        }
    }

    fn text(&self) -> String {
        let rows: Vec<_> = self.groups.iter().map(Group::rows).collect();
        let label_width = self.groups.iter().map(|group| group.label().len()).max().unwrap_or(0);
        let nodes_width = rows.iter().flatten().map(|row| row.nodes.len()).max().unwrap_or(0);
        let (mut text, mut section) = (String::new(), None);
        for (group, rows) in self.groups.iter().zip(rows) {
            if section != Some(group.section) {
                text += if section.replace(group.section).is_some() { "\n" } else { "" };
                text += &(paint(group.section.style().bold(), group.section.heading()) + "\n");
            }
            let mut label = group.label();
            for Row { nodes, what, diff } in rows {
                let label = paint(BOLD, &format!("{:label_width$}", std::mem::take(&mut label)));
                text += &format!("  {label}  {nodes:nodes_width$}  {}\n", paint(PLAIN, &what));
                for line in diff {
                    text += &format!("  {:label_width$}    {}\n", "", show::diff_line(line));
                }
            }
        }
        text + "\n"
    }
}
