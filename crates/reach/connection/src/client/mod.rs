//! Slurm's commands, as one method for each question and each change.

mod error;
mod jobs;
mod nodes;
mod reservations;
mod settings;

pub use error::{SlurmError, SlurmErrorKind, SlurmResult};
use fleet::Fault;
pub use jobs::{JobsOf, LimitsOf};
use nodeset::NodeName;
use protocol::{
    Problem,
    wire::{Exec, Output},
};
pub use reservations::Window;

use crate::Place;

const SECONDS: u64 = 60;

pub struct Slurm<'a> {
    run: Box<dyn Fn(Exec) -> Result<Output, Fault> + 'a>,
    /// Where the commands run, for errors.
    node: Option<&'a NodeName>,
    env: Vec<(String, String)>,
    seconds: u64,
}

impl<'a> Slurm<'a> {
    pub fn at(place: Place<'a>) -> Self {
        Self::through(place.node(), move |exec| place.call(exec))
    }

    /// For a caller that wraps each command, or chooses the node anew for each.
    pub fn through(node: Option<&'a NodeName>, run: impl Fn(Exec) -> Result<Output, Fault> + 'a) -> Self {
        Self { run: Box::new(run), node, env: Vec::new(), seconds: SECONDS }
    }

    pub fn with_env(mut self, env: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>) -> Self {
        self.env.extend(env.into_iter().map(|(name, value)| (name.into(), value.into())));
        self
    }

    /// The time limit of each command.
    pub fn within(self, seconds: u64) -> Self {
        Self { seconds, ..self }
    }

    pub(crate) fn failure(&self, problem: impl Into<Problem>) -> SlurmError {
        SlurmError::new(SlurmErrorKind::Failed, self.node, problem)
    }

    fn output(&self, exec: Exec) -> Result<Output, SlurmError> {
        (self.run)(Exec { env: [self.env.clone(), exec.env].concat(), ..exec }).map_err(|fault| match fault {
            Fault::Agent(why) => self.failure(why),
            fault => SlurmError::new(SlurmErrorKind::Disconnected, self.node, fault),
        })
    }

    fn stdout_of(&self, exec: Exec) -> Result<String, SlurmError> {
        match self.output(exec)? {
            output if output.succeeded() => Ok(output.stdout),
            output => Err(self.failure(output.complaint())),
        }
    }

    fn stdout<S: AsRef<str>>(&self, argv: impl IntoIterator<Item = S>) -> Result<String, SlurmError> {
        self.stdout_of(Exec::new(argv, self.seconds))
    }

    /// With times as seconds since 1970, whatever the controller's zone.
    fn stdout_in_seconds(&self, argv: &[&str]) -> Result<String, SlurmError> {
        self.stdout(["env", "SLURM_TIME_FORMAT=%s"].iter().chain(argv))
    }

    fn parsed<S: AsRef<str>, T>(
        &self,
        argv: impl IntoIterator<Item = S>,
        parse: impl FnOnce(&str) -> Result<T, slurm::Error>,
    ) -> Result<T, SlurmError> {
        parse(&self.stdout(argv)?)
            .map_err(|error| SlurmError::new(SlurmErrorKind::Unreadable, self.node, error.to_string()))
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::Error;

    pub fn printed(code: i32, text: &str) -> Result<Output, Fault> {
        Ok(Output { code: Some(code), timed_out: false, stdout: text.to_owned(), stderr: String::new() })
    }

    #[test]
    fn a_lost_connection_is_never_taken_for_an_empty_answer() {
        let head = "head".parse().unwrap();
        let jobs =
            |answer: Result<Output, Fault>| Slurm::through(Some(&head), move |_| answer.clone()).jobs();
        let resource = |error: Error| match error {
            Error::Nodes { failures, .. } => failures[0].failure.resource.to_string(),
            other => panic!("{other}"),
        };
        for answer in [printed(1, "down"), printed(0, "no job"), Err(Fault::Agent("no squeue".into()))] {
            assert_eq!(jobs(answer.clone()).answered().unwrap(), None);
            assert_eq!(resource(jobs(answer).unwrap_err().into()), "slurm");
        }
        assert_eq!(resource(jobs(Err(Fault::NotConnected)).answered().unwrap_err()), "connection");
    }
}
