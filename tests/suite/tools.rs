//! Other programs read what sledger writes.

use std::path::Path;

use crate::formats::{HOSTILE, hostile};
use crate::support::{Outcome, Place, ROOT, rows};
use crate::web::Server;

fn python(place: &Place, script: &str, argument: &str) -> String {
    Outcome::of(place.command("python3").args(["-c", script, argument])).ok()
}

#[test]
#[ignore = "needs duckdb and chdb from PyPI"]
fn the_documented_sql_gives_the_same_months() {
    let place = Place::new();
    place.shell("sledger import --ledger ledger sample/cluster; sledger import --ledger ledger sample/cluster").ok();
    let page = std::fs::read_to_string(Path::new(ROOT).join("docs/ledger.md")).unwrap();
    let [duckdb, clickhouse] =
        page.split("```sql").skip(1).map(|rest| rest.split("```").next().unwrap()).collect::<Vec<_>>()[..]
    else {
        panic!()
    };
    let ours = place.csv("--ledger ledger --period 2026 --every month --by user --tres cpu,gpu");
    let in_duckdb = |query| {
        python(&place, "import duckdb, sys\nfor row in duckdb.sql(sys.argv[1]).fetchall(): print(*row, sep=',')", query)
    };
    assert_eq!(rows(&format!("\n{}", in_duckdb(duckdb))), rows(&ours));
    let theirs = python(&place, "import chdb, sys\nprint(chdb.query(sys.argv[1], 'CSVWithNames'), end='')", clickhouse);
    assert_eq!(rows(&theirs.replace('"', "")), rows(&ours));
    let records = place.shell("zcat sample/cluster/jobs.txt.gz | tail -n +2 | wc -l").ok();
    assert_eq!(in_duckdb("select count(*) from 'ledger/runs/**/*.parquet'"), records);
}

#[test]
#[ignore = "needs openpyxl and duckdb from PyPI"]
fn spreadsheets_and_parquet_have_real_dates_numbers_and_text() {
    let place = hostile();
    place
        .shell(
            "for ending in xlsx parquet; do sledger -i jobs --by job-name --every day --tres cpu -o out.$ending; done",
        )
        .ok();
    let cells = "import openpyxl\nfor a, b, c in openpyxl.load_workbook('out.xlsx').active.iter_rows(min_row=2): print(a.value.date(), b.data_type, c.value + 1, b.value)";
    let sheet = python(&place, cells, "");
    let table = python(
        &place,
        "import duckdb\nfor a, b, c in duckdb.sql(\"from 'out.parquet'\").fetchall(): print(a.year, c + 1, b)",
        "",
    );
    for name in HOSTILE {
        assert!(sheet.contains(&format!("2026-03-01 s 2 {}\n", name.replace('\u{1b}', "\\u{1b}"))), "{sheet}");
        assert!(table.contains(&format!("2026 2.0 {name}\n")), "{table}");
    }
}

#[test]
#[ignore = "needs promtool"]
fn the_metrics_pass_promtool() {
    let place = hostile();
    place.write("served", Server::start(&place, "-i sample/cluster").get("/metrics").1);
    let sample = "-i sample/cluster --rates sample/rates.toml";
    let commands = [
        "-i jobs --by job-name,job --with jobs,share,wait",
        "utilization -i sample/cluster --by node",
        "billing -i sample/cluster",
        &format!("invoice {sample}"),
        &format!("budget {sample}"),
    ];
    for (index, command) in commands.iter().enumerate() {
        place.run(&format!("{command} -o {index}.prom")).ok();
    }
    place.shell("for file in served *.prom; do grep -q '^sledger_' $file; promtool check metrics < $file; done").ok();
}

#[test]
#[ignore = "needs Chromium, and `npm ci`"]
fn the_page_works_in_a_browser() {
    let place = hostile();
    place.run("-i jobs --by job-name -o hostile.html").ok();
    let server = Server::start(&place, "-i sample/cluster --rates sample/rates.toml");
    Outcome::of(place.command("node").arg(Path::new(ROOT).join("tests/tools/browser.mjs")).arg(&server.link)).ok();
}
