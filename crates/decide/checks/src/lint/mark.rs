//! Collects findings, and shows each one's line with a mark under the fault.

use std::{collections::HashMap, ops::Range};

use slurm::{Place, Setting};

use crate::{Finding, Report, Rule};

/// For one rule. More would only bury the other findings.
pub const MOST_FINDINGS: usize = 100;
/// Of a long line, this many characters are shown.
const WIDTH: usize = 160;

enum Spot {
    Line,
    Backslash,
    Key(String),
}

#[derive(Default)]
pub struct Notes {
    noted: Vec<(Finding, Spot)>,
    counts: HashMap<String, usize>,
    skipped: Vec<crate::Skipped>,
}

impl Notes {
    pub fn on(&mut self, setting: &Setting, finding: Finding) {
        self.add(&setting.place, Spot::Key(setting.key.clone()), finding);
    }

    pub fn on_line(&mut self, place: &Place, finding: Finding) {
        self.add(place, Spot::Line, finding);
    }

    pub fn on_backslash(&mut self, place: &Place, finding: Finding) {
        self.add(place, Spot::Backslash, finding);
    }

    /// Whether a rule has found fault with this very setting.
    pub fn has(&self, setting: &Setting) -> bool {
        self.noted.iter().any(|(finding, spot)| {
            matches!(spot, Spot::Key(key) if *key == setting.key)
                && finding
                    .place
                    .as_ref()
                    .is_some_and(|at| at.line == setting.place.line && at.file == *setting.place.file)
        })
    }

    pub fn skip(&mut self, rule: &Rule, reason: &str) {
        self.skipped.push(rule.skipped(reason));
    }

    fn add(&mut self, place: &Place, spot: Spot, finding: Finding) {
        let count = self.counts.entry(finding.rule.clone()).or_default();
        *count += 1;
        if *count <= MOST_FINDINGS {
            self.noted.push((finding.at(&*place.file, place.line), spot));
        } else if *count == MOST_FINDINGS + 1 {
            let reason = format!("only its first {MOST_FINDINGS} findings are shown");
            self.skipped.push(crate::Skipped::new(finding.rule, reason));
        }
    }

    /// Errors first, each kind in the order of the files and their lines.
    pub fn into_report(self, texts: &[(String, String)]) -> Report {
        let files: Vec<(&String, Vec<&str>)> = texts
            .iter()
            .map(|(path, text)| (path, text.trim_start_matches('\u{feff}').lines().collect()))
            .collect();
        let locate = |finding: &Finding| {
            let place = finding.place.as_ref()?;
            Some((files.iter().position(|(path, _)| **path == place.file)?, place.line))
        };
        let show = |(finding, spot): (Finding, Spot)| {
            let line = locate(&finding).and_then(|(file, line)| Some((line, files[file].1.get(line - 1)?)));
            finding.seen(line.map(|(number, text)| marked(number, text, &spot)).unwrap_or_default())
        };
        let mut findings: Vec<_> = self.noted.into_iter().map(show).collect();
        findings.sort_by_cached_key(|finding| (finding.severity, locate(finding)));
        Report { findings, skipped: self.skipped }
    }
}

fn marked(number: usize, text: &str, spot: &Spot) -> String {
    let text = without_password(text.trim_end()).replace(char::is_control, " ");
    let whole = text.len() - text.trim_start().len()..text.len();
    let code = &text[..text.find('#').unwrap_or(text.len())];
    let span = match spot {
        Spot::Line => None,
        Spot::Backslash => code.rfind('\\').map(|at| at..at + 1),
        Spot::Key(key) => pair_in(&text, key),
    };
    let span = span.unwrap_or(whole);
    let (before, length) = (text[..span.start].chars().count(), text[span].chars().count());
    let hidden = before.saturating_sub(WIDTH * 3 / 4);
    let shown: String = text.chars().skip(hidden).take(WIDTH).collect();
    let (indent, gutter) = (before - hidden, number.to_string().len());
    format!(
        "{number} | {shown}\n{:gutter$} | {:indent$}{}",
        "",
        "",
        "^".repeat(length.clamp(1, WIDTH - indent))
    )
}

/// The last `key=value` of that key, before any comment.
fn pair_in(text: &str, key: &str) -> Option<Range<usize>> {
    let code = &text[..text.find(" #").unwrap_or(text.len())];
    let starts = code.match_indices(key).map(|(at, _)| at).filter(|&at| at == 0 || code[..at].ends_with(' '));
    let pair = |start: usize| {
        let value = code[start + key.len()..].trim_start().strip_prefix('=')?.trim_start();
        let quoted = value.strip_prefix('"').and_then(|inner| inner.find('"')).map(|end| end + 2);
        Some(start..code.len() - value.len() + quoted.or(value.find(' ')).unwrap_or(value.len()))
    };
    starts.filter_map(pair).last()
}

/// Findings get pasted into tickets.
fn without_password(text: &str) -> String {
    let lower = text.to_ascii_lowercase();
    let key_end = lower.match_indices("pass").map(|(at, word)| at + word.len());
    let secret = key_end.filter_map(|end| {
        let rest = lower[end..].trim_start_matches("word").trim_start().strip_prefix('=')?;
        Some(lower.len() - rest.len())
    });
    let in_address = lower.find("://").filter(|&at| lower[at..].contains('@')).map(|at| at + 3);
    match secret.take(1).chain(in_address).min() {
        Some(at) if text.ends_with('\\') => format!("{}(hidden) \\", &text[..at]),
        Some(at) => format!("{}(hidden)", &text[..at]),
        None => text.to_owned(),
    }
}

/// A value as a message may quote it.
pub fn brief(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mark_stands_under_its_pair() {
        let spot = Spot::Key("CPUs".to_owned());
        assert_eq!(
            marked(12, "NodeName=é\tMaxCPUs=1 CPUs = x # CPUs=2", &spot),
            "12 | NodeName=é MaxCPUs=1 CPUs = x # CPUs=2\n   |                      ^^^^^^^^"
        );
    }

    #[test]
    fn a_password_is_not_shown() {
        for line in ["JobCompPass=my secret", "JobCompLoc=http://me:secret@host", "StoragePassword = secret"]
        {
            assert!(!marked(1, line, &Spot::Line).contains("secret"));
        }
    }
}
