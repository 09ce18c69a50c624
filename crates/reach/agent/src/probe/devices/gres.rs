//! The GPUs that Slurm's files give this node.

use std::{path::Path, sync::Arc};

use protocol::evidence::{Detector, Gres, Probed, SlurmConf};
use slurm::{Dialect, Setting, Survey};

use super::system::System;

/// Far more than a node has, with each MIG instance's files.
const MOST_FILES: usize = 1024;

pub fn read(system: &System, conf: &SlurmConf) -> Probed<Gres> {
    let path = Path::new(&conf.path).with_file_name("gres.conf").to_string_lossy().into_owned();
    let survey = Survey::of(Dialect::Gres, &path, &system.text(&path), &mut |path| Ok(system.text(path)));
    let survey = survey.map_err(|error| error.to_string())?;
    let name = conf.own_line.as_ref().map(|line| &line.name);
    let (mut files, mut own_detector, mut common_detector) = (Vec::new(), None, None);
    for line in survey.lines() {
        let value = |key| line.iter().map(Arc::as_ref).rfind(|setting: &&Setting| setting.is(key));
        let listed = |key| value(key).map(|setting| nodeset::expand(&setting.value).unwrap_or_default());
        let nodes = listed("NodeName");
        if nodes.as_ref().is_some_and(|nodes| name.is_none_or(|name| !nodes.contains(name))) {
            continue;
        }
        if let Some(setting) = value("AutoDetect") {
            let detector = if nodes.is_some() { &mut own_detector } else { &mut common_detector };
            *detector = Some(setting.value.to_ascii_lowercase());
        }
        if value("Name").is_some_and(|name| name.value.eq_ignore_ascii_case("gpu")) {
            files.extend(["File", "Files", "MultipleFiles"].into_iter().filter_map(listed).flatten());
        }
    }
    let with_presence = |file: String| (file.clone(), system.path(&file).exists());
    let detector = own_detector.or(common_detector).filter(|kind| kind != "off");
    Ok(Gres {
        files: files.into_iter().take(MOST_FILES).map(with_presence).collect(),
        detector: detector.map(|kind| Detector { kind, has_plugin: None, complaint: None }),
    })
}
