use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::config::Limits;
use crate::error::Kind;
use crate::row::{Charset, Value};
use crate::statement::{Context, Parameters, Statement, Write, parse};

/// Tokens that the client wrote with no space between them.
fn touching(parts: &[&str]) -> Vec<Token> {
    let token = |sql: &&str| Token { gap: "".into(), ..Token::new(Class::Symbol, sql) };
    parts.iter().map(token).collect()
}

#[test]
fn tokens_that_mysql_would_cut_differently_are_refused() {
    for parts in [
        &["1", "/", "", "*", "'*/ or 1 -- '"][..],
        &["1", "-", "", "- ", "2"],
        &["1", "<", "", "=", "2"],
        &["'a'", "", "'b'"],
        &["1 /* a comment */", "+", "2"],
        &["1", "+", "2 # a comment"],
        &["1", "+", "'open"],
    ] {
        let tokens = touching(parts);
        let error = render(&tokens.iter().collect::<Vec<_>>()).unwrap_err();
        assert_eq!(error.kind(), Kind::Internal, "{parts:?}");
    }
}

/// The evaluator's SQL for a statement, or `None` where the statement is refused before that.
fn rendered(sql: &str) -> Option<Result<String>> {
    let context = Context {
        charset: Charset::Utf8mb4,
        limits: &Limits::default(),
        pipes_as_concat: false,
        parameters: Parameters::Unknown,
        user_variables: None,
        facts: &|_| Ok(Value::Int(1)),
    };
    let name = |_| "rows".to_owned();
    match parse(sql.as_bytes(), &context).ok()?.statement {
        Statement::Select(query) => Some(query.sql(name)),
        Statement::Write(Write::Update(update)) => Some(update.query.sql(name)),
        _ => None,
    }
}

/// What the rewrites look for, what can open a comment or fuse, and a string that closes a comment.
const PIECES: &[&str] = &[
    ".",
    ".",
    ".",
    "/",
    "*",
    "-",
    "<",
    ">",
    "=",
    "|",
    " ",
    ",",
    "x",
    "x.",
    "x.y.",
    "`q`",
    "1",
    "1e",
    "e1",
    "b",
    "n",
    "_binary",
    "''",
    "'*/ -- '",
    "?",
    "@@v",
    "user()",
    "tablet='z-1'",
    "/**/",
    "has_tag(a,b)",
    " for update ",
    "(table t)",
];

/// A function's arguments are where sqlparser looks least, so most of these reach the renderer.
const FRAMES: &[(&str, &str)] = &[
    ("select concat(", ")"),
    ("select 1 from t where concat(", ") order by 1"),
    ("update t set tags = 'z' where has_tag(tags, 'pii') and concat(", ")"),
];

proptest! {
    #![proptest_config(Config {
        cases: 10_000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn no_rewrite_changes_where_mysql_cuts_the_text(
        (head, tail) in select(FRAMES),
        pieces in prop::collection::vec(select(PIECES), 1..9),
    ) {
        let sql = format!("{head}{}{tail}", pieces.concat());
        if let Some(Err(error)) = rendered(&sql) {
            prop_assert!(false, "{sql}: {error}");
        }
    }
}
