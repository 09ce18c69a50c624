//! What the rules look at.

use std::collections::HashMap;

pub use slurm::gres::{Resource, gres_count, resources_in};
use slurm::{
    Conf, ConfNode, ConfPartition, Dialect, Error, Flaw, Place, Setting, Survey, Version,
    options::{self, Known, Section},
};

use super::File;

pub struct Subject {
    pub version: Version,
    pub surveys: Vec<Survey>,
    /// Path and text of each file that was read, in that order.
    pub texts: Vec<(String, String)>,
    /// The first line of `slurm.conf`, for what is missing from it.
    pub top: Place,
    is_whole: bool,
    no_conf: Conf,
}

/// One `Key=Value`, and where it stands.
pub struct Pair<'a> {
    pub setting: &'a Setting,
    /// The pair that opens its line, which may be itself.
    pub first: &'a Setting,
    pub dialect: Dialect,
    /// `None` after an option that wants the line for itself.
    pub section: Option<Section>,
    /// `None` if no release has that key there.
    pub known: Option<&'static Known>,
}

impl Subject {
    pub fn read(
        files: &[File],
        version: Version,
        include: &mut dyn FnMut(&str) -> Result<String, String>,
    ) -> Result<Self, Error> {
        let (mut texts, mut surveys) = (Vec::new(), Vec::new());
        for file in files {
            texts.push((file.path.clone(), file.text.clone()));
            let mut keep = |path: &str| include(path).inspect(|text| texts.push((path.into(), text.clone())));
            surveys.push(Survey::of(file.dialect, &file.path, &file.text, &mut keep)?);
        }
        let main = files.iter().find(|file| file.dialect == Dialect::Slurm);
        let top = Place { file: main.map_or("", |file| &file.path).into(), line: 1 };
        let conf = surveys.iter().find(|survey| survey.dialect == Dialect::Slurm);
        let is_whole = conf.is_some_and(|conf| {
            conf.flaws.iter().all(|(flaw, error)| *flaw == Flaw::Syntax && is_prose(&texts, error))
        });
        Ok(Self { version, surveys, texts, top, is_whole, no_conf: Conf::default() })
    }

    pub fn survey(&self, dialect: Dialect) -> Option<&Survey> {
        self.surveys.iter().find(|survey| survey.dialect == dialect)
    }

    /// Empty where no `slurm.conf` is given.
    pub fn conf(&self) -> &Conf {
        self.survey(Dialect::Slurm).map_or(&self.no_conf, |survey| &survey.conf)
    }

    /// Whether every setting of `slurm.conf` was read.
    pub fn is_whole(&self) -> bool {
        self.is_whole
    }

    pub fn flaws(&self) -> impl Iterator<Item = (Flaw, &Place, &Error)> {
        let flaws = self.surveys.iter().flat_map(|survey| &survey.flaws);
        flaws.map(|(flaw, error)| (*flaw, error.place.as_ref().unwrap_or(&self.top), error))
    }

    pub fn pairs(&self) -> impl Iterator<Item = Pair<'_>> {
        let lines = self.surveys.iter().flat_map(|survey| survey.lines().map(|line| (survey.dialect, line)));
        lines.flat_map(|(dialect, line)| {
            let after = dialect.section_after(&line[0].key);
            line.iter().enumerate().map(move |(position, setting)| {
                let section = if position == 0 { Some(dialect.top_section()) } else { after };
                let known = section.and_then(|section| options::lookup(section, &setting.key));
                Pair { setting, first: &line[0], dialect, section, known }
            })
        })
    }

    pub fn since(&self, year: u8, month: u8) -> bool {
        self.version >= Version::new(year, month)
    }

    /// The global option `key`, if its value holds `word` in any case.
    pub fn with(&self, key: &str, word: &str) -> Option<&Setting> {
        let holds = |setting: &&Setting| setting.value.to_lowercase().contains(&word.to_lowercase());
        self.conf().setting(key).filter(holds)
    }

    /// The global option `key`, if it names `plugin` and no "none" beside it turns all of them off.
    pub fn with_plugin(&self, key: &str, plugin: &str) -> Option<&Setting> {
        self.with(key, plugin).filter(|_| !self.since(23, 11) || self.with(key, "none").is_none())
    }

    /// The setting, if an item of its list fits in lower case.
    pub fn with_item(&self, key: &str, fits: impl Fn(&str) -> bool) -> Option<&Setting> {
        self.conf().setting(key).filter(|setting| setting.value.to_lowercase().split(',').any(&fits))
    }

    /// Whether Slurm hands out parts of nodes, and not only whole ones.
    pub fn splits_nodes(&self) -> bool {
        match self.conf().get("SelectType") {
            Some(plugin) => plugin.contains("cons_"),
            None => self.since(23, 11),
        }
    }

    /// Whether jobs are given memory, as they are given cores.
    pub fn counts_memory(&self) -> bool {
        match self.conf().get("SelectTypeParameters") {
            Some(_) => self.with("SelectTypeParameters", "Memory").is_some(),
            None => self.splits_nodes(),
        }
    }

    /// Those in which several jobs may run on one node, with their nodes.
    pub fn shared_partitions(&self) -> Vec<(&ConfPartition, Vec<&ConfNode>)> {
        let is_shared = |partition: &&ConfPartition| {
            let sharing = partition.get("OverSubscribe").unwrap_or("NO").to_ascii_uppercase();
            sharing.starts_with("FORCE") || (self.splits_nodes() && !partition.gives_whole_nodes())
        };
        let all: HashMap<_, _> = self.conf().nodes().iter().map(|node| (&node.name, node)).collect();
        let nodes = |partition: &ConfPartition| -> Vec<_> {
            partition.nodes.iter().filter_map(|name| all.get(name).copied()).collect()
        };
        let shared = self.conf().partitions().iter().filter(is_shared);
        shared.map(|partition| (partition, nodes(partition))).filter(|(_, nodes)| !nodes.is_empty()).collect()
    }

    /// The partition's own, or else the global one.
    pub fn default_of<'a>(&'a self, partition: &'a ConfPartition, key: &str) -> Option<&'a Setting> {
        partition.settings.find(key).or(self.conf().setting(key))
    }
}

/// A faulty line without `=`, such as a comment that has wrapped, hides no setting.
fn is_prose(texts: &[(String, String)], error: &Error) -> bool {
    let line = error.place.as_ref().and_then(|place| {
        texts.iter().find(|(path, _)| **path == *place.file)?.1.lines().nth(place.line - 1)
    });
    line.is_some_and(|line| !line.contains('='))
}

pub fn resources(node: &ConfNode) -> impl Iterator<Item = Resource<'_>> {
    resources_in(node.get("Gres").unwrap_or_default())
}

pub fn gpus(node: &ConfNode) -> u64 {
    let gpus = resources(node).filter(|resource| resource.name == "gpu");
    gpus.fold(0, |sum, resource| sum.saturating_add(resource.count))
}

/// The first node of each `NodeName` line.
pub fn node_lines(conf: &Conf) -> impl Iterator<Item = &ConfNode> {
    conf.nodes().chunk_by(|a, b| a.settings.head().index == b.settings.head().index).map(|nodes| &nodes[0])
}
