//! Credentials, made and read by munge's own programs.

use protocol::{
    evidence::{Decoded, Probed, SlurmConf},
    wire::Exec,
};

use crate::probe::installation::{Installation, run};

pub const KEY: &str = "/etc/munge/munge.key";

/// Where Slurm is told to find munged, if not in the usual place.
pub fn socket(conf: Option<&SlurmConf>) -> Option<String> {
    conf?
        .get("AuthInfo")?
        .split(',')
        .find_map(|item| Some(format!("--socket={}", item.strip_prefix("socket=")?)))
}

/// It is empty, and only root can decode it.
pub fn encode(installation: &Installation, socket: Option<&str>) -> Probed<String> {
    let argv: Vec<_> = ["munge", "--no-input", "--restrict-uid=0"].into_iter().chain(socket).collect();
    installation.stdout(&argv)
}

pub fn decode(installation: &Installation, socket: Option<&str>, credential: &str) -> Decoded {
    // unmunge exits with the number of munge's error.
    const INVALID: i32 = 14;
    const EXPIRED: i32 = 15;
    const REWOUND: i32 = 16;
    let argv: Vec<_> = ["unmunge"].into_iter().chain(socket).collect();
    let output = match run(&Exec { stdin: credential.into(), ..installation.exec(&argv) }) {
        Ok(output) => output,
        Err(why) => return Decoded::Unknown(why),
    };
    match output.code {
        Some(0) => Decoded::Valid,
        Some(INVALID) => Decoded::WrongKey,
        Some(EXPIRED) => Decoded::WrongTime("Expired credential".to_owned()),
        Some(REWOUND) => Decoded::WrongTime("Rewound credential".to_owned()),
        _ => Decoded::Unknown(output.complaint()),
    }
}
