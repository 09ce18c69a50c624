//! Managed networks and shares, accounts, limits and a standby: each refusal, with its place.

use crate::{EVERY_KEY, UNMANAGED, assert_faults, edited, replaced};

const NAT: &str = r#"{ node = "store", uplink = "wan0" }"#;
const DHCP: &str = r#""10.0.0.100-10.0.0.199""#;

#[test]
fn interfaces() {
    assert_faults(
        EVERY_KEY,
        &[
            ("\"eno1\"", "§\"lo\"", "loopback interface"),
            ("\"eno1\"", "§\"eno1;reboot\"", "cannot be an interface's name"),
            ("\"eno1\"", "§\"sixteen-letters-\"", "1 to 15"),
            ("{ lan = \"eth7\" }", "§\"eth7\"", "interfaces = { lan = "),
            ("lan = \"eth7\"", "§wan = \"eth7\"", "unknown network `wan`"),
            ("lan = \"eth7\"", "§fast = \"eth7\"", "no address on the network `fast`"),
            ("\"tb0\"", "§\"eno1\"", "`lan` and `fast` are both on the interface `eno1` (see line 18)"),
        ],
    );
}

#[test]
fn network_settings() {
    assert_faults(
        EVERY_KEY,
        &[
            ("\"thunderbolt\"", "§\"thunderblot\"", "did you mean `thunderbolt`?"),
            ("mtu = 9000", "§mode = \"datagram\"", "`mode` is for networks of the kind `ipoib`"),
            ("mtu = 9000", "§version = 2", "`version` is for networks of the kind `roce`"),
            ("9000", "§575", "from 576 to 65520"),
            ("\"192.0.2.53\"", "§\"192.0.2.53, 192.0.2.55\"", "its own quotes"),
            ("\"192.0.2.53\"", "§\"0.0.0.0\"", "cannot be a name server"),
            ("network = \"fast\"", "network = §\"fats\"", "did you mean `fast`?"),
            (
                "network = \"fast\"",
                "network = §'x'\n[networks.x]\nsubnet = '10.2.0.0/24'",
                "no compute node has",
            ),
        ],
    );
}

#[test]
fn gateways() {
    assert_faults(
        EVERY_KEY,
        &[
            (NAT, "§'store'", "{ node = \"NAME\""),
            (NAT, "§true", "a router's address in 10.0.0.0/24"),
            (NAT, "§'10.0.1.1'", "outside 10.0.0.0/24"),
            (NAT, "§'10.0.0.3'", "the address of the node `store`"),
            (NAT, "§{ node = 'store' }", "`uplink` is missing"),
            ("uplink", "§uplnik", "did you mean `uplink`?"),
            ("node = \"store\"", "node = §\"stroe\"", "did you mean `store`?"),
            ("\"wan0\"", "§\"eth7\"", "cannot be the uplink"),
            ("mtu = 9000", "gateway = { node = §'store', uplink = 'w' }", "no address on `fast`"),
        ],
    );
    let (routed, nat) = (replaced(EVERY_KEY, "mtu = 9000", "gateway = '10.1.0.254'"), "gateway = {");
    assert_faults(&routed, &[(nat, "§gateway = {", "two networks have a `gateway` (see line 14)")]);
    let partly_managed = replaced(EVERY_KEY, "interface = \"eno1\"", "");
    assert_faults(&partly_managed, &[("node = \"store\"", "node = §'head1'", "no interface on `lan`")]);
}

#[test]
fn dhcp() {
    assert_faults(
        EVERY_KEY,
        &[
            (DHCP, "§'10.0.0.100'", "not a range"),
            (DHCP, "§'10.0.0.100-199'", "FIRST-LAST"),
            (DHCP, "§'10.0.0.100-10.0.1.9'", "outside 10.0.0.0/24"),
            (DHCP, "§'10.0.0.100-10.0.0.255'", "broadcast"),
            (DHCP, "§'10.0.0.199-10.0.0.100'", "backwards"),
            (DHCP, "§'10.0.0.12-10.0.0.99'", "holds 10.0.0.12, the address of `n2`"),
        ],
    );
    let routed = replaced(EVERY_KEY, NAT, "'10.0.0.254'");
    assert_faults(&routed, &[(DHCP, "§'10.0.0.100-10.0.0.254'", "the address of the gateway")]);
}

#[test]
fn shares() {
    let (data, state) = ("\"/srv/data\"", "[shares.state]");
    let guests = "\"192.0.2.0/24\"";
    let more = |keys: &str| format!("[shares.more]\n{keys}\n{state}");
    let same_volume = "path = '/x'\nserver = 'store'\nlvm = §{ group = 'vg0', size = '1G', volume = 'big' }";
    assert_faults(
        EVERY_KEY,
        &[
            ("server = \"store\"", "server = §'nas'", "unknown node `nas`"),
            ("\"zoe\"", "§\"2001\"", "read as a uid"),
            ("\"staff\"", "§\"a b\"", "cannot be a group's name"),
            ("\"2775\"", "§2775", "needs quotes"),
            ("\"2775\"", "§\"778\"", "not a mode"),
            ("\"2775\"", "§\"+775\"", "not a mode"),
            ("\"2775\"", "§\"75\"", "not a mode"),
            (guests, "§'*'", "not an IPv4 address, range or subnet"),
            (guests, "§'laptop'", "not an IPv4 address, range or subnet"),
            (guests, "§''", "not an IPv4 address, range or subnet"),
            (guests, "§'10.0.0.5(no_root_squash)'", "not an IPv4 address, range or subnet"),
            (guests, "§'0.0.0.0/0'", "would open the share to strangers"),
            (guests, "§'10.0.0.1-110.0.0.9'", "would open the share to strangers"),
            (guests, "§'10.0.0.9-10.0.0.1'", "runs backwards"),
            (guests, "§'10.0.0.9/24'", "has host bits set"),
            (data, "§'/usr'", "system folder"),
            (data, "§'/usr/lib/'", "system folder"),
            (data, "§'/etc/site'", "system folder"),
            (data, "§'/srv/dätä'", "cannot hold 'ä'"),
            (data, "§'/srv/state/data'", "`data` lies inside the share `state`"),
            (state, &more("path = §'/srv/data/x'"), "`more` lies inside the share `data`"),
            (state, &more("path = §'/srv/data/'"), "two shares have the path"),
            (state, &more("path = '/x'\nhomes = §true"), "two shares hold the homes"),
            (state, &more(same_volume), "two shares use the volume vg0/big"),
            ("{ group = \"vg0\", ", "§{ ", "`group` is missing"),
            ("\"vg0\"", "§\"-vg\"", "cannot be a volume group's name"),
            ("\"1.5T\"", "§\"100%FREE\"", "a number and one of the units"),
            ("\"1.5T\"", "§\"1M\"", "check the unit"),
            ("\"big\"", "§\"a/b\"", "cannot be a logical volume's name"),
            ("\"big\"", "§\"snapshots\"", "LVM reserves `snapshot`"),
            ("\"big\"", "§\"a_tmeta\"", "LVM reserves `_tmeta`"),
        ],
    );
}

#[test]
fn groups_and_accounts() {
    assert_faults(
        EVERY_KEY,
        &[
            ("\"video\"", "§\"video,audio\"", "cannot be a group's name"),
            ("\"video\"", "§\"44\"", "not its number"),
            ("\"Vision\"", "§\"Root\"", "reserves the account `root`"),
            ("\"Vision\"", "§\"a=b\"", "cannot be an account's name"),
            ("shares = 3", "shares = §0", "cannot be 0"),
            ("shares = 3", "[slurm.accounts.§Physics]", "`physics` is given twice"),
        ],
    );
}

#[test]
fn limits() {
    let exclusive = "sharing = \"exclusive\"";
    assert_faults(
        EVERY_KEY,
        &[
            ("\"cores\"", "§\"core\"", "did you mean `cores`?"),
            ("\"jobs\"", "§true", "open, jobs"),
            ("\"2h\"", "§\"2d\"", "`default_time` is above `max_time` (see line 96)"),
            ("\"2h\"", "§\"infinite\"", "`default_time` is above `max_time`"),
            ("\"2h\"", "§120", "needs a unit"),
            ("cpus_per_gpu = 2", "cpus_per_gpu = §0", "from 1 to 65533"),
            (
                exclusive,
                "sharing = 'exclusive'\nmax_cpus_per_node = §4",
                "contradicts sharing = \"exclusive\"",
            ),
            (exclusive, "per_user = §{}", "sets no limit"),
            ("running_jobs = 1", "running_jobs = §0", "cannot be 0"),
        ],
    );
    assert_faults(UNMANAGED, &[("default = true", "§per_user = { cpus = 1 }", "set accounting = true")]);
}

#[test]
fn a_standby_needs_a_state_folder_that_outlives_both() {
    let folder = "\"/srv/state/slurm\"";
    assert_faults(
        EVERY_KEY,
        &[
            (folder, "§'/srv/state2'", "lies in no share"),
            (
                "roles = \"login\"",
                "roles = §'controller'",
                "`store` would be a third controller (see line 28)",
            ),
        ],
    );
    for server in ["head1", "head2"] {
        let text = replaced(EVERY_KEY, "server = \"store\"", &format!("server = '{server}'"));
        assert_faults(&text, &[(folder, "§'/srv/data/q'", &format!("the controller `{server}` serves"))]);
    }
    let without = replaced(EVERY_KEY, "state_dir =", "#");
    assert_faults(&without, &[("\"controller\"", "§'controller'", "`head2` needs `state_dir`")]);
}

#[test]
fn an_option_that_contradicts_a_key_names_both() {
    let (global, partition, node) = ("MaxJobCount = 500", "PriorityTier = 2", "Weight = 10");
    for (old, option, value, key) in [
        (global, "SelectType", "select/linear", "`sharing` (see line 79)"),
        (global, "ProctrackType", "proctrack/pgid", "`node_access`"),
        (global, "AccountingStorageType", "accounting_storage/none", "`accounting`"),
        (global, "AccountingStorageHost", "head2", "`accounting`"),
        (global, "AccountingStoragePort", "7031", "`accounting`"),
        (global, "SlurmctldHost", "head2,head1", "the role `controller`"),
        (global, "BackupController", "store", "the role `controller`"),
        (global, "BackupAddr", "10.0.0.3", "the role `controller`"),
        (partition, "OverSubscribe", "EXCLUSIVE", "`sharing`"),
        (partition, "Shared", "FORCE:2", "`sharing`"),
        (partition, "DefaultTime", "60", "`default_time`"),
        (partition, "DefCpuPerGPU", "3", "`cpus_per_gpu`"),
        (partition, "DefMemPerGPU", "100", "`memory_per_cpu`"),
        (partition, "MaxCPUsPerNode", "3", "`max_cpus_per_node`"),
        (partition, "QOS", "low", "`per_user`"),
        (node, "Gres", "gpu:a100:2", "`gpus`"),
        (node, "Gres", "gpu:a100:2,gpu:v100:2,mps:100", "`gpus`"),
    ] {
        let (new, words) =
            (format!("§{option} = '{value}'"), format!("`{option}={value}` contradicts {key}"));
        assert_faults(EVERY_KEY, &[(old, &new, &words)]);
    }
    let last = "default = true";
    assert_faults(
        UNMANAGED,
        &[
            (partition, "§DefaultTime = '2-0'", "`DefaultTime` is above `max_time`"),
            (last, "default_time = §'2h'\noptions.MaxTime = 60", "`default_time` is above `MaxTime`"),
            (last, "sharing = 'exclusive'\noptions.§OverSubscribe = 'NO'", "contradicts `sharing`"),
            (last, "sharing = 'exclusive'\noptions.§MaxCPUsPerNode = 2", "contradicts `sharing`"),
            (last, "max_cpus_per_node = 2\noptions.§Shared = 'EXCLUSIVE'", "contradicts `max_cpus_per_node`"),
        ],
    );
    let shared = edited(last, "sharing = 'cores'");
    assert_faults(&shared, &[("DisableRootJobs = true", "§SelectType = 'linear'", "contradicts `sharing`")]);
}
