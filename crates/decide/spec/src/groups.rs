//! What `@name` stands for, and the nodes of a set such as `@compute!gpu03`.

use std::collections::{BTreeMap, HashMap};

use nodeset::{Combination, NodeName, Operand, Term};

use crate::{
    Cluster, Node,
    fault::{Fault, Span, quoted},
    field::Text,
    ranges::Budget,
    suggest::{did_you_mean, nearest},
};

/// Over all sets of one file, or of one command line.
const MAX_NAMED_NODES: usize = 10_000_000;
const SYNTAX_HELP: &str = "node sets look like gpu[01-04],head and @compute!gpu03";
const LONGEST_LIST: usize = 200;
const GROUPS_LISTED: usize = 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum GroupKind {
    Role,
    Group,
    Partition,
}

impl GroupKind {
    const ALL: [Self; 3] = [Self::Role, Self::Group, Self::Partition];

    fn word(self) -> &'static str {
        match self {
            Self::Role => "role",
            Self::Group => "group",
            Self::Partition => "partition",
        }
    }

    /// Takes `partition:gpu` apart.
    pub fn split(written: &str) -> (Option<Self>, &str) {
        let prefixed = |kind: Self| Some((Some(kind), written.strip_prefix(kind.word())?.strip_prefix(':')?));
        Self::ALL.into_iter().find_map(prefixed).unwrap_or((None, written))
    }
}

/// The names of a cluster's nodes and of its groups. Members are indexes in `Cluster::nodes`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Groups {
    names: Vec<NodeName>,
    positions: HashMap<NodeName, usize>,
    members: BTreeMap<String, BTreeMap<GroupKind, Vec<usize>>>,
}

impl Groups {
    pub(crate) fn new(nodes: &[Node]) -> Self {
        let names: Vec<_> = nodes.iter().map(|node| node.name.clone()).collect();
        Self { positions: names.iter().cloned().zip(0..).collect(), names, members: BTreeMap::new() }
    }

    pub(crate) fn budget() -> Budget {
        Budget::new("nodes over all its node sets", MAX_NAMED_NODES)
    }

    pub(crate) fn add(&mut self, kind: GroupKind, name: &str, members: impl IntoIterator<Item = usize>) {
        self.members.entry(name.to_owned()).or_default().entry(kind).or_default().extend(members);
    }

    /// A name that several kinds have is in here only with the kind before it, as in `partition:gpu`, unless all mean
    /// the same nodes.
    pub(crate) fn by_name(&self) -> BTreeMap<String, &[usize]> {
        let mut all = BTreeMap::new();
        for (name, kinds) in &self.members {
            let first = kinds.values().next().map_or(&[][..], Vec::as_slice);
            if kinds.values().all(|members| sorted(members) == sorted(first)) {
                all.insert(name.clone(), first);
            } else {
                all.extend(
                    kinds
                        .iter()
                        .map(|(kind, members)| (format!("{}:{name}", kind.word()), members.as_slice())),
                );
            }
        }
        all
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.members.contains_key(name)
    }

    pub(crate) fn get(&self, kind: GroupKind, name: &str) -> Option<&[usize]> {
        self.members.get(name)?.get(&kind).map(Vec::as_slice)
    }

    pub(crate) fn node(&self, name: &Text) -> Result<usize, Fault> {
        self.positions.get(name.value).copied().ok_or_else(|| {
            let help = if name.value.eq_ignore_ascii_case("all") {
                "write `@all` for every node, or `@compute` for every compute node".to_owned()
            } else if self.has(name.value) {
                format!("write `@{}` for that group", name.value)
            } else if name.value.contains('@') {
                "a group stands by itself, as in @compute!gpu03".to_owned()
            } else {
                let near = nearest(name.value, self.names.iter().map(NodeName::as_str));
                let all = Some(nodeset::fold(&self.names)).filter(|all| all.len() <= LONGEST_LIST);
                let among = || format!("choose among {}", all.as_deref().unwrap_or("the [[nodes]]"));
                near.map_or_else(among, did_you_mean)
            };
            name.malformed(format!("unknown node {}", name.quoted()), help)
        })
    }

    /// The set that `texts` make when joined with commas: never empty, and in written order.
    pub(crate) fn resolve(
        &self,
        texts: &[Text],
        whole: &Span,
        budget: &mut Budget,
    ) -> Result<Vec<usize>, Fault> {
        let mut set = Combination::default();
        let mut why_empty = None;
        for text in texts {
            for term in terms(text)? {
                let members = self.members_of(&term, text, budget)?;
                if let (Operand::Group(name), true) = (term.operand, members.is_empty()) {
                    why_empty.get_or_insert_with(|| {
                        format!("no node has the role `{}`", GroupKind::split(name).1)
                    });
                }
                set.apply(&term, members).map_err(|error| syntax_fault(text, 0, error))?;
            }
        }
        let members = set.finish();
        if members.is_empty() {
            let written = Vec::from_iter(texts.iter().map(|text| text.value)).join(",");
            let help = why_empty.unwrap_or_else(|| "name at least one, and do not leave out all".to_owned());
            return Err(Fault::new(whole, format!("the node set {} is empty", quoted(&written)), help));
        }
        Ok(members)
    }

    fn members_of(&self, term: &Term, text: &Text, budget: &mut Budget) -> Result<Vec<usize>, Fault> {
        match term.operand {
            Operand::Group(name) => {
                let members = self.group(name, &text.span_at(term.offset))?;
                budget.spend(members.len(), &text.span)?;
                Ok(members)
            }
            Operand::Range(range) => {
                let wrong = |error| syntax_fault(text, term.offset, error);
                budget.spend(nodeset::count(range).map_err(wrong)?, &text.span)?;
                let names = nodeset::expand(range).map_err(wrong)?;
                names.iter().map(|name| self.node(&Text { value: name, span: text.span.clone() })).collect()
            }
        }
    }

    fn group(&self, written: &str, span: &Span) -> Result<Vec<usize>, Fault> {
        let (wanted, name) = GroupKind::split(written);
        let found = self.members.get(name).into_iter().flatten();
        let found: Vec<_> = found.filter(|(kind, _)| wanted.is_none_or(|wanted| wanted == **kind)).collect();
        let Some((_, first)) = found.first() else {
            return match written {
                "all" | "*" => Ok((0..self.names.len()).collect()),
                _ => Err(self.unknown_group(written, span)),
            };
        };
        if found[1..].iter().all(|(_, members)| sorted(members) == sorted(first)) {
            return Ok(first.to_vec());
        }
        let meaning = |(kind, members): &(&GroupKind, &Vec<usize>)| {
            let names = nodeset::fold(members.iter().map(|&index| &self.names[index]));
            format!(
                "the {} ({})",
                kind.word(),
                if names.is_empty() { "no node".into() } else { quoted(&names) }
            )
        };
        let spellings = found.iter().map(|(kind, _)| format!("`@{}:{name}`", kind.word()));
        Err(Fault::new(
            span,
            format!("`@{name}` could be {}", Vec::from_iter(found.iter().map(meaning)).join(" or ")),
            format!("write {}", Vec::from_iter(spellings).join(" or ")),
        ))
    }

    fn unknown_group(&self, written: &str, span: &Span) -> Fault {
        let (_, name) = GroupKind::split(written);
        let used = self.members.iter().filter(|(_, kinds)| kinds.values().any(|members| !members.is_empty()));
        let help = if self.positions.contains_key(name) {
            format!("`{name}` is a node; write it without the `@`")
        } else if let Some(near) = nearest(name, self.members.keys().map(String::as_str)) {
            did_you_mean(&format!("@{near}"))
        } else {
            let listed = Vec::from_iter(used.take(GROUPS_LISTED).map(|(name, _)| format!("@{name}")));
            format!("use one of {}, or give some [[nodes]] that `group`", listed.join(", "))
        };
        Fault::new(span, format!("unknown group {}", quoted(&format!("@{written}"))), help)
    }
}

pub(crate) fn terms<'a>(text: &Text<'a>) -> Result<Vec<Term<'a>>, Fault> {
    text.pasted().map_or(Ok(()), Err)?;
    nodeset::terms(text.value).map_err(|error| syntax_fault(text, 0, error))
}

fn syntax_fault(text: &Text, offset: usize, error: nodeset::Error) -> Fault {
    Fault::new(&text.span_at(offset + error.offset), error.message, SYNTAX_HELP)
}

fn sorted(members: &[usize]) -> Vec<usize> {
    let mut members = members.to_vec();
    members.sort_unstable();
    members
}

impl Cluster {
    /// The nodes of a set that the user typed. There is at least one.
    pub fn select(&self, set: &str) -> Result<Vec<&Node>, protocol::Problem> {
        let text = Text { value: set, span: 0..0 };
        match self.groups.resolve(&[text], &(0..0), &mut Groups::budget()) {
            Ok(members) => Ok(members.into_iter().map(|index| &self.nodes[index]).collect()),
            Err(fault) => Err(protocol::Problem::new(fault.message, fault.help)),
        }
    }
}
