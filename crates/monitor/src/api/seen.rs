//! Whether, when and how fully something was seen.

use std::{iter::Sum, ops::Deref};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Time;

/// Whether what stands beside this still holds.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "when", rename_all = "lowercase")]
pub enum Seen {
    /// By the last reading of a source that works.
    Now { at: Time },
    /// It may have changed since.
    Earlier { at: Time },
    /// There is no record of it.
    Never,
}

impl Seen {
    pub fn earlier(at: Option<Time>) -> Self {
        at.map_or(Self::Never, |at| Self::Earlier { at })
    }

    pub fn is_now(self) -> bool {
        matches!(self, Self::Now { .. })
    }

    pub fn at(self) -> Option<Time> {
        match self {
            Self::Now { at } | Self::Earlier { at } => Some(at),
            Self::Never => None,
        }
    }
}

/// What a source said when it was last read.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Dated{T}")]
pub struct Dated<T> {
    #[serde(flatten)]
    pub value: T,
    pub seen: Seen,
}

impl<T> Deref for Dated<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

/// A count of things, some of which may have been unreachable. At least 0 is unknown.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Count {
    Exactly(u64),
    AtLeast(u64),
}

impl Count {
    pub const UNKNOWN: Self = Self::AtLeast(0);

    pub fn new(found: u64, is_all: bool) -> Self {
        if is_all { Self::Exactly(found) } else { Self::AtLeast(found) }
    }

    pub fn least(self) -> u64 {
        let (Self::Exactly(found) | Self::AtLeast(found)) = self;
        found
    }

    pub fn exact(self) -> Option<u64> {
        (self == Self::Exactly(self.least())).then_some(self.least())
    }

    /// As one number, for those who ask whether there are any.
    pub fn figure(self) -> Option<u64> {
        (self != Self::UNKNOWN).then_some(self.least())
    }
}

impl Sum for Count {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self::Exactly(0), |sum, count| {
            Self::new(sum.least().saturating_add(count.least()), sum.exact().and(count.exact()).is_some())
        })
    }
}
