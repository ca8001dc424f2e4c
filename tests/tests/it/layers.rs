//! The modules of the larger crates import one way.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// Each crate with its modules, of which each may use only itself and those before it.
const CRATES: [(&str, &str); 4] = [
    (
        "idempotency",
        "sync random error identity canonical result seal policy record jobs store telemetry runtime \
        attempt context engine mediator direct http client workers testing private",
    ),
    (
        "stores/relational",
        "lock __idempotency delegate_store delegate error retry check dialect table settings row params statements call \
        driver replies protocol own share seats turns postgres store transaction pooled",
    ),
    (
        "stores/redis",
        "error format keys script link sentinel url store index notes replace claim lines list check port",
    ),
    ("stores/diesel", "error query session pool transaction driver store"),
];

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The first name of each path that starts with `to_root`, outside comments.
fn roots(source: &str, to_root: &str) -> BTreeSet<String> {
    let code: String = source.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let mut roots = BTreeSet::new();
    for rest in code.split(to_root).skip(1) {
        let (mut depth, mut starts) = (0, vec![0]);
        for (at, c) in rest.char_indices().take_while(|_| rest.starts_with('{')) {
            match c {
                '{' => depth += 1,
                '}' if depth == 1 => break,
                '}' => depth -= 1,
                ',' if depth == 1 && !rest[at + 1..].trim_start().starts_with('}') => {
                    starts.push(at);
                }
                _ => {}
            }
        }
        roots.extend(
            starts.into_iter().filter_map(|at| words(&rest[at..]).next().map(str::to_owned)),
        );
    }
    roots
}

#[test]
fn a_path_is_seen_in_a_nested_group_and_through_super() {
    let source = "use crate::{a::{x, y}, b,};\n// crate::c\nsuper::super::d::f(super::e)";
    assert_eq!(Vec::from_iter(roots(source, "crate::")), ["a", "b"]);
    assert_eq!(Vec::from_iter(roots(source, "super::super::")), ["d"]);
}

#[test]
fn no_module_uses_one_that_comes_after_it() {
    for (name, layers) in CRATES {
        check(&Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(name).join("src"), layers);
    }
}

fn check(src: &Path, layers: &str) {
    let mut rank: BTreeMap<_, _> = words(layers).zip(0..).collect();
    let lib = fs::read_to_string(src.join("lib.rs")).unwrap();
    for export in lib.split("\npub use ").skip(1) {
        let mut names = words(export.split(';').next().unwrap()).filter(|it| *it != "self");
        if let Some(&layer) = rank.get(names.next().unwrap()) {
            rank.extend(names.map(|name| (name, layer)));
        }
    }

    let mut imports = 0;
    let is_module =
        |file: &PathBuf| file.extension() == Some("rs".as_ref()) && !file.ends_with("lib.rs");
    for file in sources(src).into_iter().filter(is_module) {
        let own = rank[words(file.strip_prefix(src).unwrap().to_str().unwrap()).next().unwrap()];
        let depth =
            file.strip_prefix(src).unwrap().iter().count() - usize::from(file.ends_with("mod.rs"));
        let source = fs::read_to_string(&file).unwrap();
        // Inside an inline module, `super` is still the file.
        let mut climbs = roots(&source, &"super::".repeat(depth));
        climbs.retain(|root| words(layers).any(|layer| layer == root));
        for root in &roots(&source, "crate::") | &climbs {
            imports += 1;
            let used = rank.get(&*root).unwrap_or_else(|| panic!("{root} is in no layer"));
            assert!(*used <= own, "{} uses {root}", file.display());
        }
    }
    assert!(imports > 10);
}
