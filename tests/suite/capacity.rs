//! Nodes, reservations and percentages.

use crate::support::{Place, assert_has, records, rows};

#[test]
fn every_nodes_true_share_lies_within_its_bounds() {
    let place = Place::new();
    let reported = records(&place.csv("-i sample/cluster --by node --tres gpu --bounds"));
    let truths = records(&place.read("data/sample-gpu-seconds-by-node.csv"));
    assert_eq!(reported.len(), truths.len());
    for (row, truth) in reported.iter().zip(&truths) {
        let figures = [&row["gpu_seconds_min"], &truth["gpu_seconds"], &row["gpu_seconds_max"]];
        assert!(
            row["node"] == truth["node"] && figures.map(|figure| figure.parse::<u64>().unwrap()).is_sorted(),
            "{row:?}"
        );
    }
    assert_has(&place.run("-i sample/cluster --by node --tres gpu").ok(), &["~"]);
}

#[test]
fn capacity_follows_a_cluster_that_grows_as_the_real_sreports_does() {
    let place = Place::new();
    let printed = place.read("data/sreport/cluster_Utilization_2026-03-01_2026-04-01.txt");
    let cpu: Vec<&str> = printed.lines().nth(5).unwrap().split('|').collect();
    let row =
        &records(&place.csv("utilization -i sample/cluster --timezone Europe/Berlin --period 2026-03 --tres cpu"))[0];
    assert_eq!([&row["down_seconds"], &row["capacity_seconds"]], [cpu[3], cpu[7]]);
}

#[test]
fn a_reservation_keeps_to_the_window_and_has_the_gpus_of_whole_nodes() {
    let place = Place::with("in/slurm.conf", "ClusterName=c\nNodeName=g[1-2] CPUs=8 Gres=gpu:v100:2\n");
    place.write("in/reservations", "Cluster|ID|Name|TimeStart|TimeEnd|NodeName|Flags|TRES\nc|5|r|2026-03-02T00:00:00|2026-09-01T00:00:00|g1||cpu=8\n");
    let job = |id: u32, reservation: &str, node: &str| {
        format!("{id}|{reservation}|2026-03-08T22:00:00|2026-03-09T01:00:00|{node}|cpu=1,gres/gpu=1,node=1\n")
    };
    place.write(
        "in/jobs",
        [
            "JobID|ReservationId|Start|End|NodeList|AllocTRES\n",
            &job(1, "5", "g1"),
            &job(2, "", "g1"),
            &job(3, "5", "g2"),
        ]
        .concat(),
    );
    let csv = place
        .run("utilization -i in --reservation r --every week --tres gpu -S 2026-03-01 -E 2026-03-16 --format csv")
        .ok();
    assert_eq!(
        rows(&csv),
        ["2026-03-02,r,gpu,336,2,2,0,332,0,0,0.595238", "2026-03-09,r,gpu,336,1,1,0,334,0,0,0.297619"]
    );
}

#[test]
fn explain_shows_the_arithmetic_behind_a_percentage() {
    let place = Place::with(
        "jobs",
        "JobID|User|Start|End|AllocTRES\n9|a|2026-02-28T23:00:00|2026-03-01T06:00:00|cpu=1,gres/gpu=4,node=1\n",
    );
    let table =
        place.run("-i jobs --by user --tres gpu --period 2026-03-01 --with percent --capacity gpu=8 --explain").ok();
    assert_has(
        &table,
        &[
            "86,400 seconds",
            "job 9: 4 x 21,600 s = 86,400",
            "8 x 86,400 s = 691,200",
            "14,400 GPU seconds cut off",
            "= 12.500000%",
        ],
    );
    place.run("-i jobs --with percent").refused(&["capacity", "--capacity"]);
}

#[test]
fn only_a_total_that_mixes_slices_with_cards_says_so() {
    let mixes = |words: &str| Place::new().run(&format!("{words} -i sample/cluster")).exits(0).err.contains("MIG");
    assert!(["report", "utilization", "utilization -r gpu", "report -N gm01,ga01"].map(mixes) == [true; 4]);
    assert!(
        ["report --gpu-type a100,h100", "report -N ga01", "utilization --reservation vision_res"].map(mixes)
            == [false; 3]
    );
}

#[test]
fn others_get_a_percentage_only_where_all_rows_share_one_capacity() {
    let others = |group: &str| {
        let csv = Place::new().csv(&format!("-i sample/cluster --by {group} --top 1 --tres cpu --with percent"));
        records(&csv)[1]["cpu_percent"].clone()
    };
    assert_eq!((others("node").is_empty(), others("user").is_empty()), (true, false));
}

#[test]
fn only_the_partitions_asked_for_can_share_nodes() {
    let place =
        Place::with("slurm.conf", "NodeName=n[1-2] CPUs=8\nPartitionName=a Nodes=n1\nPartitionName=b Nodes=ALL\n");
    place.write("jobs", "JobID|Start|End|NodeList|AllocTRES\n1|2026-03-01T00:00:00|2026-03-03T00:00:00|n1|cpu=4\n");
    let table =
        |more: &str| place.run(&format!("utilization -i jobs -i slurm.conf --by partition --every day {more}")).ok();
    assert_eq!((table("").contains("\nTotal"), table("-r a").contains("\nTotal")), (false, true));
}

const GPU_JOB: &str = "JobID|User|Submit|Start|End|NodeList|AllocTRES
1|a|2026-03-02T00:00:00|2026-03-02T00:00:00|2026-03-02T10:00:00|g1|cpu=4,gres/gpu=4,node=1
";
const GPU_CONF: &str = "ClusterName=c\nNodeName=g[1-2] CPUs=8 Gres=gpu:4\n";

/// Each GPU type's capacity and allocated hours, from the folder `in`.
fn gpu_hours(place: &Place, source: &str) -> Vec<String> {
    let csv = place.run(&format!("utilization {source} --period 2026-03-02 --by gpu-type --format csv")).ok();
    let columns = ["gpu_type", "capacity_hours", "allocated_hours"];
    records(&csv).iter().map(|row| columns.map(|column| row[column].as_str()).join(",")).collect()
}

#[test]
fn gres_conf_gives_types_but_adds_no_nodes_and_an_old_copy_adds_nothing() {
    for line in ["NodeName=g[1-16] Name=gpu Type=a40 Count=4", "Name=gpu Type=a40 File=/dev/nvidia[0-3]"] {
        let place = Place::with("in/jobs", GPU_JOB);
        place.write("in/slurm.conf", GPU_CONF);
        place.write("in/slurm.conf.old", GPU_CONF.replace("1-2", "1-4"));
        place.write("in/gres.conf", line);
        place.run("import --ledger ledger in").ok();
        assert_eq!([gpu_hours(&place, "-i in"), gpu_hours(&place, "--ledger ledger")], [["a40,192,40"]; 2], "{line}");
    }
}

#[test]
fn a_gpu_type_that_no_node_has_any_longer_keeps_its_usage() {
    let place = Place::with("in/jobs", GPU_JOB.replace("gres/gpu=4", "gres/gpu:a100=4,gres/gpu=4"));
    place.write("in/slurm.conf", GPU_CONF.replace("gpu:4", "gpu:h100:4"));
    assert_eq!(gpu_hours(&place, "-i in"), ["a100,0,40", "h100,192,0"]);
}

#[test]
fn a_column_that_sacctmgrs_list_lacks_is_not_taken_for_empty() {
    let place = Place::with("in/jobs", GPU_JOB);
    place.write("in/slurm.conf", GPU_CONF);
    let day = "2026-03-02T00:00:00|2026-03-03T00:00:00";
    place.write("reservations", format!("Cluster|Name|TimeStart|TimeEnd|TRES\nc|held|{day}|cpu=8\n"));
    let csv = place.run("utilization -i in -i reservations --period 2026-03-02 --format csv").ok();
    assert_eq!(Vec::from_iter(records(&csv).iter().map(|row| row["reserved_idle_hours"].as_str())), ["192", ""]);
    let explanation = place.run("utilization -i in -i reservations --period 2026-03-02 --tres gpu --explain").ok();
    assert_has(&explanation, &["547,200 reserved idle or idle"]);
    place.write("events", format!("Cluster|TimeStart|TimeEnd|State|TRES\nc|{day}|DOWN|cpu=8\n"));
    place.run("utilization -i in -i events").refused(&["line 2", "NodeName"]);
    place.write("nameless", format!("Cluster|TimeStart|TimeEnd|NodeName|Flags|TRES\nc|{day}|g1||cpu=8\n"));
    place.run("utilization -i in -i nameless").refused(&["\"Name\""]);
}

/// These columns of each row of a report on 2 March.
fn on_the_day(place: &Place, command: &str, columns: &[&str]) -> Vec<String> {
    let csv = place.run(&format!("{command} -i in --period 2026-03-02 --format csv")).ok();
    records(&csv)
        .iter()
        .map(|row| Vec::from_iter(columns.iter().map(|&column| row[column].as_str())).join(","))
        .collect()
}

const HOURS: [&str; 3] = ["capacity_hours", "allocated_hours", "overcommitted_hours"];
const EVENTS: &str = "Cluster|NodeName|TimeStart|TimeEnd|State|TRES|Cluster Nodes\nc||2026-01-01T00:00:00|Unknown||";

#[test]
fn todays_nodes_do_not_change_the_capacity_that_past_events_give() {
    let place = Place::with("in/jobs", GPU_JOB.replace("gres/gpu=4", "gres/gpu:a100=4,gres/gpu=4"));
    place.write("in/slurm.conf", "ClusterName=c\nNodeName=g1 CPUs=8 Gres=gpu:1g.10gb:28\n");
    place.write("in/events", format!("{EVENTS}cpu=8,gres/gpu:a100=4,gres/gpu=4|g1\n"));
    for by in ["cluster", "gpu-type"] {
        assert_eq!(on_the_day(&place, &format!("utilization --tres gpu --by {by}"), &HOURS), ["96,40,0"]);
    }
}

#[test]
fn a_retired_node_keeps_its_usage_and_has_no_made_up_size() {
    let place = Place::with("in/jobs", GPU_JOB);
    place.write("in/slurm.conf", "ClusterName=c\nNodeName=n1 CPUs=8\nPartitionName=p Nodes=ALL\n");
    place.write("in/events", format!("{EVENTS}cpu=16|g1,n1\n"));
    assert_eq!(on_the_day(&place, "utilization --tres cpu", &HOURS), ["384,40,0"]);
    for by in ["node", "partition"] {
        assert_eq!(on_the_day(&place, &format!("utilization --tres cpu --by {by}"), &HOURS), [",40,", "192,0,0"]);
    }
    let explanation = place.run("utilization -i in --period 2026-03-02 --tres cpu --by node --explain").ok();
    assert_has(&explanation, &["144,000 allocated. Some nodes' size is unknown"]);
    assert!(!explanation.contains("x 100"), "{explanation}");
}

#[test]
fn a_reservation_is_split_over_its_nodes_as_its_jobs_show() {
    let day = "2026-03-02T00:00:00|2026-03-03T00:00:00";
    let jobs = format!(
        "JobID|ReservationId|Start|End|NodeList|AllocTRES\n1|1|{day}|g1|cpu=8\n2|1|{day}|g2|cpu=1\n3||{day}|g2|cpu=6\n"
    );
    let place = Place::with("in/jobs", jobs);
    place.write("in/slurm.conf", GPU_CONF);
    place.write("in/held", format!("Cluster|ID|Name|Start|End|NodeNames|TRES\nc|1|course|{day}|g[1-2]|cpu=10\n"));
    let columns = ["allocated_hours", "used_by_others_hours", "reserved_idle_hours"];
    assert_eq!(on_the_day(&place, "utilization --tres cpu --reservation course", &columns), ["216,0,24"]);
    assert_eq!(on_the_day(&place, "utilization --tres cpu", &columns), ["360,0,24"]);
}

#[test]
fn gpus_that_one_cluster_does_not_record_are_not_zero() {
    let job = GPU_JOB.lines().nth(1).unwrap();
    let header = GPU_JOB.lines().next().unwrap();
    let place = Place::with("in/jobs", format!("Cluster|{header}\nc|{job}\nd|{}\n", job.replace("gres/gpu=4,", "")));
    place.write("in/c.conf", format!("{GPU_CONF}AccountingStorageTRES=gres/gpu\n"));
    place.write("in/d.conf", format!("{}AccountingStorageTRES=cpu\n", GPU_CONF.replace("=c", "=d")));
    assert_eq!(on_the_day(&place, "report -M c --tres gpu", &["gpu_hours"]), ["40"]);
    for clusters in ["d", "c,d"] {
        place.run(&format!("-i in --tres gpu -M {clusters}")).refused(&["on cluster d"]);
    }
    assert_eq!(on_the_day(&place, "utilization", &["cluster", "tres"]), ["c,cpu", "d,cpu"]);
    let top = place.run("-i in sreport -nP -t Hours -T gres/gpu user top start=2026-03-02 end=2026-03-03").ok();
    assert_has(&top, &["c|a|", "|gres/gpu|40"]);
}
