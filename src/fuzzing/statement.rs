//! The front end, from a client's text to a plan.

use std::sync::{Arc, LazyLock};

use crate::budget::{Memory, Priority};
use crate::cluster::ShardSpec;
use crate::config::{Config, Limits, TopologySource};
use crate::error::{Kind, Result};
use crate::plan::{ReadPlan, Scope, plan_select, plan_update};
use crate::row::{Charset, Parameter, Value};
use crate::sql::Dialect;
use crate::statement::{self, Context, Parameters, Statement, UserValue, UserVariables, Write};

static CONFIG: LazyLock<Config> = LazyLock::new(|| {
    let text = r#"
        users = [{ name = "u", password = "unused", role = "operator", keyspaces = ["customer"] }]
        mysql = { user = "u", password = "" }
        shards = [
            { keyspace = "commerce", shard = "0", tablet = "zone1-100", mysql = "127.0.0.1:1" },
            { keyspace = "customer", shard = "-80", tablet = "zone1-300", mysql = "127.0.0.1:3" },
            { keyspace = "customer", shard = "80-", tablet = "zone1-400", mysql = "127.0.0.1:4" },
        ]
    "#;
    Config::parse(text).unwrap()
});

static SHARDS: LazyLock<Vec<Arc<ShardSpec>>> = LazyLock::new(|| match &CONFIG.topology {
    TopologySource::Listed(shards) => shards.iter().cloned().map(Arc::new).collect(),
    TopologySource::Vtctld { .. } => unreachable!(),
});

/// The lexer's symbols, and a token or two of every other class.
const VOCABULARY: &str = "<=> ->> <= >= <> != << >> || && -> , . = < > + - * / % | & ^ ~ ! \
    a b n x _binary tablet null a. `a` `a`. 1 1. 1e 1e3 0x1 '' 'z-1' \"a\" x'ff' ? @@v @a @'a' user() (a) \
    has_tag(a,a) /**/";

/// Reads each byte as a word of [`VOCABULARY`], after a space if its top bit is set, and makes them
/// a function's arguments. Nearly all mutations of plain text end as syntax errors; sqlparser does
/// not look into arguments, so these reach the rewrites and the renderer.
fn from_vocabulary(bytes: &[u8]) -> String {
    let words: Vec<_> = VOCABULARY.split(' ').collect();
    let word = |byte: &u8| {
        [if byte & 0x80 == 0 { "" } else { " " }, words[usize::from(byte & 0x7f) % words.len()]]
    };
    format!("select concat({})", bytes.iter().flat_map(word).collect::<String>())
}

/// Plans the statements of a text. The bits of the first byte set up the session, and say whether
/// the rest is SQL or input for [`from_vocabulary`].
///
/// No plan may reach a keyspace that the user does not have, or hand the evaluator two statements.
/// Nor may the SQL that the proxy renders lex to other tokens than were checked: the renderer
/// refuses such a statement with [`Kind::Internal`], and here that counts as a finding.
pub fn statement(input: &[u8]) {
    let Some((mode, text)) = input.split_first() else { return };
    let bit = |bit: u8| mode >> bit & 1 == 1;
    let spelled = bit(6).then(|| from_vocabulary(text));
    let text = spelled.as_ref().map_or(text, String::as_bytes);
    let values = [
        Parameter::Text(b"'; \\".to_vec()),
        Parameter::Int(-1),
        Parameter::Null,
        Parameter::Binary(vec![0xff]),
        Parameter::UInt(u64::MAX),
    ];
    let mut variables = UserVariables::default();
    let memory = Memory::new(usize::MAX).reservation(Priority::Ordinary);
    variables.set("a", UserValue::Text("'; \\".into()), memory).unwrap();
    let context = Context {
        charset: if bit(0) { Charset::Latin1 } else { Charset::Utf8mb4 },
        limits: &Limits::default(),
        pipes_as_concat: bit(1),
        parameters: if bit(2) { Parameters::Unknown } else { Parameters::Bound(&values) },
        user_variables: Some(&variables),
        facts: &|_| Ok(Value::Int(1)),
    };
    let scope = Scope {
        user: &CONFIG.users[0],
        database: bit(3).then_some("customer/-80"),
        shards: &SHARDS,
        safe_updates: !bit(4),
        shortcuts: true,
    };
    for range in statement::split(text) {
        let planned = plan(&text[range], &context, &scope);
        if let Err(error) = &planned {
            assert_ne!(error.kind(), Kind::Internal, "{}: {error}", text.escape_ascii());
        }
        if let Ok(Some(plan)) = planned {
            let routes = plan.sources.iter().map(|source| &source.route);
            for read in routes.flat_map(|route| route.reads.iter().chain(&route.siblings)) {
                assert_eq!(read.shard.keyspace, "customer");
            }
            assert_eq!(statement::split(plan.sql(Dialect::Mysql).as_bytes()).len(), 1);
            assert!(!plan.to_string().is_empty());
        }
    }
}

fn plan(sql: &[u8], context: &Context, scope: &Scope) -> Result<Option<ReadPlan>> {
    Ok(match statement::parse(sql, context)?.statement {
        Statement::Select(query) | Statement::Do(query) => Some(plan_select(&query, scope)?),
        Statement::Write(Write::Update(update)) => Some(plan_update(&update, scope)?.read),
        _ => None,
    })
}
