use spec::SlurmSource;

use crate::{MINIMAL, parse, source};

fn with(value: &str) -> String {
    format!("{MINIMAL}\n[slurm]\nsource = {value}\n")
}

#[test]
fn each_kind_of_source_is_read() {
    let read = |value| parse(&with(value)).unwrap().slurm.source;
    assert_eq!(parse(MINIMAL).unwrap().slurm.source, SlurmSource::Distribution { is_stated: false });
    assert_eq!(read(r#""distribution""#), SlurmSource::Distribution { is_stated: true });
    assert_eq!(read(r#"{ installed = "/opt//slurm/" }"#), SlurmSource::Installed("/opt/slurm".into()));
    assert!(
        matches!(read(r#"{ tarball = "a.bz2" }"#), SlurmSource::Tarball(file) if file.path().as_os_str() == "/site/a.bz2")
    );
    assert!(
        matches!(read(r#"{ packages = "debs" }"#), SlurmSource::Packages { folder, .. } if folder.as_os_str() == "/site/debs")
    );
}

#[test]
fn a_source_that_names_no_single_slurm_is_refused() {
    for (value, why) in [
        (r#""slurm.tar.bz2""#, "cannot be"),
        ("true", "takes a string"),
        ("{}", "names no Slurm"),
        (r#"{ tarball = "a", installed = "/b" }"#, "has both"),
        (r#"{ tarbal = "a" }"#, "unknown key"),
        (r#"{ packages = "" }"#, "is empty"),
        (r#"{ tarball = "https://example.org/a" }"#, "not a URL"),
        (r#"{ installed = "opt/slurm" }"#, "is relative"),
        (r#"{ installed = "/opt/$(x)" }"#, "holds '$'"),
        (r#"{ tarball = "none.tar.bz2" }"#, "/site/none.tar.bz2 is missing"),
    ] {
        let error = source(&with(value)).load().unwrap_err().to_string();
        assert!(error.contains(why), "{value}: {error}");
    }
}
