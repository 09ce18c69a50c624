//! What became of each option. One that nobody claims is listed too, so none can be lost.

use std::collections::HashMap;

use slurm::{
    Conf, Setting, Settings, Version,
    options::{self, Scope},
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
    notes: Vec<String>,
    /// Thousands of node lines may repeat one option.
    verdicts: HashMap<(Scope, &'static str, String), Verdict>,
}

impl Ledger {
    pub fn new(conf: &Conf) -> Self {
        let fate = |setting: &Setting| {
            let is_head = setting.is("NodeName") || setting.is("PartitionName");
            if is_head && setting.value.eq_ignore_ascii_case("DEFAULT") {
                Fate::Carried
            } else {
                Fate::Unclaimed
            }
        };
        Self { fates: conf.written().map(fate).collect(), notes: Vec::new(), verdicts: HashMap::new() }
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

    /// Carries an option as it stands, and returns it in Slurm's spelling; or lists it.
    pub fn pass(&mut self, scope: Scope, setting: &Setting) -> Option<(&'static str, String)> {
        let judged = self.judge(scope, setting);
        match &judged {
            Ok(_) => self.carry(setting),
            Err(reason) => self.list(setting, reason),
        }
        judged.ok().map(|name| (name, setting.value.clone()))
    }

    fn judge(&mut self, scope: Scope, setting: &Setting) -> Result<&'static str, String> {
        if is_secret(setting) {
            return Err(SECRET.to_owned());
        }
        let known = options::lookup(scope, &setting.key).ok_or_else(|| match scope_of(setting) {
            Some(Scope::Node) => "it belongs on a NodeName line; look for a lost backslash",
            Some(Scope::Partition) => "it belongs on a PartitionName line; look for a lost backslash",
            Some(Scope::Global) => "it belongs on a line of its own; look for a stray backslash",
            None => "no Slurm release from 19.05 to 25.05 has this option",
        })?;
        if let Some(release) = known.removed {
            return Err(removed(known.name, release));
        }
        if let Some(problem) = options::value_problem(known.name, &setting.value, Version::NEWEST) {
            return Err(problem);
        }
        let verdict = self.verdicts.entry((scope, known.name, setting.value.clone()));
        verdict
            .or_insert_with(|| probe::option(scope, known.name, &setting.value))
            .clone()
            .map(|()| known.name)
    }

    /// The notes, and a line for each option that was not carried over.
    pub fn close(self, conf: &Conf) -> (Vec<String>, Vec<String>) {
        let listing = |(setting, fate): (&Setting, &Fate)| {
            let reason = match fate {
                Fate::Carried => return None,
                _ if is_secret(setting) => SECRET,
                Fate::Unclaimed => "a later value replaces it, or no line uses it",
                Fate::Listed(reason) => reason,
            };
            Some(format!("{}: {}: {reason}", setting.place, shown(setting)))
        };
        (self.notes, conf.written().zip(&self.fates).filter_map(listing).collect())
    }
}

const SECRET: &str = "it may hold a secret, which a cluster file never does; `apply` will drop it";

fn is_secret(setting: &Setting) -> bool {
    let (key, value) = (setting.key.to_ascii_lowercase(), setting.value.to_ascii_lowercase());
    let is_url_with_login = value.contains("://") && value.contains(['@', '?']);
    key.contains("pass")
        || is_url_with_login
        || ["password", "passwd=", "secret", "token="].iter().any(|word| value.contains(word))
}

fn scope_of(setting: &Setting) -> Option<Scope> {
    let scopes = [Scope::Global, Scope::Node, Scope::Partition];
    scopes.into_iter().find(|&scope| options::lookup(scope, &setting.key).is_some())
}

/// An unknown key may be a misspelt password's, so its value is hidden as well.
fn shown(setting: &Setting) -> String {
    if is_secret(setting) || scope_of(setting).is_none() {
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
        _ => "",
    };
    if release <= Version::OLDEST {
        "Slurm no longer uses it".to_owned()
    } else {
        format!("Slurm dropped it in {release}{successor}")
    }
}
