//! The `source` column's reader and editor, held to what an edit promises.

use crate::stream::source::{Field, ON_DDL_ACTIONS, get, with_on_ddl};

/// After `on_ddl` is set, it reads back as set, the other fields read as before, and setting it
/// again changes nothing.
pub fn source(input: &[u8]) {
    let others = |source: &[u8]| [Field::Keyspace, Field::Shard].map(|field| get(source, field));
    let before = others(input);
    for action in ON_DDL_ACTIONS.map(str::as_bytes) {
        let Some(edited) = with_on_ddl(input, action) else {
            assert_eq!(get(input, Field::OnDdl), None);
            continue;
        };
        assert_eq!(get(&edited, Field::OnDdl).as_deref(), Some(action));
        assert_eq!(others(&edited), before);
        assert_eq!(with_on_ddl(&edited, action).unwrap(), edited);
    }
}
