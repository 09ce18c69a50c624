use protocol::evidence::GpuText;

use super::*;
use crate::{
    alerts::gpus::{FullSets, NormalRows, Wanted, evaluate_gpus},
    feed::{Gpu, GpuListing, Gpus},
};

/// The GPUs of n1, of which the first is as given.
fn listing(first: Gpu, count: u32, losses: &[&str]) -> Gpus {
    let others = (1..count).map(|index| Gpu { index, ..Gpu::default() });
    let gpus = [first].into_iter().chain(others).map(|gpu| Gpu { node: "n1".into(), ..gpu }).collect();
    let losses = losses.iter().map(|&line| line.to_owned()).collect();
    let listings = vec![GpuListing {
        node: "n1".into(),
        devices: Some(count as usize),
        losses,
        ..GpuListing::default()
    }];
    Gpus { gpus, listings, unreachable: Vec::new() }
}

fn news(alert_log: &mut AlertLog, gpus: &Gpus, wanted: Wanted, normal: &NormalRows) -> Vec<String> {
    news_with(alert_log, gpus, wanted, normal, &mut FullSets::default())
}

fn news_with(
    alert_log: &mut AlertLog,
    gpus: &Gpus,
    wanted: Wanted,
    normal: &NormalRows,
    full: &mut FullSets,
) -> Vec<String> {
    full.learn(gpus, wanted);
    (0..2).for_each(|_| alert_log.apply(evaluate_gpus(gpus, wanted, normal, full), 0.0));
    let line = |Announcement { alert, .. }| {
        if alert.resolved.is_some() { "resolved".to_owned() } else { alert.summary }
    };
    alert_log.take_effects().announcements.into_iter().map(line).collect()
}

#[test]
fn a_lost_gpu_is_an_alert_until_it_is_seen_again() {
    let nodes = vec![Node { name: "n1".into(), gpus: Some(4), ..Node::default() }];
    let (slurm, mut alert_log) = (Slurm { nodes, ..Slurm::default() }, AlertLog::default());
    let (some, four) = (|count| listing(Gpu::default(), count, &[]), Wanted::By(&slurm));
    for (gpus, wanted, told) in [
        (some(4), four, &[][..]),
        (some(3), four, &["n1 shows 3 of the 4 GPUs that Slurm gives it"]),
        (some(3), Wanted::NotYetKnown, &[]),
        (Gpus::default(), four, &[]),
        (some(4), four, &["resolved"]),
        (listing(Gpu::default(), 3, &["GPU is lost"]), Wanted::NoSlurm, &["n1 has lost 1 GPU"]),
    ] {
        assert_eq!(news(&mut alert_log, &gpus, wanted, &NormalRows::default()), told);
    }
}

#[test]
fn each_fault_of_a_card_is_an_alert_and_that_of_a_program_is_none() {
    let xid = |code| Gpu { last_xid: Some(code), ..Gpu::default() };
    let look = |alert_log: &mut AlertLog, gpu| {
        news(alert_log, &listing(gpu, 2, &[]), Wanted::NoSlurm, &NormalRows::default())
    };
    for (gpu, what) in [
        (xid(79), "has fallen off the bus (Xid 79)"),
        (xid(48), "has had an uncorrected memory error (Xid 48)"),
        (Gpu { uncorrected_ecc_errors: Some(2), ..Gpu::default() }, "has had 2 uncorrected memory errors"),
        (Gpu { row_remap_failed: Some(true), ..Gpu::default() }, "cannot remap a bad row of its memory"),
        (Gpu { needs_reset: true, ..Gpu::default() }, "needs a reset"),
    ] {
        let mut alert_log = AlertLog::default();
        assert_eq!(look(&mut alert_log, xid(13)), NOTHING);
        assert_eq!(look(&mut alert_log, gpu), [format!("GPU 0 of n1 {what}")]);
        assert_eq!(look(&mut alert_log, xid(13)), NOTHING);
        assert_eq!(look(&mut alert_log, xid(0)), ["resolved"]);
    }
}

#[test]
fn remapped_rows_are_an_alert_until_their_count_is_accepted() {
    let rows = |count| listing(Gpu { uncorrectable_remapped_rows: Some(count), ..Gpu::default() }, 1, &[]);
    let (mut alert_log, mut normal) = (AlertLog::default(), NormalRows::default());
    let told = news(&mut alert_log, &rows(1), Wanted::NoSlurm, &normal);
    assert_eq!(told, ["GPU 0 of n1 has remapped 1 row after uncorrected memory errors"]);
    alert_log.mark_accepted(&alert_log.causes()[0], 0.0);
    normal.accept(&rows(1), &alert_log.accepted("gpus"));
    assert_eq!(news(&mut alert_log, &rows(1), Wanted::NoSlurm, &normal), ["resolved"]);
    assert!(news(&mut alert_log, &rows(2), Wanted::NoSlurm, &normal)[0].contains("2 rows"));
}

/// Each step has what nvidia-smi prints on n1, and what people are told then.
fn assert_story(count: Option<u32>, steps: &[(String, &[&str])]) {
    let slurm =
        Slurm { nodes: vec![Node { name: "n1".into(), gpus: count, ..Node::default() }], ..Slurm::default() };
    let wanted = if count.is_some() { Wanted::By(&slurm) } else { Wanted::NoSlurm };
    let (mut alert_log, mut full) = (AlertLog::default(), FullSets::default());
    for (text, told) in steps {
        let mut gpus = Gpus::default();
        crate::sources::gpus::add(&mut gpus, "n1", Ok(GpuText::Smi(text.clone())));
        assert_eq!(
            news_with(&mut alert_log, &gpus, wanted, &NormalRows::default(), &mut full),
            *told,
            "{text}"
        );
    }
}

fn row(index: u32, busy: &str, temperature: &str) -> String {
    format!("{index}, GPU-{index}, {busy}, 1, 81559, {temperature}, 70.1, 0, NVIDIA H100\n")
}

#[test]
fn a_failure_in_place_of_a_value_is_an_alert() {
    let with = |busy, temperature| row(0, "5", "30") + &row(1, busy, temperature);
    assert_story(
        Some(2),
        &[
            (with("[Not Supported]", "[N/A]"), &[]),
            (with("[Unknown Error]", "30"), &["GPU 1 of n1 cannot be read: nvidia-smi says [Unknown Error]"]),
            (with("5", "30"), &["resolved"]),
            (with("5", "ERR!"), &["GPU 1 of n1 cannot be read: nvidia-smi says ERR!"]),
        ],
    );
    assert_story(None, &[(["ERR!"; 9].join(", "), &["n1 has lost 1 GPU"])]);
}

#[test]
fn a_gpu_stays_lost_while_they_cannot_be_counted_and_no_card_has_come_back() {
    assert_story(
        Some(2),
        &[
            (row(0, "5", "30"), &["n1 shows 1 of the 2 GPUs that Slurm gives it"]),
            (row(0, "[N/A]", "30"), &[]),
            (row(0, "[N/A]", "30") + &row(1, "5", "30"), &["resolved"]),
        ],
    );
    let split = |cards| (0..cards).map(|index| row(index, "[N/A]", "30")).collect::<String>();
    assert_story(
        Some(21),
        &[
            (split(3), &[]),
            (split(1) + "GPU is lost", &["n1 has lost 1 GPU"]),
            (split(2), &[]),
            (split(3), &["resolved"]),
        ],
    );
}

#[test]
fn the_loss_of_all_gpus_is_an_alert() {
    for none in [
        "No devices were found",
        "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver. Make sure that it runs.",
        "Failed to initialize NVML: Driver/library version mismatch\nNVML library version: 550.54",
    ] {
        assert_story(Some(0), &[(none.into(), &[])]);
        let told = ["n1 shows 0 of the 1 GPU that Slurm gives it"];
        assert_story(Some(1), &[(none.into(), &told), (row(0, "5", "30"), &["resolved"])]);
        assert_story(None, &[("GPU is lost".into(), &["n1 has lost 1 GPU"]), (none.into(), &[])]);
    }
}
