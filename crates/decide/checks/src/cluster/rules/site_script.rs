use crate::{Finding, Rule, Severity, cluster::case::Case};

pub const RULE: Rule = Rule {
    id: "site-script",
    summary: "One of the site's own checks fails",
    effect: "Each script of `[health.scripts.NAME]` reports under the id `site-NAME`.",
    detection: "The script runs as root. Exit status 0 is healthy and 77 is a skip. Any other, or \
        running past its time limit, is a finding with the script's output as evidence.",
    fix: "The script's `fix` says what to do.",
};

const SKIP: i32 = 77;
const MOST_LINES: usize = 8;

pub fn judge(case: &mut Case) {
    for node in case.nodes.clone() {
        for script in &node.expected.scripts {
            let (summary, said) = match node.found.scripts.get(&script.name) {
                None => continue,
                Some(Ok(output)) if output.succeeded() => continue,
                Some(Ok(output)) if output.code == Some(SKIP) => {
                    case.skip_id(&script.rule(), node.name, &output.complaint());
                    continue;
                }
                Some(Ok(output)) => {
                    let lines: Vec<_> = output
                        .stdout
                        .lines()
                        .chain(output.stderr.lines())
                        .filter(|line| !line.trim().is_empty())
                        .take(MOST_LINES)
                        .collect();
                    let summary = match (output.timed_out, lines.first()) {
                        (true, _) => format!("the script did not end within {} s", script.seconds),
                        (false, Some(first)) => (*first).to_owned(),
                        (false, None) => "the script fails".to_owned(),
                    };
                    let end = output
                        .code
                        .map_or_else(|| "it was killed".to_owned(), |code| format!("exit status {code}"));
                    (summary, [end, lines.join("\n")].join("\n"))
                }
                Some(Err(why)) => ("the script cannot run".to_owned(), why.clone()),
            };
            let severity = if script.only_warns { Severity::Warning } else { Severity::Error };
            let fix = script
                .fix
                .clone()
                .unwrap_or_else(|| format!("see [health.scripts.{}] in the cluster file", script.name));
            case.blame(
                node.name,
                Finding::new(&script.rule(), severity, summary).seen(said).fix(fix),
                Vec::new(),
            );
        }
    }
}
