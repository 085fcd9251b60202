use super::Lab;
use crate::support::{Dice, assert_has, records};

const PARTITIONS: usize = 8;

fn random_weights(dice: &mut Dice) -> String {
    let terms: [&[&str]; 7] = [
        &["", "CPU=1", "CPU=0.7", "cpu=0.1", "CPU=2.35", "CPU=512K"],
        &["", "Mem=0.25G", "mem=0.003", "Mem=100T", "Mem=0.001M"],
        &["", "", "Node=1.5"],
        &["", "GRES/gpu=4", "gres/gpu=0.3"],
        &["", "GRES/gpu:a100=16.1"],
        &["", "GRES/gpu:v100=6.5"],
        &["", "License/matlab=3.3"],
    ];
    terms.iter().map(|choices| dice.pick(choices)).filter(|term| !term.is_empty()).collect::<Vec<_>>().join(",")
}

fn random_jobs_are_billed_as_slurm_bills_them(flags: &str, seed: u64) {
    let mut dice = Dice::new(seed);
    let partition = |index| match random_weights(&mut dice) {
        weights if index == 0 || weights.is_empty() => format!("PartitionName=p{index} Nodes=ALL\n"),
        weights => format!("PartitionName=p{index} Nodes=ALL TRESBillingWeights=\"{weights}\"\n"),
    };
    let lab = Lab::up(&format!(
        "{flags}\nAccountingStorageEnforce=limits\n{}",
        (0..PARTITIONS).map(partition).collect::<String>()
    ));
    let job = |index: usize| {
        let shape =
            format!("-N {} -c {} --mem={}M", dice.pick(&[1, 1, 1, 2]), dice.0.u32(1..11), dice.0.u32(50..30_000));
        let gpus = if index.is_multiple_of(3) {
            dice.pick(&["--gres=gpu:1", "--gres=gpu:a100:2", "-N 1 --gres=gpu:v100:1"])
        } else {
            ""
        };
        let rest = format!(
            "{} --qos={}",
            dice.pick(&["", "", "", "", "", "-L matlab:1"]),
            dice.pick(&["normal", "high", "scavenger"])
        );
        format!(
            "runuser -u {} -- sbatch -Q -o /dev/null -p p{} {shape} {gpus} {rest} --wrap 'sleep 1'\n",
            dice.pick(&["ben", "cy", "dee"]),
            index % PARTITIONS
        )
    };
    lab.shell(&format!("cd /tmp\n{}", (0..200).map(job).collect::<String>()));
    lab.drain();
    assert_has(&lab.run("billing --verify -S now-1hour").ok(), &["200 runs checked. Each has"]);

    let ours = records(&lab.csv("billing -S now-1hour --by user"));
    assert_eq!(ours.len(), 3);
    for row in ours {
        // sshare prints a whole number.
        let theirs: f64 = lab.shell(&format!("sshare -nPU -u {} -o RawUsage", row["user"])).parse().unwrap();
        assert!((row["fairshare_seconds"].parse::<f64>().unwrap() - theirs).abs() <= 1.0, "{row:?} against {theirs}");
    }
}

#[test]
#[ignore = "needs root and Slurm"]
fn summed_terms_are_slurms() {
    random_jobs_are_billed_as_slurm_bills_them("", 1);
}

#[test]
#[ignore = "needs root and Slurm"]
fn max_tres_is_slurms() {
    random_jobs_are_billed_as_slurm_bills_them("PriorityFlags=MAX_TRES", 2);
}

#[test]
#[ignore = "needs root and Slurm"]
fn the_ledger_keeps_past_weights_and_without_it_the_change_is_dated() {
    let lab = Lab::up("");
    let run_a_job = || {
        let job = lab.submit("ana", "-c 4 --wrap 'sleep 1'");
        lab.drain();
        lab.shell(&format!("sacct -nXP -j {job} -o Start")).replace('T', " ")
    };
    lab.run("sync --ledger ledger").ok();
    let before = run_a_job();
    lab.edit_conf("s/CPU=1.0,/CPU=3.0,/");
    let after = run_a_job();
    lab.run("sync --ledger ledger").ok();
    assert_has(&lab.run("billing --verify --ledger ledger -S now-1hour").ok(), &["2 runs checked. Each has"]);
    assert_has(
        &lab.run("billing --verify -S now-1hour").exits(1).err,
        &[&format!("changed between {before} and {after}")],
    );
}
