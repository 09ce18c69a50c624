//! What systemd, Debian's packages and NFS do on the machines.

use std::time::Duration;

use plan::{
    derived::munge::{KEY, MUNGE},
    services::slurm::{SLURMCTLD, SLURMD},
};
use protocol::{Bytes, Permissions, UnitState};

use super::{
    Cause, Fleet, HEAD, NAMES, Node, SLURM_CONF,
    node::{address, mount_point},
};

const NFS_SERVER: &str = "nfs-server";
const BOOT_TIME: Duration = Duration::from_secs(30);

/// Each package that brings a unit, with that unit and the folders that it makes.
const PACKAGES: [(&str, &str, &[&str]); 5] = [
    ("chrony", "chrony", &[]),
    (MUNGE, MUNGE, &["/etc/munge"]),
    ("nfs-kernel-server", NFS_SERVER, &[]),
    (SLURMCTLD, SLURMCTLD, &["/var/log/slurm", "/var/lib/slurm/slurmctld"]),
    (SLURMD, SLURMD, &["/var/log/slurm", "/var/lib/slurm/slurmd"]),
];

pub fn unit_of(package: &str) -> Option<&'static str> {
    PACKAGES.iter().find(|(name, ..)| *name == package).map(|&(_, unit, _)| unit)
}

impl Node {
    pub fn has_unit(&self, unit: &str) -> bool {
        match PACKAGES.iter().find(|(_, own, _)| *own == unit) {
            Some((package, ..)) => self.packages.contains(*package),
            None => !unit.contains('.') || self.files.contains_key(&format!("/etc/systemd/system/{unit}")),
        }
    }
}

impl Fleet {
    pub fn install(&mut self, at: usize, package: &str, held_units: &[String]) {
        let node = &mut self.nodes[at];
        node.packages.insert(package.to_owned());
        let Some(&(_, unit, folders)) = PACKAGES.iter().find(|(name, ..)| *name == package) else { return };
        for &folder in folders {
            let (owner, mode) = if package == MUNGE { (MUNGE, 0o700) } else { ("slurm", 0o755) };
            node.folders.entry(folder.to_owned()).or_insert(Permissions::of(owner, mode));
        }
        if package == MUNGE && node.read(KEY).is_none() {
            node.write(KEY, format!("the key that the package has made on {}", NAMES[at]), MUNGE, 0o600);
        }
        if !held_units.iter().any(|held| held == unit) {
            node.units.insert(unit.to_owned(), UnitState { enabled: true, running: true });
        }
    }

    pub fn uninstall(&mut self, at: usize, package: &str) {
        if let Some(unit) = unit_of(package) {
            self.stop(at, unit);
            self.nodes[at].units.remove(unit);
        }
        self.nodes[at].packages.remove(package);
    }

    /// It also restarts or reloads a unit that runs.
    pub fn start(&mut self, at: usize, unit: &str) -> Result<(), String> {
        if unit == SLURMCTLD {
            self.stop(at, unit);
        }
        let files = self.files_to_start_with(at, unit);
        let node = &mut self.nodes[at];
        node.units.entry(unit.to_owned()).or_default().running = files.is_some();
        let Some(files) = files else {
            self.stop(at, unit);
            return Err(format!("{unit} failed to start"));
        };
        node.loaded.insert(unit.to_owned(), files);
        match unit {
            SLURMCTLD => self.controller_has_started(),
            SLURMD | MUNGE => self.kill_jobs_that_are_cut_off(at, unit),
            NFS_SERVER => self.kill_jobs_without_export(),
            _ => {}
        }
        Ok(())
    }

    fn files_to_start_with(&self, at: usize, unit: &str) -> Option<Vec<Bytes>> {
        let node = Some(&self.nodes[at]).filter(|node| node.has_unit(unit))?;
        let one = |path| Some(vec![node.read(path)?.clone()]);
        match unit {
            MUNGE => one(KEY),
            SLURMCTLD | SLURMD => {
                one(SLURM_CONF).filter(|conf| super::slurm::starts(unit, node.name(), &conf[0]))
            }
            NFS_SERVER => {
                let files = node.files.keys().filter(|path| path.starts_with("/etc/exports.d/"));
                Some(files.filter_map(|path| node.read(path).cloned()).collect())
            }
            _ => mount_point(unit).is_none_or(|path| self.exports(&path, at)).then(Vec::new),
        }
    }

    pub fn stop(&mut self, at: usize, unit: &str) {
        if unit == SLURMCTLD && at == HEAD {
            self.save_state();
            return self.stop_controller();
        }
        let node = &mut self.nodes[at];
        node.loaded.remove(unit);
        node.units.entry(unit.to_owned()).or_default().running = false;
        match (unit, mount_point(unit)) {
            (SLURMD, _) => self.kill_jobs(Cause::SlurmdStopped, |job| job.runs_on(at)),
            (NFS_SERVER, _) => self.kill_jobs_without_export(),
            (_, Some(path)) => {
                self.kill_jobs(Cause::Unmounted, |job| job.mounts.contains(&(at, path.clone())))
            }
            _ => {}
        }
    }

    fn exports(&self, path: &str, client: usize) -> bool {
        let mut files = self.nodes[HEAD].loaded.get(NFS_SERVER).into_iter().flatten();
        files.any(|file| file.text().contains(&format!("\n{path} {}(", address(client))))
    }

    /// While the server is only away, its clients wait.
    fn kill_jobs_without_export(&mut self) {
        let mounts = self.slurm.jobs.iter().flat_map(|job| &job.mounts);
        let stale: Vec<_> = mounts.filter(|(node, path)| !self.exports(path, *node)).cloned().collect();
        self.kill_jobs(Cause::Unexported, |job| job.mounts.iter().any(|mount| stale.contains(mount)));
    }

    pub fn reboot(&mut self, at: usize) {
        if at == HEAD {
            self.save_state();
        }
        self.power_off(at);
        self.nodes[at].boots_at = Some(self.clock + BOOT_TIME);
    }

    pub fn power_off(&mut self, at: usize) {
        if at == HEAD {
            self.stop_controller();
        }
        self.kill_jobs(Cause::NodeWentDown, |job| job.runs_on(at));
        let node = &mut self.nodes[at];
        (node.is_on, node.boots_at, node.boots) = (false, None, node.boots + 1);
        node.units.values_mut().for_each(|state| state.running = false);
        node.loaded.clear();
    }

    pub fn boot(&mut self, at: usize) {
        let node = &mut self.nodes[at];
        (node.is_on, node.has_ssh, node.boots_at) = (true, true, None);
        node.updates.running = node.updates.installed;
        for (unit, _) in node.units.clone().into_iter().filter(|(_, state)| state.enabled) {
            // The machine boots all the same.
            let _ = self.start(at, &unit);
        }
    }
}
