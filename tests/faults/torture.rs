//! Several clients write through two proxies while random faults strike.
//!
//! In a wave, each client sends one write, and one fault waits at a random step. Waves follow each
//! other at once, so a write meets what earlier faults left pending. After a round of waves the
//! proxies get time to recover, and the checker judges the shards. The seed fixes the writes and the
//! faults, but not how threads interleave.

use std::collections::{BTreeMap, BTreeSet};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rand::prelude::*;

use crate::checker::{Told, Violation, Write, check, reach};
use crate::rig::*;
use crate::support::*;

const CLIENTS: usize = 4;
const WORKFLOWS: &[&str] = &["wa", "wb", "wc"];
const PRIVATE: &[usize] = &[WEAK];

/// Longer than the lease and the shards' patience with an idle transaction.
const LONG_FAULT: Duration = Duration::from_millis(2500);

const FAULTS: [(Fault, u32); 8] = [
    (Fault::ProxyKilled, 15),
    (Fault::ProxyFrozen, 10),
    (Fault::ShardKilled, 4),
    (Fault::ShardDemoted, 12),
    (Fault::ConnectionLost, 25),
    (Fault::LinkCut, 15),
    (Fault::LinkSilent, 10),
    (Fault::ClientGone, 9),
];

/// Where the journal has the change, and a shard has yet to commit it.
const CRITICAL: [(Step, Phase); 2] = [(Step::Record, Phase::After), (Step::Commit, Phase::Before)];

struct Torture {
    rig: Rig,
    replication: Replication,
    storage: Storage,
    seed: u64,
    random: StdRng,
    workflows: Vec<String>,
    /// Of this round.
    writes: Vec<Write>,
    waves: usize,
    totals: Totals,
}

impl Torture {
    fn new(seed: u64, storage: Storage, recovery_interval: &'static str) -> Self {
        let setup =
            Setup { storage, shards: 3, private: PRIVATE, workflows: WORKFLOWS, ..Setup::hasty() };
        let rig = setup.limit("recovery_interval", recovery_interval).start();
        Self {
            replication: Replication::start(&rig),
            rig,
            storage,
            seed,
            random: StdRng::seed_from_u64(seed),
            workflows: WORKFLOWS.iter().map(ToString::to_string).collect(),
            writes: Vec::new(),
            waves: 0,
            totals: Totals::default(),
        }
    }

    fn round(&mut self, waves: usize) {
        let new: Vec<_> = WORKFLOWS.iter().map(|name| format!("{name}{}", self.waves)).collect();
        self.rig.renew(&std::mem::replace(&mut self.workflows, new.clone()), &new);
        self.writes.clear();
        (0..waves).for_each(|_| self.wave());
    }

    fn wave(&mut self) {
        self.waves += 1;
        let label = format!("seed {} wave {}", self.seed, self.waves);
        let (fault, victim, phase) = self.choose_fault();
        let long = self.random.random_bool(0.3);
        let writes: Vec<_> = (0..CLIENTS).map(|client| self.choose_write(client)).collect();

        let link = self.rig.nodes[victim.node].link(victim.step, victim.shard);
        let trap = Trap::set(link, victim.step, phase);
        let calls: Vec<_> = (writes.iter().zip(self.rig.nodes.iter().cycle()))
            .map(|((_, statements), node)| std::thread::spawn(node.send(statements)))
            .collect();
        let all_answered = || calls.iter().all(JoinHandle::is_finished);
        if trap.wait_unless(all_answered) {
            println!("{label}: {fault:?} {phase:?} {victim:?}, long: {long}");
            fault.inject(&self.rig, victim);
            let until = Instant::now() + if long { LONG_FAULT } else { Duration::from_millis(100) };
            eventually("the fault is over", || all_answered() || Instant::now() > until);
            fault.mend(&mut self.rig, victim);
            self.totals.faults.push((fault, victim.step, phase));
        }
        for link in self.rig.nodes.iter().flat_map(Node::links) {
            link.heal();
            link.take_sent();
        }

        for (call, (write, statements)) in calls.into_iter().zip(writes) {
            let answer = call.join().unwrap();
            println!("{label}: {statements:?}: {answer:?}");
            self.totals.told.push(Told::by(&answer));
            self.writes.push(Write { told: Told::by(&answer), ..write });
        }
        let streams = self.rig.streams(&self.workflows);
        for write in self.writes.iter().filter(|write| write.told == Told::Done) {
            let (having, all) = reach(write, &streams);
            assert_eq!(having, all, "acknowledged, and not stored: {write:?}\n{streams:#?}");
        }
    }

    fn choose_fault(&mut self) -> (Fault, Victim, Phase) {
        let random = &mut self.random;
        let fault = FAULTS.choose_weighted(random, |(_, weight)| *weight).unwrap().0;
        let (step, phase) = loop {
            let (step, phase) = if random.random_bool(0.3) {
                *CRITICAL.choose(random).unwrap()
            } else {
                let phase = [Phase::Before, Phase::After].choose(random);
                (*Step::ALL.choose(random).unwrap(), *phase.unwrap())
            };
            if self.storage == Storage::Mysql || !step.is_journal() {
                break (step, phase);
            }
        };
        let shard = match fault {
            Fault::ShardKilled | Fault::ShardDemoted => WEAK,
            _ => random.random_range(0..SHARDS.len()),
        };
        (fault, Victim { node: random.random_range(0..2), shard, step }, phase)
    }

    /// A write to one workflow, to two, to two in a transaction, or to those streams of one that
    /// have the tag of a write that may be under way.
    fn choose_write(&mut self, client: usize) -> (Write, Vec<String>) {
        let random = &mut self.random;
        let tag = format!("{}c{client}", self.waves);
        let state = *[None, Some("Stopped"), Some("Running")].choose(random).unwrap();
        let and_state = state.map(|state| format!(", state = '{state}'")).unwrap_or_default();
        let update = |names: &[String]| {
            format!(
                "update vreplication set tags = tag_add(tags, '{tag}'){and_state} \
                 where workflow in ('{}')",
                names.join("', '")
            )
        };
        let kind = random.random_range(0..8);
        let workflows: Vec<_> =
            self.workflows.sample(random, if kind < 2 { 2 } else { 1 }).cloned().collect();
        let statements = match kind {
            0 => vec![
                "begin".into(),
                update(&workflows[..1]),
                update(&workflows[1..]),
                "commit".into(),
            ],
            2 | 3 => {
                let wave = self.waves - random.random_range(0..2);
                let other = format!("{wave}c{}", random.random_range(0..CLIENTS));
                vec![format!("{} and has_tag(tags, '{other}')", update(&workflows))]
            }
            _ => vec![update(&workflows)],
        };
        (Write { tag, workflows, state, wave: self.waves, told: Told::Unknown }, statements)
    }

    fn judge(&self, streams: &[Stream]) -> BTreeSet<Violation> {
        let violations = check(&self.writes, streams);
        if !violations.is_empty() {
            println!("{violations:?}\n{streams:#?}");
        }
        violations
    }

    fn run(mut self, faults: usize) -> Totals {
        while self.totals.faults.len() < faults {
            assert!(self.waves < 100 + 10 * self.totals.faults.len(), "the writes come to no step");
            self.round(5);
            let streams = wait_for("every change is finished", || {
                (self.rig.pending() == 0)
                    .then(|| self.rig.streams_at_rest(&self.workflows))
                    .filter(|_| self.rig.pending() == 0)
            });
            assert_eq!(self.judge(&streams), [].into(), "seed {}", self.seed);
        }
        self.replication.assert_never_stalled();
        let given_up =
            "select count(*) from vrproxy_changes where status not in ('done', 'pending')";
        assert_eq!(self.rig.ask_journal(given_up), 0, "nothing was written around the proxies");
        assert!(self.totals.told.contains(&Told::Done), "no write succeeded");
        Totals { longest_wait: self.replication.longest_wait(), ..self.totals }
    }
}

#[derive(Default)]
struct Totals {
    faults: Vec<(Fault, Step, Phase)>,
    told: Vec<Told>,
    /// Of a stream for its row.
    longest_wait: Duration,
}

fn report(runs: &[Totals], took: Duration) {
    let faults = || runs.iter().flat_map(|run| &run.faults);
    let places = || faults().map(|&(_, step, phase)| (step, phase));
    let told = || runs.iter().flat_map(|run| &run.told);
    let critical = places().filter(|place| CRITICAL.contains(place)).count();
    let longest_wait = runs.iter().map(|run| run.longest_wait).max().unwrap_or_default();
    println!("faults: {} in {took:.0?}, and no violation", faults().count());
    println!("between the journal's write and the last COMMIT: {critical}");
    println!("by kind: {:?}", tally(faults().map(|fault| fault.0)));
    println!("by step: {:?}", tally(places()));
    println!("writes: {}, told {:?}", told().count(), tally(told()));
    println!("a stream's longest wait for its row: {longest_wait:?}");
}

fn tally<T: Ord>(items: impl Iterator<Item = T>) -> BTreeMap<T, usize> {
    let mut counts = BTreeMap::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    counts
}

/// `scripts/torture` sets these.
fn setting<T: std::str::FromStr>(name: &str, default: T) -> T {
    std::env::var(name).map_or(default, |value| value.parse().ok().expect(name))
}

/// A run mostly waits, so a long one is shared among several clusters, each with the next seed.
fn torture(storage: Storage) {
    const MOST_CLUSTERS: usize = 4;
    let (seed, faults) = (setting("TORTURE_SEED", 1), setting("TORTURE_FAULTS", 30_usize));
    let clusters = faults.div_ceil(100).min(MOST_CLUSTERS);
    println!("seed {seed}, {storage:?}, {clusters} clusters");
    let started = Instant::now();
    let run = |seed| move || Torture::new(seed, storage, "100ms").run(faults.div_ceil(clusters));
    let runs: Vec<_> = (seed..).take(clusters).map(|seed| std::thread::spawn(run(seed))).collect();
    report(&Vec::from_iter(runs.into_iter().map(|run| run.join().unwrap())), started.elapsed());
}

#[test]
fn on_mysql() {
    torture(Storage::Mysql);
}

#[test]
fn on_sqlite() {
    torture(Storage::Sqlite);
}

#[test]
fn without_recovery_the_checker_finds_a_split_workflow() {
    let mut torture = Torture::new(1, Storage::Mysql, "0s");
    // A later write would finish the change, so each round is one wave.
    let split = (0..300).any(|_| {
        torture.round(1);
        let violations = torture.judge(&torture.rig.streams_at_rest(&torture.workflows));
        violations.iter().any(|violation| matches!(violation, Violation::Split(_)))
    });
    assert!(split);
    println!("found after {} faults", torture.totals.faults.len());
}
