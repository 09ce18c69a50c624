//! A desktop that dozes off looks like a dead node.

use protocol::{FileState, Resource};

use crate::NodePlan;

pub fn plan(plan: &mut NodePlan) {
    for target in ["sleep", "suspend", "hibernate", "hybrid-sleep", "suspend-then-hibernate"] {
        let masked = Some(FileState::Link { target: "/dev/null".to_owned() });
        plan.add(Resource::File {
            path: format!("/etc/systemd/system/{target}.target"),
            state: masked,
            secret: false,
        });
    }
}
