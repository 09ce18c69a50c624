use std::collections::HashMap;

use crate::{
    User,
    fault::{Fault, Faults, Span, gather},
    field::{Field, Table, Text},
    layout::UIDS,
    values::Word,
};

const NAME: Word = Word { what: "a user's name", punctuation: "-_.", max_length: 32 };
const SYSTEM_USERS: [&str; 4] = ["root", "slurm", "munge", "nobody"];
/// `nobody`, and the 16-bit "no user".
const RESERVED_UIDS: [u32; 2] = [65534, 65535];

pub fn read(root: &Table) -> Result<Vec<User>, Faults> {
    let mut taken = HashMap::new();
    gather(root.fields_of("users")?.iter().map(|field| {
        let name = name(&field.key)?;
        field.table()?.optional("uid", |field| uid(field, &mut taken)).map(|uid| User { name, uid })
    }))
}

fn name(text: &Text) -> Result<String, Fault> {
    let name = NAME.check(text)?;
    if SYSTEM_USERS.contains(&text.value) {
        let help = "remove it; list only the people who run jobs";
        return Err(Fault::new(&text.span, format!("`{name}` is a system account"), help));
    }
    if name.bytes().all(|byte| byte.is_ascii_digit()) {
        let help = "use the login name here, and the number as `uid`";
        return Err(Fault::new(&text.span, format!("`{name}` would be read as a uid"), help));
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
