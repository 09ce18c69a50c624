//! The two states of a port. The kernel and the subnet's management report them with the same codes.

use std::fmt;

use serde::{Deserialize, Serialize, Serializer};

/// In rising order. A fabric's JSON has it as [`Self::name`] does, and a node's as it is displayed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum PortState {
    #[serde(alias = "down")]
    Down,
    /// The link is up, and no subnet manager has taken it.
    #[serde(alias = "initializing")]
    Init,
    #[serde(alias = "armed")]
    Armed,
    #[serde(alias = "active")]
    Active,
}

impl PortState {
    pub fn from_code(code: u8) -> Self {
        match code {
            2 => Self::Init,
            3 => Self::Armed,
            4 | 5 => Self::Active,
            _ => Self::Down,
        }
    }

    /// As InfiniBand's standard tools print it.
    pub fn name(self) -> &'static str {
        ["Down", "Init", "Armed", "Active"][self as usize]
    }

    /// For `serialize_with`, on a state that may be optional.
    pub fn as_displayed<S: Serializer>(
        state: &(impl Into<Option<Self>> + Copy),
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        (*state).into().map(|state: Self| state.to_string()).serialize(serializer)
    }
}

impl fmt::Display for PortState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["down", "initializing", "armed", "active"][*self as usize])
    }
}

/// With the specification's codes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Physical {
    Unknown = 0,
    Sleep = 1,
    Polling = 2,
    Disabled = 3,
    Training = 4,
    LinkUp = 5,
    Recovering = 6,
    Testing = 7,
}

impl Physical {
    pub fn from_code(code: u8) -> Self {
        use Physical::*;
        let all = [Sleep, Polling, Disabled, Training, LinkUp, Recovering, Testing];
        all.into_iter().find(|&state| state as u8 == code).unwrap_or(Unknown)
    }

    /// From the kernel's word, or that of the standard tools.
    pub fn from_word(word: &str) -> Self {
        match word {
            "Sleep" => Self::Sleep,
            "Polling" => Self::Polling,
            "Disabled" => Self::Disabled,
            "PortConfigurationTraining" => Self::Training,
            "LinkUp" => Self::LinkUp,
            "LinkErrorRecovery" => Self::Recovering,
            "PhyTest" | "Phy Test" => Self::Testing,
            _ => Self::Unknown,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json, to_value, value};

    use super::*;

    #[test]
    fn both_stored_spellings_are_written_and_read() {
        for (code, of_fabric, of_node) in
            [(1, "Down", "down"), (2, "Init", "initializing"), (3, "Armed", "armed"), (4, "Active", "active")]
        {
            let state = PortState::from_code(code);
            assert_eq!(to_value(state).unwrap(), of_fabric);
            assert_eq!(PortState::as_displayed(&state, value::Serializer).unwrap(), of_node);
            assert_eq!([of_fabric, of_node].map(|word| from_value(json!(word)).ok()), [Some(state); 2]);
        }
    }
}
