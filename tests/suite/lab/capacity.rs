use super::Lab;
use crate::support::{assert_has, records, rows};

#[test]
#[ignore = "needs root and Slurm"]
fn an_uneven_job_is_exact_by_capture_or_by_sync_and_bounded_without() {
    let lab = Lab::up("");
    lab.run("utilization --by reservation").refused(&["no reservation is known to Slurm"]);
    lab.example("prolog-slurmctld");
    lab.edit_conf(&format!("$ a PrologSlurmctld={}/prolog-slurmctld", lab.folder));
    // What these two leave free is 2, 4 and 1 GPUs.
    lab.start("ben", "-p gpu -w gpu01 --gres=gpu:2");
    lab.start("ben", "-p gpu -w gpu03 --gres=gpu:1");
    let job = lab.start("ana", "-p gpu -N 3 -n 7 --gpus=7");
    lab.shell("sledger sync --ledger synced; sleep 2; scancel -u ana; scancel -u ben");
    lab.drain();
    lab.shell("sledger sync --ledger ledger; sledger sync --ledger synced");

    let seconds: u64 = lab.shell(&format!("sacct -nXP -j {job} -o ElapsedRaw")).parse().unwrap();
    let truth = [("gpu01", 2 * seconds), ("gpu02", 4 * seconds), ("gpu03", seconds)];
    let question = format!("-j {job} --by node --tres gpu --bounds");
    for ledger in ["ledger", "synced"] {
        assert_eq!(
            rows(&lab.csv(&format!("{question} --ledger {ledger}"))),
            truth.map(|(node, held)| format!("{node},{held},{held},{held}"))
        );
        assert_has(&lab.run(&format!("job {job} --ledger {ledger}")).ok(), &["capture"]);
    }
    // Typed counts and the batch step would give the split away, so this export has neither.
    lab.shell(&format!(
        "sacct -XP -j {job} -o JobID,Start,End,NodeList,AllocTRES | sed -E 's/gres.gpu:[av]100=[0-9]+,//g' > jobs"
    ));
    let guess = format!("{question} -i jobs -i {}/slurm.conf", lab.folder);
    assert_has(&lab.run(&guess).ok(), &["~"]);
    for (row, (_, held)) in records(&lab.csv(&guess)).iter().zip(truth) {
        assert!([row["gpu_seconds_min"].parse().unwrap(), held, row["gpu_seconds_max"].parse().unwrap()].is_sorted());
    }
}

#[test]
#[ignore = "needs root and Slurm"]
fn each_kind_of_reservation_is_reported_right() {
    let lab = Lab::up("");
    let reserve = |name: &str, options: &str| {
        lab.shell(&format!("scontrol create reservationname={name} start=now duration=60 {options}"))
    };
    lab.start("ben", "-p gpu -w gpu03 --gres=gpu:1 -c 2");
    reserve("ignoring", "users=dee nodes=gpu03 flags=ignore_jobs");
    reserve("changed", "users=dee nodes=gpu01");
    reserve("partial", "users=ana nodes=cpu01 corecnt=8");
    reserve("maintenance", "users=root nodes=cpu02 flags=maint");
    lab.shell("sleep 2; scontrol update reservationname=changed nodes=gpu[01-02]");
    reserve("overlapping", "users=cy nodes=gpu02 flags=overlap");
    reserve("flex", "users=ben licenses=matlab:2 flags=flex,license_only");
    lab.start("dee", "-p gpu --reservation=changed -w gpu01 --gres=gpu:3 -c 4");
    lab.start("cy", "-p gpu --reservation=overlapping --gres=gpu:1 -c 6");
    lab.start("ana", "--reservation=partial -c 2");
    lab.start("ben", "--reservation=flex -w cpu01 -L matlab:1 -c 10");

    let start: u32 = lab.shell("sleep 1; date +%s; sleep 3").parse().unwrap();
    lab.run("sync --ledger ledger").ok();
    for source in ["--live", "--ledger ledger"] {
        let second = |more: &str| lab.csv(&format!("utilization {source} -S uts{start} -E uts{} {more}", start + 1));
        let parts =
            |csv: String| rows(&csv).iter().map(|row| row.rsplit_once(',').unwrap().0.to_owned()).collect::<Vec<_>>();
        let expected = [
            "changed,cpu,64,4,6,0,54,0,0",
            "changed,gpu,8,3,1,0,4,0,0",
            "flex,license/matlab,2,1,0,0,1,0,0",
            "ignoring,cpu,16,0,2,0,14,0,0",
            "ignoring,gpu,2,0,1,0,1,0,0",
            "maintenance,cpu,64,0,0,64,0,0,0",
            "overlapping,cpu,32,6,0,0,26,0,0",
            "overlapping,gpu,4,1,0,0,3,0,0",
            "partial,cpu,8,2,0,0,6,0,0",
        ];
        assert_eq!(parts(second("--by reservation --tres cpu,gpu,license/matlab")), expected);
        assert_eq!(parts(second("")), ["lab,cpu,208,24,0,64,74,46,0", "lab,gpu,10,5,0,0,5,0,0"]);
    }
    // Before the change, the reservation held one node.
    let first = lab.shell("SLURM_TIME_FORMAT=%s sacctmgr -nP show reservation name=changed start=now-1hour format=start | sort | head -n 1");
    let window = format!("-S uts{first} -E uts{}", first.parse::<u32>().unwrap() + 1);
    assert_has(&lab.csv(&format!("utilization --reservation changed --tres gpu {window}")), &["changed,gpu,4,0,"]);
}
