use crate::{UNMANAGED, assert_faults, edited, parse};

#[test]
fn keys_and_types() {
    assert_faults(
        UNMANAGED,
        &[
            ("subnet", "§subnte", "did you mean `subnet`?"),
            ("[ssh]", "[§shh]", "did you mean `ssh`?"),
            ("cores_per_socket", "§cores", "did you mean `cores_per_socket`?"),
            ("uid", "§shell", "use one of: uid"),
            ("jump", "§packages", "belongs in the top level"),
            ("state_dir", "§SlurmctldPort", "goes under `options`"),
            ("\"login\"", "§\"logon\"", "did you mean `login`?"),
            ("[ssh]", "[§alert]\n[ssh]", "did you mean `alerts`?"),
            ("uid", "§gruops = []\nuid", "did you mean `groups`?"),
            ("2001", "§\"2001\"", "must be an integer, not a string"),
            ("default = true", "default = §\"yes\"", "true or false"),
            ("\"all-keys\"", "§7", "takes a string"),
            ("[shares.home]\npath = ", "[shares]\npath = §", "[shares.NAME]"),
            ("[shares.home]\npath = \"/home/\"", "§[shares.home]", "`path` is missing"),
            ("[[nodes]]\nnames = [", "[§nodes]\nnames = [", "[[nodes]], in double brackets"),
            ("[ssh]", "```toml§\n[ssh]", "Markdown"),
            ("uid = 2001", "uid = 2001\n§uid = 2002", "duplicate key"),
        ],
    );
    let error = parse("name = 'x'\n[nodes]\nnames = 'a'").unwrap_err();
    assert_eq!((error.line(), error.column()), (Some(2), Some(1)));
    assert!(error.help().contains("[[nodes]]"));
}

#[test]
fn a_hint_names_no_table_where_the_key_means_something_else() {
    let help = |more: &str| parse(&format!("{}\n{more}", crate::MINIMAL)).unwrap_err().help().to_owned();
    let qos = help("[slurm.qos.low]\npriority = 1");
    assert!(qos.contains("`per_user`") && !qos.contains("infiniband"), "{qos}");
    let shares = help("[users.dan]\nshares = 5");
    assert!(
        shares.starts_with("`shares` is a key of [slurm.accounts.NAME]; here, use one of: uid"),
        "{shares}"
    );
    assert!(help("[alerts]\nuser = 'dan'").contains("; here, use one of"));
    assert!(help("[slurm]\nmax_time = '1d'").contains("belongs in [slurm.partitions.NAME]"));
    assert!(help("[qos.low]\nservice_level = 1").contains("belongs in [infiniband]"));
    assert!(help("[qos.low]").starts_with("use one of"));
}

#[test]
fn pasted_characters() {
    assert_faults(
        UNMANAGED,
        &[
            ("\"admin\"", "§“admin”", "curly quote"),
            ("\"admin\"", "\"admin§”", "curly quote"),
            ("user =", "user§\u{3000}=", "full-width space"),
            ("user =", "user §＝", "type a plain = instead"),
            ("user = ", "user =§\u{a0}", "no-break space"),
            ("08-09", "08§–09", "en dash"),
            ("big, n08", "big,§\u{a0}n08", "no-break space"),
            ("16G", "§１6G", "full-width"),
            ("all-keys", "all§\u{200b}-keys", "invisible"),
        ],
    );
}

#[test]
fn unsafe_text() {
    assert_faults(
        UNMANAGED,
        &[
            ("\"all-keys\"", "§\"a\\nb\"", "holds a newline"),
            ("\"all-keys\"", "§\"a;b\"", "cannot be a cluster's name"),
            ("\"big\"", "§\"$(id)\"", "cannot be a node name"),
            ("\"big\"", "§\"big\\u001b[2J\"", "control character"),
            ("\"admin\"", "§\"-oProxyCommand\"", "cannot be an SSH user"),
            ("\"ssh/config\"", "§\"`id`\"", "shell syntax"),
            ("\"head.example.org\"", "§\"-F\"", "cannot be an SSH host"),
            ("\"head.example.org\"", "§\"me@head\"", "`user` under [ssh]"),
            ("\"g++\"", "§\"--purge\"", "not a package name"),
            ("\"g++\"", "§\"sudo-\"", "removal"),
            ("\"g++\"", "§\"lib.+\"", "pattern"),
            ("\"g++\"", "§\"gcc=12\"", "without a version"),
            ("\"/home/\"", "§\"home\"", "is relative"),
            ("\"/home/\"", "§\"/srv/../etc\"", "holds `..`"),
            ("\"/home/\"", "§\"/srv/a b\"", "holds ' '"),
            ("\"/var/spool/state\"", "§\"//\"", "root folder"),
            ("users.adam", "users.§\"a\\nb\"", "`a\\nb` cannot be a user's name"),
            ("partitions.long", "partitions.§\"a b\"", "cannot be a partition's name"),
            ("= true", "= §'a\"b'", "may not hold \""),
            ("= true", "= §'a\\'", "may not hold \\"),
        ],
    );
}

#[test]
fn networks_and_nodes() {
    assert_faults(
        UNMANAGED,
        &[
            ("\"10.0.0.0/24\"", "§\"10.0.0.1/24\"", "did you mean `10.0.0.0/24`?"),
            ("\"10.0.0.0/24\"", "§\"10.0.0.0/8\"", "overlaps 10.1.0.0/24 (see line 12)"),
            ("\"10.0.0.0/24\"", "§\"fd00::/64\"", "not an IPv4 subnet"),
            ("network = \"lan\"", "network = §\"lna\"", "did you mean `lan`?"),
            ("{ lan", "{ §wan", "unknown network"),
            (
                "{ lan = \"10.0.0.1\"",
                "§{ storage = \"10.1.0.1\"",
                "`head` has no address on the network `lan`",
            ),
            ("{ lan = \"10.0.0.1\" }", "§\"10.0.0.1\"", "addresses = { lan = "),
            ("\"10.0.0.20\"", "§\"10.0.0.1\"", "duplicate address 10.0.0.1 (see line 21)"),
            ("\"10.0.0.20\"", "§\"10.0.1.20\"", "outside 10.0.0.0/24"),
            ("\"10.0.0.20\"", "§\"10.0.0.0\"", "network address"),
            ("\"10.0.0.20\"", "§\"10.0.0.255\"", "broadcast"),
            ("\"10.0.0.20\"", "§\"127.0.0.1\"", "loopback"),
            ("\"10.0.0.20\"", "§\"10.0.0.020\"", "leading zeros"),
            ("\"10.1.0.[8-10]\"", "§\"10.1.0.[8-9]\"", "2 addresses for 3 names"),
            ("hardware", "ssh_host = §\"h\"\nhardware", "1 SSH host for 3 names"),
            ("\"big\"", "§\"HEAD\"", "duplicate node name `HEAD` (see line 18)"),
            ("08-09", "§09-08", "backwards"),
            ("n[08-09]", "§n[1-1000000000]", "more than 100000"),
            ("\"big\"", "\"a[1-60000]\", §\"b[1-60000]\"", "more than 100000 nodes"),
            (
                "[[nodes]]\nnames = \"head\"\nroles = [\"controller\", ",
                "§[[nodes]]\nnames = \"head\"\nroles = [",
                "role `controller`",
            ),
            ("hardware", "roles = §\"controller\"\nhardware", "`n09` would be a third controller"),
            ("[\"controller\", \"login\"]", "§[]", "is empty"),
            ("jump = \"head\"", "jump = §\"haed\"", "did you mean `head`?"),
            ("sockets = 2", "sockets = §0", "from 1 to 64"),
            ("\"16G\"", "§16384", "needs a unit"),
            ("\"16G\"", "§\"16M\"", "check the unit"),
        ],
    );
    let report = |old, new| parse(&edited(old, new)).unwrap_err().to_string();
    assert!(
        report("hardware", "roles = 'login'\nhardware").contains(":17:1: no node has the role `compute`")
    );
    assert!(report("network = \"lan\"", "").contains(":14:11: with several networks"));
}

#[test]
fn users_and_partitions() {
    assert_faults(
        UNMANAGED,
        &[
            ("users.adam", "users.§munge", "system account"),
            ("2001", "§0", "cannot be 0"),
            ("2001", "§65534", "reserved"),
            ("adam]", "adam]\nuid = §2001", "two users have uid 2001 (see line 33)"),
            ("\"big, n08\"", "§\"bgi\"", "did you mean `big`?"),
            ("\"big, n08\"", "§\"head\"", "not a compute node"),
            ("\"big, n08\"", "§\"big,big\"", "listed twice"),
            ("default = true", "default = true\n[slurm.partitions.more]\ndefault = §true", "two partitions"),
            ("\"1d12h\"", "§\"soon\"", "not a time limit"),
            ("\"1d12h\"", "§\"99999d\"", "not a time limit"),
            ("\"1d12h\"", "§90", "needs a unit"),
            ("\"1.5G\"", "§\"16G\"", "the largest has 15217M"),
        ],
    );
}

#[test]
fn slurm_options() {
    let global = "DisableRootJobs = true";
    assert_faults(
        UNMANAGED,
        &[
            (global, "§DisableRotJobs = true", "did you mean `DisableRootJobs`?"),
            (global, "§SchedulerParameters = 'x'", "given twice (see line 41)"),
            (global, "§ClusterName = 'x'", "`ClusterName=x` contradicts `name` (see line 2)"),
            (global, "§SlurmctldHost = 'big'", "contradicts the role `controller`"),
            (global, "§BackupController = 'big'", "contradicts the role `controller`"),
            (global, "§StateSaveLocation = '/x'", "contradicts `state_dir` (see line 38)"),
            (global, "§NodeName = 'x'", "[[nodes]]"),
            (global, "§include = '/x'", "`Include` cannot"),
            (global, "§SlurmUser = 'root'", "the user `slurm`"),
            (global, "§AuthType = 'auth/none'", "munge"),
            (global, "§MaxTime = 5", "belongs in the `options` of a partition"),
            ("PriorityTier = 2", "§Nodes = 'big'", "contradicts `nodes`"),
            ("PriorityTier = 2", "§MaxTime = 5", "contradicts `max_time`"),
            ("PriorityTier = 2", "§DefMemPerCPU = 5", "contradicts `memory_per_cpu`"),
            ("PriorityTier = 2", "§DefMemPerNode = 5", "contradicts `memory_per_cpu`"),
            ("default = true", "default = true\noptions.§Default = false", "contradicts `default`"),
            ("CPUs = 8", "§Sockets = 2", "use `hardware`"),
            ("CPUs = 8", "§NodeAddr = 'x'", "use `addresses`"),
            ("CPUs = 8", "§CPUs = 17", "16 hardware threads"),
            ("CPUs = 8", "§RealMemory = 16385", "16384 MiB"),
        ],
    );
}

#[test]
fn independent_faults_come_together_up_to_a_cap() {
    let text = edited("2001", "0").replace("/home/", "home").replace("1d12h", "x");
    let lines: Vec<_> =
        parse(&text).unwrap_err().problems().iter().filter_map(|problem| problem.line()).collect();
    assert_eq!(lines, [30, 33, 46]);
    let many: String = (0..500).map(|n| format!("key{n} = 1\n")).collect();
    assert_eq!(parse(&many).unwrap_err().problems().len(), 20);
}

#[test]
fn a_report_marks_both_places() {
    let report = parse(&edited("\"big\"", "\"head\"")).unwrap_err().to_string();
    let wanted = r#"/site/cluster.toml:24:22: duplicate node name `head` (see line 18)
   |
24 | names = ["n[08-09]", "head"]
   |                      ^^^^^^
   |
18 | names = "head"
   |         ------
   |
   = help: list each node once, with all its roles; upper and lower case are the same name"#;
    assert_eq!(report, wanted);
}

#[test]
fn huge_and_deep_input_gets_a_short_report() {
    let long = "x".repeat(100_000);
    let dotted = format!("{{ {}a = ", "a.".repeat(70));
    for text in [
        format!("{long} = 1"),
        edited("all-keys", &long),
        format!("name = {}", "[".repeat(100_000)),
        format!("name = {}", "{a=".repeat(100_000)),
        format!("{}a = 1", "a.".repeat(100_000)),
        format!("name = {}1{}", dotted.repeat(70), "}".repeat(70)),
    ] {
        assert!(parse(&text).unwrap_err().to_string().len() < 1000);
    }
}

#[test]
fn partitions_together_are_bounded() {
    let mut text = "name = 'x'\nnetworks.lan.subnet = '10.0.0.0/8'\nnodes = [
        { names = 'head', roles = 'controller', addresses.lan = '10.1.0.1' },
        { names = 'n[1-10000]', addresses.lan = '10.0.[1-100].[1-100]' }]\n"
        .to_owned();
    text.extend((0..1000).map(|n| format!("[slurm.partitions.p{n}]\n")));
    assert!(parse(&text).unwrap_err().message().contains("over all partitions"));
}
