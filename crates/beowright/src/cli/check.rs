use std::path::PathBuf;

use clap::Args;

#[derive(Args)]
pub struct Check {
    /// Also run an MPI job on the idle nodes, and measure their links
    #[arg(long)]
    pub deep: bool,
    /// Say why this job is pending or has failed
    #[arg(long, value_name = "ID", conflicts_with = "deep")]
    pub job: Option<String>,
    /// Save the evidence in this folder, without secrets
    #[arg(long, value_name = "DIR")]
    pub bundle: Option<PathBuf>,
    /// Judge a saved bundle, or its evidence file, gzipped or `-`; no node is contacted, and no cluster file is needed
    #[arg(long, value_name = "DIR", visible_alias = "from-bundle", conflicts_with_all = ["deep", "job", "bundle"])]
    pub from: Option<PathBuf>,
    /// Take the fabric from this running ibsim, in place of a node's adapter
    #[arg(long, value_name = "SOCKNAME", env = "BEOWRIGHT_SIM")]
    pub sim: Option<String>,
    /// Silence these rules, as `ignore` in [health] does
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    pub ignore: Vec<String>,
}
