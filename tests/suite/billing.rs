//! Billing, term by term.

use crate::support::{Place, assert_has, rows};

/// A job of 100 seconds, whose terms are 8 for CPUs, 4 for memory, 12 for GPUs and 3 for a licence.
fn billed(flags: &str, stored: u32) -> Place {
    let held = format!("billing={stored},cpu=8,gres/gpu=2,license/x=1,mem=16G,node=1");
    let place = Place::with(
        "in/jobs",
        format!("JobID|User|Partition|QOS|Start|End|AllocTRES\n1|a|p|high|1772323200|1772323300|{held}\n"),
    );
    place.write(
        "in/slurm.conf",
        format!(
            "PriorityFlags={flags}\nPartitionName=p TRESBillingWeights=\"CPU=1,Mem=0.25G,GRES/gpu=6,License/x=3\"\n"
        ),
    );
    place.write("in/qos", "Name|UsageFactor\nhigh|2.000000\n");
    place
}

#[test]
fn each_mode_gives_its_parts() {
    let modes = [
        ("", 27, "a,800,400,1200,300,2700,2700,5400"),
        ("MAX_TRES", 15, "a,0,0,1200,300,1500,1500,3000"),
        ("MAX_TRES,MAX_TRES_GRES", 23, "a,800,0,1200,300,2300,2300,4600"),
    ];
    for (flags, stored, row) in modes {
        let place = billed(flags, stored);
        assert_eq!(rows(&place.csv("billing -i in --by user")), [row]);
        place.run("billing -i in --verify").ok();
    }
    assert_has(&billed("", 15).run("billing -i in --verify").exits(1).err, &["partition p", "2026-03-01"]);
}

#[test]
fn other_weights_show_who_pays_more() {
    assert_eq!(
        rows(&billed("", 27).csv("billing -i in --by user --weights p:GRES/gpu=27")),
        ["a,0,0,5400,0,5400,2700,10800,2700,2700,100"]
    );
}

#[test]
fn truncation_is_that_of_slurms_doubles() {
    let place = Place::with(
        "in/jobs",
        "JobID|Partition|Start|End|AllocTRES\n1|p|1772323200|1772323300|billing=62,cpu=90,node=1\n",
    );
    place.write("in/slurm.conf", "PartitionName=p TRESBillingWeights=CPU=0.7\n");
    place.run("billing -i in --verify").ok();
}

#[test]
fn a_job_shows_its_resources_shares_and_terms() {
    let place = Place::new();
    assert_has(
        &place.run("job 3 -i data/awkward-24.11 --timezone Europe/Berlin").ok(),
        &["gpu01", "gpu:a100", "The billing rate is 84.5", "Slurm stored 84"],
    );
    place.run("job 999 -i sample/cluster").refused(&["no job 999"]);
}
