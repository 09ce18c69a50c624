use super::*;
use crate::{
    alerts::{Book, Condition, Judgement},
    api::{AlertKind, Matcher, NewSilence},
    settings::{Address, Target},
};

struct Rig(Book, Arc<Outbox>);

impl Rig {
    fn new() -> Self {
        let target = Target { kind: TargetKind::Webhook, address: Address::Url(String::new()) };
        Self(Book::default(), Outbox::for_each(&[target], &[]).remove(0))
    }

    fn look(&mut self, nodes: &[&str]) {
        let down = |&node: &&str| {
            Condition::new("s", AlertKind::LinkDown, node, node.into(), String::new()).on([node])
        };
        self.0.judge(Judgement::new("s", nodes.iter().map(down).collect()), 0.0);
        self.1.post(self.1.address(&self.0.take_effects().notices, 0.0));
    }

    /// Each as `+node` or `-node`.
    fn send(&self, now: f64) -> Vec<String> {
        let Sorted { due, needless } = self.1.sort(&self.0, usize::MAX, now);
        self.1.remove(&[&due[..], &needless].concat());
        let sign = |alert: &Alert| if alert.resolved.is_some() { '-' } else { '+' };
        due.iter().map(|Letter { alert, .. }| format!("{}{}", sign(alert), alert.subject)).collect()
    }
}

#[test]
fn a_letter_that_waits_obeys_a_later_silence() {
    let mut rig = Rig::new();
    rig.look(&["n1"]);
    assert_eq!(rig.send(0.0), ["+n1"]);
    rig.look(&["n1", "n2", "n3", "other"]);
    let matcher = Matcher { device: Some("n[1-3]".into()), ..Matcher::default() };
    let silence = rig.0.silence(NewSilence { matcher, seconds: 60, comment: String::new() }, None, 0.0);
    rig.look(&["n3", "other"]);
    assert_eq!(rig.send(0.0), ["+other", "-n1"]);
    assert_eq!(rig.1.untold().len(), 1);
    rig.0.unsilence(silence.id, 0.0);
    rig.look(&["n3", "other"]);
    assert_eq!(rig.send(0.0), ["+n3"]);
}

#[test]
fn a_refused_letter_holds_up_no_other_and_comes_again_while_its_alert_fires() {
    let mut rig = Rig::new();
    rig.look(&["n1", "n2"]);
    rig.1.mark_refused(&rig.1.sort(&rig.0, 2, 0.0).due, 0.0);
    rig.look(&["n1", "n3"]);
    assert_eq!(rig.send(1.0), ["+n3", "-n2"]);
    assert_eq!(rig.send(100.0), ["+n1"]);
    assert!(!rig.1.has_refused());
}
