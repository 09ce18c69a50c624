//! Where a call is answered: in this process, or over SSH by a node's agent.

use agent::probe::Prober;
use fleet::{Fault, Fleet};
use nodeset::NodeName;
use protocol::{
    Problem,
    evidence::ExamineFabric,
    hca::{ForgetBurn, InspectImage, ListCards, SetModes, StartBurn, WatchBurn},
    rdma::FindManagers,
    wire::{Call, Exec},
};

#[derive(Clone, Copy)]
pub enum Place<'a> {
    Here,
    Node(&'a Fleet, &'a NodeName),
}

impl<'a> Place<'a> {
    /// A failure here is a [`Fault::Agent`], as it would be on a node.
    pub fn call<C: LocalCall>(self, call: C) -> Result<C::Reply, Fault> {
        match self {
            Self::Here => call.answer_here().map_err(Fault::Agent),
            Self::Node(fleet, node) => fleet.call(node, call),
        }
    }

    pub fn node(self) -> Option<&'a NodeName> {
        match self {
            Self::Here => None,
            Self::Node(_, node) => Some(node),
        }
    }
}

/// A call that this process can answer without an agent.
pub trait LocalCall: Call {
    fn answer_here(&self) -> Result<Self::Reply, Problem>;
}

macro_rules! answered_here {
    ($($call:ty => $work:expr;)*) => {$(
        impl LocalCall for $call {
            fn answer_here(&self) -> Result<Self::Reply, Problem> {
                let work: fn(&Self) -> _ = $work;
                work(self).map_err(Problem::from)
            }
        }
    )*};
}

answered_here! {
    Exec => agent::probe::run;
    ExamineFabric => |call| Ok::<_, Problem>(Prober::default().examine_fabric(call));
    FindManagers => |call| Ok::<_, Problem>(Prober::default().find_managers(call));
    ListCards => agent::hca::list;
    SetModes => agent::hca::set_modes;
    InspectImage => |call| agent::hca::burn::inspect(&call.0);
    StartBurn => agent::hca::burn::start;
    WatchBurn => |_| agent::hca::burn::state();
    ForgetBurn => |_| agent::hca::burn::forget();
}
