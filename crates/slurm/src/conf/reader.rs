//! From lines to a `Conf`: includes, defaults, node ranges and node sets.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
    sync::Arc,
};

use super::{Conf, ConfNode, ConfPartition, Setting, Settings, lines::lines, node::check_numbers};
use crate::{Error, Place, error::excerpt};

const MAX_BYTES: usize = 32 << 20;
const MAX_FILES: usize = 1000;
const MAX_DEPTH: usize = 16;
const MAX_NAMES_IN_ALL: usize = 2_000_000;

/// Keys that take the rest of their line for themselves.
const HEADS: [&str; 5] = ["NodeName", "PartitionName", "NodeSet", "DownNodes", "FrontendName"];

type Include<'a> = dyn FnMut(&str) -> Result<String, String> + 'a;

pub(super) fn read(file_name: &str, text: &str, include: &mut Include) -> Result<Conf, Error> {
    let mut reader = Reader::default();
    reader.file(file_name, text, 0, include)?;
    reader.fill_partitions()?;
    Ok(reader.conf)
}

#[derive(Default)]
struct Reader {
    conf: Conf,
    node_defaults: Option<Settings>,
    partition_defaults: Option<Settings>,
    node_places: HashMap<String, Place>,
    partition_places: HashMap<String, Place>,
    cluster_name: Option<String>,
    bytes: usize,
    files: usize,
    names: NameBudget,
}

impl Reader {
    fn file(&mut self, name: &str, text: &str, depth: usize, include: &mut Include) -> Result<(), Error> {
        let start = Place { file: name.into(), line: 1 };
        self.bytes += text.len();
        self.files += 1;
        if self.bytes > MAX_BYTES || self.files > MAX_FILES {
            let limits = format!("{} MiB in {MAX_FILES} files", MAX_BYTES >> 20);
            return Err(Error::at(&start, format!("the configuration is over the limit of {limits}")));
        }
        if text.contains('\0') {
            return Err(Error::at(&start, "this is not plain text; if it is UTF-16, save it as UTF-8"));
        }
        if text.trim_end().contains('\r') && !text.contains('\n') {
            return Err(Error::at(
                &start,
                "lines end in a carriage return alone; save it with Unix line ends",
            ));
        }
        for line in lines(start.file, text) {
            let Some(written) = line.included() else {
                self.line(&line.settings(self.conf.written.len())?)?;
                continue;
            };
            let path = self.include_path(line.place(), written)?;
            if depth == MAX_DEPTH {
                let message = format!("includes are over {MAX_DEPTH} deep; does a file include itself?");
                return Err(Error::at(line.place(), message));
            }
            let text = include(&path)
                .map_err(|why| Error::at(line.place(), format!("cannot include {path:?}: {why}")))?;
            self.file(&path, &text, depth + 1, include)?;
        }
        Ok(())
    }

    fn include_path(&self, place: &Place, written: &str) -> Result<String, Error> {
        let path = match (written.split_once("%c"), &self.cluster_name) {
            (None, _) => written.to_owned(),
            (Some(_), Some(name)) if written.len() * name.len() < MAX_BYTES => written.replace("%c", name),
            _ => return Err(Error::at(place, "%c in an Include needs a ClusterName above it")),
        };
        let folder = Path::new(&*place.file).parent().unwrap_or(Path::new(""));
        Ok(folder.join(path).to_string_lossy().into_owned())
    }

    fn line(&mut self, settings: &[Arc<Setting>]) -> Result<(), Error> {
        self.conf.written.extend_from_slice(settings);
        let is_head = |setting: &Arc<Setting>| HEADS.iter().any(|head| setting.is(head));
        let (globals, rest) = settings.split_at(settings.iter().position(is_head).unwrap_or(settings.len()));
        self.conf.globals.extend_from_slice(globals);
        if let Some(name) = globals.iter().rfind(|setting| setting.is("ClusterName")) {
            self.cluster_name = Some(name.value.to_ascii_lowercase());
        }
        let Some((head, own)) = rest.split_first() else { return Ok(()) };
        if let Some(pair) = rest.windows(2).find(|pair| is_head(&pair[1])) {
            return Err(second_head(head, &pair[0], &pair[1]));
        }
        let is_default = head.value.eq_ignore_ascii_case("DEFAULT");
        if head.is("NodeName") {
            let line = Settings::new(head, own, self.node_defaults.as_ref())?;
            check_numbers(&line)?;
            if is_default { self.node_defaults = Some(line) } else { self.nodes(&line)? }
        } else if head.is("PartitionName") {
            let line = Settings::new(head, own, self.partition_defaults.as_ref())?;
            if is_default { self.partition_defaults = Some(line) } else { self.partition(line)? }
        } else {
            let line = Settings::new(head, own, None)?;
            if head.is("DownNodes") && line.get("State").is_none_or(is_down) {
                self.conf.down_nodes.extend(self.names.expand(head)?);
            }
            self.conf.other_lines.push(line);
        }
        Ok(())
    }

    fn nodes(&mut self, line: &Settings) -> Result<(), Error> {
        let place = &line.head().place;
        let names = self.names.expand(line.head())?;
        if self.conf.nodes.len() + names.len() > nodeset::MAX_NAMES {
            return Err(Error::at(place, format!("more than {} nodes, the limit", nodeset::MAX_NAMES)));
        }
        let hostnames = self.names.one_each(line.find("NodeHostname"), names.len())?;
        let addresses = self.names.one_each(line.find("NodeAddr"), names.len())?;
        if line.get("State").is_some_and(is_down) {
            self.conf.down_nodes.extend_from_slice(&names);
        }
        for ((name, hostname), address) in names.into_iter().zip(hostnames).zip(addresses) {
            define_once(&mut self.node_places, "node", &name, place)?;
            self.conf.nodes.push(ConfNode { name, settings: line.clone(), hostname, address });
        }
        Ok(())
    }

    fn partition(&mut self, settings: Settings) -> Result<(), Error> {
        let name = settings.head().value.clone();
        define_once(&mut self.partition_places, "partition", &name, &settings.head().place)?;
        self.conf.partitions.push(ConfPartition { name, nodes: Vec::new(), settings });
        Ok(())
    }

    /// Comes last, because a partition may stand above its nodes.
    fn fill_partitions(&mut self) -> Result<(), Error> {
        let sets = self.node_sets()?;
        let all: Vec<String> = self.conf.nodes.iter().map(|node| node.name.clone()).collect();
        for partition in &mut self.conf.partitions {
            let Some(written) = partition.settings.find("Nodes") else { continue };
            let mut seen = HashSet::new();
            for name in self.names.expand(written)? {
                let set = if name.eq_ignore_ascii_case("ALL") { Some(&all) } else { sets.get(&name) };
                self.names.spend(set.map_or(0, Vec::len), &written.place)?;
                let members = set.map_or(std::slice::from_ref(&name), Vec::as_slice);
                partition.nodes.extend(members.iter().filter(|&name| seen.insert(name.clone())).cloned());
            }
        }
        Ok(())
    }

    fn node_sets(&mut self) -> Result<HashMap<String, Vec<String>>, Error> {
        let mut sets = HashMap::new();
        for line in self.conf.other_lines.iter().filter(|line| line.head().is("NodeSet")) {
            let mut members = Vec::new();
            let listed = line.find("Nodes");
            let wants_all = listed.is_some_and(|nodes| nodes.value.eq_ignore_ascii_case("ALL"));
            let feature = line.get("Feature");
            if wants_all || feature.is_some() {
                self.names.spend(self.conf.nodes.len(), &line.head().place)?;
                let same_line =
                    |a: &ConfNode, b: &ConfNode| a.settings.head().index == b.settings.head().index;
                for nodes in self.conf.nodes.chunk_by(same_line) {
                    let features = nodes[0].get("Features").unwrap_or_default();
                    if wants_all || features.split(',').any(|has| Some(has) == feature) {
                        members.extend(nodes.iter().map(|node| node.name.clone()));
                    }
                }
            }
            if let Some(listed) = listed.filter(|_| !wants_all) {
                members.extend(self.names.expand(listed)?);
            }
            sets.insert(line.head().value.clone(), members);
        }
        Ok(sets)
    }
}

fn is_down(state: &str) -> bool {
    state.eq_ignore_ascii_case("DOWN")
}

fn define_once(places: &mut HashMap<String, Place>, kind: &str, name: &str, at: &Place) -> Result<(), Error> {
    match places.insert(name.to_owned(), at.clone()) {
        Some(first) => Err(Error::at(at, format!("{kind} {} is defined already, at {first}", excerpt(name)))),
        None => Ok(()),
    }
}

fn second_head(head: &Setting, before: &Setting, second: &Setting) -> Error {
    let message = if before.place == second.place {
        format!("{} stands on a {} line; give it a line of its own", second.key, head.key)
    } else {
        format!(
            "the backslash at the end of this line joins the {} of line {} to the {} of line {}; remove it",
            second.key, second.place.line, head.key, head.place.line
        )
    };
    Error::at(&before.place, message)
}

/// Counts expanded names, so that a short file of wide ranges cannot fill the memory.
#[derive(Default)]
struct NameBudget {
    spent: usize,
}

impl NameBudget {
    fn spend(&mut self, names: usize, place: &Place) -> Result<(), Error> {
        self.spent += names;
        if self.spent > MAX_NAMES_IN_ALL {
            return Err(Error::at(
                place,
                format!("more than {MAX_NAMES_IN_ALL} node names in all, the limit"),
            ));
        }
        Ok(())
    }

    fn expand(&mut self, setting: &Setting) -> Result<Vec<String>, Error> {
        if setting.value.contains('=') {
            let message =
                format!("{} takes the next key for its value; give it one, or check the quotes", setting.key);
            return Err(Error::at(&setting.place, message));
        }
        // Slurm parts names by blanks as well as by commas.
        let mut names = Vec::new();
        for word in setting.value.split_whitespace().map(|word| word.trim_matches(',')) {
            let more = nodeset::expand(word).map_err(|why| {
                Error::at(&setting.place, format!("{}={}: {why}", setting.key, excerpt(&setting.value)))
            })?;
            self.spend(more.len(), &setting.place)?;
            names.extend(more);
        }
        Ok(names)
    }

    /// Pairs a range with the names of its line. One item serves them all, as for several slurmd on a host.
    fn one_each(&mut self, setting: Option<&Setting>, nodes: usize) -> Result<Vec<Option<String>>, Error> {
        let Some(setting) = setting else { return Ok(vec![None; nodes]) };
        let items = self.expand(setting)?;
        if items.len() != 1 && items.len() < nodes {
            let message = format!("{} has {} items for {nodes} nodes", setting.key, items.len());
            return Err(Error::at(&setting.place, message));
        }
        Ok(items.into_iter().map(Some).cycle().take(nodes).collect())
    }
}
