use protocol::evidence::ShareWrite;

use crate::{Rule, cluster::case::Case};

pub const RULE: Rule = Rule {
    id: "share-root-squashed",
    summary: "Root cannot write in a share, though users can",
    effect: "Root gets \"Permission denied\" there, because the export maps it to nobody. That is \
        NFS's default and no fault, so this is only a note. A share that `apply` exports is \
        meant to be so, and gets none.",
    detection: "A file is written as root and, if that fails, as the folder's owner or a user.",
    fix: "Do root's writes on the file server.",
};

pub fn judge(case: &mut Case) {
    for node in case.nodes.clone() {
        for share in node.expected.shares.iter().filter(|share| share.server.is_none()) {
            if let Some(ShareWrite::Squashed(how)) =
                node.found.share(&share.path).and_then(|state| state.write.as_ref())
            {
                let finding = RULE.info(format!("root is nobody in the share {}", share.path)).seen(how);
                case.blame(node.name, finding.fix("do root's writes on the file server"), Vec::new());
            }
        }
    }
}
