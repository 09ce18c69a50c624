use std::{fs, process::Child};

use super::{CARD, FOLDER, column, on_the_node};
use crate::harness::{Lab, Ran, eventually};

const BURN: [&str; 7] = ["hca", "firmware", "new.bin", "-w", "aura,rympha", "--yes", "--json"];

pub fn story(lab: &Lab) {
    fs::write(lab.path("new.bin"), "FS4 20.40.1000 MT_0000000223\n").unwrap();
    wrong_images_are_refused(lab);
    a_failure_stops_the_run_and_names_the_backup(lab);
    a_burn_waits_for_jobs_and_outlives_its_command(lab);
    another_psid_needs_both_names_and_a_reboot(lab);
    it_works_on_the_machine_itself(lab);
    secure_firmware_is_burnt_once_and_opensm_pauses_for_the_reset(lab);
    the_printed_way_back_works(lab);
    lockdown_and_virtual_functions_are_known_beforehand(lab);
    a_new_psid_is_verified_while_the_old_one_runs(lab);
}

fn flash(lab: &Lab, node: &str) -> String {
    lab.root(node, &format!("cat {FOLDER}/flash"))
}

fn drains(lab: &Lab) -> String {
    lab.root("aura", "sinfo -h -R -o '%N %E'")
}

fn start(lab: &Lab) -> Child {
    lab.command(&BURN).spawn().unwrap()
}

fn wrong_images_are_refused(lab: &Lab) {
    fs::write(lab.path("page.bin"), "<html>Not found</html>").unwrap();
    lab.run(&["hca", "firmware", "page.bin", "--yes"]).exits(2).says("page.bin is no sound firmware image");
    let all = lab.run(&["hca", "firmware", "new.bin", "--yes"]).exits(2);
    all.says("ignis: PSID mismatch").says("for another chip").says("-w aura,rympha takes only the others");
    let forced =
        ["hca", "firmware", "new.bin", "--yes", "--from-psid", "ISL1090110018", "--to-psid", "MT_0000000223"];
    lab.run(&forced).exits(2).says("cannot take the image");
    lab.root("aura", &format!("touch {FOLDER}/secure"));
    lab.run(&BURN).exits(2).says("--without-backup");
    lab.root("aura", &format!("rm {FOLDER}/secure"));
    lab.run(&BURN[..5]).exits(2).says("-20.31.1014 for MT_0000000223").says("pass --yes");
    assert_eq!(
        (drains(lab).as_str(), lab.root("rympha", "grep -c burn /var/lib/madeup/calls || true").as_str()),
        ("", "0")
    );
}

fn a_failure_stops_the_run_and_names_the_backup(lab: &Lab) {
    lab.root("rympha", &format!("touch {FOLDER}/failing"));
    let ran = lab.run(&BURN).exits(1).says("Flash write failed").says("it stays drained");
    let nodes = &ran.json()["nodes"];
    assert_eq!(column(nodes, "status"), ["failed", "not-started"]);
    let backup = nodes[0]["cards"][0]["backup"].as_str().unwrap();
    ran.says(&format!("mstflint -d {CARD} -i {backup} burn"));
    assert_eq!(
        lab.root("rympha", &format!("rm {FOLDER}/failing; cat {backup}")),
        "FS4 20.31.1014 MT_0000000223"
    );
    assert!(drains(lab).starts_with("rympha Beowright firmware update: it failed"));
    lab.run(&["hca", "list"]).says("has failed").says(backup);
}

fn a_burn_waits_for_jobs_and_outlives_its_command(lab: &Lab) {
    let job = lab.sleeper("-w aura", "RUNNING");
    lab.root("rympha", &format!("touch {FOLDER}/held; : >/var/lib/madeup/calls"));
    let mut killed = start(lab);
    eventually("it burns", || lab.root("rympha", "grep -c burn /var/lib/madeup/calls || true") == "1");
    killed.kill().unwrap();
    killed.wait().unwrap();
    lab.run(&["hca", "list"]).says("burning 20.40.1000; the backup is");
    lab.run(&["node", "reboot", "rympha", "--yes"]).exits(1).says("firmware is being burnt");
    lab.root("aura", "scontrol update nodename=rympha state=drain reason=fan");
    lab.root("rympha", &format!("rm {FOLDER}/held"));
    eventually("the burn has gone on", || flash(lab, "rympha").contains("20.40.1000"));

    let again = start(lab);
    eventually("aura is drained", || drains(lab).contains("aura Beowright firmware update"));
    assert_eq!(
        (lab.job_state(&job).as_str(), flash(lab, "aura").as_str()),
        ("RUNNING", "FS4 20.39.1002 MT_0000000223")
    );
    lab.cancel_all();
    let ran =
        Ran::from(again.wait_with_output().unwrap()).exits(0).says("stays drained for another reason: fan");
    assert_eq!(column(&ran.json()["nodes"], "status"), ["updated", "updated"]);
    assert_eq!(drains(lab), "rympha fan");
    lab.run(&["node", "resume", "rympha"]).exits(0);
    assert_eq!(column(&lab.run(&BURN).exits(0).json()["nodes"], "status"), ["current", "current"]);
}

fn another_psid_needs_both_names_and_a_reboot(lab: &Lab) {
    fs::write(lab.path("stock.bin"), "FS2 2.42.5000 MT_1090120019\n").unwrap();
    let burn = ["hca", "firmware", "stock.bin", "-w", "ignis", "--yes"];
    lab.run(&burn).exits(2).says("--from-psid ISL1090110018 --to-psid MT_1090120019");
    let named = |to| lab.run(&[&burn[..], &["--from-psid", "ISL1090110018", "--to-psid", to]].concat());
    named("MT_1090120018").exits(2).says("--to-psid names MT_1090120018");
    named("MT_1090120019").exits(0).says("rebooting ignis").says("ignis: runs 2.42.5000 now");
    assert_eq!(lab.root("ignis", "cat /sys/class/infiniband/mlx4_0/board_id"), "MT_1090120019");
    assert_eq!(drains(lab), "");
}

fn burn_on_rympha(lab: &Lab, image: &str, flags: &[&str]) -> Ran {
    fs::write(lab.path("other.bin"), format!("{image}\n")).unwrap();
    lab.run(&[&["hca", "firmware", "other.bin", "-w", "rympha"], flags].concat())
}

fn secure_firmware_is_burnt_once_and_opensm_pauses_for_the_reset(lab: &Lab) {
    let unit = "printf '[Service]\\nExecStart=/opt/opensm infinity\\n' >/run/systemd/system/opensm.service";
    let boot = lab.root(
        "rympha",
        &format!(
            "cp /bin/sleep /opt/opensm; {unit}; systemctl start opensm
             touch {FOLDER}/secure; : >/var/lib/madeup/calls; systemctl show -P InvocationID ssh"
        ),
    );
    let image = "FS4 20.41.1000 MT_0000000223";
    burn_on_rympha(lab, image, &["--without-backup"]).exits(2).says("with OpenSM stopped meanwhile");
    burn_on_rympha(lab, image, &["--without-backup", "--yes"]).exits(0).says("runs 20.41.1000 now");
    let after =
        "grep -c burn /var/lib/madeup/calls; systemctl is-active opensm; systemctl show -P InvocationID ssh";
    assert_eq!(lab.root("rympha", after), format!("1\nactive\n{boot}"));
    lab.root("rympha", &format!("systemctl stop opensm; rm {FOLDER}/secure"));
}

fn the_printed_way_back_works(lab: &Lab) {
    let old = flash(lab, "rympha");
    for (image, flags) in [
        ("FS4 20.42.1000 MT_0000000223", "--yes"),
        ("FS4 20.42.1000 MT_0000000225", "--yes --from-psid MT_0000000223 --to-psid MT_0000000225"),
    ] {
        lab.root("rympha", &format!("touch {FOLDER}/flawed"));
        let ran = burn_on_rympha(lab, image, &flags.split(' ').collect::<Vec<_>>()).exits(1).says("Bad CRC");
        assert_eq!(flash(lab, "rympha"), image);
        let said = ran.stdout + &ran.stderr;
        let (_, way_back) = said.split_once("to go back, on the node: ").unwrap();
        lab.root("rympha", &format!("rm {FOLDER}/flawed; {}", way_back.lines().next().unwrap()));
        assert_eq!(flash(lab, "rympha"), old);
        burn_on_rympha(lab, &old, &["--yes"]).exits(0);
    }
    assert_eq!(drains(lab), "");
}

fn lockdown_and_virtual_functions_are_known_beforehand(lab: &Lab) {
    let (image, count) =
        ("FS4 20.42.1000 MT_0000000223", format!("/sys/bus/pci/devices/{CARD}/sriov_numvfs"));
    lab.root("rympha", &format!("echo 2 >{count}"));
    burn_on_rympha(lab, image, &[]).exits(2).says("reboot the node, since a reset would remove");
    let lock = "mount -t tmpfs none /sys/kernel; mkdir /sys/kernel/security
                echo 'none [integrity] confidentiality' >/sys/kernel/security/lockdown";
    lab.root("rympha", &format!("rm {count}; {lock}"));
    burn_on_rympha(lab, image, &["--yes"]).exits(2).says("Secure Boot").says("mstflint_access");
    lab.run(&["hca", "set-mode", "eth", "-w", "rympha", "--yes"])
        .says("cannot be set: the kernel is locked down");
    lab.run(&["hca", "list"]).exits(0).says("not all could be read: the kernel is locked down");
    lab.root("rympha", "umount /sys/kernel");
}

fn a_new_psid_is_verified_while_the_old_one_runs(lab: &Lab) {
    let command = on_the_node("hca firmware - --yes --from-psid MT_0000000223 --to-psid MT_0000000224");
    let burn = format!("echo FS4 20.40.1000 MT_0000000224 | {{ {command}; }}");
    for _ in 0..2 {
        lab.try_as("root", "rympha", &burn).exits(0).says("Reboot it, and run this again");
    }
    assert_eq!(lab.root("rympha", "grep -rl MT_0000000224 /var/lib/beowright/firmware/backups || true"), "");
    lab.root("rympha", &format!("mstfwreset --boot {CARD}"));
    lab.try_as("root", "rympha", &burn).exits(0).says("runs 20.40.1000 now");
    assert_eq!(drains(lab), "");
}

fn it_works_on_the_machine_itself(lab: &Lab) {
    let burn =
        format!("echo FS2 2.42.5044 MT_1090120019 | gzip | {{ {}; }}", on_the_node("hca firmware - --yes"));
    lab.try_as("root", "ignis", &burn).exits(0).says("Reboot it, and run this again");
    assert!(drains(lab).starts_with("ignis Beowright firmware update: reboot it"));
    lab.root("ignis", &format!("mstfwreset --boot {CARD}"));
    lab.try_as("root", "ignis", &burn).exits(0).says("runs 2.42.5044 now").says("Backup on ignis");
    assert_eq!(drains(lab), "");
}
