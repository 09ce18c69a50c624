use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
    net::Ipv4Addr,
    sync::Arc,
};

use nodeset::{BadName, NodeName};

use super::{
    adapters, hardware, interfaces,
    networks::{self, Networks},
    scheduler,
};
use crate::{
    Node, Roles, SlurmDefaults,
    fault::{Fault, Faults, Span, gather},
    field::{Field, Table, Text},
    groups::Groups,
    ranges::{Budget, Member},
    values::Word,
};

const MAX_ADDRESSES: usize = 1_000_000;
const HOST: Word = Word { what: "an SSH host", punctuation: "-_.", max_length: 253 };

pub struct Nodes {
    pub all: Vec<Node>,
    pub controller: usize,
    /// Where the controller got its role.
    pub controller_span: Span,
    /// The second controller, and where it got its role.
    pub standby: Option<(usize, Span)>,
    pub groups: Groups,
    budget: RefCell<Budget>,
}

impl Nodes {
    pub fn find(&self, name: &Text) -> Result<usize, Fault> {
        self.groups.node(name)
    }

    /// The table's `nodes` key, as `Scoped` holds it: `None` without the key, and never empty.
    pub fn chosen(&self, table: &Table) -> Result<Option<HashSet<usize>>, Fault> {
        table.optional("nodes", |field| self.set(field))
    }

    /// The indexes in `all` that a key such as `nodes = "@compute!gpu03"` names, in written order. Never empty.
    pub fn set<C: FromIterator<usize>>(&self, field: &Field) -> Result<C, Fault> {
        self.set_of(&field.texts()?, &field.span())
    }

    pub fn set_of<C: FromIterator<usize>>(&self, texts: &[Text], whole: &Span) -> Result<C, Fault> {
        Ok(self.groups.resolve(texts, whole, &mut self.budget.borrow_mut())?.into_iter().collect())
    }
}

pub fn read(root: &Table, networks: &Networks) -> Result<Nodes, Faults> {
    let groups = root.optional("nodes", Field::tables)?.unwrap_or_default();
    let Some(first_group) = groups.first() else {
        let help = "add a [[nodes]] table with `names` and `addresses`";
        return Err(Fault::new(&root.span, "the file has no nodes", help).into());
    };
    let mut reader = Reader {
        networks,
        defaults: scheduler::defaults(root)?,
        name_budget: Budget::new("nodes", nodeset::MAX_NAMES),
        address_budget: Budget::new("addresses", MAX_ADDRESSES),
        names: HashMap::new(),
        addresses: HashMap::new(),
        ssh_hosts: HashMap::new(),
        nodes: Vec::new(),
        controllers: Vec::new(),
    };
    let blocks = gather(groups.iter().map(|group| {
        let before = reader.nodes.len();
        reader.add_group(group).map(|()| (group, reader.nodes.len() - before))
    }))?;

    let lacks = |role: &str| {
        let help = r#"add it to a group's `roles`; one node can be ["controller", "compute"]"#;
        Fault::new(&first_group.span, format!("no node has the role `{role}`"), help)
    };
    let mut controllers = reader.controllers.into_iter();
    let (controller, controller_span) = controllers.next().ok_or_else(|| lacks("controller"))?;
    if !reader.nodes.iter().any(|node| node.roles.compute) {
        return Err(lacks("compute").into());
    }
    let groups = super::groups::read(root, &reader.nodes, &blocks)?;
    let budget = RefCell::new(Groups::budget());
    Ok(Nodes { all: reader.nodes, controller, controller_span, standby: controllers.next(), groups, budget })
}

/// What the groups so far have taken, and where.
struct Reader<'a> {
    networks: &'a Networks,
    defaults: SlurmDefaults,
    name_budget: Budget,
    address_budget: Budget,
    /// In lower case, since the resolver ignores case.
    names: HashMap<String, Span>,
    addresses: HashMap<Ipv4Addr, Span>,
    ssh_hosts: HashMap<String, Span>,
    nodes: Vec<Node>,
    controllers: Vec<(usize, Span)>,
}

/// A group's addresses, each list as long as its names.
struct Addresses {
    main: Vec<Ipv4Addr>,
    others: Vec<(usize, Vec<Ipv4Addr>)>,
}

impl Reader<'_> {
    fn add_group(&mut self, group: &Table) -> Result<(), Faults> {
        let names = self.name_budget.expand(&group.require("names", "\"node[1-4]\"")?)?;
        let mut faults = Faults::default();
        let checked_names =
            faults.keep(names.iter().map(|name| self.name(name)).collect::<Result<Vec<_>, _>>());
        let roles = faults.keep(self.roles(group, &names));
        let addresses = faults.keep(self.addresses(group, &names));
        let interfaces = addresses.as_ref().and_then(|addresses| {
            let others = addresses.others.iter().map(|(network, _)| *network);
            let joined: Vec<_> = others.chain([self.networks.main]).collect();
            faults.keep(interfaces::read(group, self.networks, &joined))
        });
        let hosts = faults.keep(group.optional("ssh_host", |field| self.ssh_hosts(field, &names)));
        let hardware = faults.keep(hardware::read(group, self.defaults));
        let link = faults.keep(adapters::link(group)).zip(faults.keep(adapters::read(group)));
        let packages = faults.keep(super::packages::read(group)).map(Arc::<[_]>::from);
        let (
            Some(packages),
            Some(names),
            Some(roles),
            Some(addresses),
            Some(interfaces),
            Some(hosts),
            Some(declared),
            Some((link, adapters)),
        ) = (packages, checked_names, roles, addresses, interfaces, hosts, hardware, link)
        else {
            return Err(faults);
        };
        let interfaces: Arc<[_]> = interfaces.into();
        let mut hosts = hosts.into_iter().flatten();
        self.nodes.extend(names.into_iter().enumerate().map(|(at, name)| Node {
            name,
            roles,
            address: addresses.main[at],
            other_addresses: addresses.others.iter().map(|(network, all)| (*network, all[at])).collect(),
            interfaces: Arc::clone(&interfaces),
            ssh_host: hosts.next(),
            packages: Arc::clone(&packages),
            link,
            adapters: Arc::clone(&adapters),
            hardware: declared.hardware,
            gpus: declared.gpus.clone(),
            options: Arc::clone(&declared.options),
            gres: declared.gres.clone(),
        }));
        Ok(())
    }

    fn name(&mut self, member: &Member) -> Result<NodeName, Fault> {
        let text = member.text();
        let name: NodeName = member.value.parse().map_err(|BadName { reason, .. }| {
            let message = format!("{} cannot be a node name: {reason}", text.quoted());
            text.malformed(
                message,
                "write short host names, with commas between them, as in \"head,gpu[01-04]\"",
            )
        })?;
        if let Some(first) = self.names.insert(member.value.to_ascii_lowercase(), member.span.clone()) {
            let help = "list each node once, with all its roles; upper and lower case are the same name";
            let message = format!("duplicate node name `{name}`");
            return Err(Fault::new(&member.span, message, help).against(&first));
        }
        Ok(name)
    }

    fn roles(&mut self, group: &Table, names: &[Member]) -> Result<Roles, Fault> {
        let Some(field) = group.get("roles") else {
            return Ok(Roles {
                controller: false,
                compute: true,
                login: false,
                subnet_manager: false,
                monitor: false,
            });
        };
        let written = field.texts()?;
        if written.is_empty() {
            return Err(Fault::new(
                &field.span(),
                "`roles` is empty",
                "remove it to make these compute nodes",
            ));
        }
        let role = |name: &str| written.iter().find(|role| role.value == name);
        if let Some(Text { span, .. }) = role("controller") {
            self.add_controllers(span, names)?;
        }
        let has = |name| role(name).is_some();
        Ok(Roles {
            controller: has("controller"),
            compute: has("compute"),
            login: has("login"),
            subnet_manager: has("subnet-manager"),
            monitor: has("monitor"),
        })
    }

    fn add_controllers(&mut self, span: &Span, names: &[Member]) -> Result<(), Fault> {
        for (index, name) in (self.nodes.len()..).zip(names) {
            if let [_, (_, standby)] = &self.controllers[..] {
                let message = format!("{} would be a third controller", name.text().quoted());
                let help =
                    "give that role to at most two nodes: the first is the primary, the second its standby";
                let other = Some(standby.clone()).filter(|standby| standby != span);
                return Err(Fault { other, ..Fault::new(span, message, help) });
            }
            self.controllers.push((index, span.clone()));
        }
        Ok(())
    }

    fn addresses(&mut self, group: &Table, names: &[Member]) -> Result<Addresses, Fault> {
        let main_network = &self.networks.all[self.networks.main];
        let example = || {
            let first = main_network.subnet.hosts().next().unwrap_or(main_network.subnet.addr());
            format!("write addresses = {{ {} = \"{first}\" }}, with one address per name", main_network.name)
        };
        let fields = group.fields_of("addresses").map_err(|fault| Fault { help: example(), ..fault })?;
        let (mut main, mut others) = (None, Vec::new());
        for field in fields {
            let network = networks::find(&self.networks.all, &field.key)?;
            let members = self.paired(&field, names, "address", "addresses")?;
            let all = members.iter().map(|member| self.address(member, network)).collect::<Result<_, _>>()?;
            if network == self.networks.main {
                main = Some(all);
            } else {
                others.push((network, all));
            }
        }
        let main = main.ok_or_else(|| {
            let span = group.get("addresses").map_or_else(|| group.span.clone(), |field| field.span());
            let node = names[0].text().quoted();
            Fault::new(
                &span,
                format!("{node} has no address on the network `{}`", main_network.name),
                example(),
            )
        })?;
        Ok(Addresses { main, others })
    }

    fn address(&mut self, member: &Member, network: usize) -> Result<Ipv4Addr, Fault> {
        let address = networks::address(&member.text(), &self.networks.all[network])?;
        if let Some(first) = self.addresses.insert(address, member.span.clone()) {
            let message = format!("duplicate address {address}");
            return Err(Fault::new(&member.span, message, "give each node its own address").against(&first));
        }
        Ok(address)
    }

    fn ssh_hosts(&mut self, field: &Field, names: &[Member]) -> Result<Vec<String>, Fault> {
        let members = self.paired(field, names, "SSH host", "SSH hosts")?;
        members.iter().map(|member| self.ssh_host(&member.text())).collect()
    }

    fn ssh_host(&mut self, host: &Text) -> Result<String, Fault> {
        if host.value.parse::<std::net::Ipv6Addr>().is_err() {
            if host.value.contains(['@', ':']) {
                let help = "put the user in `user` under [ssh], and a port in the file that `config` names";
                return Err(host.malformed(format!("{} is more than a host name", host.quoted()), help));
            }
            HOST.check(host)?;
        }
        if let Some(first) = self.ssh_hosts.insert(host.value.to_ascii_lowercase(), host.span.clone()) {
            let help = "give each node its own; to go through one node, name it as `jump` under [ssh]";
            let message = format!("duplicate SSH host {}", host.quoted());
            return Err(Fault::new(&host.span, message, help).against(&first));
        }
        Ok(host.value.to_owned())
    }

    /// A range with exactly one member per name.
    fn paired(
        &mut self,
        field: &Field,
        names: &[Member],
        one: &str,
        many: &str,
    ) -> Result<Vec<Member>, Fault> {
        let members = self.address_budget.expand(field)?;
        if members.len() == names.len() {
            return Ok(members);
        }
        let counted = |count, one, many| format!("{count} {}", if count == 1 { one } else { many });
        let message =
            format!("{} for {}", counted(members.len(), one, many), counted(names.len(), "name", "names"));
        let help = "make both ranges the same length; they pair up in written order";
        Err(Fault::new(&field.span(), message, help).against(&names[0].span))
    }
}
