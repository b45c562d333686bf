//! The `source` column: its reader and editor, and the parser of its filters.

use crate::parser;
use crate::stream::source::{self, ON_DDL_ACTIONS, SourceField, get, with_on_ddl};

/// Less than any thread of the proxy has.
const STACK: usize = 256 << 10;

/// Takes the input for a `source`, and for one of its filters.
pub fn source(input: &[u8]) {
    edit(input);
    let mut filters =
        Vec::from_iter(source::rules(input).into_iter().flatten().map(|it| it.filter));
    filters.extend([1, 8, 200, 1500].map(|times| stretched(input, times)));
    let walk =
        |filter: &String| parser::stored_query(filter).map(|it| it.read(ToString::to_string));
    stacker::grow(STACK, || filters.iter().map(walk).for_each(drop));
}

/// Repeats every second part of a text, between its `~`. Mutation alone seldom builds a deep query.
fn stretched(input: &[u8], times: usize) -> String {
    let text = String::from_utf8_lossy(input);
    text.split('~').zip([1, times].into_iter().cycle()).map(|(part, n)| part.repeat(n)).collect()
}

/// After `on_ddl` is set, it reads back as set, the other fields read as before, and setting it
/// again changes nothing.
fn edit(input: &[u8]) {
    let others =
        |source: &[u8]| [SourceField::Keyspace, SourceField::Shard].map(|field| get(source, field));
    let before = others(input);
    for action in ON_DDL_ACTIONS.map(str::as_bytes) {
        let Some(edited) = with_on_ddl(input, action) else {
            assert_eq!(get(input, SourceField::OnDdl), None);
            continue;
        };
        assert_eq!(get(&edited, SourceField::OnDdl).as_deref(), Some(action));
        assert_eq!(others(&edited), before);
        assert_eq!(with_on_ddl(&edited, action).unwrap(), edited);
    }
}
