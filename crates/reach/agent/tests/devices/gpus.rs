//! GPUs, their files and their driver.

use checks::cluster::health::may_pass;
use protocol::{
    evidence::{Daemon, NodeEvidence},
    wire::Output,
};

use crate::rig::{GPUS, IGNIS, NONE, Node, Rig, SMI, printed, smi_rows};

const GRES: &str = "etc/slurm/gres.conf";

fn slurmd_gives_up(found: &mut NodeEvidence) {
    let slurmd = found.daemons.get_mut(&Daemon::Slurmd).unwrap();
    slurmd.process = None;
    slurmd.last_words =
        Some("fatal: can't stat gres.conf file /dev/nvidia3: No such file or directory".into());
}

fn lose_file(node: &mut Node) {
    node.files.remove("dev/nvidia3");
    node.edit = slurmd_gives_up;
}

fn with_driver(version: &str) -> impl Fn(&mut Node) {
    move |node| node.hardware.stack.nvidia.as_mut().unwrap().version = version.to_owned()
}

fn with_gpudirect() -> Rig {
    Rig::servers().with_text("[infiniband]", "[infiniband]\ngpudirect = true")
}

#[test]
fn a_missing_file_a_missing_driver_and_a_missing_card_are_told_apart() {
    let no_file = Rig::servers().with(IGNIS, lose_file);
    no_file.finds("error gpu-device-missing ignis", "slurmd is not running");
    assert_eq!(no_file.health(), ["error gpu-device-missing ignis"]);
    // As root, nvidia-smi would make the file.
    assert!(no_file.skips("gpu-error"));

    let nouveau = Rig::servers().with(IGNIS, |node| {
        node.hardware
            .devices
            .iter_mut()
            .filter(|device| device.is_gpu())
            .for_each(|gpu| gpu.driver = Some("nouveau".into()));
        (node.hardware.gpus, node.hardware.stack.nvidia) = (Vec::new(), None);
    });
    nouveau.finds("error gpu-device-missing ignis", "0000:14:00.0 has nouveau");

    let no_card = no_file.with(IGNIS, |node| drop((node.hardware.devices.pop(), node.hardware.gpus.pop())));
    no_card.finds("error gpu-missing ignis", "it has 3 GPUs");
    assert_eq!(no_card.health(), ["error gpu-missing ignis"]);
    assert!(!may_pass(&no_card.health_report()));
}

#[test]
fn a_card_that_has_fallen_off_the_bus_is_found_without_its_driver() {
    let config = format!("sys/bus/pci/devices/{}/config", GPUS[1]);
    let fallen = Rig::servers().with(IGNIS, |node| {
        node.put(&config, [0xff; 64]);
        let lost = "Unable to determine the device handle for GPU0000:15:00.0: Unknown Error\n";
        node.outputs.insert(SMI, vec![printed(255, lost)]);
        node.says(
            "journalctl",
            "NVRM: Xid (PCI:0000:15:00): 79, pid='<unknown>', name=<unknown>, GPU has fallen off the bus.\n",
        );
    });
    fallen.finds("error gpu-missing ignis", "Unable to determine");
    assert_eq!(fallen.health(), ["error gpu-missing ignis"]);
    let virtual_function =
        Rig::servers().with(IGNIS, |node| node.put(&config, [[0xff; 4], [0; 4], [0; 4]].concat()));
    assert_eq!(virtual_function.health(), NONE);
}

#[test]
fn other_nodes_lines_other_makers_and_mig_ask_for_no_more_cards() {
    let with = |gres: &str, conf: &str| {
        Rig::servers().with(IGNIS, |node| {
            node.gres = Some(gres.into());
            node.put(GRES, conf);
            node.put("dev/dri/renderD128", "");
        })
    };
    let shared = "NodeName=big[1-9] Name=gpu File=/dev/nvidia[0-7]\r\nNodeName=ignis,x Name=gpu File=/dev/nvidia[0-3] # own\r\n";
    for rig in [
        with("gpu:4", shared),
        with("gpu:1g.5gb:28", "AutoDetect=nvml"),
        with("gpu:28", "AutoDetect=nvml"),
        with("gpu:8", "Name=gpu File=/dev/dri/renderD128"),
    ] {
        assert_eq!(rig.health(), NONE);
    }
    assert_eq!(with("gpu:v100:8", "AutoDetect=nvml").health(), ["error gpu-missing ignis"]);
    assert_eq!(
        with("gpu:2", "Name=gpu File=/dev/dri/renderD[128-129]").health(),
        ["error gpu-device-missing ignis"]
    );
}

#[test]
fn autodetect_needs_its_plugin() {
    fn has_plugin<const HAS: bool>(found: &mut NodeEvidence) {
        found
            .gres
            .iter_mut()
            .flatten()
            .flat_map(|gres| &mut gres.detector)
            .for_each(|detector| detector.has_plugin = Some(HAS));
    }
    let with = |conf: &str, edit| {
        Rig::servers().with(IGNIS, |node| {
            node.put(GRES, conf);
            node.edit = edit;
        })
    };
    with("AutoDetect=NVML", has_plugin::<false>)
        .finds("error gpu-autodetect-unavailable ignis", "gpu_nvml.so");
    assert_eq!(with("AutoDetect=nvml", has_plugin::<true>).found(), NONE);
    let turned_off = "NodeName=ignis AutoDetect=off Name=gpu File=/dev/nvidia[0-3]\nAutoDetect=nvml";
    assert_eq!(with(turned_off, has_plugin::<false>).found(), NONE);
    assert!(with("AutoDetect=nvml", |_| {}).skips("gpu-autodetect-unavailable"));
}

#[test]
fn what_nvidia_smi_says_of_a_sick_gpu_is_an_error() {
    let with_row =
        |row: &str| Rig::servers().with(IGNIS, |node| node.says(SMI, &(smi_rows(&GPUS[1..]) + row)));
    for (row, words) in [
        ("00000000:14:00.0, 2, No, 0, 1, 3", "0000:14:00.0 has had 2 uncorrected memory errors"),
        ("00000000:14:00.0, 0, Yes, 0, 1, 3", "needs a reset"),
        ("00000000:14:00.0, [GPU requires reset], [N/A], [N/A], 1, 3", "[GPU requires reset]"),
        ("", "lists 3 of its 4 GPUs"),
    ] {
        with_row(row).finds("error gpu-error ignis", words);
    }
    assert_eq!(with_row("00000000:14:00.0, [N/A], [Not Supported], [N/A], [N/A], [N/A]").found(), NONE);

    let worn = Rig::servers()
        .with(IGNIS, |node| node.says("nvidia-smi --query-remapped-rows", "00000000:84:00.0, 0, 1\n"));
    worn.finds("error gpu-error ignis", "0000:84:00.0 cannot set its bad memory aside");
    let hung = Output { code: None, timed_out: true, ..printed(0, "") };
    Rig::servers()
        .with(IGNIS, |node| drop(node.outputs.insert(SMI, vec![hung])))
        .finds("error gpu-error ignis", "no answer within 20 s");
    assert!(Rig::servers().with(IGNIS, |node| drop(node.outputs.remove(SMI))).skips("gpu-error"));
}

#[test]
fn a_programs_xids_are_no_fault_and_do_not_bury_the_cards() {
    let flood: String =
        (0..500).map(|pid| format!("NVRM: Xid (PCI:0000:14:00): 31, pid={pid}, MMU Fault\n")).collect();
    let logging = |log: &str| Rig::servers().with(IGNIS, |node| node.says("journalctl", log));
    assert_eq!(logging(&flood).found(), NONE);
    logging(&(flood + "NVRM: Xid (PCI:0000:14:00): 74, pid=1, NVLink: fatal error\n"))
        .finds("warning gpu-error ignis", "NVLink");
}

#[test]
fn versions_must_fit_each_other_and_the_other_nodes() {
    let library = |version: &str| {
        Rig::servers().with(IGNIS, |node| {
            node.put(&format!("usr/lib64/libcuda.so.{version}"), "");
            node.put("usr/lib64/libcuda.so.1", format!("-> libcuda.so.{version}"));
        })
    };
    assert_eq!(library("550.54.15").found(), NONE);
    let refusal = printed(
        18,
        "Failed to initialize NVML: Driver/library version mismatch\nNVML library version: 550.90\n",
    );
    let upgraded = library("550.90.07").with(IGNIS, |node| drop(node.outputs.insert(SMI, vec![refusal])));
    upgraded.finds("error gpu-driver-mismatch ignis", "the module is 550.54.15, and libcuda 550.90.07");

    let old = Rig::servers().with(IGNIS, with_driver("470.256.02"));
    old.finds("warning gpu-driver-mismatch ignis", "needs 525.60.13");
    old.with(IGNIS, |node| node.put("usr/local/cuda/compat/libcuda.so.1", ""))
        .finds("warning gpu-versions-differ ignis", "470.256.02, but 550.54.15");
    assert_eq!(Rig::servers().with_all(with_driver("525.105.17")).found(), NONE);
    let toolkit = Rig::servers().with(IGNIS, |node| node.hardware.stack.cuda = Some("11.8".into()));
    toolkit.finds("warning gpu-versions-differ ignis", "CUDA: 11.8, but 12.4");
}

#[test]
fn gpudirect_needs_a_registered_module_or_dma_buf() {
    assert_eq!(with_gpudirect().found(), NONE);
    let unregister = |node: &mut Node| node.files.retain(|path, _| !path.contains("memory_peers"));
    let none = with_gpudirect().with(IGNIS, unregister);
    none.finds("error peermem-not-loaded ignis", "needs NVIDIA's open kernel driver");
    Rig::servers().with(IGNIS, unregister).finds("info peermem-not-loaded ignis", "open kernel modules");
    let loaded = none.with(IGNIS, |node| fixtures::load(&mut node.hardware, &["nvidia_peermem"]));
    loaded.finds("warning peermem-not-loaded ignis", "does not list it");

    let open = none.with_all(|node| node.hardware.stack.nvidia.as_mut().unwrap().is_open = true);
    assert_eq!(open.found(), NONE);
    open.with(IGNIS, |node| node.hardware.stack.kernel = "5.4.0-200".into())
        .finds("error peermem-not-loaded ignis", "and this is 5.4.0");
}

#[test]
fn a_gpu_is_far_where_its_numa_node_has_no_working_adapter() {
    let one_adapter = with_gpudirect().with(IGNIS, |node| drop(node.hardware.adapters.pop()));
    one_adapter.finds("warning gpu-far-from-adapter ignis", "0000:85:00.0 is on NUMA node 1");
    let one_socket = one_adapter
        .with(IGNIS, |node| node.hardware.devices.iter_mut().for_each(|device| device.numa_node = None));
    assert_eq!(one_socket.found(), NONE);
}

fn run_fabric_manager(node: &mut Node) {
    node.put("proc/812/comm", "nv-fabricmanage\n");
}

#[test]
fn nvswitches_need_their_fabric_manager() {
    for add in [fixtures::add_nvswitches, fixtures::add_nvlink_bridge] {
        let board = Rig::servers().with(IGNIS, |node| add(&mut node.hardware));
        board.finds("error gpu-fabric-down ignis", "systemctl enable --now nvidia-fabricmanager");
        assert_eq!(board.health(), ["error gpu-fabric-down ignis"]);
        // NVLink's own ports and subnet manager are no part of the fabric.
        let managed = board.with(IGNIS, run_fabric_manager);
        assert_eq!([managed.found(), managed.undeclared().found(), managed.health()], [NONE; 3]);
        let for_a_guest = board.with(IGNIS, |node| {
            node.hardware.nvlink.iter_mut().for_each(|device| device.driver = Some("vfio-pci".into()));
        });
        assert_eq!(for_a_guest.found(), NONE);
    }
}

#[test]
fn a_gpu_must_have_joined_its_nvlink_fabric_wherever_the_switches_are() {
    let with = |state: &str| {
        let row = format!("{state}, 00000000:84:00.0\n");
        Rig::servers().with(IGNIS, |node| node.says("nvidia-smi --query-gpu=fabric", &row))
    };
    with("In Progress, [N/A]").finds("error gpu-fabric-down ignis", "0000:84:00.0 is: In Progress");
    with("Completed, Insufficient Resources").finds("error gpu-fabric-down ignis", "Insufficient Resources");
    for well in ["Completed, Success", "[N/A], [N/A]", "Not Supported, Success"] {
        assert_eq!(with(well).found(), NONE);
    }
}
