//! `init`, then `render`, without Slurm. The slow test in `lab/init.rs` gives the same sites to the real one.

mod sites;

use std::{collections::BTreeMap, fs};

use sites::{BASE, Folder};
use slurm::Conf;
use tempfile::TempDir;

const NODE: &str = "NodeName=n1 CPUs=4 RealMemory=4000\nPartitionName=p Nodes=n1 Default=YES\n";

struct Import {
    folder: Folder,
    notes: String,
    _temporary: TempDir,
}

impl Import {
    fn of(files: &[(&str, String)], init_flags: &str, release: &str) -> Self {
        let temporary = tempfile::tempdir().unwrap();
        let folder = Folder::with(temporary.path(), files);
        let notes = folder.init(init_flags);
        folder.render(release);
        Self { folder, notes, _temporary: temporary }
    }

    fn of_site(name: &str) -> Self {
        Self::of(&sites::all().into_iter().find(|site| site.name == name).unwrap().files, "", "debian-13")
    }

    fn of_lines(lines: &str, init_flags: &str, release: &str) -> Self {
        Self::of(&[("slurm.conf", format!("{BASE}{lines}\n{NODE}"))], init_flags, release)
    }

    /// Without its first line, which says who wrote it.
    fn file(&self, node: &str, name: &str) -> Option<String> {
        let text = fs::read_to_string(self.folder.0.join(format!("after/{node}/etc/slurm/{name}"))).ok()?;
        Some(text.split_once('\n').unwrap().1.to_owned())
    }

    fn conf(&self) -> Conf {
        self.folder.conf("after/head/etc/slurm")
    }

    #[track_caller]
    fn lists(&self, part: &str) {
        assert!(self.notes.contains(part), "no {part:?} in\n{}", self.notes);
    }

    /// What `render` says after an edit of the cluster file.
    #[track_caller]
    fn refusal_after(&self, old: &str, new: &str) -> String {
        self.edit(old, new);
        let render = self.folder.run("render after --assume debian-13");
        assert_eq!(render.status.code(), Some(2), "{render:?}");
        String::from_utf8(render.stderr).unwrap()
    }

    #[track_caller]
    fn edit(&self, old: &str, new: &str) {
        let path = self.folder.0.join("cluster.toml");
        let text = fs::read_to_string(&path).unwrap();
        assert!(text.contains(old), "no {old:?} in\n{text}");
        fs::write(path, text.replacen(old, new, 1)).unwrap();
    }
}

/// With Slurm's defaults for the keys that a cluster file always writes.
fn globals(conf: &Conf) -> BTreeMap<&str, Vec<&str>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for setting in conf.globals() {
        all.entry(setting.key.as_str()).or_default().push(setting.value.split('(').next().unwrap());
    }
    all.entry("AuthType").or_insert(vec!["auth/munge"]);
    all.entry("SlurmdSpoolDir").or_insert(vec!["/var/spool/slurmd"]);
    all.insert("StateSaveLocation", vec![conf.get("StateSaveLocation").unwrap()]);
    all
}

#[test]
fn no_setting_is_added_or_changed_but_those_listed() {
    for site in sites::all() {
        for (release, slurm) in [("debian-12", "22.05"), ("debian-13", "24.11")] {
            let import = Import::of(&site.files, &format!("--slurm-version {slurm}"), release);
            let (before, after) = (import.folder.conf("before"), import.conf());
            let (mut old, mut new) = (globals(&before), globals(&after));
            if let Some(scripts) = old.get_mut("Prolog").filter(|_| slurm == "22.05") {
                import.lists("Prolog=/bin/false: Slurm 22.05 runs only the last");
                scripts.remove(0);
            }
            for key in &site.changes {
                assert_ne!(old.remove(key), new.remove(key));
                import.lists(key);
            }
            assert_eq!(old, new, "{}", site.name);
            assert_eq!(before.nodes().len(), after.nodes().len());
            for (old, new) in before.nodes().iter().zip(after.nodes()) {
                let figures = |node: &slurm::ConfNode| {
                    let memory = node.get("RealMemory").unwrap_or("1");
                    format!(
                        "{:?}",
                        (&node.name, node.layout(), node.threads(), node.cpus(), memory, node.get("Gres"))
                    )
                };
                assert_eq!(figures(old), figures(new));
                let linted =
                    import.folder.run(&format!("lint after/{}/etc/slurm --slurm-version {slurm}", old.name));
                assert!(
                    linted.status.code() < Some(2)
                        && !String::from_utf8_lossy(&linted.stdout).contains("error["),
                    "{linted:?}"
                );
            }
            for (old, new) in before.partitions().iter().zip(after.partitions()) {
                for key in ["Nodes", "DefMemPerCPU", "DefCpuPerGPU", "OverSubscribe", "MaxCPUsPerNode"] {
                    assert_eq!(old.get(key), new.get(key), "{key} in {}", site.name);
                }
                assert_eq!(old.get("Default").unwrap_or("NO"), new.get("Default").unwrap());
            }
        }
    }
}

#[test]
fn cgroup_conf_gets_the_sites_settings_and_no_others() {
    let kept = "ConstrainCores=yes\nConstrainRAMSpace=no\nAllowedSwapSpace=12.5\nMaxRAMPercent=90\n";
    let import = Import::of_site("cgroup");
    assert_eq!(import.file("n2", "cgroup.conf").unwrap(), kept);
    assert!(
        !fs::read_to_string(import.folder.0.join("after/head/etc/beowright/guide.md"))
            .unwrap()
            .contains("is stopped")
    );

    let unseen = Import::of_site("bare");
    unseen.lists("no cgroup.conf was found");
    assert_eq!(unseen.file("n1", "cgroup.conf"), None);
}

#[test]
fn an_old_key_of_cgroup_conf_goes_only_to_a_slurm_that_has_it() {
    let old = "CgroupAutomount=yes\nConstrainKmemSpace=no\nCgroupReleaseAgentDir=/x\nConstrainCores=yes\n";
    let import =
        Import::of(&[("slurm.conf", format!("{BASE}{NODE}")), ("cgroup.conf", old.into())], "", "debian-13");
    import.lists("cgroup.conf:3: CgroupReleaseAgentDir=/x: Slurm no longer uses it");
    import.lists("ConstrainKmemSpace is written only for Slurm before 23.11");
    assert_eq!(import.file("n1", "cgroup.conf").unwrap(), "ConstrainCores=yes\n");
    import.folder.render("debian-12");
    assert_eq!(import.file("n1", "cgroup.conf").unwrap(), old.replace("CgroupReleaseAgentDir=/x\n", ""));
}

#[test]
fn each_gpu_keeps_its_devices() {
    let import = Import::of_site("gpus");
    let caps = "Name=gpu Type=a30_2g.12gb MultipleFiles=/dev/nvidia0,/dev/nvidia-caps/nvidia-cap";
    let sliced = format!(
        "Name=gpu Type=a30 File=/dev/nvidia1\n{caps}12,/dev/nvidia-caps/nvidia-cap13\n{caps}21,/dev/nvidia-caps/nvidia-cap22\n"
    );
    for (node, wanted) in [
        ("sliced", Some(sliced.as_str())),
        (
            "mixed",
            Some(
                "Name=gpu Type=v100 File=/dev/nvidia[4-5] Cores=8-15\nName=gpu Type=a100 File=/dev/nvidia7 Cores=0-7\n",
            ),
        ),
        ("shared2", Some("Name=gpu File=/dev/nvidia[2-3] Flags=nvidia_gpu_env\nName=mps Count=200\n")),
        ("other", Some("AutoDetect=off\nName=gpu Type=mi50 File=/dev/dri/renderD128\n")),
        ("plain", None),
    ] {
        assert_eq!(import.file(node, "gres.conf").as_deref(), wanted, "{node}");
    }
}

#[test]
fn a_line_for_one_machine_does_not_reach_another() {
    let conf = format!("{BASE}GresTypes=gpu\nNodeName=four Gres=gpu:4\nNodeName=one Gres=gpu:1\n{NODE}");
    let gres = "Name=gpu File=/dev/nvidia[4-7]\nNodeName=gone Name=gpu File=/dev/nvidia0\n";
    let import = Import::of(&[("slurm.conf", conf), ("gres.conf", gres.into())], "", "debian-13");
    assert_eq!(
        ["four", "one", "n1"].map(|node| import.file(node, "gres.conf")),
        [Some("Name=gpu File=/dev/nvidia[4-7]\n".into()), Some("Name=gpu File=/dev/nvidia0\n".into()), None]
    );
    import.lists("describes the GPUs of one,");
    import.lists("gres.conf:2: NodeName=gone");
}

#[test]
fn a_controller_that_serves_the_files_has_those_of_every_node() {
    let conf = format!(
        "{BASE}SlurmctldParameters=enable_configless\nGresTypes=gpu\nNodeName=g[1-2] Gres=gpu:1\n{NODE}"
    );
    let gres = "NodeName=g[1-2] Name=gpu File=/dev/nvidia1\n";
    let files =
        [("slurm.conf", conf), ("gres.conf", gres.into()), ("cgroup.conf", "ConstrainCores=yes\n".into())];
    let import = Import::of(&files, "", "debian-13");
    assert_eq!(import.file("head", "gres.conf").unwrap(), gres);
    assert_eq!(import.file("head", "cgroup.conf").unwrap(), "ConstrainCores=yes\n");
}

#[test]
fn a_word_that_slurm_refuses_is_dropped_by_init_and_refused_by_render() {
    let lines =
        "TaskPluginParam=Sched\nDebugFlags=Gres,HeteroJobs,Steps\nKillWait=soon\nJobCompType=jobcomp/None";
    let import = Import::of_lines(lines, "", "debian-13");
    let conf = import.conf();
    assert_eq!(
        ["TaskPluginParam", "DebugFlags", "KillWait", "JobCompType"].map(|key| conf.get(key)),
        [None, Some("Gres,Steps"), None, Some("jobcomp/None")]
    );
    for part in ["TaskPluginParam=Sched went with", "HeteroJobs went with", "KillWait=soon"] {
        import.lists(part);
    }
    let refusal = import.refusal_after(
        "[slurm.options]",
        "cgroup.ConstrainCores = 7\n[slurm.options]\nTaskPluginParam = \"Sched\"",
    );
    assert!(
        refusal.contains("Sched went with Slurm 21.08") && refusal.contains("ConstrainCores cannot be 7"),
        "{refusal}"
    );
}

#[test]
fn the_named_release_keeps_what_only_it_has() {
    let line = "LaunchType=launch/slurm";
    Import::of_lines(line, "", "debian-12").lists("Slurm dropped it in 23.02");
    assert_eq!(
        Import::of_lines(line, "--slurm-version 22.05", "debian-12").conf().get("LaunchType"),
        Some("launch/slurm")
    );
}

#[test]
fn the_options_of_slurm_25_11_and_26_05_are_known() {
    let lines = [
        "MetricsType=metrics/openmetrics",
        "NamespaceType=namespace/linux",
        "PrologFlags=Contain",
        "JobCompPassScript=/etc/slurm/token",
        "HealthCheckTimeout=30",
        "TopologyPlugin=topology/ring",
        "DebugFlags=Metrics,Thread",
        "PowerAction=off Location=slurmd Program=/sbin/poweroff",
    ];
    let own = "NodeName=m Parameters=l3cache_as_socket\nPartitionName=q Nodes=m Exclusive=NODE";
    let import =
        Import::of_lines(&format!("{}\n{own}", lines.join("\n")), "", "debian-13 --slurm-version 26.05");
    let text = import.file("m", "slurm.conf").unwrap();
    for line in lines.into_iter().chain([" Parameters=l3cache_as_socket", "State=UP Exclusive=NODE"]) {
        assert!(text.contains(&format!("{line}\n")), "no {line} in\n{text}");
    }
    let lint = |release| {
        String::from_utf8(import.folder.run(&format!("lint before --slurm-version {release}")).stdout)
            .unwrap()
    };
    assert!(!lint("26.05").contains("error["), "{}", lint("26.05"));
    assert!(
        lint("25.11").contains("Exclusive came with Slurm 26.05")
            && !lint("25.11").contains("MetricsType came")
    );
    assert!(import.refusal_after("", "").contains("MetricsType came with Slurm 25.11"));
}

#[test]
fn a_key_that_is_added_later_brings_what_it_needs() {
    let import = Import::of_lines("", "", "debian-12");
    import.edit("[slurm.options]", "sharing = \"cores\"\n[health]\n[slurm.options]");
    import.folder.render("debian-12");
    let conf = import.conf();
    assert_eq!(
        (conf.get("SelectType"), conf.get("HealthCheckInterval")),
        (Some("select/cons_tres"), Some("300"))
    );
    assert!(import.refusal_after("[health]", "node_access = \"jobs\"").contains("add task/cgroup"));
}

#[test]
fn a_broken_file_beside_slurm_conf_is_named() {
    let temporary = tempfile::tempdir().unwrap();
    for name in ["cgroup.conf", "gres.conf"] {
        let files = [("slurm.conf", format!("{BASE}{NODE}")), (name, "\nno pair\n".to_owned())];
        let init = Folder::with(&temporary.path().join(name), &files).run("init --from-slurm-conf before");
        assert_eq!(init.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&init.stderr).contains(&format!("before/{name}:2: ")), "{init:?}");
    }
}

fn with_gres(lines: &str, gres: &str) -> Import {
    let conf = format!("{BASE}GresTypes=gpu\n{lines}\n{NODE}");
    Import::of(&[("slurm.conf", conf), ("gres.conf", gres.into())], "", "debian-13")
}

#[test]
fn a_served_gres_conf_loses_no_node() {
    let lines = "SlurmctldParameters=enable_configless\nNodeName=one Gres=gpu:1\nNodeName=two Gres=gpu:2";
    let unfitting = with_gres(lines, "Name=gpu File=/dev/nvidia[2-3]\n");
    assert_eq!(
        unfitting.file("head", "gres.conf").unwrap(),
        "NodeName=one,two Name=gpu File=/dev/nvidia[2-3]\n"
    );
    unfitting.lists("nodes that fetch them go on doing so");

    let own = "NodeName=two Name=gpu File=/dev/nvidia[2-3]\n";
    let served = with_gres(lines, own).file("head", "gres.conf").unwrap();
    assert_eq!(served, format!("NodeName=one Name=gpu File=/dev/nvidia0\n{own}"));
}

#[test]
fn a_type_of_gpu_matches_in_any_case() {
    let line = "Name=gpu Type=a100 File=/dev/nvidia[2-3]\n";
    let import = with_gres("NodeName=g1 Gres=gpu:A100:2", line);
    assert_eq!(import.file("g1", "gres.conf").unwrap(), line);
    assert_eq!(import.conf().nodes()[0].get("Gres"), Some("gpu:A100:2"));
}

#[test]
fn one_machines_files_do_not_reach_the_others_in_silence() {
    with_gres("NodeName=g[1-2] Gres=gpu:1", "AutoDetect=nvml\n").lists("without a NodeName go to g[1-2];");
    Import::of_site("cgroup").lists("n[1-2] will get the cgroup.conf that is beside slurm.conf");
}

#[test]
fn a_copy_finds_its_includes_in_folders_of_their_own() {
    let temporary = tempfile::tempdir().unwrap();
    fs::create_dir_all(temporary.path().join("before/conf.d")).unwrap();
    let files = [
        ("slurm.conf", format!("{BASE}Include /nowhere/slurm/conf.d/nodes.conf\n")),
        ("conf.d/nodes.conf", "NodeName=right NodeAddr=10.0.0.2\n".to_owned()),
        ("nodes.conf", "Unreadable\n".to_owned()),
        ("hosts", "10.0.0.1 head\n".to_owned()),
    ];
    let folder = Folder::with(temporary.path(), &files);
    let init = folder.run("init --from-slurm-conf before --hosts-file before/hosts -f -");
    assert!(String::from_utf8_lossy(&init.stdout).contains("names = \"right\""), "{init:?}");
    let lint = folder.run("lint before");
    let found = String::from_utf8_lossy(&lint.stdout);
    assert!(
        lint.status.code() < Some(2)
            && !found.contains("include-unreadable")
            && !found.contains("conf-syntax"),
        "{lint:?}"
    );
}

#[test]
fn a_node_has_a_suspend_time_from_slurm_26_05() {
    let import = Import::of_lines("NodeName=m SuspendTime=60", "", "debian-13 --slurm-version 26.05");
    assert_eq!(import.conf().nodes()[0].get("SuspendTime"), Some("60"));
    assert!(import.refusal_after("", "").contains("SuspendTime came with Slurm 26.05"));
}

#[test]
fn several_epilogs_need_a_slurm_that_runs_them_all() {
    let import = Import::of_lines("Epilog=/a\nEpilog=/b", "", "debian-13");
    assert_eq!(globals(&import.conf())["Epilog"], ["/a", "/b"]);
    let render = import.folder.run("render after --assume debian-12");
    assert!(String::from_utf8_lossy(&render.stderr).contains("Epilog names several scripts"), "{render:?}");
}
