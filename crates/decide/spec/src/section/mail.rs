//! `[mail]`, and who gets alerts by mail.

use protocol::mail::{Mail, address, is_domain};

use crate::{
    fault::Fault,
    field::{Field, Table, Text},
};

const SMTP_PORT: u16 = 25;
const MOST_RECIPIENTS: usize = 100;

pub fn read(root: &Table) -> Result<Option<Mail>, Fault> {
    let Some(table) = root.optional("mail", Field::table)? else { return Ok(None) };
    let (host, port) = relay(&table.require("relay", "\"smtp.example.org\"")?.text()?)?;
    let domain = table.require("domain", "\"example.org\"")?.text()?;
    if !is_domain(domain.value) {
        let help = "write what follows the @ in the users' addresses, such as \"example.org\"";
        return Err(domain.malformed(format!("{} is not a mail domain", domain.quoted()), help));
    }
    let domain = domain.value.to_owned();
    let sender = table.optional("sender", |field| whole_address(&field.text()?, &domain))?;
    Ok(Some(Mail { host, port, sender: sender.unwrap_or_else(|| format!("slurm@{domain}")), domain }))
}

fn relay(text: &Text) -> Result<(String, u16), Fault> {
    let (host, port) = match text.value.split_once(':') {
        Some((host, port)) => (host, port.parse().ok().filter(|&port| port > 0)),
        None => (text.value, Some(SMTP_PORT)),
    };
    port.filter(|_| is_domain(host)).map(|port| (host.to_owned(), port)).ok_or_else(|| {
        let help =
            "write a host name or an IPv4 address, with a port if that is not 25: \"smtp.example.org:587\"";
        text.malformed(format!("{} is not a mail relay", text.quoted()), help)
    })
}

fn whole_address(text: &Text, domain: &str) -> Result<String, Fault> {
    address(text.value, domain).ok_or_else(|| {
        text.malformed(
            format!("{} is not a mail address", text.quoted()),
            "write one such as \"hpc@example.org\"",
        )
    })
}

/// Of the key `mail` in `[alerts]`.
pub fn recipients(root: &Table, field: &Field) -> Result<Vec<String>, Fault> {
    let texts = field.texts()?;
    let fault = |message: &str, help| Err(Fault::new(&field.key.span, message, help));
    if texts.len() > MOST_RECIPIENTS {
        return fault(&format!("alerts go to at most {MOST_RECIPIENTS} addresses"), "use a mailing list");
    }
    match read(root) {
        Ok(Some(mail)) => texts.iter().map(|text| whole_address(text, &mail.domain)).collect(),
        Ok(None) => fault("alerts by mail need a relay", "add [mail] with its `relay` and `domain`"),
        // It is reported with `[mail]`.
        Err(_) => Ok(Vec::new()),
    }
}
