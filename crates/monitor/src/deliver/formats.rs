//! What each receiver is sent.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use text::escape_markup;

use crate::{
    Time,
    api::{Alert, PATHS_NOTE},
    store::Notification,
};

/// Slack may split a longer text.
const SLACK_CHARS: usize = 3500;
const LINE_CHARS: usize = 600;
const JOBS_NAMED: usize = 8;
/// Four repeats may fail before Alertmanager takes an alert for over.
const ALERTMANAGER_SECONDS: f64 = 300.0;

pub struct Site<'a> {
    pub name: Option<&'a str>,
    pub url: Option<&'a str>,
}

impl Site<'_> {
    fn page(&self) -> Option<String> {
        self.url.map(|url| format!("{}/#/alerts", url.trim_end_matches('/')))
    }
}

pub fn webhook(site: &Site, Notification { alert, .. }: &Notification) -> Value {
    json!({
        "version": 1,
        "status": if alert.resolved.is_some() { "resolved" } else { "firing" },
        "cluster": site.name,
        "url": site.page(),
        "note": note(alert),
        "alert": alert,
    })
}

fn note(alert: &Alert) -> Option<&'static str> {
    (!alert.jobs.is_empty() && !alert.ports.is_empty()).then_some(PATHS_NOTE)
}

/// Such as `812 train (ana), 813 mesh (bo)`.
fn jobs(alert: &Alert, most: usize) -> String {
    let named =
        alert.jobs.iter().take(most).map(|job| format!("{} {} ({})", job.id, cut(&job.name, 40), job.user));
    let more =
        alert.jobs.len().checked_sub(most).filter(|&more| more > 0).map(|more| format!("and {more} more"));
    named.chain(more).collect::<Vec<_>>().join(", ")
}

fn users(alert: &Alert) -> String {
    let users: BTreeSet<_> = alert.jobs.iter().map(|job| job.user.as_str()).collect();
    Vec::from_iter(users).join(", ")
}

/// One message, and how many of the notifications it tells of. In a burst each gets only a line or two.
pub fn slack(site: &Site, notifications: &[Notification]) -> (Value, usize) {
    let (mut parts, mut length) = (Vec::new(), 0);
    for Notification { alert, .. } in notifications {
        let part = escape_markup(&lines(site, alert, notifications.len() <= 3).join("\n"));
        length += part.chars().count() + 1;
        if length > SLACK_CHARS && !parts.is_empty() {
            break;
        }
        parts.push(part);
    }
    let told = parts.len();
    parts.extend(site.page().map(|page| escape_markup(&page)));
    // Without formatting, outside text cannot become bold, code or a mention.
    (json!({ "text": parts.join("\n"), "mrkdwn": false, "link_names": false, "unfurl_links": false }), told)
}

/// The subject and the body of one message about all of them.
pub fn mail(site: &Site, notifications: &[Notification]) -> (String, String) {
    let alerts: Vec<_> =
        notifications.iter().map(|notification| lines(site, &notification.alert, true)).collect();
    let first = alerts.first().and_then(|lines| lines.first()).cloned().unwrap_or_default();
    let subject = if alerts.len() > 1 { format!("{first} (and {} more)", alerts.len() - 1) } else { first };
    let parts: Vec<_> = alerts.iter().map(|lines| lines.join("\n")).chain(site.page()).collect();
    (subject, parts.join("\n\n"))
}

fn lines(site: &Site, alert: &Alert, is_full: bool) -> Vec<String> {
    let state = if alert.resolved.is_some() { "resolved" } else { alert.severity.name() };
    let cluster = site.name.map(|name| format!("{name}: ")).unwrap_or_default();
    let mut lines = vec![format!("[{}] {cluster}{}", state.to_uppercase(), alert.summary)];
    if !alert.jobs.is_empty() {
        let caveat = if alert.ports.is_empty() { "" } else { " (approximate under adaptive routing)" };
        lines.push(format!("  jobs{caveat}: {}", jobs(alert, JOBS_NAMED)));
        lines.extend((alert.jobs.len() > JOBS_NAMED).then(|| format!("  users: {}", users(alert))));
    }
    if is_full && alert.resolved.is_none() {
        lines.extend(alert.details.iter().take(4).map(|detail| format!("  {detail}")));
        lines.extend((!alert.fix.is_empty()).then(|| format!("  fix: {}", alert.fix)));
    }
    lines.iter().map(|line| cut(line, LINE_CHARS)).collect()
}

fn cut(text: &str, most: usize) -> String {
    let mut kept: String = text.chars().take(most).map(|c| if c.is_control() { ' ' } else { c }).collect();
    kept.extend(text.chars().nth(most).map(|_| '…'));
    kept
}

pub fn alertmanager<'a>(site: &Site, alerts: impl Iterator<Item = &'a Alert>, now: Time) -> Value {
    // Within one request the order does not count, so only the last word on each is sent.
    let last: BTreeMap<_, _> =
        alerts.map(|alert| ((&alert.key, alert.severity, &alert.subject), alert)).collect();
    let moment = |time: Time| {
        jiff::Timestamp::from_millisecond((time * 1000.0) as i64).unwrap_or_default().to_string()
    };
    let pairs = |pairs: &[(&str, Option<&str>)]| -> Value {
        pairs
            .iter()
            .filter_map(|&(name, value)| Some((name, value.filter(|value| !value.is_empty())?)))
            .collect()
    };
    let one = |alert: &Alert| {
        // The labels are its identity, so they hold only what cannot change.
        let labels = pairs(&[
            ("alertname", Some(alert.kind.name())),
            ("severity", Some(alert.severity.name())),
            ("cluster", site.name),
            ("subnet", alert.subnet.as_deref()),
            ("rule", alert.rule.as_deref()),
            ("subject", Some(&alert.subject)),
            ("key", Some(&alert.key)),
        ]);
        let annotations = pairs(&[
            ("summary", Some(&alert.summary)),
            ("description", Some(&alert.details.join("\n"))),
            ("fix", Some(&alert.fix)),
            ("nodes", Some(&nodeset::fold(&alert.nodes))),
            ("jobs", Some(&jobs(alert, usize::MAX))),
            ("users", Some(&users(alert))),
            ("note", note(alert)),
        ]);
        let ends = alert.resolved.unwrap_or(now + ALERTMANAGER_SECONDS);
        let mut one = json!({ "labels": labels, "annotations": annotations, "startsAt": moment(alert.started), "endsAt": moment(ends) });
        site.page().into_iter().for_each(|page| one["generatorURL"] = page.into());
        one
    };
    last.into_values().map(one).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        alerts::Condition,
        api::{AlertKind, JobRef},
    };

    fn notification(text: &str) -> Notification {
        let mut alert =
            Condition::new("s", AlertKind::LinkDown, "x", text.into(), text.into()).fix(text).alert;
        alert.jobs = vec![JobRef { id: "7".into(), name: text.into(), user: "ana".into() }];
        Notification { id: 1, target: "slack".into(), written: 0.0, alert, is_update: false, refused: None }
    }

    #[test]
    fn markup_stays_text_in_slack_and_no_entity_is_cut() {
        let site = Site { name: Some("c"), url: None };
        let (body, _) = slack(&site, &[notification("<!channel>\n&")]);
        let text = "[ERROR] c: &lt;!channel&gt; &amp;\n  jobs: 7 &lt;!channel&gt; &amp; (ana)\n  fix: &lt;!channel&gt; &amp;";
        assert_eq!((body["text"].as_str(), &body["mrkdwn"]), (Some(text), &json!(false)));
        let (body, _) = slack(&site, &[notification(&"<".repeat(5000))]);
        assert!(!body["text"].as_str().unwrap().replace("&lt;", "").contains(['<', '&']));
    }

    #[test]
    fn alertmanager_hears_of_the_end_of_one_severity_and_the_start_of_another() {
        let new = notification("full").alert;
        let old = Alert { severity: crate::api::Severity::Warning, resolved: Some(1.0), ..new.clone() };
        let body = alertmanager(&Site { name: None, url: None }, [&old, &new, &new].into_iter(), 2.0);
        assert_eq!(body.as_array().unwrap().len(), 2);
    }

    #[test]
    fn a_burst_is_folded_into_messages_that_slack_keeps_whole() {
        let (body, told) = slack(&Site { name: None, url: None }, &vec![notification("a link is down"); 200]);
        let text = body["text"].as_str().unwrap();
        assert!(told > 50 && text.matches("[ERROR]").count() == told && text.len() < 4000);
    }
}
