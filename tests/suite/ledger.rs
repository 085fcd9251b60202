//! The ledger loses nothing, and counts nothing twice.

use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use crate::invented::{self, HEADER};
use crate::support::{Dice, Place, assert_has, rows, sum};

const QUESTION: &str = "--by user --every month --period 2026 --tres cpu,gpu --with jobs";

/// `early` and `late` overlap, and together are `all`.
fn exports() -> Place {
    let lines: Vec<String> = invented::steady(12_000).iter().enumerate().map(|(id, run)| run.line(id)).collect();
    let place = Place::new();
    for (name, lines) in [("all", &lines[..]), ("early", &lines[..7000]), ("late", &lines[3000..])] {
        place.write(name, HEADER.to_owned() + &lines.concat());
    }
    place
}

#[test]
fn every_report_from_an_import_is_that_from_its_files() {
    let place = Place::new();
    place.run("import --ledger ledger sample/cluster").ok();
    assert_eq!(place.path("ledger").metadata().unwrap().permissions().mode() & 0o777, 0o700);
    for command in ["--by account,node --with jobs,wait", "utilization --by gpu-type --every week", "billing --tree"] {
        let report = |source: &str| place.csv(&format!("{command} --period 2026-03 {source}"));
        assert_eq!(report("--ledger ledger"), report("-i sample/cluster"));
    }
    let report = "sreport -t Seconds cluster Utilization start=2026-03-01 end=2026-03-09";
    assert_eq!(
        place.run(&format!("--ledger ledger {report}")).ok(),
        place.run(&format!("-i sample/cluster {report}")).ok()
    );
    assert_has(&place.run("--ledger ledger --period 2026-01").exits(0).err, &["Not covered"]);
    assert_has(&place.run("status --ledger ledger --max-age 1h").exits(1).err, &["never been synced"]);
}

#[test]
fn importing_again_changes_nothing() {
    let place = exports();
    place.run("import --ledger ledger late early").ok();
    assert_eq!(place.run("import --ledger ledger all").ok(), "c: 0 new runs, 0 files written\n");
    assert_eq!(place.csv(&format!("--ledger ledger {QUESTION}")), place.csv(&format!("-i all {QUESTION}")));
}

#[test]
fn a_killed_import_leaves_a_ledger_that_the_next_makes_exact() {
    let (place, mut dice) = (exports(), Dice::new(1));
    let whole = place.csv(&format!("-i all {QUESTION}"));
    place.run("import --ledger start early").ok();
    let began = std::time::Instant::now();
    place.shell("cp -r start ledger; sledger import --ledger ledger late").ok();
    let (length, mut interrupted) = (began.elapsed(), 0);
    for kill in 0..100 {
        if kill % 4 == 0 {
            place.shell("rm -r ledger; cp -r start ledger").ok();
        }
        let mut writer = place.sledger("import --ledger ledger late").stdout(Stdio::null()).spawn().unwrap();
        std::thread::sleep(length.mul_f64(dice.0.f64()));
        writer.kill().unwrap();
        interrupted += usize::from(!writer.wait().unwrap().success());
        assert!((7000..=12_000).contains(&sum(&place.csv(&format!("--ledger ledger {QUESTION}")), "jobs")));
        if kill % 4 == 3 {
            place.run("import --ledger ledger late").ok();
            assert_eq!(place.csv(&format!("--ledger ledger {QUESTION}")), whole);
        }
    }
    assert!(interrupted > 0);
}

#[test]
fn a_reader_during_writes_never_fails_or_counts_twice() {
    let place = exports();
    place.run("import --ledger ledger all").ok();
    let whole = place.csv(&format!("--ledger ledger {QUESTION}"));
    // Each round makes every file differ, in a column that the question does not look at.
    let rewrite =
        "for i in 1 2 3 4 5; do sed \"1s/$/|JobName/; 2,\\$s/$/|name$i/\" all | sledger import --ledger ledger -; done";
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| place.shell(rewrite).ok());
        while !writer.is_finished() {
            assert_eq!(place.csv(&format!("--ledger ledger {QUESTION}")), whole);
        }
        assert_eq!(writer.join().unwrap().matches("4 files written").count(), 5);
    });
}

#[test]
fn a_second_writer_is_refused() {
    let place = exports();
    place.run("import --ledger ledger early").ok();
    place.shell("flock ledger/lock sledger import --ledger ledger late").refused(&["another sledger is writing"]);
    assert_eq!(sum(&place.csv(&format!("--ledger ledger {QUESTION}")), "jobs"), 7000);
}

#[test]
fn a_damaged_or_lost_file_is_named_and_a_newer_format_is_refused() {
    let (place, file) = (exports(), "ledger/runs/c/2026-04.parquet");
    place.run("import --ledger ledger all").ok();
    let sound = std::fs::read(place.path(file)).unwrap();
    for at in [sound.len() / 3, sound.len() - 100] {
        let mut bytes = sound.clone();
        bytes[at] ^= 1;
        place.write(file, bytes);
        assert_has(&place.run("status --ledger ledger --verify").exits(1).err, &["2026-04.parquet is damaged"]);
    }
    place.run(&format!("--ledger ledger {QUESTION}")).refused(&["2026-04.parquet is damaged"]);
    std::fs::remove_file(place.path(file)).unwrap();
    place.run(&format!("--ledger ledger {QUESTION}")).refused(&["2026-04.parquet", "missing"]);
    place.write("ledger/ledger.json", "{\"format\": 2}");
    place.run("--ledger ledger").refused(&["format version 2", "Upgrade"]);
    place.run("import --ledger ledger all").refused(&["format version 2"]);
}

#[test]
fn an_import_needs_submit_a_cluster_and_the_right_zone() {
    let times = "2026-03-01T09:00:00|2026-03-01T10:00:00|cpu=1,node=1";
    let place = Place::with("bare", format!("JobID|Start|End|AllocTRES\n1|{times}\n"));
    place.write("jobs", format!("JobID|Submit|Start|End|AllocTRES\n1|2026-03-01T08:00:00|{times}\n"));
    place.run("import --ledger ledger -M c bare").refused(&["Submit"]);
    place.run("import --ledger ledger jobs").refused(&["-M NAME"]);
    place.shell("sledger import --ledger ledger -M c jobs; sledger import --ledger ledger -M d jobs").ok();
    place.run("import --ledger ledger -M c --timezone Asia/Tokyo jobs").refused(&["540 minutes", "--timezone"]);
    assert_eq!(rows(&place.csv("--ledger ledger --by cluster --tres cpu --period 2026")), ["c,3600", "d,3600"]);
}

#[test]
fn capture_never_fails_a_job() {
    let place = Place::new();
    for arguments in ["capture", "capture --nonsense", "capture 1 --ledger /dev/null/ledger"] {
        assert!(!place.run(arguments).exits(0).err.is_empty());
    }
}

#[test]
fn a_ledger_of_format_version_1_opens_whole() {
    let place = Place::new();
    place.run("status --verify --ledger data/ledger-1").ok();
    let questions = place.read("data/ledger-1-answers/questions.txt");
    for (answer, arguments) in questions.lines().map(|line| line.split_once(' ').unwrap()) {
        let printed = place.run(&format!("{arguments} --ledger data/ledger-1 --format csv")).ok();
        assert_eq!(printed, place.read(&format!("data/ledger-1-answers/{answer}")));
    }
}

/// The export of one month, with facts that are its own: `size` is the CPU weight and the number of nodes.
fn month(place: &Place, name: &str, month: u32, parent: &str, size: u32) {
    let run = |day: u32, end: String| {
        let start = format!("2026-{month:02}-{day:02}T00:00:00");
        format!("c|{month}{day:02}|lab|p|COMPLETED|{start}|{start}|{end}|n1|billing={size},cpu=1\n")
    };
    let runs = run(1, format!("2026-{month:02}-02T00:00:00")) + &run(20, format!("2026-{:02}-01T00:00:00", month + 1));
    place.write(
        &format!("{name}/jobs"),
        format!("Cluster|JobID|Account|Partition|State|Submit|Start|End|NodeList|AllocTRES\n{runs}"),
    );
    place.write(
        &format!("{name}/tree"),
        format!("Cluster|Account|User|ParentName\nc|{parent}||root\nc|lab||{parent}\n"),
    );
    let partition = format!("PartitionName=p Nodes=ALL TRESBillingWeights=CPU={size}");
    place.write(
        &format!("{name}/slurm.conf"),
        format!("ClusterName=c\nPriorityFlags=MAX_TRES\nNodeName=n[1-{size}] CPUs=10\n{partition}\n"),
    );
}

fn figures_of_month(place: &Place, source: &str, month: u32) -> String {
    let questions = ["report --depth 1 --tres cpu", "billing --by cluster", "utilization --tres cpu"];
    questions.map(|question| place.csv(&format!("{question} {source} --period 2026-{month:02}"))).concat()
}

#[test]
fn each_month_keeps_the_facts_that_were_imported_with_it_in_any_order() {
    let place = Place::new();
    for (name, number, parent, size) in
        [("1", 1, "phys", 1), ("2", 2, "chem", 2), ("3", 3, "phys", 1), ("again", 1, "bio", 4)]
    {
        month(&place, name, number, parent, size);
    }
    place.write("again/jobs", place.read("1/jobs"));
    let orders = ["1 2 3 again 1", "1 3 2 3", "3 2 1 2", "2 3 1 again", "3 1 2 1", "1/slurm.conf 1/tree 1/jobs 2 3"];
    for (ledger, order) in orders.into_iter().enumerate() {
        order.split(' ').for_each(|path| drop(place.run(&format!("import --ledger l{ledger} {path}")).ok()));
        for month in 1..=3 {
            let alone = figures_of_month(&place, &format!("-i {month}"), month);
            assert_eq!(figures_of_month(&place, &format!("--ledger l{ledger}"), month), alone, "{order}");
        }
    }
    assert_has(&place.run("import --ledger l0 again").exits(0).err, &["keeps the nodes, partitions, accounts"]);
}

#[test]
fn imported_facts_that_tell_only_a_part_leave_the_rest() {
    let place = Place::new();
    month(&place, "1", 1, "phys", 2);
    month(&place, "2", 2, "phys", 2);
    place.write("gres.conf", "NodeName=n1 Name=gpu Type=a100 File=/dev/nvidia0\n");
    place.write("database", "Configuration data as of 2026-03-01T00:00:00\nAccountingStorageType = accounting_storage/slurmdbd\n\nSlurmDBD configuration:\nPurgeJobAfter = NONE\n");
    place.run("import --ledger ledger 1").ok();
    place.run("import --ledger ledger 2/jobs gres.conf database").ok();
    assert_eq!(figures_of_month(&place, "--ledger ledger", 2), figures_of_month(&place, "-i 2", 2));
    assert_has(&place.run("job 201 --ledger ledger").ok(), &["MAX_TRES"]);
}
