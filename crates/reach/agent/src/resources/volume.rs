//! A logical volume. Nothing here shrinks or deletes one, or formats one that holds anything.

use std::{fs::File, io::Read, path::Path};

use protocol::{Action, Effect, Volume, wire::Exec};
use serde::{Deserialize, Serialize};
use text::size;

use super::{
    Context, Kind, Step, WhenUnwanted,
    words::{presence, swap},
};
use crate::{
    error::{At, Error, Result},
    lvm::report,
    process::{execute, run, run_for},
};

/// Tags on a volume, so that the next run finishes what a killed one began.
const UNFORMATTED: &str = "beowright-unformatted";
const GROWING: &str = "beowright-growing";
const GROWABLE: [&str; 4] = ["ext4", "ext3", "ext2", "xfs"];
/// Without a signature, a volume may still be a raw database or plain dm-crypt.
const BLANK_BYTES: u64 = 4 << 20;
const SLOW_SECONDS: u64 = 60 * 60;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct VolumeState {
    bytes: u64,
    is_blank: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct VolumeEdit {
    volume: Volume,
    before: Option<VolumeState>,
}

impl Kind for VolumeEdit {
    type Wanted<'a> = &'a Volume;

    fn towards(volume: &Volume, _: &Context) -> Result<Option<Self>> {
        let rows = report("lvs", "vg_name,lv_name,lv_size,lv_tags")?;
        let found = rows.iter().find_map(|row| match &row[..] {
            [group, name, size, tags] if *group == volume.group && *name == volume.name => {
                Some((size.parse().ok()?, tags))
            }
            _ => None,
        });
        let Some((bytes, tags)) = found else {
            return Ok(Some(Self { volume: volume.clone(), before: None }));
        };
        let has = |tag: &str| tags.split(',').any(|found| found == tag);
        let device = volume.device();
        if !Path::new(&device).exists() {
            let next = format!("activate it with `lvchange -ay {}/{}`", volume.group, volume.name);
            return Err(Error::refused(format!("{device} is not active"), next));
        }
        let holds = |what: String| {
            Error::refused(
                format!("{device} holds {what}, so it is not formatted"),
                "name another `volume` in `lvm`",
            )
        };
        let is_blank = match signature(&device)? {
            Signature::FileSystem(kind) if bytes < volume.bytes && !GROWABLE.contains(&kind.as_str()) => {
                let cause = format!("{device} holds {kind}, and only {} can be grown", GROWABLE.join(", "));
                return Err(Error::refused(cause, "grow it yourself, or give its present size"));
            }
            Signature::FileSystem(_) => false,
            Signature::Other(what) => return Err(holds(what)),
            Signature::None if has(UNFORMATTED) || starts_with_zeros(&device)? => true,
            Signature::None => return Err(holds("data of an unknown kind".to_owned())),
        };
        let needed = is_blank || bytes < volume.bytes || has(GROWING) || has(UNFORMATTED);
        Ok(needed.then(|| Self { volume: volume.clone(), before: Some(VolumeState { bytes, is_blank }) }))
    }

    fn back(&self, _: &Step, node: &mut Context) -> Result<Option<Self>> {
        node.kept.push(format!("the volume {} stays, with its size and its files", self.volume.device()));
        Ok(None)
    }

    fn describe(&self) -> (Action, String) {
        let (old, new) = (self.before.as_ref().map(|found| found.bytes), self.volume.bytes);
        let sizes = swap(old.map(size::in_words), Some(size::in_words(new.max(old.unwrap_or(0)))));
        let rest = match &self.before {
            Some(found) if !found.is_blank => "+its file system grows to fill it\n",
            _ => "+a new ext4 file system, since it is blank\n",
        };
        (presence(self.before.is_some(), true), sizes + rest)
    }

    fn effects(&self) -> Vec<Effect> {
        Vec::new()
    }

    fn make(&self, _: &mut Context) -> Result<()> {
        let (volume, before) = (&self.volume, self.before.as_ref());
        let (name, device) = (format!("{}/{}", volume.group, volume.name), volume.device());
        let size = format!("--size={}b", volume.bytes.next_multiple_of(512));
        match before {
            // Free extents may still bear the signatures of a volume that was deleted.
            None => drop(run(&[
                "lvcreate",
                "--yes",
                "--wipesignatures=y",
                "--zero=y",
                "--addtag",
                UNFORMATTED,
                &size,
                "--name",
                &volume.name,
                &volume.group,
            ])?),
            Some(found) if found.bytes < volume.bytes => {
                run(&["lvchange", "--addtag", GROWING, &name])?;
                run(&["lvextend", &size, &name])?;
            }
            Some(_) => {}
        }
        if before.is_none_or(|found| found.is_blank) {
            // Only root could use the usual reserve, and root does not write here.
            run_for(&["mkfs.ext4", "-q", "-m0", &device], SLOW_SECONDS)?;
        } else {
            run_for(&["fsadm", "--yes", "resize", &device], SLOW_SECONDS)?;
        }
        run(&["lvchange", "--deltag", UNFORMATTED, "--deltag", GROWING, &name]).map(drop)
    }

    fn when_unwanted(&self) -> WhenUnwanted {
        WhenUnwanted::Stays
    }
}

#[derive(Debug, PartialEq)]
enum Signature {
    None,
    FileSystem(String),
    Other(String),
}

fn signature(device: &str) -> Result<Signature> {
    let output = execute(&Exec::new(["blkid", "--probe", "--output=export", device], 60), None)?;
    match output.code {
        Some(0) => Ok(parse_signature(&output.stdout)),
        Some(2) if output.stderr.trim().is_empty() => Ok(Signature::None),
        _ => Err(Error::Command { command: format!("blkid {device}"), complaint: output.complaint() }),
    }
}

fn parse_signature(export: &str) -> Signature {
    let value = |key: &str| export.lines().find_map(|line| line.strip_prefix(key)).map(str::to_owned);
    match (value("TYPE="), value("PTTYPE=")) {
        (Some(kind), _) if value("USAGE=").as_deref() == Some("filesystem") => Signature::FileSystem(kind),
        (Some(kind), _) => Signature::Other(kind),
        (None, Some(table)) => Signature::Other(format!("a {table} partition table")),
        (None, None) => Signature::None,
    }
}

fn starts_with_zeros(device: &str) -> Result<bool> {
    let mut start = Vec::new();
    File::open(device).and_then(|file| file.take(BLANK_BYTES).read_to_end(&mut start)).at("read", device)?;
    Ok(start.iter().all(|&byte| byte == 0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_file_system_can_be_mounted() {
        assert_eq!(
            parse_signature("DEVNAME=/dev/a\nTYPE=xfs\nUSAGE=filesystem\n"),
            Signature::FileSystem("xfs".into())
        );
        assert_eq!(
            parse_signature("TYPE=crypto_LUKS\nUSAGE=crypto\n"),
            Signature::Other("crypto_LUKS".into())
        );
        assert_eq!(parse_signature("PTTYPE=gpt\n"), Signature::Other("a gpt partition table".into()));
    }
}
