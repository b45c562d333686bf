//! Whether one of the proxy's own rules accounts for the refusal of an UPDATE. The rules are judged
//! here a second time, from the structure of the WHERE and the rows of the plain table.

use crate::generate::Statement;
use crate::generate::filter::{Equality, Filter, Form, Operand, Term};
use crate::support::*;

pub struct Rules<'a> {
    pub filter: &'a Filter,
    /// Whether the marked literals were bound as parameters.
    pub prepared: bool,
    pub oracle: &'a mut Client,
}

/// One of the conditions that hold together in a branch, once AND is multiplied out over OR.
#[derive(Clone, Copy)]
enum Conjunct<'a> {
    Equality(&'a Equality),
    Term(&'a Term),
}

type Branch<'a> = Vec<Conjunct<'a>>;

/// The value of a literal that is a string.
fn string(literal: &str) -> Option<&str> {
    literal.trim_matches(['«', '»']).strip_prefix('\'')?.strip_suffix('\'')
}

/// For each equality of a column with strings that are not empty: those strings.
fn names<'a>(branch: &Branch<'a>, column: &str) -> Vec<Vec<&'a str>> {
    let lists = branch.iter().filter_map(|conjunct| match conjunct {
        Conjunct::Equality(it) if it.column == column => {
            it.literals.iter().map(|it| string(it).filter(|name| !name.is_empty())).collect()
        }
        _ => None,
    });
    lists.collect()
}

/// Whether a branch has an equality of a column with this string, among any others.
fn lists(branch: &Branch, column: &str, name: &str) -> bool {
    branch.iter().any(|conjunct| match conjunct {
        Conjunct::Equality(it) => {
            it.column == column && it.literals.iter().any(|it| string(it) == Some(name))
        }
        Conjunct::Term(_) => false,
    })
}

fn is_in_subquery(branch: &Branch, columns: &[&str]) -> bool {
    branch.iter().any(|conjunct| {
        matches!(conjunct, Conjunct::Term(Term { form: Form::InSubquery, columns: own, .. }) if own == columns)
    })
}

fn names_streams(branch: &Branch) -> bool {
    !names(branch, "stream_key").is_empty() || is_in_subquery(branch, &["stream_key"])
}

fn names_one_shard(branch: &Branch) -> bool {
    let one = |column| names(branch, column).iter().any(|names| names.len() == 1);
    one("tablet") || (one("keyspace") && one("shard"))
}

fn names_keyspaces(branch: &Branch) -> bool {
    ["keyspace", "tablet"].iter().any(|column| !names(branch, column).is_empty())
        || names_streams(branch)
        || is_in_subquery(branch, &["keyspace", "workflow"])
}

impl<'a> Rules<'a> {
    pub fn is_fair(&mut self, failure: &Failure) -> bool {
        let between = |before: &str, after: &str| {
            Some(failure.message.strip_prefix(before)?.split_once(after)?.0)
        };
        match failure.code {
            1052 => match between("Workflow '", "' is in the keyspaces") {
                Some(workflow) => self.is_ambiguous(workflow),
                None => failure.message.starts_with("Ids repeat") && self.has_id_without_shard(),
            },
            1032 => match between("Tablet ", " is no shard's primary") {
                Some(tablet) => self.is_unknown_tablet(tablet),
                None => between("There is no workflow '", "' here")
                    .is_some_and(|workflow| self.is_absent(workflow)),
            },
            _ => false,
        }
    }

    /// Some branch has `id`, and names neither one shard nor its streams.
    fn has_id_without_shard(&self) -> bool {
        let has_id = |term: &Term| term.columns.contains(&"id");
        // The guard does not look into an expression. Where one has `id`, it suspects them all.
        let suspects = self.filter.terms().into_iter().any(|it| self.is_opaque(it) && has_id(it));
        let counts_as_id = |conjunct: &Conjunct| match conjunct {
            Conjunct::Equality(equality) => equality.column == "id",
            Conjunct::Term(term) => has_id(term) || (suspects && self.is_opaque(term)),
        };
        self.branches(self.filter).iter().any(|branch| {
            branch.iter().any(counts_as_id) && !names_one_shard(branch) && !names_streams(branch)
        })
    }

    /// Some branch names the workflow and no keyspace, and it is in several.
    fn is_ambiguous(&mut self, workflow: &str) -> bool {
        let mut branches = self.branches(self.filter).into_iter();
        branches.any(|branch| lists(&branch, "workflow", workflow) && !names_keyspaces(&branch))
            && self.count("distinct keyspace", "vreplication", &format!("workflow = '{workflow}'"))
                > 1
    }

    fn is_unknown_tablet(&mut self, tablet: &str) -> bool {
        self.branches(self.filter).iter().any(|branch| lists(branch, "tablet", tablet))
            && self.count("*", "vrproxy.shards", &format!("tablet = '{tablet}'")) == 0
    }

    /// A branch names the workflow, which has no stream in the keyspaces that this branch allows,
    /// except on shards that it leaves out.
    fn is_absent(&mut self, workflow: &str) -> bool {
        let branches = self.branches(self.filter);
        let on_keyspace = |conjunct: &Conjunct| match conjunct {
            Conjunct::Equality(Equality { column: "keyspace", literals }) => {
                format!("keyspace in ({})", literals.join(", "))
            }
            Conjunct::Term(term) if is_negation_of(term, &["keyspace"]) => term.sql.clone(),
            _ => "true".into(),
        };
        let allows =
            |branch: &Branch| branch.iter().map(on_keyspace).collect::<Vec<_>>().join(" and ");
        let negations = self.filter.terms().into_iter();
        let negations = negations.filter(|it| is_negation_of(it, &["keyspace", "shard", "tablet"]));
        let passes: String = negations.map(|term| format!(" and {}", term.sql)).collect();
        let searched =
            format!("workflow = '{workflow}' and (true{passes} or ({}))", self.filter.sql);
        branches.iter().filter(|branch| lists(branch, "workflow", workflow)).any(|branch| {
            self.count("*", "vreplication", &format!("{searched} and {}", allows(branch))) == 0
        })
    }

    fn count(&mut self, what: &str, table: &str, condition: &str) -> u64 {
        let query = Statement(format!("select count({what}) from {table} where {condition}"));
        self.oracle.value(&query.render("vreplication", false).0).parse().unwrap()
    }

    /// Whether a term is more than a test of columns against strings and whole numbers.
    fn is_opaque(&self, term: &Term) -> bool {
        let is_plain = |literal: &String| {
            let bare = literal.trim_matches(['«', '»']);
            let is_bound = self.prepared && bare != literal;
            is_bound || string(bare).is_some() || bare == "true" || bare.parse::<u64>().is_ok()
        };
        match &term.form {
            Form::Equal(rows) => !rows.iter().flatten().flat_map(|it| &it.literals).all(is_plain),
            Form::Unequal(literals) => !literals.iter().all(is_plain),
            Form::Simple => false,
            Form::Not | Form::InSubquery | Form::Other => true,
        }
    }

    fn branches(&self, filter: &'a Filter) -> Vec<Branch<'a>> {
        let of_operand = |operand: &'a Operand| match operand {
            Operand::Parenthesized(filter) => self.branches(filter),
            Operand::Term(term @ Term { form: Form::Equal(rows), .. }) if !self.is_opaque(term) => {
                rows.iter().map(|row| row.iter().map(Conjunct::Equality).collect()).collect()
            }
            Operand::Term(term) => vec![vec![Conjunct::Term(term)]],
        };
        let multiply = |left: Vec<Branch<'a>>, right: Vec<Branch<'a>>| {
            left.iter().flat_map(|a| right.iter().map(|b| [&a[..], b].concat())).collect()
        };
        let of_operands =
            |all: &'a Vec<Operand>| all.iter().map(of_operand).reduce(multiply).unwrap();
        filter.branches.iter().flat_map(of_operands).collect()
    }
}

fn is_negation_of(term: &Term, columns: &[&str]) -> bool {
    matches!(term.form, Form::Not | Form::Unequal(_))
        && term.columns.iter().any(|column| columns.contains(column))
}
