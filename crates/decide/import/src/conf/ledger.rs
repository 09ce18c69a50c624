//! What became of each option. One that nobody claims is listed too, so none can be lost.

use std::collections::{HashMap, HashSet};

use slurm::{
    Conf, Setting, Settings, Version,
    options::{self, Known, Plugins, RefusedWord, Section},
};

use crate::probe::{self, Verdict};

#[derive(Clone)]
enum Fate {
    Unclaimed,
    Carried,
    Listed(String),
}

pub struct Ledger {
    /// By `Setting::index`.
    fates: Vec<Fate>,
    /// What is left out of `cgroup.conf` and `gres.conf`.
    listed_beside: Vec<String>,
    notes: Vec<String>,
    version: Option<Version>,
    plugins: Plugins,
    /// Thousands of node lines may repeat one option.
    verdicts: HashMap<(Section, &'static str, String), Verdict>,
}

/// An option in Slurm's spelling, with the words that stay, and why the others do not.
struct Judged {
    kept: Option<(&'static str, String)>,
    complaint: Option<String>,
}

impl Ledger {
    pub fn new(conf: &Conf, version: Option<Version>) -> Self {
        let fate = |setting: &Setting| {
            let is_head = setting.is("NodeName") || setting.is("PartitionName");
            if is_head && setting.value.eq_ignore_ascii_case("DEFAULT") {
                Fate::Carried
            } else {
                Fate::Unclaimed
            }
        };
        Self {
            fates: conf.written().map(fate).collect(),
            listed_beside: Vec::new(),
            version,
            plugins: Plugins::with(conf.get("PluginDir")),
            notes: Vec::new(),
            verdicts: HashMap::new(),
        }
    }

    pub fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }

    /// An option of a `DEFAULT` line stays listed if any line could not take it.
    pub fn carry(&mut self, setting: &Setting) {
        if let fate @ Fate::Unclaimed = &mut self.fates[setting.index] {
            *fate = Fate::Carried;
        }
    }

    pub fn list(&mut self, setting: &Setting, reason: impl Into<String>) {
        self.fates[setting.index] = Fate::Listed(reason.into());
    }

    /// Lists a line with the options written on it.
    pub fn list_line(&mut self, line: &Settings, reason: &str) {
        let own = line.iter().filter(|setting| setting.index > line.head().index);
        own.chain([line.head()]).for_each(|setting| self.list(setting, reason));
    }

    /// Carries an option of `slurm.conf`, and returns it in Slurm's spelling. It lists what it cannot carry.
    pub fn pass(&mut self, section: impl Into<Section>, setting: &Setting) -> Option<(&'static str, String)> {
        let Judged { kept, complaint } = self.judge(section.into(), setting);
        match complaint {
            Some(reason) => self.list(setting, reason),
            None => self.carry(setting),
        }
        kept
    }

    /// The same for `cgroup.conf` and `gres.conf`.
    pub fn pass_beside(&mut self, section: Section, setting: &Setting) -> Option<(&'static str, String)> {
        let Judged { kept, complaint } = self.judge(section, setting);
        complaint.inspect(|reason| self.list_beside(setting, reason));
        kept
    }

    pub fn list_beside(&mut self, setting: &Setting, reason: &str) {
        self.listed_beside.push(listing(setting, reason));
    }

    fn judge(&mut self, section: Section, setting: &Setting) -> Judged {
        let refused = |reason| Judged { kept: None, complaint: Some(reason) };
        let (known, version) = match self.known(section, setting) {
            Ok(found) => found,
            Err(reason) => return refused(reason),
        };
        let bad = self.refused_words(known, &setting.value, version);
        let why = bad.iter().map(|word| word.why.as_str()).collect::<Vec<_>>().join("; ");
        let rest = setting.value.split(',').filter(|word| bad.iter().all(|bad| bad.word != *word));
        let value = rest.collect::<Vec<_>>().join(",");
        if !bad.is_empty() && (value.trim_matches(',').is_empty() || value == setting.value) {
            return refused(why);
        }
        let verdict = self.verdicts.entry((section, known.name, value.clone()));
        if let Err(reason) = verdict.or_insert_with(|| probe::option(section, known.name, &value)) {
            return refused(reason.clone());
        }
        let complaint = (!bad.is_empty()).then(|| format!("{why}; the other words are carried over"));
        Judged { kept: Some((known.name, value)), complaint }
    }

    /// The key, and the release by which to judge its value.
    fn known(&self, section: Section, setting: &Setting) -> Result<(&'static Known, Version), String> {
        if is_secret(setting) {
            return Err(SECRET.to_owned());
        }
        let known = options::lookup(section, &setting.key).ok_or_else(|| match home_of(setting) {
            Some(home) => format!("it belongs {home}"),
            None => {
                format!("no Slurm release from {} to {} has this option", Version::OLDEST, Version::NEWEST)
            }
        })?;
        let version = self.version.unwrap_or(match (known.added, known.removed) {
            // `apply` writes such a key for the releases that have it.
            (added, Some(_)) if section == Section::Cgroup => added.unwrap_or(Version::OLDEST),
            (Some(added), _) => added.max(Version::USUAL),
            (None, _) => Version::USUAL,
        });
        match (known.added, known.removed) {
            (_, Some(release)) if release <= version => Err(removed(known.name, release)),
            (Some(release), _) if version < release => {
                Err(format!("it came with Slurm {release}, after {version}"))
            }
            _ => Ok((known, version)),
        }
    }

    /// Where the release is only assumed, a word that the newest takes may be right too.
    fn refused_words<'v>(&self, known: &Known, value: &'v str, version: Version) -> Vec<RefusedWord<'v>> {
        let mut bad = known.refused_words(value, version, self.plugins);
        let later = known.refused_words(value, self.version.unwrap_or(Version::NEWEST), self.plugins);
        bad.retain(|word| later.iter().any(|other| other.word == word.word));
        bad
    }

    /// The notes, and a line for each option that was not carried over.
    pub fn close(self, conf: &Conf) -> (Vec<String>, Vec<String>) {
        let line = |(setting, fate): (&Setting, &Fate)| match fate {
            Fate::Carried => None,
            Fate::Unclaimed => Some(listing(setting, "a later value replaces it, or no line uses it")),
            Fate::Listed(reason) => Some(listing(setting, reason)),
        };
        let mut seen = HashSet::new();
        let beside = self.listed_beside.into_iter().filter(|line| seen.insert(line.clone()));
        (self.notes, conf.written().zip(&self.fates).filter_map(line).chain(beside).collect())
    }
}

fn listing(setting: &Setting, reason: &str) -> String {
    format!("{}: {}: {}", setting.place, shown(setting), if is_secret(setting) { SECRET } else { reason })
}

const SECRET: &str = "it may hold a secret, which a cluster file never does; `apply` will drop it";

fn is_secret(setting: &Setting) -> bool {
    let (key, value) = (setting.key.to_ascii_lowercase(), setting.value.to_ascii_lowercase());
    let is_url_with_login = value.contains("://") && value.contains(['@', '?']);
    // The first names munge's socket, and the second a program.
    let is_path =
        ["accountingstoragepass", "jobcomppassscript"].contains(&key.as_str()) && value.starts_with('/');
    // Without one of these, such as `AllowGroups`, a partition would be open to all.
    let is_of_a_line = [Section::Node, Section::Partition]
        .into_iter()
        .any(|section| options::lookup(section, &setting.key).is_some());
    if is_path || is_of_a_line {
        return false;
    }
    let mut sub_keys = value.split([',', ';', '&', ' ']).flat_map(|word| word.rsplit('=').skip(1));
    key.contains("pass") || is_url_with_login || sub_keys.any(names_a_secret)
}

fn names_a_secret(sub_key: &str) -> bool {
    let names_a_place = ["file", "path", "dir", "script"].into_iter().any(|end| sub_key.ends_with(end));
    let has_the_word = ["password", "passwd", "secret"].into_iter().any(|word| sub_key.contains(word));
    sub_key.ends_with("token") || (has_the_word && !names_a_place)
}

fn home_of(setting: &Setting) -> Option<&'static str> {
    let homes = [
        (Section::Global, "on a line of its own in slurm.conf; look for a stray backslash"),
        (Section::Node, "on a NodeName line; look for a lost backslash"),
        (Section::Partition, "on a PartitionName line; look for a lost backslash"),
        (Section::PowerAction, "on a PowerAction line"),
        (Section::Cgroup, "in cgroup.conf"),
        (Section::Gres, "in gres.conf"),
    ];
    homes
        .into_iter()
        .find(|(section, _)| options::lookup(*section, &setting.key).is_some())
        .map(|(_, home)| home)
}

/// An unknown key may be a misspelt password's, so its value is hidden as well.
fn shown(setting: &Setting) -> String {
    if is_secret(setting) || home_of(setting).is_none() {
        setting.key.clone()
    } else {
        format!("{}={}", setting.key, setting.value)
    }
}

fn removed(key: &str, release: Version) -> String {
    let successor = match key {
        "FastSchedule" => ", and now always goes by the figures in slurm.conf",
        "AccountingStoreJobComment" => "; YES is now AccountingStoreFlags=job_comment",
        "MemLimitEnforce" => "; YES is now JobAcctGatherParams=OverMemoryKill",
        "SallocDefaultCommand" => "; see LaunchParameters=use_interactive_step",
        "TaskAffinity" => "; see TaskPlugin=task/affinity",
        _ => "",
    };
    if release <= Version::OLDEST {
        "Slurm no longer uses it".to_owned()
    } else {
        format!("Slurm dropped it in {release}{successor}")
    }
}
