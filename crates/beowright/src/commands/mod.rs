//! One function for each command.

mod backup;
mod bench;
mod change;
mod check;
mod copied;
mod copy;
mod dashboards;
mod explain;
mod fabric;
mod hca;
mod init;
mod jobs;
mod lab;
mod lab_fabric;
mod lint;
mod maintenance;
mod node;
mod reference;
mod run;
mod serve;
mod topology;
mod update;

pub use check::health;
use connection::{Error, Selection};
use deploy::Task;
use protocol::Problem;
use spec::Cluster;

use crate::{
    cli::{Changing, Cli, Command, Global, Queue},
    output::Ending,
};

type Done = Result<Ending, Error>;

pub fn dispatch(Cli { command, global }: Cli) -> Done {
    crate::verbose::start(global.verbose);
    let _whole = activity::Step::begin(concat!("beowright ", env!("CARGO_PKG_VERSION")));
    let takes_nodes = !matches!(
        command,
        Command::Undo { .. }
            | Command::Backup(_)
            | Command::Restore(_)
            | Command::Lab { .. }
            | Command::Jobs(_)
            | Command::Serve(_)
    );
    if global.nodes.is_some() && !takes_nodes {
        return Err(Error::Usage(Problem::new("this command works on the whole cluster", "leave -w out")));
    }
    match command {
        Command::Init(init) => init::init(&global, init),
        Command::Plan { check, how } => change::plan(&global, &how, check),
        Command::Apply { how, why } => change::apply(&global, &how, why),
        Command::Undo { run, queue, detail, why } => {
            change::undo(&global, &queue, detail, run.as_deref(), why)
        }
        Command::History { run, last_file } => change::history(&global, run.as_deref(), last_file),
        Command::Render { dir, assume, slurm_version } => {
            change::render(&global, &dir, assume.as_deref(), slurm_version)
        }
        Command::Backup(asked) => backup::backup(&global, &asked),
        Command::Restore(asked) => backup::restore(&global, &asked),
        Command::Update(asked) => update::update(&global, asked),
        Command::Run(run) => run::run(&global, &run),
        Command::Copy(asked) => copy::copy(&global, &asked),
        Command::Node(action) => node::node(&global, action),
        Command::Check(check) => check::check(&global, check),
        Command::Fabric(arguments) => fabric::fabric(&global, arguments),
        Command::Hca(asked) => hca::hca(&global, asked),
        Command::Explain { rule, markdown } => explain::explain(&global, rule.as_deref(), markdown),
        Command::Bench(asked) => bench::bench(&global, asked),
        Command::Lint(asked) => lint::lint(&global, &asked),
        Command::Serve(asked) => serve::serve(&global, &asked),
        Command::Lab { dir, action } => lab::lab(&global, dir, action),
        Command::Jobs(action) => jobs::jobs(&global, &action),
        Command::Dashboards { dir } => dashboards::dashboards(&global, &dir),
        Command::Completions { shell } => Ok(reference::completions(shell)),
        Command::Man { dir } => reference::man(dir.as_deref()),
        Command::Schema => Ok(reference::schema()),
    }
}

fn bad_input(error: impl ToString) -> Error {
    Error::usage(error.to_string())
}

/// The cluster file and the chosen nodes, checked before any connection is made.
struct Loaded {
    /// As it may be stored.
    text: String,
    cluster: Cluster,
    selection: Selection,
}

impl Loaded {
    fn new(global: &Global) -> Result<Self, Error> {
        Self::with_nodes(global, global.nodes.as_deref())
    }

    fn with_nodes(global: &Global, nodes: Option<&str>) -> Result<Self, Error> {
        let _step = activity::Step::begin(format_args!("read {}", global.file.display()));
        let source = spec::read(&global.file).map_err(bad_input)?;
        let cluster = source.parse().map_err(bad_input)?;
        let selection = Selection::parse(nodes, &cluster)?;
        Ok(Self { text: source.without_secrets(), cluster, selection })
    }

    /// Also reads the files that the cluster file names. Whatever plans or applies needs them.
    fn whole(global: &Global) -> Result<Self, Error> {
        let _step = activity::Step::begin(format_args!("read {} and its files", global.file.display()));
        let source = spec::read(&global.file).map_err(bad_input)?;
        let cluster = source.load().map_err(bad_input)?;
        let selection = Selection::parse(global.nodes.as_deref(), &cluster)?;
        Ok(Self { text: source.without_secrets(), cluster, selection })
    }

    fn task(&self, queue: &Queue) -> Task<'_> {
        Task {
            cluster: &self.cluster,
            text: &self.text,
            selection: &self.selection,
            consent: deploy::Consent {
                assume_no_jobs: queue.assume_no_jobs,
                abandon_jobs: queue.abandon_jobs,
                evict: queue.evict,
                take_back: false,
            },
            note: Default::default(),
            new_munge_key: false,
            restoring: None,
            simulator: None,
        }
    }

    fn changing<'a>(&'a self, how: &'a Changing) -> Task<'a> {
        let task = self.task(&how.queue);
        let consent = deploy::Consent { take_back: how.take_back, ..task.consent };
        Task { simulator: how.sim.as_deref(), new_munge_key: how.new_munge_key, consent, ..task }
    }
}

/// The names of a set, for a command whose nodes need not be those of a cluster file. Only groups need one.
fn any_names(set: &str, cluster: Option<&Cluster>) -> Result<Vec<String>, Error> {
    let group = |name: &str| {
        let cluster = cluster.ok_or_else(|| format!("only a cluster file can say what `@{name}` is"))?;
        let nodes = cluster.select(&format!("@{name}")).map_err(|problem| problem.to_string())?;
        Ok(nodes.iter().map(|node| node.name.to_string()).collect())
    };
    match nodeset::evaluate(set, group) {
        Ok(names) if names.is_empty() => Err(bad_input(format!("the node set {set:?} is empty"))),
        names => names.map_err(|error| bad_input(format!("the node set {set:?} is wrong: {error}"))),
    }
}

/// The ranges given as arguments and with `-w`, as one.
fn joined_ranges(arguments: &[String], global: &Global) -> Option<String> {
    let ranges: Vec<_> = arguments.iter().chain(&global.nodes).map(String::as_str).collect();
    (!ranges.is_empty()).then(|| ranges.join(","))
}
