//! `check --job`.

use super::{check_until, rules};
use crate::harness::{Lab, eventually};

pub const STEPS: &[fn(&Lab)] = &[pending_jobs, jobs_and_reservations, failed_jobs];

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

    lab.root(
        "aura",
        "scontrol update PartitionName=vox MaxTime=10; scontrol update nodename=ignis state=drain reason=fan",
    );
    lab.root("ignis", "mount -t tmpfs none /srv/shared");
    let [long, wide] =
        ["-t 60", "-t 5 -N 3"].map(|options| submit(lab, &format!("-o /dev/null {options}"), "true"));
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
