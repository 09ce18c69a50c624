//! A vendor's OFED: left alone where it is installed, and else installed from the packages in its archive.

use platform::Software;
use protocol::{
    Resource, STATE_DIR, Topic,
    rdma::ofed::{FOLDER, PACKAGES},
};
use spec::Driver;

use crate::{
    NodePlan, Stage,
    context::Context,
    derived::rdma::{is_member, ofed::is_needed},
    template::managed,
};

pub(crate) fn is_the_stack(at: &Context) -> bool {
    let is_asked_for = matches!(at.cluster.infiniband.driver, Some(Driver::Ofed { .. }));
    at.facts().map_or(is_asked_for, |facts| {
        facts.rdma.stack.ofed.is_some() || is_needed(at.cluster, at.node, facts)
    })
}

pub(super) fn plan(plan: &mut NodePlan, at: &Context) {
    let is_lacking =
        at.facts().map_or(is_member(at.cluster, at.node), |facts| is_needed(at.cluster, at.node, facts));
    let archive = match &at.cluster.infiniband.driver {
        Some(Driver::Ofed { archive }) if is_lacking => archive.as_ref(),
        _ => None,
    };
    if let Some(archive) = archive {
        plan.add(Resource::Ofed { archive: archive.display().to_string() }).in_stage(Stage::Base);
    }
    // Once installed, it stays whatever the file says, since the loaded drivers are its.
    let is_ours = archive.is_some() || at.facts().is_some_and(|facts| Topic::Ofed.is_claimed(facts));
    if is_ours {
        let folder = format!("{STATE_DIR}/{FOLDER}/{PACKAGES}");
        let (path, source) = (at.platform.packaging.local_source)("beowright-ofed", &folder);
        plan.file(path, managed(&source)).in_stage(Stage::Base).about(Topic::Ofed);
        plan.install(at.platform, &[Software::Ofed]);
    } else if at.facts().is_some_and(|facts| facts.rdma.stack.ofed.is_some()) {
        plan.packages()
            .frozen
            .extend(at.platform.packaging.rdma_prefixes.iter().map(|&prefix| prefix.to_owned()));
    }
}
