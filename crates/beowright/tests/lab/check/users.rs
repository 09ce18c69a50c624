//! Faults that only an ordinary user meets. No rule knows any of them.

use super::{RESTART_SLURMD, finds, is_silent};
use crate::harness::Lab;

pub const STEPS: &[fn(&Lab)] = &[what_a_job_does_is_tried_as_a_user, a_process_beside_a_job, logouts];

fn what_a_job_does_is_tried_as_a_user(lab: &Lab) {
    let mode = |path: &str, wrong, right| (format!("chmod {wrong} {path}"), format!("chmod {right} {path}"));
    let file = |path: &str, text: &str| (format!("echo '{text}' >{path}"), format!("rm {path}"));
    let unit = |line: &str| {
        let (write, remove) =
            file("/etc/systemd/system/slurmd.service.d/z.conf", &format!("[Service]\n{line}"));
        let [inject, repair] =
            [write, remove].map(|step| format!("{step}; systemctl daemon-reload; {RESTART_SLURMD}"));
        (inject, repair)
    };
    let shell = |path| format!("usermod -s {path} alice");
    for ((inject, repair), words) in [
        (mode("/tmp", 755, 1777), "with mode 755, but a folder of 0:0 with mode 1777 on aura"),
        (mode("/dev/shm", 755, 1777), "cannot write 8 MiB in /dev/shm"),
        (mode("/dev/null", 600, 666), "cannot write to the device /dev/null"),
        (mode("/etc/hosts", 600, 644), "cannot resolve the name aura"),
        (mode("/run/munge", 700, 755), "cannot get a credential from munge"),
        (mode("/var/lib/slurm/slurmd", 700, 755), "cannot run a batch script"),
        (mode("$(cc -print-prog-name=cc1)", 700, 755), "cannot compile with cc"),
        (file("/etc/profile.d/z.sh", "exit 1"), "/etc/profile.d/z.sh"),
        (file("/etc/ld.so.preload", "/lib/gone.so"), "cannot be preloaded"),
        (file("/etc/slurm/plugstack.conf.d/z.conf", "required /gone.so"), "cannot run srun"),
        ((shell("/bin/false"), shell("/bin/bash")), "cannot start its login shell"),
        (unit("LimitNPROC=20"), "slurmd's max processes: 20"),
        (unit("ProtectHome=yes"), "cannot write in the home folder"),
    ] {
        lab.root("ignis", &inject);
        finds(lab, "user-step-fails", &["ignis"], words);
        lab.root("ignis", &repair);
    }
    is_silent(lab);
}

fn a_process_beside_a_job(lab: &Lab) {
    let id = lab.alice("sbatch --parsable -o /dev/null -w ignis --wrap 'timeout 60 sha256sum /dev/zero'");
    crate::harness::eventually("it runs", || lab.job_state(&id) == "RUNNING");
    is_silent(lab);
    lab.root("ignis", "systemd-run --quiet --collect --unit=stray --uid=admin timeout 60 md5sum /dev/zero");
    let words = format!("admin's process md5sum keeps a CPU busy outside Slurm, beside job {id} of alice");
    finds(lab, "stray-process", &["ignis"], &words);
    lab.root("ignis", "systemctl stop stray");
    lab.cancel_all();
}

fn logouts(lab: &Lab) {
    let file = "/etc/systemd/logind.conf.d/zz.conf";
    let restart = "systemctl restart systemd-logind";
    let inject = format!("printf '[Login]\nRemoveIPC=yes\n' >{file}; {restart}; rm {file}");
    super::fault(lab, "ignis", &inject, ("logout-removes-ipc", "has not read its files"), restart);
}
