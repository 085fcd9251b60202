//! The counting rules, and the options of `report`.

use crate::support::{Dice, Outcome, Place, assert_has, records, rows, sum};

const COLUMNS: &str = "JobID|User|Account|State|Submit|Start|End|Elapsed|Timelimit|AllocTRES\n";

/// Times are written as `MM-DDTHH:MM` after an at sign.
fn jobs(lines: &[&str]) -> Place {
    let spell = |cell: &str| cell.strip_prefix('@').map_or(cell.to_owned(), |time| format!("2026-{time}:00"));
    let line = |line: &&str| line.split('|').map(spell).collect::<Vec<_>>().join("|") + "\n";
    Place::with("jobs", COLUMNS.to_owned() + &lines.iter().map(line).collect::<String>())
}

#[test]
fn usage_is_the_real_sreports_to_the_second() {
    let place = Place::new();
    for (start, end) in [("2026-03-01", "2026-04-01"), ("2026-03-23", "2026-03-30")] {
        let printed = place.read(&format!("data/sreport/cluster_UserUtilizationByAccount_{start}_{end}.txt"));
        let cells: Vec<Vec<&str>> = printed.lines().skip(5).map(|line| line.split('|').collect()).collect();
        let mut theirs: Vec<String> =
            cells.chunks(3).map(|rows| [rows[0][1], rows[0][3], rows[0][5], rows[2][5]].join(",")).collect();
        theirs.sort();
        assert_eq!(
            rows(&place.csv(&format!("-i sample/cluster --timezone Europe/Berlin -S {start} -E {end} --tres cpu,gpu"))),
            theirs
        );
    }
}

#[test]
fn steps_are_not_added_and_a_requeue_is_one_job() {
    let place = jobs(&[
        "1|a|x|REQUEUED|@03-01T00:00|@03-01T00:00|@03-01T01:00|01:00:00||cpu=4,node=1",
        "1.batch||x|CANCELLED|@03-01T00:00|@03-01T00:00|@03-01T01:00|01:00:00||cpu=4,node=1",
        "1|a|x|COMPLETED|@03-01T01:00|@03-02T00:00|@03-02T00:30|00:30:00||cpu=4,node=1",
        "2|a|x|PENDING|@03-01T01:00|Unknown|Unknown|00:00:00||",
    ]);
    assert_eq!(
        rows(&place.csv("-i jobs --by user --every day --tres cpu --with jobs")),
        ["2026-03-01,a,14400,1", "2026-03-02,a,7200,0"]
    );
}

#[test]
fn a_resized_job_counts_once_and_suspension_only_takes_cpu_time() {
    let place = jobs(&[
        "1|a|x|RESIZING|@03-01T00:00|@03-01T00:00|@03-01T01:00|01:00:00||cpu=8,node=2",
        "1|a|x|COMPLETED|@03-01T01:00|@03-01T00:00|@03-01T03:00|03:00:00||cpu=4,node=1",
        "2|b|x|COMPLETED|@03-01T00:00|@03-01T00:00|@03-01T02:00|01:30:00||cpu=2,gres/gpu=1,node=1",
    ]);
    assert_eq!(rows(&place.csv("-i jobs --by user --tres cpu,gpu")), ["a,57600,0", "b,10800,7200"]);
}

#[test]
fn a_runaway_counts_up_to_its_limit_and_is_named() {
    let place = jobs(&[
        "7|a|x|RUNNING|@03-01T00:00|@03-01T00:00|Unknown|30-00:00:00|02:00:00|cpu=1,node=1",
        "8|b|x|RUNNING|@03-01T00:00|@03-01T00:00|Unknown|01:00:00|02:00:00|cpu=1,node=1",
    ]);
    let outcome = place.run("-i jobs --by user --tres cpu --format csv").exits(0);
    assert_eq!(rows(&outcome.out), ["a,2", "b,1"]);
    assert_has(&outcome.err, &["Runaway", "job 7."]);
}

#[test]
fn days_follow_the_clock_and_elapsed_settles_the_hour_that_occurs_twice() {
    let place = jobs(&[
        "1|a|x|COMPLETED|@03-28T00:00|@03-28T00:00|@03-30T00:00|1-23:00:00||cpu=1,node=1",
        "2|a|x|COMPLETED|@10-25T01:00|@10-25T01:30|@10-25T02:30|02:00:00||cpu=1,node=1",
    ]);
    let csv = place.csv("-i jobs --timezone Europe/Berlin --by user --every day --tres cpu");
    assert_eq!(rows(&csv), ["2026-03-28,a,86400", "2026-03-29,a,82800", "2026-10-25,a,7200"]);
}

#[test]
fn untyped_gpus_take_the_type_of_their_nodes() {
    let place = Place::with(
        "in/jobs",
        "JobID|Start|End|NodeList|AllocTRES\n1|1772323200|1772323300|g1|cpu=1,gres/gpu=2,gres/shard=9,node=1\n",
    );
    assert_eq!(rows(&place.csv("-i in --by gpu-type --tres gpu")), ["untyped,200"]);
    place.write("in/slurm.conf", "AccountingStorageTRES=gres/gpu\nNodeName=g1 CPUs=4 Gres=gpu:l40s:2\n");
    assert_eq!(rows(&place.csv("-i in --by gpu-type --tres gpu")), ["l40s,200"]);
    place.run("-i in --tres gres/scratch").refused(&["gres/scratch", "AccountingStorageTRES"]);
}

#[test]
fn unknown_is_never_zero() {
    let place = Place::with("jobs", "JobID|User|Start|End|NCPUS\n1|a|1772323200|1772323300|4\n");
    let outcome = place.run("-i jobs --format csv --unit seconds --with efficiency,energy").exits(0);
    assert_eq!(rows(&outcome.out), ["a,400,,,,,"]);
    assert_has(&outcome.err, &["GPU time is left out", "Energy is empty"]);
    place.run("-i jobs --tres gpu").refused(&["AllocTRES", "sacct -a -D"]);
    place.run("-i jobs --by account").refused(&["Account"]);
}

#[test]
fn efficiency_waits_and_energy_come_from_slurms_readings() {
    let header =
        "JobID|User|Submit|Eligible|Start|End|ElapsedRaw|TotalCPU|MaxRSS|TRESUsageInTot|ConsumedEnergyRaw|AllocTRES";
    let times = "1772323200|1772323260|1772323320|1772323420|100";
    let held = "cpu=4,gres/gpu=1,mem=4G,node=1";
    let place = Place::with(
        "jobs",
        format!(
            "{header}\n1|a|{times}|01:40.000|||7200000|{held}\n1.0||{times}|01:40.000|1G|gres/gpuutil=50||{held}\n"
        ),
    );
    let row = &records(&place.csv("-i jobs --by user --with wait,efficiency,energy,users"))[0];
    let columns = [
        "wait_median_seconds",
        "cpu_efficiency_percent",
        "mem_efficiency_percent",
        "gpu_efficiency_percent",
        "energy_kwh",
        "users",
    ];
    assert_eq!(columns.map(|column| row[column].as_str()), ["60", "25", "25", "50", "2", "1"]);
}

#[test]
fn accounts_roll_up_and_the_rest_is_summed() {
    let (place, question) = (Place::new(), "-i sample/cluster --period 2026-03 --tres cpu");
    let whole = sum(&place.csv(question), "cpu_seconds");
    let departments = place.csv(&format!("{question} --depth 1"));
    assert_eq!((rows(&departments).len(), sum(&departments, "cpu_seconds")), (3, whole));
    let under = sum(&place.csv(&format!("{question} -A dept0")), "cpu_seconds");
    assert_has(&departments, &[&format!("dept0,{under}\n")]);
    assert_has(&place.csv(&format!("{question} --tree --by account")), &[&format!("dept0,{under},root,1\n")]);
    let top = place.csv(&format!("{question} --by user --top 3"));
    assert_eq!((top.lines().nth(4).unwrap().split(',').next(), sum(&top, "cpu_seconds")), (Some("others"), whole));
}

#[test]
fn compare_and_the_fiscal_year_follow_the_config_file() {
    let place = jobs(&["1|a|x|COMPLETED|@06-30T00:00|@06-30T00:00|@07-01T06:00|1-06:00:00||cpu=1,node=1"]);
    place.write("config/sledger/config.toml", "fiscal_year_start = 'july'\n");
    assert_eq!(rows(&place.csv("-i jobs --by user --tres cpu --period FY2027")), ["a,21600"]);
    assert_eq!(
        rows(&place.csv("-i jobs --by user --tres cpu --period 2026-07 --compare previous")),
        ["a,21600,86400,-64800,-75"]
    );
    place.write("config/sledger/config.toml", "time_zone = 'UTC'\n");
    place.run("-i jobs").refused(&["config.toml", "time_zone"]);
}

#[test]
fn an_empty_report_says_why_and_a_bad_question_is_refused() {
    let place = Place::new();
    assert_has(&place.run("-i sample/cluster -u nobody").exits(0).err, &["No rows", "user nobody", "sledger doctor"]);
    place.run("-i sample/cluster -S 2026-02-30").refused(&["2026-02-30", "not a valid time"]);
    place.run("-i sample/cluster -S 2026-03-02 -E 2026-03-01").refused(&["window is empty"]);
    place.run("-i sample/cluster --sort nothing").refused(&["nothing", "cpu_hours"]);
    Outcome::of(place.sledger("").env("PATH", "/nonexistent")).refused(&["was not found", "--input"]);
}

#[test]
fn a_closed_pipe_is_no_error() {
    assert_eq!(
        Place::new().shell("sledger -i sample/cluster --by job --tres cpu --format csv | head -n 1").ok(),
        "job,cpu_hours\n"
    );
}

#[test]
fn a_configuration_does_not_turn_what_no_record_lists_into_zero() {
    let place = jobs(&["1|a|x|COMPLETED|@03-01T00:00|@03-01T00:00|@03-01T01:00|01:00:00||cpu=4,node=1"]);
    let nodes = "NodeName=n1 CPUs=4 Gres=gpu:a100:2\n";
    place.write("whole", format!("AccountingStorageTRES=gres/gpu\n{nodes}"));
    place.write("part", format!("ClusterName=c\n{nodes}"));
    place.run("-i jobs -i whole --tres billing").refused(&["lists billing"]);
    place.run("-i jobs -i whole --tres gpu:a40").refused(&["The nodes have: a100"]);
    assert_eq!(place.run("-i jobs -i whole").exits(0).err, "");
    for command in ["report", "utilization"] {
        assert_has(&place.run(&format!("{command} -i jobs -i part")).exits(0).err, &["No job lists a GPU"]);
    }
    place.write("partitioned", place.read("jobs").replace("Account", "Partition"));
    assert_eq!(rows(&place.csv("billing -i partitioned --by user --weights CPU=2")), ["a,28800,0,0,0,28800,,,,,"]);
}

#[test]
fn an_earlier_period_is_compared_only_as_far_as_it_is_known() {
    let march = "2|a|x|COMPLETED|@03-01T00:00|@03-01T00:00|@03-31T12:00|||cpu=1,node=1";
    let compare = |february: &str| {
        jobs(&[february, march])
            .run("-i jobs --by user --tres cpu --period 2026-03 --compare previous --format csv")
            .exits(0)
    };
    let late = compare("1|a|x|COMPLETED|@02-15T00:00|@02-15T00:00|@02-15T04:00|||cpu=1,node=1");
    assert_eq!(rows(&late.out), ["a,732,4,728,18200"]);
    assert_has(&late.err, &["Not covered by jobs: 2026-02-01 to 2026-02-15"]);
    // An export of March holds this job too, and none of February's others.
    let spilling = compare("1|a|x|COMPLETED|@02-28T00:00|@02-28T00:00|@03-01T04:00|||cpu=1,node=1");
    assert_eq!(rows(&spilling.out), ["a,736,,,"]);
}

#[test]
fn a_run_that_ends_before_it_starts_is_refused_unless_nothing_elapsed() {
    let backwards =
        |elapsed| jobs(&[&format!("1|a|x|COMPLETED|@03-01T00:00|@03-01T02:50|@03-01T02:10|{elapsed}||cpu=1,node=1")]);
    backwards("00:20:00").run("-i jobs").refused(&["line 2, column End", "--timezone"]);
    assert_eq!(rows(&backwards("00:00:00").csv("-i jobs")), [""; 0]);
}

#[test]
fn scontrol_tells_gpu_types_that_slurm_does_not_track() {
    let job = "JobId=1 JobName=j UserId=a(1) JobState=RUNNING RunTime=00:01:00 SubmitTime=2026-03-01T00:00:00 \
               StartTime=2026-03-01T00:00:00 NodeList=n1 TRES=cpu=1,node=1,gres/gpu=2 JOB_GRES=gpu:ampere:2\n";
    assert_eq!(rows(&Place::with("job", job).csv("-i job --by gpu-type --tres gpu")), ["ampere,120"]);
}

#[test]
fn a_misspelt_name_is_set_beside_the_nearest() {
    let run = |arguments: &str| Place::new().run(&format!("{arguments} -i sample/cluster --period 2026-03"));
    assert_has(&run("-A vsion").exits(0).err, &["No account \"vsion\" was seen, only vision, "]);
    assert_has(&run("-r gpus").exits(0).err, &["No partition \"gpus\" was seen, only gpu, cpu"]);
    run("billing --weights gpus:CPU=1").refused(&["No partition \"gpus\""]);
    run("billing --verify --weights gpus:CPU=1").refused(&["No partition \"gpus\""]);
    run("utilization --reservation vis").refused(&["no reservation is named \"vis\"", "vision_res"]);
}

#[test]
fn a_long_listing_of_jobs_is_whole_and_in_order() {
    // Jobs come in no order, and each has two runs that lie far apart in the file.
    let mut dice = Dice::new(1);
    let mut runs: Vec<(u32, u32)> = (1..=40_000).flat_map(|job| [(job, 0), (job, 1)]).collect();
    dice.0.shuffle(&mut runs);
    let (mut text, mut seconds) = ("JobID|Submit|Start|End|AllocTRES\n".to_owned(), vec![0; 40_001]);
    for (job, run) in runs {
        let (start, length, cpus) = (1_772_323_200 + job + run * 90_000, dice.0.u32(1..80_000), dice.0.u32(1..200));
        text += &format!("{job}|{start}|{start}|{}|cpu={cpus}\n", start + length);
        seconds[job as usize] += u64::from(length * cpus);
    }
    let place = Place::with("jobs", text);
    let listing = |options: &str| place.csv(&format!("-i jobs --by job --tres cpu {options}"));
    let lines = |jobs: &[usize]| jobs.iter().map(|&job| format!("{job},{}\n", seconds[job])).collect::<String>();
    let mut jobs: Vec<usize> = (1..=40_000).collect();
    assert!(listing("") == format!("job,cpu_seconds\n{}", lines(&jobs)));

    jobs.sort_by_key(|&job| std::cmp::Reverse(seconds[job]));
    assert!(listing("--sort cpu") == format!("job,cpu_seconds\n{}", lines(&jobs)));
    let others: u64 = jobs[3..].iter().map(|&job| seconds[job]).sum();
    assert_eq!(listing("--top 3"), format!("job,cpu_seconds\n{}others,{others}\n", lines(&jobs[..3])));
}

#[test]
fn a_day_is_compared_with_the_one_of_its_name_a_year_before() {
    let place = Place::with(
        "jobs",
        "JobID|Start|End|NCPUS\n1|2023-01-01T00:00:00|2025-12-01T00:00:00|1\n2|2023-01-01T00:00:00|2023-01-01T00:00:00|1\n3|2025-06-01T00:00:00|2025-06-01T00:00:00|1\n",
    );
    let earlier = |window: &str| {
        let csv =
            place.run(&format!("-i jobs --by cluster --tres cpu --compare previous-year --format csv {window}")).ok();
        Vec::from_iter(records(&csv).iter().map(|row| row["cpu_hours_previous"].clone()))
    };
    assert_eq!(earlier("--period 2024-02-28"), ["24"]);
    assert_eq!(earlier("-S 2024-02-28 -E 2024-03-02 --every day"), ["24", "", "24"]);
    assert_eq!(earlier("-S 2025-02-28 -E 2025-03-02 --every day"), ["24", "24"]);
    assert_eq!(earlier("--period 2025-02"), ["696"]);
}

#[test]
fn peak_memory_is_that_of_all_of_a_steps_tasks() {
    let run = "2026-03-02T00:00:00|2026-03-02T01:00:00|cpu=8,mem=80G";
    let place = Place::with("jobs", format!("JobID|Start|End|AllocTRES|NTasks|MaxRSS\n1|{run}||\n1.0|{run}|8|9G\n"));
    assert_eq!(sum(&place.csv("-i jobs --by job --with efficiency"), "mem_efficiency_percent"), 90);
}
