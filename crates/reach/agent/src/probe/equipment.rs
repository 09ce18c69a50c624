//! Starts the probes of this machine's own adapters and GPUs.

use std::{sync::Arc, time::Duration};

use protocol::{
    evidence::{Detector, Devices, Gres, Probed},
    expected::Expected,
    wire::Exec,
};

use crate::probe::{
    background::Pending,
    daemons,
    devices::{self, System},
    installation::run,
    mpi,
    setting::Setting,
};

/// Above the limits of its parts, and below that of the whole request.
const SECONDS: u64 = 50;
/// Slurm's words for a detector that it was built without, and for one whose library is missing.
const DETECTOR_COMPLAINTS: [&str; 3] =
    ["weren't able to find that lib", "isn't enabled during", "that lib wasn't found"];

type Found = (Option<Probed<Devices>>, Option<Probed<Gres>>);

/// The result is a function that waits for them. The health check of a node that needs neither costs nothing.
pub fn start(expected: &Expected, setting: &Setting, is_thorough: bool) -> impl FnOnce() -> Found + use<> {
    let installation = setting.installation.clone();
    let system = System {
        root: "/".into(),
        run: Arc::new(move |argv, seconds| run(&Exec { seconds, ..installation.exec(argv) })),
        pause: Duration::from_secs(3),
    };
    let knows_gpus =
        expected.duties.compute && setting.conf.as_ref().is_ok_and(|conf| conf.has("GresTypes", "gpu"));
    let gres = knows_gpus.then(|| {
        let (system, setting) = (system.clone(), setting.clone());
        Pending::of_files(move || {
            let mut gres = devices::read_gres(&system, setting.conf.as_ref()?)?;
            gres.detector
                .iter_mut()
                .filter(|_| is_thorough)
                .for_each(|detector| try_detector(detector, &setting));
            Ok(gres)
        })
    });
    let devices = if is_thorough {
        Some(Pending::start(SECONDS, move || devices::examine(&system)))
    } else {
        let is_needed = knows_gpus || expected.gpus > Some(0) || !expected.rdma.is_unsaid();
        is_needed.then(|| Pending::start(devices::FILES_SECONDS, move || Ok(devices::glance(&system))))
    };
    || (devices.map(|found| found.wait().flatten()), gres.map(|found| found.wait().flatten()))
}

/// `slurmd -G` would tell too, but it sets up cgroups beside the running daemon, and waits for missing files.
fn try_detector(detector: &mut Detector, setting: &Setting) {
    let plugin = format!("gpu_{}.so", detector.kind);
    detector.has_plugin = mpi::plugin_folder(setting).map(|folder| folder.join(plugin).exists());
    let mut said = daemons::slurmd_log_since_start(setting).into_iter().map(|line| line.text);
    detector.complaint = said.find(|text| DETECTOR_COMPLAINTS.iter().any(|words| text.contains(words)));
}
