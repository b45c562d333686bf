//! From an UPDATE to a change set: which streams match, and whether each may have its new values.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::try_join_all;

use super::set::Intent;
use super::{ChangeSet, named};
use crate::catalog::Type::Varchar;
use crate::catalog::{ColumnDef, Type};
use crate::config::{Rpc, ShardSpec};
use crate::error::{Error, Kind, Result, bail, excerpt};
use crate::plan::{Route, UpdatePlan};
use crate::read::{Access, Gathered, Reader, relation_of};
use crate::reply::{Level, Rows, Value, Warning};
use crate::stream::{Column, Columns, Stream, StreamKey, shown, values};

/// A write, ready to be resolved.
#[derive(Clone, Copy)]
pub(crate) enum Request<'a> {
    /// With `strict`, a warning from its expressions is an error, as in MySQL.
    Update {
        plan: &'a UpdatePlan,
        strict: bool,
    },
    Undo(u64),
}

/// What a write would do to the streams as they are now.
#[derive(Default)]
pub(crate) struct Resolved {
    pub set: ChangeSet,
    /// For each shard that has a matching stream.
    pub tallies: Vec<Tally>,
    /// The columns that it assigns.
    pub(super) assigned: Columns,
}

/// The rows of one shard that a write matched, and changed.
#[derive(Clone, Debug)]
pub(crate) struct Tally {
    pub shard: Arc<ShardSpec>,
    pub matched: u64,
    pub changed: u64,
}

impl Request<'_> {
    pub async fn resolve(self, reader: &Reader<'_>, access: Access) -> Result<Resolved> {
        match self {
            Self::Update { plan, strict } => resolve_update(plan, strict, reader, access).await,
            Self::Undo(id) => super::undo::resolve(id, reader, access).await,
        }
    }

    /// The workflows that it is known to concern before any stream is read.
    pub(super) async fn workflows(&self, reader: &Reader<'_>) -> Result<BTreeSet<String>> {
        Ok(match self {
            Self::Update { plan, .. } => plan.named.iter().map(|it| it.name.clone()).collect(),
            Self::Undo(id) => {
                super::undo::find(reader.journal, *id, reader.scope.user).await?.workflows()
            }
        })
    }

    /// Whether a stream is on a shard that it reads.
    pub(super) fn may_touch(&self, key: &StreamKey) -> bool {
        let Self::Update { plan, .. } = self else { return true };
        plan.read.sources[0].route.reads.iter().any(|read| key.is_on(&read.shard))
    }

    /// The shards that it must not contact.
    pub(super) fn left_out(&self) -> &[Arc<ShardSpec>] {
        match self {
            Self::Update { plan, .. } => &plan.read.sources[0].route.left_out,
            Self::Undo(_) => &[],
        }
    }
}

async fn resolve_update(
    plan: &UpdatePlan,
    strict: bool,
    reader: &Reader<'_>,
    access: Access,
) -> Result<Resolved> {
    let (target, subqueries) = (&plan.read.sources[0], &plan.read.sources[1..]);
    // Preparing meanwhile saves a round trip. Its error waits, since a shard's says more.
    let prepare = async {
        Ok(match plan.read.shortcut {
            None => Some(reader.prepare(&plan.read, Access::Write).await),
            Some(_) => None,
        })
    };
    let (gathered, others, prepared) = tokio::try_join!(
        reader.streams(&target.route, plan.gathered, access),
        try_join_all(subqueries.iter().map(|it| reader.relation(it))),
        prepare,
    )?;
    named::check(plan, &gathered.streams, reader).await?;

    let relations = [relation_of(&gathered.streams, target)].into_iter().chain(others).collect();
    let answer = match prepared {
        Some(prepared) => reader.evaluate(prepared?, &plan.read, relations).await?,
        None => reader.answer(&plan.read, relations).await?,
    };
    if let Some(warning) = reader.warnings().into_iter().find(|it| strict && fails_strict(it)) {
        return Err(Error::from_evaluator(warning.code, "22007", warning.message));
    }
    let mut matched = HashMap::with_capacity(answer.rows.len());
    for mut row in answer.rows {
        let Value::Bytes(key) = row.remove(0) else {
            bail!(InvalidAggregate, "Invalid use of group function.");
        };
        matched.insert(key, row);
    }

    let mut resolved = Resolved { assigned: Columns::of(&plan.assigned), ..Resolved::default() };
    resolved.set.left_out.clone_from(&target.route.left_out);
    let mut checked = Checked::default();
    for stream in &gathered.streams {
        let Some(row) = matched.remove(stream.key().to_string().as_bytes()) else { continue };
        let mut writes = Vec::new();
        for (column, value) in plan.assigned.iter().zip(row) {
            let value = if let Value::Bytes(text) = value { Some(text) } else { None };
            writes.extend(
                checked.write(stream, *column, value, reader)?.map(|new| (*column, Some(new))),
            );
        }
        resolved.add(stream, plan.compared, writes, plan.restates(), reader)?;
    }
    if resolved.set.is_empty() {
        reader.warn(Warning::new("No stream matches."));
    } else if resolved.assigned.contains(Column::State) {
        resolved.warn_of_parts(&gathered, &target.route, reader);
    }
    Ok(resolved)
}

/// Whether MySQL would fail an UPDATE for this warning, in a strict `sql_mode`.
fn fails_strict(warning: &Warning) -> bool {
    /// Truncated or invalid values, a cut GROUP_CONCAT, a result too large, a division by zero.
    const CODES: [u16; 9] = [1260, 1264, 1265, 1292, 1300, 1301, 1365, 1366, 1411];
    warning.level == Level::Warning && CODES.contains(&warning.code)
}

/// Validates new values. Most streams get the same one, so the last of each column is kept.
#[derive(Default)]
struct Checked(HashMap<Column, (Option<Vec<u8>>, Bytes)>);

impl Checked {
    /// The value to store, unless the stream has it already.
    fn write(
        &mut self,
        stream: &Stream,
        column: Column,
        value: Option<Vec<u8>>,
        reader: &Reader,
    ) -> Result<Option<Bytes>> {
        let old = stream.get(column);
        let stands = is_same(column.ty(), old.as_deref(), value.as_deref());
        if column.writer().is_some() && stream.missing.contains(column) {
            return Err(too_old(stream, column));
        }
        // A list of tags is tidied even so, where it can be.
        if stands && column != Column::Tags {
            return Ok(None);
        }
        if !values::may_write(reader.scope.user, column) {
            let way_out = "From an ORM, save only the fields that you change.";
            return Err(values::denied(column, reader.scope.user).and(way_out));
        }
        let new = match self.0.get(&column) {
            Some((given, stored)) if *given == value => stored.clone(),
            _ => match values::validate(column, value.as_deref(), reader.topology.cells.as_ref()) {
                Ok(stored) => {
                    self.0.entry(column).insert_entry((value, stored.into())).get().1.clone()
                }
                Err(_) if stands => return Ok(None),
                Err(error) => {
                    return Err(error.and(&format!("Nothing changed ({}).", stream.key())));
                }
            },
        };
        Ok((old.as_ref() != Some(&new)).then_some(new))
    }
}

/// Whether a value is the one that a client was shown.
fn is_same(ty: Type, stored: Option<&[u8]>, given: Option<&[u8]>) -> bool {
    let json = |text| serde_json::from_slice::<serde_json::Value>(text).ok();
    match (stored, given) {
        (Some(stored), Some(given)) if ty == Type::Json => json(stored) == json(given),
        (Some(stored), Some(given)) => shown(stored).as_bytes() == given,
        (stored, given) => stored == given,
    }
}

impl Resolved {
    /// Adds a matched stream, if it may take these writes. With `restates`, it is reloaded even
    /// without any.
    pub(super) fn add(
        &mut self,
        stream: &Stream,
        compared: Columns,
        writes: Vec<(Column, Option<Bytes>)>,
        restates: bool,
        reader: &Reader,
    ) -> Result<()> {
        let mut intent = Intent::new(stream, compared);
        let changed = !writes.is_empty();
        for (column, value) in writes {
            check_writable(stream, column, reader)?;
            intent.reload |= column.needs_reload();
            intent.write(column, value);
        }
        if restates && !changed && stream.protection().is_none() {
            check_writable(stream, Column::State, reader)?;
            intent.reload = true;
            intent.write(Column::State, stream.get(Column::State));
        }
        intent.reload &= stream.shard.rpc != Rpc::NoTablet;
        self.set.add(stream.key(), intent);

        if !self.tallies.last().is_some_and(|tally| Arc::ptr_eq(&tally.shard, &stream.shard)) {
            self.tallies.push(Tally { shard: stream.shard.clone(), matched: 0, changed: 0 });
        }
        if let Some(tally) = self.tallies.last_mut() {
            tally.matched += 1;
            tally.changed += u64::from(changed);
        }
        Ok(())
    }

    /// Warns where a change of state covers only some streams of a workflow.
    fn warn_of_parts(&self, gathered: &Gathered, route: &Route, reader: &Reader) {
        let mut counts = BTreeMap::<_, (usize, usize)>::new();
        for stream in gathered.streams.iter().chain(&gathered.siblings) {
            let (matched, all) =
                counts.entry((&stream.shard.keyspace, stream.workflow())).or_default();
            *matched += usize::from(self.set.streams.contains_key(&stream.key()));
            *all += 1;
        }
        for ((keyspace, workflow), (matched, all)) in counts {
            let unseen = route.left_out.iter().any(|shard| shard.keyspace == *keyspace);
            let least = if unseen { "at least " } else { "" };
            if matched > 0 && matched < all {
                reader.warn(Warning::new(format!(
                    "The state was set on {matched} of {least}{all} streams of {keyspace}.{workflow}."
                )));
            }
        }
    }

    /// The answer to `EXPLAIN UPDATE`: a row for each matched stream and assigned column.
    pub fn explain(&self, reader: &Reader) -> Rows {
        const COLUMNS: &[ColumnDef] = &[
            ColumnDef::new("stream_key", Varchar(600)),
            ColumnDef::nullable("tablet", Varchar(255)),
            ColumnDef::nullable("workflow", Varchar(1000)),
            ColumnDef::new("column_name", Varchar(64)),
            ColumnDef::nullable("old_value", Varchar(1024)),
            ColumnDef::nullable("new_value", Varchar(1024)),
            ColumnDef::new("action", Varchar(32)),
        ];
        let text =
            |value: &Option<Bytes>| Value::from(value.as_ref().map(|it| shown(it).into_owned()));
        let mut rows = Vec::new();
        for (key, intent) in &self.set.streams {
            let shard = reader.topology.find(&key.keyspace, &key.shard);
            let tablet = shard.and_then(|shard| shard.tablet.as_ref()).map(ToString::to_string);
            for edit in intent.outcome(self.assigned) {
                let action = match (edit.changes(), intent.reload && edit.column.needs_reload()) {
                    (true, true) => "change and reload",
                    (true, false) => "change",
                    (false, true) => "reload",
                    (false, false) => "none",
                };
                rows.push(vec![
                    key.to_string().into(),
                    tablet.clone().into(),
                    text(&intent.workflow),
                    edit.column.name().into(),
                    text(&edit.old),
                    text(&edit.new),
                    action.into(),
                ]);
            }
        }
        Rows::new(COLUMNS, rows)
    }
}

fn too_old(stream: &Stream, column: Column) -> Error {
    Kind::ColumnDenied.error(format!(
        "Shard {} has no column '{column}': its Vitess is too old. Nothing changed.",
        stream.shard
    ))
}

/// Whether this stream's column can be changed here and now, whatever the value.
fn check_writable(stream: &Stream, column: Column, reader: &Reader) -> Result<()> {
    let (shard, user) = (&stream.shard, reader.scope.user);
    if !values::may_write(user, column) {
        return Err(values::denied(column, user));
    }
    if stream.missing.contains(column) {
        return Err(too_old(stream, column));
    }
    if column == Column::Tags {
        return Ok(());
    }
    if let Some(protection) = stream.protection() {
        return Err(Kind::Protected.error(format!(
            "Stream {} of workflow '{}' is protected ({}), so only its tags may change; nothing \
             changed. It is released by {}. To leave such streams out, add AND protected IS NULL.",
            stream.key(),
            excerpt(&stream.workflow()),
            protection.name(),
            protection.release(),
        )));
    }
    if shard.rpc == Rpc::Unconfigured {
        bail!(
            ColumnDenied,
            "Only tags are writable on shard {shard}: without its tablet's rpc address in the \
             configuration, a new '{column}' could not take effect. Nothing changed."
        );
    }
    if column == Column::OnDdl && stream.get(column).is_none() {
        bail!(
            InvalidValue,
            "The source of stream {} does not parse. Nothing changed.",
            stream.key()
        );
    }
    Ok(())
}
