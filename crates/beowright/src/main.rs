//! The command line: parse, call, print.

mod cli;
mod commands;
mod output;
mod show;
mod terminal;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    // This program also runs as the agent on each node, and as the lab's own processes.
    let words: Vec<_> = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    match words.split_first() {
        Some((first, [])) if first == "agent" => {
            host::serve();
            ExitCode::SUCCESS
        }
        Some((first, rest)) if first == "lab-internal" => lab::internal(rest).map_or_else(
            |error| {
                output::tell(&error.to_string());
                ExitCode::FAILURE
            },
            |()| ExitCode::SUCCESS,
        ),
        _ => output::exit_code(commands::dispatch(cli::Cli::parse())),
    }
}
