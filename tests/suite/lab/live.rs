use super::Lab;
use crate::support::{assert_has, records, rows, sum};

#[test]
#[ignore = "needs root and Slurm"]
fn awkward_jobs_are_the_same_live_and_from_an_export() {
    let lab = Lab::up("");
    let forged = "x\\nlab|999|999|eve|x|cpu|normal|||COMPLETED|1|1|1772323200|1772326800|3600|0||cpu01|cpu=99,node=1|";
    lab.submit("ana", &format!("-p gpu -w gpu03 --gres=gpu:2 -J $'{forged}' --wrap 'sleep 2'"));
    lab.submit("ben", "--array=1-3 -c 2 --wrap 'sleep 2'");
    lab.submit("cy", "-c 2 : -c 4 --wrap 'sleep 2'");
    let [requeued, resized, suspended] =
        ["-c 16", "-N 2 -n 8 --ntasks-per-node=4", "-c 8"].map(|shape| lab.start("ana", shape));
    lab.shell(&format!("sleep 2; scontrol requeue {requeued}; scontrol update jobid={resized} nodelist=cpu01; scontrol suspend {suspended}"));
    lab.until(&format!(
        "scontrol update jobid={requeued} starttime=now || true; squeue -j {requeued} -t running -h | grep ."
    ));
    lab.shell(&format!("sleep 3; scontrol resume {suspended}; sleep 3; scancel -u ana"));
    lab.drain();

    lab.export("-S now-1hour", "jobs");
    let question = "-S now-1hour --by job,user,gpu-type --tres cpu,gpu,mem --with jobs,efficiency";
    let live = lab.csv(question);
    assert_eq!(live, lab.csv(&format!("{question} -i jobs")));
    assert_eq!((rows(&live).len(), sum(&live, "jobs")), (9, 9));
    assert_has(&live, &["1,ana,v100,"]);
    assert_eq!(sum(&lab.csv("-S now-1hour --by job-name --tres cpu"), "cpu_seconds"), sum(&live, "cpu_seconds"));
    for job in [requeued, suspended] {
        let theirs =
            lab.shell(&format!("sacct -nXD -j {job} -o CPUTimeRAW | awk '{{ sum += $1 }} END {{ print sum }}'"));
        assert_eq!(records(&lab.csv(&format!("-j {job} --tres cpu")))[0]["cpu_seconds"], theirs);
    }
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_history_is_the_real_sreports_and_a_narrowed_or_failed_query_says_so() {
    let lab = Lab::with_history(4000);
    let question = "-M hist --period 2026-03 --tres cpu";
    let live = lab.csv(question);
    let theirs = lab.shell("sreport -M hist -nP -t seconds cluster UserUtilizationByAccount start=2026-03-01 end=2026-04-01 format=login,account,used");
    assert_eq!(rows(&live), rows(&format!("\n{}", theirs.replace('|', ","))));
    lab.export("-M hist -S 2026-03-01 -E 2026-04-01", "jobs");
    assert_eq!(lab.csv(&format!("{question} -i jobs")), live);

    lab.submit("ana", "--wrap 'sleep 2'");
    lab.submit("ben", "--wrap 'sleep 2'");
    lab.drain();
    lab.set_for_slurmdbd("PrivateData=jobs,users,events,reservations MaxQueryTimeRange=7-0");
    let as_ana = |arguments: &str| {
        lab.attempt(&format!("install -d -o ana $LAB/ana; cd $LAB/ana; runuser -u ana -- ../sledger {arguments}"))
    };
    let narrowed = as_ana("-S now-30days --by user --tres cpu --format csv").exits(0);
    assert_eq!(records(&narrowed.out).iter().map(|row| &row["user"]).collect::<Vec<_>>(), ["ana"], "{}", narrowed.err);
    assert_has(&narrowed.err, &["Only the jobs of ana", "PrivateData"]);
    lab.shell("cp sample/rates.toml $LAB/");
    as_ana("invoice --rates ../rates.toml").refused(&["PrivateData"]);
    assert_has(&as_ana("sync --ledger ledger --since now-1day").exits(0).err, &["not full coverage"]);
    as_ana("invoice --rates ../rates.toml --ledger ledger --period yesterday").refused(&["too low"]);

    lab.signal("slurmdbd", "STOP");
    let frozen = lab.run("--timeout 2");
    lab.signal("slurmdbd", "CONT");
    frozen.refused(&["timed out", "slurmdbd"]);
    lab.signal("slurmdbd", "TERM");
    lab.run("").refused(&["slurmdbd is running"]);
}
