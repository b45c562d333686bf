//! Clients tag, stop and start groups at random while Vitess cuts over and diffs, every other
//! cutover at the word of a proxy. `scripts/soak` runs it for long.
//!
//! The checker trusts nothing that the proxy says but its OKs. It watches Vitess's locks in etcd,
//! and reads the streams and the targets' rows from the shards.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::harness::{Move, Vitess};
use crate::support::*;

const TABLES: [&str; 2] = ["a", "b"];

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect(name))
}

/// The cutover or VDiff that Vitess has been asked for. There is one at a time.
#[derive(Clone, Copy)]
struct Operation {
    number: u64,
    table: &'static str,
    is_cutover: bool,
    /// When its lock was first seen, or its VDiff had been created.
    began: Option<Instant>,
}

#[derive(Default)]
struct State {
    running: Option<Operation>,
    launched: u64,
    /// Set while a group is stopped and being checked, so that nothing new starts it.
    paused: bool,
    switched: BTreeMap<&'static str, bool>,
    /// For each table, when a stop was last sent that has not been refused or followed by a start.
    stopped: BTreeMap<&'static str, Instant>,
    counts: BTreeMap<String, u64>,
    violations: BTreeMap<&'static str, Vec<String>>,
}

struct Soak {
    vitess: Vitess,
    proxies: [Proxy; 2],
    state: Mutex<State>,
    done: AtomicBool,
}

const BROKEN: &str = "a cutover was broken by a statement sent after its lock was taken";
const UNDONE: &str = "an acknowledged stop was undone by something that had begun before it";
const MISSED: &str = "a group's statement missed a member";

impl Soak {
    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn count(&self, what: impl Into<String>) -> u64 {
        let mut state = self.state();
        let count = state.counts.entry(what.into()).or_default();
        *count += 1;
        *count
    }

    fn violate(&self, rule: &'static str, detail: String) {
        self.state().violations.entry(rule).or_default().push(detail);
    }

    /// Whether etcd has any workflow's lock, asked through its HTTP gateway.
    fn is_locked(&self) -> bool {
        // From /vitess/global/internal/named_locks/ to the end of that prefix, in base64.
        const RANGE: &str = r#"{"key": "L3ZpdGVzcy9nbG9iYWwvaW50ZXJuYWwvbmFtZWRfbG9ja3Mv",
                                "range_end": "L3ZpdGVzcy9nbG9iYWwvaW50ZXJuYWwvbmFtZWRfbG9ja3Mw"}"#;
        let (mut socket, mut answer) =
            (TcpStream::connect(self.vitess.etcd()).unwrap(), String::new());
        write!(
            socket,
            "POST /v3/kv/range HTTP/1.0\r\nContent-Length: {}\r\n\r\n{RANGE}",
            RANGE.len()
        )
        .unwrap();
        socket.read_to_string(&mut answer).unwrap();
        assert!(answer.contains("revision"), "{answer}");
        answer.contains("\"kvs\"")
    }

    fn note_begun(&self) {
        self.state().running.as_mut().unwrap().began = Some(Instant::now());
    }

    /// Has Vitess cut over and diff until each has succeeded so many times.
    fn operate(&self, mut random: StdRng, wanted: u64) {
        let (mut cutovers, mut vdiffs) = (0, 0);
        while cutovers.min(vdiffs) < wanted && self.state().violations.len() < 3 {
            let launched = self.state().launched;
            assert!(launched < 8 * wanted + 40, "too many failures: {:#?}", self.state().counts);
            std::thread::sleep(Duration::from_millis(random.random_range(0..300)));
            let table = TABLES[random.random_range(..TABLES.len())];
            let is_cutover = vdiffs >= wanted || (cutovers < wanted && random.random());
            let switched = wait_for("no group is stopped", || {
                let mut state = self.state();
                (!state.paused).then(|| {
                    state.launched += 1;
                    state.running =
                        Some(Operation { number: state.launched, table, is_cutover, began: None });
                    state.switched.get(table) == Some(&true)
                })
            });
            let it = Move::of(table);
            self.write_row(it, switched);
            if is_cutover {
                let proxy =
                    (cutovers % 2 == 1).then(|| &self.proxies[random.random_range(..2_usize)]);
                cutovers += u64::from(self.cut_over(it, switched, proxy));
            } else if let Ok(uuid) = it.flow(switched).begin_vdiff(&self.vitess) {
                self.note_begun();
                it.flow(switched).wait_for_vdiff(&self.vitess, &uuid);
                vdiffs = self.count("VDiffs");
            }
            self.state().running = None;
        }
    }

    fn cut_over(&self, it: Move, switched: bool, proxy: Option<&Proxy>) -> bool {
        let command = it.command(if switched { "reversetraffic" } else { "switchtraffic" });
        let verb = if switched { "reverse traffic" } else { "switch traffic despite vdiff" };
        let attempt = || {
            let Some(proxy) = proxy else { return self.vitess.attempt(&command).map(drop) };
            match proxy.client_as("admin").run(&format!("workflow customer.{} {verb}", it.table)) {
                // The way back may be stopped as soon as it is there.
                Err(it) if !it.message.contains("traffic is switched, but") => Err(it.message),
                _ => Ok(_ = self.count("cutovers by a proxy")),
            }
        };
        let mut target = self.vitess.tablet(it.forward.target.tablets[0]).admin();
        target.execute(&format!(
            "create temporary table _vt.frozen select * from _vt.vreplication
             where workflow = '{}' and message = 'FROZEN'",
            it.table
        ));
        let outcome = std::thread::scope(|scope| {
            let cutover = scope.spawn(attempt);
            while !cutover.is_finished() && !self.is_locked() {
                std::thread::sleep(Duration::from_millis(2));
            }
            self.note_begun();
            cutover.join().unwrap()
        });
        let Err(output) = outcome else {
            self.state().switched.insert(it.table, !switched);
            self.count("cutovers");
            return true;
        };
        if let Some((_, blockers)) = output.split_once("is not fit for") {
            self.count(format!(
                "cutovers that a proxy refused:{}",
                blockers.split(':').nth(1).unwrap()
            ));
            return false;
        }
        // The proxy's own switch is claimed before it is called, so no stop can come in between.
        if proxy.is_some() && self.state().stopped.contains_key(it.table) {
            self.violate(BROKEN, output.clone());
        }
        // A ReverseTraffic that fails deletes the frozen stream, without which no other can begin.
        if it.forward.stored(&self.vitess, "id").is_empty() {
            target.execute("insert into _vt.vreplication select * from _vt.frozen");
        }
        let (began, stopped) = {
            let state = self.state();
            (state.running.unwrap().began, state.stopped.get(it.table).copied())
        };
        match stopped {
            Some(_) if stopped > began => self.violate(BROKEN, output),
            Some(_) => _ = self.count("cutovers that failed on a workflow stopped beforehand"),
            None => {
                let cause = output.rsplit("desc = ").next().unwrap_or_default();
                self.count(format!("cutovers that failed otherwise: {cause:.400}"));
            }
        }
        false
    }

    /// Writes a row where the application would, and returns a query that finds it on the target.
    fn write_row(&self, it: Move, switched: bool) -> String {
        let (flow, id) = (it.flow(switched), self.count("rows written"));
        let mut source = self.vitess.tablet(flow.source.tablets[0]).admin();
        source.execute(&format!("insert into {} values ({id})", flow.source.name));
        format!("select count(*) from {} where id = {id}", flow.target.name)
    }

    /// A column of the streams of these tables' workflows, but for those that are frozen.
    fn live(&self, tables: &[&'static str], column: &str) -> Vec<String> {
        let flows = tables
            .iter()
            .map(|table| Move::of(table).flow(self.state().switched.get(table) == Some(&true)));
        flows.flat_map(|flow| flow.stored(&self.vitess, column)).collect()
    }

    /// Returns the error's number, or 0.
    fn send(&self, random: &mut StdRng, verb: &str, statement: &str) -> u16 {
        let outcome = self.proxies[random.random_range(..2_usize)].client().run(statement);
        let code = outcome.as_ref().map_or_else(|failure| failure.code, |_| 0);
        assert!([0, 1180, 1205, 1213, 1644].contains(&code), "{statement}: {outcome:?}");
        self.count(format!("{verb}: {}", if code == 0 { "OK".into() } else { code.to_string() }));
        code
    }

    /// Stops a group, checks that the stop has reached all of it and lasts, and starts it again.
    fn stop_and_start(&self, random: &mut StdRng) {
        let (group, tables) = pick_group(random);
        // Half of the groups are picked by name, so that locks are tried even where tags are lost.
        let names: Vec<_> = tables.iter().map(|it| format!("'{it}', '{it}_reverse'")).collect();
        let members = match random.random() {
            true => format!("has_tag(tags, '{group}')"),
            false => format!(
                "stream_key in (select stream_key from vreplication where workflow in ({}))",
                names.join(", ")
            ),
        };
        let set = |state| format!("update vreplication set state = '{state}' where {members}");
        let (sent, before) = {
            let (mut state, sent) = (self.state(), Instant::now());
            state.paused = true;
            state.stopped.extend(tables.iter().map(|table| (*table, sent)));
            (sent, state.running.filter(|it| tables.contains(&it.table)))
        };
        let code = self.send(random, "stops", &set("Stopped"));
        if matches!(code, 0 | 1180) {
            eventually("Vitess is at rest", || self.state().running.is_none());
        } else {
            self.state().stopped.clear();
        }
        if code == 0 {
            let states = self.live(tables, "state");
            let detail = format!("{group} is {states:?}");
            match before {
                _ if states.iter().all(|state| state == "Stopped") => {
                    self.check_nothing_arrives(tables)
                }
                None => self.violate(MISSED, detail),
                Some(Operation { began: Some(began), number, is_cutover, .. }) if began < sent => {
                    self.violate(
                        UNDONE,
                        format!("{detail} after operation {number}, cutover: {is_cutover}"),
                    );
                }
                Some(_) => _ = self.count("stops undone by something that began later"),
            }
        }
        // A stop that got 1180 is finished by recovery, so every attempt is followed by a start.
        let start = set("Running") + " and protected is null";
        eventually("the group is started", || self.send(random, "starts", &start) == 0);
        self.state().stopped.clear();
        self.state().paused = false;
    }

    fn check_nothing_arrives(&self, tables: &[&'static str]) {
        let it = Move::of(tables[0]);
        let switched = self.state().switched.get(it.table) == Some(&true);
        let arrived = self.write_row(it, switched);
        std::thread::sleep(Duration::from_millis(100));
        if self.vitess.tablet(it.flow(switched).target.tablets[0]).admin().value(&arrived) != "0" {
            self.violate(UNDONE, format!("{} says Stopped, and a row arrived", it.table));
        }
    }

    /// Gives a group a new tag. Unless a cutover of it was under way, every member must have that.
    fn tag(&self, random: &mut StdRng) {
        let ((group, tables), number) = (pick_group(random), self.count("tags tried"));
        let at_rest = || {
            let state = self.state();
            (!state.running.is_some_and(|it| it.is_cutover)).then_some(state.launched)
        };
        let before = at_rest();
        let tags = format!("concat(substring_index(tags, ',', 2), ',t{number}')");
        let update =
            format!("update vreplication set tags = {tags} where has_tag(tags, '{group}')");
        if self.send(random, "tags", &update) == 0 {
            let found = self.live(tables, "tags");
            if before.is_some()
                && before == at_rest()
                && !found.iter().all(|it| it.ends_with(&format!(",t{number}")))
            {
                self.violate(MISSED, format!("{group} has {found:?} after t{number}"));
            }
        }
    }
}

fn pick_group(random: &mut StdRng) -> (&'static str, &'static [&'static str]) {
    [("all", &TABLES[..]), ("a", &TABLES[..1]), ("b", &TABLES[1..])][random.random_range(..3_usize)]
}

#[test]
fn groups_are_tagged_stopped_and_started_beside_cutovers_and_vdiffs() {
    let (wanted, seed) = (setting("SOAK_ROUNDS", 3), setting("SOAK_SEED", 1));
    let vitess = Move::cluster();
    vitess.create_tables("commerce", &TABLES);
    // The monitor has its default interval, so that it is mostly the writes that carry tags.
    let config = vitess
        .config()
        .set("journal", Server::shared(0).new_database())
        .unset("monitor")
        .user("admin", "admin", &[]);
    let proxies = [config.start(), config.start()];
    for table in TABLES {
        Move::of(table).create(&vitess, "");
        eventually("it has copied", || {
            Move::of(table).forward.stored(&vitess, "pos <> '' and state = 'Running'") == ["1"]
        });
        proxies[0].client().execute(&format!("workflow customer.{table} tags 'all,{table}'"));
    }
    let soak = &Soak { vitess, proxies, state: Mutex::default(), done: false.into() };
    std::thread::scope(|scope| {
        let clients: [fn(&Soak, &mut StdRng); 2] = [Soak::stop_and_start, Soak::tag];
        for (client, offset) in clients.into_iter().zip(1..) {
            scope.spawn(move || {
                let mut random = StdRng::seed_from_u64(seed + offset);
                while !soak.done.load(SeqCst) {
                    std::thread::sleep(Duration::from_millis(random.random_range(0..600)));
                    client(soak, &mut random);
                }
            });
        }
        let operated = scope.spawn(|| soak.operate(StdRng::seed_from_u64(seed), wanted)).join();
        soak.done.store(true, SeqCst);
        operated.unwrap();
    });
    let state = soak.state();
    println!("seed {seed}: {:#?}", state.counts);
    assert!(state.violations.is_empty(), "{:#?}", state.violations);
}
