//! From lines to a `Conf`: includes, defaults, node ranges and node sets.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
    sync::Arc,
};

use super::{
    Conf, ConfNode, ConfPartition, Dialect, Flaw, Setting, Settings, Survey,
    lines::{Line, lines},
    names::NameBudget,
    node::check_numbers,
};
use crate::{Error, Place, error::excerpt};

const MAX_BYTES: usize = 32 << 20;
const MAX_FILES: usize = 1000;
const MAX_DEPTH: usize = 16;
const MAX_FLAWS: usize = 1000;

/// Keys that take the rest of their line for themselves.
const HEADS: [&str; 6] = ["NodeName", "PartitionName", "NodeSet", "DownNodes", "FrontendName", "PowerAction"];

/// Slurm accepts these on `PartitionName=DEFAULT`, and reads them only from a partition's own line.
const NOT_INHERITED: [&str; 6] = [
    "DisableRootJobs",
    "ExclusiveTopo",
    "ExclusiveUser",
    "PowerDownOnIdle",
    "SelectTypeParameters",
    "SuspendTime",
];

type Include<'a> = dyn FnMut(&str) -> Result<String, String> + 'a;

pub(super) fn read(file_name: &str, text: &str, include: &mut Include) -> Result<Conf, Error> {
    let mut reader = Reader::default();
    reader.file(file_name, text, 0, include)?;
    reader.fill_partitions()?;
    Ok(reader.conf)
}

pub(super) fn survey(
    dialect: Dialect,
    file_name: &str,
    text: &str,
    include: &mut Include,
) -> Result<Survey, Error> {
    let mut reader = Reader { survey: Some(Survey { dialect, ..Survey::default() }), ..Reader::default() };
    reader.file(file_name, text, 0, include)?;
    let filled = reader.fill_partitions();
    reader.tolerate(Flaw::Names, filled)?;
    Ok(Survey { conf: reader.conf, ..reader.survey.unwrap_or_default() })
}

#[derive(Default)]
struct Reader {
    /// `None` where the first fault ends the reading.
    survey: Option<Survey>,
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
        for whole in lines(start.file, text) {
            let pieces = match &mut self.survey {
                Some(survey) => whole.cut_at_strays(survey.dialect, &mut survey.strays),
                None => vec![whole],
            };
            for line in pieces {
                match line.included() {
                    Some(written) => self.include(line.place(), written, depth, include)?,
                    None => self.pairs(&line)?,
                }
            }
        }
        Ok(())
    }

    /// A survey notes the error and goes on.
    fn tolerate(&mut self, flaw: Flaw, outcome: Result<(), Error>) -> Result<(), Error> {
        match (outcome, &mut self.survey) {
            (Err(error), Some(survey)) if survey.flaws.len() == MAX_FLAWS => Err(Error {
                message: format!("over {MAX_FLAWS} lines cannot be read; is this one of Slurm's files?"),
                advice: None,
                ..error
            }),
            (Err(error), Some(survey)) if !self.names.is_spent() => {
                survey.flaws.push((flaw, error));
                Ok(())
            }
            (outcome, _) => outcome,
        }
    }

    fn include(
        &mut self,
        place: &Place,
        written: &str,
        depth: usize,
        read: &mut Include,
    ) -> Result<(), Error> {
        if depth == MAX_DEPTH {
            let message = format!("includes are over {MAX_DEPTH} deep; does a file include itself?");
            return Err(Error::at(place, message));
        }
        let found = self.include_path(place, written).and_then(|path| match read(&path) {
            Ok(text) => Ok((path, text)),
            Err(why) => Err(Error::at(place, format!("cannot include {path:?}: {why}"))),
        });
        match found {
            Ok((path, text)) => self.file(&path, &text, depth + 1, read),
            Err(error) => self.tolerate(Flaw::Include, Err(error)),
        }
    }

    fn pairs(&mut self, line: &Line) -> Result<(), Error> {
        let start = self.conf.written.len();
        let read = line.read_into(&mut self.conf.written);
        self.tolerate(Flaw::Syntax, read)?;
        let mut settings = self.conf.written[start..].to_vec();
        if let Some(survey) = self.survey.as_mut().filter(|_| !settings.is_empty()) {
            survey.lines.push(start..self.conf.written.len());
            if survey.dialect != Dialect::Slurm {
                self.conf.globals.extend(settings);
                return Ok(());
            }
            // The surveyor sees a second head in `lines`.
            let second_head = (0..settings.len()).filter(|&at| is_head(&settings[at])).nth(1);
            settings.truncate(second_head.unwrap_or(settings.len()));
        }
        let taken = self.line(&settings);
        self.tolerate(Flaw::Names, taken)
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
            if self.survey.is_none() {
                check_numbers(&line)?;
            }
            if is_default {
                self.node_defaults = Some(line.without(&["GresConf"]))
            } else {
                self.nodes(&line)?
            }
        } else if head.is("PartitionName") {
            let line = Settings::new(head, own, self.partition_defaults.as_ref())?;
            if is_default {
                self.partition_defaults = Some(line.without(&NOT_INHERITED))
            } else {
                self.partition(line)?
            }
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
            if let Err(error) = define_once(&mut self.node_places, "node", &name, place) {
                return self.tolerate(Flaw::Duplicate, Err(error));
            }
            self.conf.nodes.push(ConfNode { name, settings: line.clone(), hostname, address });
        }
        Ok(())
    }

    fn partition(&mut self, settings: Settings) -> Result<(), Error> {
        let name = settings.head().value.clone();
        if let Err(error) =
            define_once(&mut self.partition_places, "partition", &name, &settings.head().place)
        {
            return self.tolerate(Flaw::Duplicate, Err(error));
        }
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

fn is_head(setting: &Arc<Setting>) -> bool {
    HEADS.iter().any(|head| setting.is(head))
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
