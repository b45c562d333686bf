//! The guard: every OR branch of an UPDATE's WHERE has to name a workflow, a tag or a stream.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Place;
use crate::error::{Result, bail};
use crate::statement::{ColumnName, Condition, Literal, Test, Update};

/// What one OR branch says, as a set of bits. Multiplied out, a WHERE can have exponentially many
/// branches, but they have only so many different sets.
type Traits = u8;
/// It names a workflow, a tag or a stream.
const BOUNDED: Traits = 1;
/// It can hold only in keyspaces that it names.
const SOME_KEYSPACES: Traits = 2;
const ONE_KEYSPACE: Traits = 4;
const ONE_SHARD_NAME: Traits = 8;
/// It lists the ids that it can hold for.
const NAMES_IDS: Traits = 16;
/// It has `id` in it, in any way.
const MENTIONS_ID: Traits = 32;
/// It names streams by their keys, so that an id has its shard.
const NAMES_KEYS: Traits = 64;
/// It spells out a workflow's name, or a stream's key or id.
const BY_NAME: Traits = 128;
const ONE_SHARD: Traits = SOME_KEYSPACES | ONE_KEYSPACE | ONE_SHARD_NAME;

/// A workflow's name, in one place of an UPDATE's WHERE.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct NamedWorkflow {
    pub name: String,
    /// Whether its branch names keyspaces too, in any way.
    pub placed: bool,
    /// The keyspaces that `keyspace =` or `IN` beside it keeps it to.
    keyspaces: Option<Arc<BTreeSet<String>>>,
}

impl NamedWorkflow {
    /// Whether a workflow of its name in this keyspace can be the one that is meant.
    pub fn may_be_in(&self, keyspace: &str) -> bool {
        self.keyspaces.as_ref().is_none_or(|keyspaces| keyspaces.contains(keyspace))
    }
}

pub(super) struct Guard<'a> {
    pub condition: &'a Condition,
    alias: &'a str,
    /// What the client's database says, in every branch.
    given: Traits,
    /// Whether `id` is in a [`Condition::Other`], so that any of those has to count as having it.
    hidden_id: bool,
}

fn has(traits: Traits, wanted: Traits) -> bool {
    traits & wanted == wanted
}

impl<'a> Guard<'a> {
    pub fn new(update: &'a Update, place: &Place) -> Self {
        let condition = &update.query.selects[0].condition;
        let mut understood = BTreeSet::new();
        condition.for_each_leaf(&mut |leaf| match leaf {
            Condition::Test(column, _) if column.name == "id" => understood.extend(column.position),
            _ => {}
        });
        let given = match place {
            Place { shard: Some(_), .. } => ONE_SHARD,
            Place { keyspace: Some(_), .. } => SOME_KEYSPACES | ONE_KEYSPACE,
            _ => 0,
        };
        let alias = &update.query.tables[0].alias;
        Self { condition, alias, given, hidden_id: update.id_mentions > understood.len() }
    }

    pub fn check(&self, safe_updates: bool) -> Result<()> {
        let branches = self.branches(self.condition).into_iter().map(|traits| traits | self.given);
        let branches: Vec<_> = branches.collect();
        let stray_id = |&traits: &Traits| {
            has(traits, MENTIONS_ID) && !has(traits, ONE_SHARD) && !has(traits, NAMES_KEYS)
        };
        if branches.iter().any(stray_id) {
            bail!(
                Ambiguous,
                "Ids repeat from shard to shard; nothing changed. Use stream_key, or add one \
                 tablet, or one keyspace and shard: AND tablet = 'zone1-300'."
            );
        }
        let bounded = |&traits: &Traits| has(traits, BOUNDED) || has(traits, ONE_SHARD | NAMES_IDS);
        if safe_updates && !branches.iter().all(bounded) {
            bail!(
                Unbounded,
                "The UPDATE is not bounded; nothing changed. Every OR branch of its WHERE needs \
                 workflow = '...', has_tag(tags, '...'), stream_key = '...', or a tablet and an id. \
                 An operator can SET sql_safe_updates = 0."
            );
        }
        Ok(())
    }

    /// The distinct traits of a condition's branches, with every AND multiplied out over its ORs.
    fn branches(&self, condition: &Condition) -> BTreeSet<Traits> {
        match condition {
            Condition::Any(parts) => parts.iter().flat_map(|part| self.branches(part)).collect(),
            Condition::All(parts) => parts.iter().fold(BTreeSet::from([0]), |so_far, part| {
                let next = self.branches(part);
                so_far.iter().flat_map(|a| next.iter().map(move |b| a | b)).collect()
            }),
            leaf => BTreeSet::from([self.traits(leaf)]),
        }
    }

    /// Whether all branches of a condition name what they select, or none. `None` if they differ.
    pub fn names(&self, condition: &Condition) -> Option<bool> {
        let mut answers = self.branches(condition).into_iter().map(|it| has(it, BY_NAME));
        answers.next().filter(|first| answers.all(|other| other == *first))
    }

    /// Whether a column is of the table that is updated.
    pub fn owns(&self, column: &ColumnName) -> bool {
        column.table.as_ref().is_none_or(|table| table == self.alias)
    }

    /// A column's name, or an empty one if it is another table's.
    fn name<'c>(&self, column: &'c ColumnName) -> &'c str {
        if self.owns(column) { &column.name } else { "" }
    }

    fn traits(&self, leaf: &Condition) -> Traits {
        let hidden = if self.hidden_id { MENTIONS_ID } else { 0 };
        let names = |values: &[Literal]| {
            values.iter().all(|value| value.text().is_some_and(|text| !text.is_empty()))
        };
        match leaf {
            Condition::Test(column, test) => match (self.name(column), test) {
                ("id", Test::In(ids)) if ids.iter().all(|id| id.integer().is_some()) => {
                    NAMES_IDS | MENTIONS_ID | BY_NAME
                }
                ("id", _) => MENTIONS_ID,
                ("tags", Test::HasTag(tag) | Test::InSet(tag)) if !tag.trim().is_empty() => BOUNDED,
                (column, Test::In(values)) if names(values) => match (column, values.len()) {
                    ("tags", _) => BOUNDED,
                    ("workflow", _) => BOUNDED | BY_NAME,
                    ("stream_key", _) => BOUNDED | BY_NAME | NAMES_KEYS | SOME_KEYSPACES,
                    ("tablet", 1) => ONE_SHARD,
                    ("keyspace", 1) => SOME_KEYSPACES | ONE_KEYSPACE,
                    ("keyspace" | "tablet", _) => SOME_KEYSPACES,
                    ("shard", 1) => ONE_SHARD_NAME,
                    _ => 0,
                },
                _ => 0,
            },
            Condition::InSubquery(columns) => {
                let lists = |wanted| columns.iter().any(|column| self.name(column) == wanted);
                if lists("stream_key") {
                    BOUNDED | NAMES_KEYS | SOME_KEYSPACES
                } else if lists("keyspace") && lists("workflow") {
                    BOUNDED | SOME_KEYSPACES | if lists("id") { MENTIONS_ID } else { 0 }
                } else {
                    hidden
                }
            }
            _ => hidden,
        }
    }

    /// The values that the WHERE looks for in a column.
    fn sought(&self, wanted: &str) -> Vec<&'a Literal> {
        let mut found = Vec::new();
        self.condition.for_each_leaf(&mut |leaf| match leaf {
            Condition::Test(column, Test::In(values)) if self.name(column) == wanted => {
                found.extend(values)
            }
            _ => {}
        });
        found
    }

    /// The tablets that the WHERE looks for, in the order in which it names them.
    pub fn named_tablets(&self) -> Vec<&'a str> {
        self.sought("tablet").into_iter().filter_map(Literal::text).collect()
    }

    /// The workflows that the WHERE names, in the order of their names.
    pub fn named_workflows(&self) -> Vec<NamedWorkflow> {
        let around =
            NamedWorkflow { placed: has(self.given, SOME_KEYSPACES), ..NamedWorkflow::default() };
        let mut found = BTreeSet::new();
        self.find_names(self.condition, &around, &mut found);
        Vec::from_iter(found)
    }

    /// Whether every branch of a condition names its keyspaces.
    fn names_keyspaces(&self, condition: &Condition) -> bool {
        match condition {
            Condition::All(parts) => parts.iter().any(|part| self.names_keyspaces(part)),
            Condition::Any(parts) => parts.iter().all(|part| self.names_keyspaces(part)),
            leaf => has(self.traits(leaf), SOME_KEYSPACES),
        }
    }

    /// The strings that a condition looks for in a column, if that is all it does.
    fn listed<'c>(&self, condition: &'c Condition, wanted: &str) -> Option<Vec<&'c str>> {
        match condition {
            Condition::Test(column, Test::In(values)) if self.name(column) == wanted => {
                values.iter().map(Literal::text).collect()
            }
            _ => None,
        }
    }

    /// `around` has what the enclosing conditions say of a name's keyspace.
    fn find_names(
        &self,
        condition: &Condition,
        around: &NamedWorkflow,
        found: &mut BTreeSet<NamedWorkflow>,
    ) {
        let (Condition::All(parts) | Condition::Any(parts)) = condition else {
            let names = self.listed(condition, "workflow").into_iter().flatten();
            let named = |name: &str| NamedWorkflow { name: name.into(), ..around.clone() };
            return found.extend(names.filter(|name| !name.is_empty()).map(named));
        };
        let mut around = around.clone();
        around.placed = around.placed || self.names_keyspaces(condition);
        if let Some(listed) =
            condition.conjuncts().iter().find_map(|it| self.listed(it, "keyspace"))
        {
            around.keyspaces = Some(Arc::new(listed.into_iter().map(str::to_owned).collect()));
        }
        parts.iter().for_each(|part| self.find_names(part, &around, found));
    }
}
