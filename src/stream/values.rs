//! What the writable columns accept, and the form in which Vitess stores it.

use super::{Column, Surroundings, Writable, shown, tags};
use crate::cluster::User;
use crate::error::{Error, Kind, Result, bail, excerpt, listing};
use crate::row::Type;

/// The names that Vitess parses, but for `unknown`, each with the one that it writes.
const TABLET_TYPES: [(&str, &str); 10] = [
    ("primary", "primary"),
    ("master", "primary"),
    ("replica", "replica"),
    ("rdonly", "rdonly"),
    ("batch", "rdonly"),
    ("spare", "spare"),
    ("experimental", "experimental"),
    ("backup", "backup"),
    ("restore", "restore"),
    ("drained", "drained"),
];

/// No longer value is looked into: parsing one takes up to a hundred times its length. All overrides
/// together are a sixteenth of this.
pub(crate) const LONGEST_VALUE: usize = 16 << 10;

pub(super) fn check_length(column: Column, value: &[u8]) -> Result<()> {
    if value.len() > LONGEST_VALUE {
        bail!(TooLong, "Data too long for column '{column}': {} bytes.", value.len());
    }
    Ok(())
}

/// Checks a new value for a writable column, and returns it as it is to be stored.
pub(crate) fn validate(
    column: Column,
    value: Option<&[u8]>,
    around: Surroundings,
) -> Result<String> {
    let Some(Writable { normalize, .. }) = Writable::of(column) else {
        bail!(ColumnDenied, "Column '{column}' cannot be changed.");
    };
    let Some(value) = value else {
        match normalize("", around) {
            Ok(_) => bail!(Null, "Column '{column}' cannot be null; use '' to reset it."),
            Err(_) => bail!(Null, "Column '{column}' cannot be null."),
        }
    };
    check_length(column, value)?;
    // The replacement character stands for stored bytes that were not UTF-8.
    let Some(text) = str::from_utf8(value).ok().filter(|text| !text.contains('\u{fffd}')) else {
        bail!(
            InvalidValue,
            "The value for '{column}' is not UTF-8, or comes from one that is not."
        );
    };
    // JSON may be laid out in lines.
    if text.contains(char::is_control) && column.ty() != Type::Json {
        bail!(InvalidValue, "The value for '{column}' has a control character.");
    }
    let stored = normalize(text, around)?;
    match column.ty() {
        Type::Varchar(limit) if stored.len() > limit as usize => bail!(
            TooLong,
            "Data too long for column '{column}': {} bytes, and it holds {limit}.",
            stored.len()
        ),
        _ => Ok(stored),
    }
}

pub(crate) fn may_write(user: &User, column: Column) -> bool {
    column.writer().is_some_and(|role| user.role >= role)
}

/// The refusal of a change to a column that this user, or any user, may not change.
pub(crate) fn denied(column: Column, user: &User) -> Error {
    Kind::ColumnDenied.error(match column.writer() {
        Some(role) => format!(
            "Changing '{column}' needs the {role} role, and '{}' is a {}; nothing changed.",
            user.name, user.role
        ),
        None if column == Column::Options => "Column 'options' cannot be changed; nothing changed. \
            Its config is the column 'overrides': SET overrides = override_set(overrides, 'key', 'value')."
            .into(),
        None => format!(
            "Column '{column}' cannot be changed; nothing changed. The writable columns are {}.",
            listing(Column::ALL.iter().filter(|column| column.writer().is_some()))
        ),
    })
}

/// Whether two stored values mean the same to an operator.
pub(crate) fn equivalent(column: Column, a: Option<&[u8]>, b: Option<&[u8]>) -> bool {
    match (Writable::of(column), a, b) {
        (Some(writable), Some(a), Some(b)) => a == b || (writable.equivalent)(a, b),
        _ => a == b,
    }
}

/// Whether storing this value stops a stream.
pub(crate) fn is_stop(column: Column, value: Option<&[u8]>) -> bool {
    column == Column::State && value.is_some_and(|state| state.eq_ignore_ascii_case(b"Stopped"))
}

/// Whether a tablet runs a stream in this state: it runs any but these two.
pub(crate) fn is_live(state: &[u8]) -> bool {
    !matches!(state, b"Stopped" | b"Error")
}

pub(super) fn one_of(column: Column, text: &str, names: &[&str]) -> Result<String> {
    match names.iter().find(|name| name.eq_ignore_ascii_case(text)) {
        Some(name) => Ok((*name).to_owned()),
        None => {
            let text = excerpt(text);
            bail!(
                InvalidValue,
                "'{text}' is no value for '{column}'. Use one of {}.",
                listing(names)
            )
        }
    }
}

pub(super) fn cell_list(text: &str, around: Surroundings) -> Result<String> {
    let old = shown(around.old.unwrap_or_default());
    for cell in tags::items(text) {
        let name = excerpt(cell);
        match around.cells {
            // A tablet passes over a cell that has been deleted, as long as another is left.
            Some(known)
                if tags::items(&old).any(|it| it == cell)
                    && tags::items(text).any(|it| known.contains(it)) => {}
            Some(known) if !known.contains(cell) => bail!(
                InvalidValue,
                "'{name}' is no cell or cell alias. The topology has {}.",
                listing(known)
            ),
            None if cell.contains(' ') => {
                bail!(InvalidValue, "'{name}' is no cell's name. Separate cells with commas.")
            }
            _ => {}
        }
    }
    Ok(tags::normalize(text))
}

pub(super) fn tablet_types(text: &str) -> Result<String> {
    let text = text.to_ascii_lowercase();
    let (prefix, list) = match text.split_once(':') {
        Some((hint, list)) if hint.trim() == "in_order" => ("in_order:", list),
        _ => ("", text.as_str()),
    };
    let mut types = Vec::new();
    for item in tags::items(list) {
        let Some((_, name)) = TABLET_TYPES.iter().find(|(known, _)| *known == item) else {
            bail!(
                InvalidValue,
                "'{}' is no tablet type. Use primary, replica or rdonly, as in \
                 'in_order:replica,primary'.",
                excerpt(item)
            );
        };
        if !types.contains(name) {
            types.push(*name);
        }
    }
    if types.is_empty() && !prefix.is_empty() {
        bail!(InvalidValue, "'in_order:' needs a list, as in 'in_order:replica,primary'.");
    }
    Ok(format!("{prefix}{}", types.join(",")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use Column::*;

    #[test]
    fn values_are_stored_in_the_form_vitess_writes() {
        for (column, given, stored) in [
            (Tags, " b, a,,b ,B", "b,a,B"),
            (State, "stopped", "Stopped"),
            (OnDdl, "exec_ignore", "EXEC_IGNORE"),
            (Cell, "zone1 , zone2", "zone1,zone2"),
            (TabletTypes, " IN_ORDER : Replica , MASTER,replica", "in_order:replica,primary"),
            (TabletTypes, "", ""),
        ] {
            assert_eq!(
                validate(column, Some(given.as_bytes()), Surroundings::UNKNOWN).unwrap(),
                stored
            );
        }
    }

    #[test]
    fn a_deleted_cell_may_stay_beside_one_that_exists() {
        let cells = ["zone1".to_owned()].into();
        let around =
            Surroundings { cells: Some(&cells), old: Some(b"gone,lost"), ..Surroundings::UNKNOWN };
        let is_valid = |list: &str| validate(Cell, Some(list.as_bytes()), around).is_ok();
        assert_eq!(["gone,zone1", "gone", "gone,zone1,typo"].map(is_valid), [true, false, false]);
    }

    #[test]
    fn bad_values_are_refused() {
        let long = "é".repeat(513);
        for (column, given, code) in [
            (Tags, "a\tb", 1366),
            (Tags, "a\u{fffd}", 1366),
            (Tags, &long, 1406),
            (State, "Copying", 1366),
            (Cell, "zone1 zone2", 1366),
            (TabletTypes, "in_order:", 1366),
            (TabletTypes, "replica,in_order:primary", 1366),
            (Message, "FROZEN", 1366),
        ] {
            assert_eq!(
                validate(column, Some(given.as_bytes()), Surroundings::UNKNOWN).unwrap_err().code(),
                code
            );
        }
    }
}
