//! `topology.conf`, with which Slurm keeps a job's nodes under few switches.

use protocol::Bytes;
use spec::Cluster;

use crate::{NodePlan, context::Context, template::managed};

pub(crate) fn render(cluster: &Cluster) -> Option<Bytes> {
    cluster.infiniband.topology.as_ref().map(|tree| managed(&tree.to_string()).into())
}

pub(crate) fn plan(plan: &mut NodePlan, at: &Context, conf: Option<&Bytes>) {
    if let Some(conf) = conf {
        let path = at.servable_file("topology.conf");
        plan.file(path, conf.clone()).restarts(&super::slurm_auth::readers(at)).bears_on_jobs();
    }
}
