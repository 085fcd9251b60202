//! Every `console` block of the docs is run, and must print what it shows. `SLEDGER_REWRITE_DOCS=1` rewrites them.

use std::path::Path;

use crate::support::{Outcome, Place, ROOT};

/// The page, with the output of its commands as it is now.
fn rerun(page: &str) -> String {
    let (place, mut text, mut in_block) = (Place::new(), String::new(), false);
    for line in page.lines() {
        in_block = line == "```console" || (in_block && line != "```");
        if let Some(command) = line.strip_prefix("$ ").filter(|_| in_block) {
            let script = format!("exec 2>&1; {command}");
            let outcome = Outcome::of(place.command("bash").args(["-c", &script]).env("TZ", "Europe/Berlin"));
            assert!(matches!(outcome.status, Some(0 | 1)), "{command}: {}", outcome.out);
            text.extend([line, "\n"]);
            outcome.out.lines().for_each(|line| text.extend([line.trim_end(), "\n"]));
        } else if !in_block || line == "```console" {
            text.extend([line, "\n"]);
        }
    }
    text
}

#[test]
fn the_examples_print_what_they_show() {
    let pages = std::fs::read_dir(Path::new(ROOT).join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let mut examples = 0;
    for path in pages
        .filter(|path| path.extension().is_some_and(|ending| ending == "md"))
        .chain([Path::new(ROOT).join("README.md")])
    {
        let page = std::fs::read_to_string(&path).unwrap();
        examples += page.matches("\n$ ").count();
        match std::env::var_os("SLEDGER_REWRITE_DOCS") {
            Some(_) => std::fs::write(&path, rerun(&page)).unwrap(),
            None => assert_eq!(rerun(&page), page, "{}", path.display()),
        }
    }
    assert!(examples > 10);
}

#[test]
fn the_docs_recommend_the_export_that_errors_do() {
    let page = std::fs::read_to_string(Path::new(ROOT).join("docs/inputs.md")).unwrap();
    assert!(page.replace("\\\n", "").contains(sledger::slurm::EXPORT_COMMAND));
}
