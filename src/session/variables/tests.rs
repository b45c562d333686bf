use super::*;
use crate::row::UTF8MB4;

fn fresh() -> Variables {
    Variables::new(UTF8MB4, &Limits::default())
}

/// What `SHOW VARIABLES` prints after the SET, or the error's number.
fn after(name: &str, value: impl Into<Value>) -> Result<String, u16> {
    let mut variables = fresh();
    let outcome = variables.set(name, Some(&value.into()));
    if outcome.is_err() {
        assert_eq!(variables.rows(), fresh().rows());
    }
    outcome.map_err(|error| error.code())?;
    Ok(variables.current(definition(name).unwrap()).to_string())
}

#[test]
fn the_definitions_are_sorted_for_the_search() {
    for list in LISTS {
        assert!(list.is_sorted_by(|a, b| a.name < b.name));
    }
    assert!(fresh().rows().windows(2).all(|pair| pair[0][0] != pair[1][0]));
}

#[test]
fn every_variable_can_be_set_to_its_own_value() {
    for variable in DEFINITIONS.iter().chain(STANDARD) {
        let mut variables = fresh();
        let value = variables.get(variable.name, false).unwrap();
        variables.set(variable.name, Some(&value)).unwrap();
        assert_eq!(variables.rows(), fresh().rows(), "{}", variable.name);
        assert_eq!(variables.evaluator_settings(), []);
    }
}

#[test]
fn values_take_mysqls_spelling() {
    for (name, value, shown) in [
        ("AutoCommit", "off", "OFF"),
        ("time_zone", "+1:5", "+01:05"),
        ("time_zone", "-0:00", "+00:00"),
        ("time_zone", "-13:59", "-13:59"),
        ("lc_time_names", "DE_de", "de_DE"),
        ("character_set_client", "UTF8", "utf8mb3"),
        ("transaction_isolation", "read committed", "READ-COMMITTED"),
        ("transaction_isolation", "repeatable read", "READ-COMMITTED"),
        ("sql_mode", "no_zero_date,,real_as_float,no_zero_date", "REAL_AS_FLOAT,NO_ZERO_DATE"),
        ("wait_timeout", "5", "28800"),
    ] {
        assert_eq!(after(name, value).as_deref(), Ok(shown), "{name} = {value}");
    }
}

#[test]
fn what_cannot_be_honoured_is_refused() {
    for (name, value, code) in [
        ("no_such_thing", "1", 1193),
        ("autocommit", "2", 1231),
        ("sql_select_limit", "-1", 1231),
        ("div_precision_increment", "31", 1231),
        ("sql_log_bin", "0", 1231),
        ("time_zone", "+14:01", 1231),
        ("time_zone", "++1:00", 1231),
        ("time_zone", "é", 1231),
        ("time_zone", "Europe/Paris", 1231),
        ("sql_mode", "STRICT_ALL_TABLES,nonsense", 1231),
        ("sql_mode", "STRICT_ALL_TABLES,ansi_quotes", 1235),
        ("transaction_isolation", "SERIALIZABLE", 1235),
        ("character_set_client", "gbk", 1115),
        ("character_set_connection", "binary", 1115),
        ("collation_connection", "63", 1231),
    ] {
        assert_eq!(after(name, value), Err(code), "{name} = {value}");
    }
    assert_eq!(after("character_set_client", Value::NULL), Err(1231));
}

#[test]
fn the_evaluator_gets_only_what_differs() {
    let mut variables = Variables::new(8, &Limits::default());
    variables.set("time_zone", Some(&"SYSTEM".into())).unwrap();
    variables.set("sql_select_limit", Some(&3.into())).unwrap();
    variables.set("sql_mode", Some(&"".into())).unwrap();
    assert_eq!(
        variables.evaluator_settings(),
        [("collation_connection", "latin1_swedish_ci".into()), ("sql_mode", "".into())]
    );
    assert_eq!((variables.select_limit(), variables.strict()), (Some(3), false));

    variables.set("sql_mode", None).unwrap();
    variables.set_character_set(Some("latin1")).unwrap();
    assert_eq!(variables.evaluator_settings(), []);
    assert_eq!(variables.client_charset(), Charset::Latin1);
}
