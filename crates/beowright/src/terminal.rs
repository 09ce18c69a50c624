//! Questions to the person who runs the command.

use std::{
    io::{self, BufRead},
    sync::Arc,
    time::Duration,
};

use connection::{Access, Console, Error, Plan};
use fleet::Operator;
use nodeset::NodeName;
use protocol::Problem;

use crate::{cli::Global, output, progress, show};

struct Terminal {
    yes: bool,
    json: bool,
    show_plan: fn(&Plan) -> String,
    password: Option<String>,
}

pub fn access(global: &Global) -> Result<Access, Error> {
    access_showing(global, show::plan)
}

/// `show_plan` words the plan that precedes the question.
pub fn access_showing(global: &Global, show_plan: fn(&Plan) -> String) -> Result<Access, Error> {
    let first_line = |path| match spec::read_text(path) {
        Ok(text) => Ok(text.lines().next().unwrap_or_default().to_owned()),
        // The report itself could quote the password.
        Err(error) => {
            Err(Error::usage(format!("--sudo-password-file {}: {}", path.display(), error.message())))
        }
    };
    let password = global.sudo_password_file.as_deref().map(first_line).transpose()?;
    let user = ["SUDO_USER", "USER", "LOGNAME"].iter().find_map(|name| std::env::var(name).ok());
    let user = user.unwrap_or_else(|| {
        if nix::unistd::getuid().is_root() { "root".to_owned() } else { nix::unistd::getuid().to_string() }
    });
    Ok(Access {
        console: Arc::new(Terminal { yes: global.yes, json: global.json, show_plan, password }),
        transport: fleet::Transport::Ssh,
        timeout: Duration::from_secs(global.timeout),
        fanout: global.fanout.into(),
        accept_new_host_keys: global.accept_new_host_keys,
        admin: format!("{user}@{}", nix::unistd::gethostname().unwrap_or_default().to_string_lossy()),
    })
}

impl Operator for Terminal {
    fn sudo_password(&self, node: &NodeName) -> Result<String, String> {
        let ask = || {
            // This question goes to the terminal itself, wherever standard error goes.
            let question = format!("sudo password (for {node} and any other node that asks): ");
            progress::prompt("", || rpassword::prompt_password(question))
        };
        self.password.clone().map_or_else(ask, Ok).map_err(|_| "there is no terminal to ask on".to_owned())
    }

    fn note(&self, node: &NodeName, text: &str) {
        output::tell(&format!("... {node}: {text}"));
    }
}

impl Console for Terminal {
    fn progress(&self, text: &str) {
        progress::stage(text);
    }

    fn confirm(&self, plan: &Plan) -> Result<(), Error> {
        progress::end();
        match (self.json, self.yes) {
            (false, _) => output::print(&(self.show_plan)(plan)),
            (true, false) => output::print_aside(&(self.show_plan)(plan)),
            (true, true) => {}
        }
        if !self.yes {
            show::warnings(&plan.warnings);
            show::failures(&plan.failures);
            ask("Make these changes?")?;
        }
        progress::meanwhile("starting the run");
        Ok(())
    }
}

/// Anything but a yes is an error.
pub fn ask(question: &str) -> Result<(), Error> {
    let read = || io::stdin().lock().lines().next().and_then(Result::ok);
    let answer = progress::prompt(&format!("{question} [y/N] "), read).map(|line| line.trim().to_lowercase());
    match answer.as_deref() {
        Some("y" | "yes") => Ok(()),
        Some(_) => Err(Error::failed("declined, so nothing was changed")),
        None => {
            output::tell("");
            Err(Error::Usage(Problem::new("there is nobody to ask, so nothing was changed", "pass --yes")))
        }
    }
}
