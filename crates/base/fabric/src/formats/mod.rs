//! The files in which a topology is kept, handed on and drawn.

mod dot;
mod dump;
mod dump_line;
mod dump_writer;
mod listing;
mod name_map;
mod ports;
mod snapshot;
mod svg;
mod warnings;
mod wrapping;

pub use dot::dot;
pub use dump::parse_dump;
pub use dump_writer::{dump, dump_id};
pub use listing::{Listed, ListedEnd, ListedLink, Listing};
pub use name_map::NameMap;
pub use ports::adopt_guids;
pub use snapshot::Snapshot;
pub use svg::svg;

/// A snapshot of a full subnet, with counters, has about half of this.
const MOST_BYTES: u64 = 256 << 20;

/// A device's description may hold any bytes, so those that are not text are replaced and not refused.
fn read_text(path: &std::path::Path) -> Result<String, crate::Error> {
    let read = text::file::read(path, MOST_BYTES)
        .map_err(|why| crate::Error::input(format!("{}: {why}", path.display()), why.next()))?;
    Ok(text::file::tidy(&read.content))
}

/// What is wrong in a file, and on which line.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BadLine {
    pub line: usize,
    pub cause: String,
    pub next: &'static str,
}

impl BadLine {
    fn of(self, path: &std::path::Path) -> crate::Error {
        crate::Error::input(format!("{}:{}: {}", path.display(), self.line, self.cause), self.next)
    }
}

/// Whether a drawing should mark the cable.
fn is_sick(cable: &crate::Cable) -> bool {
    cable.shortfall().is_some() || cable.state().is_some_and(|state| state != crate::PortState::Active)
}
