//! This machine's ports, from sysfs.

use std::{
    fmt, fs,
    io::Read,
    path::{Path, PathBuf},
};

use nix::{fcntl::OFlag, sys::stat::Mode};
use protocol::rdma::is_nvlink_bridge;

use crate::{Error, Physical, PortState};

const CLASSES: &str = "/sys/class";
const IS_MANAGER_DISABLED: u32 = 1 << 10;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LocalPort {
    pub adapter: String,
    pub port: u8,
    pub state: PortState,
    pub physical: Physical,
    /// False in Ethernet mode.
    pub is_infiniband: bool,
    pub device: PathBuf,
}

impl fmt::Display for LocalPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = if self.is_infiniband { self.state.name() } else { "Ethernet" };
        write!(f, "{} port {} ({state})", self.adapter, self.port)
    }
}

impl LocalPort {
    fn folder(&self, classes: &Path) -> PathBuf {
        classes.join(format!("infiniband/{}/ports/{}", self.adapter, self.port))
    }

    fn function(&self, classes: &Path) -> PathBuf {
        classes.join(format!("infiniband/{}/device", self.adapter))
    }

    /// In the partition of index 0, which our requests are sent in.
    pub(super) fn is_limited_member(&self) -> bool {
        read(&self.folder(Path::new(CLASSES)).join("pkeys/0")).is_some_and(|key| key == "0x7fff")
    }

    fn leads_to_nvlink(&self, classes: &Path) -> bool {
        let Ok(function) = self.function(classes).canonicalize() else { return false };
        let address = function.file_name().unwrap_or_default().to_string_lossy();
        is_nvlink_bridge(&address, |address, file| fs::read(function.with_file_name(address).join(file)).ok())
    }

    fn can_manage(&self, classes: &Path) -> bool {
        let mask = read(&self.folder(classes).join("cap_mask")).unwrap_or_default();
        let mask = u32::from_str_radix(mask.trim_start_matches("0x"), 16).unwrap_or_default();
        self.is_infiniband
            && mask & IS_MANAGER_DISABLED == 0
            && !self.function(classes).join("physfn").is_symlink()
    }
}

/// Those to choose among where none is named, in the order of their names.
pub fn local_ports() -> Vec<LocalPort> {
    let classes = Path::new(CLASSES);
    candidates(classes, ports_under(classes))
}

/// None of NVLink's. Those that seem unable to manage a subnet stay only if there is no other, for the kernel to judge.
fn candidates(classes: &Path, mut ports: Vec<LocalPort>) -> Vec<LocalPort> {
    ports.retain(|port| !port.leads_to_nvlink(classes));
    if ports.iter().any(|port| port.can_manage(classes)) {
        ports.retain(|port| !port.is_infiniband || port.can_manage(classes));
    }
    ports
}

/// The first port that fits and is active, else one that has a link, else any.
pub(crate) fn choose(adapter: Option<&str>, port: Option<u8>) -> Result<LocalPort, Error> {
    choose_under(Path::new(CLASSES), adapter, port)
}

fn ports_under(classes: &Path) -> Vec<LocalPort> {
    let port = |name: String| {
        let folder = classes.join("infiniband_mad").join(&name);
        let (adapter, port) = (read(&folder.join("ibdev"))?, read(&folder.join("port"))?.parse().ok()?);
        let folder = classes.join(format!("infiniband/{adapter}/ports/{port}"));
        let code = |file| read(&folder.join(file))?.split(':').next()?.parse().ok();
        Some(LocalPort {
            adapter,
            port,
            state: PortState::from_code(code("state")?),
            physical: Physical::from_code(code("phys_state").unwrap_or(0)),
            is_infiniband: read(&folder.join("link_layer")).is_none_or(|layer| layer != "Ethernet"),
            device: Path::new("/dev/infiniband").join(name),
        })
    };
    let devices =
        names_in(&classes.join("infiniband_mad")).into_iter().filter(|name| name.starts_with("umad"));
    let mut ports: Vec<_> = devices.filter_map(port).collect();
    ports.sort_by(|a, b| crate::natural_order(&a.adapter, &b.adapter).then(a.port.cmp(&b.port)));
    ports
}

fn choose_under(classes: &Path, adapter: Option<&str>, port: Option<u8>) -> Result<LocalPort, Error> {
    let all = ports_under(classes);
    if all.is_empty() {
        let adapters = names_in(&classes.join("infiniband"));
        if adapters.is_empty() {
            return Err(Error::NoAdapter);
        }
        let cause = format!("the kernel offers no umad device for {}", adapters.join(", "));
        return Err(Error::failed(cause, "run `modprobe ib_umad`"));
    }
    let all = if adapter.is_some() { all } else { candidates(classes, all) };
    if all.is_empty() {
        return Err(Error::NoAdapter);
    }
    let listed = |ports: &[&LocalPort]| ports.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    let fits = |local: &&LocalPort| {
        adapter.is_none_or(|name| name == local.adapter) && port.is_none_or(|number| number == local.port)
    };
    let fitting: Vec<_> = all.iter().filter(fits).collect();
    if fitting.is_empty() {
        let next = format!("choose among {}", listed(&all.iter().collect::<Vec<_>>()));
        return Err(Error::input("this machine has no such adapter or port", next));
    }
    let rank = |local: &&&LocalPort| (local.state != PortState::Active, local.physical != Physical::LinkUp);
    let best = fitting.iter().filter(|local| local.is_infiniband).min_by_key(rank);
    best.map(|&local| local.clone()).ok_or_else(|| {
        let cause = format!("no port is in InfiniBand mode: {}", listed(&fitting));
        Error::failed(cause, "choose another with --adapter, or set the port's link type to InfiniBand")
    })
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
}

/// Through `open` itself: the standard library calls `open64`, which ibsim's preload library does not see.
fn read(path: &Path) -> Option<String> {
    let mut text = String::new();
    let file = nix::fcntl::open(path, OFlag::O_RDONLY | OFlag::O_CLOEXEC, Mode::empty()).ok()?;
    fs::File::from(file).take(4096).read_to_string(&mut text).ok()?;
    Some(text.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sysfs(ports: &[(&str, &str, &str)]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        let write = |path: String, text: &str| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        };
        for (number, (adapter, state, layer)) in ports.iter().enumerate() {
            write(format!("infiniband_mad/umad{number}/ibdev"), adapter);
            write(format!("infiniband_mad/umad{number}/port"), "1");
            write(format!("infiniband/{adapter}/ports/1/state"), state);
            write(format!("infiniband/{adapter}/ports/1/link_layer"), layer);
        }
        root
    }

    #[test]
    fn the_first_active_infiniband_port_is_the_default_and_any_other_can_be_chosen() {
        let root = sysfs(&[
            ("mlx5_10", "4: ACTIVE", "InfiniBand"),
            ("mlx5_0", "4: ACTIVE", "Ethernet"),
            ("mlx5_1", "1: DOWN", "InfiniBand"),
            ("mlx5_2", "4: ACTIVE", "InfiniBand"),
        ]);
        let chosen = |adapter, port| choose_under(root.path(), adapter, port).map(|local| local.device);
        assert_eq!(chosen(None, None).unwrap(), Path::new("/dev/infiniband/umad3"));
        assert_eq!(chosen(Some("mlx5_10"), Some(1)).unwrap(), Path::new("/dev/infiniband/umad0"));
        assert!(chosen(Some("mlx5_0"), None).unwrap_err().to_string().contains("InfiniBand mode"));
        assert!(chosen(None, Some(2)).unwrap_err().to_string().contains("mlx5_1 port 1 (Down)"));
    }

    #[test]
    fn nvlinks_ports_and_those_that_cannot_manage_are_used_only_by_name() {
        let mut machine = fixtures::gpu_server(1);
        fixtures::add_nvlink_bridge(&mut machine);
        machine.adapters[0].ports[0].is_manager_disabled = true;
        fixtures::unplug(&mut machine.adapters[1].ports[0]);
        let root = tempfile::tempdir().unwrap();
        fixtures::write(&machine, root.path());
        let chosen = |name| choose_under(&root.path().join("sys/class"), name, None).unwrap().adapter;
        assert_eq!([chosen(None), chosen(Some("ibp5s0f2"))], ["mlx5_1", "ibp5s0f2"]);
        // As the monitor sees it, which may not read the product data.
        for device in &machine.nvlink {
            fs::remove_file(root.path().join(format!("sys/bus/pci/devices/{}/vpd", device.address))).unwrap();
        }
        assert_eq!(chosen(None), "mlx5_1");
    }

    #[test]
    fn a_missing_module_is_told_from_a_missing_adapter() {
        assert_eq!(choose_under(sysfs(&[]).path(), None, None), Err(Error::NoAdapter));
        let root = sysfs(&[("mlx5_0", "4: ACTIVE", "InfiniBand")]);
        fs::remove_dir_all(root.path().join("infiniband_mad")).unwrap();
        assert!(choose_under(root.path(), None, None).unwrap_err().to_string().contains("modprobe ib_umad"));
    }
}
