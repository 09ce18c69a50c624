//! The programs that `slurm.conf` names must be there, on each node that runs them.

use std::{
    collections::{BTreeMap, HashSet},
    path::Path,
};

use connection::{Connection, NodeChange, NodeFailure, Plan, folded_lines};
use nodeset::NodeName;
use plan::{Refusal, services::own::scripts};
use protocol::{
    Action, ResourceId, Subject,
    wire::{Exec, Output},
};
use slurm::Conf;
use spec::{Cluster, Node};

/// Slurm's own defaults, so naming one changes nothing.
const USUAL_MAILERS: [&str; 2] = ["/bin/mail", "/usr/bin/mail"];
const NEXT: &str =
    "put the program there and make it executable, or take that option out of the cluster file";
const NEXT_IN_FORCE: &str = "put the program there and make it executable, or take that option out of the cluster \
    file; `apply` keeps the node drained until then";
/// How many of the listed users are asked, until one may run a program.
const USERS_TRIED: usize = 8;
const MISSING: i32 = 3;
const NOT_EXECUTABLE: i32 = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    Compute,
    Controller,
    /// Wherever `srun` may be typed.
    Client,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Runner {
    Root,
    Slurm,
    Anyone,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Harm {
    DrainsNode,
    FailsJobs,
    StopsController,
    /// Slurm goes on without it.
    Slight,
}

const OPTIONS: [(&str, Place, Runner, Harm); 20] = [
    ("Prolog", Place::Compute, Runner::Root, Harm::DrainsNode),
    ("Epilog", Place::Compute, Runner::Root, Harm::DrainsNode),
    ("TaskProlog", Place::Compute, Runner::Anyone, Harm::FailsJobs),
    ("TaskEpilog", Place::Compute, Runner::Anyone, Harm::Slight),
    ("HealthCheckProgram", Place::Compute, Runner::Root, Harm::Slight),
    ("RebootProgram", Place::Compute, Runner::Root, Harm::Slight),
    ("UnkillableStepProgram", Place::Compute, Runner::Root, Harm::Slight),
    ("SrunProlog", Place::Client, Runner::Anyone, Harm::Slight),
    ("SrunEpilog", Place::Client, Runner::Anyone, Harm::Slight),
    ("PrologSlurmctld", Place::Controller, Runner::Slurm, Harm::StopsController),
    ("EpilogSlurmctld", Place::Controller, Runner::Slurm, Harm::StopsController),
    ("JobCompLoc", Place::Controller, Runner::Slurm, Harm::Slight),
    ("MailProg", Place::Controller, Runner::Slurm, Harm::Slight),
    ("ResumeProgram", Place::Controller, Runner::Slurm, Harm::Slight),
    ("ResumeFailProgram", Place::Controller, Runner::Slurm, Harm::Slight),
    ("SuspendProgram", Place::Controller, Runner::Slurm, Harm::Slight),
    ("ResvProlog", Place::Controller, Runner::Slurm, Harm::Slight),
    ("ResvEpilog", Place::Controller, Runner::Slurm, Harm::Slight),
    ("SlurmctldPrimaryOnProg", Place::Controller, Runner::Slurm, Harm::Slight),
    ("SlurmctldPrimaryOffProg", Place::Controller, Runner::Slurm, Harm::Slight),
];

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Program {
    key: &'static str,
    /// That of a `Prolog` or an `Epilog` may be a pattern.
    path: String,
    place: Place,
    runner: Runner,
    harm: Harm,
}

/// `folder` holds `slurm.conf`.
fn named_in(conf: &Conf, folder: &Path) -> Vec<Program> {
    let says = |key, word| conf.get(key).is_some_and(|value| value.to_ascii_lowercase().contains(word));
    let program = |setting: &slurm::Setting| {
        let (key, mut place, mut runner, harm) = OPTIONS.into_iter().find(|(key, ..)| setting.is(key))?;
        let mut path = setting.value.clone();
        match key {
            "Prolog" | "Epilog" if !path.is_empty() => {
                path = folder.join(path).to_string_lossy().into_owned()
            }
            "JobCompLoc" if !says("JobCompType", "script") => return None,
            "RebootProgram" => {
                path.truncate(path.find(' ').unwrap_or(path.len()));
                if says("SlurmctldParameters", "reboot_from_controller") {
                    (place, runner) = (Place::Controller, Runner::Slurm);
                }
            }
            _ => {}
        }
        path.starts_with('/').then_some(Program { key, path, place, runner, harm })
    };
    conf.globals().filter_map(program).collect()
}

/// `slurm.conf`, with the options that our runners of prologs and epilogs stand in for.
fn with_those_of_runners(conf: &[u8], cluster: &Cluster) -> String {
    let line = |option: &spec::SlurmOption| format!("\n{}={}\n", option.key, slurm::quote(&option.value));
    String::from_utf8_lossy(conf).into_owned()
        + &String::from_iter(scripts::taken_over(cluster).into_iter().map(line))
}

impl Program {
    fn runs_on(&self, Node { roles, .. }: &Node) -> bool {
        match self.place {
            Place::Compute => roles.compute,
            Place::Controller => roles.controller,
            Place::Client => roles.compute || roles.controller || roles.login,
        }
    }

    fn probe(&self, user: Option<&str>) -> Exec {
        let paths = if self.harm == Harm::DrainsNode { "$1" } else { "\"$1\"" };
        // Root may run what no user can.
        let for_users = match (self.runner, user) {
            (Runner::Anyone, None) => " && [ -n \"$(find -L \"$path\" -maxdepth 0 -perm /011)\" ]",
            _ => "",
        };
        let script = format!(
            "IFS=; for path in {paths}; do printf '%s\\n' \"$path\"; [ -e \"$path\" ] || exit {MISSING}; \
             [ -f \"$path\" ] && [ -r \"$path\" ] && [ -x \"$path\" ]{for_users} || exit {NOT_EXECUTABLE}; done"
        );
        Exec { user: user.map(str::to_owned), ..Exec::new(["sh", "-c", &script, "sh", &self.path], 10) }
    }

    /// `None` where it can be run.
    fn fault(&self, output: &Output) -> Option<String> {
        let what = match (output.code, self.runner) {
            (Some(0), _) => return None,
            (Some(MISSING), Runner::Root) => "is missing",
            (Some(MISSING), Runner::Slurm) => "is missing, or out of the reach of Slurm's user",
            (Some(MISSING), Runner::Anyone) => "is missing, or out of users' reach",
            (Some(NOT_EXECUTABLE), Runner::Root) => "is not executable",
            (Some(NOT_EXECUTABLE), Runner::Slurm) => "is not executable for Slurm's user",
            (Some(NOT_EXECUTABLE), Runner::Anyone) => "is not executable for users",
            _ => "cannot be looked at, as on a hung mount",
        };
        let effect = match self.harm {
            Harm::DrainsNode => ", so the first job there would drain the node",
            Harm::FailsJobs => ", so every job there would fail",
            Harm::StopsController => ", so slurmctld would not start",
            Harm::Slight => "",
        };
        let path = output.stdout.lines().last().unwrap_or(&self.path);
        Some(format!("the {} {path} {what}{effect}", self.key))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    /// The node runs on a `slurm.conf` that names it already.
    InForce,
    New,
    /// New, and this run's packages or mounts may bring it.
    Awaited,
}

pub struct Programs {
    slurm_user: String,
    users: Vec<String>,
    wanted: Vec<(NodeName, Program, Standing)>,
    /// Own files that leave while `slurm.conf` still names them.
    removed: Vec<(NodeName, String)>,
}

/// The `slurm.conf` that a run leaves, and the one that it finds.
pub struct Confs<'a> {
    pub path: &'a str,
    pub next: &'a [u8],
    pub present: Option<&'a Result<Conf, slurm::Error>>,
}

impl Programs {
    pub fn new<'n>(
        cluster: &Cluster,
        nodes: impl Iterator<Item = &'n Node>,
        confs: &Confs,
        changes: &[NodeChange],
    ) -> Self {
        let folder = Path::new(confs.path).parent().unwrap_or(Path::new("/"));
        // Slurm's own parser has the word on a file that cannot be read.
        let next =
            Conf::parse(confs.path, &with_those_of_runners(confs.next, cluster), &mut |_| Ok(String::new()));
        let next = next.unwrap_or_default();
        let in_force: Vec<_> =
            confs.present.into_iter().flatten().flat_map(|conf| named_in(conf, folder)).collect();
        let mut removed = Vec::new();
        let nodes_with = |holds: &dyn Fn(&ResourceId, Action) -> bool| -> HashSet<_> {
            let found =
                changes.iter().filter(|planned| holds(&planned.change.resource, planned.change.action));
            found.map(|planned| &planned.node).collect()
        };
        let joining = nodes_with(&|id, action| id.is_file(confs.path) && action == Action::Create);
        let (nodes, mut wanted) = (Vec::from_iter(nodes), Vec::new());
        // Our own are resources like any other.
        for program in named_in(&next, folder)
            .into_iter()
            .filter(|program| !plan::OWN_PROGRAMS.contains(&program.path.as_str()))
        {
            let path = Path::new(&program.path);
            let is_systems = ["/usr", "/bin", "/sbin", "/lib"].iter().any(|top| path.starts_with(top));
            let has_packages = cluster.nodes.iter().any(|node| cluster.packages_of(node).next().is_some());
            let may_be_packaged = (is_systems || has_packages) && !path.starts_with("/usr/local");
            let awaited = nodes_with(&|id, action| {
                *id == ResourceId::Packages && action == Action::Install && may_be_packaged
                    || id.mount_point().is_some_and(|folder| path.starts_with(folder))
            });
            let is_it = |id: &ResourceId| matches!(id, ResourceId::File(file) if scripts::could_name(&program.path, file));
            let written = nodes_with(&|id, action| is_it(id) && action != Action::Remove);
            let taken = nodes_with(&|id, action| {
                id.is_file(&spec::real_path(&program.path)) && action == Action::Remove
            });
            for node in nodes.iter().filter(|node| program.runs_on(node)) {
                if taken.contains(&node.name) && program.harm != Harm::Slight {
                    removed.push((
                        node.name.clone(),
                        format!("the {} {} would be removed", program.key, program.path),
                    ));
                }
                let is_old = in_force.contains(&program) && !joining.contains(&node.name);
                let standing = match awaited.contains(&node.name) {
                    _ if written.contains(&node.name) => Standing::Awaited,
                    _ if is_old || USUAL_MAILERS.contains(&program.path.as_str()) => Standing::InForce,
                    true => Standing::Awaited,
                    false => Standing::New,
                };
                wanted.push((node.name.clone(), program.clone(), standing));
            }
        }
        let users = cluster.users.iter().take(USERS_TRIED).map(|user| user.name.clone()).collect();
        Self { slurm_user: next.get("SlurmUser").unwrap_or("root").to_owned(), users, wanted, removed }
    }

    /// A fault that the run would bring about is refused. One that is there already is that node's alone.
    pub fn announce(&self, connection: &mut Connection, plan: &mut Plan) {
        let (mut fresh, mut slight) = (self.removed.clone(), Vec::new());
        for (node, harm, standing, fault) in self.faults(connection, |standing| standing != Standing::Awaited)
        {
            match (standing, harm) {
                (Standing::InForce, Harm::Slight) => slight.push((node, fault)),
                (Standing::InForce, Harm::DrainsNode | Harm::FailsJobs) => {
                    connection.failures.push(NodeFailure::new(
                        &node,
                        Subject::Programs,
                        Refusal::new(fault, NEXT_IN_FORCE),
                    ));
                }
                _ => fresh.push((node, fault)),
            }
        }
        plan.warnings.extend(folded_lines(&slight));
        plan.refusals.extend(refusals(&fresh));
    }

    /// Only what the run would bring about.
    pub fn refusals(&self, connection: &Connection) -> Vec<Refusal> {
        self.refusals_of(connection, Standing::New)
    }

    /// Once the packages and the mounts are in place.
    pub fn late_refusals(&self, connection: &Connection) -> Vec<Refusal> {
        self.refusals_of(connection, Standing::Awaited)
    }

    fn refusals_of(&self, connection: &Connection, due: Standing) -> Vec<Refusal> {
        let faults = self.faults(connection, |standing| standing == due);
        refusals(&faults.into_iter().map(|(node, .., fault)| (node, fault)).collect::<Vec<_>>())
    }

    fn faults(
        &self,
        connection: &Connection,
        is_due: impl Fn(Standing) -> bool,
    ) -> Vec<(NodeName, Harm, Standing, String)> {
        let due =
            self.wanted.iter().filter(|(node, _, standing)| is_due(*standing) && connection.is_in(node));
        let mut faults = Vec::new();
        for group in Vec::from_iter(due).chunk_by(|a, b| a.1 == b.1) {
            let program = &group[0].1;
            let users: &[String] = match program.runner {
                Runner::Root => &[],
                Runner::Slurm => std::slice::from_ref(&self.slurm_user),
                Runner::Anyone => &self.users,
            };
            let mut open: BTreeMap<NodeName, Standing> =
                group.iter().map(|(node, _, standing)| (node.clone(), *standing)).collect();
            let mut found = BTreeMap::<NodeName, (Standing, String)>::new();
            // Root looks where none of them exists, as before the first apply.
            for user in users.iter().map(|user| Some(user.as_str())).chain([None]) {
                let asked = open.keys().filter(|node| user.is_some() || !found.contains_key(*node));
                let calls: Vec<_> = asked.map(|node| (node.clone(), program.probe(user))).collect();
                for (node, answer) in connection.fleet.call_each(calls) {
                    let (Ok(output), Some(standing)) = (answer, open.get(&node).copied()) else { continue };
                    let fault = program.fault(&output);
                    if fault.is_none() || output.timed_out {
                        open.remove(&node);
                    }
                    match fault {
                        Some(fault) => found.insert(node, (standing, fault)),
                        None => found.remove(&node),
                    };
                }
            }
            faults.extend(
                found.into_iter().map(|(node, (standing, fault))| (node, program.harm, standing, fault)),
            );
        }
        faults
    }
}

fn refusals(faults: &[(NodeName, String)]) -> Vec<Refusal> {
    folded_lines(faults).map(|cause| Refusal::new(cause, NEXT)).collect()
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::PermissionsExt};

    use super::*;

    fn programs(text: &str) -> Vec<Program> {
        named_in(
            &Conf::parse("slurm.conf", text, &mut |_| Ok(String::new())).unwrap(),
            Path::new("/etc/slurm"),
        )
    }

    #[test]
    fn each_program_is_found_where_slurm_looks_for_it() {
        let found = programs(
            "prolog=pro.d/*\nProlog=/b\nSrunProlog=none\nJobCompLoc=/var/log/jobs\n\
             RebootProgram=\"/sbin/shutdown -r now\"\nSlurmctldParameters=reboot_from_controller\n",
        );
        assert_eq!(
            found.iter().map(|program| (program.path.as_str(), program.place)).collect::<Vec<_>>(),
            [
                ("/etc/slurm/pro.d/*", Place::Compute),
                ("/b", Place::Compute),
                ("/sbin/shutdown", Place::Controller)
            ]
        );
    }

    #[test]
    fn every_file_of_a_pattern_must_be_executable() {
        let folder = tempfile::Builder::new().prefix("a b;").tempdir().unwrap();
        let shown = folder.path().display();
        let program = programs(&format!("Epilog=\"{shown}/*\"\n")).remove(0);
        let fault = || program.fault(&agent::execute(&program.probe(None), None).unwrap());
        let put = |name, mode| {
            fs::write(folder.path().join(name), "").unwrap();
            fs::set_permissions(folder.path().join(name), fs::Permissions::from_mode(mode)).unwrap();
        };
        assert!(fault().unwrap().starts_with(&format!("the Epilog {shown}/* is missing")));
        put("a", 0o755);
        assert_eq!(fault(), None);
        put("b", 0o644);
        assert!(fault().unwrap().starts_with(&format!("the Epilog {shown}/b is not executable")));
    }

    #[test]
    fn a_task_prolog_may_be_for_a_group_but_not_for_its_owner_alone() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let program = programs(&format!("TaskProlog={}\n", file.path().display())).remove(0);
        for (mode, is_fault) in [(0o750, false), (0o700, true)] {
            fs::set_permissions(file.path(), fs::Permissions::from_mode(mode)).unwrap();
            let output = agent::execute(&program.probe(None), None).unwrap();
            assert_eq!(program.fault(&output).is_some(), is_fault);
        }
    }
}
