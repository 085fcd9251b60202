use std::process::Stdio;

use super::Lab;
use crate::support::{Dice, assert_has, sum};

/// Syncs, and compares the ledger with the live cluster up to the moment before.
#[track_caller]
fn sync_and_compare(lab: &Lab, resources: &str) {
    let question =
        format!("-S now-1hour -E uts{} --by job,state --tres {resources} --with jobs", lab.shell("date +%s; sleep 1"));
    assert_eq!(lab.run("sync --ledger ledger").ok(), "");
    assert_eq!(lab.csv(&format!("{question} --ledger ledger")), lab.csv(&question));
}

#[test]
#[ignore = "needs root and Slurm"]
fn the_ledger_equals_the_live_cluster_before_during_and_after_every_upset() {
    let lab = Lab::up("MinJobAge=2");
    sync_and_compare(&lab, "cpu");
    let [requeued, resized, suspended, lost, runaway] =
        ["-c 16", "-N 2 -n 8 --ntasks-per-node=4", "-c 8", "-c 3", "-c 5"].map(|shape| lab.start("ana", shape));
    sync_and_compare(&lab, "cpu");
    lab.shell(&format!("scontrol requeue {requeued}; scontrol update jobid={resized} nodelist=cpu01; scontrol suspend {suspended}; sleep 3"));
    // A suspension that is still going on is spread up to the moment of each query, so CPU time would differ.
    sync_and_compare(&lab, "node,mem");
    lab.shell(&format!("scancel {suspended}; scontrol update jobid={requeued} starttime=now"));
    lab.until(&format!("sacct -nX -j {requeued} | grep RUNNING"));
    lab.await_details();
    sync_and_compare(&lab, "cpu");

    lab.signal("slurmdbd", "TERM");
    lab.shell(&format!("scancel {lost}"));
    lab.submit("ben", "--wrap 'sleep 1'");
    lab.run("sync --ledger ledger").refused(&["slurmdbd"]);
    lab.shell("sleep 4; $TOOLS/slurm-lab restart-dbd; sledger sync --ledger ledger; scancel -u ana");
    lab.drain();
    lab.sql(&format!("update lab_job_table set time_end = 0, state = 1 where id_job = {runaway}"));
    // The last sync may have come before or after the controller's backlog, but not after this job's end.
    lab.until(&format!("! scontrol show job {runaway}"));
    sync_and_compare(&lab, "cpu");
    assert_has(&lab.run("--ledger ledger -S now-1hour").exits(0).err, &["Runaway", &format!("job {runaway}.")]);
    lab.shell("echo y | sacctmgr show runawayjobs");
    sync_and_compare(&lab, "cpu");
    lab.run("status --ledger ledger --verify --max-age 5min").ok();

    let cron = lab.example("sledger.cron");
    let (path, line) = cron[cron.find("PATH=").unwrap()..].split_once('\n').unwrap();
    assert_eq!(lab.shell(&format!("{path}; {}", line.split_once("* slurm ").unwrap().1)), "");
    lab.example("sledger-sync.timer");
    let service = lab.example("sledger-sync.service");
    lab.shell(service.lines().find_map(|line| line.strip_prefix("ExecStart=")).unwrap());
}

#[test]
#[ignore = "needs root and Slurm"]
fn kills_a_full_disk_and_a_purge_lose_nothing() {
    let (lab, mut dice) = (Lab::with_history(2000), Dice::new(1));
    let question = "-M hist --period 2026 --every month --tres cpu,gpu --with jobs";
    let (whole, sync) = (lab.csv(question), "sync -M hist --since 2026-02-01 --ledger");
    let began = std::time::Instant::now();
    lab.run(&format!("{sync} ledger")).ok();
    let length = began.elapsed();
    // Among the thousands of connections here, slurmdbd can fail to reach its database. cron would try again.
    let run_sync = |arguments: &str| match lab.run(arguments) {
        outcome if outcome.err.contains("Unable to connect to database") => lab.run(arguments).ok(),
        outcome => outcome.ok(),
    };
    for kill in 0..100 {
        if kill % 5 == 0 {
            lab.shell("rm -r ledger");
            run_sync("sync -M hist --since now --ledger ledger");
        }
        let mut writer = lab.sledger(&format!("{sync} ledger")).stderr(Stdio::null()).spawn().unwrap();
        // Most of a sync is asking, and the writing comes last.
        std::thread::sleep(length.mul_f64(dice.0.f64().sqrt() * 1.1));
        writer.kill().unwrap();
        writer.wait().unwrap();
        assert!(sum(&lab.csv(&format!("{question} --ledger ledger")), "jobs") <= sum(&whole, "jobs"));
        if kill % 5 == 4 {
            run_sync(&format!("{sync} ledger"));
            assert_eq!(lab.csv(&format!("{question} --ledger ledger")), whole);
        }
    }

    let on_small_disk = format!(
        "mkdir disk; mount -t tmpfs -o size=60k tmpfs disk; full=0
        for size in $(seq 60 20 500) 9000; do
            mount -o remount,size=${{size}}k disk
            sledger {sync} disk/ledger 2> errors || {{ grep -q 'No space left' errors; full=$((full + 1)); }}
            sledger status --verify --ledger disk/ledger > /dev/null
        done
        [ $full -gt 1 ]; sledger {question} --ledger disk/ledger --format csv --unit seconds"
    );
    lab.place.write("script", on_small_disk);
    assert_eq!(lab.shell("unshare --mount bash -e script"), whole.trim_end());

    lab.shell("sacctmgr -i archive dump Directory=$LAB Jobs PurgeJobAfter=1hours");
    lab.run(&format!("{sync} ledger")).ok();
    assert_eq!((sum(&lab.csv(question), "jobs"), lab.csv(&format!("{question} --ledger ledger"))), (0, whole));
}

#[test]
#[ignore = "needs root and Slurm"]
fn steps_are_kept_where_only_a_few_jobs_still_have_them() {
    let lab = Lab::with_history(8000);
    // What a purge leaves, and a day on which steps were stored.
    for (ledger, chosen) in [
        ("none", "and 0"),
        ("last", "order by time_end desc limit 1"),
        ("day", "and from_unixtime(time_end) like '2026-03-10%'"),
    ] {
        lab.sql(&format!(
            "delete from hist_step_table; insert ignore into hist_step_table (job_db_inx, id_step, nodelist, nodes_alloc, state, \
             step_name, time_start, time_end, user_sec, tres_alloc) select job_db_inx, 0, nodelist, nodes_alloc, 3, 'step', time_start, \
             time_end, 1, tres_alloc from hist_job_table where time_start > 0 and time_end > time_start {chosen}"
        ));
        lab.run(&format!("sync -M hist --ledger {ledger}")).ok();
        lab.export("-M hist -S 2026-01-01 -E 2027-01-01", "export");
        let report = |source: &str| {
            lab.run(&format!("{source} --period 2026 --by cluster --tres cpu --with efficiency,jobs --format csv")).ok()
        };
        let stored = report(&format!("--ledger {ledger}"));
        assert_eq!(stored, report("-i export"));
        assert_eq!(stored.contains(",,,,"), ledger == "none", "{stored}");
    }
}
