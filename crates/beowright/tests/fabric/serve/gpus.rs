//! With a stand-in for nvidia-smi, which prints what users have reported of the real one.

use std::{fs, os::unix::fs::PermissionsExt};

use monitor::api::{Health, Nodes};

use super::running::Serve;
use crate::harness::{Sim, assert_has};

#[test]
fn a_gpu_that_is_lost_or_has_memory_errors_turns_its_node_red() {
    let sim = Sim::new("pair");
    fs::create_dir(sim.path("bin")).unwrap();
    sim.write("bin/nvidia-smi", format!("#!/bin/sh\n. {}\n", sim.path("answer").display()));
    fs::set_permissions(sim.path("bin/nvidia-smi"), fs::Permissions::from_mode(0o755)).unwrap();
    let answer = |script: &str| {
        sim.write("new", script);
        fs::rename(sim.path("new"), sim.path("answer")).unwrap();
    };
    let gpu =
        |index, errors| format!("echo {index}, GPU-{index}, 0, 1, 81559, 30, 70.1, {errors}, NVIDIA H100\n");
    let lost =
        "echo 'Unable to determine the device handle for GPU1: 0000:3B:00.0: GPU is lost.' >&2; exit 15";
    answer(&(gpu(0, 0) + &gpu(1, 0)));
    let mut command = sim.command("serve --no-fabric --listen 127.0.0.1:0 --state state --interval 1");
    command.env_clear().env("PATH", sim.path("bin"));
    let serve = Serve::of(command);

    answer(&(gpu(0, 0) + lost));
    assert_has(&serve.firing(&["gpu-lost"])[0].details[0], &["0000:3B:00.0"]);
    assert_eq!(serve.get::<Nodes>("/nodes").nodes[0].health, Health::Error);
    answer(&(gpu(0, 0) + &gpu(1, 2)));
    assert_has(&serve.firing(&["gpu-error"])[0].summary, &["GPU 1 of", "2 uncorrected memory errors"]);
    answer(lost);
    serve.firing(&["gpu-error", "gpu-lost"]);
    answer(&(gpu(0, 0) + &gpu(1, 0)));
    serve.firing(&[]);
}
