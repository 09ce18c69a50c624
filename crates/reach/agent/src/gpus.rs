//! NVIDIA's GPUs, read from files alone: `nvidia-smi` can take seconds, and hangs on a sick card.

use std::{
    fs::{self, DirEntry},
    path::Path,
};

use protocol::{Gpu, rdma::GpuDevice};

use crate::files::text;

/// Higher numbers are the driver's control devices.
const LAST_MINOR: u32 = 253;

fn entries(folder: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

/// The numbers of the GPUs' files in `/dev`, in order.
pub fn device_files(root: &Path) -> Vec<u32> {
    let minor = |file: DirEntry| file.file_name().to_str()?.strip_prefix("nvidia")?.parse().ok();
    let mut minors: Vec<u32> = entries(&root.join("dev")).filter_map(minor).collect();
    minors.retain(|&minor| minor <= LAST_MINOR);
    minors.sort_unstable();
    minors
}

/// The driver lists a GPU before any program has made its device file. Without that list, the files count.
pub fn discover(root: &Path) -> Vec<Gpu> {
    let listed: Vec<_> = entries(&root.join("proc/driver/nvidia/gpus"))
        .map(|gpu| text(gpu.path().join("information")))
        .collect();
    let mut gpus: Vec<_> = if listed.is_empty() {
        device_files(root).into_iter().map(|minor| Gpu { minor, model: None }).collect()
    } else {
        listed.iter().filter_map(|information| parse(information)).collect()
    };
    gpus.retain(|gpu| gpu.minor <= LAST_MINOR);
    gpus.sort_by_key(|gpu| gpu.minor);
    gpus
}

/// The driver names each GPU's folder by its address.
pub fn on_the_bus(root: &Path) -> Vec<GpuDevice> {
    let device = |folder: DirEntry| {
        let Gpu { minor, model } = parse(&text(folder.path().join("information")))?;
        Some(GpuDevice { minor, model, pci: folder.file_name().into_string().ok()? })
    };
    let mut gpus: Vec<_> = entries(&root.join("proc/driver/nvidia/gpus")).filter_map(device).collect();
    gpus.sort_by_key(|gpu| gpu.minor);
    gpus
}

fn parse(information: &str) -> Option<Gpu> {
    let value = |key: &str| information.lines().find_map(|line| Some(line.strip_prefix(key)?.trim()));
    let model = value("Model:").filter(|&model| model != "Unknown").map(str::to_owned);
    let is_excluded = ["GPU Excluded:", "Blacklisted:"].into_iter().any(|key| value(key) == Some("Yes"));
    Some(Gpu { minor: value("Device Minor:")?.parse().ok()?, model }).filter(|_| !is_excluded)
}

pub fn count_cards(root: &Path) -> u32 {
    let is_card = |device: &DirEntry| {
        text(device.path().join("vendor")).trim() == "0x10de"
            && text(device.path().join("class")).starts_with("0x03")
    };
    entries(&root.join("sys/bus/pci/devices")).filter(is_card).count() as u32
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub fn tree(files: &[(&str, &str)]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for (path, content) in files {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        root
    }

    #[test]
    fn the_drivers_list_gives_models_and_leaves_excluded_cards_out() {
        let h100 = "Model: \t\t NVIDIA H100 80GB HBM3\nIRQ:   \t\t 41\nBus Location: \t 0000:00:06.0\n\
            Device Minor: \t 3\nGPU Firmware: \t 580.178.04\nGPU Excluded:\t No\n";
        let root = tree(&[
            ("proc/driver/nvidia/gpus/a/information", h100),
            ("proc/driver/nvidia/gpus/b/information", "Model: Unknown\nDevice Minor: 1\n"),
            ("proc/driver/nvidia/gpus/c/information", "Model: T4\nDevice Minor: 0\nGPU Excluded:\t Yes\n"),
        ]);
        let h100 = Gpu { minor: 3, model: Some("NVIDIA H100 80GB HBM3".into()) };
        assert_eq!(discover(root.path()), [Gpu { minor: 1, model: None }, h100]);
    }

    #[test]
    fn control_devices_and_a_cards_audio_are_no_gpus() {
        let root = tree(&[
            ("dev/nvidia10", ""),
            ("dev/nvidia2", ""),
            ("dev/nvidiactl", ""),
            ("dev/nvidia-uvm", ""),
            ("sys/bus/pci/devices/a/vendor", "0x10de\n"),
            ("sys/bus/pci/devices/a/class", "0x030200\n"),
            ("sys/bus/pci/devices/b/vendor", "0x10de\n"),
            ("sys/bus/pci/devices/b/class", "0x040300\n"),
        ]);
        assert_eq!(discover(root.path()).iter().map(|gpu| gpu.minor).collect::<Vec<_>>(), [2, 10]);
        assert_eq!(count_cards(root.path()), 1);
    }
}
