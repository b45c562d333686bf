//! `HELP`, in the two shapes that MySQL answers it in: one topic, or a list of their names.
//!
//! What is written by hand is in [`topics`]. The columns of a table, who may write them, and the
//! lists of names come from the definitions.

mod topics;

use std::fmt::Write;

use self::topics::{FUNCTIONS, STATEMENTS, Written};
use super::like::like;
use crate::catalog::{Listing, SIDECAR, Table};
use crate::row::ColumnDef;
use crate::row::Type::{MediumText, Name};
use crate::statement;
use crate::stream::{Column, Writable};

/// The widest line, so that a topic fits a terminal.
const WIDTH: usize = 80;

struct Topic {
    name: String,
    description: String,
    example: String,
}

/// The topics whose names are LIKE the pattern. If there are none, it is taken for a part of a
/// name, and then for a word of a description.
pub(super) fn listing(pattern: &str) -> Listing {
    let (topics, words) = (all(), pattern.trim().to_lowercase());
    let searches: [&dyn Fn(&Topic) -> bool; 3] = [
        &|topic| like(&words, topic.name.as_bytes()),
        &|topic| topic.name.to_lowercase().contains(&words),
        &|topic| topic.description.to_lowercase().contains(&words),
    ];
    let mut found =
        searches.iter().map(|is_meant| topics.iter().filter(|it| is_meant(it)).collect());
    let found: Vec<_> = found.find(|found: &Vec<_>| !found.is_empty()).unwrap_or_default();
    let name = ColumnDef::new("name", Name(64));
    match found[..] {
        [topic] => Listing {
            columns: vec![
                name,
                ColumnDef::new("description", MediumText),
                ColumnDef::new("example", MediumText),
            ],
            rows: vec![[&topic.name, &topic.description, &topic.example].map(Into::into).into()],
        },
        _ => Listing {
            columns: vec![name, ColumnDef::new("is_it_category", Name(1))],
            rows: found.iter().map(|topic| vec![(&topic.name).into(), "N".into()]).collect(),
        },
    }
}

fn all() -> Vec<Topic> {
    let tables = Table::OF_SIDECAR.iter().chain(Table::OWN).map(|&it| table(it)).collect();
    let functions = FUNCTIONS.iter().map(Topic::from).chain([built_in_functions()]).collect();
    let groups: [(_, Vec<_>); 3] = [
        ("Statements", STATEMENTS.iter().map(Topic::from).collect()),
        ("Tables", tables),
        ("Functions", functions),
    ];
    let indexes: Vec<_> = groups.iter().map(|(name, topics)| index(name, topics)).collect();
    let mut description = topics::INTRODUCTION.to_owned();
    for Topic { name, description: lines, .. } in &indexes {
        let _ = write!(description, "\n{name}:\n{lines}");
    }
    let contents = Topic { name: "Contents".into(), description, example: String::new() };
    let topics = groups.into_iter().flat_map(|(_, topics)| topics);
    [contents].into_iter().chain(indexes).chain(topics).collect()
}

impl From<&Written> for Topic {
    fn from(Written { name, summary, text, example }: &Written) -> Self {
        Self {
            name: (*name).into(),
            description: format!("{summary}\n\n{text}\n"),
            example: format!("{example}\n"),
        }
    }
}

/// A line for each topic, with the first line of its description.
fn index(name: &str, topics: &[Topic]) -> Topic {
    let line = |Topic { name, description, .. }: &Topic| {
        format!("  {name:<23} {}\n", description.lines().next().unwrap_or_default())
    };
    let description = topics.iter().map(line).collect();
    Topic { name: name.into(), description, example: String::new() }
}

fn table(table: Table) -> Topic {
    let definition = table.definition();
    let mut description = format!("{}\n\n", topics::summary_of(table));
    for ColumnDef { name, ty, .. } in definition.columns {
        let writable = Column::named(name).filter(|_| table == Table::Streams);
        let note = match writable.and_then(Writable::of) {
            Some(Writable { role, reloads: true, .. }) => format!("{role}s write it; reloads"),
            Some(Writable { role, .. }) => format!("{role}s write it"),
            None if definition.primary_key.contains(name) => "primary key".into(),
            None => String::new(),
        };
        description += format!("  {name:<23} {:<16} {note}", ty.to_string()).trim_end();
        description += "\n";
    }
    Topic {
        name: match definition.schema {
            SIDECAR => definition.name.into(),
            _ => definition.to_string(),
        },
        description,
        example: format!("SELECT * FROM {definition} LIMIT 3;\n"),
    }
}

fn built_in_functions() -> Topic {
    let is_mysqls = |name: &&str| !FUNCTIONS.iter().any(|own| own.name.eq_ignore_ascii_case(name));
    let mut names: Vec<_> = statement::function_names().filter(is_mysqls).collect();
    names.sort_unstable();
    let mut description = topics::BUILT_IN_FUNCTIONS.to_owned();
    let mut column = WIDTH;
    for name in names {
        if column + 1 + name.len() > WIDTH {
            description += "\n ";
            column = 1;
        }
        description.extend([" ", name]);
        column += 1 + name.len();
    }
    Topic { name: "built-in".into(), description: description + "\n", example: String::new() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_topic_fits_a_terminal_and_is_found_by_its_name() {
        for Topic { name, description, example } in all() {
            for line in description.lines().chain(example.lines()) {
                assert!(line.chars().count() <= WIDTH, "{name}: {line}");
            }
            assert_eq!(listing(&name).rows, [[name, description, example].map(Into::into)]);
        }
    }
}
