//! `docs/configuration.md` says what the code does.

use super::*;
use crate::config::file::SECTIONS;
use crate::config::limits::LIMITS;

const PAGE: &str = include_str!("../../../docs/configuration.md");

/// The rows of the table under the heading that names a section, with the backticks taken out.
fn rows(header: &str) -> Vec<Vec<String>> {
    let title = if header.is_empty() { "Top of the file".into() } else { format!("`{header}`") };
    let mut sections = PAGE.split("\n## ");
    let section = sections.find(|section| section.lines().next().unwrap().contains(&title));
    let rows = section.expect(header).lines().filter_map(|line| line.strip_prefix("| `"));
    rows.map(|row| row.replace('`', "").split(" | ").map(String::from).collect()).collect()
}

#[test]
fn every_key_is_listed_and_no_other() {
    for section in SECTIONS {
        // A key that only opens a section has a heading instead.
        let has_heading = |key: &str| {
            let path = format!("{}.{key}", section.header.trim_matches(['[', ']']));
            SECTIONS
                .iter()
                .any(|s| s.header.trim_matches(['[', ']']) == path.trim_start_matches('.'))
        };
        let rows = rows(section.header);
        let listed: Vec<_> = rows.iter().flat_map(|row| row[0].split(", ")).collect();
        for key in section.keys {
            assert!(listed.contains(key) || has_heading(key), "{} lacks {key}", section.header);
        }
        for key in listed {
            assert!(section.keys.contains(&key), "{} has no {key}", section.header);
        }
    }
}

#[test]
fn writing_a_default_out_changes_nothing() {
    let mut checked = 0;
    for (header, start) in
        [("", ""), ("[monitor]", "[monitor]\n"), ("[limits]", "[limits]\n"), ("[[shards]]", SHARD)]
    {
        let plain = format!("{:?}", accepted(start));
        for row in rows(header) {
            let line = format!("{} = {}", row[0], row[1].replace("KEYSPACE", "customer"));
            if !["none", "needed"].contains(&row[1].as_str()) {
                assert_eq!(format!("{:?}", accepted(&format!("{start}{line}"))), plain, "{line}");
                checked += 1;
            }
        }
    }
    assert_eq!(checked, LIMITS.keys.len() + 8);
}

#[test]
fn each_limit_has_the_stated_range() {
    for row in rows("[limits]") {
        let fault = Config::parse(&completed(&format!("[limits]\n{} = '999years'", row[0])));
        assert_fault(fault, 2, &format!("from {}", row[2]));
    }
}

#[test]
fn the_examples_are_accepted() {
    let folder = files::Folder::new();
    for name in ["proxy", "client", "ca"] {
        folder.certificate(name);
    }
    for name in ["dba", "mysql", "journal"] {
        folder.write(&format!("{name}.password"), "hunter2");
    }
    folder.write("grpc-client.json", r#"{"Username": "vt", "Password": "hunter2"}"#);
    let examples: Vec<_> = PAGE.split("```toml\n").skip(1).collect();
    assert!(examples.len() > 1);
    for example in examples.into_iter().chain([include_str!("../../../packaging/vrproxy.toml")]) {
        folder.load(example.split("```").next().unwrap()).unwrap();
    }
}
