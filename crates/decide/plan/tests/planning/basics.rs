//! Hardware, options, accounts and the key.

use plan::{Blueprint, Site};
use platform::PLATFORMS;
use protocol::{FileState, PathInfo, Resource};
use slurm::{
    Conf, Version,
    options::{Scope, lookup, value_problem},
};

use crate::scene::{GIB, Scene, assert_has};

#[test]
fn every_option_that_we_write_works_in_every_release_of_slurm() {
    let all = r#"hardware = { cores_per_socket = 4, memory = "8G", gpus = "t4:2" }
        [slurm]
        accounting = true
        [slurm.partitions.a]
        default_time = "1h"
        max_cpus_per_node = 2
        per_user = { gpus = 1 }"#;
    let cluster = Scene::new(all).cluster;
    for version in ["22.05", "23.02", "23.11", "24.05", "24.11", "25.05", "25.11", "26.05"] {
        let version: Version = version.parse().unwrap();
        for platform in PLATFORMS {
            let site = Site::assume(&cluster, platform, version);
            let text = Blueprint::new(&cluster, &site).slurm_conf.text().into_owned();
            let conf = Conf::parse("slurm.conf", &text, &mut |_| unreachable!()).unwrap();
            let global = conf.globals().map(|setting| (Scope::Global, setting));
            let node = conf.nodes()[0]
                .settings
                .iter()
                .filter(|word| !word.is("NodeName"))
                .map(|setting| (Scope::Node, setting));
            let partition = conf.partitions()[0]
                .settings
                .iter()
                .filter(|word| !word.is("PartitionName"))
                .map(|setting| (Scope::Partition, setting));
            for (scope, setting) in global.chain(node).chain(partition) {
                assert!(
                    lookup(scope, &setting.key).is_some_and(|known| known.works_in(version)),
                    "{} in {version}",
                    setting.key
                );
                assert_eq!(value_problem(&setting.key, &setting.value, version), None);
            }
        }
    }
}

#[test]
fn discovered_hardware_gives_whole_cores_and_leaves_a_margin() {
    let mut scene = Scene::new("");
    scene.node("n2").hardware.memory = 16 * GIB;
    assert_has(
        &scene.conf(),
        &[
            "NodeName=n1 NodeAddr=10.0.0.2 CPUs=8 Sockets=2 CoresPerSocket=4 ThreadsPerCore=2 RealMemory=30946\n",
            "PartitionName=main Nodes=n[1-2] Default=YES MaxTime=INFINITE State=UP DefMemPerCPU=1902\n",
            "TaskPlugin=task/cgroup,task/affinity\n",
        ],
    );
}

#[test]
fn hardware_is_remembered_through_absence_noise_and_loss_but_may_grow() {
    let mut scene = Scene::new("");
    let first = scene.conf();
    scene.roster = Some(scene.site().roster);
    scene.facts.remove("n1");
    scene.node("n2").hardware.memory -= 40 << 20;
    assert_eq!((scene.conf(), scene.warnings()), (first.clone(), Vec::new()));

    scene.node("n2").hardware.memory = 24 * GIB;
    assert_eq!(scene.conf(), first);
    assert_has(
        &scene.warnings()[0],
        &["n2: it had 8 cores and 32768 MiB, and now has 8 cores and 24576 MiB"],
    );
    scene.node("n2").hardware.memory = 64 * GIB;
    assert_has(&scene.conf(), &["RealMemory=62403"]);
}

#[test]
fn a_node_that_was_never_seen_stays_listed_and_does_not_shrink_the_default() {
    let mut scene = Scene::new("");
    scene.facts.remove("n2");
    assert_has(&scene.conf(), &["NodeName=n2 NodeAddr=10.0.0.3\n", "DefMemPerCPU=3868"]);
}

#[test]
fn claiming_more_than_there_is_needs_config_overrides() {
    let claim = "hardware = { cores_per_socket = 32, memory = \"8G\" }\n";
    assert_eq!(
        Scene::new(claim).refusals(),
        ["n[1-2]: the file gives it 32 hardware threads, and it has 16, so Slurm would drain it"]
    );
    let allowed = Scene::new(&format!("{claim}[slurm.options]\nSlurmdParameters = \"config_overrides\""));
    assert_eq!(allowed.refusals(), [""; 0]);
    assert_has(&allowed.conf(), &["TaskPlugin=task/cgroup\n"]);
}

#[test]
fn options_replace_our_defaults_and_lists_are_merged() {
    let conf = |options: &str| Scene::new(&format!("[slurm.options]\n{options}")).conf();
    let merged = conf(
        "returntoservice = 1\nSelectTypeParameters = \"CR_LLN\"\nPropagateResourceLimitsExcept = \"STACK\"\nMailProg = \"/a b#c\"",
    );
    assert_has(
        &merged,
        &["ReturnToService=1\n", "=CR_Core_Memory,CR_LLN\n", "=MEMLOCK,STACK\n", "MailProg=\"/a b\\#c\"\n"],
    );
    assert_eq!(merged.matches("ReturnToService").count(), 1);

    let rivals =
        conf("SelectTypeParameters = \"CR_CPU\"\nPropagateResourceLimits = \"NONE\"\nDefMemPerNode = 100");
    assert_has(&rivals, &["SelectTypeParameters=CR_CPU\n", "PropagateResourceLimits=NONE\n"]);
    assert!(!rivals.contains("MEMLOCK") && !rivals.contains("DefMemPerCPU"), "{rivals}");
}

#[test]
fn an_option_that_the_installed_slurm_lacks_is_refused() {
    assert_eq!(
        Scene::new("[slurm.options]\nFastSchedule = 1").refusals(),
        ["FastSchedule no longer works in Slurm 22.05"]
    );
}

#[test]
fn a_new_user_gets_a_number_that_is_free_everywhere_and_keeps_it() {
    let mut scene = Scene::new("[users.alice]\n[users.bob]\nuid = 2001");
    scene.user("n2", "squatter", 2000, true);
    let ids = |site: Site| site.people.iter().map(|person| (person.uid, person.gid)).collect::<Vec<_>>();
    assert_eq!(ids(scene.site()), [(2002, 2002), (2001, 2001)]);
    scene.roster = Some(scene.site().roster);
    scene.facts.remove("n2");
    assert_eq!(ids(scene.site()), [(2002, 2002), (2001, 2001)]);
}

#[test]
fn existing_accounts_are_adopted_and_never_renumbered() {
    let mut scene = Scene::new("[users.alice]");
    scene.user("n1", "alice", 1001, true);
    assert_eq!(scene.site().people[0].uid, 1001);
    scene.user("n2", "carol", 1001, true);
    assert_eq!(scene.refusals(), ["n2: uid 1001, which alice needs, belongs to carol"]);
}

#[test]
fn a_directorys_user_is_checked_and_not_created() {
    let mut scene = Scene::new("[users.alice]");
    scene.user("head", "alice", 50_000, false);
    scene.user("n1", "alice", 50_000, false);
    assert_eq!(scene.site().people, []);
    assert!(scene.refusals().is_empty());
    assert!(scene.warnings()[0].starts_with("n2: alice comes from LDAP or SSSD, and is unknown there"));

    scene.user("n2", "alice", 50_000, true);
    let site = scene.site();
    let has_alice =
        |profile: &plan::NodeProfile| profile.own_accounts.iter().any(|account| account.name == "alice");
    assert_eq!(site.profiles.iter().flatten().map(has_alice).collect::<Vec<_>>(), [false, false, true]);

    // The directory is down.
    let scene = Scene { roster: Some(site.roster), ..Scene::new("[users.alice]") };
    assert!(scene.refusals().is_empty() && scene.site().people.is_empty());
    assert!(
        scene.warnings()[0].starts_with("head,n[1-2]: alice comes from LDAP or SSSD, and is unknown there")
    );
}

#[test]
fn system_users_avoid_numbers_that_are_taken() {
    let mut scene = Scene::new("");
    scene.user("n1", "other", 64030, true);
    scene.user("n2", "munge", 107, true);
    scene.user("head", "tss", 107, true);
    let site = scene.site();
    let uids: Vec<Vec<_>> = site
        .profiles
        .iter()
        .flatten()
        .map(|profile| profile.own_accounts.iter().map(|account| account.uid).collect())
        .collect();
    // Of slurm, the proof job's user and munge.
    assert_eq!(uids, [[801, 840, 811], [801, 840, 107], [801, 840, 107]]);
    assert_eq!(site.refusals, []);
}

#[test]
fn the_controllers_munge_key_is_adopted_or_else_the_commonest() {
    let mut scene = Scene::new("");
    assert_eq!(scene.site().munge_key, "fresh".into());
    for (node, key) in [("n1", "1".repeat(32)), ("head", "2".repeat(32))] {
        let file = PathInfo::File { uid: 0, size: 32, content: Some(key.clone().into()) };
        scene.node(node).paths.0.insert("/etc/munge/munge.key".into(), file);
        assert_eq!(scene.site().munge_key, key.into());
    }
}

#[test]
fn a_machine_that_is_not_what_the_file_says_is_left_alone() {
    let mut scene = Scene::new("");
    scene.node("n1").addresses[0].1 = "10.0.0.99/24".parse().unwrap();
    scene.node("n2").os.codename = "trixie".into();
    let site = scene.site();
    assert_has(
        &site.unfit[0].1.message.to_string(),
        &["lacks its address 10.0.0.2 on network lan, and has 10.0.0.99/24 on eno1"],
    );
    assert_has(
        &site.unfit[1].1.message.to_string(),
        &["has Slurm 24.11 (debian-13), which cannot join a controller with 22.05"],
    );
    assert!(Blueprint::new(&scene.cluster, &site).node(1).is_none());
}

#[test]
fn a_fresh_controller_does_not_take_over_workers_that_serve_another() {
    let mut scene = Scene::new("");
    for node in ["n1", "n2"] {
        let file =
            PathInfo::File { uid: 0, size: 1, content: Some("ClusterName=test\nSlurmctldHost=old\n".into()) };
        scene.node(node).paths.0.insert("/etc/slurm/slurm.conf".into(), file);
    }
    assert_eq!(scene.refusals(), [""; 0]);
    scene.node("n2").units.insert("slurmd".into(), protocol::UnitState { enabled: true, running: true });
    assert_has(&scene.refusals()[0], &["Slurm on n2 has old as its controller"]);
}

#[test]
fn cloud_init_and_the_clock_are_touched_only_where_they_apply() {
    let mut scene = Scene::new("");
    scene.node("n1").can_set_clock = false;
    scene.node("n2").paths.0.insert("/etc/cloud/cloud.cfg.d".into(), PathInfo::Folder);
    let site = scene.site();
    let files = |position| -> String {
        let text = |item: protocol::Item| match item.resource {
            Resource::File { state: Some(FileState::Regular { content, .. }), .. } => {
                content.text().into_owned()
            }
            _ => String::new(),
        };
        Blueprint::new(&scene.cluster, &site).node(position).unwrap().items().into_iter().map(text).collect()
    };
    assert_has(&files(0), &["allow 10.0.0.0/24\n"]);
    assert!(!files(1).contains("iburst") && !files(1).contains("manage_etc_hosts"));
    assert_has(&files(2), &["server 10.0.0.1 iburst", "manage_etc_hosts: false"]);
}

#[test]
fn the_proof_job_has_one_account_of_its_own_everywhere() {
    let mut scene = Scene::new("[users.alice]\n[slurm]\naccounting = true\n");
    scene.user("n2", "squatter", 840, true);
    let site = scene.site();
    for profile in site.profiles.iter().flatten() {
        let proof = profile.own_accounts.iter().find(|account| account.name == "beowright-proof").unwrap();
        assert_eq!((proof.uid, proof.gid, proof.kind), (841, 841, protocol::AccountKind::System));
    }
    let ids: Vec<_> = scene.plan(0).items().iter().map(|item| item.resource.id().to_string()).collect();
    assert!(ids.contains(&"association beowright-proof in beowright-proof".to_owned()), "{ids:?}");

    scene.roster = Some(site.roster);
    scene.user("n1", "latecomer", 841, true);
    assert_has(
        &scene.refusals().join("\n"),
        &["n1: uid 841, which beowright-proof needs, belongs to latecomer"],
    );
}

#[test]
fn ssh_trust_holds_for_listed_users_alone() {
    let limited = "Match User alice\n    HostbasedAuthentication yes\n";
    assert_has(&Scene::new("[users.alice]").resources(1), &["sshd_config.d/90-beowright.conf", limited]);
}

#[test]
fn a_slurm_from_elsewhere_is_refused_by_its_package_or_program() {
    use protocol::SlurmOrigin::{Distribution, Package, Unpackaged};
    let mut scene = Scene::new("");
    scene.node("head").slurms = vec![fixtures::slurm("22.05.8-4", Distribution)];
    scene.node("n1").slurms = vec![fixtures::slurm("25.05.1-1", Package("slurm-smd".into()))];
    scene.node("n2").slurms = vec![
        fixtures::slurm("22.05.8-4", Distribution),
        fixtures::slurm("24.05.2", Unpackaged("/apps/slurm/sbin/slurmd".into())),
    ];
    let refused = |node, trace| format!("{node}: Slurm was not installed from the distribution ({trace})");
    assert_eq!(
        scene.refusals(),
        [refused("n2", "/apps/slurm/sbin/slurmd"), refused("n1", "the package slurm-smd")]
    );
}
