use plan::{Blueprint, Site};
use platform::PLATFORMS;
use protocol::PathInfo;

use crate::scene::{Scene, assert_has};

const MONITOR: &str = "[[nodes]]\nnames = 'eye'\nroles = ['monitor']\naddresses.lan = '10.0.0.9'\n";
const EYE: usize = 3;

fn with_file(scene: &mut Scene, path: &str, text: &str) {
    let file = PathInfo::File { uid: 0, size: 1, content: Some(text.into()) };
    scene.node("eye").paths.0.insert(path.to_owned(), file);
}

#[test]
fn a_cluster_without_the_role_gets_nothing_of_it() {
    let scene = Scene::new("[monitor]\nprometheus = true\n[alerts]\nwebhook_file = 'beside'\n");
    assert!(!scene.resources(0).contains("beowright-monitor") && scene.refusals().is_empty());
    assert_has(&scene.warnings().concat(), &["`prometheus` has no effect"]);
}

#[test]
fn only_the_monitor_holds_the_key_and_only_it_may_use_it() {
    let scene = Scene::new(MONITOR);
    assert_has(
        &scene.resources(EYE),
        &["OPENSSH PRIVATE KEY", "service beowright-monitor", "--installed-on eye"],
    );
    let other = scene.resources(1);
    assert_has(
        &other,
        &["restrict,from=\"10.0.0.9\",command=\"exec /usr/bin/sudo -n /etc/beowright/watch/agent\""],
    );
    assert!(!other.contains("PRIVATE KEY") && !other.contains("prometheus"));
}

#[test]
fn an_assumed_site_lets_no_key_in() {
    let cluster = Scene::new(MONITOR).cluster;
    let site = Site::assume(&cluster, &PLATFORMS[0], PLATFORMS[0].slurm);
    let keys =
        Blueprint::new(&cluster, &site).node(1).unwrap().items().into_iter().find_map(|item| {
            match item.resource {
                protocol::Resource::File {
                    path,
                    state: Some(protocol::FileState::Regular { content, .. }),
                    ..
                } => path.ends_with("authorized_keys").then(|| content.text().into_owned()),
                _ => None,
            }
        });
    assert!(keys.unwrap().ends_with("ssh-ed25519 MADE-BY-APPLY\n"));
}

#[test]
fn a_missing_token_stops_apply_and_a_missing_webhook_does_not() {
    let mut scene =
        Scene::new(&format!("{MONITOR}[monitor]\ntoken_file = '/t'\n[alerts]\nwebhook_file = '/w'\n"));
    assert_eq!(scene.refusals(), ["eye: the `token_file` /t is missing"]);
    with_file(&mut scene, "/t", "open-sesame");
    assert_eq!(scene.refusals(), [""; 0]);
    assert_has(&scene.warnings().concat(), &["eye: the `webhook_file` /w is missing"]);

    // Another secret restarts the service, and no plan shows either.
    let before = scene.resources(EYE);
    with_file(&mut scene, "/t", "open-barley");
    assert!(scene.resources(EYE) != before && !before.contains("sesame"));
}

#[test]
fn what_cannot_work_on_a_node_is_refused() {
    for (keys, words) in [
        ("[alerts]\nwebhook_file = 'beside'", "must be absolute"),
        ("[alerts]\nwebhook_file = '/a $(b)'", "must be absolute and plain"),
        ("[monitor]\nlisten = '10.0.0.1'\ntoken_file = '/t'", "eye: `listen` in [monitor] names 10.0.0.1"),
    ] {
        assert_has(&Scene::new(&format!("{MONITOR}{keys}")).refusals().concat(), &[words]);
    }
}

#[test]
fn a_sites_own_prometheus_is_not_taken_over() {
    let mut scene = Scene::new(&format!("{MONITOR}[monitor]\nprometheus = true\n"));
    let stock = "# as `job_name: x`\nscrape_configs:\n  - job_name: 'prometheus'\n  - job_name: node\n    \
                 scrape_interval: 5s # often\n    static_configs:\n      - targets: ['localhost:9100']\n";
    with_file(&mut scene, "/etc/prometheus/prometheus.yml", stock);
    assert_eq!(scene.refusals(), [""; 0]);
    for own in
        ["  - job_name: lustre", "      - targets: ['n1:9100']", "rule_files:\n  - a.yml", "remote_write:"]
    {
        with_file(&mut scene, "/etc/prometheus/prometheus.yml", &format!("{stock}{own}\n"));
        assert_has(&scene.refusals().concat(), &["settings of your own, which would be lost"]);
    }
}

#[test]
fn prometheus_keeps_nothing_that_slurm_may_hide() {
    let planned = |keys: &str| {
        let scene = Scene::new(&format!("{MONITOR}[monitor]\nprometheus = true\n{keys}"));
        scene.resources(EYE)
    };
    assert_has(&planned(""), &["view: [guest]", "labeldrop", "user|job_name"]);
    let drops_jobs = |keys| planned(keys).contains("source_labels: [job_id]");
    assert!(!drops_jobs("") && drops_jobs("prometheus_listen = '0.0.0.0'"));
}
