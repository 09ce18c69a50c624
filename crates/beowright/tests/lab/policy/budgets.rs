//! A budget from its first day to its removal, with jobs in the queue throughout.

use super::{queued, submit};
use crate::harness::{Lab, eventually};

const STAMPS: &str = "/srv/shared/state/beowright-budgets";

pub fn story(lab: &Lab) {
    let file = lab.file();
    let (old, waiting) =
        (lab.sleeper("--requeue", "RUNNING"), lab.sleeper("-t 5 --begin=now+1day", "PENDING"));
    lab.edit(
        "shares = 3",
        "shares = 3\ngpu_hours = 1\n[slurm.accounts.speech]\ncore_hours = 9\nperiod = \"year\"",
    );
    lab.apply().exits(0).went_as_planned();
    lab.assert_settled();
    assert_eq!(
        [&old, &waiting].map(|id| queued(lab, id, "%T %q")),
        ["RUNNING normal", "PENDING budget-vision"]
    );
    lab.root("aura", &format!("scontrol requeue {old}; scontrol update JobId={old} StartTime=now"));
    eventually("the requeued job has the budget", || {
        renew(lab);
        queued(lab, &old, "%q") == "budget-vision"
    });
    lab.root("aura", &format!("scancel {old}"));
    assert!(lab.root("aura", "cat /etc/beowright/guide.md").contains("\n- speech: 9 core hours each year\n"));

    let running = it_holds(lab);
    it_starts_anew_once(lab, &running);
    drift_is_found_and_init_reads_it(lab);

    let running = lab.sleeper("-t 30", "RUNNING");
    lab.write_file(&file);
    lab.apply().exits(0).says("budget-vision goes with the first apply after its last job");
    assert_eq!(
        [&running, &waiting].map(|id| queued(lab, id, "%T %q")),
        ["RUNNING budget-vision", "PENDING normal"]
    );
    submit(lab, "alice", "--gres=gpu:8").exits(0);
    lab.cancel_all();
    lab.apply().exits(0);
    lab.assert_settled();
    lab.root(
        "aura",
        "! sacctmgr -nP list qos | grep budget && ! systemctl is-active beowright-budgets.timer",
    );
}

/// A run that is under way may have begun too early, so there are two.
fn renew(lab: &Lab) {
    lab.root("aura", "systemctl start beowright-budgets.service; systemctl start beowright-budgets.service");
}

/// In CPU seconds, as a user can see it.
fn used(lab: &Lab, account: &str) -> f64 {
    let shown = format!("scontrol show assoc_mgr flags=qos qos=budget-{account} | sed -n 's/ *UsageRaw=//p'");
    lab.alice(&shown).parse().unwrap()
}

/// Returns a job that runs although the budget is now below what it needs.
fn it_holds(lab: &Lab) -> String {
    submit(lab, "alice", "--gres=gpu:2 -t 31").exits(1).says("QOSGrpGRESMinutes");
    submit(lab, "bob", "--gres=gpu:8 -t 34").exits(1).says("16 CPUs for 34 minutes");
    submit(lab, "alice", "--qos=normal").exits(1);
    submit(lab, "alice", "-p small").exits(0).says("a job without --time gets 60 minutes");
    let running = lab.sleeper("--gres=gpu:1 -t 50", "RUNNING");
    let second = lab.sleeper("--gres=gpu:1 -t 20", "PENDING");
    eventually("it waits for the budget", || queued(lab, &second, "%r") == "QOSGrpGRESMinutes");
    lab.run(&["check", "--job", &second]).exits(1).says("the rest of the budget of vision");
    lab.alice(&format!("scancel {second}; srun -A speech --gres=gpu:1 -t 100 sleep 2"));
    lab.edit("gpu_hours = 1", "gpu_hours = 0");
    lab.apply().exits(0);
    submit(lab, "alice", "--gres=gpu:1 -t 1").exits(1);
    // slurmctld looks at the limits of running jobs twice a minute.
    std::thread::sleep(std::time::Duration::from_secs(35));
    assert_eq!(lab.job_state(&running), "RUNNING");
    lab.undo().exits(0);
    lab.edit("gpu_hours = 0", "gpu_hours = 1");
    running
}

fn it_starts_anew_once(lab: &Lab, running: &str) {
    let fair_share =
        || lab.root("aura", "sshare -nP -A vision -o RawUsage | head -n 1").parse::<f64>().unwrap();
    let restart = |how: &str| {
        lab.root("aura", &format!("{how}; systemctl start slurmctld"));
        eventually("slurmctld answers", || lab.try_as("root", "aura", "squeue").code == 0);
        renew(lab);
    };
    lab.root("aura", &format!("scancel {running}"));
    eventually("the job is counted", || used(lab, "vision") > 0.0);
    let (other, share) = (used(lab, "speech"), fair_share());
    assert!(other > 0.0);
    // The month ends while the controller is off.
    let a_month_ago = format!("echo 1 $(($(date -d $(date +%Y-%m-01) +%s) - 1)) >{STAMPS}/vision");
    restart(&format!("systemctl stop slurmctld; {a_month_ago}"));
    assert_eq!((used(lab, "vision"), used(lab, "speech")), (0.0, other));
    assert!(fair_share() > share / 2.0);
    // slurmctld dies before it has saved that.
    restart("systemctl kill -s KILL slurmctld; systemctl stop slurmctld");
    assert_eq!(used(lab, "vision"), 0.0);
    lab.alice("srun -t 1 sleep 2");
    eventually("the job is counted", || used(lab, "vision") > 0.0);
    restart("systemctl stop slurmctld");
    assert!(used(lab, "vision") > 0.0);
}

fn drift_is_found_and_init_reads_it(lab: &Lab) {
    lab.root(
        "aura",
        "sacctmgr -i modify account vision set QOS+=normal; systemctl stop beowright-budgets.timer",
    );
    lab.run(&["check"]).exits(1).says("charging of vision").says("no budget starts anew");
    lab.apply().exits(0);
    lab.run(&["check"]).exits(0).says("No findings.");
    lab.run(&["-f", "again.toml", "init", "--ssh-config", "lab/ssh_config", "aura", "spare", "gpu1"])
        .exits(0);
    let written = std::fs::read_to_string(lab.path("again.toml")).unwrap();
    for part in
        ["shares = 3\ngpu_hours = 1\nperiod = \"month\"", "period = \"year\"", "per_user = { cpus = 4 }"]
    {
        assert!(written.contains(part), "{written}");
    }
}
