//! Runs the golden files in `grammar-tests/`. Its README describes them. The planner's other
//! tests borrow their session and cluster.

use std::error::Error;

use super::{
    ReadPlan, Scope, plan_condition, plan_group, plan_group_write, plan_select, plan_update,
};
use crate::catalog::views;
use crate::cluster::{Role, ShardSpec, User};
use crate::config::Limits;
use crate::row::{Charset, Parameter, Value};
use crate::statement::{
    self, Context, Parameters, Parsed, Policy, Query, SessionFact, Statement, Verb, Write,
};

#[test]
fn grammar_tests() {
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/grammar-tests")).unwrap();
    let files = folder.map(|entry| entry.unwrap().path());
    let files: Vec<_> =
        files.filter(|path| path.extension().is_some_and(|it| it == "txt")).collect();
    assert!(!files.is_empty());
    for path in files {
        goldenscript::run(&mut BlockSession::default(), path).unwrap();
    }
}

/// Parses a SELECT for `inspect`.
pub(super) fn with_query<T>(sql: &str, inspect: impl FnOnce(&Query) -> T) -> T {
    let parsed = BlockSession::default().parse(sql).map(|parsed| parsed.statement);
    let Ok(Statement::Select(query)) = parsed else { panic!("{sql:.200}") };
    inspect(&query)
}

/// Plans a SELECT for an operator.
pub(super) fn plan_of(sql: &str) -> ReadPlan {
    with_query(sql, |query| {
        BlockSession::default().with_scope(|scope| plan_select(query, scope)).unwrap()
    })
}

/// A long list of a pattern, in which `#` is the entry's number and `%` is that number modulo 4.
pub(super) fn list(count: usize, separator: &str, pattern: &str) -> String {
    let entry = |n: usize| pattern.replace('#', &n.to_string()).replace('%', &(n % 4).to_string());
    (0..count).map(entry).collect::<Vec<_>>().join(separator)
}

/// The session of one block. The next block starts afresh.
#[derive(Default)]
struct BlockSession {
    role: Option<Role>,
    keyspaces: Option<Vec<String>>,
    database: Option<String>,
    unguarded: bool,
    pipes_as_concat: bool,
    parameters: Vec<Parameter>,
}

struct StatementLine(goldenscript::Command);

impl TryFrom<&goldenscript::Command> for StatementLine {
    type Error = Box<dyn Error>;

    fn try_from(command: &goldenscript::Command) -> Result<Self, Self::Error> {
        Ok(Self(command.clone()))
    }
}

impl goldenscript::Runner for BlockSession {
    type Command = StatementLine;

    fn start_block(&mut self, _: &goldenscript::Block) -> Result<String, Box<dyn Error>> {
        *self = Self::default();
        Ok(String::new())
    }

    fn run(
        &mut self,
        StatementLine(line): &StatementLine,
        _: &goldenscript::Context,
    ) -> Result<String, Box<dyn Error>> {
        let mut arguments = line.consume_args();
        let words: Vec<_> = std::iter::from_fn(|| arguments.next_pos()).collect();
        let bound =
            |word: &&str| word.parse().map_or(Parameter::Text((*word).into()), Parameter::Int);
        match (line.name.as_str(), &words[..]) {
            ("reader", []) => self.role = Some(Role::Reader),
            ("tagger", []) => self.role = Some(Role::Tagger),
            ("admin", []) => self.role = Some(Role::Admin),
            ("keyspaces", names) => {
                self.keyspaces = Some(names.iter().map(|it| (*it).into()).collect())
            }
            ("database", [name]) => self.database = Some((*name).into()),
            ("unguarded", []) => self.unguarded = true,
            ("pipes_as_concat", []) => self.pipes_as_concat = true,
            ("bind", values) => self.parameters = values.iter().map(bound).collect(),
            ("repeat", [start, piece, count, rest @ ..]) => {
                let count = count.parse()?;
                let closing = rest.get(1).unwrap_or(&"").repeat(count);
                let sql =
                    [start, &*piece.repeat(count), rest.first().unwrap_or(&""), &closing].concat();
                return Ok(self.plan(&sql).map_or_else(describe, |_| "planned".into()));
            }
            (sql, []) => return Ok(self.plan(sql).unwrap_or_else(describe)),
            (name, _) => return Err(format!("unknown directive {name}").into()),
        }
        Ok(String::new())
    }
}

fn describe(error: crate::Error) -> String {
    format!("ERROR {} ({}): {error}", error.code(), error.sqlstate())
}

impl BlockSession {
    fn with_scope<T>(&self, plan: impl FnOnce(&Scope) -> T) -> T {
        let shards = [("commerce", "0", 100), ("customer", "-80", 300), ("customer", "80-", 400)]
            .map(|(keyspace, shard, uid)| ShardSpec::sample(keyspace, shard, uid));
        let role = self.role.unwrap_or(Role::Operator);
        let user = User {
            name: "dba".into(),
            password: "".into(),
            role,
            keyspaces: self.keyspaces.clone(),
        };
        let database = self.database.as_deref();
        plan(&Scope {
            user: &user,
            database,
            shards: &shards,
            safe_updates: !self.unguarded,
            shortcuts: true,
        })
    }

    fn parse(&self, sql: &str) -> crate::Result<Parsed> {
        let database = self.database.as_deref();
        let context = Context {
            charset: Charset::Utf8mb4,
            limits: &Limits::default(),
            pipes_as_concat: self.pipes_as_concat,
            parameters: match &self.parameters[..] {
                [] => Parameters::None,
                values => Parameters::Bound(values),
            },
            user_variables: Some(&Default::default()),
            facts: &|fact| {
                Ok(if let SessionFact::Database = fact { database.into() } else { Value::Int(1) })
            },
        };
        statement::parse(sql.as_bytes(), &context)
    }

    fn plan(&self, sql: &str) -> crate::Result<String> {
        let parsed = self.parse(sql)?;
        self.with_scope(|scope| Policy::of(&parsed).check_role(scope.user))?;
        Ok(match parsed.statement {
            Statement::Select(query) | Statement::Do(query) => {
                self.with_scope(|scope| plan_select(&query, scope))?.to_string()
            }
            Statement::Write(Write::Update(update)) => {
                self.with_scope(|scope| plan_update(&update, scope))?.to_string()
            }
            Statement::Write(Write::Group(write)) => {
                self.with_scope(|scope| plan_group_write(&write, scope))?.to_string()
            }
            Statement::Group(group, verb) => self.with_scope(|scope| {
                let (columns, rest) = match verb {
                    Verb::View(view) => (views::stream_columns(view), format!("{view:?}")),
                    Verb::Act(action) => (Default::default(), format!("{action:?}")),
                    Verb::Wait(wait) => {
                        let plan = plan_condition(&wait.condition, scope)?;
                        (
                            plan.sources[0].stream_columns(),
                            format!("wait {:?} until {}", wait.timeout, plan.body),
                        )
                    }
                };
                plan_group(&group, columns, scope).map(|plan| format!("{plan}{rest}"))
            })?,
            Statement::Set(settings) => settings.iter().map(|it| format!("{it:?}\n")).collect(),
            other => format!("{other:?}"),
        })
    }
}
