//! The `guests` of a share: addresses, ranges and subnets.

use std::net::Ipv4Addr;

use ipnet::{Ipv4Net, Ipv4Subnets};

use super::networks;
use crate::{
    fault::Fault,
    field::{Field, Text},
    ranges::Budget,
};

const HELP: &str =
    r#"write addresses such as "10.0.0.50", "10.0.0.[50-59]", "10.0.0.50-10.0.0.59" or "10.0.1.0/24""#;
const MOST_WRITTEN: usize = 65_536;
/// No site has a wider network, so more is a slip that would open the share to strangers.
const WIDEST: u8 = 8;

/// As the fewest subnets that hold exactly those addresses.
pub fn read(field: &Field) -> Result<Vec<Ipv4Net>, Fault> {
    let (mut all, mut budget) = (Vec::new(), Budget::new("guests in one share", MOST_WRITTEN));
    for text in field.texts()? {
        text.pasted().map_or(Ok(()), Err)?;
        let found = subnets(&text, &mut budget)?;
        if found.iter().any(|subnet| subnet.prefix_len() < WIDEST || subnet.addr().octets()[0] == 0) {
            let message = format!("{} would open the share to strangers", text.quoted());
            return Err(Fault::new(
                &text.span,
                message,
                "name only the machines that you trust with every file",
            ));
        }
        if found.iter().any(|subnet| subnet.addr().is_multicast() || subnet.broadcast().is_broadcast()) {
            return Err(Fault::new(&text.span, format!("{} cannot be a machine", text.quoted()), HELP));
        }
        all.extend(found);
    }
    Ok(Ipv4Net::aggregate(&all))
}

fn subnets(text: &Text, budget: &mut Budget) -> Result<Vec<Ipv4Net>, Fault> {
    let malformed =
        || text.malformed(format!("{} is not an IPv4 address, range or subnet", text.quoted()), HELP);
    let address = |word: &str| word.trim().parse::<Ipv4Addr>().map_err(|_| malformed());
    if text.value.contains('/') {
        return Ok(vec![networks::subnet(text)?]);
    }
    if let Some((first, last)) = text.value.split_once('-').filter(|_| !text.value.contains('[')) {
        let (first, last) = (address(first)?, address(last)?);
        if first > last {
            return Err(Fault::new(
                &text.span,
                "the range runs backwards",
                format!("write \"{last}-{first}\""),
            ));
        }
        return Ok(Ipv4Subnets::new(first, last, 0).collect());
    }
    budget.spend(nodeset::count(text.value).map_err(|_| malformed())?, &text.span)?;
    let words = nodeset::expand(text.value).ok().filter(|words| !words.is_empty()).ok_or_else(malformed)?;
    words.iter().map(|word| address(word).map(Ipv4Net::from)).collect()
}
