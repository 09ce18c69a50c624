//! NVIDIA's device files and libraries, and what its driver says of each GPU.

use std::{fs, thread};

use platform::Platform;
use protocol::evidence::{Devices, GpuReport, GpuState, Probed};

use super::system::System;
use crate::{
    probe::{
        files,
        smi::{self, HEALTH, NVLINK_FABRIC, Query, REMAPPED_ROWS},
    },
    procfs,
};

/// The kernel cuts `nv-fabricmanager` short.
const FABRIC_MANAGER: &str = "nv-fabricmanage";
const BUSY_PERCENT: u32 = 50;
const MOST_LINES: usize = 50;

/// By its process, whoever has started it.
pub fn runs_fabric_manager(system: &System) -> bool {
    let processes = procfs::list(&system.path(procfs::PROC)).unwrap_or_default();
    processes.iter().any(|process| process.name() == FABRIC_MANAGER)
}

/// The file that its link leads to bears the version.
pub fn libcuda(system: &System) -> Option<String> {
    let packaged = Platform::distinct(|platform| format!("usr/{}", (platform.paths.libraries)()));
    packaged.iter().map(String::as_str).chain(["usr/lib64", "usr/lib"]).find_map(|folder| {
        let file = fs::canonicalize(system.path(folder).join("libcuda.so.1")).ok()?;
        Some(files::name(&file).strip_prefix("libcuda.so.")?.to_owned())
            .filter(|version| version.contains('.'))
    })
}

pub fn report(system: &System, devices: &Devices) -> Probed<GpuReport> {
    let cards = devices.inventory.devices.iter().filter(|device| device.is_gpu());
    let driven = cards.filter(|card| card.driver.as_deref() == Some("nvidia")).count();
    // As root, it would load the driver and make the files: a change, and one that hides a fault.
    if driven == 0 || devices.gpu_files.len() < driven {
        return Err("nvidia-smi was not run, since the driver or its device files are missing".to_owned());
    }
    let output = HEALTH.ask(|argv| (system.run)(argv, smi::SECONDS))?;
    let mut report = parse(&output.stdout);
    if output.timed_out {
        report.complaints.push(format!("no answer within {} s", smi::SECONDS));
    } else if !output.succeeded() && report.complaints.is_empty() {
        report.complaints.push(output.complaint());
    }
    if report.complaints.is_empty() {
        let ask = |query: &Query<3>| query.ask(|argv| system.stdout(argv)).unwrap_or_default();
        // One after the other, they could outlast the probe.
        thread::scope(|scope| {
            let fabric = scope.spawn(|| ask(&NVLINK_FABRIC));
            add_rows(&mut report, &ask(&REMAPPED_ROWS));
            add_fabric(&mut report, &fabric.join().unwrap_or_default());
        });
    }
    Ok(report)
}

/// As the kernel writes it: `00000000:3B:00.0` is `0000:3b:00.0`.
fn address(cell: &str) -> Option<String> {
    let (domain, rest) = cell.split_once(':')?;
    Some(format!("{:04x}:{}", u32::from_str_radix(domain, 16).ok()?, rest.to_ascii_lowercase()))
}

fn is_yes(cell: &str) -> bool {
    ["Yes", "1"].contains(&cell)
}

fn parse(listing: &str) -> GpuReport {
    let state = |line: &str| {
        let [bus, errors, pending, load, generation, best] = HEALTH.row(line)?;
        Some(GpuState {
            pci: address(bus)?,
            uncorrected_errors: errors.parse().unwrap_or(0),
            awaits_reset: is_yes(pending),
            is_worn_out: false,
            fabric_fault: None,
            is_busy: load.parse().is_ok_and(|percent: u32| percent >= BUSY_PERCENT),
            generations: generation.parse().ok().zip(best.parse().ok()),
        })
    };
    let mut report = GpuReport::default();
    for line in listing.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let failure = HEALTH.row(line).into_iter().flatten().find(|cell| smi::is_a_failure(cell));
        match state(line) {
            Some(gpu) => {
                report.complaints.extend(failure.map(|cell| format!("{}: {cell}", gpu.pci)));
                report.gpus.push(gpu);
            }
            None => report.complaints.push(line.to_owned()),
        }
    }
    report.complaints.truncate(MOST_LINES);
    report
}

fn add_rows(report: &mut GpuReport, listing: &str) {
    for line in listing.lines() {
        let Some([bus, pending, failure]) = REMAPPED_ROWS.row(line) else { continue };
        for gpu in report.gpus.iter_mut().filter(|gpu| Some(&gpu.pci) == address(bus).as_ref()) {
            gpu.awaits_reset |= is_yes(pending);
            gpu.is_worn_out = is_yes(failure);
        }
    }
}

/// A GPU without an NVSwitch, or before Hopper, has no state.
fn add_fabric(report: &mut GpuReport, listing: &str) {
    for line in listing.lines() {
        let Some([state, status, bus]) = NVLINK_FABRIC.row(line) else { continue };
        let is_well = ["success", "n/a"].iter().any(|word| status.to_ascii_lowercase().contains(word));
        let fault = match state {
            "Not Started" | "In Progress" => state,
            "Completed" if !is_well => status,
            _ => continue,
        };
        for gpu in report.gpus.iter_mut().filter(|gpu| Some(&gpu.pci) == address(bus).as_ref()) {
            gpu.fabric_fault = Some(fault.to_owned());
        }
    }
}

/// The first line of each kind of Xid on each GPU, so that a job's flood of one kind hides no other.
pub fn logged_errors(system: &System) -> Probed<Vec<String>> {
    let log = system.stdout(&["journalctl", "--dmesg", "--since=-24h", "--output=cat", "--no-pager"])?;
    let mut lines: Vec<String> = Vec::new();
    for line in log.lines().filter(|line| line.starts_with("NVRM: Xid")) {
        let kind = line.split_inclusive(',').next().unwrap_or(line);
        if lines.len() < MOST_LINES && !lines.iter().any(|known| known.starts_with(kind)) {
            lines.push(line.to_owned());
        }
    }
    Ok(lines)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_line_of_a_listing_is_lost(line in r"(00000000:3B:00\.0|, |\[N/A\]|Yes|-1|99999999999999999999|é|:){1,12}") {
            let mut report = parse(&line);
            add_rows(&mut report, &line);
            add_fabric(&mut report, &line);
            prop_assert_eq!(report.gpus.len() + report.complaints.len(), 1);
        }
    }
}
