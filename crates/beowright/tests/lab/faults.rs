//! One sick node is named with its cause, and the others are finished.

use std::{
    fs,
    io::Write,
    process::{Command, Stdio},
};

use serde_json::json;

use crate::harness::{BINARY, Lab, MINIMAL, Ran, eventually};

#[test]
#[ignore = "slow: scripts/test --slow runs it"]
fn a_sick_node_does_not_stop_the_others() {
    let lab = Lab::up(MINIMAL, "debian-12");
    // A way in that stays open when the admin's is broken.
    lab.root("ignis", "install -D -m 600 ~admin/.ssh/authorized_keys /root/.ssh/authorized_keys");
    let mut story = Story { lab: &lab, round: 0 };

    story.with(
        "mkdir -p /var/lib/beowright; mount -t tmpfs -o size=1M none /var/lib/beowright",
        "the disk is full",
        "umount /var/lib/beowright",
    );
    let hold_lock = "systemd-run -u holder perl -MFcntl -e 'open F, \">/var/lib/dpkg/lock-frontend\"; \
        $l = pack \"s s x4 q q i x4\", F_WRLCK, 0, 0, 0, 0; fcntl F, F_SETLK, $l; sleep 900'";
    story.with(hold_lock, "apt is locked by perl (process", "systemctl stop holder");
    lab.apply().exits(0);

    lab.run(&["lab", "power", "ignis", "off"]).exits(0);
    assert_eq!(lab.run(&["plan", "--json"]).exits(1).json()["unreachable"], json!(["ignis"]));
    story.fails_with("unreachable: ssh: connect to host 192.168.0.3 port 22: No route to host");
    lab.run(&["lab", "power", "ignis", "on"]).exits(0);

    story.with(
        "sed -i '1i sleep 600' ~admin/.bashrc",
        "it hangs: its login or a login script",
        "sed -i 1d ~admin/.bashrc",
    );
    story.with(
        "echo 'admin ALL=(ALL) NOPASSWD: !ALL' >/etc/sudoers.d/zz",
        "sudo is refused",
        "rm /etc/sudoers.d/zz",
    );
    story.with(
        "mount -t tmpfs -o size=4k none /etc/slurm; head -c 4096 /dev/zero >/etc/slurm/x",
        "the disk is full: cannot write /etc/slurm/cgroup.conf",
        "umount /etc/slurm",
    );
    story.with(
        "mount -t tmpfs -o size=4k none /var/log; mkdir /var/log/slurm; head -c 4096 /dev/zero >/var/log/x",
        "the disk is full: no room in /var/log",
        "umount -l /var/log",
    );
    story.with("mount -t tmpfs -o mode=1777 none /srv/shared", "it is not shared", "umount /srv/shared");
    story.with(
        "dpkg-divert --rename /usr/lib/x86_64-linux-gnu/slurm-wlm/task_cgroup.so",
        "task/cgroup",
        "dpkg-divert --rename --remove /usr/lib/x86_64-linux-gnu/slurm-wlm/task_cgroup.so",
    );
    story.with(
        "mkdir -p ~beowright-proof/.openmpi; echo pml=no_such >~beowright-proof/.openmpi/mca-params.conf",
        "an MPI job fails on it",
        "rm -r ~beowright-proof/.openmpi",
    );
    a_changed_host_key_is_refused(&mut story);
    assert_eq!(lab.apply().exits(0).json()["proven"], json!(["aura", "rympha", "ignis"]));

    a_node_that_freezes_in_mid_run_is_given_up(&lab);
    without_the_controller_nothing_is_changed(&lab);
    login_noise_and_other_shells_do_no_harm(&lab);
    the_sudo_password_is_asked_once(&lab);
}

struct Story<'a> {
    lab: &'a Lab,
    round: u32,
}

fn as_root_on_ignis(lab: &Lab, script: &str) {
    let mut ssh = Command::new("ssh");
    ssh.arg("-F").arg(lab.path("lab/ssh_config")).args(["root@ignis", script]);
    Ran::from(ssh.output().unwrap()).exits(0);
}

impl Story<'_> {
    #[track_caller]
    fn with(&mut self, fault: &str, cause: &str, repair: &str) {
        as_root_on_ignis(self.lab, fault);
        self.fails_with(cause);
        as_root_on_ignis(self.lab, repair);
    }

    /// Each round has a change of its own to deliver.
    #[track_caller]
    fn fails_with(&mut self, cause: &str) {
        self.round += 1;
        let file = self.lab.file();
        self.lab.write_file(&format!(
            "{}max_time = \"{}h\"\n",
            file.split("max_time").next().unwrap(),
            self.round
        ));
        let apply = self.lab.run(&["apply", "--yes", "--json", "--timeout", "10"]).exits(1);
        let failures = apply.json()["failures"].as_array().unwrap().clone();
        assert!(failures.len() == 1 && failures[0]["node"] == "ignis", "{}", apply.stderr);
        assert!(failures[0]["message"].as_str().unwrap().contains(cause), "{}", apply.stderr);
        let slurm = self.lab.root("rympha", "sinfo -h -o '%l %N'; srun -I60 -w rympha hostname");
        assert_eq!(slurm, format!("{}:00:00 aura,ignis,rympha\nrympha", self.round));
    }
}

fn a_changed_host_key_is_refused(story: &mut Story) {
    let known_hosts = story.lab.path("lab/known_hosts");
    let real = fs::read_to_string(&known_hosts).unwrap();
    let key = |node: &str| {
        real.lines()
            .find(|line| line.contains(node) && line.contains("ed25519"))
            .unwrap()
            .split(' ')
            .nth(2)
            .unwrap()
    };
    fs::write(&known_hosts, real.replace(key("ignis"), key("aura"))).unwrap();
    story.fails_with("its SSH host key has changed");
    story.lab.run(&["plan", "--accept-new-host-keys"]).exits(1).says("its SSH host key has changed");

    fs::write(
        &known_hosts,
        real.lines()
            .filter(|line| !line.contains("ignis"))
            .map(|line| format!("{line}\n"))
            .collect::<String>(),
    )
    .unwrap();
    story.lab.run(&["plan"]).exits(1).says("ignis: its SSH host key is not known");
    story.lab.run(&["plan", "--accept-new-host-keys"]).exits(0);
    fs::write(&known_hosts, real).unwrap();
}

fn a_node_that_freezes_in_mid_run_is_given_up(lab: &Lab) {
    lab.root("ignis", "rm /etc/beowright/machinefile");
    let mut apply = lab.command(&["apply", "--timeout", "10"]).stdin(Stdio::piped()).spawn().unwrap();
    eventually("the run holds its lock", || {
        lab.try_as("root", "ignis", "flock -n /run/beowright.lock true").code == 1
    });
    let agent = lab.root("ignis", "for p in /proc/[0-9]*; do ls -l $p/fd 2>/dev/null | grep -q beowright.lock && echo ${p#/proc/}; done; true");
    lab.root("ignis", &format!("kill -STOP {agent}"));
    apply.stdin.take().unwrap().write_all(b"yes\n").unwrap();
    Ran::from(apply.wait_with_output().unwrap()).exits(1).says("ignis: it hangs: no sign of life for 10 s");
    lab.root("ignis", &format!("kill -CONT {agent} || true"));
    lab.apply().exits(0);
}

fn without_the_controller_nothing_is_changed(lab: &Lab) {
    lab.run(&["lab", "power", "aura", "off"]).exits(0);
    assert_eq!(lab.apply().exits(1).says("aura: unreachable").changes(), [""; 0]);
    lab.run(&["lab", "power", "aura", "on"]).exits(0);
}

fn login_noise_and_other_shells_do_no_harm(lab: &Lab) {
    lab.root("aura", r#"sed -i '1i printf "{\\"Reply\\": \\xff\\e[31m no line end"; echo Permission denied >&2; (sleep 0.3; printf late) \&' ~admin/.bashrc"#);
    lab.root(
        "rympha",
        "apt-get -qy install tcsh; chsh -s /bin/tcsh admin; echo 'echo welcome' >~admin/.cshrc",
    );
    lab.root("ignis", "apt-get -qy --no-install-recommends install fish; chsh -s /usr/bin/fish admin; rm -r /var/lib/beowright/agent");
    assert_eq!(lab.apply().exits(0).changes(), [""; 0]);
    let run = lab.run(&["run", "-w", "rympha,ignis", "--", "printf", "%s\\n", "it's $HOME!"]).exits(0);
    assert_eq!((run.stdout.as_str(), run.stderr.as_str()), ("--- rympha,ignis ---\nit's $HOME!\n", ""));
    lab.run(&["run", "--", "exit 255"]).exits(1).says("aura,rympha,ignis: exit status 255");
    lab.run(&["run", "--sudo", "--", "sed -i /Reply/d ~admin/.bashrc; chsh -s /bin/bash admin"]).exits(0);
}

fn the_sudo_password_is_asked_once(lab: &Lab) {
    let demand = "rm /etc/beowright/machinefile; echo 'admin:open $esame' | chpasswd; echo 'admin ALL=(ALL) PASSWD: ALL' >/etc/sudoers.d/zz";
    lab.run(&["run", "--sudo", "--", demand]).exits(0);
    lab.apply().exits(1).says("aura,rympha,ignis: sudo needs a password");
    fs::write(lab.path("password"), "wrong\n").unwrap();
    lab.run(&["plan", "--sudo-password-file", "password"]).exits(1).says("sudo refused the password");
    fs::write(lab.path("password"), "open $esame\r\n").unwrap();
    lab.run(&["run", "--sudo", "--sudo-password-file", "password", "--", "id -un"])
        .exits(0)
        .says("--- aura,rympha,ignis ---\nroot\n");

    // `script` gives it a terminal.
    let mut script = Command::new("script");
    script
        .args(["-qefc", &format!("'{BINARY}' -f lab/cluster.toml apply --yes --diff"), "screen"])
        .current_dir(lab.folder.path());
    let mut apply = script
        .env("TERM", "xterm")
        .env_remove("NO_COLOR")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    eventually("it asks", || {
        fs::read_to_string(lab.path("screen")).is_ok_and(|screen| screen.contains("sudo password"))
    });
    std::thread::sleep(std::time::Duration::from_secs(1));
    let mut keyboard = apply.stdin.take().unwrap();
    keyboard.write_all(b"open $esame\n").unwrap();
    let screen = Ran::from(apply.wait_with_output().unwrap())
        .exits(0)
        .says("made 3 changes on 3 nodes")
        .says("\x1b[32m+aura slots=6");
    assert_eq!(
        (screen.stdout.matches("sudo password").count(), screen.stdout.contains("$esame")),
        (1, false)
    );
}
