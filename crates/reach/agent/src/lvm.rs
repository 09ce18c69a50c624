//! What LVM reports.

use std::path::Path;

use protocol::VolumeGroup;

use crate::{error::Result, process::run};

pub fn report(program: &str, columns: &str) -> Result<Vec<Vec<String>>> {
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
