//! Logical volumes. Nothing here shrinks or deletes one, or formats one that holds anything.

use std::{fs::File, io::Read, path::Path};

use protocol::{Volume, VolumeGroup, wire::Exec};
use serde::{Deserialize, Serialize};

use crate::{
    error::{At, Error, Result},
    process::{execute, run, run_for},
    step::Edit,
};

/// Tags on a volume, so that the next run finishes what a killed one began.
const UNFORMATTED: &str = "beowright-unformatted";
const GROWING: &str = "beowright-growing";
const GROWABLE: [&str; 4] = ["ext4", "ext3", "ext2", "xfs"];
/// Without a signature, a volume may still be a raw database or plain dm-crypt.
const BLANK_BYTES: u64 = 4 << 20;
const SLOW_SECONDS: u64 = 60 * 60;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct VolumeState {
    pub bytes: u64,
    pub is_blank: bool,
}

fn report(program: &str, columns: &str) -> Result<Vec<Vec<String>>> {
    let text =
        run(&[program, "--noheadings", "--nosuffix", "--units=b", "--separator=|", "--options", columns])?;
    Ok(text.lines().map(|line| line.trim().split('|').map(str::to_owned).collect()).collect())
}

pub fn groups() -> Result<Option<Vec<VolumeGroup>>> {
    if !Path::new("/sbin/lvm").exists() {
        return Ok(None);
    }
    let volumes = report("lvs", "vg_name,lv_name,lv_size")?;
    let group = |row: &Vec<String>| {
        let [name, free, extent] = &row[..] else { return None };
        let own = volumes.iter().filter_map(|row| match &row[..] {
            [group, volume, size] if group == name => Some((volume.clone(), size.parse().ok()?)),
            _ => None,
        });
        let (free_bytes, extent_bytes) = (free.parse().ok()?, extent.parse().ok()?);
        Some(VolumeGroup { name: name.clone(), free_bytes, extent_bytes, volumes: own.collect() })
    };
    Ok(Some(report("vgs", "vg_name,vg_free,vg_extent_size")?.iter().filter_map(group).collect()))
}

pub fn edit_to(volume: &Volume) -> Result<Option<Edit>> {
    let rows = report("lvs", "vg_name,lv_name,lv_size,lv_tags")?;
    let found = rows.iter().find_map(|row| match &row[..] {
        [group, name, size, tags] if *group == volume.group && *name == volume.name => {
            Some((size.parse().ok()?, tags))
        }
        _ => None,
    });
    let Some((bytes, tags)) = found else {
        return Ok(Some(Edit::Volume { volume: volume.clone(), before: None }));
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
    Ok(needed.then(|| Edit::Volume { volume: volume.clone(), before: Some(VolumeState { bytes, is_blank }) }))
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

pub fn make(volume: &Volume, before: Option<&VolumeState>) -> Result<()> {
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
