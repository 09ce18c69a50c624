//! Gives a container the sysfs of a machine with adapters and GPUs.

use std::process::Command;

use protocol::rdma::Inventory;

use crate::harness::Lab;

/// Where a node keeps its made-up files.
pub const FOLDER: &str = "/var/lib/madeup";

impl Lab {
    /// It lasts over reboots. The node keeps its own interfaces, which gain what IPoIB would show.
    pub fn fit(&self, node: &str, machine: &Inventory) {
        let tree = tempfile::tempdir().unwrap();
        fixtures::write(machine, tree.path());
        let packed = Command::new("sh").args(["-c", "tar cz * | base64"]).current_dir(tree.path()).output();
        let unit = "[Unit]\nBefore=ssh.service\n[Service]\nType=oneshot\nExecStart=/usr/local/bin/madeup\n\
                    [Install]\nRequiredBy=ssh.service";
        self.root(
            node,
            &format!(
                "mkdir -p {FOLDER}; cd {FOLDER}; rm -rf sys proc/driver/*; base64 -d <<END | tar xz\n{}END
                 cat >/usr/local/bin/madeup <<'END'\n{}END
                 chmod +x /usr/local/bin/madeup; echo '{unit}' >/etc/systemd/system/madeup.service
                 systemctl --quiet enable madeup; madeup",
                String::from_utf8(packed.unwrap().stdout).unwrap(),
                include_str!("made_up.sh"),
            ),
        );
    }
}
