//! Merges that are struck by each fault. `scripts/merge-faults` draws a hundred more.

use std::collections::BTreeMap;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::rig::{Group, Shared, Site, command};
use super::strikes::Fault::{self, *};
use super::strikes::{ALIGN, CARRY, DELETE, End, MERGE, START, STOP, Strike};
use crate::cutover::rig::{await_step, send};
use crate::support::*;

/// Runs strikes one after another, on one group for as long as it is put back, and returns their ends.
fn strike_all(name: &str, strikes: impl IntoIterator<Item = Strike>, site: &mut Site) -> Vec<End> {
    let (mut group, mut ends) = (None, Vec::new());
    for strike in strikes {
        let fresh = || Group::moving(&format!("{name}{}", ends.len()), site);
        let struck = group.take().unwrap_or_else(fresh);
        ends.push(strike.run(&struck, site));
        println!("  {:?}", ends.last().unwrap());
        match ends.last() {
            Some(End::PutBack(_)) => group = Some(struck),
            _ => struck.discard(site),
        }
    }
    if let Some(group) = group {
        site.db.execute(&group.merge());
        group.assert_merged(site, "Running");
        group.assert_equal(site);
        group.discard(site);
    }
    ends
}

/// Each with words of the cause for which it is put back. Without any, it is merged.
#[track_caller]
fn expect(name: &str, cases: &[(Fault, &'static str, &str)]) {
    let strikes = cases.iter().map(|(fault, step, _)| Strike::new(*fault, step));
    let ends = strike_all(name, strikes, &mut Shared::take());
    for (case @ (.., cause), end) in cases.iter().zip(ends) {
        match &end {
            End::Merged => assert_eq!(*cause, "", "{case:?}"),
            End::PutBack(detail) | End::Switched(detail) => {
                assert!(!cause.is_empty() && detail.contains(cause), "{case:?}: {end:?}")
            }
        }
    }
}

#[test]
fn another_proxy_finishes_the_merge_of_one_that_is_killed_before_a_step() {
    expect(
        "before",
        &[STOP, ALIGN, MERGE, START, DELETE, CARRY].map(|step| (ProxyKilled, step, "")),
    );
}

#[test]
fn another_proxy_finishes_the_merge_of_one_that_is_killed_in_a_step() {
    expect(
        "within",
        &[STOP, ALIGN, MERGE, START, DELETE].map(|step| (ProxyKilledInCall, step, "")),
    );
}

#[test]
fn abandon_puts_the_members_back_until_the_start() {
    let given_up =
        [STOP, ALIGN, MERGE, START].map(|step| (Abandoned, step, "an operator has abandoned it"));
    expect("given", &[&given_up[..], &[(Abandoned, DELETE, "")]].concat());
}

#[test]
fn a_stop_leaves_the_streams_stopped_whether_it_goes_back_or_on() {
    expect(
        "halted",
        &[(Stopped, STOP, "has stopped"), (Stopped, START, "has stopped"), (Stopped, DELETE, "")],
    );
}

#[test]
fn a_call_that_outlasts_its_timeout_does_no_harm() {
    let timed_out = [STOP, ALIGN, MERGE].map(|step| (LateCall, step, "no answer in 3s"));
    expect("late", &[&timed_out[..], &[(LateCall, START, "")]].concat());
}

#[test]
fn a_tablet_that_is_down_holds_up_only_its_own_shard() {
    expect("down", &[(TabletDown, MERGE, "customer/80-"), (TabletDown, START, "")]);
}

#[test]
fn a_member_that_is_cancelled_in_the_middle_is_not_merged() {
    let site = &mut *Shared::take();
    let group = Group::moving("cut", site);
    let (proxy, relay) = site.proxies.start_relayed(|it| it.set("limits.shard_timeout", "60s"));
    let table = &group.members[2].1;
    for step in [START, MERGE] {
        site.proxies.hang_at(step, &relay);
        let (_, sent) = send(&proxy, group.merge());
        await_step(&mut site.db, step);
        // What a cancel does that has read the member's rows before they were parked.
        let rename = |from: &str, to: &str| {
            site.on_targets(&format!("use vt_customer; rename table {from} to {to}"))
        };
        match step {
            START => _ = rename(table, "dropped"),
            _ => _ = site.vitess.run(&command("cut_3", "cancel")),
        }
        relay.heal();
        let failure = sent.join().unwrap().unwrap_err();
        if step == START {
            failure.mentions(&format!("table '{table}' is missing"));
            rename("dropped", table);
            site.set("cut_3", "state = 'Running', message = ''");
            group.assert_equal(site);
        } else {
            failure.mentions("'cut_3' has lost its stream");
            assert_eq!(group.rows(site, "state, stop_pos"), ["Running|NULL"; 4]);
        }
    }
    group.discard(site);
}

#[test]
fn a_reparent_and_a_failover_that_loses_the_alignment_are_made_up_for() {
    expect(
        "moved",
        &[
            (SourceReparented, ALIGN, ""),
            (TargetFailsOver, START, ""),
            (TargetFailsOver, DELETE, ""),
        ],
    );
}

#[test]
fn a_ddl_is_not_skipped_and_an_errant_gtid_not_waited_for() {
    expect(
        "stuck",
        &[
            (ErrantGtid, STOP, "errant GTID"),
            (Ddl, STOP, "Stopped at DDL"),
            (Ddl, ALIGN, "Stopped at DDL"),
        ],
    );
}

#[test]
fn vtctldclient_in_the_middle_is_outlasted_or_given_way_to() {
    let too_late = [(TheirStart, MERGE, ""), (TheirSwitch, MERGE, ""), (TheirVdiff, START, "")];
    expect("met", &[&too_late[..], &[(TheirSwitch, STOP, "_2' is switched")]].concat());
    // These end either way, by whether the VDiff is quick, and whether the source stays idle.
    let either = [TheirVdiff, TheirIdleSwitch].map(|fault| Strike::new(fault, MERGE));
    strike_all("raced", either, &mut Shared::take());
}

#[test]
fn a_merge_that_waits_for_a_member_takes_only_a_stop_and_abandon() {
    let site = &mut *Shared::take();
    let group = Group::moving("slow", site);
    for is_stopped in [false, true] {
        group.hold_back(2, site);
        let (_, sent) = send(&site.witness, group.merge());
        let id = await_step(&mut site.db, ALIGN);
        let protected =
            "select distinct protected from _vt.vreplication where has_tag(tags, 'slow')";
        assert_eq!(site.db.lines(protected), ["merge"]);
        site.db.refused(1644, "workflow customer.slow_1 start").mentions("(merge)");
        site.db
            .refused(1644, "update _vt.vreplication set on_ddl = 'EXEC' where workflow = 'slow_1'");
        site.db.refused(1644, "workflow customer.slow_1 vdiff");
        match is_stopped {
            true => _ = site.db.execute("workflow customer.slow_1 stop"),
            false => _ = site.db.execute(&format!("abandon change {id}")),
        }
        assert_eq!(sent.join().unwrap().unwrap_err().mentions("were put back").code, 1180);
        assert!(site.recover().starts_with("abandoned"));
        group.assert_apart(site, [if is_stopped { "Stopped" } else { "Running" }; 3]);
    }
    group.let_go(2, site);
    site.db.execute(&group.statement("start"));

    // Every statement of those merges arrives once more, long after its time.
    let tablet = site.vitess.primaries("customer")[1];
    let mut sent = Vec::new();
    for line in tablet.logged("VReplicationExec(query:") {
        let Some((statement, rest)) = line.trim_start_matches(['\\', '"']).split_once(" < ") else {
            continue;
        };
        sent.push((statement.to_owned(), rest[..10].to_owned()));
    }
    sent.retain(|(statement, _)| statement.contains("'slow_1'"));
    assert!(
        sent.iter().any(|(it, _)| it.contains("state = if(state = 'Running', 'Stopped'")),
        "{sent:?}"
    );
    let expired = format!("select unix_timestamp() >= {}", sent.last().unwrap().1);
    eventually("their time is over", || tablet.admin().value(&expired) == "1");
    for (statement, expiry) in &sent {
        site.vitess.exec(tablet.uid, &format!("{statement} < {expiry}"));
        group.assert_apart(site, ["Running"; 3]);
    }
    group.assert_equal(site);
    group.discard(site);
}

/// The recipe by hand, without its alignment. It merges the counters and the table with no key, since
/// any other would stop the stream with a duplicate key.
#[test]
fn the_checker_catches_a_merge_that_skips_the_alignment() {
    let site = &mut *Shared::take();
    for (behind, symptom) in [(0, "_log: commerce lacks"), (1, "_log: customer lacks")] {
        let group = Group::by_hand(&format!("sloppy{behind}"), [1, 0, 2], site);
        group.assert_equal(site);
        group.hold_back(behind, site);
        let names = Vec::from_iter(group.members[..2].iter().map(|(name, _)| name));
        names.iter().for_each(|name| site.set(name, "state = 'Stopped'"));
        for tablet in site.vitess.primaries("customer") {
            let sources = names.iter().map(|name| tablet.streams(name, "source").remove(0));
            let sources = Vec::from_iter(sources);
            let rules = |source: &String| {
                source[source.find("rules:").unwrap()..source.rfind('}').unwrap()].to_owned()
            };
            let merged = sources[0]
                .replace(&rules(&sources[0]), &sources.iter().map(rules).collect::<String>());
            let merged: String = merged.bytes().map(|byte| format!("{byte:02x}")).collect();
            site.vitess.exec(
                tablet.uid,
                &format!("delete from _vt.vreplication where workflow = '{}'", names[1]),
            );
            site.vitess.exec(tablet.uid, &format!(
                "update _vt.vreplication set source = x'{merged}', workflow = '{}', state = 'Running',
                 tablet_types = 'primary' where workflow = '{}'", group.name, names[0]
            ));
        }
        let differences = group.ledger.differences(&site.vitess);
        assert!(differences.iter().any(|it| it.contains(symptom)), "{differences:?}");
        group.discard(site);
    }
}

/// Each fault with the steps before which it can come, and its weight in the draw.
const DRAWN: [(Fault, &[&str], u32); 14] = [
    (ProxyKilled, &[STOP, ALIGN, MERGE, START, DELETE, CARRY], 3),
    (ProxyKilledInCall, &[STOP, ALIGN, MERGE, START, DELETE], 3),
    (LateCall, &[STOP, ALIGN, MERGE, START, DELETE], 3),
    (TabletDown, &[ALIGN, MERGE, START], 1),
    (SourceReparented, &[STOP, ALIGN, MERGE, START], 2),
    (TargetFailsOver, &[ALIGN, MERGE, START, DELETE], 1),
    (Abandoned, &[STOP, ALIGN, MERGE, START, DELETE], 2),
    (Stopped, &[STOP, ALIGN, MERGE, START, DELETE], 2),
    (Ddl, &[STOP, ALIGN], 2),
    (ErrantGtid, &[STOP], 1),
    (TheirStart, &[STOP, ALIGN, MERGE, START], 3),
    (TheirVdiff, &[STOP, ALIGN, MERGE, START], 3),
    (TheirSwitch, &[STOP, ALIGN, MERGE, START], 2),
    (TheirIdleSwitch, &[STOP, ALIGN, MERGE], 1),
];

/// `MERGE_FAULTS` has the number of merges, the seed, and a part of the faults' names. Without it there are two.
#[test]
fn merges_under_drawn_faults_lose_and_double_no_row() {
    let asked = std::env::var("MERGE_FAULTS").unwrap_or("2 1 ".into());
    let [merges, seed, part] = asked.split(' ').collect::<Vec<_>>()[..] else { panic!("{asked}") };
    let faults =
        Vec::from_iter(DRAWN.into_iter().filter(|it| format!("{:?}", it.0).contains(part)));
    let mut random = StdRng::seed_from_u64(seed.parse().unwrap());
    let draw = |_| {
        let &(fault, steps, _) = faults.choose_weighted(&mut random, |it| it.2).unwrap();
        let (step, member) = (*steps.choose(&mut random).unwrap(), random.random_range(0..3));
        let races = matches!(fault, TheirStart | TheirVdiff | TheirSwitch | TheirIdleSwitch)
            && random.random_bool(0.8);
        Strike {
            fault,
            step,
            member,
            race: races.then(|| Duration::from_millis(random.random_range(0..250))),
        }
    };
    let strikes = Vec::from_iter((0..merges.parse::<u32>().unwrap()).map(draw));
    let ends = strike_all("drawn", strikes.iter().copied(), &mut Shared::take());
    let mut counts = BTreeMap::<_, [u32; 2]>::new();
    for (strike, end) in strikes.iter().zip(ends) {
        counts.entry(format!("{:?}", strike.fault)).or_default()
            [usize::from(end != End::Merged)] += 1;
    }
    println!("\n{merges} merges from seed {seed}, and no row lost or doubled:");
    counts.iter().for_each(|(fault, [merged, back])| {
        println!("{fault:20} {merged:3} merged, {back:3} put back")
    });
}
