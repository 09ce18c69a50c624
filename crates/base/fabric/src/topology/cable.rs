use super::{End, Port, Status};
use crate::PortState;
use crate::{Rate, Width};

#[derive(Debug, Clone, Copy)]
pub struct Cable<'a> {
    pub ends: [End; 2],
    pub ports: [&'a Port; 2],
}

impl Cable<'_> {
    /// The higher reading, since only some devices can tell FDR10 from QDR.
    pub fn rate(&self) -> Option<Rate> {
        self.ports.iter().filter_map(|port| port.rate).max_by_key(|rate| rate.bytes_per_second())
    }

    pub fn statuses(&self) -> Option<[Status; 2]> {
        Some([self.ports[0].status?, self.ports[1].status?])
    }

    /// That of the end which lags.
    pub fn state(&self) -> Option<PortState> {
        let state = |status: Status| if status.has_link() { status.state } else { PortState::Down };
        self.ports.iter().filter_map(|port| port.status).map(state).min()
    }

    /// The best rate that both ends support and at least one is set to try.
    ///
    /// A port that is set to 2x counts as such, since that is how a port is split in two. Nobody wants 1x.
    pub fn potential(&self) -> Option<Rate> {
        let [a, b] = self.statuses()?;
        let is_split = [a, b].iter().any(|end| end.widths_enabled.best() == Some(Width::X2));
        let tried = if is_split {
            a.widths_enabled.and(b.widths_enabled)
        } else {
            a.widths_enabled.or(b.widths_enabled).or([Width::X4].into_iter().collect())
        };
        Some(Rate {
            width: a.widths_supported.and(b.widths_supported).and(tried).best()?,
            speed: a
                .speeds_supported
                .and(b.speeds_supported)
                .and(a.speeds_enabled.or(b.speeds_enabled))
                .best()?,
        })
    }

    /// The rate that it should have, if it runs below what its ends allow.
    pub fn shortfall(&self) -> Option<Rate> {
        let rate = self.rate()?;
        self.potential().filter(|&potential| rate.is_slower_than(potential))
    }
}
