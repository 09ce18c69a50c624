//! The programs that `apply`, `undo` and `node reboot` run on a node. Any other fails the test.

use protocol::{
    Problem,
    wire::{Exec, Output},
};

use super::{Cause, Fleet, HEAD, NAMES, slurm::Job};

type Printed = Result<String, String>;

impl Fleet {
    pub fn execute(&mut self, at: usize, exec: &Exec) -> Result<Output, Problem> {
        if let Some(user) = exec.user.as_ref().filter(|user| !self.nodes[at].users.contains_key(*user)) {
            return Err(format!("there is no user {user}").into());
        }
        let argv: Vec<_> = exec.argv.iter().map(String::as_str).collect();
        let argv = argv.strip_prefix(&["env", "SLURM_TIME_FORMAT=%s"]).unwrap_or(&argv).to_vec();
        let printed = match argv[..] {
            ["scontrol" | "squeue" | "scancel" | "srun", ..]
                if !self.nodes[at].packages.contains("slurm-client") =>
            {
                return Err(format!("cannot run {}: No such file or directory", argv[0]).into());
            }
            ["scontrol", "show", "aliases"] => Ok(String::new()),
            ["scontrol" | "squeue" | "scancel" | "srun", ..] if !self.slurm_answers() => {
                Err("Unable to contact slurm controller (connect failure)".to_owned())
            }
            ["scontrol" | "squeue" | "scancel" | "srun", ..] => self.ask_slurm(&argv),
            ["mpicc" | "rm", ..] | ["systemctl", "is-system-running", ..] => Ok(String::new()),
            ["id", "-u", user] => {
                self.nodes[at].users.get(user).map(|user| user.uid.to_string()).ok_or_else(String::new)
            }
            ["cat", "/proc/sys/kernel/random/boot_id"] => Ok(self.nodes[at].boots.to_string()),
            ["systemctl", "restart", unit] => self.start(at, unit).map(|()| String::new()),
            ["systemctl", "reboot"] => {
                self.reboot(at);
                Ok(String::new())
            }
            ["sh", "-c", script, "sh", folder] if script.contains("dd if=/dev/zero") => {
                self.try_to_write(folder)
            }
            ["sh", "-c", script, ..] if script.contains("job_state") => Ok(self.header_of_saved_queue()),
            ["sh", "-c", script, ..] if script.starts_with("zgrep") => Ok(self.slurm.last_job.to_string()),
            _ => panic!("the fleet in memory cannot run {argv:?}"),
        };
        let (code, stdout, stderr) = match printed {
            Ok(stdout) => (0, stdout, String::new()),
            Err(stderr) => (1, String::new(), stderr),
        };
        Ok(Output { code: Some(code), timed_out: false, stdout, stderr })
    }

    fn ask_slurm(&mut self, argv: &[&str]) -> Printed {
        let value = |key: &str| argv.iter().find_map(|word| word.strip_prefix(key));
        let names = |key: &str| nodeset::expand(value(key).unwrap()).unwrap();
        match argv {
            _ if argv == slurm::queue::COMMAND => Ok(self.slurm.jobs.iter().map(queue_line).collect()),
            ["squeue", ..] if value("--name=").or(value("--states=PENDING")).is_some() => Ok(String::new()),
            ["scancel", ids @ ..] => {
                self.kill_jobs(Cause::Cancelled, |job| ids.contains(&job.id.to_string().as_str()));
                Ok(String::new())
            }
            ["srun", ..] => {
                let nodes = names("--nodelist=");
                Ok(nodes.iter().map(|node| format!("proof {node} {}\n", nodes.len())).collect())
            }
            ["scontrol", "--oneliner", "show", "reservation"] => {
                Ok(self.reservations.iter().map(|name| format!("{name} \n")).collect())
            }
            ["scontrol", "create", "reservation", name, ..] => {
                self.reservations.push((*name).to_owned());
                Ok(String::new())
            }
            ["scontrol", "delete", name] => {
                self.reservations.retain(|known| known != name);
                Ok(String::new())
            }
            ["scontrol", "--all", "show", "node", asked @ ..] => {
                let asked = asked.first().map(|range| nodeset::expand(range).unwrap());
                let mut nodes = self.listed_nodes();
                nodes.retain(|node| asked.as_ref().is_none_or(|asked| asked.contains(node)));
                Ok(nodes.iter().map(|node| self.show_node(node)).collect())
            }
            ["scontrol", "update", ..] => {
                names("NodeName=").iter().try_for_each(|node| self.update_node(node, value("Reason=")))?;
                Ok(String::new())
            }
            _ => panic!("the fleet in memory cannot run {argv:?}"),
        }
    }

    fn listed_nodes(&self) -> Vec<String> {
        self.slurm.conf.iter().flat_map(|conf| conf.nodes()).map(|node| node.name.clone()).collect()
    }

    /// Without a reason it is resumed.
    fn update_node(&mut self, node: &String, reason: Option<&str>) -> Result<(), String> {
        if !self.listed_nodes().contains(node) {
            return Err("slurm_update error: Invalid node name specified".to_owned());
        }
        match reason {
            Some(reason) => {
                drop(self.slurm.drained.insert(node.clone(), reason.trim_matches('"').to_owned()))
            }
            None if self.slurm.drained.remove(node).is_some() => {}
            None => return Err("slurm_update error: Invalid node state specified".to_owned()),
        }
        Ok(())
    }

    fn show_node(&self, name: &str) -> String {
        let at = NAMES.iter().position(|known| *known == name).unwrap();
        let cpus = self.slurm.jobs.iter().filter(|job| job.runs_on(at)).count();
        let reason = self.slurm.drained.get(name);
        let (silence, started) =
            if self.has_registered(at) { ("", "2025-01-01T00:00:00") } else { ("+NOT_RESPONDING", "None") };
        format!(
            "NodeName={name} CoresPerSocket=4\n   CPUAlloc={cpus} CPUTot=4 RealMemory=7000 AllocMem=0\n   \
             State={}{}{silence} Partitions=all SlurmdStartTime={started}\n{}\n",
            if cpus > 0 { "MIXED" } else { "IDLE" },
            if reason.is_some() { "+DRAIN" } else { "" },
            reason
                .map(|reason| format!("   Reason={reason} [root@2025-01-01T00:00:00]\n"))
                .unwrap_or_default(),
        )
    }

    fn try_to_write(&self, folder: &str) -> Printed {
        match &self.nodes[HEAD] {
            head if !head.folders.contains_key(folder) => Err("cd: No such file or directory".to_owned()),
            head if head.is_full => Err("dd: No space left on device".to_owned()),
            _ => Ok(String::new()),
        }
    }

    /// The time, the file's size, and its first bytes as `od` prints them.
    fn header_of_saved_queue(&self) -> String {
        let Some(saved) = &self.slurm.saved else { return String::new() };
        let (time, last_job) = (saved.time.as_secs().to_be_bytes(), saved.last_job.to_be_bytes());
        let header = [b"\0\0\0\x11PROTOCOL_VERSION\0\x26\0".as_slice(), &time, &last_job].concat();
        let header: Vec<_> = header.iter().map(u8::to_string).collect();
        format!("{}\n{}\n{}\n", self.clock.as_secs(), saved.bytes, header.join(" "))
    }
}

fn queue_line(job: &Job) -> String {
    let nodes = nodeset::fold(job.nodes.iter().map(|&node| NAMES[node]));
    let (state, allocated) = if job.start.is_some() { ("RUNNING", nodes.as_str()) } else { ("PENDING", "") };
    format!("{}|{state}|{}|{allocated}|{nodes}||{}\n", job.id, job.partition, job.user)
}
