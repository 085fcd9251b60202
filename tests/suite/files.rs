//! The forms in which Slurm's output arrives.

use crate::support::{Place, assert_has, rows};

const CLEAN: &str = "JobID|JobName|User|State|Start|End|Elapsed|AllocTRES
1|one|ana|COMPLETED|2026-03-14T09:00:00|2026-03-14T10:00:00|01:00:00|cpu=2,mem=1.50G,node=1
2|two|ben|FAILED|2026-03-14T09:00:00|2026-03-15T09:00:30|1-00:00:30|cpu=1,gres/gpu=1,mem=1024M,node=1
";
const QUESTION: &str = "--by user --tres cpu,gpu,mem";
const ANSWER: [&str; 2] = ["ana,7200,0,5400", "ben,86430,86430,86430"];

#[test]
fn every_way_of_saving_a_table_gives_the_same() {
    let quoted = |separator: &str| {
        CLEAN
            .lines()
            .map(|line| format!("\"{}\"\r\n", line.replace('|', &format!("\"{separator}\""))))
            .collect::<String>()
    };
    let forms = [
        CLEAN.replace('\n', "|\n"),
        CLEAN.replace('|', "☃"),
        CLEAN.replace('|', "\t"),
        CLEAN.replace('\n', "\r"),
        CLEAN.to_lowercase(),
        quoted(","),
        format!("\u{feff}{}", quoted(";")),
        format!("March\n\n$ sacct -P -o JobID,User\n{}\n\n", CLEAN.replace("\n2|", "\n|||||||\n2|")),
        CLEAN.repeat(2),
        CLEAN.replace('\n', &format!("{}\n", "|own".repeat(40))),
        format!("{CLEAN}Total||||||25:00:30|\n"),
        CLEAN.replace("2026-03-14T", "14.03.2026 ").replace("2026-03-15T", "15.03.2026 "),
        CLEAN.replace("2026-03-14T", "3/14/2026 ").replace("2026-03-15T", "3/15/2026 "),
        CLEAN.replace("|one|", "|a|b|c|").replace("|two|", "|two\nlines|"),
    ];
    let utf16 = [0xfeff].into_iter().chain(CLEAN.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    let latin1 = CLEAN.bytes().map(|byte| if byte == b'w' { 0xff } else { byte }).collect();
    for form in
        forms.map(String::into_bytes).into_iter().chain([utf16, latin1, zstd::encode_all(CLEAN.as_bytes(), 1).unwrap()])
    {
        assert_eq!(
            rows(&Place::with("jobs", &form).csv(&format!("-i jobs {QUESTION}"))),
            ANSWER,
            "{}",
            String::from_utf8_lossy(&form)
        );
    }
}

#[test]
fn standard_input_and_a_file_with_no_header_are_read() {
    let place = Place::with("jobs", CLEAN);
    let script = format!(
        "tail -n +2 jobs | gzip | sledger -i - {QUESTION} --format csv --unit seconds --columns JobID,JobName,User,State,Start,End,Elapsed,AllocTRES"
    );
    assert_eq!(rows(&place.shell(&script).ok()), ANSWER);
    place.shell("tail -n +2 jobs | sledger -i - --columns JobID,Nonsense").refused(&["Nonsense"]);
    place.run("-i sample/rates.toml").refused(&["is not Slurm output"]);
}

#[test]
fn all_of_saccts_forms_of_the_same_real_jobs_agree() {
    let place = Place::new();
    let forms = [
        ("24.11", &["sacct-all-fields.txt", "sacct-fixed-width.txt", "sacct.json.gz"][..]),
        ("22.05", &["sacct.json.gz"]),
    ];
    for (version, files) in forms {
        let question = "--timezone Europe/Berlin --by job --tres cpu,gpu -s COMPLETED,FAILED,REQUEUED,RESIZING";
        let report = |file: &str| place.csv(&format!("-i data/awkward-{version}/{file} {question}"));
        assert!(rows(&report("sacct-parsable.txt")).len() > 12);
        files.iter().for_each(|file| assert_eq!(report(file), report("sacct-parsable.txt"), "{version} {file}"));
    }
}

#[test]
fn scontrol_and_slurm_conf_describe_the_same_cluster() {
    let place = Place::new();
    let with = |files: &[&str], command: &str| {
        let inputs: String =
            files.iter().chain(&["sacct-parsable.txt"]).map(|file| format!(" -i data/awkward-24.11/{file}")).collect();
        place.csv(&format!("{command} --timezone Europe/Berlin{inputs}"))
    };
    for command in ["utilization --by partition,gpu-type", "billing --by job"] {
        assert_eq!(
            with(&["slurm.conf"], command),
            with(&["scontrol-node.txt", "scontrol-partition.txt", "scontrol-config.txt"], command)
        );
    }
}

#[test]
fn slurm_conf_has_includes_defaults_sets_and_continuations() {
    let place = Place::with(
        "in/slurm.conf",
        "ClusterName=c\nnodename=DEFAULT Sockets=2 CoresPerSocket=4\nInclude %c.nodes\nNodeSet=fast Feature=ib\nPartitionName=p \\\n  Nodes=fast # not all\n",
    );
    place.write("in/c.nodes", "NodeName=r[1-2]n[1-2] Features=ib\nNodeName=slow CPUs=1\n");
    place.write("in/jobs", "JobID|Start|End|NodeList|AllocTRES\n1|1772323200|1772323300|slow|cpu=1,node=1\n");
    assert_has(&place.csv("utilization -i in --by partition --tres cpu"), &["\np,cpu,3200,0,"]);
}

#[test]
fn a_bad_record_is_named_or_left_out_on_request() {
    let place = Place::with("jobs", CLEAN.replace("2026-03-15T", "2026-13-15T"));
    place.run("-i jobs").refused(&["jobs, line 3, column End", "2026-13-15T09:00:30", "--skip-bad-rows"]);
    let outcome = place.run(&format!("-i jobs --skip-bad-rows {QUESTION} --format csv --unit seconds")).exits(0);
    assert_eq!(rows(&outcome.out), ANSWER[..1]);
    assert_has(&outcome.err, &["Left out 1 record"]);
}

#[test]
fn what_is_ambiguous_or_cut_off_is_refused() {
    let ambiguous =
        Place::with("jobs", CLEAN.replace("2026-03-14T", "03/04/2026 ").replace("2026-03-15T", "04/04/2026 "));
    ambiguous.run("-i jobs").refused(&["--date-order"]);
    assert_eq!(rows(&ambiguous.csv(&format!("-i jobs --date-order dmy {QUESTION}"))), ANSWER);
    for length in [CLEAN.len() - 12, CLEAN.len() - 60] {
        Place::with("jobs", &CLEAN[..length]).run("-i jobs").refused(&["line 3", "cut off"]);
    }
    let place = Place::new();
    place.shell("head -c 99999 sample/cluster/jobs.txt.gz > cut.gz; zcat data/awkward-24.11/sacct.json.gz > all; head -c 99999 all > cut.json").ok();
    place.run("-i cut.gz").refused(&["cut.gz", "cut off"]);
    place.run("-i cut.json").refused(&["cut.json", "cut off"]);
    place.run("-i data/awkward-24.11/sacct-truncated.txt --tres gpu").refused(&["cut off", "sacct -a -D -P"]);
}

#[test]
fn a_spreadsheets_short_durations_and_dates_are_read_only_where_they_are_certain() {
    let report = |[start, end, elapsed]: [&str; 3], options: &str| {
        let place = Place::with("jobs", format!("JobID,NCPUS,Start,End,Elapsed\n1,1,{start},{end},{elapsed}\n"));
        place.run(&format!("-i jobs --by job --every day --tres cpu --unit minutes --format csv {options}"))
    };
    let cases = [
        (["3/14/2026 0:00", "3/14/2026 10:00", "10:00"], "", "2026-03-14,1,600"),
        (["2026-03-14T00:00:00", "2026-03-14T10:00:00", "10:00"], "", "2026-03-14,1,600"),
        (["2026-03-14T00:00:00", "2026-03-14T00:12:00", "10:00"], "", "2026-03-14,1,10"),
        (["1.773.446.400", "1 773 450 000", "01:00:00"], "", "2026-03-14,1,60"),
        (["03.04.26 00:00:00", "03.04.26 01:00:00", "01:00:00"], "", "2026-04-03,1,60"),
        (["03.04.26 00:00:00", "03.04.26 01:00:00", "01:00:00"], "--date-order mdy", "2026-03-04,1,60"),
        (["26-03-14 00:00:00", "26-03-14 01:00:00", "01:00:00"], "--date-order ymd", "2026-03-14,1,60"),
    ];
    cases.into_iter().for_each(|(job, options, row)| assert_eq!(rows(&report(job, options).ok()), [row]));
    report(["3/14/2026 0:00", "3/14/2026 12:00", "10:00"], "").refused(&["Elapsed", "h:mm:ss"]);
    report(["2026-03-14T00:00:00", "Unknown", "10:00"], "").refused(&["Elapsed", "h:mm:ss"]);
    report(["26-03-14 00:00:00", "26-03-14 01:00:00", "01:00:00"], "").refused(&["--date-order"]);
}
