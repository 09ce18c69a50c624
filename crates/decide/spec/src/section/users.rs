use std::collections::{HashMap, HashSet};

use super::accounts;
use crate::{
    EndDate, User,
    fault::{Fault, Faults, Span, gather, quoted},
    field::{Field, Table, Text},
    layout::UIDS,
    public_key,
    values::login_name,
};

const SYSTEM_USERS: [&str; 5] = ["root", "slurm", "munge", "nobody", protocol::Account::PROOF];
/// `nobody`, and the 16-bit "no user".
const RESERVED_UIDS: [u32; 2] = [65534, 65535];

pub fn read(root: &Table) -> Result<Vec<User>, Faults> {
    let mut taken = HashMap::new();
    gather(root.fields_of("users")?.iter().map(|field| user(field, &mut taken)))
}

fn user(field: &Field, taken: &mut HashMap<u32, Span>) -> Result<User, Fault> {
    let table = field.table()?;
    let ssh_keys = table.optional("ssh_keys", |field| field.raw_texts().map_err(Fault::concealed))?;
    let groups = table.optional("groups", Field::texts)?;
    Ok(User {
        name: name(&field.key)?,
        uid: table.optional("uid", |field| uid(field, taken))?,
        ssh_keys: each_once(ssh_keys, public_key::read)?,
        groups: each_once(groups, |text| login_name(text, "a group's name"))?,
        accounts: each_once(table.optional("account", Field::texts)?, accounts::name)?,
        expires: table.optional("expires", end_date)?,
    })
}

fn end_date(field: &Field) -> Result<EndDate, Fault> {
    let text = field.date()?;
    let date = jiff::civil::Date::strptime("%Y-%m-%d", &text).ok().filter(|date| date.year() >= 2000);
    date.map(EndDate).ok_or_else(|| {
        let message = format!("`expires` cannot be {}", quoted(&text));
        Fault::new(&field.span(), message, "write a day from the year 2000 on, such as 2030-03-31")
    })
}

fn each_once(
    texts: Option<Vec<Text>>,
    read: impl Fn(&Text) -> Result<String, Fault>,
) -> Result<Vec<String>, Fault> {
    let mut values = texts.iter().flatten().map(read).collect::<Result<Vec<_>, _>>()?;
    let mut seen = HashSet::new();
    values.retain(|value| seen.insert(value.clone()));
    Ok(values)
}

fn name(text: &Text) -> Result<String, Fault> {
    let name = login_name(text, "a user's name")?;
    if SYSTEM_USERS.contains(&text.value) {
        let help = "remove it; list only the people who run jobs";
        return Err(Fault::new(&text.span, format!("`{name}` is a system account"), help));
    }
    Ok(name)
}

fn uid(field: &Field, taken: &mut HashMap<u32, Span>) -> Result<u32, Fault> {
    let uid = field.number(&UIDS)?;
    let fault =
        |message| Fault::new(&field.span(), message, "choose another, or leave `uid` out to get a free one");
    if RESERVED_UIDS.contains(&uid) {
        return Err(fault(format!("uid {uid} is reserved by the system")));
    }
    match taken.insert(uid, field.span()) {
        Some(first) => Err(fault(format!("two users have uid {uid}")).against(&first)),
        None => Ok(uid),
    }
}
