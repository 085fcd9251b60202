use super::Lab;
use crate::doctor::checks;
use crate::support::assert_has;

#[test]
#[ignore = "needs root and Slurm"]
fn each_check_is_quiet_on_a_healthy_lab_and_fires_on_a_wrong_one() {
    let lab = Lab::up("MinJobAge=2");
    let mut expected: Vec<&str> = Vec::new();
    let mut now_also = |found: &[&'static str]| {
        expected.extend(found);
        expected.sort_unstable();
        let mut found = checks(&lab.run("doctor --format csv").out);
        found.retain(|check| check != "slurm-version");
        found.sort();
        assert_eq!(found, expected);
    };
    let job = lab.submit("ana", "-p gpu --gres=gpu:1 --wrap 'sleep 1'");
    lab.drain();
    now_also(&[]);

    lab.until(&format!("! scontrol show job {job}"));
    lab.sql("update lab_job_table set time_end = 0, state = 1");
    now_also(&["runaways"]);
    lab.edit_conf("s/CPU=0.5,/CPU=0.5,GRES\\/gpu=1,/");
    now_also(&["gpus-weighted-twice"]);
    lab.edit_conf("$ a PartitionName=free Nodes=gpu01");
    now_also(&["unweighted-gpus"]);
    lab.edit_conf("/AccountingStorageEnforce/d");
    lab.shell(
        "id nobody; sacctmgr -i delete user dee; cd /tmp; runuser -u nobody -- sbatch -o /dev/null --wrap 'sleep 1'",
    );
    lab.drain();
    now_also(&["no-association"]);
    lab.set_for_slurmdbd("PrivateData=jobs PurgeJobAfter=12months");
    now_also(&["private-data", "purging"]);
    // This comes after the restart, with which slurmdbd catches up.
    lab.sql("delete from lab_usage_hour_table");
    lab.sql("update lab_event_table set time_start = time_start - 86400 where node_name = ''");
    now_also(&["late-rollup"]);

    lab.edit_conf("s/ TRESBillingWeights.*//; /AccountingStorageTRES/d");
    assert_has(&lab.run("doctor").exits(1).out, &["untracked-gpus", "untracked-gpu-types", "gres/gpu:v100"]);
    lab.signal("slurmdbd", "TERM");
    assert_has(&lab.run("doctor").exits(1).out, &["slurmdbd does not answer"]);
    lab.edit_conf("/AccountingStorage/d");
    assert_has(&lab.run("doctor").exits(1).out, &["AccountingStorageType=accounting_storage/slurmdbd"]);
}
