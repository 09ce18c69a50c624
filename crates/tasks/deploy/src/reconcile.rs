//! Accounts for each planned change once a run has ended, so that the plan and the report agree.
//!
//! A plan is made before any package is installed, and packages make folders and files and start or stop services.
//! The agent then finds nothing to do, or updates what it was to create. The report tells what the whole run did.

use std::collections::{HashMap, HashSet};

use connection::{NodeChange, Report};
use protocol::{Action, Change, ResourceId};

/// For a plan that every node has carried out. Its changes are those of the report from `start` on.
///
/// Returns the changes that packages have made, for which no journal has a step.
pub fn reconcile(planned: &[NodeChange], report: &mut Report, start: usize) -> Vec<NodeChange> {
    let mut made = report.changes.split_off(start);
    let packages = made
        .iter()
        .filter(|made| matches!(made.change.resource, ResourceId::Packages | ResourceId::SlurmPackages));
    let with_packages: HashSet<_> = packages.map(|made| made.node.clone()).collect();
    let mut open = HashMap::<_, Vec<usize>>::new();
    for (position, made) in made.iter().enumerate() {
        open.entry((made.node.clone(), made.change.resource.clone())).or_default().push(position);
    }
    let mut by_packages = Vec::new();
    for planned in planned {
        let candidates = open.entry((planned.node.clone(), planned.change.resource.clone())).or_default();
        let same = candidates.iter().position(|&at| made[at].change.action == planned.change.action);
        if let Some(same) = same {
            candidates.remove(same);
        } else if !with_packages.contains(&planned.node) || !may_come_with_packages(&planned.change) {
            report.unneeded.push(planned.clone());
        } else if let Some(position) = candidates.pop() {
            made[position] = planned.clone();
        } else {
            by_packages.push(planned.clone());
        }
    }
    let mut unplanned: Vec<_> = open.into_values().flatten().collect();
    unplanned.sort_unstable();
    report.unplanned.extend(unplanned.into_iter().map(|position| made[position].clone()));
    report.changes.extend(made.into_iter().chain(by_packages.iter().cloned()));
    by_packages
}

/// For a plan that was given up halfway for `next`, which has what is still to do.
pub fn reconcile_first_part(planned: &[NodeChange], next: &[NodeChange], report: &mut Report, start: usize) {
    let key = |change: &NodeChange| (change.node.clone(), change.change.resource.clone());
    let made: HashSet<_> = report.changes[start..].iter().map(key).collect();
    let to_do: HashSet<_> = next.iter().map(key).collect();
    let done =
        planned.iter().filter(|planned| made.contains(&key(planned)) || !to_do.contains(&key(planned)));
    reconcile(&done.cloned().collect::<Vec<_>>(), report, start);
}

fn may_come_with_packages(change: &Change) -> bool {
    match change.action {
        Action::Create | Action::Update | Action::Start => true,
        Action::Stop => matches!(change.resource, ResourceId::Service(_)),
        Action::Remove | Action::Install | Action::Lock | Action::Restart | Action::Reload => false,
    }
}

#[cfg(test)]
mod tests {
    use Action::*;
    use ResourceId::{File, Folder, Packages, Service};

    use super::*;

    fn changes(list: &[(Action, ResourceId)]) -> Vec<NodeChange> {
        let change = |(action, resource): &(Action, ResourceId)| NodeChange {
            node: "n1".parse().unwrap(),
            change: Change::new(resource.clone(), *action, ""),
        };
        list.iter().map(change).collect()
    }

    fn after(planned: &[(Action, ResourceId)], made: &[(Action, ResourceId)]) -> Report {
        let mut report = Report { changes: changes(made), ..Report::default() };
        reconcile(&changes(planned), &mut report, 0);
        report
    }

    #[test]
    fn what_packages_bring_is_made_as_planned() {
        let planned = [
            (Install, Packages),
            (Create, File("/key".into())),
            (Start, Service("a".into())),
            (Create, Folder("/f".into())),
        ];
        let report = after(
            &planned,
            &[(Install, Packages), (Update, File("/key".into())), (Restart, Service("a".into()))],
        );
        assert_eq!((report.changes, report.unneeded, report.unplanned), (changes(&planned), vec![], vec![]));
    }

    #[test]
    fn nothing_else_is_claimed_and_both_differences_are_told() {
        let made = [(Update, File("/b".into()))];
        let report = after(&[(Create, Folder("/f".into()))], &made);
        assert_eq!((report.changes, report.unplanned), (changes(&made), changes(&made)));
        assert_eq!(report.unneeded, changes(&[(Create, Folder("/f".into()))]));
        let report = after(&[(Remove, Packages), (Restart, Service("a".into()))], &[(Remove, Packages)]);
        assert_eq!((report.changes.len(), report.unneeded), (1, changes(&[(Restart, Service("a".into()))])));
    }

    #[test]
    fn a_second_plan_takes_over_what_is_still_to_do() {
        let first =
            changes(&[(Install, Packages), (Create, Folder("/f".into())), (Create, File("/a".into()))]);
        let mut report = Report { changes: first[..1].to_vec(), ..Report::default() };
        reconcile_first_part(&first, &first[2..], &mut report, 0);
        assert_eq!((report.changes, report.unneeded), (first[..2].to_vec(), vec![]));
    }
}
