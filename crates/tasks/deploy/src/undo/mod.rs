//! Takes back the newest apply, from each node's own journal.

mod gaps;

use std::collections::{HashMap, HashSet};

use connection::{
    Access, Connection, Error, Folded, NodeChange, NodeFailure, Outcome, Plan, Report, Undone, all_failures,
    folded_lines, folded_problems,
    ledger::{self, Applied, Ledger, Record, Run},
    member_target, registration, target,
};
use fleet::Target;
use nodeset::NodeName;
use plan::{
    Member, NodePlan, Stage,
    services::{
        shares::is_export,
        slurm::{SLURMCTLD, SLURMD},
    },
    survey,
};
use platform::Platform;
use protocol::{
    Action, Bytes, Change, Effect, Problem, ResourceId, Warnings,
    own::programs_journal,
    wire::{PreviewRevert, Revert, Trial, TrialWork},
};
use spec::Cluster;

use crate::{
    Task,
    daemons::{self, LogFiles},
    departure::Departure,
    guard::{self, Guard, Scene},
    history::no_such_run,
    inspect::survey_nodes,
    key_change, leavers, network,
    own::Due,
    programs::{Confs, Programs},
    reconcile::reconcile,
    recovery::conf_of,
    stages::{Next, RunState, Staged, refresh, refused, restarts_slurm, take_outcomes},
    upgrade::releases::undo_refusal,
    vault,
};

/// The position of the run to take back. One that is partly undone may be passed, since a dead node never answers.
fn choose(ledger: &Ledger, asked: Option<&str>) -> Result<Option<usize>, Error> {
    let stands = |run: &Run| run.undoes.is_none() && run.restored.is_none() && run.undone != Undone::Yes;
    let Some(id) = asked else { return Ok(ledger.runs.iter().rposition(stands)) };
    if ledger.updates.iter().any(|run| run.id == id) {
        let next = format!("`beowright history {id}` lists the old versions, for the package manager");
        return Err(Error::Usage(Problem::new(
            format!("run {id} is an update, which cannot be undone"),
            next,
        )));
    }
    let position = ledger.runs.iter().position(|run| run.id == id).ok_or_else(|| no_such_run(id))?;
    if !stands(&ledger.runs[position]) {
        return Err(Error::Usage(Problem::new(
            format!("run {id} is an undo or a restore, or is undone already"),
            "`beowright apply` makes changes again",
        )));
    }
    match ledger.runs[position + 1..].iter().rfind(|run| stands(run) && run.undone == Undone::No) {
        Some(later) => Err(Error::Usage(Problem::new(
            format!("run {} came after {id} and builds on it", later.id),
            "undo that one first",
        ))),
        None => Ok(Some(position)),
    }
}

/// The journals would bring back a `slurm.conf` that names the earlier controller. `runs` starts with the one to undo.
fn refuse_across_a_move(runs: &[Run], changes: &[Folded<Change>]) -> Result<(), Error> {
    let Some(former) = runs.iter().find_map(|run| run.restored.as_ref()?.moved_from.as_ref()) else {
        return Ok(());
    };
    let is_conf = |made: &Folded<Change>| matches!(&made.what.resource, ResourceId::File(path) if path.ends_with("/slurm.conf"));
    if !changes.iter().any(is_conf) {
        return Ok(());
    }
    Err(Error::Usage(Problem::new(
        format!(
            "run {} changed slurm.conf while {former} was the controller, and would give it that role back",
            runs[0].id
        ),
        "take its changes out of the cluster file, and apply",
    )))
}

pub fn undo(task: &Task, asked: Option<&str>, access: &Access) -> Result<Report, Error> {
    let mut connection = Connection::to_controller(task.cluster, access)?;
    connection.lock("undo", [])?;
    let mut ledger = Ledger::load(&connection)?;
    let Some(position) = choose(&ledger, asked)? else {
        return Ok(Report {
            warnings: Warnings::from_iter(["there is no run left to undo"]),
            ..Report::default()
        });
    };
    let undone = ledger.runs[position].clone();
    refused(&connection, undo_refusal(&ledger.upgrades, &undone.id).as_slice())?;
    let Record { before, members, detail, presumed, .. } = Record::load(&connection, &undone.id)?;
    refuse_across_a_move(&ledger.runs[position..], &detail.changes)?;
    // The file knows best how to reach a node today.
    let current: HashMap<_, _> = task.cluster.nodes.iter().map(|node| (&node.name, node)).collect();
    let targets =
        members.iter().map(|member| match current.get(&member.name).map(|node| target(task.cluster, node)) {
            // The run may have moved it, and the file may have either address by now.
            Some(Target { elsewhere: None, name, host }) => {
                let other = [member.address]
                    .into_iter()
                    .chain(member.former)
                    .find(|address| address.to_string() != host);
                Target { name, host, elsewhere: other }
            }
            Some(target) => target,
            None => member_target(member),
        });
    connection.reach(&targets.collect::<Vec<_>>())?;
    let nodes: Vec<_> = members.iter().map(|member| member.name.clone()).collect();
    connection.lock("undo", nodes.iter().cloned())?;

    let Foreseen { mut plan, mut guard, rewired, journalled, odd_conf, due, with_programs } =
        preview(&mut connection, task, &ledger, &undone, before.as_ref(), &nodes)?;
    let keys = key_change::Restored::foresee(&mut connection, task.cluster, &undone.id, &plan);
    keys.guard(task.cluster, &mut guard);
    key_change::guard_unfinished(task.cluster, &plan, &mut guard);
    let mut own_steps = detail.changes;
    own_steps.retain(|made| !presumed.contains(made));
    let gaps: Warnings =
        gaps::lost_steps(&own_steps, &journalled).into_iter().map(Problem::from).chain(odd_conf).collect();
    plan.warnings.extend(gaps.iter().cloned());
    // An undo that was cut off has not shown that the run cannot be taken back whole.
    let has_failed_before = (ledger.runs.iter())
        .any(|run| run.undoes.as_ref() == Some(&undone.id) && run.outcome == Outcome::Failed);
    let departure = Departure::of_undo(task, &ledger, before.as_ref(), &plan.changes);
    departure.announce(&connection, &guard, &mut plan)?;
    refused(&connection, &plan.refusals)?;
    refused(&connection, &guard.refusals(&connection)?)?;
    if !plan.changes.is_empty() {
        access.console.confirm(&plan)?;
        refused(&connection, &guard.refusals(&connection)?)?;
    }

    let run = Run {
        nodes: undone.nodes.clone(),
        note: task.note.clone(),
        ..Run::begin(&ledger.runs, &access.admin, Some(undone.id.clone()))
    };
    let mut report = Report { run: Some(run.id.clone()), warnings: gaps, ..Report::default() };
    departure.begin(&mut connection, &mut report)?;
    let record = Record { before: ledger.applied.clone(), members, ..Record::default() };
    record.save(&connection, &run.id)?;
    // Until every node has answered, a node that the run added is one that still has to be cleaned.
    ledger.leaving.extend(record.members.iter().cloned());
    // slurmctld runs on its present file until it restarts. If this run ends first, the next guard must know that.
    let slurm_conf = ledger.slurm_conf().cloned();
    ledger.applied = before.clone().map(|before| Applied { slurm_conf, ..before });
    ledger.shares_checked = false;
    ledger.runs[position].undone = Undone::Partly;
    ledger.runs.push(run.clone());
    ledger.save(&connection)?;

    let mut carry_out = || {
        connection.progress(&format!("taking back run {}", undone.id));
        if guard.controller_runs && restarts_slurm(&plan) {
            daemons::drain_before_restart(&connection, |_| false)?;
        }
        vault::give_back(&mut connection, &nodes)?;
        keys.keep(&connection, task.cluster)?;
        let revert = Revert { run: run.id.clone(), undone: undone.id.clone() };
        for wave in waves(task.cluster, &plan, &nodes).into_iter().filter(|wave| !wave.is_empty()) {
            let outcomes = connection.ask_each(wave.into_iter().map(|node| (node.clone(), revert.clone())));
            take_outcomes(&mut connection, outcomes, &mut report);
            // Packages take minutes, and the queue has moved on meanwhile.
            refused(&connection, &guard.late_refusals(&connection))?;
        }
        let mut is_restored = connection.failures.is_empty();
        let mut restarts = Restarts {
            connection: &mut connection,
            guard: &guard,
            run: &run.id,
            nodes: &nodes,
            report: &mut report,
        };
        let restarted = restarts.go_through(..).map(drop);
        if restarted.is_ok() {
            ledger.applied.clone_from(&before);
            let revert = Revert { undone: programs_journal(&undone.id), ..revert.clone() };
            let outcomes =
                connection.ask_each(with_programs.iter().map(|node| (node.clone(), revert.clone())));
            take_outcomes(&mut connection, outcomes, &mut report);
        }
        is_restored &= restarted.is_ok() && connection.failures.is_empty() || with_programs.is_empty();
        daemons::notice_deaths(&mut connection, &LogFiles::default(), &report);
        let restarts = |made: &NodeChange| made.change.effects.contains(&Effect::Restarts(SLURMCTLD.into()));
        if restarted.is_ok() && task.cluster.standby().is_some() && report.changes.iter().any(restarts) {
            daemons::save_partitions(&connection)?;
        }
        departure.finish(&mut connection, &mut report)?;
        leavers::after_undo(&mut connection, task.cluster, &record.members, &mut ledger, &mut report)?;
        let failed = connection.failures.len();
        let revert = Revert { undone: Trial::journal_of(&undone.id), ..revert };
        restore_networks(&mut connection, task.cluster, &record.members, &rewired, revert, &mut report)?;
        is_restored &= connection.failures.len() == failed;
        due.restart(&mut connection, &run.id, &mut report)?;
        if restarted.is_ok() && connection.failures.is_empty() {
            reconcile(&plan.changes, &mut report, 0);
        }
        // Repeating an undo that failed must not take back the run before. But a restored file
        // may be one that no daemon starts with, so a second try ends the matter.
        if is_restored && (connection.failures.is_empty() && restarted.is_ok() || has_failed_before) {
            ledger.runs[position].undone = Undone::Yes;
            // After a first run that is only partly undone, nodes that no roster lists may still hold the key.
            let has_remains = ledger.runs[..position].iter().any(|run| run.undone == Undone::Partly);
            if ledger.applied.is_some() || !has_remains {
                ledger.leaving.clear();
            }
            if ledger.applied.is_none() && !has_remains {
                ledger::keep_munge_key(&connection, None)?;
                vault::discard(&connection)?;
            }
        }
        restarted.and_then(|()| await_workers(&mut connection, &mut report))
    };
    let error = carry_out().err();
    report.failures = all_failures(&connection, error)?;
    if let Err(error) = ledger.close_run(&connection, record, &report.changes, &report.failures) {
        report.failures = all_failures(&connection, Some(error))?;
    }
    if ledger.applied.is_some() && report.failures.is_empty() {
        crate::backup::renew(&connection, nodes, &mut report);
    }
    Ok(report)
}

/// Once the files are back, each stage restarts the daemons that read them.
struct Restarts<'a, 'c> {
    connection: &'a mut Connection<'c>,
    guard: &'a Guard,
    run: &'a str,
    nodes: &'a [NodeName],
    report: &'a mut Report,
}

impl<'c> Staged<'c> for Restarts<'_, 'c> {
    fn make(&mut self, stage: Stage) -> Result<Next, Error> {
        refresh(self.connection, self.run, stage, self.nodes, self.report).map(|()| Next::GoOn)
    }

    fn state(&mut self) -> RunState<'_, 'c> {
        RunState {
            connection: self.connection,
            guard: self.guard,
            logs: LogFiles::default(),
            report: self.report,
        }
    }
}

/// The jump node may lose its way to the others, so it goes last, unless they all go back to another subnet.
fn restore_networks(
    connection: &mut Connection,
    cluster: &Cluster,
    members: &[Member],
    rewired: &HashSet<NodeName>,
    revert: Revert,
    report: &mut Report,
) -> Result<(), Error> {
    let jump = members
        .iter()
        .find(|member| Some(&member.name) == cluster.ssh.jump.as_ref() && member.former.is_none());
    let trials = rewired.iter().map(|node| (node.clone(), TrialWork::Revert(revert.clone())));
    let (last, first): (Vec<_>, Vec<_>) =
        trials.partition(|(node, _)| jump.is_some_and(|jump| jump.name == *node));
    network::on_trial(connection, cluster, "undo", first, report)?;
    // The next try needs it to reach those that have failed.
    if !connection.failures.is_empty() {
        return Ok(());
    }
    let done: HashSet<_> =
        connection.nodes().into_iter().filter(|node| last.iter().all(|(jump, _)| jump != node)).collect();
    network::on_trial(connection, cluster, "undo", last, report)?;
    connection.excuse(|node| done.contains(node));
    Ok(())
}

/// File servers, the gateway and the master subnet manager go last, since the others need them until they
/// are done. Where a share or its client comes back, they go first.
fn waves<'a>(cluster: &Cluster, plan: &Plan, nodes: &'a [NodeName]) -> [Vec<&'a NodeName>; 2] {
    let gateways = cluster.networks.iter().filter_map(|network| Some(network.nat()?.node));
    let exports = || plan.changes.iter().filter(|planned| is_export(&planned.change.resource));
    let providers: HashSet<_> = exports()
        .map(|planned| &planned.node)
        .chain(gateways.map(|position| &cluster.nodes[position].name))
        .chain(cluster.subnet_managers().take(1).map(|node| &node.name))
        .collect();
    let (providers, others) = nodes.iter().partition(|node| providers.contains(node));
    let mounts = |planned: &NodeChange| {
        planned.change.effects.iter().any(|effect| matches!(effect, Effect::Mounts(_)))
    };
    if exports().any(|planned| planned.change.action == Action::Create) || plan.changes.iter().any(mounts) {
        [providers, others]
    } else {
        [others, providers]
    }
}

/// How things were may have been broken, so a node that stays away is no failure of the undo.
fn await_workers(connection: &mut Connection, report: &mut Report) -> Result<(), Error> {
    let restart = Effect::Restarts(SLURMD.into());
    let restarted = report.changes.iter().filter(|made| made.change.effects.contains(&restart));
    let restarted: Vec<_> = restarted.map(|made| made.node.clone()).collect();
    let known = connection.failures.len();
    if !restarted.is_empty() {
        registration::wait(connection, restarted, None, report)?;
    }
    let absent: Vec<_> =
        connection.failures.drain(known..).map(|failed| (failed.node, failed.failure.message)).collect();
    report.warnings.extend(folded_problems(&absent));
    Ok(())
}

struct Foreseen {
    plan: Plan,
    guard: Guard,
    /// The nodes whose network goes back.
    rewired: HashSet<NodeName>,
    /// The resources that each node's journal has a step for.
    journalled: HashMap<NodeName, HashSet<ResourceId>>,
    /// Which nodes would be left with another `slurm.conf`.
    odd_conf: Vec<Problem>,
    due: Due,
    /// The nodes on which the run has changed programs that `slurm.conf` names.
    with_programs: Vec<NodeName>,
}

fn preview(
    connection: &mut Connection,
    task: &Task,
    ledger: &Ledger,
    undone: &Run,
    before: Option<&ledger::Applied>,
    nodes: &[NodeName],
) -> Result<Foreseen, Error> {
    let peek = vec!["slurm.conf".to_owned()];
    let call = PreviewRevert { undone: undone.id.clone(), then: NodePlan::refreshment().items(), peek };
    let mut plan = Plan { last_run: Some(undone.clone()), ..Plan::default() };
    let (mut restored, mut kept) = (HashMap::new(), Vec::new());
    let mut journalled = HashMap::<_, HashSet<_>>::new();
    let mut due = Due::default();
    let mut outcomes = due.preview(connection, nodes, &call);
    let with_programs = outcomes.iter().filter(|(_, outcome)| outcome.has_programs);
    let with_programs: Vec<_> = with_programs.map(|(node, _)| node.clone()).collect();
    let programs = PreviewRevert { undone: programs_journal(&undone.id), then: Vec::new(), peek: Vec::new() };
    outcomes.extend(due.preview(connection, &with_programs, &programs));
    for (node, outcome) in outcomes {
        plan.add_changes(&node, &outcome.changes);
        outcome.leaving.iter().for_each(|own| plan.subsystems.learn_leaving(own));
        restored.extend(outcome.peeked.into_values().map(|conf| (node.clone(), conf)));
        kept.extend(outcome.kept.into_iter().map(|text| (node.clone(), text)));
        journalled.entry(node.clone()).or_default().extend(outcome.journalled);
        if let Some(failure) = outcome.failure {
            connection.drop_out(NodeFailure { node, failure });
        }
    }
    let network = PreviewRevert { undone: Trial::journal_of(&undone.id), then: Vec::new(), peek: Vec::new() };
    let mut rewired = HashSet::new();
    let outcomes = due.preview(connection, nodes, &network);
    for (node, outcome) in outcomes.into_iter().filter(|(_, outcome)| !outcome.journalled.is_empty()) {
        plan.add_changes(&node, &outcome.changes);
        outcome.leaving.iter().for_each(|own| plan.subsystems.learn_leaving(own));
        journalled.entry(node.clone()).or_default().extend(outcome.journalled);
        rewired.extend((!outcome.changes.is_empty()).then_some(node));
    }
    plan.put_removals_first();

    // The nodes that the run left alone matter only to Slurm, and one that is off is no failure.
    let head = connection.controller.clone();
    let involved: HashSet<_> = nodes.iter().chain([&head]).cloned().collect();
    let bears_on_all = !restored.is_empty() || restarts_slurm(&plan);
    let others = task.cluster.nodes.iter().filter(|node| bears_on_all && !involved.contains(&node.name));
    let others: Vec<_> = others.map(|node| target(task.cluster, node)).collect();
    connection.reach(&others)?;
    let names = involved.iter().cloned().chain(others.into_iter().map(|target| target.name));
    let facts = survey_nodes(connection, names, &survey::survey(task.cluster, ledger.roster()));
    let unseen = connection.excuse(|node| !involved.contains(node));
    connection.need_controller()?;
    (plan.warnings, plan.failures) = (folded_lines(&kept).collect(), connection.failures.clone());

    if let Some(platform) = Platform::of(&facts[&head].os) {
        plan.learn_subsystems(ledger.applied.iter().chain(before).map(|applied| &*applied.file), platform);
    }

    due.teach(&mut plan.subsystems);

    plan.refusals.extend(crate::restore::unfinished(&facts[&head]));
    plan.refusals.extend(crate::directory::lockout(&plan.changes, &facts));
    // A node that fetches its files only loses its copy, and then has the controller's.
    if let Some(served) = restored.get(&head).or(conf_of(&facts[&head])).cloned() {
        let fetches = |node| facts.get(node).is_some_and(|facts| plan::derived::configless::fetches(facts));
        restored.iter_mut().filter(|(node, _)| fetches(*node)).for_each(|(_, conf)| conf.clone_from(&served));
    }

    let present = guard::present_conf(connection, &facts[&head]);
    if let Some((platform, next)) = Platform::of(&facts[&head].os).zip(restored.values().next()) {
        let touched = task.cluster.nodes.iter().filter(|node| restored.contains_key(&node.name));
        let next = restored.get(&head).unwrap_or(next);
        let confs = Confs { path: &platform.slurm_conf(), next, present: present.as_ref() };
        plan.refusals
            .extend(Programs::new(task.cluster, touched, &confs, &plan.changes).refusals(connection));
    }
    let conf_now = |node: &NodeName| facts.get(node).and_then(|facts| conf_of(facts));
    // An undo that was cut off has put the file back already, and left the restart to this one.
    let unread = conf_now(&head).filter(|conf| restarts_slurm(&plan) && Some(*conf) != ledger.slurm_conf());
    let mut guard = Guard::new(&Scene {
        cluster: task.cluster,
        facts: &facts,
        ledger,
        present: present.as_ref(),
        next_conf: restored.get(&head).or(unread),
        next_state_dir: None,
        changes: &plan.changes,
        consent: task.consent,
    });
    let mut own_moves = HashMap::<_, (_, Vec<_>)>::new();
    for (node, after) in restored.iter().filter(|(_, after)| Some(*after) != restored.get(&head)) {
        if let Some(before) = conf_now(node) {
            own_moves.entry((&**before, &**after)).or_insert(((before, after), Vec::new())).1.push(node);
        }
    }
    for (confs, nodes) in own_moves.into_values() {
        guard.mind_own_conf(&nodes, confs, &facts[&head]);
    }
    let after = |node: &NodeName| restored.get(node).or(conf_now(node)).cloned().unwrap_or_default();
    let confs: HashMap<_, Bytes> = facts.keys().map(|node| (node.clone(), after(node))).collect();
    let odd_conf = [gaps::differing_confs(&head, &confs), gaps::unseen_confs(&unseen)];
    let odd_conf = odd_conf.into_iter().flatten().filter(|_| !restored.is_empty()).collect();
    Ok(Foreseen { plan, guard, rewired, journalled, odd_conf, due, with_programs })
}
