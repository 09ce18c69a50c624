//! The munge key, the state folder and logind.

use plan::{Blueprint, Observed, Site, Stage};
use protocol::{Bytes, FoundPaths, PathInfo, Resource, UnitState};
use slurm::Conf;

use crate::scene::{Scene, assert_has};

const USUAL: &str = "/var/lib/slurm/slurmctld";

fn settle(scene: &Scene, conf: Option<&str>, state: &FoundPaths, munge_key: Option<&Bytes>) -> Site {
    let conf = conf.map(|text| Conf::parse("slurm.conf", text, &mut |_| Ok(String::new())).unwrap());
    let seen = Observed {
        controller: &scene.facts["head"],
        facts: &scene.facts,
        roster: scene.roster.as_ref(),
        conf: conf.as_ref(),
        state,
        munge_key,
        directory: None,
        fresh_munge_key: "fresh".into(),
        supply: None,
    };
    Site::settle(&scene.cluster, &seen).unwrap()
}

fn give_key(scene: &mut Scene, node: &str, key: &Bytes) {
    let file = PathInfo::File { uid: 0, size: 0, content: Some(key.clone()) };
    scene.node(node).paths.0.insert("/etc/munge/munge.key".into(), file);
}

#[test]
fn an_unusable_key_is_spread_from_nowhere() {
    let good = Bytes::from("k".repeat(32));
    for (key, cause) in [
        (vec![], "is empty"),
        (vec![7; 31], "has 31 bytes, and munge needs 32"),
        (vec![7; 1025], "has 1025 bytes"),
        (vec![0; 128], "only zeros or blanks"),
    ] {
        let (mut scene, key) = (Scene::new(""), Bytes::from(key));
        give_key(&mut scene, "head", &key);
        give_key(&mut scene, "n1", &key);
        assert_eq!(scene.site().munge_key, "fresh".into());
        give_key(&mut scene, "n2", &good);
        let site = settle(&scene, None, &FoundPaths::default(), Some(&key));
        assert_has(&site.refusals[0].cause, &["/var/lib/beowright/cluster/munge.key on head", cause]);
        assert_eq!(site.munge_key, good);
    }
}

#[test]
fn a_long_key_that_a_cluster_runs_on_stays() {
    let (mut scene, key) = (Scene::new(""), Bytes::from(vec![7; 4096]));
    give_key(&mut scene, "head", &key);
    give_key(&mut scene, "n1", &key);
    scene.node("head").units.insert("slurmctld".into(), UnitState { enabled: true, running: true });
    for kept in [None, Some(&key)] {
        let site = settle(&scene, None, &FoundPaths::default(), kept);
        assert_eq!((&site.munge_key, site.refusals.len()), (&key, 0));
    }
}

fn saved_in(folder: &str, uid: u32) -> FoundPaths {
    FoundPaths([(format!("{folder}/job_state"), PathInfo::File { uid, size: 999, content: None })].into())
}

/// From where to where, if it comes right before `slurm.conf`.
fn state_move(scene: &Scene, site: &Site) -> Option<(String, String)> {
    let items = Blueprint::new(&scene.cluster, site).node(0).unwrap().items_of(Stage::Files);
    let conf = items.iter().position(|item| item.resource.id().is_file("/etc/slurm/slurm.conf")).unwrap();
    let Resource::StateMove(moved) = &items[conf - 1].resource else { return None };
    Some((moved.from.clone(), moved.to.clone()))
}

#[test]
fn state_moves_out_of_a_temporary_folder_whatever_the_file_says() {
    let (conf, state) = (Some("StateSaveLocation=/tmp\n"), saved_in("/tmp", 64030));
    for (keys, to) in [("", USUAL), ("state_dir = '/tmp'", USUAL), ("state_dir = '/srv/state'", "/srv/state")]
    {
        let mut scene = Scene::new(&format!("[slurm]\n{keys}"));
        // The second time, a run that was cut off has left its roster.
        for _ in 0..2 {
            let site = settle(&scene, conf, &state, None);
            assert_eq!(
                (state_move(&scene, &site), &site.refusals),
                (Some(("/tmp".into(), to.into())), &vec![])
            );
            assert_has(
                &Blueprint::new(&scene.cluster, &site).slurm_conf.text(),
                &[&format!("Location={to}\n")],
            );
            scene.roster = Some(site.roster);
        }
        let moved = settle(&scene, Some(&format!("StateSaveLocation={to}\n")), &state, None);
        assert_eq!(state_move(&scene, &moved), None);
    }
}

#[test]
fn state_that_slurm_does_not_own_is_not_moved() {
    let site = settle(&Scene::new(""), Some("StateSaveLocation=/tmp\n"), &saved_in("/tmp", 1000), None);
    assert_has(&site.refusals[0].cause, &["the state in /tmp on head belongs to uid 1000"]);
}

#[test]
fn a_new_cluster_gets_no_temporary_state_folder_but_a_share_is_none() {
    let site = Scene::new("[slurm]\nstate_dir = '/var/tmp/slurm'").site();
    assert_eq!(site.roster.state_dir, USUAL);
    assert_has(&site.warnings[0].to_string(), &["a reboot can erase /var/tmp/slurm"]);
    let shared = Scene::new("[slurm]\nstate_dir = '/var/tmp/slurm'\n[shares.s]\npath = '/var/tmp/slurm'");
    assert_eq!(shared.site().roster.state_dir, "/var/tmp/slurm");
}

#[test]
fn a_logout_leaves_shared_memory_alone_where_jobs_run() {
    let scene = Scene::new("");
    assert_has(
        &scene.resources(1),
        &["[Login]\nRemoveIPC=no\n", "\"systemd-logind\", wanted: Current, reloads: true"],
    );
    assert!(!scene.resources(0).contains("RemoveIPC"));
}
