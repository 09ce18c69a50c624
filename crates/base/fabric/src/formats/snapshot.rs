use std::{
    fs::{self, File},
    io::{self, BufWriter, Write},
    path::Path,
};

use serde::{Deserialize, Serialize, de::IgnoredAny};

use super::{Listing, parse_dump, read_text};
use crate::{Error, Topology, counters::Sweep};

const VERSION: u32 = 1;
const SAVE_ONE: &str = "save a snapshot with `beowright fabric discover --save FILE`";

/// A fabric as it was.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub topology: Topology,
    pub counters: Option<Sweep>,
}

impl Snapshot {
    /// Also takes a dump of ibnetdiscover or iblinkinfo, and the output of `fabric discover --json`.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let text = read_text(path)?;
        if !text.trim_start().starts_with('{') {
            return Ok(Self { topology: parse_dump(&text).map_err(|bad| bad.of(path))?, counters: None });
        }
        #[derive(Deserialize)]
        struct Head {
            version: Option<u32>,
            links: Option<IgnoredAny>,
        }
        let refuse = |cause: String, next| Error::input(format!("{}: {cause}", path.display()), next);
        let damaged = |error: serde_json::Error| {
            refuse(format!("the snapshot is damaged or cut off: {error}"), SAVE_ONE)
        };
        match serde_json::from_str(&text).map_err(damaged)? {
            Head { version: Some(VERSION), .. } => serde_json::from_str(&text).map_err(damaged),
            Head { version: Some(other), .. } => Err(refuse(
                format!("it has format {other}, and this release reads {VERSION}"),
                "use a newer Beowright",
            )),
            Head { links: Some(_), .. } => {
                let topology =
                    serde_json::from_str::<Listing>(&text).map_err(damaged)?.topology().map_err(|end| {
                        refuse(
                            format!(
                                "a link ends at port {} of {}, which is taken or does not exist",
                                end.port, end.guid
                            ),
                            SAVE_ONE,
                        )
                    })?;
                Ok(Self { topology, counters: None })
            }
            Head { .. } => Err(refuse("this JSON is no snapshot".to_owned(), SAVE_ONE)),
        }
    }

    /// An earlier file of that name stays until the new one is whole.
    pub fn save(path: &Path, topology: &Topology, counters: Option<&Sweep>) -> Result<(), Error> {
        #[derive(Serialize)]
        struct Stored<'a> {
            version: u32,
            topology: &'a Topology,
            counters: Option<&'a Sweep>,
        }
        let write = |file: File| -> io::Result<()> {
            let mut file = BufWriter::new(file);
            serde_json::to_writer(&mut file, &Stored { version: VERSION, topology, counters })?;
            file.write_all(b"\n").and_then(|()| file.flush())
        };
        // A rename would replace a link, a pipe or a device, such as /dev/stdout.
        let written = if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
            File::create(path).and_then(write)
        } else {
            let mut draft = path.as_os_str().to_owned();
            draft.push(format!(".{}.draft", std::process::id()));
            let written = File::create_new(&draft).and_then(write).and_then(|()| fs::rename(&draft, path));
            written.inspect_err(|_| drop(fs::remove_file(&draft)))
        };
        written.map_err(|error| {
            Error::failed(format!("cannot write {}: {error}", path.display()), "name another file")
        })
    }
}
