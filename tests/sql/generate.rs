//! Makes up statements that are hard on pruning and pushdown: AND, OR, NOT and XOR over the columns
//! that pick shards and rows, with NULLs, mixed types, outer joins and subqueries.
//!
//! A statement is a template. `«'text'»` marks a literal that may be bound as a parameter, and
//! `INNER` stands for the table where a subquery reads it.

pub mod filter;

use mysql_async::Value;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use self::filter::{Equality, Filter, Form};

/// Columns with values that they hold, or nearly hold. Those that prune or push down come first.
const COLUMNS: &[(&str, &[&str])] = &[
    ("keyspace", &["'customer'", "'commerce'", "'7up'", "'Customer'", "'customer '"]),
    ("shard", &["'0'", "'-80'", "'80-'", "'00'", "'-'"]),
    (
        "tablet",
        &["'zone1-0000000100'", "'zone1-0000000300'", "'zone1-0000000400'", "'zone1-0000000500'"],
    ),
    (
        "stream_key",
        &[
            "'customer/-80/1'",
            "'customer/80-/3'",
            "'commerce/0/5'",
            "'customer/0/3'",
            "'7up/0/3'",
            "'customer/0/03'",
            "'customer/0'",
        ],
    ),
    (
        "workflow",
        &[
            "'sales'",
            "'cust2cust'",
            "'move_events'",
            "'orders'",
            "'Sales'",
            "'sales '",
            "'7'",
            "'café'",
        ],
    ),
    ("id", &["1", "2", "3", "4", "5", "2147483647"]),
    ("state", &["'Running'", "'Stopped'", "'stopped'", "'Copying'"]),
    ("tags", &["''", "'reshard'", "'pii,nightly'", "'nightly'", "'a'"]),
    ("cell", &["''", "'zone1'", "'Zone1'", "'c1'"]),
    ("message", &["''", "'FROZEN'", "'frozen'"]),
    ("db_name", &["'vt_customer'", "'vt_commerce'"]),
    ("rows_copied", &["0", "-7", "2520"]),
    ("max_tps", &["0", "9223372036854775807", "9223372036854775806"]),
    ("workflow_type", &["0", "1", "4"]),
    ("defer_secondary_keys", &["0", "1"]),
    ("source_shard", &["'0'", "'-80'", "'80-'"]),
    ("on_ddl", &["'STOP'", "'IGNORE'"]),
    ("status", &["'Running'", "'Error'", "'Copying'"]),
    ("protected", &["'frozen'", "'online ddl'"]),
];
/// The tables that can be joined, with those of [`COLUMNS`] that they have.
const TABLES: &[(&str, &[&str])] = &[
    ("vreplication", &["keyspace", "shard", "workflow", "stream_key", "tablet", "id", "tags"]),
    ("vreplication", &["keyspace", "shard", "workflow", "stream_key", "tablet", "id", "protected"]),
    ("vreplication_log", &["keyspace", "shard", "workflow", "stream_key", "id", "state"]),
    ("copy_state", &["keyspace", "shard", "workflow", "stream_key"]),
    ("vrproxy.workflows", &["keyspace", "workflow", "state", "tags"]),
    ("vrproxy.tags", &["keyspace", "workflow"]),
    ("vrproxy.shards", &["keyspace", "shard", "tablet"]),
];
const ROUTING_COLUMNS: usize = 6;
const STRAYS: &[&str] = &[
    "null", "0", "7", "80", "-80", "3.0", "3e0", "'3'", "'3x'", "' 3'", "''", "true", "x'30'",
    "2.5",
];
const TAGS: &[&str] = &["'pii'", "'nightly'", "'PII'", "'a'", "'b'", "'7'", "'é'", "'two words'"];

pub struct Statement(pub String);

impl Statement {
    /// The text, and its parameters if `bind`. Subqueries read the table `inner`.
    pub fn render(&self, inner: &str, bind: bool) -> (String, Vec<Value>) {
        let (mut sql, mut parameters) = (String::new(), Vec::new());
        for (n, piece) in self.0.replace("INNER", inner).split(['«', '»']).enumerate() {
            if n % 2 == 1 && bind {
                sql.push('?');
                parameters.push(
                    piece
                        .parse::<i64>()
                        .map_or_else(|_| piece.trim_matches('\'').into(), Value::Int),
                );
            } else {
                sql.push_str(piece);
            }
        }
        (sql, parameters)
    }
}

pub struct Update {
    pub statement: Statement,
    /// Its WHERE.
    pub filter: Filter,
}

pub struct Generator {
    random: StdRng,
    aliases: usize,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self { random: StdRng::seed_from_u64(seed), aliases: 0 }
    }

    pub fn one_in(&mut self, n: usize) -> bool {
        self.below(n) == 0
    }

    fn below(&mut self, n: usize) -> usize {
        self.random.random_range(0..n)
    }

    pub fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }

    fn column(&mut self) -> (&'static str, &'static [&'static str]) {
        let among = if self.one_in(3) { COLUMNS.len() } else { ROUTING_COLUMNS };
        self.pick(&COLUMNS[..among])
    }

    fn literal(&mut self, values: &[&str]) -> String {
        if self.one_in(7) { self.pick(STRAYS).into() } else { format!("«{}»", self.pick(values)) }
    }

    /// A condition on the tables in `scope`, given as their prefixes: `a.`, or nothing.
    fn filter(&mut self, scope: &[&str], depth: usize) -> Filter {
        if depth == 0 {
            return self.comparison(scope);
        }
        let (left, right) = (self.below(depth), self.below(depth));
        let left = self.filter(scope, left);
        match self.below(14) {
            0 => left.parenthesized().negated(),
            1 => {
                let test = self.pick(&["is true", "is not true", "is false", "is null", "= 0"]);
                Filter::term(format!("({}) {test}", left.sql), &left.columns(), Form::Other)
            }
            2 => left.negated(),
            3 => self.subquery(scope, right),
            _ => {
                let operator =
                    self.pick(&["and", "and", "and", "and", "&&", "or", "or", "or", "||", "xor"]);
                let both = left.joined(operator, self.filter(scope, right));
                if self.one_in(2) { both.parenthesized() } else { both }
            }
        }
    }

    fn predicate(&mut self, scope: &[&str], depth: usize) -> String {
        self.filter(scope, depth).sql
    }

    fn comparison(&mut self, scope: &[&str]) -> Filter {
        let table = self.pick(scope);
        let (name, values) = self.column();
        let column = format!("{table}{name}");
        let (a, b, c) = (self.literal(values), self.literal(values), self.literal(values));
        let not = self.pick(&["", "", "not "]);
        let equality = |column, literals: &[&String]| Equality {
            column,
            literals: literals.iter().copied().cloned().collect(),
        };
        let equal = |literals: &[&String]| Form::Equal(vec![vec![equality(name, literals)]]);
        let unequal = |literals: &[&String]| Form::Unequal(equality(name, literals).literals);
        let listed = |all: &[&String]| if not.is_empty() { equal(all) } else { unequal(all) };
        let term = |sql, form| Filter::term(sql, &[name], form);
        let on_tags = |sql| Filter::term(sql, &["tags"], Form::Simple);
        match self.below(20) {
            0..=5 => term(format!("{column} = {a}"), equal(&[&a])),
            6 => term(format!("{a} = {column}"), equal(&[&a])),
            7 | 8 => term(format!("{column} {} {a}", self.pick(&["<>", "!="])), unequal(&[&a])),
            9 => match self.pick(&["<=>", "<", ">="]) {
                "<=>" => term(format!("{column} <=> {a}"), equal(&[&a])),
                operator => term(format!("{column} {operator} {a}"), Form::Other),
            },
            10 | 11 => term(format!("{column} {not}in ({a}, {b})"), listed(&[&a, &b])),
            12 => term(format!("{column} {not}in ({a}, {b}, {c})"), listed(&[&a, &b, &c])),
            13 => term(format!("{column} is {not}null"), Form::Simple),
            14 => term(format!("{column} {not}between {a} and {b}"), Form::Other),
            15 => {
                let pattern = self.pick(&["'c%'", "'%0'", "'_ales%'"]);
                term(format!("{column} {not}like {pattern}"), Form::Other)
            }
            16 => {
                let (table, other) = (self.pick(scope), self.column().0);
                Filter::term(format!("{column} = {table}{other}"), &[name, other], Form::Other)
            }
            17 => {
                let (other, values) = self.column();
                let (x, y) = (self.literal(values), self.literal(values));
                let row = |own, others| vec![equality(name, &[own]), equality(other, &[others])];
                let form = match not {
                    "" => Form::Equal(vec![row(&a, &x), row(&b, &y)]),
                    _ => unequal(&[&a, &x, &b, &y]),
                };
                let sql = format!("({column}, {table}{other}) {not}in (({a}, {x}), ({b}, {y}))");
                Filter::term(sql, &[name, other], form)
            }
            18 => on_tags(format!("has_tag({table}tags, «{}»)", self.pick(TAGS))),
            _ => on_tags(format!("find_in_set(«{}», {table}tags)", self.pick(TAGS))),
        }
    }

    fn subquery(&mut self, scope: &[&str], depth: usize) -> Filter {
        self.aliases += 1;
        let alias = format!("s{}", self.aliases);
        let inner = format!("{alias}.");
        // Inside, a bare name is the subquery's own column.
        let (outer, column, not) = (self.pick(scope), self.column().0, self.pick(&["", "not "]));
        let visible: Vec<_> = [&inner, "", outer].into();
        let from = format!("from INNER {alias} where {}", self.predicate(&visible, depth));
        let searches = if not.is_empty() { Form::InSubquery } else { Form::Other };
        match self.below(4) {
            0 => Filter::term(format!("{not}exists (select 1 {from})"), &[], Form::Other),
            1 => {
                let sql = format!("{outer}{column} = (select max({inner}{column}) {from})");
                Filter::term(sql, &[column], Form::Other)
            }
            2 => {
                let sql = format!(
                    "({outer}keyspace, {outer}workflow) {not}in (select keyspace, workflow {from})"
                );
                Filter::term(sql, &["keyspace", "workflow"], searches)
            }
            _ => {
                let sql = format!("{outer}{column} {not}in (select {column} {from})");
                Filter::term(sql, &[column], searches)
            }
        }
    }

    /// A list of rows, as IN, NOT IN or the same spelled out with AND and OR.
    pub fn select_by_list(&mut self) -> Statement {
        let columns: Vec<_> = (0..2 + self.below(2)).map(|_| self.column()).collect();
        let names: Vec<_> = columns.iter().map(|(name, _)| *name).collect();
        let rows: Vec<Vec<_>> = (0..=self.below(12))
            .map(|_| columns.iter().map(|(_, values)| format!("«{}»", self.pick(values))).collect())
            .collect();
        let spelled = |comparison: &str, within: &str, between: &str| {
            let row = |row: &Vec<String>| {
                let tests =
                    names.iter().zip(row).map(|(name, it)| format!("{name} {comparison} {it}"));
                format!("({})", tests.collect::<Vec<_>>().join(within))
            };
            rows.iter().map(row).collect::<Vec<_>>().join(between)
        };
        let list: Vec<_> = rows.iter().map(|row| format!("({})", row.join(", "))).collect();
        let filter = match self.below(8) {
            0 | 1 => format!("({}) in ({})", names.join(", "), list.join(", ")),
            2 | 3 => format!("({}) not in ({})", names.join(", "), list.join(", ")),
            4 => spelled("=", " and ", " or "),
            5 => spelled("<>", " or ", " and "),
            6 => spelled("=", " or ", " and "),
            _ => spelled("<>", " and ", " or "),
        };
        let (operator, other) = (self.pick(&["and", "or", "or"]), self.comparison(&[""]).sql);
        Statement(format!("select stream_key from vreplication where {filter} {operator} {other}"))
    }

    /// A condition on `columns`, which are qualified, of the kind that one table may pass to another.
    fn join_filter(&mut self, columns: &[String], depth: usize) -> String {
        if depth > 0 {
            let (left, right) =
                (self.join_filter(columns, depth - 1), self.join_filter(columns, 0));
            return format!("({left} {} {right})", self.pick(&["and", "or", "or"]));
        }
        let column = &columns[self.below(columns.len())];
        let (_, values) = COLUMNS.iter().find(|(name, _)| *name == &column[2..]).unwrap();
        let (a, b) = (self.pick(values), self.pick(values));
        match self.below(6) {
            0 => format!("{column} is null"),
            1 => format!("{column} <> «{a}»"),
            2 => format!("{column} = «{a}»"),
            _ => format!("{column} in («{a}», «{b}»)"),
        }
    }

    /// Two or three of the proxy's tables, each joined to an earlier one on a column of both.
    fn joined_tables(&mut self) -> Statement {
        let (mut from, mut columns) = (String::new(), Vec::<String>::new());
        for alias in &["a", "b", "c"][..2 + self.below(2)] {
            let (table, names) = self.pick(TABLES);
            let shared: Vec<_> =
                columns.iter().filter(|column| names.contains(&&column[2..])).collect();
            if shared.is_empty() {
                from = format!("{table} {alias}");
            } else {
                // The later of two picks, as the later columns make smaller results.
                let other = shared[self.below(shared.len()).max(self.below(shared.len()))];
                let (join, name) = (self.pick(&["join", "left join", "right join"]), &other[2..]);
                let condition = match *alias == "b" && self.one_in(3) {
                    true => format!("using ({name})"),
                    false => format!("on {other} = {alias}.{name}"),
                };
                from = format!("{from} {join} {table} {alias} {condition}");
            }
            columns.extend(names.iter().map(|name| format!("{alias}.{name}")));
        }
        let depth = self.below(3);
        let filter = self.join_filter(&columns, depth);
        let (x, y) = (&columns[self.below(columns.len())], &columns[self.below(columns.len())]);
        Statement(format!("select {x} x, {y} y, count(*) from {from} where {filter} group by 1, 2"))
    }

    /// Counts and sums, simple enough that the proxy may work them out itself.
    fn summary(&mut self) -> Statement {
        let keys = [self.column().0, self.column().0][..self.below(3)].to_vec();
        let number =
            self.pick(&["id", "rows_copied", "max_tps", "workflow_type", "defer_secondary_keys"]);
        let mut items: Vec<_> = keys.iter().map(|key| key.to_string()).collect();
        for _ in 0..=self.below(2) {
            let aggregate = match self.pick(&["count(*)", "count", "sum", "min", "max"]) {
                "count(*)" => "count(*)".into(),
                "count" => format!("count({})", self.column().0),
                function => format!("{function}({number})"),
            };
            items.push(aggregate + self.pick(&["", "", " as n", " lag_seconds"]));
        }
        let mut sql = format!("select {} from vreplication", items.join(", "));
        if !self.one_in(4) {
            sql += &format!(" where {}", self.comparison(&[""]).sql);
        }
        if !keys.is_empty() {
            sql += &format!(" group by {}", keys.join(", "));
            if self.one_in(2) {
                let order = keys.join(self.pick(&[", ", " desc, "]));
                sql += &format!(" order by {order} limit {}", self.pick(&["2", "1, 3", "99"]));
            }
        }
        Statement(sql)
    }

    pub fn select(&mut self) -> Statement {
        if self.one_in(5) { self.joined_tables() } else { self.select_streams() }
    }

    /// A query that reads `vreplication` alone.
    pub fn select_streams(&mut self) -> Statement {
        if self.one_in(6) {
            return self.summary();
        }
        let (x, y) = (self.column().0, self.column().0);
        let depth = self.below(4);
        let filter = self.predicate(&[""], depth);
        let table = self.pick(&["vreplication", "_vt.vreplication"]);
        Statement(match self.below(14) {
            0 => format!("select * from {table} where {filter}"),
            1..=3 => format!("select stream_key, {x}, {y} as other from {table} where {filter}"),
            4 => {
                let (order, limit) =
                    (self.pick(&["", " desc"]), self.pick(&["3", "2, 4", "0", "5 offset 1"]));
                format!(
                    "select stream_key, {x} from {table} where {filter} order by {y}{order}, stream_key limit {limit}"
                )
            }
            5 => format!("select {x}, count(*), min({y}) from {table} where {filter} group by {x}"),
            6 => {
                let other = self.predicate(&[""], 1);
                let operator = self.pick(&["union", "union all", "except", "intersect"]);
                format!(
                    "select {x} from {table} where {filter} {operator} select {x} from {table} where {other}"
                )
            }
            // Outside, the names of columns that prune stand for others.
            7 => format!(
                "select d.k from (select stream_key k, {x} shard, {y} workflow from {table} where {filter}) d \
                 where d.shard <> '0' or workflow = 'sales'"
            ),
            8 => {
                let rank = format!("rank() over (partition by {x} order by {y}) r");
                format!(
                    "with w as (select *, {rank} from {table}) select stream_key, r from w where {filter}"
                )
            }
            9 => format!("select stream_key, ({filter}) is true as holds from {table}"),
            _ => {
                let join = self.pick(&["join", "left join", "left join", "right join"]);
                let (on, filter) =
                    (self.predicate(&["a.", "b."], 1), self.predicate(&["a.", "b."], depth));
                format!(
                    "select a.stream_key, b.stream_key, b.{y} from {table} a {join} {table} b \
                     on a.{x} = b.{x} and {on} where {filter}"
                )
            }
        })
    }

    /// Every value that it writes is one that the proxy stores unchanged.
    pub fn update(&mut self) -> Update {
        let depth = self.below(4);
        let mut filter = self.filter(&["", "vreplication."], depth);
        let tag = self.pick(TAGS);
        let assignment = match self.below(8) {
            0 => format!("tags = «{tag}»"),
            1 | 2 => format!("tags = tag_add(tags, «{tag}»)"),
            3 => format!("tags = tag_remove(tags, «{tag}»)"),
            4 => "tags = concat(keyspace, ',n', id)".into(),
            5 => format!("tags = if({}, 'a', '')", self.predicate(&[""], 1)),
            6 => format!("tags = (select count(*) from INNER where {})", self.predicate(&[""], 1)),
            _ => {
                let unprotected =
                    Filter::term("protected is null".into(), &["protected"], Form::Simple);
                filter = filter.parenthesized().joined("and", unprotected);
                format!("tags = «{tag}», cell = «'c{}'»", self.below(3))
            }
        };
        let sql = format!("update vreplication set {assignment} where {}", filter.sql);
        Update { statement: Statement(sql), filter }
    }
}
