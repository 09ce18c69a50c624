use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum, value_parser};

#[derive(Args)]
pub struct Hca {
    #[command(subcommand)]
    pub action: Action,
    /// Work on this machine, although there is a cluster file
    #[arg(long, global = true)]
    pub local: bool,
}

#[derive(Subcommand)]
pub enum Action {
    /// Show each card's model, PSID, firmware and PCIe link, and each port's mode, state, rate and cable
    List,
    /// Set ports to InfiniBand or Ethernet from the next boot on
    SetMode {
        /// What the ports are to be
        #[arg(ignore_case = true)]
        mode: Mode,
        /// Only this PCI address, RDMA device or interface [default: all cards]
        #[arg(short, long, value_name = "NAME", visible_alias = "adapter")]
        device: Option<String>,
        /// Only this port of a card, as `hca list` numbers them [default: all]
        #[arg(short, long, value_name = "NUMBER", value_parser = value_parser!(u8).range(1..))]
        port: Option<u8>,
    },
    /// Back up, burn and verify firmware, on one drained node at a time
    Firmware {
        /// The .bin on this machine; it may be gzipped, or `-` for standard input
        image: PathBuf,
        /// Also burn cards of this other PSID; the wrong board's image ruins a card
        #[arg(long, value_name = "PSID", requires = "to_psid")]
        from_psid: Option<String>,
        /// With --from-psid: the image's PSID
        #[arg(long, value_name = "PSID", requires = "from_psid")]
        to_psid: Option<String>,
        /// Also burn cards with secure firmware, which cannot be read for a backup
        #[arg(long)]
        without_backup: bool,
        /// How long the new firmware may take to run, with the links that were active
        #[arg(long, value_name = "SECONDS", default_value_t = 180)]
        wait: u32,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Mode {
    /// InfiniBand
    #[value(alias = "infiniband")]
    Ib,
    /// Ethernet, with RoCE
    #[value(alias = "ethernet")]
    Eth,
    /// Whichever the cable leads to; only ConnectX-3 has this
    #[value(alias = "auto")]
    Vpi,
}
