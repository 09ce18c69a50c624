use protocol::{InstalledSlurm, SlurmOrigin, UnitState};

use super::*;

const FILE: &str = "name = 'c'\n[networks.lan]\nsubnet = '10.0.0.0/24'\n\
    [[nodes]]\nnames = 'head'\nroles = ['controller', 'compute']\naddresses = { lan = '10.0.0.1' }\n";
const CONF: &str = "ClusterName=c\nSlurmctldHost=head\nNodeName=head\n";

/// Of a running controller whose `slurm.conf` gains this line.
fn dangers(slurm: Option<InstalledSlurm>, line: &str) -> Vec<String> {
    let cluster = spec::Source::new("cluster.toml", FILE).parse().unwrap();
    let mut facts = fixtures::fresh_node(cluster.controller().address);
    facts.slurms.extend(slurm);
    facts.units.insert(SLURMCTLD.to_owned(), UnitState { enabled: true, running: true });
    let guard = Guard::new(&Scene {
        cluster: &cluster,
        facts: &[(cluster.controller().name.clone(), Arc::new(facts))].into(),
        ledger: &Ledger::default(),
        present: Some(&Ok(parse(&CONF.into()).unwrap())),
        next_conf: Some(&format!("{CONF}{line}\n").into()),
        next_state_dir: None,
        changes: &[],
        consent: Consent::default(),
    });
    guard.dangers.iter().map(Danger::clause).collect()
}

#[test]
fn any_slurm_is_guarded_by_the_rules_of_its_own_release() {
    let from_source = SlurmOrigin::Unpackaged("/opt/slurm/sbin/slurmctld".to_owned());
    for origin in [SlurmOrigin::Distribution, SlurmOrigin::Package("slurm-smd".to_owned()), from_source] {
        // That plugin is the default from 23.11 on.
        let under =
            |version| dangers(Some(fixtures::slurm(version, origin.clone())), "SelectType=select/cons_tres");
        assert!(under("23.02.7").iter().any(|clause| clause.contains("SelectType")), "{origin:?}");
        assert_eq!(under("24.11.5"), [""; 0], "{origin:?}");
    }
}

#[test]
fn a_slurm_whose_release_is_unknown_puts_every_job_in_danger() {
    let mute = InstalledSlurm { version: None, ..fixtures::slurm("", SlurmOrigin::Distribution) };
    for slurm in [Some(mute), None] {
        assert_eq!(dangers(slurm, "MaxJobCount=500"), [UNKNOWN_SLURM]);
    }
}
