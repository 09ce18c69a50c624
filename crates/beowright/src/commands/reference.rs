//! Completions, man pages and the schema, all made from the code.

use std::{fs, path::Path};

use clap::CommandFactory;
use connection::Error;

use super::Done;
use crate::{
    cli::Cli,
    output::{self, Ending},
};

pub fn completions(shell: clap_complete::Shell) -> Ending {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "beowright", &mut script);
    output::print_raw(&script);
    Ending::Fine
}

pub fn man(dir: Option<&Path>) -> Done {
    let mut page = Vec::new();
    let written = match dir {
        Some(dir) => fs::create_dir_all(dir).and_then(|()| clap_mangen::generate_to(Cli::command(), dir)),
        None => clap_mangen::Man::new(Cli::command()).render(&mut page),
    };
    written.map_err(|error| {
        Error::failed(format!(
            "cannot write the man pages to {}: {error}",
            dir.unwrap_or("-".as_ref()).display()
        ))
    })?;
    output::print_raw(&page);
    Ok(Ending::Fine)
}

pub fn schema() -> Ending {
    output::print_json(&spec::json_schema());
    Ending::Fine
}
