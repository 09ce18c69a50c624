//! The flags of `serve`. Each overrides the cluster file.

use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use clap::Args;
use monitor::settings::DEFAULT_PORT;

#[derive(Args)]
pub struct Serve {
    /// Where to listen; any but a loopback address needs a token or a password [default: 127.0.0.1:9315]
    #[arg(long, value_name = "ADDR", value_parser = address)]
    pub listen: Option<SocketAddr>,
    /// The folder of the store [default: /var/lib/beowright-serve for root, else ~/.local/state/beowright]
    #[arg(long, value_name = "DIR")]
    pub state: Option<PathBuf>,
    /// How often to sweep [default: 30]
    #[arg(long, value_name = "SECONDS", value_parser = interval)]
    pub interval: Option<Duration>,
    /// The store drops its oldest history to stay below this, such as 500M [default: 1G]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub max_store_size: Option<u64>,
    /// Watch neither Slurm nor the nodes; a cluster file then only gives settings and what the fabric should be like
    #[arg(long, conflicts_with = "no_fabric")]
    pub fabric_only: bool,
    /// For the unit that `apply` installs: the node that it runs on
    #[arg(long, value_name = "NODE", hide = true)]
    pub installed_on: Option<String>,
    #[command(flatten)]
    pub fabrics: Fabrics,
    #[command(flatten)]
    pub access: Access,
    #[command(flatten)]
    pub alerts: Alerts,
}

#[derive(Args)]
#[command(next_help_heading = "Which fabrics")]
pub struct Fabrics {
    /// Show a snapshot or a dump of ibnetdiscover, and read it again when it changes; may be repeated
    #[arg(long, value_name = "FILE")]
    pub from: Vec<PathBuf>,
    /// Sweep the ibsim of this IBSIM_SOCKNAME; may be repeated [default: $BEOWRIGHT_SIM]
    #[arg(long, value_name = "SOCKNAME")]
    pub sim: Vec<String>,
    /// Sweep the subnet at this port, such as mlx5_1:2; may be repeated [default: the first that is active]
    #[arg(short = 'C', long, value_name = "NAME[:PORT]")]
    pub adapter: Vec<String>,
    /// Sweep no fabric, even if this machine has an adapter
    #[arg(long, conflicts_with_all = ["from", "sim", "adapter"])]
    pub no_fabric: bool,
    /// A file of GUIDs and names [default: the cluster file's node_name_map]
    #[arg(long, value_name = "FILE")]
    pub node_name_map: Option<PathBuf>,
    /// Read the subnets' M_Key from this file
    #[arg(long, value_name = "FILE")]
    pub m_key_file: Option<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "Access")]
pub struct Access {
    /// Ask every request for the token in this file, as `Authorization: Bearer TOKEN` or as any user's password
    /// [default: a change needs the token that is made in the store's folder]
    #[arg(long, value_name = "FILE")]
    pub token_file: Option<PathBuf>,
    /// Ask for the password in this file, with any user name
    #[arg(long, value_name = "FILE")]
    pub password_file: Option<PathBuf>,
    /// Speak HTTPS, with this certificate and its chain in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key", alias = "tls-cert")]
    pub tls_certificate: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_certificate")]
    pub tls_key: Option<PathBuf>,
    /// Where people reach the page, as through a proxy; alerts link to it
    #[arg(long)]
    pub url: Option<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Alerts")]
pub struct Alerts {
    /// More symbol errors than this at one port within an hour are an alert [default: 100]
    #[arg(long, value_name = "COUNT")]
    pub symbol_errors_per_hour: Option<u64>,
    /// Tell Slack, at the incoming webhook whose URL is in this file
    #[arg(long, value_name = "FILE")]
    pub slack_webhook_file: Option<PathBuf>,
    /// Post each alert as JSON to the URL in this file
    #[arg(long, value_name = "FILE")]
    pub webhook_file: Option<PathBuf>,
    /// Hand alerts to this Alertmanager, such as http://localhost:9093
    #[arg(long, value_name = "URL")]
    pub alertmanager: Option<String>,
    /// Drain a node whose own cable is at fault
    #[arg(long)]
    pub drain: bool,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let text = match text.strip_prefix("localhost") {
        Some(rest) => format!("{}{rest}", Ipv4Addr::LOCALHOST),
        None if text.starts_with(':') && !text.starts_with("::") => {
            format!("{}{text}", Ipv4Addr::UNSPECIFIED)
        }
        None => text.to_owned(),
    };
    text.parse()
        .or_else(|_| text.parse().map(|port| (Ipv4Addr::LOCALHOST, port).into()))
        .or_else(|_| format!("{text}:{DEFAULT_PORT}").parse())
        .or_else(|_| text.parse::<Ipv6Addr>().map(|address| (address, DEFAULT_PORT).into()))
        .map_err(|_| "write an IP address and a port, such as 127.0.0.1:9315 or [::]:9315")
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let interval = super::fabric::seconds(text).ok().filter(|interval| interval.as_millis() >= 10);
    interval.ok_or("write a number of seconds from 0.01 to 86400")
}

fn size(text: &str) -> Result<u64, &'static str> {
    text::size::parse(text).map_err(|_| "write a size with its unit, such as 500M or 2G")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_and_sizes_read_as_people_write_them() {
        for (text, meant) in [
            ("localhost:80", "127.0.0.1:80"),
            ("80", "127.0.0.1:80"),
            (":80", "0.0.0.0:80"),
            ("10.0.0.1", "10.0.0.1:9315"),
            ("::", "[::]:9315"),
            ("[::1]:80", "[::1]:80"),
        ] {
            assert_eq!(address(text).unwrap().to_string(), meant);
        }
        assert!(["", "head:80", "1.2.3.4:70000"].into_iter().all(|text| address(text).is_err()));
        assert_eq!(["8M", "1.5 GiB", "64kb"].map(size), [Ok(8 << 20), Ok(3 << 29), Ok(64 << 10)]);
        assert!(["", "5", "-1G", "nanG", "é"].into_iter().all(|text| size(text).is_err()));
    }
}
