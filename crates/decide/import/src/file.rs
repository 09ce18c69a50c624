//! A cluster file to be written, and its layout.

use std::{collections::HashSet, net::Ipv4Addr};

use ipnet::Ipv4Net;
use protocol::{Hardware, Problem};

use crate::{Draft, Error, SshSettings};

/// Stands where the user must write something. No valid file holds it as an address or a subnet.
const BLANK: &str = "FILL-IN";
const WIDTH: usize = 100;

/// Keys of Slurm's files in Slurm's spelling, with their values.
pub type Options = Vec<(&'static str, String)>;

#[derive(Default)]
pub struct ClusterFile {
    pub origin: &'static str,
    pub name: String,
    pub ssh: SshSettings,
    /// The first carries SSH, Slurm and MPI.
    pub networks: Vec<Network>,
    pub groups: Vec<Group>,
    /// Name and path.
    pub shares: Vec<(String, String)>,
    pub users: Vec<(String, u32)>,
    /// Slurm's files are to get nothing that this file does not say.
    pub keeps_slurms_defaults: bool,
    /// Of a Slurm that is not the distribution's.
    pub slurm_prefix: Option<String>,
    pub state_dir: Option<String>,
    pub accounting: bool,
    pub accounts: Vec<spec::SlurmAccount>,
    /// A key that Slurm lets repeat may do so.
    pub options: Options,
    pub cgroup: Option<Options>,
    pub lines: Vec<Options>,
    pub partitions: Vec<Partition>,
    pub notes: Vec<String>,
    /// Options of Slurm's files that are not in the file.
    pub left_out: Vec<String>,
}

pub struct Network {
    pub name: String,
    pub subnet: Option<Ipv4Net>,
    pub comment: String,
}

#[derive(Default)]
pub struct Group {
    pub names: Vec<String>,
    /// Empty for plain compute nodes.
    pub roles: &'static [&'static str],
    /// For each network, one address per name; or none, to be filled in.
    pub addresses: Vec<Vec<Ipv4Addr>>,
    pub ssh_hosts: Vec<String>,
    pub hardware: Option<Hardware>,
    /// As `gpus` takes them; `None` leaves them to discovery.
    pub gpus: Option<String>,
    pub options: Options,
    /// The lines of `gres.conf`.
    pub gres: Vec<Options>,
    pub comments: Vec<String>,
}

#[derive(Default)]
pub struct Partition {
    pub name: String,
    pub nodes: Vec<String>,
    pub default: bool,
    pub max_minutes: Option<u32>,
    pub default_minutes: Option<u32>,
    pub exclusive: bool,
    pub memory_per_cpu_mib: Option<u64>,
    pub cpus_per_gpu: Option<u64>,
    pub max_cpus_per_node: Option<u64>,
    /// Keys, and their values as TOML.
    pub per_user: Vec<(&'static str, String)>,
    pub options: Options,
}

impl Draft {
    /// Adds a note, which the text gets as its last comment.
    pub fn note(&mut self, note: &str) {
        let mut out = Toml::default();
        out.comment(note);
        self.text.extend(["\n", &out.0]);
        self.notes.push(printable(note));
    }
}

impl ClusterFile {
    /// Writes the file, and proves that it is valid unless it has blanks.
    pub fn into_draft(self) -> Result<Draft, Error> {
        let text = self.text();
        let complete = self.groups.iter().flat_map(|group| &group.addresses).all(|list| !list.is_empty());
        if complete {
            spec::Source::new("cluster.toml", &text).parse().map_err(|error| {
                Error::Refused(Problem::new(
                    format!("cannot write a valid cluster file: {}", error.message()),
                    error.help(),
                ))
            })?;
        }
        let notes = self.notes.iter().chain(&self.left_out).map(|note| printable(note)).collect();
        Ok(Draft { text, notes, complete })
    }

    /// Joins neighbouring groups that are alike, so that the nodes keep their order.
    pub fn joined(mut self) -> Self {
        self.groups.dedup_by(|next, group| {
            let is_alike = group.is_like(next);
            if is_alike {
                group.names.append(&mut next.names);
                group.ssh_hosts.append(&mut next.ssh_hosts);
                group
                    .addresses
                    .iter_mut()
                    .zip(&mut next.addresses)
                    .for_each(|(list, more)| list.append(more));
            }
            is_alike
        });
        self
    }

    fn text(&self) -> String {
        let mut out = Toml::default();
        out.comment(&format!(
            "Written by `beowright init` {}. Review it, then run `beowright plan`.",
            self.origin
        ));
        out.list("Notes:", &self.notes);
        out.pair("name", string(&self.name));
        self.write_ssh(&mut out);
        for Network { name, subnet, comment } in &self.networks {
            out.table(&format!("networks.{}", key(name)));
            out.comment(comment);
            out.pair("subnet", string(&subnet.map_or(BLANK.to_owned(), |subnet| subnet.to_string())));
        }
        self.groups.iter().for_each(|group| group.write(&self.networks, &mut out));
        for (name, path) in &self.shares {
            out.table(&format!("shares.{}", key(name)));
            out.pair("path", string(path));
        }
        for (name, uid) in &self.users {
            out.table(&format!("users.{}", key(name)));
            out.pair("uid", uid.to_string());
        }
        self.write_slurm(&mut out);
        out.list("Not carried over:", &self.left_out);
        out.0.trim_end().to_owned() + "\n"
    }

    fn write_ssh(&self, out: &mut Toml) {
        let network = self.networks.first().filter(|_| self.networks.len() > 1).map(|main| &main.name);
        let pairs =
            [("user", self.ssh.user.as_ref()), ("config", self.ssh.config.as_ref()), ("network", network)];
        let given: Vec<_> = pairs.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
        if !given.is_empty() {
            out.table("ssh");
            given.into_iter().for_each(|(key, value)| out.pair(key, string(value)));
        }
    }

    fn write_slurm(&self, out: &mut Toml) {
        if self.keeps_slurms_defaults || self.slurm_prefix.is_some() {
            out.table("slurm");
        }
        let installed = |prefix: &str| inline([("installed", string(prefix))].into_iter());
        out.optional("source", self.slurm_prefix.as_deref().map(installed));
        if !self.keeps_slurms_defaults {
            return;
        }
        out.comment("Where this file says nothing, Slurm's own default holds, and not Beowright's.");
        out.pair("defaults", string("slurm"));
        out.optional("state_dir", self.state_dir.as_deref().map(string));
        out.optional("accounting", self.accounting.then(|| "true".to_owned()));
        out.lines("lines", &self.lines);
        if !self.options.is_empty() {
            out.table("slurm.options");
            out.options_as_keys(&self.options);
        }
        if let Some(options) = &self.cgroup {
            out.table("slurm.cgroup");
            out.options_as_keys(options);
        }
        for spec::SlurmAccount { name, shares, budget, group: _ } in &self.accounts {
            out.table(&format!("slurm.accounts.{}", key(name)));
            out.optional("shares", (*shares != 1).then(|| shares.to_string()));
            if let Some(budget) = budget {
                out.optional("gpu_hours", budget.gpu_hours.map(|hours| hours.to_string()));
                out.optional("core_hours", budget.core_hours.map(|hours| hours.to_string()));
                out.pair("period", string(budget.period.name()));
            }
        }
        self.partitions.iter().for_each(|partition| partition.write(out));
    }
}

impl Group {
    fn is_like(&self, other: &Self) -> bool {
        let blanks = |group: &Self| (group.addresses[0].is_empty(), group.ssh_hosts.is_empty());
        (self.roles, self.hardware, &self.gpus) == (other.roles, other.hardware, &other.gpus)
            && (&self.options, &self.gres, blanks(self)) == (&other.options, &other.gres, blanks(other))
    }

    fn write(&self, networks: &[Network], out: &mut Toml) {
        out.table("[nodes]");
        self.comments.iter().for_each(|comment| out.comment(comment));
        out.pair("names", string(&nodeset::fold(&self.names)));
        if !self.roles.is_empty() {
            let roles: Vec<String> = self.roles.iter().map(|role| string(role)).collect();
            out.pair("roles", format!("[{}]", roles.join(", ")));
        }
        if !self.ssh_hosts.is_empty() {
            out.pair("ssh_host", string(&nodeset::fold(&self.ssh_hosts)));
        }
        let range = |list: &Vec<Ipv4Addr>| match list[..] {
            [] => BLANK.to_owned(),
            _ => nodeset::fold(list.iter().map(Ipv4Addr::to_string)),
        };
        if self.addresses.iter().any(Vec::is_empty) {
            out.comment("Fill in one address for each name, as in \"192.168.0.[1-4]\".");
        }
        let addresses = networks.iter().zip(&self.addresses);
        out.pair(
            "addresses",
            inline(addresses.map(|(network, list)| (&*network.name, string(&range(list))))),
        );
        if self.hardware.is_some() || self.gpus.is_some() {
            out.pair("hardware", hardware_value(self.hardware.as_ref(), self.gpus.as_deref()));
        }
        out.options(&self.options);
        out.lines("gres", &self.gres);
    }
}

impl Partition {
    fn write(&self, out: &mut Toml) {
        out.table(&format!("slurm.partitions.{}", key(&self.name)));
        out.pair("nodes", string(&nodeset::fold(&self.nodes)));
        out.optional("default", self.default.then(|| "true".to_owned()));
        out.optional("max_time", self.max_minutes.map(time));
        out.optional("default_time", self.default_minutes.map(time));
        out.optional("sharing", self.exclusive.then(|| string("exclusive")));
        out.optional("memory_per_cpu", self.memory_per_cpu_mib.map(size));
        out.optional("cpus_per_gpu", self.cpus_per_gpu.map(|cpus| cpus.to_string()));
        out.optional("max_cpus_per_node", self.max_cpus_per_node.map(|cpus| cpus.to_string()));
        out.optional("per_user", (!self.per_user.is_empty()).then(|| inline(self.per_user.iter().cloned())));
        out.options(&self.options);
    }
}

#[derive(Default)]
struct Toml(String);

impl Toml {
    fn table(&mut self, name: &str) {
        self.0.extend(["\n[", name, "]\n"]);
    }

    fn pair(&mut self, key: &str, value: String) {
        self.0.extend([key, " = ", &value, "\n"]);
    }

    fn optional(&mut self, key: &str, value: Option<String>) {
        if let Some(value) = value {
            self.pair(key, value);
        }
    }

    fn options(&mut self, options: &Options) {
        if !options.is_empty() {
            self.pair("options", inline_options(options));
        }
    }

    /// Neighbours with one key become an array.
    fn options_as_keys(&mut self, options: &Options) {
        for alike in options.chunk_by(|a, b| a.0 == b.0) {
            let values: Vec<_> = alike.iter().map(|(_, value)| string(value)).collect();
            let value =
                if let [(_, only)] = alike { option_value(only) } else { format!("[{}]", values.join(", ")) };
            self.pair(alike[0].0, value);
        }
    }

    fn lines(&mut self, key: &str, lines: &[Options]) {
        if !lines.is_empty() {
            let tables: String = lines.iter().map(|line| format!("  {},\n", inline_options(line))).collect();
            self.pair(key, format!("[\n{tables}]"));
        }
    }

    fn comment(&mut self, text: &str) {
        self.wrapped("#", "#", text);
    }

    fn list(&mut self, title: &str, items: &[String]) {
        if !items.is_empty() {
            self.0.extend(["\n# ", title, "\n"]);
            items.iter().for_each(|item| self.wrapped("# -", "#  ", item));
            self.0.push('\n');
        }
    }

    fn wrapped(&mut self, first: &str, further: &str, text: &str) {
        let mut line = first.to_owned();
        for word in printable(text).split(' ') {
            if line.len() + word.len() >= WIDTH && line.len() > first.len() {
                self.0.extend([&line, "\n"]);
                line = further.to_owned();
            }
            line.extend([" ", word]);
        }
        self.0.extend([&line, "\n"]);
    }
}

/// Spells out line breaks, terminal escapes and invisible characters.
fn printable(text: &str) -> String {
    let spelt = |c: char| if "\"'\\".contains(c) { c.to_string() } else { c.escape_debug().to_string() };
    text.chars().map(spelt).collect()
}

pub fn string(text: &str) -> String {
    let escaped = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if c.is_control() => format!("\\u{:04X}", u32::from(c)),
        _ => c.to_string(),
    };
    format!("\"{}\"", text.chars().map(escaped).collect::<String>())
}

fn key(name: &str) -> String {
    let is_bare = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
    if is_bare { name.to_owned() } else { string(name) }
}

fn option_value(value: &str) -> String {
    let is_plain_number = value.parse::<u32>().is_ok_and(|number| number.to_string() == value);
    if is_plain_number { value.to_owned() } else { string(value) }
}

pub fn inline<'a>(pairs: impl Iterator<Item = (&'a str, String)>) -> String {
    let pairs: Vec<String> = pairs.map(|(name, value)| format!("{} = {value}", key(name))).collect();
    format!("{{ {} }}", pairs.join(", "))
}

fn inline_options(options: &Options) -> String {
    inline(options.iter().map(|(key, value)| (*key, option_value(value))))
}

pub fn size(mib: u64) -> String {
    string(&text::size::of_mebibytes(mib))
}

fn time(minutes: u32) -> String {
    let parts = [(minutes / 1440, 'd'), (minutes / 60 % 24, 'h'), (minutes % 60, 'm')];
    let written = parts.iter().filter(|(count, _)| *count > 0).map(|(count, unit)| format!("{count}{unit}"));
    string(&written.collect::<String>())
}

pub fn hardware_value(hardware: Option<&Hardware>, gpus: Option<&str>) -> String {
    let figures = hardware.into_iter().flat_map(|hardware| {
        [
            ("sockets", hardware.sockets.to_string()),
            ("cores_per_socket", hardware.cores_per_socket.to_string()),
            ("threads", hardware.threads.to_string()),
            ("memory", size(hardware.memory_mib())),
        ]
    });
    inline(figures.chain(gpus.map(|gpus| ("gpus", option_value(gpus)))))
}

/// A name for a table that `taken` does not hold yet, from the letters and digits of `wish`.
pub fn table_name(wish: &str, taken: &mut HashSet<String>) -> String {
    let plain: String =
        wish.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).take(40).collect();
    let stem = Some(plain.trim_matches('-')).filter(|stem| !stem.is_empty()).unwrap_or("other");
    let mut name = stem.to_owned();
    let mut number = 1;
    while !taken.insert(name.clone()) {
        number += 1;
        name = format!("{stem}-{number}");
    }
    name
}
