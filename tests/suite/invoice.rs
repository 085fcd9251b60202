//! Rate cards, invoices and budgets.

use crate::support::{Place, Record, assert_has, records, rows, sum};

const HEADER: &str = "Cluster|JobID|User|Account|QOS|State|Submit|Start|End|AllocTRES\n";
const CARD: &str = "currency = 'EUR'\nfree_states = ['NODE_FAIL']\n[[price]]\nresource = 'cpu'\nper_hour = 0.5\n";

/// Ten hours on so many CPUs.
fn job(id: u32, names: &str, day: &str, cpus: &str) -> String {
    format!("c|{id}|{names}|2026-{day}T00:00:00|2026-{day}T00:00:00|2026-{day}T10:00:00|cpu={cpus},node=1\n")
}

fn place(card: &str) -> Place {
    let jobs = [
        job(1, "a|x|normal|COMPLETED", "03-02", "4"),
        job(2, "b|x|normal|NODE_FAIL", "03-03", "2"),
        job(3, "b|y|high|FAILED", "04-01", "1"),
    ];
    let place = Place::with("jobs", HEADER.to_owned() + &jobs.concat());
    place.write("rates", format!("{CARD}{card}"));
    place
}

#[test]
fn a_statement_has_usage_free_time_and_credits_at_the_most_specific_price() {
    let place = place(
        "[[price]]\nresource = 'CPU'\nqos = 'High'\nper_hour = '2'\n[[credit]]\naccount = 'x'\ndate = 2026-03-09\namount = 1.5\n",
    );
    let lines = [
        "x,credit,,2026-03-09,,,-1.50,EUR",
        "x,free,cpu,NODE_FAIL,20,0,0.00,EUR",
        "x,usage,cpu,,40,0.5,20.00,EUR",
        "y,usage,cpu,QOS high,10,2,20.00,EUR",
    ];
    assert_eq!(rows(&place.run("invoice -i jobs --rates rates --format csv").ok()), lines);
    place.run("invoice -i jobs --rates rates --split out --format csv").ok();
    assert_eq!([sum(&place.read("out/x.csv"), "amount"), sum(&place.read("out/y.csv"), "amount")], [1850, 2000]);
}

#[test]
fn idle_reserved_time_is_a_line_of_its_own() {
    let place = Place::new();
    let invoice = place.run("invoice -i sample/cluster --rates sample/rates.toml --period 2026-03 --format csv").ok();
    let idle: Vec<_> = records(&invoice).into_iter().filter(|line| line["kind"] == "idle-reservation").collect();
    let reserved =
        place.run("utilization -i sample/cluster --by reservation --tres gpu --period 2026-03 --format csv").ok();
    assert_eq!(
        (idle.len(), &idle[0]["account"][..], &idle[0]["hours"]),
        (1, "vision", &records(&reserved)[0]["reserved_idle_hours"])
    );
}

#[test]
fn an_invoice_that_would_be_too_low_is_refused() {
    let place = place("");
    place.run("invoice -i jobs --rates rates --period 2026-Q1").refused(&["does not cover 2026-01-01 to 2026-03-01"]);
    place.write("gpu", HEADER.to_owned() + &job(9, "a|x|normal|COMPLETED", "03-02", "1,gres/gpu=1"));
    place.run("invoice -i gpu --rates rates").refused(&["unpriced", "gpu"]);
    place.write("bad", place.read("jobs").replace("04-01T10", "04-41T10"));
    place.run("invoice -i bad --rates rates --skip-bad-rows").refused(&["1 record could not be read"]);
    place.run("invoice -i jobs").refused(&["--rates"]);
}

#[test]
fn a_bad_rate_card_is_refused_with_its_line_and_key() {
    let faults = [
        ("partitoin = 'p'\n", "line 6, key `partitoin`"),
        ("from = 'soon'\n", "line 6, key `from`"),
        ("[[price]]\nresource = 'gpu'\nper_hour = -1\n", "line 8, key `per_hour`"),
        ("[[price]]\nresource = 'gpu'\nper_hour = 0,5\n", "line 8, key `per_hour`"),
        ("[[price]]\nresource = 'gpu'\n", "line 6, key `per_hour`"),
        ("[[price]]\nresource = 'cpu'\nper_hour = 1\n", "on line 3"),
        ("[[prices]]\n", "line 6, key `prices`"),
        ("qos = 'normal'\n[[price]]\nresource = 'cpu'\ncluster = 'c'\nper_hour = 1\n", "lines 3 and 7 both apply"),
    ];
    faults.into_iter().for_each(|(more, words)| place(more).run("invoice -i jobs --rates rates").refused(&[words]));
}

#[test]
fn a_closed_month_reprints_the_same_and_late_runs_adjust_the_next_once() {
    let place = place("");
    place.run("import --ledger ledger --period 2026 jobs").ok();
    let invoice = |more: &str| place.run(&format!("invoice --ledger ledger --rates rates {more}"));
    let closed = invoice("--period 2026-03 --close").ok();
    let forms = || {
        ["csv --detail job", "json", "html", "xlsx"]
            .map(|form| invoice(&format!("--period 2026-03 --format {form}")).ok())
    };
    let before = forms();

    place.write("late", HEADER.to_owned() + &job(4, "a|x|normal|COMPLETED", "03-20", "3"));
    place.run("import --ledger ledger late").ok();
    place.write("rates", CARD.replace("0.5", "9"));
    assert_eq!((invoice("--period 2026-03").ok(), forms()), (closed, before));
    invoice("--period 2026-05 --close").refused(&["before 2026-04-01 to 2026-05-01"]);
    invoice("--period 2026-Q1 --close").refused(&["overlaps"]);
    let april = ["x,adjustment,cpu,usage of 2026-03-01 to 2026-04-01,30,0.5,15.00,EUR", "y,usage,cpu,,10,9,90.00,EUR"];
    assert_eq!(rows(&invoice("--period 2026-04 --close --format csv").ok()), april);
    assert_eq!(rows(&invoice("--period 2026-05 --format csv").ok()), [""; 0]);
}

#[test]
fn a_budget_tells_what_is_left_and_when_it_runs_out() {
    let budgets = "[[budget]]\naccount = 'x'\nresource = 'cpu'\nhours = 50\n[[budget]]\naccount = 'y'\namount = 10\nfrom = 2026-03-01\nuntil = 2027-01-01\n";
    let place = place(budgets);
    let lines = [
        "x,,cpu hours,,,50.00,60.00,-10.00,120,,exceeded",
        "y,,EUR,2026-03-01,2027-01-01,10.00,5.00,5.00,50,2026-05-01,runs out early",
    ];
    assert_eq!(rows(&place.run("budget -i jobs --rates rates --format csv").exits(1).out), lines);
    assert_has(&place.run("budget -i jobs --rates rates -A y").ok(), &["By whom", "5.00"]);
    place.write("associations", "Cluster|Account|User|GrpTRESMins\nc|x||cpu=6000\n");
    assert_has(
        &place.run("budget -i jobs -i associations --format csv").ok(),
        &["x,,cpu hours,,,100.00,60.00,40.00,60,"],
    );
}

#[test]
fn a_month_that_an_export_only_reaches_into_is_not_invoiced() {
    let place = place("");
    let spilling = job(2, "a|x|normal|COMPLETED", "03-31", "1").replace("03-31T10", "04-01T10");
    place.write("march", HEADER.to_owned() + &job(1, "a|x|normal|COMPLETED", "03-02", "4") + &spilling);
    let days =
        (1..=15).flat_map(|day| [1, 2, 3].map(|run| job(day * 10 + run, "a|x|q|FAILED", &format!("03-{day:02}"), "1")));
    place.write("half", HEADER.to_owned() + &days.collect::<String>());
    for (file, month, gap) in
        [("march", "04", "2026-04-01 to 2026-05-01"), ("half", "03", "2026-03-15 10:00:00 to 2026-04-01")]
    {
        place.run(&format!("import --ledger {file}.ledger {file}")).ok();
        for source in [format!("-i {file}"), format!("--ledger {file}.ledger --close")] {
            place.run(&format!("invoice {source} --rates rates --period 2026-{month}")).refused(&["not cover", gap]);
        }
    }
    let total = |source: &str| sum(&place.run(&format!("invoice {source} --rates rates --format csv")).ok(), "amount");
    assert_eq!([total("-i march --period 2026-03"), total("-i march")], [3200, 3700]);
    place.run("import --ledger half.ledger --period 2026-03 half").ok();
    assert_eq!(total("--ledger half.ledger --period 2026-03"), 22500);
}

#[test]
fn a_gpu_of_unknown_type_and_a_budget_of_no_account_are_pointed_out() {
    let prices = "[[price]]\nresource = 'gpu'\nper_hour = 1\n[[price]]\nresource = 'gpu:a100'\nper_hour = 5\n";
    let place = place(&format!("{prices}[[budget]]\naccount = 'typo'\namount = 1\n"));
    place.write("gpu", HEADER.to_owned() + &job(9, "a|x|normal|COMPLETED", "03-02", "1,gres/gpu=1"));
    assert_has(&place.run("invoice -i gpu --rates rates").exits(0).err, &["general price"]);
    assert_has(&place.run("invoice -i jobs --rates rates").exits(0).err, &["No job lists a GPU"]);
    assert_has(&place.run("budget -i jobs --rates rates").exits(0).err, &["\"typo\". Check its spelling"]);
}

#[test]
fn a_budget_counts_from_its_own_start_whatever_the_period() {
    let place = place("[[budget]]\naccount = 'x'\nresource = 'cpu'\nhours = 100\nfrom = 2026-03-01\n");
    let spent =
        |window: &str| sum(&place.run(&format!("budget -i jobs --rates rates {window} --format csv")).ok(), "spent");
    assert_eq!(["--period 2026-03-03", "--period 2026-03-02", "--period 2026-04"].map(spent), [6000, 4000, 6000]);
}

#[test]
fn a_price_or_credit_for_a_name_that_nothing_has_is_pointed_out() {
    let price = |qos: &str| format!("[[price]]\nresource = 'cpu'\nqos = '{qos}'\nper_hour = 2\n");
    let notes = |card: &str| place(card).run("invoice -i jobs --rates rates").exits(0).err;
    assert_eq!(notes(&price("high")), "");
    assert_has(&notes(&price("hihg")), &["line 6 of rates is not used", "No QOS \"hihg\" was seen, only high, normal"]);
    assert_has(&notes("[[credit]]\naccount = 'z'\ndate = 2026-03-09\namount = 1\n"), &["No account \"z\""]);
    place("[credit]\naccount = 'x'\n").run("invoice -i jobs --rates rates").refused(&["line 6", "double brackets"]);
}

#[test]
fn time_that_has_not_come_is_neither_covered_nor_closed_nor_idle() {
    let place = place("");
    place.run("import --ledger ledger -S 2026-01-01 -E 2100-01-01 jobs").ok();
    assert!(!place.run("status --ledger ledger").ok().contains("2100"));
    place
        .run("invoice --ledger ledger --rates rates -S 2026-01-01 -E 2099-01-01 --close")
        .refused(&["does not end until 2099"]);
    place.run("utilization --ledger ledger --period 2099 --capacity cpu=4").refused(&["has not come yet"]);
}

fn tree(cluster: &str, parent: &str) -> String {
    format!("Cluster|Account|User|ParentName\n{cluster}|{parent}||root\n{cluster}|x||{parent}\n")
}

#[test]
fn an_account_that_moves_is_billed_under_each_parent_for_its_time_also_once_closed() {
    let place = Place::with("rates", CARD);
    let months = [("03-02", "-S 2026-03-01 -E 2026-03-15", "sci"), ("03-20", "-S 2026-03-15 -E 2026-05-01", "eng")];
    for (id, (day, window, parent)) in (1..).zip(months) {
        place.write(&format!("{id}/jobs"), HEADER.to_owned() + &job(id, "a|x|normal|COMPLETED", day, &id.to_string()));
        place.write(&format!("{id}/tree"), tree("c", parent));
        place.run(&format!("import --ledger ledger {id} {window}")).ok();
    }
    let amounts = |period: &str| {
        let invoice = format!("invoice --ledger ledger --rates rates --format csv --period {period} -A");
        ["sci", "eng"].map(|parent| sum(&place.run(&format!("{invoice} {parent}")).ok(), "amount"))
    };
    assert_eq!(amounts("2026-03"), [500, 1000]);
    place.run("import --ledger ledger 1 -S 2026-03-01 -E 2026-04-01").ok();
    place.run("invoice --ledger ledger --rates rates --period 2026-03 --close").ok();
    assert_eq!([amounts("2026-03"), amounts("2026-04")], [[500, 1000], [0, 0]]);

    place.write("late", HEADER.to_owned() + &job(3, "a|x|normal|COMPLETED", "03-25", "4"));
    place.run("import --ledger ledger late").ok();
    assert_eq!([amounts("2026-03"), amounts("2026-04")], [[500, 1000], [0, 2000]]);
    assert_has(&place.run("-i 1 -i 2 --tree").exits(0).err, &["disagree on the parent of x"]);
}

#[test]
fn clusters_keep_their_own_trees_and_job_ids() {
    let first = job(1, "a|x|normal|COMPLETED", "03-02", "2");
    let place = Place::with("in/jobs", HEADER.to_owned() + &first + &first.replacen("c|", "d|", 1).replace("=2", "=4"));
    place.write("in/c.txt", tree("c", "sci"));
    place.write("in/d.txt", tree("d", "eng"));
    place.write("in/slurm.conf", "NodeName=n1 CPUs=8\n");
    let reservation = "c|7|held|2026-03-02T01:00:00|2026-03-02T02:00:00|n1||cpu=8";
    place.write("held", format!("Cluster|ID|Name|Start|End|NodeNames|Flags|TRES\n{reservation}\n"));
    place.write("rates", format!("{CARD}[[idle_reservation]]\nresource = 'cpu'\nper_hour = 1\naccount = 'x'\n"));
    let invoice = |more: &str| place.run(&format!("invoice -i in --rates rates --format csv {more}")).ok();
    assert_eq!(
        rows(&invoice("--detail job")),
        ["x,usage,cpu,on c,1,a,20,0.5,10.00,EUR", "x,usage,cpu,on d,1,a,40,0.5,20.00,EUR"]
    );
    let job = place.run("job 1 -i in").exits(0);
    assert!(job.err.contains("Unrelated jobs") && !job.out.contains("All runs together"), "{}", job.out);
    assert_has(&place.run("-i in --by job").exits(0).err, &["Add cluster to --by"]);

    let jobs = place
        .read("in/jobs")
        .replace("AllocTRES", "AllocTRES|NodeList|Reservation")
        .replace("node=1\n", "node=1|n1|\n");
    place.write("in/jobs", jobs);
    assert_eq!(["sci", "eng"].map(|parent| sum(&invoice(&format!("-i held -A {parent}")), "amount")), [1600, 2000]);
}

#[test]
fn slurms_limits_keep_to_their_partition_and_period_and_need_the_tree() {
    let run = |id, partition, cpus| job(id, &format!("a|x|{partition}|COMPLETED"), "03-02", cpus);
    let place = Place::with("jobs", HEADER.replace("QOS", "Partition") + &run(1, "p", "4") + &run(2, "q", "2"));
    let limits = "c|top|||cpu=6000\nc|x|a|p|cpu=3000\nc|x|a|q|cpu=3000\n";
    place.write("limits", format!("Cluster|Account|User|Partition|GrpTRESMins\n{limits}"));
    place.write("slurm.conf", "ClusterName=c\nPriorityUsageResetPeriod=MONTHLY\n");
    let budgets = place.run("budget -i jobs -i limits -i slurm.conf --format csv").exits(0);
    let figures = |row: &Record| ["unit", "from", "spent"].map(|column| row[column].clone()).join(",");
    assert_eq!(
        records(&budgets.out).iter().map(figures).collect::<Vec<_>>(),
        ["cpu hours,2026-03-01,", "cpu hours in p,2026-03-01,40.00", "cpu hours in q,2026-03-01,20.00"]
    );
    assert_has(&budgets.err, &["tree is unknown"]);
}

#[test]
fn a_currency_that_cannot_be_read_and_a_weight_that_nothing_holds_are_pointed_out() {
    let place = place("");
    place.write("rates", [&b"currency = '\x80'\n"[..], CARD.split_once('\n').unwrap().1.as_bytes()].concat());
    place.run("invoice -i jobs --rates rates").refused(&["line 1", "UTF-8"]);
    assert_has(
        &place.run("billing -i sample/cluster --weights CPU=1,gres/gpuu=3").exits(0).err,
        &["No job holds gres/gpuu"],
    );
}
