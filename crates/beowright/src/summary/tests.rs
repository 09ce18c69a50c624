//! Plans from the planner's own resources, compared as an agent would compare them.

use std::collections::HashMap;

use connection::{NodeChange, Plan};
use plan::{Blueprint, NodePlan, Refusal, Site};
use protocol::{Action, Change, Effect, FileState, Item, Resource, ResourceId, Wanted};
use text::unified_diff;

use super::MOST_LINES;

const MINIMAL: &str = include_str!("../../../../examples/minimal.toml");
const THREE_PC: &str = include_str!("../../../../examples/three-pc.toml");
const EVERY_SERVICE: &str = include_str!("../../../decide/plan/tests/planning/every-service.toml");
const HARDWARE: &str = "hardware = { sockets = 1, cores_per_socket = 6, threads = 1, memory = \"2G\" }";

/// `None` stands for bare machines.
fn nodes_of(file: Option<&str>) -> Vec<(nodeset::NodeName, NodePlan)> {
    let Some(file) = file else { return Vec::new() };
    let cluster = spec::Source::new("cluster.toml", file).parse().unwrap();
    let platform = platform::Platform::named("debian-12").unwrap();
    let site = Site::assume(&cluster, platform, platform.slurm);
    let blueprint = Blueprint::new(&cluster, &site);
    let nodes = cluster.nodes.iter().enumerate();
    nodes.map(|(position, node)| (node.name.clone(), blueprint.node(position).unwrap())).collect()
}

fn text_of(resource: Option<&Resource>) -> String {
    match resource {
        Some(
            Resource::File { state: Some(FileState::Regular { content, .. }), secret: false, .. }
            | Resource::Block { body: content, .. },
        ) => content.text().into_owned(),
        _ => String::new(),
    }
}

fn packages_of(resource: Option<&Resource>) -> &[String] {
    if let Some(Resource::Packages(packages)) = resource { &packages.names } else { &[] }
}

fn change(old: Option<&Resource>, new: Option<&Resource>, is_stale: bool) -> Option<Change> {
    let resource = new.or(old)?;
    let (action, effects) = match resource {
        Resource::Service(service) => {
            let is_on = |side: Option<&Resource>| matches!(side, Some(Resource::Service(it)) if it.wanted == Wanted::On);
            let unit = service.unit.clone();
            match (is_on(old), is_on(new)) {
                (false, true) => (Action::Start, vec![Effect::Starts(unit)]),
                (true, false) => {
                    let unmount = resource.id().mount_point().map(Effect::Unmounts);
                    (Action::Stop, [Effect::Stops(unit)].into_iter().chain(unmount).collect())
                }
                _ if !is_stale || service.wanted == Wanted::Off => return None,
                _ if service.reloads => (Action::Reload, Vec::new()),
                _ => (Action::Restart, vec![Effect::Restarts(unit)]),
            }
        }
        _ if old == new => return None,
        Resource::Packages(_) => {
            let only = |these, those| {
                packages_of(these).iter().filter(move |name| !packages_of(those).contains(name)).cloned()
            };
            let removed = only(old, new).map(Effect::RemovesPackage);
            (Action::Install, removed.chain(only(new, old).map(Effect::InstallsPackage)).collect())
        }
        Resource::Link(link) => (Action::Restart, vec![Effect::ResetsInterface(link.name.clone())]),
        Resource::Account(_) if new.is_none() => (Action::Lock, Vec::new()),
        Resource::Hostname(_) | Resource::OffLoopback { .. } => (Action::Update, Vec::new()),
        _ if old.is_none() => (Action::Create, Vec::new()),
        _ if new.is_none() => (Action::Remove, Vec::new()),
        _ => (Action::Update, Vec::new()),
    };
    // Only an edit's diff is ever shown, and a thousand nodes would take long otherwise.
    let is_edit = action == Action::Update || matches!(resource, Resource::Block { .. });
    let (before, after) = if is_edit { (text_of(old), text_of(new)) } else { Default::default() };
    let diff = if after.len() > 10_000 { "+many\n".repeat(9) } else { unified_diff(&before, &after) };
    Some(Change { effects, ..Change::new(resource.id(), action, diff) })
}

fn between(before: Option<&str>, after: Option<&str>) -> Plan {
    let (before, after) = (nodes_of(before), nodes_of(after));
    let mut plan = Plan::default();
    before.iter().chain(&after).for_each(|(_, node)| plan.subsystems.learn(node));
    let items_by_node = |nodes: &[(nodeset::NodeName, NodePlan)]| -> HashMap<_, _> {
        nodes.iter().map(|(name, plan)| (name.clone(), plan.items())).collect()
    };
    let (old_items, new_items) = (items_by_node(&before), items_by_node(&after));
    let leavers = before.iter().filter(|(name, _)| !new_items.contains_key(name));
    plan.removed_nodes =
        leavers.clone().filter(|_| !after.is_empty()).map(|(name, _)| name.clone()).collect();
    for (name, _) in after.iter().chain(leavers) {
        let [old, new] = [&old_items, &new_items].map(|items| items.get(name).map_or(&[][..], |items| items));
        let by_id = |items| -> HashMap<_, _> {
            <[Item]>::iter(items).map(|item| (item.resource.id(), &item.resource)).collect()
        };
        let (old_by_id, new_by_id) = (by_id(old), by_id(new));
        let mut stale = Vec::new();
        for item in old.iter().filter(|item| !new_by_id.contains_key(&item.resource.id())).chain(new) {
            let id = item.resource.id();
            let is_stale = stale.iter().any(|unit: &&String| id.is_service(unit));
            if let Some(change) = change(old_by_id.get(&id).copied(), new_by_id.get(&id).copied(), is_stale) {
                stale.extend(&item.restarts);
                plan.changes.push(NodeChange { node: name.clone(), change });
            }
        }
    }
    plan.put_removals_first();
    plan
}

#[track_caller]
fn printed(plan: &Plan) -> String {
    let text = anstream::adapter::strip_str(&super::plan(plan)).to_string();
    assert!(text.lines().count() <= MOST_LINES, "{text}");
    text
}

fn with_vespa() -> String {
    let vespa = format!("[[nodes]]\nnames = \"vespa\"\naddresses.cluster = \"192.168.0.4\"\n{HARDWARE}\n");
    MINIMAL.replace("aura,rympha,ignis", "aura,rympha,ignis,vespa") + &vespa
}

#[test]
fn a_first_plan() {
    insta::assert_snapshot!(printed(&between(None, Some(MINIMAL))));
}

#[test]
fn a_first_plan_with_the_monitor() {
    let file = THREE_PC.replacen("\"controller\"", "\"controller\", \"monitor\"", 1);
    insta::assert_snapshot!(printed(&between(None, Some(&file))));
}

#[test]
fn a_node_joins() {
    insta::assert_snapshot!(printed(&between(Some(MINIMAL), Some(&with_vespa()))));
}

#[test]
fn a_node_may_not_leave() {
    let refusals = vec![Refusal::new("vespa leaves, which would kill job 7\n  job 7 (alice)", "wait for it")];
    insta::assert_snapshot!(printed(&Plan { refusals, ..between(Some(&with_vespa()), Some(MINIMAL)) }));
}

#[test]
fn every_service_is_taken_back() {
    insta::assert_snapshot!(printed(&between(Some(EVERY_SERVICE), None)));
}

#[test]
fn a_thousand_nodes_of_many_kinds() {
    let mut file = MINIMAL.replace("192.168.0.0/24", "192.168.0.0/16");
    for kind in 1..=40 {
        let roles = ["\"compute\"", "\"login\"", "\"compute\", \"login\""][kind % 3];
        file += &format!(
            "[[nodes]]\nnames = \"rack{kind}-n[01-25]\"\nroles = [{roles}]\n\
             addresses.cluster = \"192.168.{kind}.[1-25]\"\n{}\n",
            HARDWARE.replace('6', &(2 * kind).to_string())
        );
    }
    insta::assert_snapshot!(printed(&between(Some(MINIMAL), Some(&file))));
}

#[test]
fn whatever_does_not_fit_is_counted() {
    let mut plan = between(Some(EVERY_SERVICE), None);
    let files: Vec<_> =
        plan.changes.iter().filter(|one| matches!(one.change.resource, ResourceId::File(_))).collect();
    let distinct =
        files.iter().map(|one| &one.change.resource).collect::<std::collections::HashSet<_>>().len();
    let actions = [Action::Remove, Action::Restart, Action::Create];
    let under = |action, one: &NodeChange| NodeChange {
        node: one.node.clone(),
        change: Change::new(one.change.resource.clone(), action, ""),
    };
    plan.changes =
        actions.iter().flat_map(|&action| files.iter().map(move |one| under(action, one))).collect();
    plan.refusals = (0..30).map(|job| Refusal::new(format!("job {job} runs"), "wait")).collect();
    plan.removed_nodes = vec![plan.changes[0].node.clone()];
    let text = printed(&plan);
    assert!(text.contains("\n  and 26 more\n") && text.contains("\n  the rest  "), "{text}");
    for action in actions {
        let told = |line: &str| {
            let list = line.split_once(&format!("  {action} "))?.1;
            let number = |text: &str| text.split(' ').next()?.parse::<usize>().ok();
            let more = list.split_once(" and ").and_then(|(_, more)| number(more));
            number(list).or(Some(list.matches(" /").count() + more.unwrap_or(0)))
        };
        assert_eq!(text.lines().filter_map(told).sum::<usize>(), distinct, "{action}\n{text}");
    }
}

#[test]
fn a_lost_address_is_a_removal_and_a_nodes_text_stays_text() {
    let effects =
        vec![Effect::ResetsInterface("eno1".into()), Effect::RemovesAddress("10.0.0.9/24".parse().unwrap())];
    let diff = "through netplan\n-address 10.0.0.9/24\n+address 10.0.0.2/24\n";
    let link = Change { effects, ..Change::new(ResourceId::Interface("eno1".into()), Action::Restart, diff) };
    let file = Change::new(
        ResourceId::File("/etc/motd".into()),
        Action::Update,
        "@@ -1,3 +1 @@\n hello\n-\x1b[2J\n-# END Beowright\n",
    );
    let mut plan = Plan::default();
    plan.add_changes(&"n1".parse().unwrap(), &[link, file]);
    insta::assert_snapshot!(printed(&plan));
}
