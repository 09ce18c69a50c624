use std::collections::HashMap;

use crate::{Rule, cluster::case::Case};

pub const RULE: Rule = Rule {
    id: "directory-uid-clash",
    summary: "A user from the directory has the uid of a local user",
    effect: "The two would own each other's files, and share the right to use sudo. So the directory's user \
        gets no home and no Slurm account, and after the next `apply` no login.",
    detection: "The controller lists the members of the file's groups. Their uids are compared with those of \
        each node's local people.",
    fix: "Give one of the two another uid, and run `beowright apply`.",
};

pub fn judge(case: &mut Case) {
    let listing =
        case.primary().and_then(|node| node.found.directory.as_ref()?.as_ref().ok()?.listing.as_ref());
    let people = listing.into_iter().flatten().flat_map(|listing| &listing.people);
    let by_uid: HashMap<_, _> = people.map(|person| (person.uid, &person.name)).collect();
    for node in case.nodes.clone() {
        let users = node.inventory().into_iter().flat_map(|inventory| &inventory.users).flatten();
        for user in users.filter(|user| user.local) {
            let Some(other) = by_uid.get(&user.uid).filter(|other| ***other != user.name) else { continue };
            let finding = RULE
                .warning(format!("{other} from the directory has the uid of the local user {}", user.name))
                .seen(format!("both have uid {}", user.uid))
                .fix("give one of them another uid, then run `beowright apply`");
            case.blame(node.name, finding, Vec::new());
        }
    }
}
