//! Every supported key. The check for unknown keys and the JSON Schema both come from here.

use std::ops::RangeInclusive;

use slurm::options::Scope;

pub struct Layout {
    /// How a message names the table.
    pub title: &'static str,
    pub keys: &'static [Key],
}

pub struct Key {
    pub name: &'static str,
    pub shape: Shape,
    pub required: bool,
    pub about: &'static str,
}

pub enum Shape {
    Text,
    /// A string or an array of strings.
    Texts,
    Flag,
    Number(RangeInclusive<u32>),
    Roles,
    Addresses,
    Options(Scope),
    Table(&'static Layout),
    /// Tables under names that the user chooses.
    Named(&'static Layout),
    /// An array of tables.
    Groups(&'static Layout),
}

impl Layout {
    pub fn key(&self, name: &str) -> Option<&'static Key> {
        self.keys.iter().find(|key| key.name == name)
    }

    /// This table and all under it.
    pub fn tree(&'static self) -> Vec<&'static Layout> {
        let children = self.keys.iter().filter_map(|key| match key.shape {
            Shape::Table(child) | Shape::Named(child) | Shape::Groups(child) => Some(child),
            _ => None,
        });
        std::iter::once(self).chain(children.flat_map(Layout::tree)).collect()
    }
}

const fn required(name: &'static str, shape: Shape, about: &'static str) -> Key {
    Key { name, shape, required: true, about }
}

const fn optional(name: &'static str, shape: Shape, about: &'static str) -> Key {
    Key { name, shape, required: false, about }
}

pub const ROLES: [&str; 3] = ["controller", "compute", "login"];
pub const SOCKETS: RangeInclusive<u32> = 1..=64;
pub const CORES_PER_SOCKET: RangeInclusive<u32> = 1..=1024;
pub const THREADS: RangeInclusive<u32> = 1..=8;
/// Many programs hold a uid in a signed 32-bit number.
pub const UIDS: RangeInclusive<u32> = 1..=i32::MAX as u32;

pub static ROOT: Layout = Layout {
    title: "the top level",
    keys: &[
        required("name", Shape::Text, "The cluster's name, which is Slurm's ClusterName."),
        optional("packages", Shape::Texts, "More Debian packages for every node, without versions."),
        optional("ssh", Shape::Table(&SSH), "How the nodes are reached."),
        required("networks", Shape::Named(&NETWORK), "Networks that exist already, by name."),
        required("nodes", Shape::Groups(&NODES), "Groups of like machines."),
        optional("shares", Shape::Named(&SHARE), "Folders that all nodes share already, by name."),
        optional("users", Shape::Named(&USER), "People who run jobs, by login name."),
        optional("slurm", Shape::Table(&SLURM), "The scheduler's settings."),
    ],
};

pub static SSH: Layout = Layout {
    title: "[ssh]",
    keys: &[
        optional("user", Shape::Text, "The account to log in as: root, or one that may use sudo."),
        optional("config", Shape::Text, "An ssh_config file, relative to the cluster file."),
        optional("network", Shape::Text, "The network for SSH, Slurm and MPI. Required among several."),
        optional("jump", Shape::Text, "A node through which the others are reached."),
    ],
};

pub static NETWORK: Layout = Layout {
    title: "[networks.NAME]",
    keys: &[required("subnet", Shape::Text, "An IPv4 subnet, such as 192.168.0.0/24.")],
};

pub static NODES: Layout = Layout {
    title: "[[nodes]]",
    keys: &[
        required("names", Shape::Texts, "Short host names or ranges, such as gpu[01-04],head."),
        optional("roles", Shape::Roles, "What these nodes do. The default is compute."),
        required("addresses", Shape::Addresses, "Addresses by network. Ranges pair up with the names."),
        optional("ssh_host", Shape::Texts, "Where SSH reaches each node, if not at its address."),
        optional("hardware", Shape::Table(&HARDWARE), "What each node has. Discovered when left out."),
        optional("options", Shape::Options(Scope::Node), "More words for the NodeName line of slurm.conf."),
    ],
};

pub static HARDWARE: Layout = Layout {
    title: "the `hardware` of [[nodes]]",
    keys: &[
        optional("sockets", Shape::Number(SOCKETS), "Processor sockets. The default is 1."),
        required("cores_per_socket", Shape::Number(CORES_PER_SOCKET), "Physical cores in each socket."),
        optional("threads", Shape::Number(THREADS), "Hardware threads per core. The default is 1."),
        required("memory", Shape::Text, "Installed memory in binary units, such as 384G."),
    ],
};

pub static SHARE: Layout = Layout {
    title: "[shares.NAME]",
    keys: &[required("path", Shape::Text, "The folder's absolute path on every node.")],
};

pub static USER: Layout = Layout {
    title: "[users.NAME]",
    keys: &[optional("uid", Shape::Number(UIDS), "The user id. The default is one that is free everywhere.")],
};

pub static SLURM: Layout = Layout {
    title: "[slurm]",
    keys: &[
        optional("state_dir", Shape::Text, "The folder where the controller keeps its queue."),
        optional("options", Shape::Options(Scope::Global), "Options that pass through to slurm.conf."),
        optional("partitions", Shape::Named(&PARTITION), "Partitions by name. The default is one, main."),
    ],
};

pub static PARTITION: Layout = Layout {
    title: "[slurm.partitions.NAME]",
    keys: &[
        optional("nodes", Shape::Texts, "Names or ranges of compute nodes. The default is all of them."),
        optional("default", Shape::Flag, "Whether jobs that name no partition go here."),
        optional("max_time", Shape::Text, "The longest a job may run, such as 3d, 1d12h or infinite."),
        optional("memory_per_cpu", Shape::Text, "Memory per CPU for a job that asks for none, such as 4G."),
        optional("options", Shape::Options(Scope::Partition), "More words for the PartitionName line."),
    ],
};
