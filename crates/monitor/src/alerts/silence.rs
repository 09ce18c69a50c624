use std::collections::HashSet;

use fabric::Guid;
use spec::Cluster;

use crate::api::{Alert, AlertKind, Matcher, NewSilence, Silence};

const YEAR: u32 = 366 * 24 * 3600;
const MOST_NAMES: usize = 20_000;
const LONGEST_COMMENT: usize = 1000;

/// Says why a silence cannot be made.
pub fn check_silence(
    NewSilence { matcher, seconds, comment }: &NewSilence,
    cluster: Option<&Cluster>,
) -> Result<(), String> {
    let scripts = || cluster.into_iter().flat_map(|cluster| &cluster.health.scripts);
    let built_in = matcher.rule.as_deref().filter(|&id| scripts().all(|script| script.what.rule() != id));
    let texts = [&matcher.key, &matcher.rule, &matcher.device];
    if *matcher == Matcher::default() || texts.into_iter().flatten().any(|text| text.trim().is_empty()) {
        Err("say what to silence: give `key`, `kind`, `rule` or `device`, and leave none of them empty"
            .to_owned())
    } else if !(1..=YEAR).contains(seconds) {
        Err(format!("`seconds` must be from 1 to {YEAR}, a year"))
    } else if comment.chars().count() > LONGEST_COMMENT {
        Err(format!("`comment` may have {LONGEST_COMMENT} characters"))
    } else if let Some(Err(hint)) = built_in.map(checks::find_rule) {
        Err(format!("`rule` is not a rule's name{hint}"))
    } else {
        matcher.device.as_deref().map_or(Ok(()), check_device)
    }
}

fn check_device(text: &str) -> Result<(), String> {
    match nodeset::count(text) {
        Ok(count) if count > MOST_NAMES => Err(format!("`device` may name {MOST_NAMES} nodes")),
        // A device's own name may be any text, but hardly leaves a bracket open.
        Err(why) if text.matches('[').count() != text.matches(']').count() => Err(format!("`device`: {why}")),
        _ => Ok(()),
    }
}

/// A silence, ready to be matched.
pub struct Cover {
    pub silence: Silence,
    /// In lower case.
    names: HashSet<String>,
    guid: Option<Guid>,
}

impl Cover {
    pub fn new(silence: Silence) -> Self {
        let device = silence.matcher.device.as_deref().unwrap_or_default().trim().to_lowercase();
        let guid = device.parse().ok().filter(|_| device.len() >= 16 || device.starts_with("0x"));
        let mut names: HashSet<_> = nodeset::expand(&device).unwrap_or_default().into_iter().collect();
        // A name with blanks, such as `gpu01 mlx5_0`, is one device's.
        if device.contains(' ') && !device.contains([',', '[']) {
            names.clear();
        }
        names.insert(device);
        Self { silence, names, guid }
    }

    pub fn covers(&self, alert: &Alert) -> bool {
        let Matcher { key, kind, rule, device } = &self.silence.matcher;
        key.as_ref().is_none_or(|key| *key == alert.key)
            && kind.is_none_or(|kind| kind == alert.kind)
            && (rule.is_none() || *rule == alert.rule)
            && (device.is_none() || self.names_what_is_at_fault(alert))
    }

    /// Work on one node must not hide the death of its switch, nor a fault that other nodes share.
    fn names_what_is_at_fault(&self, alert: &Alert) -> bool {
        let is_named = |name: &str| self.names.contains(&name.to_lowercase());
        let is_switch = alert.kind == AlertKind::SwitchDown;
        let mut ports = alert.ports.iter().take(if is_switch { 1 } else { 2 });
        let is_named_switch = |name: &str| name.split([';', ':']).nth(1).is_some_and(is_named);
        ports.any(|port| Some(port.guid) == self.guid || is_named(&port.name) || is_named_switch(&port.name))
            || (!is_switch && !alert.nodes.is_empty() && alert.nodes.iter().all(|node| is_named(node)))
    }

    pub fn describe(&self) -> String {
        let Matcher { key, kind, rule, device } = &self.silence.matcher;
        let parts = [key.as_deref(), kind.map(AlertKind::name), rule.as_deref(), device.as_deref()];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}
