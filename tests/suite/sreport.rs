//! `sreport` and `reconcile`, against answers that the real sreport gave.

use crate::support::{Place, SLEDGER, assert_has, records, rows};

const SAMPLE: &str = "-i sample/cluster --timezone Europe/Berlin";
const MONTH: &str = "data/sreport/cluster_AccountUtilizationByUser_2026-03-01_2026-04-01.txt";

#[test]
fn the_reports_are_the_real_sreports_byte_for_byte() {
    let place = Place::new();
    for file in std::fs::read_dir(place.path("data/sreport")).unwrap() {
        let name = file.unwrap().file_name().into_string().unwrap();
        let [group, report, start, end] = name.trim_end_matches(".txt").split('_').collect::<Vec<_>>()[..] else {
            panic!("{name}")
        };
        let printed = place
            .run(&format!(
                "{SAMPLE} sreport -P -t Seconds -T cpu,mem,gres/gpu {group} {report} start={start} end={end}"
            ))
            .ok();
        assert_eq!(printed, place.read(&format!("data/sreport/{name}")));
    }
}

#[test]
fn it_answers_under_the_name_sreport_and_refuses_what_it_does_not_support() {
    let place = Place::new();
    place.run("import --ledger ledger sample/cluster").ok();
    std::os::unix::fs::symlink(SLEDGER, place.path("sreport")).unwrap();
    let script =
        "TZ=Europe/Berlin SLEDGER_LEDGER=ledger ./sreport -t hourper u t t=3 s=03/23/26 e=2026-03-30 --tres=gres/gpu";
    assert_eq!(place.shell(script).ok(), place.read("sample/sreport-top.txt"));
    let refusals = [
        ("cluster WCKeyUtilizationByUser", "not supported"),
        ("user top qos=high", "qos=high"),
        ("--federation user top", "--federation"),
        ("user top format=Nonsense", "Nonsense"),
        ("-t weeks user top", "weeks"),
        ("user top start=someday", "someday"),
    ];
    refusals
        .into_iter()
        .for_each(|(words, cause)| place.run(&format!("--ledger ledger sreport {words}")).refused(&[cause]));
}

#[test]
fn idle_reservation_time_is_the_only_difference_and_an_altered_figure_is_unexplained() {
    let place = Place::new();
    let reconcile = |file: &str| place.run(&format!("reconcile {SAMPLE} --format csv --sreport {file}"));
    assert_eq!(rows(&reconcile(MONTH).ok()), ["vision,,cpu,idle-reservation,14304592"]);
    place.write("altered", place.read(MONTH).replace("|u0005||cpu|85499470", "|u0005||cpu|85499471"));
    assert_has(&reconcile("altered").exits(1).out, &["lab000,u0005,cpu,unexplained,1\n"]);
    let causes: Vec<String> =
        records(&reconcile("sample/sreport-account.txt").ok()).iter().map(|row| row["cause"].clone()).collect();
    assert!(causes.iter().all(|cause| cause == "idle-reservation" || cause == "unit-rounding"), "{causes:?}");
}

/// sreport's output for 1 March, in minutes. Each row is an account, a user and a figure.
fn printed(rows: &[&str]) -> String {
    let banner = "Cluster/Account/User Utilization 2026-03-01T00:00:00 - 2026-03-01T23:59:59 (86400 secs)\nUsage reported in CPU Minutes";
    let rows: String = rows.iter().map(|row| format!("c|{row}\n")).collect();
    format!("-----\n{banner}\n-----\nCluster|Account|Login|Used\n{rows}")
}

#[test]
fn each_cause_gets_what_its_evidence_shows() {
    let header = "JobID|User|Account|State|Submit|Start|End|Elapsed|Timelimit|AllocTRES\n";
    let job = |id: u32, user: &str, state: &str, [submit, start, end]: [&str; 3], elapsed: &str| {
        let at = |time: &str| if time.is_empty() { "Unknown".to_owned() } else { format!("2026-03-{time}:00") };
        format!("{id}|{user}|x|{state}|{}|{}|{}|{elapsed}|01:00:00|cpu=1,node=1\n", at(submit), at(start), at(end))
    };
    let ten = job(1, "a", "COMPLETED", ["01T01:00", "01T01:00", "01T01:10"], "00:10:00");
    let four = job(2, "b", "COMPLETED", ["01T22:00", "01T22:00", "01T22:04"], "00:04:00");
    let resized = job(3, "a", "RESIZING", ["01T00:00", "01T00:00", "01T01:20"], "01:20:00")
        + &job(3, "a", "COMPLETED", ["01T01:20", "01T00:00", "01T02:00"], "02:00:00");
    let cases = [
        (
            ten.clone() + &four,
            &["root||14", "x||14", "x|a|14", "x|b|14"][..],
            &[
                "x,,cpu,account-total-per-user,-840",
                "x,a,cpu,account-total-per-user,240",
                "x,b,cpu,account-total-per-user,600",
            ][..],
        ),
        (ten.clone() + &four, &["root||10", "x||10", "x|a|10"], &["x,b,cpu,no-association,-240"]),
        // A whole day is one row of the rollup, so a part of it cannot be missing.
        (ten.clone() + &four.replace("|b|", "|a|"), &["x|a|10"], &["x,a,cpu,unexplained,-240"]),
        (resized, &["x|a|140"], &["x,a,cpu,resize-overlap,1200"]),
        (job(4, "a", "RUNNING", ["01T20:00", "01T20:00", ""], "9-00:00:00"), &["x|a|240"], &["x,a,cpu,runaway,10800"]),
        (
            job(5, "a", "COMPLETED", ["01T23:00", "01T23:00", "02T01:00"], "01:40:00"),
            &["x|a|40"],
            &["x,a,cpu,suspension,-600"],
        ),
        (
            job(5, "a", "COMPLETED", ["01T23:00", "01T23:00", "02T01:00"], "01:40:00"),
            &["x|a|30"],
            &["x,a,cpu,unexplained,-1200"],
        ),
        (ten.clone(), &["x|a|25"], &["x,a,cpu,unexplained,900"]),
    ];
    for (jobs, theirs, causes) in cases {
        let place = Place::with("jobs", header.to_owned() + &jobs);
        place.write("sreport", printed(theirs));
        let outcome = place
            .run("reconcile -i jobs --sreport sreport --format csv")
            .exits(causes[0].contains("unexplained").into());
        assert_eq!(rows(&outcome.out), causes);
    }
    let place = Place::with("jobs", header.to_owned() + &ten + &four.replace("|b|", "|a|"));
    place.write("sreport", printed(&["x|a|10"]).replace("23:59:59 (86400", "22:59:59 (82800"));
    let by_the_hour = place.run("reconcile -i jobs --sreport sreport --format csv").ok();
    assert_eq!(rows(&by_the_hour), ["x,a,cpu,not-rolled-up,-240"]);
}

#[test]
fn a_record_after_a_resize_counts_in_no_window_that_ends_before_it() {
    let jobs = "JobID|User|Account|State|Submit|Start|End|AllocTRES
3|a|x|RESIZING|2026-03-01T00:00:00|2026-03-01T00:00:00|2026-03-01T02:00:00|cpu=2,node=2
3|a|x|COMPLETED|2026-03-01T02:00:00|2026-03-01T00:00:00|2026-03-01T03:00:00|cpu=1,node=1
";
    let place = Place::with("jobs", jobs);
    place.run("import -M c --ledger ledger jobs").ok();
    for source in ["-i jobs", "--ledger ledger"] {
        for (end, minutes) in [("01:00", 120), ("02:00", 240), ("03:00", 240 + 180)] {
            let report = format!("{source} sreport -nP -M c job sizes start=2026-03-01 end=2026-03-01T{end}");
            assert_has(&place.run(&report).ok(), &[&format!("|{minutes}|0|")]);
        }
    }
}

const TWO_JOBS: &str = "Cluster|JobID|User|Account|AssocID|Submit|Start|End|AllocTRES
c|1|a|x|0|2026-03-01T01:00:00|2026-03-01T01:00:00|2026-03-01T01:10:00|cpu=1,node=1
c|2|a|x|7|2026-03-01T05:00:00|2026-03-01T05:00:00|2026-03-01T05:04:00|cpu=1,node=1
";

#[test]
fn a_job_from_before_its_association_is_left_out_and_is_not_taken_for_a_gap_in_the_rollup() {
    let place = Place::with("jobs", TWO_JOBS);
    place.write("sreport", printed(&["x|a|4"]).replace("23:59:59 (86400", "22:59:59 (82800"));
    place.run("import --ledger ledger jobs").ok();
    for source in ["-i jobs", "--ledger ledger"] {
        let causes = place.run(&format!("reconcile {source} --sreport sreport --format csv")).ok();
        assert_eq!(rows(&causes), ["x,a,cpu,no-association,-600"]);
        let top =
            place.run(&format!("{source} sreport -nP user top start=2026-03-01 end=2026-03-02 format=Login,Used"));
        assert_eq!(top.ok(), "a|4\n");
    }
    let header = TWO_JOBS.lines().next().unwrap();
    place.write("waiting", format!("{header}\nc|2|a|x|0|2026-03-01T05:00:00|Unknown|Unknown|\n"));
    place.run("reconcile -i jobs -i waiting --sreport sreport").ok();
    place.write("jobs", TWO_JOBS.replace("|0|", "|7|"));
    assert_eq!(
        rows(&place.run("reconcile -i jobs --sreport sreport --format csv").exits(1).out),
        ["x,a,cpu,unexplained,-600"]
    );
}

#[test]
fn what_cannot_be_compared_is_named() {
    let place = Place::with("jobs", TWO_JOBS.replace("|a|x|0|", "|b|x|8|"));
    let reconcile = |words: &str, options: &str| {
        place.write("sreport", place.run(&format!("-i jobs sreport {words} start=2026-03-01 end=2026-03-02")).ok());
        place.run(&format!("reconcile -i jobs --sreport sreport {options}"))
    };
    assert_has(&reconcile("cluster UserUtilizationByAccount users=a", "").exits(0).err, &["Not compared", "jobs of b"]);
    assert_has(&reconcile("user top", "-M c,d").exits(0).err, &["Not covered by jobs: cluster d"]);
    reconcile("cluster AccountUtilizationByUser format=Account,Used", "").refused(&["Login"]);
    reconcile("user top", "--period 2026-02").refused(&["another window"]);
    reconcile("-T cpu,energy user top", "").ok();
}
