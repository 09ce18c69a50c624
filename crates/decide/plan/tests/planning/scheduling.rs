use protocol::Gpu;

use crate::scene::{Scene, assert_has};

fn with_gpus(more: &str) -> Scene {
    let mut scene = Scene::new(more);
    for (node, count) in [("n1", 4), ("n2", 2)] {
        scene.node(node).gpus =
            (0..count).map(|minor| Gpu { minor, model: Some("Tesla V100-SXM2-16GB".into()) }).collect();
    }
    scene
}

#[test]
fn discovered_gpus_get_a_share_that_fits_every_node() {
    let scene = with_gpus("");
    assert_has(
        &scene.conf(),
        &[
            "GresTypes=gpu\n",
            " Gres=gpu:v100:4\n",
            " Gres=gpu:v100:2\n",
            " DefMemPerCPU=3868 DefCpuPerGPU=2\n",
        ],
    );
    assert_has(
        &scene.resources(2),
        &["Name=gpu Type=v100 File=/dev/nvidia0\nName=gpu Type=v100 File=/dev/nvidia1\nfile "],
    );
    assert_has(
        &with_gpus("[slurm.partitions.a]\nmax_cpus_per_node = 4").conf(),
        &["DefCpuPerGPU=1 MaxCPUsPerNode=4"],
    );
    assert!(!with_gpus("hardware = { gpus = 0 }").conf().contains("Gres"));
}

#[test]
fn a_lost_gpu_is_a_warning_and_one_that_never_was_a_refusal() {
    let mut scene = with_gpus("");
    let conf = scene.conf();
    scene.roster = Some(scene.site().roster);
    scene.node("n1").gpus.pop();
    assert_eq!(scene.conf(), conf);
    assert_has(&scene.warnings()[0], &["n1: it had 4 GPUs, and now has 3"]);
    assert_eq!(
        with_gpus("hardware = { gpus = 4 }").refusals(),
        ["n2: the file gives it 4 GPUs, and it has 2"]
    );
}

#[test]
fn a_default_that_rules_out_a_full_node_is_refused() {
    let refusals = |key| with_gpus(&format!("[slurm.partitions.a]\n{key}")).refusals();
    assert_eq!(refusals("cpus_per_gpu = 2\nmemory_per_cpu = \"3868M\""), [""; 0]);
    assert_eq!(
        refusals("cpus_per_gpu = 3"),
        ["in partition a, `cpus_per_gpu` gives a job for all 4 GPUs of n1 12 CPUs, and it can have 8 CPUs"]
    );
    assert_eq!(
        refusals("memory_per_cpu = \"4G\""),
        [
            "in partition a, `memory_per_cpu` gives a job for all 8 CPUs of n[1-2] 32768M, and it can have 30946M"
        ]
    );
}

#[test]
fn the_backfill_window_covers_the_longest_limit() {
    for (limit, window) in [("1h", 1440), ("7d", 10080), ("infinite", 43200)] {
        let scene = Scene::new(&format!(
            "[slurm.partitions.a]\nmax_time = \"2h\"\n[slurm.partitions.b]\nmax_time = \"{limit}\""
        ));
        assert_has(&scene.conf(), &[&format!("bf_window={window},")]);
    }
}

#[test]
fn a_slurm_before_22_05_is_refused_with_the_way_out() {
    let told = ["has Slurm 21.08, which has known holes to root", "with `source` under [slurm]"];
    let mut scene = Scene::new("");
    scene.node("n1").os.codename = "jammy".into();
    assert_has(&scene.site().unfit[0].1.message.to_string(), &told);
    let platform = platform::Platform::named("ubuntu-22.04").unwrap();
    assert_has(&plan::Site::assume(&scene.cluster, platform, platform.slurm).refusals[0].to_string(), &told);
}

#[test]
fn a_slurmdbd_that_someone_set_up_keeps_its_file_and_its_database() {
    let mut scene = Scene::new("[slurm]\naccounting = true");
    assert_has(&scene.resources(0), &["file /etc/slurm/slurmdbd.conf", "service mariadb"]);
    scene.node("head").paths.0.insert(
        "/etc/slurm/slurmdbd.conf".into(),
        protocol::PathInfo::File { uid: 0, size: 1, content: None },
    );
    let resources = scene.resources(0);
    assert!(
        resources.contains("service slurmdbd")
            && !resources.contains("slurmdbd.conf")
            && !resources.contains("service mariadb")
    );
    assert!(!scene.conf().contains("StorageEnforce"));
}

#[test]
fn a_job_with_whole_nodes_gets_all_of_their_memory() {
    assert_has(
        &Scene::new("[slurm]\nsharing = \"exclusive\"").conf(),
        &[" State=UP OverSubscribe=EXCLUSIVE\n"],
    );
}

#[test]
fn with_slurms_defaults_a_node_keeps_the_gres_conf_that_the_site_wrote() {
    let mut scene = Scene::new("hardware = { gpus = 1 }\n[slurm]\ndefaults = \"slurm\"");
    let content = Some("AutoDetect=nvml\n".into());
    scene
        .node("n1")
        .paths
        .0
        .insert("/etc/slurm/gres.conf".into(), protocol::PathInfo::File { uid: 0, size: 16, content });
    assert!(!scene.resources(1).contains("gres.conf"));
    assert!(matches!(&scene.refusals()[..], [only] if only.starts_with("n2")), "{:?}", scene.refusals());
    assert_has(&scene.resources(2), &["Name=gpu File=/dev/nvidia0\n"]);
}

#[test]
fn an_option_of_cgroup_conf_replaces_ours_and_other_resources_join_the_gpus() {
    let scene = Scene::new(
        "hardware = { gpus = 1 }\noptions.Gres = \"nic:2\"\n[slurm.cgroup]\nConstrainSwapSpace = false",
    );
    assert_has(
        &scene.resources(1),
        &["ConstrainRAMSpace=yes\nConstrainSwapSpace=NO\n", " Gres=gpu:1,nic:2\n"],
    );
}

#[test]
fn a_node_does_not_lose_a_file_that_the_controller_serves() {
    let mut scene = Scene::new("[slurm.options]\nSlurmctldParameters = \"enable_configless\"");
    let put = |scene: &mut Scene, node: &str, path: &str, text: &'static str| {
        let file = protocol::PathInfo::File { uid: 0, size: 1, content: Some(text.into()) };
        scene.node(node).paths.0.insert(path.into(), file);
    };
    let losses = |scene: &Scene| -> Vec<String> {
        scene.refusals().into_iter().filter(|cause| cause.contains("the controller serves")).collect()
    };
    let plugstack = "/etc/slurm/plugstack.conf";
    assert!(plan::survey::survey(&scene.cluster, None).look.read.iter().any(|path| path == plugstack));
    put(&mut scene, "head", plugstack, "required pyxis.so\n");
    scene.node("n1").slurms.push(fixtures::slurm("22.05.8-4", protocol::SlurmOrigin::Distribution));
    put(&mut scene, "n1", plugstack, "# the package's\n");
    let found = losses(&scene);
    assert!(
        matches!(&found[..], [only] if only.starts_with("n1: ") && only.ends_with("plugstack.conf")),
        "{found:?}"
    );
    put(&mut scene, "n1", plugstack, "required pyxis.so\n");
    assert!(losses(&scene).is_empty());
}
