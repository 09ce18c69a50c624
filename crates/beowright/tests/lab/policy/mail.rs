//! Mail through a real SMTP server on gpu1, which insists on TLS.

use super::submit;
use crate::harness::{Lab, eventually};

const START_RELAY: &str = "apt-get install -qq --no-install-recommends python3-aiosmtpd openssl >/dev/null
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=relay -keyout /run/k -out /run/c
    systemd-run -u relay python3 -m aiosmtpd -n -l 10.0.0.11:2525 --tlscert /run/c --tlskey /run/k \
        -c aiosmtpd.handlers.Mailbox /run/inbox";

/// The one message that has `words` in it.
fn received(lab: &Lab, words: &str) -> String {
    let found = || lab.try_as("root", "gpu1", &format!("grep -rlF '{words}' /run/inbox/new")).stdout;
    eventually(&format!("mail with {words} arrives"), || !found().is_empty());
    let found = found();
    assert_eq!(found.lines().count(), 1);
    lab.root("gpu1", &format!("cat {found}"))
}

pub fn story(lab: &Lab) {
    submit(lab, "alice", "-W --mail-type=END").exits(0).says("this cluster sends no mail");
    let file = lab.file();
    lab.write_file(&format!(
        "{file}\n[mail]\nrelay = \"gpu1:2525\"\ndomain = \"example.org\"\n[alerts]\nmail = \"ops\"\n"
    ));
    lab.apply().exits(0).went_as_planned();

    assert_eq!(submit(lab, "alice", "-W -J early --mail-type=END").exits(0).stderr, "");
    eventually("it is spooled", || lab.root("aura", "ls /var/spool/beowright-mail | wc -l") == "1");
    lab.run(&["check"]).exits(1).says("the mail relay gpu1:2525 takes no mail").says("holds 1 message");
    lab.root("gpu1", START_RELAY);
    let early = received(lab, "Name=early Ended");
    for part in
        ["X-RcptTo: alice@example.org", "From: slurm@example.org", "State:     COMPLETED", "Nodes:     gpu1"]
    {
        assert!(early.contains(part), "{early}");
    }
    lab.run(&["check"]).exits(0).says("No findings.");

    submit(lab, "alice", "--mail-type=END -J $'odd\\nBcc: eve@example.net\\n.\\n' --mail-user='-oQ/tmp,bob'")
        .exits(0);
    let odd = received(lab, "Name=odd");
    assert!(odd.contains("X-RcptTo: bob@example.org, alice@example.org") && !odd.contains("\nBcc"), "{odd}");

    lab.root("aura", "scontrol update node=gpu1 state=drain reason=smoke");
    assert!(received(lab, "smoke").contains("X-RcptTo: ops@example.org"));
    lab.root("aura", "scontrol update node=gpu1 state=resume");

    lab.root("spare", "scontrol takeover");
    submit(lab, "alice", "-J deputy --mail-type=END").exits(0);
    assert!(received(lab, "Name=deputy").contains("10.0.0.2"));
    lab.root("aura", "systemctl restart slurmctld");
    eventually("Slurm answers again", || lab.try_as("root", "aura", "squeue").code == 0);

    lab.write_file(&file);
    lab.apply().exits(0);
    lab.assert_settled();
    lab.root("spare", "! systemctl is-active beowright-mail && ! ls /etc/beowright/mail");
}
