use super::Lab;
use crate::support::Dice;

/// A command line that keeps clear of the differences that docs/sreport.md lists.
fn command_line(dice: &mut Dice, is_old: bool) -> String {
    let whole = if is_old { "" } else { "format=Cluster,Allocated,Down,PlannedDown,Idle,Planned,Reported" };
    let utilization = [whole, "format=Cluster,TresName,TresCount,Alloc,Down,Idle,Reported", "format=over,reserved,al"];
    let (report, conditions): (&[&str], &[&str]) = dice.pick(&[
        (
            &["cluster AccountUtilizationByUser", "cl accountutilizationbyuser"][..],
            &[
                "",
                "Tree",
                "accounts=dept1 tree",
                "ac=lab000,vision",
                "users=u0001,u0002",
                "u0019",
                "format=Cluster%12,Acc%-8,Proper,Used,TresName",
                "f=login,used,energy",
            ][..],
        ),
        (
            &["cluster UserUtilizationByAccount", "cluster UA"],
            &["", "accounts=lab000", "accounts=dept1", "u=u0005,u0020", "format=Login,Account%25,Used"],
        ),
        (
            &["user TopUsage", "u top"],
            &["", "TopCount=3", "t=5 accounts=vision,lab001", "users=u0005", "group format=login,used"],
        ),
        (&["cluster Utilization", "cl ut"], &utilization),
        (
            &["job SizesByAccount", "j s"],
            &[
                "",
                "FlatView",
                "AcctAsParent",
                "accounts=lab000,vision",
                "accounts=dept1 acctasparent",
                "PrintJobCount",
                "grouping=4,16,64",
                "partition=gpu flat",
                "format=account%15",
            ],
        ),
        (
            &["reservation Utilization", "resv u"],
            &[
                "",
                "names=vision_res",
                "names=none",
                "format=Name%12,Nodes,Flags,TresCount,TresTime,TotalTime,Allocated,Idle",
            ],
        ),
    ]);
    let window = dice.pick(&[
        "start=2026-03-01 end=2026-04-01",
        "start=2026-03-23 end=2026-03-30",
        "Start=2026-02-01 End=2026-04-12",
        "start=02/10/26 end=02/20/26",
        "start=041426 end=2026-04-18",
        "start=2026-01-01 end=2026-01-05",
        "s=2026-03-09T23:45 e=2026-03-12T00:10:30",
    ]);
    let is_of_jobs = report[0].starts_with("job");
    let style = if is_of_jobs && is_old {
        dice.pick(&["-P", "-p", "-nP"])
    } else {
        dice.pick(&["", "", "-P", "-p", "-n", "--noheader --parsable2"])
    };
    let units = ["", "-t Seconds", "-t h", "-t Percent", "-t HourPer", "-tminper", "-t SecPer"];
    let resources =
        ["", "", "-T cpu", "-T billing", "-T cpu,mem", "--tres=billing,gres/gpu:a100,cpu", "-T mem,gres/gpu"];
    let [unit, tres] = [(&units, 3), (&resources, 4)]
        .map(|(choices, for_jobs)| dice.pick(&choices[..if is_of_jobs { for_jobs } else { choices.len() }]));
    format!("-M hist {style} {unit} {} {} {} {tres}", dice.pick(report), window, dice.pick(conditions))
}

/// Slurm before 24.11 has no Total Count, which is the last column but one.
fn without_total_count(report: &str) -> String {
    let line = |line: &str| {
        let mut cells: Vec<&str> = line.split('|').collect();
        (cells.len() > 2).then(|| cells.remove(cells.len() - 2 - usize::from(line.ends_with('|'))));
        cells.join("|") + "\n"
    };
    report.lines().map(line).collect()
}

#[test]
#[ignore = "needs root and Slurm"]
fn generated_command_lines_print_what_the_real_sreport_does() {
    let (lab, mut dice) = (Lab::with_history(20_000), Dice::new(1));
    let is_old = lab.shell("sreport -V").contains(" 22.");
    lab.run("sync -M hist --ledger ledger").ok();
    let mut differences = Vec::new();
    for index in 0..300 {
        let words = command_line(&mut dice, is_old);
        let ours =
            lab.run(&format!("{} sreport {words}", if index % 15 == 0 { "--live" } else { "--ledger ledger" })).ok();
        let is_of_jobs = words.contains(" job ") || words.contains(" j ");
        let ours = if is_old && is_of_jobs { without_total_count(&ours) } else { ours };
        let theirs = lab.attempt(&format!("sreport {words}")).ok();
        if ours != theirs {
            let first = ours.lines().zip(theirs.lines()).find(|(ours, theirs)| ours != theirs);
            differences.push(format!("{words}\n  {first:?}"));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
