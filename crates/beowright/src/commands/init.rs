use std::{fs, io, path::Path};

use connection::Error;
use import::{Companions, Draft, SlurmFiles, SshSettings};
use protocol::Problem;
use serde_json::json;

use super::{Done, any_names, bad_input, copied, joined_ranges};
use crate::{
    cli::{Global, Init},
    output::{self, Ending},
    terminal,
};

pub fn init(global: &Global, init: Init) -> Done {
    let (file, to_stdout) = (&global.file, global.file == Path::new("-"));
    if !to_stdout && !init.force && file.symlink_metadata().is_ok() {
        return Err(Error::Usage(Problem::new(
            format!("{} exists already", file.display()),
            "name another file with -f, or pass --force",
        )));
    }
    let config = init.ssh_config.as_deref().map(std::path::absolute).transpose().map_err(bad_input)?;
    let ssh = SshSettings { user: init.user.clone(), config: config.map(|path| path.display().to_string()) };
    let draft = match (&init.from_slurm_conf, joined_ranges(&init.hosts, global)) {
        (Some(conf), None) => {
            let conf = if conf.is_dir() { conf.join("slurm.conf") } else { conf.clone() };
            from_slurm_conf(&conf, &init, &ssh)?
        }
        (None, Some(range)) => {
            let hosts = any_names(&range, None)?;
            deploy::from_machines(&init.name, &hosts, &ssh, &terminal::access(global)?)?
        }
        _ => {
            let next = "run `beowright init '192.168.0.[1-3]' --user admin`, or `beowright init --from-slurm-conf FILE`";
            return Err(Error::Usage(Problem::new("name either the machines or a slurm.conf", next)));
        }
    };

    if !to_stdout {
        let written =
            file.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(file, &draft.text));
        written
            .map_err(|error: io::Error| Error::failed(format!("cannot write {}: {error}", file.display())))?;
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

fn from_slurm_conf(path: &Path, init: &Init, ssh: &SshSettings) -> Result<Draft, Error> {
    let mut read = |named: &str| {
        let mut places =
            [Path::new(".").join(named)].into_iter().chain(copied::places(path, Path::new(named)));
        match places.find(|path| path.symlink_metadata().is_ok()) {
            // A pipe or a device could keep us waiting for ever.
            Some(found) if !found.is_file() => Err("it is not a file".to_owned()),
            found => found
                .map(|found| spec::read_lossy(&found).map_err(|error| error.message().to_owned()))
                .transpose(),
        }
    };
    let text = spec::read_lossy(path).map_err(bad_input)?;
    let mut files =
        SlurmFiles::read(&path.to_string_lossy(), &text, init.slurm_version, &mut read).map_err(bad_input)?;
    if path == Path::new("-") {
        files.beside = Companions::default();
    }
    let hosts = init.hosts_file.as_deref().map(spec::read_lossy).transpose().map_err(bad_input)?;
    import::from_slurm_conf(&files, ssh, &deploy::resolver(hosts.as_deref())).map_err(bad_input)
}
