use std::{fs, path::PathBuf};

use connection::Place;
use proptest::prelude::*;

use super::*;

const CONTROL: &str = "Source: slurm-smd\nBuild-Depends:\n debhelper (>= 12),\n# why\n a | b,\nHomepage: x\n\n\
    Package: slurm-smd\nDescription: one\n two\n\nPackage: slurm-smd-client\n";

fn write(path: PathBuf, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

fn run(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

fn identified(paths: impl IntoIterator<Item = PathBuf>) -> Vec<LargeFile> {
    let files: Vec<_> = paths.into_iter().map(|path| LargeFile::new(path, None)).collect();
    connection::content::identify(&files, Place::Here).unwrap();
    files
}

fn cut_short(path: &Path, by: u64) {
    let file = fs::File::options().write(true).open(path).unwrap();
    file.set_len(file.metadata().unwrap().len() - by).unwrap();
}

fn read_tarball(files: &[(&str, &str)], lost_bytes: u64) -> Result<Tarball, String> {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| write(folder.path().join("slurm-x").join(name), text));
    run(Command::new("tar").args(["-czf", "s.tar.gz", "slurm-x"]).current_dir(&folder));
    cut_short(&folder.path().join("s.tar.gz"), lost_bytes);
    tarball(&identified([folder.path().join("s.tar.gz")])[0]).map_err(|why| why.cause)
}

/// Each package has a name, a version and an architecture.
fn read_folder(all: &[[&str; 3]], lost_bytes: u64) -> Result<PackageFolder, String> {
    let folder = tempfile::tempdir().unwrap();
    let build = |(number, [name, version, architecture]): (usize, &[&str; 3])| {
        let tree = folder.path().join(number.to_string());
        let control = format!(
            "Package: {name}\nVersion: {version}\nArchitecture: {architecture}\nMaintainer: x\nDescription: x\n\
             Depends: munge, libc6 (>= 2.3{number})\n"
        );
        write(tree.join("DEBIAN/control"), &control);
        write(tree.join("usr/lib/slurm/mpi_pmix.so"), "");
        run(Command::new("dpkg-deb")
            .args(["-Zgzip", "--nocheck", "--build"])
            .arg(&tree)
            .arg(tree.with_extension("deb")));
        cut_short(&tree.with_extension("deb"), lost_bytes);
        tree.with_extension("deb")
    };
    packages(folder.path(), &identified(all.iter().enumerate().map(build))).map_err(|why| why.cause)
}

#[test]
fn a_tarball_tells_its_version_its_packages_and_what_its_build_needs() {
    let changelog = ("debian/changelog", "slurm-smd (25.11.2-1) UNRELEASED; urgency=medium\n");
    let whole = [("META", ""), ("debian/control", CONTROL), changelog];
    let Tarball { set, needs, .. } = read_tarball(&whole, 0).unwrap();
    assert_eq!((&*set.version, &*needs), ("25.11.2-1", "debhelper (>= 12), a | b"));
    assert_eq!(Vec::from_iter(set.names), ["slurm-smd", "slurm-smd-client"]);
    for (files, lost_bytes, why) in [
        (&whole[..], 20, "cannot be read as a tarball"),
        (&whole[1..], 0, "does not hold Slurm's source"),
        (&whole[..1], 0, "has no recipe for Debian packages"),
        (&[whole[0], ("debian/control", "Source: slurm-wlm\n"), changelog], 0, "another recipe"),
        (&[whole[0], whole[1], ("debian/changelog", "slurm-smd (99.05.0-1)")], 0, "does not know"),
    ] {
        let cause = read_tarball(files, lost_bytes).unwrap_err();
        assert!(cause.contains(why), "{cause}");
    }
}

#[test]
fn a_folder_must_hold_the_packages_of_one_build() {
    let base = ["slurm-smd", "24.11.5-1", "amd64"];
    let found = read_folder(&[base, ["slurm-smd-doc", base[1], "all"], ["htop", "3", "arm64"]], 0).unwrap();
    assert_eq!(Vec::from_iter(found.set.names), ["slurm-smd", "slurm-smd-doc"]);
    assert_eq!((&*found.architecture, found.least_libc, found.has_pmix), ("amd64", Some((2, 31)), true));
    for (all, lost_bytes, why) in [
        (&[["slurmd", base[1], "amd64"]][..], 0, "holds no slurm-smd packages"),
        (
            &[base, ["slurm-smd-client", "24.11.4-1", "amd64"]],
            0,
            "mixes the versions 24.11.4-1 and 24.11.5-1",
        ),
        (&[base, ["slurm-smd-client", base[1], "arm64"]], 0, "mixes the architectures amd64 and arm64"),
        (&[base, base], 0, "holds two builds of slurm-smd"),
        (&[base], 40, "cannot be read as a package"),
    ] {
        let cause = read_folder(all, lost_bytes).unwrap_err();
        assert!(cause.contains(why), "{cause}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(16),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn a_field_reads_the_same_however_it_is_folded(words in prop::collection::vec(("[a-z(),]{1,6}", " |\n |\n\t"), 1..8), noise in "\\PC*") {
        let value: String = words.iter().map(|(word, gap)| format!("{gap}{word}")).collect();
        let plain: Vec<_> = words.iter().map(|(word, _)| word.as_str()).collect();
        prop_assert_eq!(field(&format!("A: {noise}\nDepends:{value}\nB: c\n d\n"), "Depends"), plain.join(" "));
    }
}
