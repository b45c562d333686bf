//! Finds where a SELECT takes an `id` or a `vrepl_id` as if it were unique, as a query that was
//! written for one tablet does. Ids repeat from shard to shard, so the planner warns of these.
//!
//! An id is *taken* where it picks, matches or groups rows, and not where it is only shown. The
//! tree lacks the arguments of functions, so this reads the tokens. It decides no answer.

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use crate::statement::lex::token::{
    Class, SET_OPERATORS, Token, closing, is_keyword, outermost, starts_clause,
};
use crate::statement::{Condition, Test};

/// An id that a SELECT takes without its shard.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LooseId {
    /// The qualifier, if it has one.
    pub table: Option<String>,
    pub column: &'static str,
}

const IDS: [&str; 2] = ["id", "vrepl_id"];

/// The loose ids of the SELECT that begins at `start` and has this WHERE.
pub(crate) fn loose(tokens: &[Token], start: usize, condition: &Condition) -> Vec<LooseId> {
    let select = SelectParts::at(tokens, start);
    if select.ids(&select.own).next().is_none() {
        return Vec::new();
    }
    let mut placed = HashSet::new();
    find_placed(condition, Pinned::default(), &mut placed);
    let found = [select.in_conditions(), select.in_groups(), select.in_order()].concat();
    let id = |at: usize| {
        let table = at.checked_sub(2).filter(|_| tokens[at - 1].is("."));
        Some(LooseId {
            table: table.and_then(|table| tokens[table].name()).map(str::to_owned),
            column: IDS.into_iter().find(|id| tokens[at].names(id))?,
        })
    };
    let found: BTreeSet<_> =
        found.into_iter().filter(|at| !placed.contains(at)).filter_map(id).collect();
    found.into_iter().collect()
}

/// Which parts of a shard's name a branch of a WHERE has fixed.
#[derive(Clone, Copy, Default)]
struct Pinned {
    keyspace: bool,
    shard: bool,
}

/// Collects the positions of the columns that are tested in a branch which names its shard.
fn find_placed(condition: &Condition, mut pinned: Pinned, placed: &mut HashSet<usize>) {
    for part in condition.conjuncts() {
        let Condition::Test(column, Test::In(values)) = part else { continue };
        match (column.name.as_str(), values.len()) {
            ("stream_key", _) | ("tablet", 1) => pinned = Pinned { keyspace: true, shard: true },
            ("keyspace", 1) => pinned.keyspace = true,
            ("shard", 1) => pinned.shard = true,
            _ => {}
        }
    }
    match condition {
        Condition::All(parts) | Condition::Any(parts) => {
            parts.iter().for_each(|part| find_placed(part, pinned, placed));
        }
        Condition::Test(column, _) if pinned.keyspace && pinned.shard => {
            placed.extend(column.position);
        }
        _ => {}
    }
}

/// One SELECT. Its parts are lists of positions, in which a subquery is only its `(`.
struct SelectParts<'a> {
    tokens: &'a [Token],
    own: Vec<usize>,
    /// Where each clause lies in the tokens, from its keyword on.
    clauses: Vec<Range<usize>>,
}

impl<'a> SelectParts<'a> {
    fn at(tokens: &'a [Token], start: usize) -> Self {
        let mut clauses = Vec::<Range<usize>>::new();
        for at in outermost(&tokens[start..]).map(|(offset, _)| start + offset) {
            if is_keyword(tokens, at, SET_OPERATORS) {
                break;
            } else if starts_clause(tokens, at) {
                clauses.push(at..at);
            }
            if let Some(clause) = clauses.last_mut() {
                clause.end = 1 + if tokens[at].is("(") { closing(tokens, at) } else { at };
            }
        }
        let end = clauses.last().map_or(start, |last| last.end);
        let mut select = Self { tokens, own: Vec::new(), clauses };
        let next = |&at: &usize| Some(1 + select.subquery(at).map_or(at, |inside| inside.end));
        select.own = std::iter::successors(Some(start), next).take_while(|&at| at < end).collect();
        select
    }

    /// The inside of the subquery that opens here, if one does.
    fn subquery(&self, at: usize) -> Option<Range<usize>> {
        (self.is(at, &["("]) && self.is(at + 1, &["select", "with"]))
            .then(|| at + 1..closing(self.tokens, at))
    }

    fn is(&self, at: usize, keywords: &[&str]) -> bool {
        is_keyword(self.tokens, at, keywords)
    }

    fn within(&self, range: &Range<usize>) -> &[usize] {
        let index = |bound| self.own.partition_point(|&at| at < bound);
        &self.own[index(range.start)..index(range.end)]
    }

    fn clause(&self, keyword: &str) -> &[usize] {
        let found = self.clauses.iter().find(|clause| self.is(clause.start, &[keyword]));
        found.map_or(&[], |clause| self.within(clause))
    }

    fn ids(&self, part: &[usize]) -> impl Iterator<Item = usize> {
        let is_id = |&at: &usize| IDS.iter().any(|id| self.tokens[at].names(id));
        part.iter().copied().filter(is_id).filter(|at| !self.is(at + 1, &["."]))
    }

    fn names_shard(&self, part: impl Iterator<Item = usize> + Clone) -> bool {
        let names = |column| part.clone().any(|at| self.tokens[at].names(column));
        names("stream_key") || names("tablet") || (names("keyspace") && names("shard"))
    }

    /// The comparisons of the joins, the WHERE and the HAVING.
    fn comparisons(&self) -> impl Iterator<Item = &[usize]> + Clone {
        let between = |at: &usize| self.is(*at, &["and", "&&", "or", "||", "xor", "on", "join"]);
        ["from", "where", "having"].into_iter().flat_map(move |it| self.clause(it).split(between))
    }

    fn has_constant(&self, part: &[usize]) -> bool {
        let class = |at: &usize| &self.tokens[*at].class;
        part.iter().map(class).any(|it| matches!(it, Class::Integer(_) | Class::Text(_)))
    }

    /// Whether it matches its rows' shards with those of other rows.
    fn matches_shards(&self) -> bool {
        self.names_shard(self.comparisons().filter(|it| !self.has_constant(it)).flatten().copied())
    }

    /// Whether it is a subquery that reads the rows of one stream or shard of the query around it.
    fn is_correlated(&self) -> bool {
        !self.clause("from").iter().any(|at| self.is(*at, &["join", ","])) && self.matches_shards()
    }

    /// Ids that are compared with a constant, or matched with other ids while the shards are not.
    fn in_conditions(&self) -> Vec<usize> {
        let matches_shards = LazyCell::new(|| self.matches_shards());
        let is_sound = |comparison: &[usize]| {
            let subquery = comparison.iter().find_map(|&at| self.subquery(at));
            match subquery {
                _ if self.has_constant(comparison) => false,
                // `(stream_key, id) IN (SELECT ...)`
                Some(inside) if self.is(inside.start.saturating_sub(2), &["in"]) => {
                    self.names_shard(comparison.iter().copied())
                }
                // `id = (SELECT MAX(id) ... WHERE stream_key = v.stream_key)`
                Some(inside) => self.names_shard(inside),
                None => *matches_shards,
            }
        };
        let unsound = self.comparisons().filter(|it| !is_sound(it));
        unsound.flat_map(|it| self.ids(it)).filter(|at| !self.is(at + 1, &["is"])).collect()
    }

    /// Ids that rows are grouped or ranked by, or that are the greatest or least of several.
    fn in_groups(&self) -> Vec<usize> {
        let (items, group) = (self.clause("select"), self.clause("group"));
        let is_distinct = items.get(1).is_some_and(|at| self.is(*at, &["distinct"]));
        let is_grouped = is_distinct || !group.is_empty();
        let keys = items.iter().chain(group).copied().filter(|_| is_grouped);
        if self.names_shard(keys) || self.is_correlated() {
            return Vec::new();
        }
        let mut found: Vec<_> = self.ids(group).collect();
        let mut rest = items;
        while let [at, after @ ..] = rest {
            let is_call = self.is(*at, &["("]);
            let opens = |word: &[&str]| self.is(at.saturating_sub(1), word);
            rest = after;
            if is_call && (opens(&["max", "min", "over"]) || self.is(at + 1, &["distinct"])) {
                let inside = self.within(&(at + 1..closing(self.tokens, *at)));
                if !self.names_shard(inside.iter().copied()) {
                    found.extend(self.ids(inside));
                }
                rest = &after[inside.len().min(after.len())..];
            }
        }
        // `GROUP BY 1` and DISTINCT group by the items themselves.
        if is_grouped && let [first, .., last] = *items {
            let bare = outermost(&self.tokens[first..=last]).map(|(at, _)| first + at);
            found.extend(self.ids(&bare.collect::<Vec<_>>()));
        }
        found
    }

    /// An id that decides which rows a LIMIT keeps.
    fn in_order(&self) -> Vec<usize> {
        if self.clause("limit").is_empty() || self.is_correlated() {
            return Vec::new();
        }
        let mut keys = self.clause("order").split(|at| self.is(*at, &[","]));
        self.ids(keys.next().unwrap_or_default()).collect()
    }
}
