//! The modules of `src/` import one way: each only those that come before it in the table of
//! `docs/architecture.md`. And a library that some input can crash is called from one module.

use std::fs;
use std::path::{Path, PathBuf};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The modules in the first column of the table, in order.
fn layers() -> Vec<String> {
    let page = fs::read_to_string(root().join("docs/architecture.md")).unwrap();
    let table = page.lines().skip_while(|line| !line.starts_with("| module")).skip(2);
    let cells = table.map_while(|line| line.split('|').nth(1));
    cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).map(str::to_owned).collect()
}

fn rust_files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| rust_files(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().filter(|it| *it == "rs").map(|_| path.into())),
    }
}

fn without_comments(source: &str) -> String {
    source.lines().filter(|line| !line.trim_start().starts_with("//")).collect()
}

fn is_name(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// The names that code takes from the crate's root, outside comments.
fn imports(source: &str) -> Vec<String> {
    let code = without_comments(source);
    let mut names = Vec::new();
    for rest in code.split("crate::").skip(1) {
        let paths = rest.strip_prefix('{').map_or(vec![rest], |group| {
            group.split(';').next().unwrap().split(',').map(str::trim_start).collect()
        });
        names.extend(paths.iter().map(|path| path.split(|it| !is_name(it)).next().unwrap().into()));
    }
    names
}

#[test]
fn a_module_imports_only_those_before_it() {
    let (layers, src) = (layers(), root().join("src"));
    let rank = |name: &str| layers.iter().position(|layer| layer == name);
    let mut faults = Vec::new();
    for file in rust_files(&src) {
        let path = file.strip_prefix(&src).unwrap();
        let module = Path::new(path.iter().next().unwrap()).file_stem().unwrap().to_str().unwrap();
        if module == "lib" {
            continue;
        }
        let own = rank(module).unwrap_or_else(|| panic!("the table lacks `{module}`"));
        // Unit tests may start servers.
        let is_test = path.iter().any(|part| part == "tests");
        for import in imports(&fs::read_to_string(&file).unwrap()) {
            if rank(&import) > Some(own) && !(is_test && import == "sandbox") {
                faults.push(format!("{} imports {import}", path.display()));
            }
        }
    }
    assert_eq!(faults, [""; 0]);
}

#[test]
fn imports_are_found_in_every_spelling() {
    let source = "use crate::plan::Route;\n// crate::api\nuse crate::{lock,\n    sql::list};\n\
                  fn f() { crate::wire::listen() }";
    assert_eq!(imports(source), ["plan", "lock", "sql", "wire"]);
}

/// The files of `src/` whose code has something that `is_call` finds among its names.
fn callers(is_call: impl Fn(&[&str]) -> bool) -> Vec<String> {
    let src = root().join("src");
    let calls = |file: &PathBuf| {
        let code = without_comments(&fs::read_to_string(file).unwrap());
        let has = |statement: &str| {
            is_call(&Vec::from_iter(statement.split(|it| !is_name(it)).filter(|it| !it.is_empty())))
        };
        code.split(';').any(has)
    };
    let name = |file: PathBuf| file.strip_prefix(&src).unwrap().display().to_string();
    rust_files(&src).into_iter().filter(calls).map(name).collect()
}

#[test]
fn sqlparser_has_one_way_in() {
    let is_call = |names: &[&str]| names.contains(&"sqlparser") && names.contains(&"Parser");
    assert_eq!(callers(is_call), ["parser.rs"]);
}

#[test]
fn durations_have_one_parser() {
    let is_call = |names: &[&str]| {
        let mut after_crate = names.iter().skip_while(|name| **name != "humantime");
        after_crate.any(|name| *name == "parse_duration")
    };
    assert_eq!(callers(is_call), ["time.rs"]);
}
