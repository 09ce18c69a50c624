//! Starts MPI programs on a site's nodes, in whichever way works there.

use std::collections::{HashMap, HashSet};

use connection::Error;
use nodeset::NodeName;
use protocol::{
    Problem, Subject,
    bench::{Scratch, Timing},
    wire::{Exec, Look},
};

use super::{Request, allocation::Offer, site::Site};

/// Where Open MPI 4 and 5 put the files that a killed job would leave.
const TEMPORARY: [&str; 4] = [
    "OMPI_MCA_orte_tmpdir_base",
    "PRTE_MCA_prte_tmpdir_base",
    "OMPI_MCA_btl_vader_backing_directory",
    "OMPI_MCA_btl_sm_backing_directory",
];

/// Open MPI refuses root without both. Other libraries pass over them.
pub const ROOT_MAY_RUN: [&str; 2] = ["OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"];

/// A node, and what it has for ranks.
#[derive(Debug, Clone)]
pub struct Seat {
    pub node: NodeName,
    pub cores: u32,
    /// Slurm's CPUs, or else the hardware threads.
    pub slots: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum StartedBy {
    Srun(&'static str),
    Mpirun,
}

pub struct Launcher<'a> {
    pub site: Site<'a>,
    pub seats: Vec<Seat>,
    scratch: Scratch,
    user: Option<String>,
    way: StartedBy,
}

/// What a benchmark needs of its site.
pub struct Needs<'n> {
    /// How many of these seats to take, from the first.
    pub seats: &'n dyn Fn(&[Seat]) -> usize,
    pub users: Option<Vec<Option<String>>>,
    pub minutes: u32,
}

impl<'a> Launcher<'a> {
    pub fn open(request: &'a Request<'a>, needs: Needs) -> Result<Self, Error> {
        let nodes: Vec<_> =
            request.selection.nodes(request.cluster).filter(|node| node.roles.compute).collect();
        if nodes.is_empty() {
            return Err(Error::Usage(Problem::new("none of these nodes runs jobs", "name compute nodes")));
        }
        let mut site = Site::open(request, nodes)?;
        let offer = site.find_idle(false)?;
        offer.iter().for_each(|offer| site.keep_one_partition(offer));
        let mut seats = seats(&mut site, offer.as_ref());
        site.need(1)?;
        seats.truncate((needs.seats)(&seats));
        site.nodes.truncate(seats.len());
        let users = needs
            .users
            .unwrap_or_else(|| if offer.is_some() { site.users() } else { vec![site.user_without_job()] });
        if let Some(offer) = &offer {
            site.allocate(offer, &users, needs.minutes)?;
            site.need(1)?;
        }
        let user = site.jobs.first().map_or_else(|| users[0].clone(), |job| job.user.clone());
        let scratch = Scratch { token: site.token, program: None };
        let mut launcher = Self { site, seats, scratch, user, way: StartedBy::Mpirun };
        launcher.build()?;
        launcher.choose_way()?;
        Ok(launcher)
    }

    /// Compiles once, where a compiler is, and copies the program, so that nodes need neither one nor a share.
    fn build(&mut self) -> Result<(), Error> {
        let (site, path) = (&self.site, self.scratch.program_path());
        site.connection.progress("compiling the benchmark");
        let mut compile = site.command(["mpicc", "-O2", "-o", &path, "-x", "c", "-"], 120);
        compile.stdin = include_str!("bench.c").into();
        compile.env.push(("TMPDIR".to_owned(), self.scratch.folder()));
        let (first, controller) = (&self.seats[0].node, &site.connection.controller);
        self.make_scratch(
            [first.clone(), controller.clone()].into_iter().take(if first == controller { 1 } else { 2 }),
            None,
        )?;
        let on_node = site.run(first, compile.clone())?.output;
        let builder = if on_node.succeeded() {
            first
        } else if first != controller && site.run(controller, compile)?.output.succeeded() {
            controller
        } else {
            let next = "install MPI's compiler, or put it on the PATH with --setup 'module load openmpi'";
            return Err(Error::on(first, Subject::Compiler, Problem::new(on_node.complaint(), next)));
        };
        let look = Look { read: vec![path.clone()], ..Look::default() };
        let paths = site
            .connection
            .fleet
            .call(builder, look)
            .map_err(|fault| Error::on(builder, Subject::Node, fault))?;
        let program = paths
            .content(&path)
            .ok_or_else(|| Error::on(builder, Subject::Compiler, "its program cannot be read"))?;
        self.make_scratch(site.names(), Some(program.clone()))
    }

    fn make_scratch(
        &self,
        nodes: impl IntoIterator<Item = NodeName>,
        program: Option<protocol::Bytes>,
    ) -> Result<(), Error> {
        let call = Scratch { program, ..self.scratch.clone() };
        let answers =
            self.site.connection.fleet.call_each(nodes.into_iter().map(|node| (node, call.clone())));
        answers
            .into_iter()
            .try_for_each(|(node, made)| made.map_err(|fault| Error::on(&node, Subject::Node, fault)))
    }

    /// Under a way that the library does not speak, each rank runs alone and reports success.
    fn choose_way(&mut self) -> Result<(), Error> {
        let in_slurm = [StartedBy::Srun("pmix"), StartedBy::Srun("pmi2")]
            .into_iter()
            .filter(|_| !self.site.jobs.is_empty());
        let mut complaints = String::new();
        for way in in_slurm.chain([StartedBy::Mpirun]).collect::<Vec<_>>() {
            self.way = way;
            let nodes = self.seats.len().min(2);
            let output = self.run_builtin(nodes, 2, &["hello"], 60)?.output;
            let hosts: HashSet<_> = output.stdout.lines().filter(|line| line.starts_with("host ")).collect();
            if output.succeeded()
                && output.stdout.lines().any(|line| line == "ranks 2")
                && hosts.len() == nodes
            {
                return Ok(());
            }
            let why = if output.succeeded() {
                "its ranks did not find each other, or are not where they were sent".to_owned()
            } else {
                output.complaint()
            };
            complaints += &format!("\n  {}: {why}", self.name());
        }
        Err(Error::Failed(Problem::new(
            format!("an MPI job does not start{complaints}"),
            "`beowright check` looks for the cause",
        )))
    }

    pub fn name(&self) -> String {
        match self.way {
            StartedBy::Srun(plugin) => format!("srun --mpi={plugin}"),
            StartedBy::Mpirun => "mpirun".to_owned(),
        }
    }

    pub fn run_builtin(
        &self,
        nodes: usize,
        ranks: u32,
        arguments: &[&str],
        seconds: u64,
    ) -> Result<Timing, Error> {
        let program =
            [self.scratch.program_path()].into_iter().chain(arguments.iter().map(|&word| word.to_owned()));
        self.run(nodes, ranks, &program.collect::<Vec<_>>(), "/", seconds)
    }

    /// On the first `nodes` seats.
    pub fn run(
        &self,
        nodes: usize,
        ranks: u32,
        program: &[String],
        folder: &str,
        seconds: u64,
    ) -> Result<Timing, Error> {
        let seats = &self.seats[..nodes];
        let total = |of: fn(&Seat) -> u32| seats.iter().map(of).sum::<u32>();
        let mut argv = Vec::new();
        if let StartedBy::Srun(plugin) = self.way {
            argv.extend(["srun", "--kill-on-bad-exit"].map(String::from));
            argv.extend([
                format!("--mpi={plugin}"),
                format!("--nodelist={}", nodeset::fold(seats.iter().map(|seat| &seat.node))),
                format!("--nodes={nodes}"),
                format!("--ntasks={ranks}"),
                format!("--chdir={folder}"),
            ]);
            if ranks > total(|seat| seat.slots) {
                argv.push("--overcommit".to_owned());
            } else if ranks <= total(|seat| seat.cores) && seats.iter().all(|seat| seat.slots > seat.cores) {
                argv.push("--hint=nomultithread".to_owned());
            }
        } else {
            let hosts: Vec<_> = seats
                .iter()
                .zip(shares(seats, ranks))
                .map(|(seat, share)| format!("{}:{share}", seat.node))
                .collect();
            argv.extend(
                ["env", "--chdir", folder, "mpirun", "-np", &ranks.to_string(), "-host", &hosts.join(",")]
                    .map(String::from),
            );
        }
        let mut exec =
            Exec { user: self.user.clone(), ..self.site.command(argv.iter().chain(program), seconds) };
        exec.env.extend(self.site.jobs.iter().flat_map(|job| job.env.clone()));
        exec.env.extend(TEMPORARY.map(|name| (name.to_owned(), self.scratch.shared_memory())));
        exec.env.extend(ROOT_MAY_RUN.map(|name| (name.to_owned(), "1".to_owned())));
        // mpirun needs MPI, which a head node may lack; srun needs only Slurm.
        let from =
            if self.way == StartedBy::Mpirun { &seats[0].node } else { &self.site.connection.controller };
        self.site.run(from, exec)
    }
}

/// One rank for each node, and the rest by their cores.
fn shares(seats: &[Seat], ranks: u32) -> Vec<u32> {
    let cores: u32 = seats.iter().map(|seat| seat.cores).sum();
    let spare = u64::from(ranks).saturating_sub(seats.len() as u64);
    let mut shares: Vec<_> =
        seats.iter().map(|seat| 1 + (spare * u64::from(seat.cores) / u64::from(cores)) as u32).collect();
    let rest = ranks.saturating_sub(shares.iter().sum());
    shares.iter_mut().take(rest as usize).for_each(|share| *share += 1);
    shares
}

/// The cores are counted on the node, since both the cluster file and Slurm may claim more than there are.
fn seats(site: &mut Site, offer: Option<&Offer>) -> Vec<Seat> {
    let list = Exec::new(["lscpu", "--parse=socket,core"], 20);
    let answers = site.connection.ask_each(site.names().into_iter().map(|node| (node, list.clone())));
    let listings: HashMap<_, _> = answers.into_iter().collect();
    site.forget_dropped();
    let seat = |node: NodeName| {
        let listing = listings.get(&node).map_or("", |output| &output.stdout);
        let threads: Vec<_> = listing.lines().filter(|line| !line.starts_with('#')).collect();
        let cores = threads.iter().collect::<HashSet<_>>().len().max(1) as u32;
        let in_slurm = offer.and_then(|offer| offer.statuses.get(node.as_str())).map(|status| status.cpus);
        Seat { node, cores, slots: in_slurm.unwrap_or(threads.len() as u32).max(1) }
    };
    site.names().into_iter().map(seat).collect()
}
