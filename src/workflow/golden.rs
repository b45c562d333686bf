//! Runs the golden files in `grammar-tests/assessments/`. Its README describes them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::checks::verdict::Verdict;
use super::facts::*;
use super::lock::Holder;
use super::schema::ColumnSchema;
use super::throttler::{self, ThrottleRule};
use super::traffic::{AutoIncrement, CellRouting, CellServing};
use super::vdiff::{Comparison, Part, State, Vdiff};
use super::{Assessment, Purpose, Tables, VitessLock, Workflow};
use crate::cluster::{ShardName, ShardSpec, StreamKey, TabletAlias, WorkflowKey};
use crate::row::{Grid, Value};
use crate::stream::{Column, Columns, Stream};

type TestResult<T = ()> = Result<T, Box<dyn Error>>;

/// In Unix seconds.
const NOW: i64 = 1_800_000_000;
const RULES: &str = r#"rules:{match:"item" filter:"select * from item"} rules:{match:"orders" filter:"select * from orders"}"#;

#[test]
fn assessments() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/grammar-tests/assessments");
    let files = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files: Vec<_> =
        files.filter(|path| path.extension().is_some_and(|it| it == "txt")).collect();
    assert!(!files.is_empty());
    files.into_iter().for_each(|path| goldenscript::run(&mut World::new(), path).unwrap());
}

/// One workflow, and all that is known around it.
struct World {
    key: WorkflowKey,
    rows: BTreeMap<StreamKey, HashMap<Column, String>>,
    is_whole: bool,
    facts: Facts,
}

fn shard(name: &str) -> ShardName {
    let (keyspace, shard) = name.split_once('/').unwrap();
    ShardName { keyspace: keyspace.into(), shard: shard.into() }
}

/// A time, given as so many seconds ago.
fn ago(seconds: &str) -> i64 {
    NOW - seconds.parse::<i64>().unwrap()
}

fn instant(unix_seconds: i64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(unix_seconds as u64)
}

fn entry<K: Eq + std::hash::Hash, V: Default>(facts: &mut Keyed<K, V>, key: K) -> &mut V {
    facts.0.entry(key).or_insert_with(|| Ok(V::default())).as_mut().unwrap()
}

impl World {
    /// A MoveTables that is ready.
    fn new() -> Self {
        let mut facts = Facts::new(instant(NOW), None);
        (facts.locks, facts.journal) = (Ok([].into()), Ok(History::default()));
        (facts.moves, facts.cell_aliases) = (Ok(Vec::new()), Ok(BTreeMap::new()));
        facts.routing = Ok(vec![CellRouting::default()]);
        let key = WorkflowKey { keyspace: String::new(), name: String::new() };
        let mut world = Self { key, rows: BTreeMap::new(), is_whole: true, facts };
        let setup = "
            workflow customer.shop MoveTables -80<commerce/0 80-<commerce/0
            column commerce/0 orders id bigint auto_increment indexed
            column commerce/0 orders_seq next_id bigint
            route customer.item commerce
            route customer.orders commerce
            deny customer/-80 orders
            sequenced customer orders commerce.orders_seq
            sequence commerce.orders_seq 2000 1000
            greatest commerce/0 500";
        setup.trim().lines().for_each(|line| world.apply(line).unwrap());
        world
    }

    fn add_shard(&mut self, name: &ShardName) {
        let facts = &mut self.facts;
        let uid = 100 + facts.primaries.0.len() as u32;
        if facts.primaries.0.insert(name.clone(), Ok(Primary::Answers)).is_some() {
            return;
        }
        let alias = TabletAlias { cell: "zone1".into(), uid };
        entry(&mut facts.tablets, name.clone()).push(TabletState {
            alias,
            tablet_type: "primary",
            answers: Some(true),
        });
        *entry(&mut facts.privileges, name.clone()) = true;
        entry(&mut facts.records, name.keyspace.clone())
            .entry(name.shard.clone())
            .or_default()
            .is_serving = true;
        let cells = entry(&mut facts.serving, name.keyspace.clone());
        cells.resize_with(1, || CellServing { cell: "zone1".into(), ..CellServing::default() });
        cells[0].throttler.enabled = true;
        cells[0].shards[0].insert(name.shard.clone());
        entry(&mut facts.logs, name.clone());
        entry(&mut facts.greatest_ids, name.clone());
        for column in [
            "item id bigint indexed",
            "orders id bigint indexed",
            "orders note varchar(20) utf8mb4 null",
        ] {
            self.apply(&format!("column {name} {column}")).unwrap();
        }
    }

    /// Each link is as `-80<commerce/0`.
    fn create(&mut self, name: &str, ty: &str, links: &[&str]) {
        let (keyspace, name) = name.split_once('.').unwrap();
        (self.key, self.rows) =
            (WorkflowKey { keyspace: keyspace.into(), name: name.into() }, BTreeMap::new());
        let rules = if ty == "Reshard" { r#"rules:{match:"/.*" filter:"-"}"# } else { RULES };
        let ty = super::TYPES.iter().position(|it| *it == ty).unwrap().to_string();
        for (id, link) in (1..).zip(links) {
            let (target, source) = link.split_once('<').unwrap();
            let (target, source) = (shard(&format!("{keyspace}/{target}")), shard(source));
            [&source, &target].into_iter().for_each(|it| self.add_shard(it));
            let log = Log { created: Some(ago("9000")), last: ago("9000"), ..Log::default() };
            entry(&mut self.facts.logs, target.clone()).insert(id, log);
            let source = format!(
                "keyspace:{:?} shard:{:?} filter:{{{rules}}}",
                source.keyspace, source.shard
            );
            use Column::{
                Id, Options, Pos, Source, State, TimeHeartbeat, TimeUpdated, Workflow, WorkflowType,
            };
            let row = [
                (Id, &*id.to_string()),
                (Workflow, name),
                (Source, &source),
                (Pos, "1"),
                (State, "Running"),
                (WorkflowType, &ty),
                (Options, "{}"),
            ];
            let mut row = HashMap::from(row.map(|(column, value)| (column, value.to_owned())));
            row.extend([TimeUpdated, TimeHeartbeat].map(|column| (column, NOW.to_string())));
            self.rows.insert(
                StreamKey { keyspace: keyspace.into(), shard: target.shard.into(), id },
                row,
            );
        }
        self.facts.has_partner.0.insert(self.key.clone(), Ok(true));
        self.facts.vdiffs.0.insert(self.key.clone(), Ok(Vec::new()));
        self.add_vdiff(&["600", "item", "orders"]);
    }

    /// See the README.
    fn add_vdiff(&mut self, words: &[&str]) {
        let runs = entry(&mut self.facts.vdiffs, self.key.clone());
        let created = ago(words[0]);
        let mut part = Part {
            id: runs.len() as i64,
            created,
            completed: Some(created + 10),
            ..Part::default()
        };
        let mut shards: BTreeSet<_> = self.rows.keys().map(|key| key.shard.to_string()).collect();
        for word in &words[1..] {
            match word.split_once('=').unwrap_or((word, "")) {
                ("on", shard) => shards = [shard.into()].into(),
                ("limit", rows) => part.limit = rows.parse().ok(),
                ("ended", seconds) => part.completed = Some(ago(seconds)),
                ("state", state) => {
                    (part.state, part.completed) = (State::named(state.as_bytes()), None)
                }
                ("named", _) => part.names_tables = true,
                (table, _) => {
                    let compared = Comparison {
                        rows_compared: 50,
                        has_mismatch: table.ends_with('!'),
                        ..Comparison::default()
                    };
                    part.tables.insert(table.trim_end_matches('!').into(), compared);
                }
            }
        }
        part.is_under_way = part.state == State::Started;
        let parts = shards.into_iter().map(|shard| (shard, part.clone())).collect();
        runs.push(Vdiff { uuid: format!("run{}", runs.len() + 1), parts });
    }

    fn set_column(&mut self, name: &str, table: &str, column: &str, words: &[&str]) {
        let table = entry(&mut self.facts.schemas, shard(name)).entry(table.into()).or_default();
        let columns = &mut Arc::make_mut(table).columns;
        let Some(ty) = words.first() else {
            columns.remove(column);
            return;
        };
        let charset =
            ["utf8mb4", "latin1"].into_iter().find(|it| words.contains(it)).unwrap_or_default();
        let characters = ty.split(['(', ')']).nth(1).and_then(|it| it.parse().ok()).unwrap_or(0);
        let schema = ColumnSchema {
            column_type: format!(
                "{ty}{}",
                if words.contains(&"unsigned") { " unsigned" } else { "" }
            ),
            characters,
            bytes: characters,
            charset: charset.into(),
            is_nullable: words.contains(&"null"),
            has_default: words.contains(&"default"),
            is_auto_increment: words.contains(&"auto_increment"),
            is_indexed: words.contains(&"indexed"),
        };
        columns.insert(column.into(), schema);
    }

    /// Takes one kind of fact away.
    fn forget(&mut self, what: &str, gap: Gap) -> TestResult {
        fn all<K, V>(facts: &mut Keyed<K, V>, gap: &Gap) {
            facts.0.values_mut().for_each(|fact| *fact = Err(gap.clone()));
        }
        let facts = &mut self.facts;
        match what {
            "vtctld" => {
                (facts.routing, facts.locks, facts.cell_aliases) =
                    (Err(gap.clone()), Err(gap.clone()), Err(gap.clone()));
                _ = (
                    all(&mut facts.serving, &gap),
                    all(&mut facts.records, &gap),
                    all(&mut facts.tablets, &gap),
                );
            }
            "tablets" => _ = (all(&mut facts.schemas, &gap), all(&mut facts.privileges, &gap)),
            "locks" => facts.locks = Err(gap),
            "journal" => facts.journal = Err(gap),
            "vdiffs" => all(&mut facts.vdiffs, &gap),
            "logs" => all(&mut facts.logs, &gap),
            _ => return Err(format!("unknown fact {what}").into()),
        }
        Ok(())
    }

    fn apply(&mut self, line: &str) -> TestResult {
        let words: Vec<_> = line.split_whitespace().collect();
        let (facts, key) = (&mut self.facts, self.key.clone());
        match words[..] {
            ["workflow", name, ty, ref links @ ..] => self.create(name, ty, links),
            ["set", id, column, ref value @ ..] => {
                let value = if let [seconds, "ago"] = value {
                    ago(seconds).to_string()
                } else {
                    value.join(" ")
                };
                let rows =
                    self.rows.iter_mut().filter(|(key, _)| id == "*" || key.id.to_string() == id);
                let column = Column::named(column).ok_or("unknown column")?;
                rows.for_each(|(_, row)| _ = row.insert(column, value.clone()));
            }
            ["delete", id] => self.rows.retain(|key, _| key.id.to_string() != id),
            ["log", id, field, seconds, "ago", ref message @ ..] => {
                let logs = facts.logs.0.values_mut().flatten();
                for log in logs.filter_map(|logs| logs.get_mut(&id.parse().ok()?)) {
                    (log.last, log.last_message) = (ago(seconds), message.join(" "));
                    match field {
                        "created" => log.created = Some(log.last),
                        "damaged" => log.damaged = Some(log.last),
                        _ => {}
                    }
                }
            }
            ["vdiff", "none"] => entry(&mut facts.vdiffs, key).clear(),
            ["vdiff", ref words @ ..] => self.add_vdiff(words),
            ["column", shard, table, column, ref words @ ..] => {
                self.set_column(shard, table, column, words)
            }
            ["drop", name, table] => _ = entry(&mut facts.schemas, shard(name)).remove(table),
            ["cascade", name, child, parent] => {
                let child =
                    entry(&mut facts.schemas, shard(name)).get_mut(child).ok_or("unknown table")?;
                Arc::make_mut(child).cascading_parents.insert(parent.into());
            }
            ["moved", source, table] => facts.moves.as_mut().unwrap().push(Move {
                workflow: WorkflowKey { keyspace: "archive".into(), name: "other".into() },
                source_keyspace: source.into(),
                tables: Tables::of(format!("filter:{{rules:{{match:{table:?}}}}}").as_bytes())
                    .unwrap(),
            }),
            ["sequenced", keyspace, table, ref sequence @ ..] => {
                let tables = facts.routing.as_mut().unwrap()[0]
                    .sequenced
                    .entry(keyspace.into())
                    .or_default();
                tables.remove(table);
                tables.extend(sequence.iter().map(|it| {
                    (table.into(), AutoIncrement { column: "id".into(), sequence: (*it).into() })
                }));
            }
            ["sequence", name, ref row @ ..] => {
                let (keyspace, table) = name.split_once('.').unwrap();
                facts.routing.as_mut().unwrap()[0]
                    .sequences
                    .entry(table.into())
                    .or_default()
                    .insert(keyspace.into());
                let row = if let [next, cache] = row {
                    Some(Sequence { next_id: next.parse()?, cache: cache.parse()? })
                } else {
                    None
                };
                facts.sequences.0.insert(
                    SequenceName { keyspace: keyspace.into(), table: table.into() },
                    Ok(row),
                );
            }
            ["greatest", name, id] => {
                _ = entry(&mut facts.greatest_ids, shard(name)).insert("orders".into(), id.parse()?)
            }
            ["route", from, to] => {
                _ = facts.routing.as_mut().unwrap()[0].tables.insert(from.into(), to.into())
            }
            ["deny", name, table] => _ = self.record(name).denied.insert(table.into()),
            ["serving", name, serves] => self.record(name).is_serving = serves.parse()?,
            ["close", name] => {
                _ = entry(&mut facts.serving, shard(name).keyspace)[0]
                    .closed
                    .insert(shard(name).shard)
            }
            ["rule", keyspace, app, ratio, ref until @ ..] => {
                let expires = instant(until.first().map_or(NOW + 3600, |it| ago(it)));
                let rule = ThrottleRule {
                    ratio: ratio.parse().unwrap_or(0.0),
                    exempt: ratio == "exempt",
                    expires,
                };
                entry(&mut facts.serving, keyspace.into())[0]
                    .throttler
                    .rules
                    .insert(app.into(), rule);
            }
            ["lock", name, action, seconds, "ago"] => {
                let (keyspace, workflow) =
                    name.split_once('/').map_or((name, None), |(a, b)| (a, Some(b.into())));
                let time = humantime::format_rfc3339_seconds(instant(ago(seconds))).to_string();
                let holder = Holder { action: action.into(), host_name: "vtctld1".into(), time };
                facts.locks = Ok([VitessLock {
                    keyspace: keyspace.into(),
                    workflow,
                    holder,
                    waiting: 0,
                    lease: Some(0x694d),
                }]
                .into());
            }
            ["primary", name, state] => {
                facts.primaries.0.insert(
                    shard(name),
                    Ok(if state == "gone" { Primary::Gone } else { Primary::Down }),
                );
            }
            ["replica", name, cell, state] => {
                entry(&mut facts.tablets, shard(name)).push(TabletState {
                    alias: TabletAlias { cell: cell.into(), uid: 900 },
                    tablet_type: "replica",
                    answers: state.parse().ok(),
                })
            }
            ["alias", name, ref cells @ ..] => {
                _ = facts
                    .cell_aliases
                    .as_mut()
                    .unwrap()
                    .insert(name.into(), cells.iter().map(|it| (*it).into()).collect())
            }
            ["unprivileged", name] => *entry(&mut facts.privileges, shard(name)) = false,
            ["orphan"] => *entry(&mut facts.has_partner, key) = false,
            ["pending", seconds, "ago"] => {
                _ = facts
                    .journal
                    .as_mut()
                    .unwrap()
                    .pending
                    .insert(key, PendingSince { change: 7, since: instant(ago(seconds)) })
            }
            ["stopped"] => facts
                .journal
                .as_mut()
                .unwrap()
                .stops
                .extend(self.rows.keys().map(|key| (key.clone(), 7))),
            ["unread"] => self.is_whole = false,
            ["user", keyspace] => facts.visible = Some(vec![keyspace.into()]),
            ["silent", what] => {
                self.forget(what, Gap::Unknown(format!("no answer about {what}").into()))?
            }
            ["unconfigured", what] => self.forget(what, Gap::Unconfigured)?,
            _ => return Err(format!("unknown directive {line}").into()),
        }
        Ok(())
    }

    fn record(&mut self, name: &str) -> &mut ShardState {
        let ShardName { keyspace, shard } = shard(name);
        entry(&mut self.facts.records, keyspace).entry(shard).or_default()
    }

    fn look(&self) -> String {
        let (mut shards, stored) = (HashMap::new(), &Column::ALL[..Column::STORED]);
        let stream = |(key, row): (&StreamKey, &HashMap<Column, String>)| {
            let shard = shards
                .entry(key.shard.clone())
                .or_insert_with(|| ShardSpec::sample(&key.keyspace, &key.shard, 1));
            let values =
                stored.iter().map(|column| Value::from(row.get(column).map_or("", String::as_str)));
            let mut stream = Stream::new(
                shard.clone(),
                Columns::of(stored),
                Grid::from_iter([values.collect()]).into(),
                0,
            );
            stream.now = NOW;
            stream
        };
        let streams: Vec<_> = self.rows.iter().map(stream).collect();
        let (workflow, facts) = (&Workflow::all(&streams, |_| self.is_whole)[0], &self.facts);
        let [cutover, watch] =
            [Purpose::Cutover, Purpose::Watch].map(|it| Assessment::of(workflow, facts, it));
        let number =
            |value: Option<bool>| value.map_or("NULL".into(), |it| u8::from(it).to_string());
        let mut lines = vec![format!(
            "{}, vdiff {}, throttled {}, ready {}",
            workflow.phase().name(),
            Verdict::of(workflow, facts).ok().flatten().map_or("NULL", Verdict::name),
            number(throttler::is_throttled(workflow, facts)),
            number(workflow.switches_traffic().then(|| cutover.blockers().is_empty())),
        )];
        lines.extend(cutover.blockers().iter().map(|it| format!("  blocker {it}")));
        lines.extend(cutover.warnings().map(|it| format!("  warning {it}")));
        lines.extend(
            BTreeSet::from_iter(cutover.unconfigured()).iter().map(|it| format!("  skipped {it}")),
        );
        let problems = watch.problems(streams.len());
        lines.extend(
            problems
                .iter()
                .map(|it| format!("  problem {} ({}): {}", it.kind, it.streams, it.detail)),
        );
        lines.join("\n")
    }
}

impl goldenscript::Runner for World {
    type Command = FactLine;

    fn start_block(&mut self, _: &goldenscript::Block) -> TestResult<String> {
        *self = Self::new();
        Ok(String::new())
    }

    /// Each line makes its changes, which last to the end of the block, and looks.
    fn run(&mut self, FactLine(line): &FactLine, _: &goldenscript::Context) -> TestResult<String> {
        line.split("; ").filter(|it| *it != "as it is").try_for_each(|it| self.apply(it))?;
        Ok(self.look())
    }
}

struct FactLine(String);

impl TryFrom<&goldenscript::Command> for FactLine {
    type Error = Box<dyn Error>;

    fn try_from(command: &goldenscript::Command) -> TestResult<Self> {
        Ok(Self(command.name.clone()))
    }
}
