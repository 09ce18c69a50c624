//! `hca`: ConnectX cards, on a cluster's nodes or on this machine.

mod burn;
mod hosts;
mod list;
mod set_mode;

pub use burn::{FirmwareOptions, Status, Updates, firmware};
use connection::{Error, Selection};
pub use list::{Listed, Listing, list};
use nodeset::NodeName;
use protocol::{
    Problem,
    hca::{Cards, Kind},
};
pub use set_mode::{ModeOptions, ModesSet, set_mode};
use spec::Cluster;

#[derive(Clone, Copy)]
pub enum Scope<'a> {
    ThisMachine,
    Cluster(&'a Cluster, &'a Selection),
}

impl Scope<'_> {
    fn need_root(self) -> Result<(), Error> {
        if matches!(self, Self::ThisMachine) && !agent::hca::is_root() {
            return Err(Error::Usage(Problem::new("only root may change a card", "run this with sudo")));
        }
        Ok(())
    }
}

fn no_card(found: &[(NodeName, Cards)]) -> Error {
    let has = |kind| found.iter().flat_map(|(_, cards)| &cards.cards).any(|card| card.kind == kind);
    let next = if has(Kind::Recovery) {
        "a card in flash recovery must be burnt by hand, with `mstflint --nofs` and its GUIDs"
    } else if has(Kind::VirtualFunction) {
        "a virtual function's card is changed on the machine that hosts it"
    } else {
        "`lspci -d 15b3:` shows what the bus has"
    };
    let nodes = nodeset::fold(found.iter().map(|(node, _)| node));
    Error::Failed(Problem::new(format!("there is no ConnectX card to change on {nodes}"), next))
}
