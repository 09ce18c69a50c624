//! What keeps mstflint from a card, and mstfwreset from resetting one.

use std::{collections::BTreeSet, path::Path};

use protocol::hca::NoReset;

use super::{cards::names, tools::find_program};
use crate::files::text;

/// mstflint's, and that of the vendor's build.
const ACCESS_MODULES: [&str; 2] = ["mstflint_access", "mst_pciconf"];

/// The file lists the modes, with the present one in brackets.
fn is_locked_down(root: &Path) -> bool {
    let modes = text(root.join("sys/kernel/security/lockdown"));
    modes.contains('[') && !modes.contains("[none]")
}

/// Without a module of its own, mstflint writes to a card's registers through sysfs, which lockdown forbids.
pub fn is_locked_out(root: &Path) -> bool {
    is_locked_down(root) && !ACCESS_MODULES.iter().any(|name| root.join("sys/module").join(name).exists())
}

pub fn no_reset(root: &Path, address: &str) -> Option<NoReset> {
    let has_tools = [&["mstfwreset", "mlxfwreset"][..], &["lspci"], &["setpci"]]
        .into_iter()
        .all(|names| find_program(names).is_some());
    of_the_machine(root, address).or((!has_tools).then_some(NoReset::Tools))
}

fn of_the_machine(root: &Path, address: &str) -> Option<NoReset> {
    let slot = address.rsplit_once('.').map_or(address, |(slot, _)| slot);
    let has_virtual_functions = (0..8).any(|function| {
        let count = text(root.join(format!("sys/bus/pci/devices/{slot}.{function}/sriov_numvfs")));
        count.trim().parse().is_ok_and(|count: u32| count > 0)
    });
    let hindrances = [
        (is_locked_down(root), NoReset::Lockdown),
        (has_virtual_functions, NoReset::VirtualFunctions),
        (managers(root).contains(&None), NoReset::StrayManager),
    ];
    hindrances.into_iter().find_map(|(holds, hindrance)| holds.then_some(hindrance))
}

/// The services to stop for a reset.
pub fn manager_units(root: &Path) -> Vec<String> {
    managers(root).into_iter().flatten().collect()
}

/// The service of each process that mstfwreset takes for OpenSM. `None` where that service is not OpenSM's own.
fn managers(root: &Path) -> BTreeSet<Option<String>> {
    let processes = names(root.join("proc")).into_iter().filter(|name| name.parse::<u32>().is_ok());
    let processes = processes.map(|pid| root.join("proc").join(pid));
    let managers = processes.filter(|process| text(process.join("comm")).contains("opensm"));
    let is_its_own = |unit: &&str| {
        let is_plain = unit.chars().all(|c| c.is_ascii_alphanumeric() || "-_.@".contains(c));
        is_plain && unit.contains("opensm") && unit.ends_with(".service")
    };
    let unit = |groups: String| {
        let of_the_system = groups.lines().filter(|line| line.contains("/system.slice/"));
        of_the_system.filter_map(|line| line.rsplit('/').next()).find(is_its_own).map(str::to_owned)
    };
    managers.map(|process| unit(text(process.join("cgroup")))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gpus::tests::tree;

    const CARD: &str = "0000:13:00.0";

    #[test]
    fn lockdown_shuts_mstflint_out_unless_it_has_its_module_and_always_forbids_a_reset() {
        let judged = |files: &[(&str, &str)]| {
            let root = tree(files);
            (is_locked_out(root.path()), of_the_machine(root.path(), CARD))
        };
        let mode = |text| ("sys/kernel/security/lockdown", text);
        assert_eq!([judged(&[]), judged(&[mode("[none] integrity confidentiality\n")])], [(false, None); 2]);
        let locked = mode("none [integrity] confidentiality\n");
        assert_eq!(judged(&[locked]), (true, Some(NoReset::Lockdown)));
        let module = ("sys/module/mstflint_access/initstate", "live");
        assert_eq!(judged(&[locked, module]), (false, Some(NoReset::Lockdown)));
    }

    #[test]
    fn virtual_functions_of_either_port_forbid_the_reset_of_their_own_card() {
        let root = tree(&[
            ("sys/bus/pci/devices/0000:13:00.1/sriov_numvfs", "4\n"),
            ("sys/bus/pci/devices/0000:83:00.0/sriov_numvfs", "0\n"),
        ]);
        assert_eq!(of_the_machine(root.path(), CARD), Some(NoReset::VirtualFunctions));
        assert_eq!(of_the_machine(root.path(), "0000:83:00.0"), None);
    }

    #[test]
    fn only_a_service_of_opensms_own_is_stopped() {
        let judged = |group: &str| {
            let root = tree(&[("proc/7/comm", "opensm\n"), ("proc/7/cgroup", &format!("0::{group}\n"))]);
            (manager_units(root.path()).join(" "), of_the_machine(root.path(), CARD))
        };
        assert_eq!(
            judged("/system.slice/beowright-opensm.service"),
            ("beowright-opensm.service".into(), None)
        );
        assert_eq!(judged("/system.slice/system-opensm.slice/opensm@0x1.service").0, "opensm@0x1.service");
        for stray in ["/system.slice/ssh.service", "/user.slice/user-0.slice/session-3.scope"] {
            assert_eq!(judged(stray), (String::new(), Some(NoReset::StrayManager)));
        }
    }
}
