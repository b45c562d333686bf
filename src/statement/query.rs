//! A SELECT that is safe to hand to the evaluator, and what the planner needs to know of it.

use std::collections::HashSet;
use std::ops::Range;

use super::analyze::{self, Analysis};
use super::token::{self, Class, Token, is_keyword};
use super::{Condition, Context, Plain, aliases, bind, command, grammar, rewrite};
use crate::error::Result;
use crate::sql;
use crate::stream::TabletAlias;

#[derive(Debug)]
pub(crate) struct Query {
    /// Every use of a table that is not one of the query's own CTEs, the outermost first.
    pub tables: Vec<TableUse>,
    pub selects: Vec<Select>,
    /// Every identifier, in lower case: the columns that it reads are among them.
    pub names: HashSet<String>,
    /// Whether it reads columns that it does not name, by `*` or a natural join.
    pub reads_all: bool,
    /// Whether it says `FOR UPDATE` or `FOR SHARE`.
    pub locking: bool,
    /// Whether the outermost query has a LIMIT.
    pub limited: bool,
    /// Whether it matches `vrepl_id` with a stream's `id`, and not their shards.
    pub mixes_shards: bool,
    /// Whether the [`Condition`]s may hold where the WHEREs do not, even without an `Other`.
    pub approximate: bool,
    pub plain: Option<Plain>,
    /// The one tablet that `VReplicationExec` confines it to.
    pub tablet: Option<TabletAlias>,
    pub with: With,
    /// The SQL around the tables: one piece more than there are [`Query::tables`].
    pieces: Vec<String>,
    /// The tables in the order in which they stand between the pieces.
    order: Vec<usize>,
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
    pub(super) aliased: bool,
    /// Whether it may turn out to be the only table of an `IN`, `ANY` or `ALL` subquery.
    pub(super) searched: bool,
    pub(super) tokens: Range<usize>,
}

/// One SELECT of a query.
#[derive(Debug)]
pub(crate) struct Select {
    pub condition: Condition,
    /// Whether its FROM has one table, to which an unqualified column therefore belongs.
    pub one_table: bool,
    /// `(table, table, column)`: in every row of the result, the two agree on the column, or one
    /// of them is the NULLs of an outer join.
    pub links: Vec<(String, String, String)>,
}

/// The longest name that MySQL gives a result's column, and a derived table's.
const LONGEST_NAME: (usize, usize) = (255, 64);

impl Query {
    pub(super) fn parse(tokens: Vec<Token>, context: &Context) -> Result<Self> {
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
        rewrite::check(&tokens)?;
        aliases::pad(&mut tokens);
        let Analysis { tables, selects, unnamed, reads_all, limited } =
            grammar::with_tree(&tokens, context, |tree| analyze::analyze(tree, &tokens))?;
        let plain = Plain::recognize(&tokens);
        rewrite::expand_tag_functions(&mut tokens)?;
        drop_databases_of_columns(&mut tokens);

        let (with, start) = match &tokens[..] {
            [with, next, ..] if with.is("with") && next.is("recursive") => (With::Recursive, 2),
            [with, ..] if with.is("with") => (With::Plain, 1),
            _ => (With::None, 0),
        };
        let is_literal = |token: &Token| matches!(token.class, Class::Text(_));
        let mut query = Self {
            names: tokens.iter().filter_map(Token::name).map(str::to_ascii_lowercase).collect(),
            mixes_shards: analyze::mixes_shards(&tokens),
            approximate: tokens.iter().any(|token| token.is("xor"))
                || tokens.windows(2).any(|pair| pair.iter().all(is_literal)),
            tablet: None,
            pieces: Vec::new(),
            order: (0..tables.len()).collect(),
            tables,
            selects,
            reads_all,
            locking,
            limited,
            plain,
            with,
        };
        query.keep_column_names(&mut tokens, &unnamed);
        query.cut(&tokens, start);
        Ok(query)
    }

    /// The SQL after the query's own WITH, with each table under the name that `name` gives it.
    pub fn sql(&self, name: impl Fn(usize) -> String) -> String {
        let mut sql = self.pieces[0].trim_start().to_owned();
        for (&index, piece) in self.order.iter().zip(&self.pieces[1..]) {
            let table = &self.tables[index];
            let name = sql::name(&name(index));
            // MySQL 8.4 drops the WHERE of such a subquery if its only table is a materialised one
            // (the plan `index_subquery`). A second table, of one row, rules that plan out.
            sql += &match table.searched {
                true => format!("(SELECT {name}.* FROM {name}, (SELECT 1) one)"),
                false => name,
            };
            if !table.aliased {
                sql = sql + " AS " + &sql::name(&table.alias);
            }
            sql = sql
                + if piece.starts_with([' ', ')', ',']) || piece.is_empty() { "" } else { " " }
                + piece;
        }
        sql
    }

    /// MySQL names a column after its text. Where that text is rewritten, an alias keeps the name.
    fn keep_column_names(&self, tokens: &mut [Token], unnamed: &[(Range<usize>, bool)]) {
        let starts: HashSet<_> = self.tables.iter().map(|table| table.tokens.start).collect();
        for (item, outermost) in unnamed {
            let is_column = tokens[item.clone()].iter().all(|t| t.name().is_some() || t.is("."))
                && tokens[item.end - 1].original.is_none();
            let rewritten =
                item.clone().any(|at| tokens[at].original.is_some() || starts.contains(&at));
            if is_column || !rewritten {
                continue;
            }
            let longest = if *outermost { LONGEST_NAME.0 } else { LONGEST_NAME.1 };
            let text = token::shown(&tokens[item.start..item.end.min(item.start + longest)]);
            let name: String = text.chars().map(plain_character).take(longest).collect();
            let last = &mut tokens[item.end - 1];
            last.replace(format!("{} AS {} ", last.sql, sql::name(name.trim_end())));
        }
    }

    fn cut(&mut self, tokens: &[Token], mut start: usize) {
        self.order.sort_by_key(|&index| self.tables[index].tokens.start);
        for &index in &self.order {
            let table = &self.tables[index].tokens;
            self.pieces.push(render(&tokens[start..table.start]) + &tokens[table.start].gap);
            start = table.end;
        }
        self.pieces.push(render(&tokens[start..]));
    }
}

/// A character that an identifier can hold.
fn plain_character(character: char) -> char {
    if matches!(character, '\u{1}'..='\u{ffff}') { character } else { '?' }
}

/// Joins tokens so that MySQL cuts them apart where the lexer did.
fn render(tokens: &[Token]) -> String {
    let mut sql = String::new();
    let mut previous: Option<&Token> = None;
    for token in tokens {
        let joins = previous.is_some_and(|previous| match previous.class {
            Class::Integer(_) | Class::Literal => token.class != Class::Symbol || token.is("."),
            Class::Word if previous.made_up => true,
            _ => previous.is("-") && token.is("-"),
        });
        sql += if joins && token.gap.is_empty() { " " } else { &token.gap };
        sql += &token.sql;
        previous = Some(token);
    }
    sql
}

/// `_vt.vreplication.tags` becomes `vreplication.tags`, since a CTE is in no database.
fn drop_databases_of_columns(tokens: &mut [Token]) {
    for at in 3..tokens.len() {
        if tokens[at].is(".") && tokens[at - 2].is(".") && tokens[at - 3].name().is_some() {
            tokens[at - 3].replace("");
            tokens[at - 2].replace("");
        }
    }
}

/// A WITH can lead up to a write, too.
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
