//! The files in slurmctld's state folder that tell what it holds.

/// The files by which a folder shows that it holds a controller's state, and whose.
pub fn state_files(folder: &str) -> [String; 2] {
    ["clustername", "job_state"].map(|file| format!("{folder}/{file}"))
}

/// Where the scripts of queued jobs are. A copy of the state without them makes those jobs fail.
pub(crate) fn script_folders(folder: &str) -> impl Iterator<Item = String> {
    (0..10).map(move |digit| format!("{folder}/hash.{digit}"))
}
