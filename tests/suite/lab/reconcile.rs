use std::collections::BTreeSet;

use super::Lab;
use crate::support::{assert_has, records, rows};

/// Adds a record of 2 CPUs as slurmctld would send it. Its times are in 2026, and an empty one is unknown.
fn add_job(lab: &Lab, id: u32, user: &str, state: u32, times: [&str; 3]) {
    let [submit, start, end] = times
        .map(|time| if time.is_empty() { "0".to_owned() } else { lab.shell(&format!("date +%s -d '2026-{time}'")) });
    let association = |column: &str, other: &str| {
        format!("coalesce((select {column} from hist_assoc_table where user = '{user}'), {other})")
    };
    lab.sql(&format!(
        "insert ignore into hist_job_table (mod_time, account, id_assoc, id_job, id_user, id_group, id_qos, het_job_id, het_job_offset, \
         cpus_req, nodes_alloc, job_name, `partition`, nodelist, state, timelimit, time_submit, time_eligible, time_start, time_end, \
         tres_alloc, tres_req) values (1, {}, {}, {id}, 0, 0, 1, 0, 4294967294, 2, 1, 'job', 'cpu', 'c0001', {state}, 60, {submit}, \
         {submit}, {start}, {end}, '1=2,4=1', '1=2,4=1')",
        association("acct", "''"),
        association("id_assoc", "0"),
    ));
}

#[test]
#[ignore = "needs root and Slurm"]
fn every_cause_is_found_and_an_altered_sum_is_not_explained_away() {
    let (lab, [running, completed, resizing]) = (Lab::with_history(3000), [1, 3, 8192]);
    // Slurm 24.11 stores a resize like this. 22.05 moves the Start, and so has no overlap.
    add_job(&lab, 1, "u0001", resizing, ["03-10 08:00", "03-10 08:00", "03-10 10:20"]);
    add_job(&lab, 1, "u0001", completed, ["03-10 10:20", "03-10 08:00", "03-10 12:00"]);
    add_job(&lab, 2, "u0002", running, ["03-31 20:00", "03-31 20:00", ""]);
    add_job(&lab, 3, "nobody", completed, ["03-11 08:00", "03-11 08:00", "03-11 09:00"]);
    add_job(&lab, 4, "u0003", completed, ["03-31 23:00", "03-31 23:00", "04-01 01:00"]);
    add_job(&lab, 5, "u0004", completed, ["05-02 08:00", "05-02 08:00", "05-02 09:00"]);
    lab.sql(
        "update hist_job_table set time_suspended = 1200 where id_job = 4; insert into hist_suspend_table (job_db_inx, id_assoc, \
         time_start, time_end) select job_db_inx, id_assoc, time_start + 60, time_start + 1260 from hist_job_table where id_job = 4",
    );
    lab.shell("sacctmgr -i rollup 2026-02-01 2026-05-01");
    let reconcile = |more: &str| lab.run(&format!("reconcile -M hist --tres cpu --format csv {more}"));
    let causes = |csv: String| records(&csv).into_iter().map(|row| row["cause"].clone()).collect::<BTreeSet<_>>();

    lab.shell("sacct -M hist -anXP -S 2026-03-02 -E 2026-03-03 -o JobID,User,Account,Start,End,AllocTRES > unnamed");
    lab.run("reconcile -i unnamed --columns JobID,User,Account,Start,End,AllocTRES -M other --period 2026-03-02")
        .refused(&["cluster other", "--sreport"]);
    let march = reconcile("--period 2026-03").ok();
    let expected = [
        ",root,cpu,no-association,-7200",
        "lab000,u0001,cpu,resize-overlap,2400",
        "lab001,u0002,cpu,runaway,21600",
        "lab002,u0003,cpu,suspension,-1200",
    ];
    assert_eq!((&rows(&march)[..4], rows(&march).len()), (&expected[..], 5));
    assert_has(&march, &["vision,,cpu,idle-reservation,"]);
    assert_has(&reconcile("-S 2026-04-01 -E 2026-06-01").ok(), &["lab003,u0004,cpu,not-rolled-up,-7200"]);
    assert!(causes(reconcile("-S 2026-03-02T10:20 -E 2026-03-04T15:45").ok()).contains("window-rounding"));
    assert!(causes(reconcile("--period 2026-03 -r gpu").ok()).contains("filter-ignored"));
    for (report, filter, cause) in
        [("-t hours user top", "", "unit-rounding"), ("job sizesbyaccount users=u0001", "-u u0001", "filter-ignored")]
    {
        lab.shell(&format!("sreport -M hist {report} start=2026-03-02 end=2026-03-09 > printed"));
        assert!(
            causes(lab.run(&format!("reconcile --sreport printed {filter} --format csv")).ok()).contains(cause),
            "{report}"
        );
    }
    let usual: i128 = lab
        .shell("sacct -M hist -anXP -S 2026-03-02 -E 2026-03-20 -o CPUTimeRAW")
        .lines()
        .map(|line| line.parse::<i128>().unwrap())
        .sum();
    let table = lab.run("reconcile -M hist -S 2026-03-02 -E 2026-03-20 --unit seconds").ok();
    assert_eq!(table.split_whitespace().last().unwrap().replace(',', ""), usual.to_string());

    let alter = |by: i32| {
        lab.sql(&format!("update hist_assoc_usage_month_table set alloc_secs = alloc_secs + {by} where id_tres = 1 and id = (select id_assoc from hist_assoc_table where user = 'u0007')"))
    };
    alter(1);
    assert_has(&reconcile("--period 2026-03").exits(1).out, &["lab001,u0007,cpu,unexplained,1\n"]);
    alter(-1);

    let days = lab.shell("echo $(( ($(date +%s) - $(date +%s -d 2026-03-05)) / 86400 ))");
    lab.set_for_slurmdbd(&format!("PurgeJobAfter={days}days"));
    lab.shell(&format!("sacctmgr -i archive dump Directory=$LAB Jobs PurgeJobAfter={days}days"));
    assert!(causes(reconcile("--period 2026-03").ok()).contains("purged-jobs"));
}

#[test]
#[ignore = "needs root and Slurm"]
fn jobs_from_before_their_association_and_of_a_deleted_one_are_the_real_sreports() {
    let lab = Lab::with_history(300);
    lab.shell(
        "sacctmgr -i add account temp parent=dept0 cluster=hist; sacctmgr -i add user gone account=temp cluster=hist",
    );
    for (id, user) in (1..).zip(["u0001", "u0001", "u0002", "gone", "nobody", "nobody"]) {
        add_job(&lab, id, user, 3, ["05-10 08:00", "05-10 08:00", &format!("05-10 08:{:02}", 1 << (id - 1))]);
    }
    // root has the name of the jobs' user id, and gains an association with the account of job 2 only afterwards.
    lab.sql(
        "update hist_job_table set id_assoc = 0 where id_job = 2; update hist_job_table set account = 'dept0' where id_job = 5",
    );
    lab.shell(
        "sacctmgr -i add user root account=lab000 cluster=hist; sacctmgr -i delete user gone; sacctmgr -i delete account temp; \
         sacctmgr -i rollup 2026-05-10 2026-05-12",
    );
    lab.run("sync -M hist --ledger ledger").ok();
    let sizes = ["", "FlatView", "accounts=lab000", "accounts=dept0", "accounts=root"]
        .map(|more| format!("job sizesbyaccount {more}"));
    for report in
        sizes.iter().map(String::as_str).chain(["cluster AccountUtilizationByUser", "cluster UserUtilizationByAccount"])
    {
        let words = format!("-P -M hist -t Seconds {report} start=2026-05-10 end=2026-05-11");
        // Only later versions have a column for the total.
        let first_columns =
            |table: String| Vec::from_iter(table.lines().map(|line| Vec::from_iter(line.split('|').take(7)).join("|")));
        let theirs = first_columns(lab.shell(&format!("sreport {words} | tee printed")));
        assert!(theirs.len() > 5, "{theirs:?}");
        for source in ["--live", "--ledger ledger"] {
            assert_eq!(first_columns(lab.run(&format!("{source} sreport {words}")).ok()), theirs, "{source} {words}");
            let causes = records(&lab.run(&format!("reconcile {source} --sreport printed --format csv")).ok());
            assert!(causes.iter().all(|row| row["cause"] == "no-association"), "{words}: {causes:?}");
        }
    }
}
