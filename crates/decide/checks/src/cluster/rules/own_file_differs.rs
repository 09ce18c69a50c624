use protocol::{ResourceId, own::Difference};

use crate::{
    Rule,
    cluster::case::{Case, Effect, Trouble},
};

pub const RULE: Rule = Rule {
    id: "own-file-differs",
    summary: "A file of `[files]` or a script of `[slurm.scripts]` is not as the cluster file has it",
    effect: "Whatever reads it behaves differently on that node.",
    detection: "Each file's hash, owner and mode are compared with its source. The content is never shown.",
    fix: "`apply` writes it again. To keep an edit, first copy it to the source.",
};

pub fn judge(case: &mut Case) {
    for (node, own) in &case.evidence.own {
        if own.has_unread_sources {
            case.skip(&RULE, node, "a source cannot be read on this machine; `beowright plan` names it");
        }
        let differences = match &own.differences {
            Ok(differences) => differences,
            Err(why) => {
                case.skip(&RULE, node, why);
                continue;
            }
        };
        for (id, difference) in differences {
            let (ResourceId::File(path) | ResourceId::Folder(path)) = id else { continue };
            let seen = match difference {
                Difference::Missing => format!("{path} is missing"),
                Difference::Permissions(found, wanted) => {
                    format!("{path} has {found}, and should have {wanted}")
                }
                Difference::Unknown(why) => format!("{path} cannot be compared: {why}"),
                Difference::Content | Difference::Stopped(_) | Difference::NotAtBoot => {
                    format!("{path} has other content")
                }
            };
            if !case.fold(node, Trouble::Absence, &seen) {
                let finding = RULE.warning("its own files are not as the cluster file has them").seen(seen);
                case.blame(node, finding.fix("run `beowright apply`"), vec![Effect::mention(path)]);
            }
        }
    }
}
