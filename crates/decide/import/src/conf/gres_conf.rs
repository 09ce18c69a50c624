//! What a `gres.conf` says to each node.

use std::{collections::HashMap, sync::Arc};

use slurm::{Setting, Survey, gres::gres_count, options::Section};

use super::ledger::Ledger;
use crate::{Error, file::Options};

const MAX_NAMED_NODES: usize = 2_000_000;

pub struct GresConf<'a> {
    pub lines: Vec<Line<'a>>,
    /// Positions in `lines`, by the node that a line names.
    named: HashMap<String, Vec<usize>>,
    /// Those of the lines that name none.
    unnamed: Vec<usize>,
}

pub struct Line<'a> {
    settings: &'a [Arc<Setting>],
}

/// What one node reads from the file.
#[derive(Default)]
pub struct Share<'f, 'a> {
    pub detection: Option<&'a Setting>,
    /// Whether a line that names the node gives `detection`.
    has_own_detection: bool,
    /// Each with its position in the file. All have a `Name`.
    pub resources: Vec<(usize, &'f Line<'a>)>,
}

impl<'a> GresConf<'a> {
    pub fn new(file: &'a Survey) -> Result<Self, Error> {
        let lines: Vec<_> = file.lines().map(|settings| Line { settings }).collect();
        let (mut named, mut unnamed, mut count) = (HashMap::<_, Vec<_>>::new(), Vec::new(), 0);
        for (position, line) in lines.iter().enumerate() {
            let Some(nodes) = line.find("NodeName") else {
                unnamed.push(position);
                continue;
            };
            let wrong = |why: String| Error::Input(format!("{}: NodeName: {why}", nodes.place));
            for word in nodes.value.split_whitespace() {
                let names = nodeset::expand(word.trim_matches(',')).map_err(|why| wrong(why.to_string()))?;
                count += names.len();
                if count > MAX_NAMED_NODES {
                    return Err(wrong(format!("more than {MAX_NAMED_NODES} node names in all, the limit")));
                }
                names.into_iter().for_each(|name| named.entry(name).or_default().push(position));
            }
        }
        Ok(Self { lines, named, unnamed })
    }

    pub fn share_of(&self, node: &str) -> Share<'_, 'a> {
        let own = self.named.get(node).map_or(&[][..], Vec::as_slice);
        // A node's own AutoDetect wins over the file's, wherever it stands.
        let detection =
            self.unnamed.iter().chain(own).rev().find_map(|&at| self.lines[at].find("AutoDetect"));
        let mut positions = [&self.unnamed, own].concat();
        positions.sort_unstable();
        positions.dedup();
        let lines = positions.into_iter().map(|at| (at, &self.lines[at]));
        let has_own_detection = own.iter().any(|&at| self.lines[at].find("AutoDetect").is_some());
        Share {
            detection,
            has_own_detection,
            resources: lines.filter(|(_, line)| line.get("Name").is_some()).collect(),
        }
    }
}

impl<'a> Line<'a> {
    pub fn find(&self, key: &str) -> Option<&'a Setting> {
        self.settings.iter().map(Arc::as_ref).rfind(|setting| setting.is(key))
    }

    pub fn get(&self, key: &str) -> Option<&'a str> {
        self.find(key).map(|setting| setting.value.as_str())
    }

    pub fn first(&self) -> &'a Setting {
        &self.settings[0]
    }

    pub fn files(&self) -> Option<&'a str> {
        self.get("File").or(self.get("Files"))
    }

    /// How many of its resource it stands for.
    pub fn count(&self) -> u64 {
        let files = self.files().and_then(|files| nodeset::count(files).ok());
        self.get("Count").and_then(gres_count).or(files.map(|count| count as u64)).unwrap_or(1)
    }
}

impl Share<'_, '_> {
    pub fn gpu_lines(&self) -> impl Iterator<Item = &Line<'_>> {
        self.resources.iter().map(|(_, line)| *line).filter(|line| line.get("Name") == Some("gpu"))
    }

    pub fn detects(&self) -> bool {
        self.detection.is_some_and(|setting| !setting.value.eq_ignore_ascii_case("off"))
    }

    /// Whether any of it comes from a line without `NodeName`.
    pub fn has_unnamed_lines(&self) -> bool {
        (self.detection.is_some() && !self.has_own_detection)
            || self.resources.iter().any(|(_, line)| line.get("NodeName").is_none())
    }

    /// As the lines of a file for this node alone.
    pub fn options(&self, ledger: &mut Ledger) -> Vec<Options> {
        let detection = self.detection.and_then(|setting| ledger.pass_beside(Section::Gres, setting));
        let mut words = |line: &Line| -> Options {
            let counts = |setting: &&Setting| {
                line.find(&setting.key) == Some(*setting)
                    && !setting.is("NodeName")
                    && !setting.is("AutoDetect")
            };
            let settings = line.settings.iter().map(Arc::as_ref).filter(counts);
            settings.filter_map(|setting| ledger.pass_beside(Section::Gres, setting)).collect()
        };
        let resources = self.resources.iter().map(|(_, line)| words(line));
        let whole = resources.filter(|words| words.iter().any(|(key, _)| *key == "Name"));
        detection.map(|word| vec![word]).into_iter().chain(whole).collect()
    }
}
