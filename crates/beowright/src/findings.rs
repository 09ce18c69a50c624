//! Prints findings, for every command that has them.

use checks::{Finding, Report, Severity, Skipped};

use crate::output::{self, BOLD, CYAN, Ending, GREEN, PLAIN, RED, YELLOW, paint};

/// Prints the report in the form that was asked for, and says how the command ends.
pub fn conclude(report: &Report, json: bool) -> Ending {
    if json {
        output::print_json(report);
    } else {
        print(report);
    }
    Ending::fine_if(report.is_fine())
}

pub fn print(report: &Report) {
    for finding in &report.findings {
        output::print(&described(finding));
    }
    print_skipped(&report.skipped);
    output::print(&summary(report));
}

fn described(finding: &Finding) -> String {
    let (word, style) = match finding.severity {
        Severity::Error => ("error", RED),
        Severity::Warning => ("warning", YELLOW),
        Severity::Info => ("info", CYAN),
    };
    let mut text = format!(
        "{} {}\n",
        paint(style.bold(), &format!("{word}[{}]:", finding.rule)),
        paint(BOLD, &finding.message)
    );
    let place = finding.place.as_ref().map(|place| format!("{}:{}", place.file, place.line));
    text += &labelled("at", &place.unwrap_or_default());
    text += &labelled("evidence", &finding.evidence);
    text += &labelled("symptoms", &finding.symptoms.join("\n"));
    text += &labelled("fix", &finding.fix);
    text + "\n"
}

fn labelled(label: &str, text: &str) -> String {
    let labels = std::iter::once(format!("{label}:")).chain(std::iter::repeat(String::new()));
    let line = |(label, line): (String, &str)| format!("  {label:<9} {}\n", paint(PLAIN, line));
    labels.zip(text.lines()).map(line).collect()
}

/// Rules that were skipped for the same reason share a line.
fn print_skipped(skipped: &[Skipped]) {
    let mut reasons: Vec<(&str, Vec<&str>)> = Vec::new();
    for skip in skipped {
        match reasons.iter_mut().find(|(reason, _)| *reason == skip.reason) {
            Some((_, rules)) => rules.push(&skip.rule),
            None => reasons.push((&skip.reason, vec![&skip.rule])),
        }
    }
    for (reason, rules) in reasons {
        let rules = if rules.len() > 4 { format!("{} rules", rules.len()) } else { rules.join(", ") };
        output::print(&paint(PLAIN, &format!("skipped {rules}: {reason}\n")));
    }
}

fn summary(report: &Report) -> String {
    let count = |severity, word: &str| {
        let count = report.findings.iter().filter(|finding| finding.severity == severity).count();
        (count > 0).then(|| format!("{count} {word}{}", if count == 1 { "" } else { "s" }))
    };
    let counts = [(Severity::Error, "error"), (Severity::Warning, "warning"), (Severity::Info, "note")];
    let counts: Vec<_> = counts.into_iter().filter_map(|(severity, word)| count(severity, word)).collect();
    if counts.is_empty() {
        return paint(GREEN, "No findings.") + "\n";
    }
    format!("{}. `beowright explain RULE` says more.\n", counts.join(", "))
}
