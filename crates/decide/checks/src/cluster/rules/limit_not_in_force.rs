use protocol::{Figures, Row};

use crate::{
    Rule,
    cluster::{case::Case, words::listed},
};

pub const RULE: Rule = Rule {
    id: "limit-not-in-force",
    summary: "A budget or a limit of the cluster file is not what Slurm enforces",
    effect: "An account or a user can use more than the file allows, or is held back although the file allows more.",
    detection: "Each budget and each `per_user` is compared with Slurm's database. A user or an account below an \
        account with a budget must have no QOS of its own, and the timer that starts budgets anew must run.",
    fix: "Run `apply`, or write the database's values into the cluster file.",
};

fn in_words(figures: Option<&Figures>) -> String {
    figures.map_or("nothing".to_owned(), |figures| {
        listed(figures.iter().map(|(name, figure)| format!("{name} = {figure}")))
    })
}

pub fn judge(case: &mut Case) {
    let Some((evidence, head)) = case.evidence.accounting.as_ref().zip(case.primary()) else { return };
    if evidence.lacks_renewal {
        let finding =
            RULE.warning("beowright-budgets.timer does not run, so no budget starts anew with its period");
        case.blame(
            head.name,
            finding.fix("run `beowright apply`; a missed reset is then made up"),
            Vec::new(),
        );
    }
    let database = match &evidence.database {
        Ok(database) => database,
        Err(why) => return case.skip(&RULE, head.name, why),
    };
    for (row, declared) in &evidence.declared {
        let found = row.found_in(database);
        if found.as_ref() != Some(declared) {
            let finding = RULE
                .warning(format!("Slurm's database differs from the cluster file in its {}", row.id()))
                .seen(format!("the file has {}", in_words(Some(declared))))
                .seen(format!("the database has {}", in_words(found.as_ref())));
            case.blame(head.name, finding.fix("run `beowright apply`, or change the file"), Vec::new());
        }
    }
    let budgets = evidence.declared.iter().filter_map(|(row, _)| match row {
        Row::Budget { account } => Some(account),
        _ => None,
    });
    let budgets: std::collections::HashSet<_> = budgets.collect();
    for row in
        database.associations().iter().filter(|row| !row.user.is_empty() || !budgets.contains(&row.account))
    {
        let Some(own) = row.limits.get("QOS") else { continue };
        let Some(payer) = database.lineage(&row.account).find(|above| budgets.contains(&above.account))
        else {
            continue;
        };
        if *own != Row::budget_qos(&payer.account) {
            let (table, name) =
                if row.user.is_empty() { ("account", &row.account) } else { ("user", &row.user) };
            let finding = RULE
                .warning(format!("the {table} {name} can get around the budget of {}", payer.account))
                .seen(format!("it has QOS={own} of its own"));
            let scope = if row.user.is_empty() { String::new() } else { format!(" account={}", row.account) };
            let fix =
                format!("run `sacctmgr modify {table} where name={name}{scope} set QOS= DefaultQOS=-1`");
            case.blame(head.name, finding.fix(fix), Vec::new());
        }
    }
}
