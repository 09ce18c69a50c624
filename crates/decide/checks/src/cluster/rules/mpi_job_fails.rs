use crate::{
    Rule,
    cluster::{
        MpiOutcome,
        case::{Case, Trouble},
    },
};

pub const RULE: Rule = Rule {
    id: "mpi-job-fails",
    summary: "A small MPI job fails",
    effect: "Users' jobs that span those nodes fail or hang.",
    detection: "With `--deep`, a program is compiled on each idle node and run through Slurm as an \
        ordinary user. Its ranks must find each other. A failed job is halved until the node \
        that spoils it stands alone.",
    fix: "Start from the job's own complaint and slurmd's log on that node.",
};

pub fn judge(case: &mut Case) {
    for trial in case.evidence.trials.iter().flatten() {
        for node in trial.nodes.iter().map(|node| node.as_str()) {
            match &trial.outcome {
                MpiOutcome::Passed | MpiOutcome::PassedOnSubnet(_) => {}
                MpiOutcome::NotRun(why) => case.skip(&RULE, node, why),
                MpiOutcome::Failed(why)
                    if case.fold(node, Trouble::Jobs, &format!("an MPI job fails: {why}")) => {}
                MpiOutcome::Failed(why) => {
                    let finding = RULE.error(format!("an MPI job of {}'s fails", trial.user)).seen(why);
                    case.blame(
                        node,
                        finding.fix("remove the cause that the job names; slurmd's log there says more"),
                        Vec::new(),
                    );
                }
            }
        }
    }
}
