//! `dashboards`: the files for a Grafana and a Prometheus that `apply` does not set up.

use std::{fs, io, path::Path};

use connection::Error;
use protocol::Problem;
use serde_json::json;

use super::Done;
use crate::{
    cli::Global,
    output::{self, Ending},
};

const FILES: [(&str, &str); 4] = [
    ("beowright-overview.json", include_str!("../../../../examples/grafana/beowright-overview.json")),
    ("beowright-fabric.json", include_str!("../../../../examples/grafana/beowright-fabric.json")),
    ("beowright-cluster.json", include_str!("../../../../examples/grafana/beowright-cluster.json")),
    ("beowright-rules.yml", plan::services::monitor::prometheus::RULES),
];

pub fn dashboards(global: &Global, folder: &Path) -> Done {
    let next = "name a new or an empty folder";
    let is_edited = |(name, text): &&(&str, &str)| {
        fs::read(folder.join(name)).is_ok_and(|found| found != text.as_bytes())
    };
    if let Some((name, _)) = FILES.iter().find(is_edited) {
        return Err(Error::Usage(Problem::new(
            format!("{} exists, with other content", folder.join(name).display()),
            next,
        )));
    }
    let failed = |error: io::Error| {
        Error::Usage(Problem::new(format!("cannot write into {}: {error}", folder.display()), next))
    };
    fs::create_dir_all(folder).map_err(failed)?;
    FILES.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text)).map_err(failed)?;
    if global.json {
        output::print_json(
            &json!({ "files": FILES.map(|(name, _)| folder.join(name).display().to_string()) }),
        );
    } else {
        output::tell(&format!(
            "Wrote {} files to {}. Import each .json in Grafana; the .yml is for Prometheus's `rule_files`.",
            FILES.len(),
            folder.display()
        ));
    }
    Ok(Ending::Fine)
}
