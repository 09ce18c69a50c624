//! `check --job`.

use super::{RESTART_SLURMD, check_until, finds, is_silent, rules};
use crate::harness::{ALL, Lab, eventually};

pub const STEPS: &[fn(&Lab)] =
    &[pending_jobs, jobs_and_reservations, failed_jobs, missing_prologs, preemption];

fn submit(lab: &Lab, options: &str, script: &str) -> String {
    lab.alice(&format!("sbatch --parsable {options} --wrap '{script}'"))
}

#[track_caller]
fn explained(lab: &Lab, id: &str, found: &[&str], words: &str) {
    check_until(lab, &["--job", id], |report| {
        rules(report) == found && report["findings"].to_string().contains(words)
    });
}

fn pending_jobs(lab: &Lab) {
    let running = lab.sleeper("-w ignis --mem=1536 -t 9", "RUNNING");
    let cases = [
        ("-w ignis".to_owned(), "other jobs hold the memory"),
        ("--hold".to_owned(), "scontrol release"),
        ("--begin=now+2hours".to_owned(), "may begin only in "),
        (format!("--dependency=afterok:{running}"), "depends on afterok"),
    ];
    let ids = cases.each_ref().map(|(options, _)| submit(lab, &format!("-o /dev/null {options}"), "true"));
    for (id, (_, words)) in ids.iter().zip(&cases) {
        explained(lab, id, &["job-pending"], words);
    }
    lab.run(&["check", "--job", &running]).exits(0).says("has not failed");
    lab.cancel_all();

    // Only a job that was queued before the limit came can be over it.
    let long = submit(lab, "-o /dev/null -t 60 --hold", "true");
    lab.root(
        "aura",
        "scontrol update PartitionName=vox MaxTime=10; scontrol update nodename=ignis state=drain reason=fan",
    );
    lab.root("aura", &format!("scontrol release {long}"));
    lab.root("ignis", "mount -t tmpfs none /srv/shared");
    let wide = submit(lab, "-o /dev/null -t 5 -N 3", "true");
    explained(lab, &long, &["job-pending"], "allows 00:10:00");
    explained(lab, &wide, &["share-not-shared", "job-pending"], "out of service: ignis");
    lab.cancel_all();
    lab.root("ignis", "umount /srv/shared");
    lab.root(
        "aura",
        "scontrol update PartitionName=vox MaxTime=INFINITE; scontrol update nodename=ignis state=resume",
    );
}

fn jobs_and_reservations(lab: &Lab) {
    let reserve = |options: &str| {
        lab.root(
            "aura",
            &format!("scontrol create reservation Reservation=course Duration=60 Nodes=ALL {options}"),
        )
    };
    let delete = || lab.root("aura", "scontrol delete Reservation=course");
    for (start, words) in [("now+20minutes", "would not end before"), ("now", "in the reservation course")] {
        reserve(&format!("Users=root Flags=MAINT StartTime={start}"));
        explained(lab, &submit(lab, "-o /dev/null -t 50", "true"), &["job-pending"], words);
        lab.cancel_all();
        delete();
    }
    reserve("Users=alice StartTime=now+20minutes");
    let id = submit(lab, "-o /dev/null -t 5 --reservation=course", "true");
    explained(lab, &id, &["job-pending"], "course opens in");
    lab.cancel_all();
    delete();

    // Slurm deletes a reservation with waiting jobs only once it has ended.
    reserve("Users=alice StartTime=now");
    let id = submit(lab, "-o /dev/null -t 5 --reservation=course --begin=now+10minutes", "true");
    lab.root("aura", "scontrol update Reservation=course EndTime=now+2");
    eventually("it is gone", || !lab.root("aura", "scontrol show reservation").contains("course"));
    explained(lab, &id, &["job-pending"], "reservation was deleted");
    lab.root("aura", &format!("scontrol update JobId={id} Reservation=; scontrol release {id}"));
    lab.root("aura", &format!("scontrol update JobId={id} StartTime=now"));
    eventually("the released job has run", || lab.job_state(&id) == "COMPLETED");
}

fn failed_jobs(lab: &Lab) {
    lab.root("aura", "install -d -o alice /opt/local");
    let cases = [
        ("-w rympha -D /opt/local", "true", "/opt/local does not exist on rympha"),
        ("-o out1", "no-such-program", "no-such-program: not found"),
        ("-o out2", "exit 3", "exited with status 3"),
        ("-o out3 --mem=30M", "tail /dev/zero", "more memory than it asked for"),
    ];
    let ids = cases.map(|(options, script, _)| submit(lab, options, script));
    for (id, (_, _, words)) in ids.iter().zip(cases) {
        explained(lab, id, &["job-failed"], words);
    }
    // Root must not read for a user what that user could not.
    lab.alice("ln -sf /etc/shadow out2");
    assert!(!lab.run(&["check", "--job", &ids[2]]).exits(1).stdout.contains("its output:"));
    lab.run(&["check", "--job", "99999"]).exits(2).says("no job 99999");
    lab.root("aura", "rm -r /opt/local /srv/shared/out?");
}

/// Runs `work` while all nodes have these further lines in `slurm.conf`.
fn with_conf(lab: &Lab, lines: &str, work: impl FnOnce()) {
    let restart = format!(
        "{RESTART_SLURMD}; [ $(hostname) != aura ] || {{ systemctl reset-failed; systemctl restart slurmctld; }}"
    );
    let edit = |script: &str| {
        ALL.iter().for_each(|node| drop(lab.root(node, &format!("cd /etc/slurm; {script}"))));
        ALL.iter().for_each(|node| drop(lab.root(node, &restart)));
    };
    edit(&format!("cp slurm.conf /root; echo '{lines}' >>slurm.conf"));
    work();
    lab.cancel_all();
    edit("cp /root/slurm.conf .");
}

fn missing_prologs(lab: &Lab) {
    let install = "printf '#!/bin/sh\n' >/opt/prolog; chmod 755 /opt/prolog";
    ["aura", "rympha"].iter().for_each(|node| drop(lab.root(node, install)));
    with_conf(lab, "Prolog=/opt/prolog", || {
        finds(lab, "program-missing", &["ignis"], "copy /opt/prolog from aura");
        let id = submit(lab, "-o /dev/null -w ignis", "true");
        explained(
            lab,
            &id,
            &["program-missing", "job-pending"],
            "the Prolog /opt/prolog cannot be started on ignis",
        );
        lab.root("ignis", install);
        finds(lab, "node-left-down", &["ignis"], "because its Prolog /opt/prolog failed");
        lab.root("aura", "scontrol update nodename=ignis state=resume");
    });
    ALL.iter().for_each(|node| drop(lab.root(node, "rm /opt/prolog")));
}

fn preemption(lab: &Lab) {
    let modes = [
        ("CANCEL", "was preempted: Slurm ended it"),
        ("REQUEUE", "and requeued"),
        ("SUSPEND", "is suspended: it was preempted"),
    ];
    let mut lines = "PreemptType=preempt/partition_prio\nPreemptMode=SUSPEND,GANG".to_owned();
    for ((mode, _), node) in modes.iter().zip(ALL) {
        lines += &format!("\nPartitionName={mode} Nodes={node} PreemptMode={mode}");
    }
    with_conf(lab, &format!("{lines}\nPartitionName=urgent Nodes=ALL PriorityTier=9"), || {
        let ids =
            modes.map(|(mode, _)| lab.sleeper(&format!("-p {mode} -c 6 --mem=50M --requeue"), "RUNNING"));
        lab.sleeper("-p urgent -N 3 -c 6 --mem=50M", "RUNNING");
        for (id, (mode, words)) in ids.iter().zip(modes) {
            explained(lab, id, &[if mode == "REQUEUE" { "job-pending" } else { "job-failed" }], words);
        }
    });
    is_silent(lab);
}
