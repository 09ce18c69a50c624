//! The width and speed of an InfiniBand link.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// In rising order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Width {
    #[serde(rename = "1x")]
    X1,
    #[serde(rename = "2x")]
    X2,
    #[serde(rename = "4x")]
    X4,
    #[serde(rename = "8x")]
    X8,
    #[serde(rename = "12x")]
    X12,
}

impl Width {
    pub const ALL: [Self; 5] = [Self::X1, Self::X2, Self::X4, Self::X8, Self::X12];

    pub fn lanes(self) -> u64 {
        [1, 2, 4, 8, 12][self as usize]
    }
}

/// In rising order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Speed {
    Sdr,
    Ddr,
    Qdr,
    Fdr10,
    Fdr,
    Edr,
    Hdr,
    Ndr,
    Xdr,
}

impl Speed {
    pub const ALL: [Self; 9] =
        [Self::Sdr, Self::Ddr, Self::Qdr, Self::Fdr10, Self::Fdr, Self::Edr, Self::Hdr, Self::Ndr, Self::Xdr];

    pub fn name(self) -> &'static str {
        ["SDR", "DDR", "QDR", "FDR10", "FDR", "EDR", "HDR", "NDR", "XDR"][self as usize]
    }

    /// What one lane carries after the line code has taken its share.
    fn data_megabits(self) -> u64 {
        [2_000, 4_000, 8_000, 10_000, 13_636, 25_000, 50_000, 100_000, 200_000][self as usize]
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Rate {
    pub width: Width,
    pub speed: Speed,
}

impl Rate {
    /// Of data, in each direction.
    pub fn bytes_per_second(self) -> u64 {
        self.width.lanes() * self.speed.data_megabits() * 125_000
    }

    pub fn is_slower_than(self, other: Self) -> bool {
        self.bytes_per_second() < other.bytes_per_second()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum BadRate {
    #[error("a width is 1x, 2x, 4x, 8x or 12x")]
    Width,
    #[error("a speed is SDR, DDR, QDR, FDR10, FDR, EDR, HDR, NDR or XDR")]
    Speed,
}

impl FromStr for Width {
    type Err = BadRate;

    fn from_str(text: &str) -> Result<Self, BadRate> {
        let lanes = text.trim().trim_end_matches(['x', 'X']).parse().ok();
        Self::ALL.into_iter().find(|width| Some(width.lanes()) == lanes).ok_or(BadRate::Width)
    }
}

impl FromStr for Speed {
    type Err = BadRate;

    fn from_str(text: &str) -> Result<Self, BadRate> {
        Self::ALL
            .into_iter()
            .find(|speed| speed.name().eq_ignore_ascii_case(text.trim()))
            .ok_or(BadRate::Speed)
    }
}

impl FromStr for Rate {
    type Err = BadRate;

    /// `4x HDR` or `4xHDR`, in either case.
    fn from_str(text: &str) -> Result<Self, BadRate> {
        let (width, speed) = text.split_once(['x', 'X']).ok_or(BadRate::Width)?;
        Ok(Self { width: width.parse()?, speed: speed.parse()? })
    }
}

impl fmt::Display for Width {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x", self.lanes())
    }
}

impl fmt::Display for Speed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.width, self.speed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rate_reads_back_however_it_is_spaced() {
        for (width, speed) in Width::ALL.into_iter().flat_map(|width| Speed::ALL.map(|speed| (width, speed)))
        {
            let rate = Rate { width, speed };
            for text in [rate.to_string(), format!("{width}{speed}"), rate.to_string().to_lowercase()] {
                assert_eq!(text.parse(), Ok(rate));
            }
        }
        assert_eq!("XDR".parse::<Rate>(), Err(BadRate::Width));
        assert_eq!("4x HDR200".parse::<Rate>(), Err(BadRate::Speed));
    }

    #[test]
    fn rates_are_of_data_and_not_of_signals() {
        let gigabits = |text: &str| text.parse::<Rate>().unwrap().bytes_per_second() * 8 / 100_000_000;
        assert_eq!(["4x QDR", "4x FDR", "2x HDR", "4x XDR"].map(gigabits), [320, 545, 1000, 8000]);
    }
}
