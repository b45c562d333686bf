//! A SELECT that is safe to hand to the evaluator, and what the planner needs to know of it.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use sqlparser::ast;

use super::command;
use super::grammar;
use crate::cluster::TabletAlias;
use crate::error::Result;
use crate::parser::Tree;
use crate::sql;
use crate::statement::analyze::{self, Analysis, UnnamedItem, ids};
use crate::statement::check::{aliases, rewrite};
use crate::statement::lex::bind;
use crate::statement::lex::token::{self, Class, Token, is_keyword};
use crate::statement::render::render;
use crate::statement::{Condition, Context, LooseId, Plain};

#[derive(Debug)]
pub(crate) struct Query {
    /// Every use of a table that is not one of the query's own CTEs, the outermost first.
    pub tables: Vec<TableUse>,
    pub selects: Vec<Select>,
    /// Whether it reads columns that it does not name, by `*` or a natural join.
    pub reads_all: bool,
    /// Whether it says `FOR UPDATE` or `FOR SHARE`.
    pub locking: bool,
    /// Whether the outermost query has a LIMIT.
    pub limited: bool,
    /// Whether it matches `vrepl_id` with a stream's `id`, and not their shards.
    pub mixes_shards: bool,
    /// Whether a [`Condition`] may hold for rows that its WHERE rejects, even one that has no
    /// [`Condition::Other`]. That is so with XOR, which is read as OR, and with adjacent strings.
    pub approximate: bool,
    pub plain: Option<Plain>,
    /// The one tablet that `VReplicationExec` confines it to.
    pub tablet: Option<TabletAlias>,
    pub with: With,
    /// The whole query, with every rewrite but those of [`Query::sql`].
    tokens: Vec<Token>,
    tree: Tree<Box<ast::Query>>,
    /// The names that result columns keep, each by the position of its expression's last token.
    headings: HashMap<usize, String>,
}

/// The WITH that a query begins with, which the proxy's own is merged into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum With {
    None,
    Plain,
    Recursive,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct TableName {
    pub schema: Option<String>,
    pub name: String,
}

/// A table in a FROM.
#[derive(Debug)]
pub(crate) struct TableUse {
    pub name: TableName,
    /// The name by which its SELECT knows it.
    pub alias: String,
    /// Its SELECT, in [`Query::selects`].
    pub select: usize,
    pub(in crate::statement) aliased: bool,
    /// Whether it may turn out to be the only table of an `IN`, `ANY` or `ALL` subquery.
    pub(in crate::statement) searched: bool,
    pub tokens: Range<usize>,
}

/// One SELECT of a query.
#[derive(Debug)]
pub(crate) struct Select {
    pub condition: Condition,
    /// Whether its FROM has one table, to which an unqualified column therefore belongs.
    pub one_table: bool,
    /// `(table, table, column)`: in every row of the result, the two agree on the column, or one
    /// of them is the NULLs of an outer join. A `change_id` may agree with an `id`.
    pub links: Vec<(String, String, String)>,
    /// The position of its keyword.
    pub(in crate::statement) start: usize,
}

/// The longest name that MySQL gives a column of a result.
const LONGEST_HEADING: usize = 255;
/// The longest name that it gives a column of a derived table.
const LONGEST_DERIVED_COLUMN: usize = 64;

impl Query {
    pub(in crate::statement) fn parse(tokens: Vec<Token>, context: &Context) -> Result<Self> {
        refuse_writes(&tokens)?;
        let mut tokens = bind::facts(tokens, context)?;
        // MySQL does not let a WITH in parentheses see the proxy's WITH before them.
        while tokens.len() > 2
            && tokens[0].is("(")
            && token::closing(&tokens, 0) == tokens.len() - 1
        {
            tokens.pop();
            tokens.remove(0);
        }
        let locking = rewrite::simplify(&mut tokens);
        rewrite::refuse_side_effects(&tokens)?;
        rewrite::refuse_assignments(&tokens)?;
        aliases::pad(&mut tokens);
        let tree = grammar::query(&tokens, context)?;
        let (analysis, plain) = tree.read(|root| -> Result<_> {
            Ok((analyze::analyze(root, &tokens)?, Plain::of(root, &tokens)))
        })?;
        let Analysis { tables, selects, unnamed, reads_all, limited } = analysis;
        // These keep each token in its place and as it was written, so the tree still fits them.
        rewrite::expand_tag_functions(&mut tokens)?;
        rewrite::expand_override_functions(&mut tokens, context)?;
        drop_databases_of_columns(&mut tokens);

        let with = match &tokens[..] {
            [with, next, ..] if with.is("with") && next.is("recursive") => With::Recursive,
            [with, ..] if with.is("with") => With::Plain,
            _ => With::None,
        };
        let is_literal = |token: &Token| matches!(token.class, Class::Text(_));
        Ok(Self {
            mixes_shards: analyze::mixes_shards(&tokens),
            approximate: tokens.iter().any(|token| token.is("xor"))
                || tokens.windows(2).any(|pair| pair.iter().all(is_literal)),
            tablet: None,
            headings: headings(&tokens, &tables, &unnamed),
            tokens,
            tree,
            tables,
            selects,
            reads_all,
            locking,
            limited,
            plain,
            with,
        })
    }

    /// Its identifiers, among which is each column that it names.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tokens.iter().filter_map(Token::name)
    }

    /// Whether the table's SELECT is `(SELECT MAX(id) FROM <the table>)`, and no more.
    pub fn takes_only_max_id(&self, table: &TableUse) -> bool {
        let before = self.tokens.get(self.selects[table.select].start..table.tokens.start);
        let Some([_, max, open, id, close, from]) = before else { return false };
        (max.is("max") && open.is("(") && id.names("id") && close.is(")") && from.is("from"))
            && is_keyword(&self.tokens, table.tokens.end, &[")"])
    }

    /// Lends its tree, with the tokens that the tree's spans lead to.
    pub fn read<T>(&self, read: impl FnOnce(&ast::Query, &[Token]) -> T) -> T {
        self.tree.read(|root| read(root, &self.tokens))
    }

    /// The ids that one of its SELECTs takes without their shard.
    pub fn loose_ids(&self, select: &Select) -> Vec<LooseId> {
        ids::loose(&self.tokens, select.start, &select.condition)
    }

    /// The SQL after the query's own WITH, with each table under the name that `name` gives it.
    pub fn sql(&self, name: impl Fn(usize) -> String) -> Result<String> {
        let replacement = |(index, table): (usize, &TableUse)| {
            (table.tokens.start, (self.replacement(table, &name(index)), table.tokens.end))
        };
        let tables: HashMap<_, _> = self.tables.iter().enumerate().map(replacement).collect();
        let alias = |(at, heading): (&usize, &String)| {
            (*at, Token::new(Class::Symbol, &format!("AS {} ", sql::name(heading))))
        };
        let aliases: HashMap<_, _> = self.headings.iter().map(alias).collect();

        let mut tokens = Vec::with_capacity(self.tokens.len());
        let mut at = match self.with {
            With::None => 0,
            With::Plain => 1,
            With::Recursive => 2,
        };
        while let Some(token) = self.tokens.get(at) {
            let (token, end) = tables.get(&at).map_or((token, at + 1), |(new, end)| (new, *end));
            tokens.push(token);
            tokens.extend(aliases.get(&(end - 1)));
            at = end;
        }
        render(&tokens)
    }

    /// The token that takes a table's place.
    fn replacement(&self, table: &TableUse, name: &str) -> Token {
        let name = sql::name(name);
        // MySQL 8.4 drops the WHERE of such a subquery if its only table is a materialised one
        // (the plan `index_subquery`). A second table, of one row, rules that plan out.
        let mut sql = match table.searched {
            true => format!("(SELECT {name}.* FROM {name}, (SELECT 1) one)"),
            false => name,
        };
        if !table.aliased {
            sql = sql + " AS " + &sql::name(&table.alias);
        }
        let touches = |next: &Token| next.gap.is_empty() && !next.is_any(&[")", ","]);
        if self.tokens.get(table.tokens.end).is_some_and(touches) {
            sql += " ";
        }
        Token {
            gap: self.tokens[table.tokens.start].gap.clone(),
            ..Token::new(Class::Symbol, &sql)
        }
    }
}

/// MySQL names a column after its text. Where that text is rewritten, an alias keeps the name.
fn headings(
    tokens: &[Token],
    tables: &[TableUse],
    unnamed: &[UnnamedItem],
) -> HashMap<usize, String> {
    let starts: HashSet<_> = tables.iter().map(|table| table.tokens.start).collect();
    let mut headings = HashMap::new();
    for UnnamedItem { tokens: item, outermost } in unnamed {
        let is_column = tokens[item.clone()].iter().all(|t| t.name().is_some() || t.is("."))
            && tokens[item.end - 1].original.is_none();
        let rewritten =
            item.clone().any(|at| tokens[at].original.is_some() || starts.contains(&at));
        if is_column || !rewritten {
            continue;
        }
        let longest = if *outermost { LONGEST_HEADING } else { LONGEST_DERIVED_COLUMN };
        let text = token::shown(&tokens[item.start..item.end.min(item.start + longest)]);
        let name: String = text.chars().map(plain_character).take(longest).collect();
        headings.insert(item.end - 1, name.trim_end().to_owned());
    }
    headings
}

/// A character that an identifier can hold.
fn plain_character(character: char) -> char {
    if matches!(character, '\u{1}'..='\u{ffff}') { character } else { '?' }
}

/// `_vt.vreplication.tags` becomes `vreplication.tags`, since a CTE is in no database.
fn drop_databases_of_columns(tokens: &mut [Token]) {
    for at in 0..tokens.len() {
        let is_dot = |at: usize| tokens.get(at).is_some_and(|token| token.is("."));
        let has_more_parts = (at > 0 && is_dot(at - 1)) || is_dot(at + 5);
        if let [database, dot, table, second_dot, column, ..] = &mut tokens[at..]
            && !has_more_parts
            && dot.is(".")
            && second_dot.is(".")
            && database.name().is_some()
            && (column.name().is_some() || column.is("*"))
            && let Some(name) = table.name()
        {
            // Quoted, since a word that no dot precedes could be read as a keyword or a number.
            database.replace(sql::name(name));
            dot.replace("");
            table.replace("");
        }
    }
}

/// Refuses `WITH ... UPDATE` and `WITH ... DELETE`, which begin like a query.
fn refuse_writes(tokens: &[Token]) -> Result<()> {
    let is_verb = |at| is_keyword(tokens, at, &["update", "delete"]) && tokens[at - 1].is(")");
    match token::outermost(tokens).skip(1).find(|(at, _)| is_verb(*at)) {
        Some((_, verb)) => {
            Err(command::refusal(&verb.sql.to_ascii_lowercase()).unwrap_or_else(|| {
                crate::error::Kind::NotSupported
                    .error("WITH ... UPDATE is not supported. Put the WITH inside the subquery.")
            }))
        }
        None => Ok(()),
    }
}
