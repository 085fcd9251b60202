//! doctor's checks on saved output. Those on a live cluster are in `lab`.

use crate::support::{Place, assert_has, records};

pub fn checks(csv: &str) -> Vec<String> {
    records(csv).into_iter().map(|row| row["check"].clone()).collect()
}

#[test]
fn a_healthy_cluster_is_quiet() {
    assert_has(&Place::new().run("doctor -i sample/cluster").ok(), &["found nothing"]);
}

#[test]
fn versions_with_known_faults_are_named() {
    let place = Place::new();
    let config = place.read("data/awkward-24.11/scontrol-config.txt");
    for (version, fault) in [
        ("23.11.1", "account's total"),
        ("24.11.5", "Planned twice"),
        ("21.08.8", "eligible time"),
        ("23.02.1", "TRESUsageInTot"),
        ("23.11.2", ""),
    ] {
        place.write("config", config.replace("24.11.5", version));
        let outcome = place.run("doctor -i config --format csv").exits((!fault.is_empty()).into());
        assert_eq!(checks(&outcome.out), Vec::from_iter((!fault.is_empty()).then_some("slurm-version")));
        assert_has(&outcome.out, &[fault]);
    }
}

#[test]
fn the_line_that_it_prints_fixes_the_finding() {
    let conf = "ClusterName=c\nAccountingStorageType=accounting_storage/slurmdbd\nAccountingStorageTRES=gres/scratch\nNodeName=g CPUs=1 Gres=gpu:a40:1\n";
    let place = Place::with("slurm.conf", conf);
    let found = place.run("doctor -i slurm.conf --format csv").exits(1).out;
    assert_eq!(checks(&found), ["untracked-gpus", "untracked-gpu-types"]);
    place.write("slurm.conf", conf.replace("AccountingStorageTRES=gres/scratch", &records(&found)[0]["fix"]));
    assert_has(&place.read("slurm.conf"), &["gres/scratch"]);
    place.run("doctor -i slurm.conf").ok();
}

#[test]
fn a_configuration_is_read_as_slurm_reads_it() {
    let doctor = |conf: &str| Place::with("conf", conf).run("doctor -i conf --format csv").exits(1).out;
    let bare = "# JobID,State,Start,End\nSlurmctldHost=head\nNodeName=g CPUs=1 Gres=gpu:1\n";
    assert_eq!(checks(&doctor(bare)), ["no-slurmdbd", "untracked-gpus"]);
    assert_has(&doctor("ClusterName=c\nPrivateData=all\n"), &["PrivateData=jobs,usage,users"]);
    assert_has(&doctor("ClusterName=c\nPrivateData=Job,user\n"), &["PrivateData=jobs,users in"]);
    let mixed =
        "NodeName=g CPUs=1 Gres=gpu:a40:1,gpu:t4:1\nPartitionName=p Nodes=g TRESBillingWeights=GRES/gpu:a40=4\n";
    assert_has(&doctor(mixed), &["gres/gpu:a40=4,GRES/gpu:t4=N"]);
    let versions = "SLURM_VERSION = 23.11.4\nSlurmDBD configuration:\nSLURMDBD_VERSION = 23.11.1\n";
    assert_eq!(checks(&doctor(versions)), ["slurm-version"]);
}

#[test]
fn a_setting_that_mail_has_wrapped_is_whole() {
    let place = Place::with("nodes", "NodeName=g CPUs=1 Gres=gpu:a40:1\n");
    for line in
        ["AccountingStorageTRES =\ncpu,gres/gpu,gres/gpu:a40", "AccountingStorageTRES\t= cpu,gres/g\npu,gres/gpu:a40"]
    {
        place.write("config", format!("SLURM_VERSION = 23.11.4\n{line}\nClusterName = c\n"));
        let outcome = place.run("doctor -i nodes -i config").exits(0);
        assert!(!outcome.err.contains("untracked-gpus"), "{}", outcome.err);
    }
}
