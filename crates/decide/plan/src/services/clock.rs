//! Every node follows the controller's clock, since munge refuses credentials from another time.

use protocol::{Place, Wanted};

use super::managed;
use crate::{NodePlan, Stage, blueprint::Context, node_plan::Daemon};

const CHRONY: &str = "chrony";
pub const SERVICE: Daemon = Daemon::new(CHRONY, Stage::Files);
const RIVALS: [&str; 4] = ["systemd-timesyncd", "ntp", "ntpsec", "openntpd"];

pub fn plan(plan: &mut NodePlan, at: &Context) {
    if !at.machine.can_set_clock || !at.site.controller.can_set_clock {
        return;
    }
    let packages = plan.install(&[CHRONY]);
    packages.replaces.extend(RIVALS.map(|rival| (CHRONY.to_owned(), rival.to_owned())));
    packages.held_units.push(CHRONY.to_owned());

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
    if at.machine.release.chrony_reads_drop_ins {
        plan.file("/etc/chrony/conf.d/beowright.conf", managed(&settings))
    } else {
        plan.block("/etc/chrony/chrony.conf", Place::Last, settings)
    }
    .restarts(&[CHRONY]);
    plan.service(&SERVICE, Wanted::On);
}
