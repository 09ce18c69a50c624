use std::sync::Arc;

use super::*;
use crate::{
    alerts::{AlertLog, Condition, Evaluation},
    api::{Alert, AlertKind, Matcher, NewSilence},
    settings::{Address, Target, TargetKind},
    store::Notification,
};

struct Rig(AlertLog, Arc<Outbox>);

impl Rig {
    fn new() -> Self {
        let target = Target { kind: TargetKind::Webhook, address: Address::Url(String::new()) };
        Self(AlertLog::default(), Outbox::for_each(&[target], &[]).remove(0))
    }

    fn look(&mut self, nodes: &[&str]) {
        let down = |&node: &&str| {
            Condition::new("s", AlertKind::LinkDown, node, node.into(), String::new()).on([node])
        };
        self.0.apply(Evaluation::new("s", nodes.iter().map(down).collect()), 0.0);
        self.1.enqueue(self.1.notifications_for(&self.0.take_effects().announcements, 0.0));
    }

    /// Each as `+node` or `-node`.
    fn send(&self, now: f64) -> Vec<String> {
        let Selection { due, needless } = self.1.select(&self.0, usize::MAX, now);
        self.1.remove(&[&due[..], &needless].concat());
        let sign = |alert: &Alert| if alert.resolved.is_some() { '-' } else { '+' };
        due.iter().map(|Notification { alert, .. }| format!("{}{}", sign(alert), alert.subject)).collect()
    }
}

#[test]
fn a_waiting_notification_obeys_a_later_silence() {
    let mut rig = Rig::new();
    rig.look(&["n1"]);
    assert_eq!(rig.send(0.0), ["+n1"]);
    rig.look(&["n1", "n2", "n3", "other"]);
    let matcher = Matcher { device: Some("n[1-3]".into()), ..Matcher::default() };
    let silence = rig.0.silence(NewSilence { matcher, seconds: 60, comment: String::new() }, None, 0.0);
    rig.look(&["n3", "other"]);
    assert_eq!(rig.send(0.0), ["+other", "-n1"]);
    assert_eq!(rig.1.unannounced().len(), 1);
    rig.0.unsilence(silence.id, 0.0);
    rig.look(&["n3", "other"]);
    assert_eq!(rig.send(0.0), ["+n3"]);
}

#[test]
fn a_refused_notification_holds_up_no_other_and_is_retried_while_its_alert_fires() {
    let mut rig = Rig::new();
    rig.look(&["n1", "n2"]);
    rig.1.mark_refused(&rig.1.select(&rig.0, 2, 0.0).due, 0.0);
    rig.look(&["n1", "n3"]);
    assert_eq!(rig.send(1.0), ["+n3", "-n2"]);
    assert_eq!(rig.send(100.0), ["+n1"]);
    assert!(!rig.1.has_refused());
}
