//! Names stay text in every format, and tables fit the terminal.

use crate::support::{Place, assert_has, records};

pub const HOSTILE: [&str; 4] = ["=SUM(A1)<b>", "</script><script>alert(1)</script>", "\u{1b}[31mred", "a\"b\\c, d"];

/// Has a file `jobs`, with one job of one CPU hour under each hostile name.
pub fn hostile() -> Place {
    let job =
        |(id, name): (usize, &&str)| format!("c|{id}|u{id}|x|1772323200|1772323200|1772326800|cpu=1,node=1|{name}\n");
    Place::with(
        "jobs",
        "Cluster|JobID|User|Account|Submit|Start|End|AllocTRES|JobName\n".to_owned()
            + &HOSTILE.iter().enumerate().map(job).collect::<String>(),
    )
}

#[test]
fn names_stay_text() {
    let place = hostile();
    let print = |format: &str| place.run(&format!("-i jobs --by job-name --tres cpu --format {format}")).ok();
    for format in ["table", "csv", "json", "html", "prometheus"] {
        assert!(!print(format).contains('\u{1b}'), "{format}");
    }
    let names: Vec<String> = records(&print("csv")).into_iter().map(|row| row["job_name"].clone()).collect();
    assert!(names.contains(&"'=SUM(A1)<b>".to_owned()) && names.contains(&HOSTILE[3].to_owned()), "{names:?}");
    let json: serde_json::Value = serde_json::from_str(&print("json")).unwrap();
    assert!(HOSTILE.iter().all(|name| json["rows"].as_array().unwrap().iter().any(|row| row["job_name"] == *name)));
    assert_eq!((print("html").matches("</script>").count(), print("html").contains("(A1)<b>")), (1, false));
    assert_has(&print("prometheus"), &[r#"{job_name="a\"b\\c, d"} 3600"#]);
}

#[test]
fn a_file_gets_the_format_of_its_ending_and_is_kept_if_the_report_fails() {
    let place = hostile();
    place.run("-i jobs --by user --tres cpu -o out.csv").ok();
    place.run("-i jobs --by qos -o out.csv").refused(&["QOS"]);
    assert_eq!(place.read("out.csv"), "user,cpu_hours\nu0,1\nu1,1\nu2,1\nu3,1\n");
    place.run("-i jobs -o out.doc").refused(&["--format"]);
}

#[test]
fn a_table_fits_the_terminal_and_cuts_no_number() {
    let (place, question) = (Place::new(), "-i sample/cluster --period 2026-03 --top 4 --with share");
    let piped = place.run(question).ok();
    let at_terminal = |variables: &str| {
        place
            .shell(&format!(
                "TERM=xterm {variables} script -qec 'stty cols 60 rows 24; sledger {question} 2>/dev/null' /dev/null"
            ))
            .ok()
    };
    let plain = at_terminal("NO_COLOR=1");
    assert!(plain.lines().all(|line| line.chars().count() <= 60), "{plain}");
    assert_has(&plain, &piped.lines().last().unwrap().split_whitespace().chain(["█"]).collect::<Vec<_>>());
    assert_eq!([&piped, &plain, &at_terminal("NO_COLOR=")].map(|text| text.contains('\u{1b}')), [false, false, true]);
}

#[test]
fn every_command_has_examples_a_man_page_and_completions() {
    let place = Place::new();
    place.run("man pages").ok();
    let help = place.run("--help").ok();
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands: Vec<&str> = listed
        .filter(|line| !line.starts_with("   "))
        .filter_map(|line| line.split_whitespace().next())
        .filter(|&name| name != "help")
        .collect();
    assert_eq!(commands.len(), 17);
    let scripts = ["bash", "zsh", "fish"].map(|shell| place.run(&format!("completions {shell}")).ok());
    for command in commands {
        let own = place.run(&format!("{command} --help")).ok();
        assert_has(&own, &["Examples:"]);
        let listing = help.lines().find(|line| line.starts_with(&format!("  {command} "))).unwrap();
        assert!(own.starts_with(listing.trim_start().trim_prefix(command).trim_start()), "{own}");
        assert_has(&place.read(&format!("pages/sledger-{command}.1")), &["Examples"]);
        scripts.iter().for_each(|script| assert_has(script, &[command, "week-start"]));
    }
}

#[test]
fn help_offers_only_what_a_command_takes() {
    let help = |command: &str| Place::new().run(&format!("{command} --help")).ok();
    for (command, option) in [("utilization", "--compare"), ("billing", "--tres"), ("budget", "--user")] {
        assert!(help("report").contains(option) && !help(command).contains(option), "{command} {option}");
    }
}

#[test]
fn habits_from_other_programs_get_a_hint() {
    let place = Place::new();
    place.run("-i sample/cluster -o JobID,User").refused(&["names a file", "--by"]);
    assert!(!place.path("JobID,User").exists());
    place.run("sample/cluster").refused(&["sledger --input sample/cluster"]);
    place.run("123").refused(&["sledger job 123"]);
}
