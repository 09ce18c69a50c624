use std::{fs, io, path::Path};

use import::{Draft, SshSettings};
use ops::Error;
use serde_json::json;

use super::{Done, bad_input, joined_ranges};
use crate::{
    cli::{Global, Init},
    output::{self, Ending},
    terminal,
};

pub fn init(global: &Global, init: Init) -> Done {
    let (file, to_stdout) = (&global.file, global.file == Path::new("-"));
    if !to_stdout && !init.force && file.symlink_metadata().is_ok() {
        return Err(Error::Usage(format!(
            "{} exists already\n  next: name another file with -f, or pass --force",
            file.display()
        )));
    }
    let config = init.ssh_config.as_deref().map(std::path::absolute).transpose().map_err(bad_input)?;
    let ssh = SshSettings { user: init.user.clone(), config: config.map(|path| path.display().to_string()) };
    let draft = match (&init.from_slurm_conf, joined_ranges(&init.hosts, global)) {
        (Some(conf), None) => from_slurm_conf(conf, init.hosts_file.as_deref(), &ssh)?,
        (None, Some(range)) => {
            let hosts = nodeset::expand(&range)
                .map_err(|error| bad_input(format!("the hosts {range:?} are wrong: {error}")))?;
            ops::from_machines(&init.name, &hosts, &ssh, &terminal::access(global)?)?
        }
        _ => {
            let next = "run `beowright init '192.168.0.[1-3]' --user admin`, or `beowright init --from-slurm-conf FILE`";
            return Err(Error::Usage(format!("name either the machines or a slurm.conf\n  next: {next}")));
        }
    };

    if !to_stdout {
        let written =
            file.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(file, &draft.text));
        written
            .map_err(|error: io::Error| Error::Failed(format!("cannot write {}: {error}", file.display())))?;
    }
    draft.notes.iter().for_each(|note| output::tell(&format!("note: {note}")));
    if global.json {
        output::print_json(
            &json!({ "file": file.to_string_lossy(), "text": draft.text, "notes": draft.notes, "complete": draft.complete }),
        );
    } else if to_stdout {
        output::print_raw(draft.text.as_bytes());
    } else {
        let next = if draft.complete { "Read it" } else { "Fill in its missing addresses" };
        output::print(&output::paint(
            output::PLAIN,
            &format!("Wrote {}. {next}, then run `beowright plan`.\n", file.display()),
        ));
    }
    Ok(Ending::Fine)
}

fn from_slurm_conf(path: &Path, hosts_file: Option<&Path>, ssh: &SshSettings) -> Result<Draft, Error> {
    let read = |path: &Path| spec::read_text(path).map_err(|error| error.message().to_owned());
    let read_given = |path: &Path| read(path).map_err(|why| bad_input(format!("{}: {why}", path.display())));
    // A copied slurm.conf still names its includes by their place on the cluster, so its own folder is tried too.
    let beside = |included: &Path| path.with_file_name(included.file_name().unwrap_or_default());
    let mut include = |included: &str| {
        read(included.as_ref()).or_else(|why| read(&beside(included.as_ref())).map_err(|_| why))
    };
    let conf =
        slurm::Conf::parse(&path.to_string_lossy(), &read_given(path)?, &mut include).map_err(bad_input)?;
    let hosts = hosts_file.map(read_given).transpose()?;
    import::from_slurm_conf(&conf, ssh, &ops::resolver(hosts.as_deref())).map_err(bad_input)
}
