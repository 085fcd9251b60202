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
fn pasted_sreport_output_is_explained_however_it_was_mangled() {
    let place = Place::new();
    let clean = place.read("sample/sreport-top.txt");
    let explanation = place.run("explain sample/sreport-top.txt").ok();
    assert_has(&explanation, &["35 gres/gpu x 167 hours = 5,845", "735 / 5,845 x 100 = 12.57%"]);
    let quoted: String = clean.lines().map(|line| format!("> {line}\r\n")).collect();
    let wrapped: String = clean.lines().map(|line| textwrap::fill(line, 64) + "\n").collect();
    for pasted in [format!("Hello,\n\n{quoted}\nWe have 35\n"), wrapped, clean.replace("735(12.57%)", "*735(12.57%)*")]
    {
        place.write("mail", &pasted);
        assert_eq!(place.run("explain mail").ok(), explanation, "{pasted}");
    }
    assert_has(
        &place.run("explain data/sreport/cluster_Utilization_2026-03-23_2026-03-30.txt").ok(),
        &["size changed", "Its mean is 1,268.4 cpu"],
    );
    place.write("mail", clean.replace("Used", "Used Unknown"));
    place.run("explain mail").refused(&["line 7"]);
    place.run("explain sample/rates.toml").refused(&["no report of sreport"]);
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
