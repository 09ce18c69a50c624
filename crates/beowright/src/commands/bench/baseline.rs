//! The files of `--baseline` and `--save`.

use std::{
    fs,
    path::{Path, PathBuf},
};

use bench::{Baseline, Outcome};
use connection::Error;
use protocol::Problem;

use crate::{commands::bad_input, output};

pub struct Baselines<'a> {
    bench: &'static str,
    cluster: &'a str,
    earlier: Option<Baseline>,
    target: Option<PathBuf>,
}

impl<'a> Baselines<'a> {
    /// Both files are looked at first, so that a slip does not cost a measurement.
    pub fn prepare(
        bench: &'static str,
        cluster: &'a str,
        earlier: Option<&Path>,
        target: Option<PathBuf>,
    ) -> Result<Self, Error> {
        let earlier = earlier.map(|path| read(path, bench)).transpose()?;
        if let Some(other) = earlier.as_ref().filter(|earlier| earlier.cluster != cluster) {
            output::warn(&format!("the baseline is of the cluster {}", other.cluster));
        }
        if let Some(path) = &target {
            if path == Path::new("-") || (path.exists() && read(path, bench).is_err()) {
                let cause =
                    format!("{} is not a baseline of `bench {bench}`, so it is not replaced", path.display());
                return Err(Error::Usage(Problem::new(cause, "save to another file")));
            }
            let draft = draft_of(path);
            fs::write(&draft, "")
                .and_then(|()| fs::remove_file(&draft))
                .map_err(|error| Error::usage(unwritable(path, error)))?;
        }
        Ok(Self { bench, cluster, earlier, target })
    }

    pub fn compare<R>(&self, outcome: &mut Outcome<R>) {
        self.earlier.iter().for_each(|earlier| earlier.judge(outcome));
    }

    pub fn save<R>(&self, outcome: &Outcome<R>) -> Result<(), Error> {
        let Some(path) = &self.target else { return Ok(()) };
        if outcome.figures.is_empty() {
            return Err(Error::failed(format!(
                "nothing was measured, so {} was not written",
                path.display()
            )));
        }
        let draft = draft_of(path);
        let written =
            Baseline::of(self.bench, self.cluster, outcome).encode().and_then(|json| fs::write(&draft, json));
        written
            .and_then(|()| fs::rename(&draft, path))
            .map_err(|error| Error::failed(unwritable(path, error)))?;
        output::tell(&format!("Saved the baseline {}.", path.display()));
        Ok(())
    }
}

fn read(path: &Path, bench: &str) -> Result<Baseline, Error> {
    let next = format!("name a file that `bench {bench} --save` wrote");
    let refuse = |cause: String| Error::Usage(Problem::new(format!("{} {cause}", path.display()), &next));
    match Baseline::decode(&spec::read_text(path).map_err(bad_input)?) {
        Ok(baseline) if baseline.bench == bench => Ok(baseline),
        Ok(baseline) => Err(refuse(format!("is a baseline of `bench {}`", baseline.bench))),
        Err(protocol::stored::Unreadable::Damaged(why)) => Err(refuse(format!("is not a baseline: {why}"))),
        Err(why) => Err(Error::usage(why.of(path.display()))),
    }
}

fn draft_of(path: &Path) -> PathBuf {
    path.with_extension(format!("draft-{}", std::process::id()))
}

fn unwritable(path: &Path, error: std::io::Error) -> Problem {
    Problem::new(format!("cannot write {}: {error}", path.display()), "check its folder")
}
