//! A folder uses only those above it in ARCHITECTURE.md.

use std::path::Path;

use crate::support::ROOT;

const LAYERS: [&[&str]; 11] = [
    &["model"],
    &["query"],
    &["slurm"],
    &["ledger"],
    &["source"],
    &["usage"],
    &["rollup"],
    &["money"],
    &["reports"],
    &["render"],
    &["cli", "web"],
];

fn sources(folder: &Path) -> Vec<(String, String)> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: &Path| (path.display().to_string(), std::fs::read_to_string(path).unwrap());
    entries.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![read(&path)] }).collect()
}

/// The first word of each path that begins with `crate::`, also within braces.
fn modules(text: &str) -> Vec<&str> {
    let paths = text.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => list.split(';').next().unwrap().split(',').collect(),
        None => vec![rest],
    });
    paths.map(|path| path.trim_start().split(|c: char| !c.is_alphanumeric()).next().unwrap()).collect()
}

#[test]
fn no_layer_reaches_down() {
    assert_eq!(modules("use crate::{cli, model::X}; crate::web::serve()"), ["cli", "model", "web"]);
    let source = Path::new(ROOT).join("src");
    let folders = std::fs::read_dir(&source).unwrap().filter(|entry| entry.as_ref().unwrap().path().is_dir());
    assert_eq!(folders.count(), LAYERS.concat().len());
    for (level, folders) in LAYERS.iter().enumerate() {
        for (path, text) in folders.iter().flat_map(|folder| sources(&source.join(folder))) {
            let below = modules(&text).into_iter().find(|module| LAYERS[level + 1..].concat().contains(module));
            assert_eq!(below, None, "{path}");
        }
    }
}
