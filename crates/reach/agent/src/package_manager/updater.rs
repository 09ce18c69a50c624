//! What `update` needs of a package manager.

use std::{collections::BTreeSet, sync::atomic::AtomicBool};

use platform::Platform;
use protocol::update::{Offer, OtherSlurm, PackageUpdate};

use crate::error::Result;

/// Slurm stays at its release, no package is removed, and edited configuration files stay as they are.
pub trait Updater {
    /// From fresh lists, and without a trace on the node. `terms.wanted` come in too, unless they are on hold.
    fn updates(&self, terms: &Terms) -> Result<Offer>;

    /// Finishes a transaction that was cut off, and installs those of `agreed` that are still due.
    fn upgrade(&self, terms: &Terms, agreed: &[PackageUpdate]) -> Result<()>;

    /// Removes a kernel with the packages that depend on it. `announce` is told them all beforehand.
    fn remove_kernel(&self, terms: &Terms, kernel: &str, announce: super::Announce) -> Result<()>;

    /// From what the node knows already, without asking any source.
    fn other_slurm(&self, platform: &Platform) -> Result<Option<OtherSlurm>>;
}

pub struct Terms<'a> {
    pub platform: &'static Platform,
    /// A vendor's RDMA libraries are installed, which the distribution's must not replace.
    pub has_ofed: bool,
    /// Drivers are built on this node, so a new kernel brings its headers.
    pub builds_drivers: bool,
    pub wanted: &'a BTreeSet<String>,
    /// Tells the admin of a wait.
    pub note: &'a dyn Fn(String),
    /// Nobody waits for the outcome any more.
    pub abandoned: &'a AtomicBool,
}
