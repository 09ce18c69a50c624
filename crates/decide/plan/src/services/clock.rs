//! Every node follows the controller's clock, since munge refuses credentials from another time.

use platform::{Platform, Software};
use protocol::{Place, Wanted};

use super::managed;
use crate::{NodePlan, Stage, blueprint::Context, node_plan::Daemon};

pub fn service(platform: &Platform) -> Daemon {
    Daemon::new(platform.units.chrony, Stage::Files)
}

pub fn plan(plan: &mut NodePlan, at: &Context) {
    if !at.profile.can_set_clock || !at.site.controller.can_set_clock {
        return;
    }
    let packages = plan.install(at.platform, &[Software::Chrony]);
    for &chrony in at.platform.packages(Software::Chrony) {
        let rivals = at.platform.packages(Software::ChronyRivals).iter();
        packages.replaces.extend(rivals.map(|&rival| (chrony.to_owned(), rival.to_owned())));
    }
    packages.held_units.push(at.platform.units.chrony.to_owned());

    let mut settings = String::new();
    if !at.is_primary() {
        // Agreeing with the controller matters more than being right.
        settings += &format!("server {} iburst prefer trust\n", at.cluster.controller().address);
    }
    if at.node.roles.controller {
        // `local` keeps it serving when it has no source itself.
        let stratum = if at.is_primary() { 10 } else { 12 };
        settings += &format!("allow {}\nlocal stratum {stratum}\n", at.cluster.main_network().subnet);
    } else if let Some(standby) = at.cluster.standby() {
        settings += &format!("server {} iburst\n", standby.address);
    }
    match at.platform.paths.chrony_drop_ins {
        Some(folder) => plan.file(format!("{folder}/beowright.conf"), managed(&settings)),
        None => plan.block(at.platform.paths.chrony_conf, Place::Last, settings),
    }
    .restarts(&[at.platform.units.chrony]);
    plan.service(&service(at.platform), Wanted::On);
}
