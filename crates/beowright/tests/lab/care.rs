//! Years of a cluster's life in one story: an update, an upgrade of Slurm and the loss of the controller's disk, all
//! under the same jobs.

use serde_json::json;

use crate::{
    backup::{await_copies, lose_disk},
    harness::{ALL, Lab, MINIMAL, Ran, eventually},
    update::publish,
    upgrade::{has_completed, makes_a_step, newer_source, stepping_job},
};

#[test]
#[ignore = "slow: scripts/test --slow runs it"]
fn no_job_or_record_is_lost_through_an_update_a_newer_slurm_and_a_restore() {
    let source = newer_source();
    let file = MINIMAL
        .replace(r#"["controller", "compute"]"#, r#"["controller"]"#)
        .replace("aura,rympha,ignis", "rympha,ignis")
        .replace("[slurm.options]", "[slurm]\naccounting = true\n\n[slurm.options]");
    let lab = Lab::up_with(&file, &["--release", "debian-13", "--preinstall"]);
    lab.apply().exits(0);
    let first = job(&lab, "-w rympha", "updated", "RUNNING");

    let long = an_update_rolls(&lab);
    let queued = job(&lab, "--exclusive -N 2", "end", "PENDING");

    let stepping = stepping_job(&lab, "rympha,ignis");
    lab.edit("[slurm]\n", &format!("[slurm]\n{source}"));
    lab.apply().exits(0).went_as_planned();
    makes_a_step(&lab, &stepping);
    lab.alice(&format!("touch stop; ! grep -B 5 failed steps-{stepping}"));
    assert_eq!(lab.root("aura", "sinfo -hN -o %v | cut -c 1-5 | sort -u"), "26.05");
    let late = job(&lab, "-w rympha", "end", "RUNNING");

    [&first, &stepping].iter().for_each(|id| has_completed(&lab, id));
    let records =
        || lab.root("aura", "sacct -anP -S now-1day -E now -s CD -o JobID,User,Account,Start,End,NodeList");
    let (before, runs) = (records(), lab.run(&["history", "--json"]).json()["runs"].clone());
    await_copies(&lab, 2);
    lose_disk(&lab, "aura");
    lab.run(&["restore", "--yes"]).exits(0);

    assert_eq!([&long, &late, &queued].map(|id| lab.job_state(id)), ["RUNNING", "RUNNING", "PENDING"]);
    let after = records();
    assert!(before.lines().all(|record| after.lines().any(|kept| kept == record)), "{before}\n\n{after}");
    let runs_now = lab.run(&["history", "--json"]).json()["runs"].clone();
    assert!(runs_now.as_array().unwrap().starts_with(runs.as_array().unwrap()), "{runs:#}\n{runs_now:#}");
    lab.undo().exits(1).says("took Slurm from 24.11 to 26.05");

    lab.alice("touch end");
    [&long, &late, &queued].iter().for_each(|id| has_completed(&lab, id));
    assert_eq!(
        lab.root("aura", "sacct -nXP -u alice -S now-1day -D -o State | uniq -c | xargs"),
        "5 COMPLETED"
    );
    lab.assert_settled();
    lab.run(&["check"]).exits(0);
}

/// It runs until the file `end` appears in the share.
fn job(lab: &Lab, options: &str, end: &str, state: &str) -> String {
    let script = format!("srun sh -c \"until [ -e {end} ]; do sleep 1; done\"");
    let id = lab.alice(&format!("sbatch --parsable --no-requeue -o /dev/null {options} --wrap '{script}'"));
    eventually(&format!("job {id} is {state}"), || lab.job_state(&id) == state);
    id
}

/// Returns a job that has started on the first node that was updated, and has outlived the controller's reboot.
fn an_update_rolls(lab: &Lab) -> String {
    publish(lab, "begin tool 1; publish");
    let source = "echo 'deb [trusted=yes] file:/srv/shared/repository ./' >/etc/apt/sources.list.d/own.list";
    for node in ALL {
        lab.root(node, &format!("{source}; apt-get -q update; apt-get -qy install tool"));
    }
    publish(lab, "begin tool 2; script postinst 'touch /run/reboot-required'; publish");
    let update = lab.command(&["update", "--yes", "--json"]).spawn().unwrap();
    eventually("the update waits for the busy node", || lab.root("aura", "sinfo -RhN -o %N") == "rympha");
    let long = job(lab, "-w ignis", "end", "RUNNING");
    lab.alice("touch updated");
    let done = Ran::from(update.wait_with_output().unwrap()).exits(0).json();
    assert_eq!(done["rebooted"], json!(["ignis", "rympha", "aura"]), "{done:#}");
    long
}
