//! The RDMA stack, its modules, and the adapters' descriptions.

use askama::Template;
use platform::Software;
use protocol::{Permissions, Topic, rdma::Inventory};
use spec::NetworkKind;

use super::{gpudirect, ofed};
use crate::{
    NodePlan, Stage,
    context::Context,
    derived::rdma::{gpudirect::Way, interface_of, is_on_infiniband},
    template::{fixed, managed, managed_script, render},
};

const SCRIPT: &str = "/etc/beowright/rdma";
const UNIT: &str = "beowright-rdma.service";
/// OFED has builds of its own, which these must not replace.
const STACK: [Software; 6] = [
    Software::RdmaCore,
    Software::VerbsProviders,
    Software::VerbsTools,
    Software::InfinibandDiags,
    Software::Perftest,
    Software::Mstflint,
];

pub fn plan(plan: &mut NodePlan, at: &Context) {
    let found = at.facts().map(|facts| &facts.rdma);
    plan.install(at.platform, &[Software::Ethtool, Software::Kmod]);
    if found.is_none_or(|found| found.devices.iter().any(|device| device.is_mellanox_adapter())) {
        // mstfwreset runs its programs, and the package mstflint does not ask for it.
        plan.install(at.platform, &[Software::Pciutils]);
    }
    if ofed::is_the_stack(at) {
        plan.spare_packages(at.platform, &STACK);
    } else {
        plan.install(at.platform, &STACK);
        if found.is_none_or(has_kernel_names) {
            // Before the package, whose own rule would rename `mlx5_0` at the next boot.
            let rule = fixed!("etc/udev/rules.d/60-rdma-persistent-naming.rules");
            plan.file("/etc/udev/rules.d/60-rdma-persistent-naming.rules", managed(rule))
                .in_stage(Stage::Base);
        }
    }
    plan.section(Stage::Drivers, Topic::Drivers, |plan| {
        let modules = &modules(at, found);
        plan.file("/etc/modules-load.d/beowright-rdma.conf", managed(&render(Modules { modules })));
        let script = managed_script(&render(Script {
            modules,
            node: at.node.name.as_str(),
            roce_versions: roce_versions(at),
        }));
        plan.file_as(SCRIPT, script, Permissions::of("root", 0o755)).restarts(&[UNIT]).bears_on_jobs();
        plan.own_unit(UNIT, &render(Unit {}));
    });
}

/// udev's own names start with the kind of link.
fn has_kernel_names(found: &Inventory) -> bool {
    !found
        .adapters
        .iter()
        .any(|adapter| ["ib", "roce", "iw", "op"].iter().any(|kind| adapter.name.starts_with(kind)))
}

fn modules(at: &Context, found: Option<&Inventory>) -> Vec<&'static str> {
    let mut modules = Vec::new();
    for device in found.iter().flat_map(|found| &found.devices).filter(|device| device.is_mellanox_adapter())
    {
        let module = if device.is_before_connectx_4() { "mlx4_ib" } else { "mlx5_ib" };
        if !modules.contains(&module) {
            modules.push(module);
        }
    }
    modules.extend(["ib_uverbs", "rdma_ucm"]);
    if is_on_infiniband(at.cluster, at.node) {
        modules.extend(["ib_umad", "ib_ipoib"]);
    }
    if gpudirect::of(at) == Some(Way::Peermem) {
        modules.push("nvidia_peermem");
    }
    modules
}

fn roce_versions(at: &Context) -> Vec<(String, u8)> {
    let call = |port: spec::Port| {
        let NetworkKind::Roce(_) = port.network.kind else { return None };
        let version = at.site.rdma.roce_version(port.network).number();
        Some((interface_of(port, at.facts())?.to_owned(), version))
    };
    at.cluster.ports(at.node).filter_map(call).collect()
}

#[derive(Template)]
#[template(path = "etc/modules-load.d/beowright-rdma.conf", escape = "none")]
struct Modules<'a> {
    modules: &'a [&'a str],
}

#[derive(Template)]
#[template(path = "etc/beowright/rdma", escape = "none")]
struct Script<'a> {
    modules: &'a [&'a str],
    node: &'a str,
    roce_versions: Vec<(String, u8)>,
}

#[derive(Template)]
#[template(path = "etc/systemd/system/beowright-rdma.service", escape = "none")]
struct Unit {}
