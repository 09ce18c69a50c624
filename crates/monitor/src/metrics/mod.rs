//! `/metrics`, in Prometheus's text format.
//!
//! At 10,000 hosts that is over a million lines. They are written from the status as the client takes them, by hand,
//! since a registry of that many series would hold more memory than all the rest. What is not current is left out.

mod cluster;
mod lines;
mod links;
mod own;
mod ports;

use std::sync::Arc;

use lines::{Family, Lines};

use crate::{
    Service, Time,
    pieces::{PIECE_BYTES, Pieces},
    status::Subnet,
};

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub fn render(service: &Service, now: Time) -> Pieces {
    let status = service.status();
    let is_fresh = |subnet: &&Arc<Subnet>| status.is_fresh(&subnet.source, now);
    let fabrics = Fabrics {
        subnets: status.subnets.iter().filter(is_fresh).cloned().collect(),
        are_several: status.sources(now).filter(|source| source.name.starts_with("fabric:")).count() > 1,
    };
    let families = [
        own::families(&status, service.store().bytes(), now),
        service.slurm_for_its_nodes().as_ref().map(cluster::nodes).unwrap_or_default(),
        cluster::families(&status, now),
        service.gpus_for_their_figures().iter().flat_map(cluster::gpus).collect(),
        links::families(&status, &fabrics, now),
        ports::families(&fabrics),
    ];
    let (mut families, mut lines) = (families.into_iter().flatten().peekable(), Lines::default());
    Box::new(std::iter::from_fn(move || {
        lines.text.reserve(PIECE_BYTES + (16 << 10));
        while lines.text.len() < PIECE_BYTES
            && let Some(family) = families.peek_mut()
        {
            if !family.write_more(&mut lines) {
                families.next();
            }
        }
        Some(std::mem::take(&mut lines.text)).filter(|piece| !piece.is_empty())
    }))
}

/// The subnets whose last sweep holds.
struct Fabrics {
    subnets: Vec<Arc<Subnet>>,
    /// Then each series names its subnet. With one, the labels are exactly those of infiniband_exporter.
    are_several: bool,
}

impl Fabrics {
    /// `write` is called for each subnet, with each number below its `count`.
    fn family(
        &self,
        name: impl Into<String>,
        help: impl Into<String>,
        count: impl Fn(&Subnet) -> usize + Send + 'static,
        mut write: impl FnMut(&mut Lines, &Subnet, usize) + Send + 'static,
    ) -> Family {
        let (subnets, are_several) = (self.subnets.clone(), self.are_several);
        let (mut subnet, mut next) = (0, 0);
        Family::in_steps(name, help, move |lines| {
            let Some(current) = subnets.get(subnet) else { return false };
            if next == 0 {
                lines.set_subnet(are_several.then_some(&current.name));
            }
            if next < count(current) {
                write(lines, current, next);
                next += 1;
            } else {
                (subnet, next) = (subnet + 1, 0);
            }
            true
        })
    }
}
