//! What can happen to a merge. After each fault it has to be merged and right, or put back with the cause.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::JoinHandle;
use std::time::Duration;

use super::rig::{Group, Site, command};
use crate::cutover::rig::{await_step, send};
use crate::support::*;

pub const STOP: &str = "stop members";
pub const ALIGN: &str = "align";
pub const MERGE: &str = "merge rows";
pub const START: &str = "start streams";
pub const DELETE: &str = "delete streams";
pub const CARRY: &str = "carry tags";

/// Each comes when the journal has the intent of a step, and no tablet has been called for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    ProxyKilled,
    /// One tablet has run the call, and the other does once the proxy is dead.
    ProxyKilledInCall,
    /// One tablet runs the call only after it has timed out.
    LateCall,
    /// A target's vttablet is killed, and started again once the other shard has been seen to.
    TabletDown,
    SourceReparented,
    /// The replica that takes over has nothing of the merge.
    TargetFailsOver,
    /// The proxy is killed, and an operator gives the change up.
    Abandoned,
    /// The proxy is killed, and an operator stops the group.
    Stopped,
    /// The member that is behind has a DDL ahead of it, and `on_ddl` is STOP.
    Ddl,
    /// The member that is ahead has read a transaction that only the source's replica has.
    ErrantGtid,
    TheirStart,
    TheirVdiff,
    TheirSwitch,
    /// The same, while the application is idle, so that Vitess does not notice a stopped member.
    TheirIdleSwitch,
}
use Fault::*;

#[derive(Clone, Copy, Debug)]
pub struct Strike {
    pub fault: Fault,
    pub step: &'static str,
    /// The member that is behind, and that a fault is aimed at.
    pub member: usize,
    /// If set, the merge goes on this long after a command of `vtctldclient`'s has begun, and not after its end.
    pub race: Option<Duration>,
}

/// What became of a group. One that is put back has been mended, and can be merged again.
#[derive(Debug, PartialEq, Eq)]
pub enum End {
    Merged,
    /// With the change's `detail`.
    PutBack(String),
    /// The same, but a member has had its traffic switched.
    Switched(String),
}

/// A merge that stands before a step.
struct Paused {
    proxy: Proxy,
    relay: Relay,
    sent: JoinHandle<Result<Table, Failure>>,
}

impl Paused {
    fn at(step: &str, behind: usize, adjust: &[(&str, &str)], group: &Group, site: &Site) -> Self {
        let (proxy, relay) = site.proxies.start_relayed(|config| {
            let config =
                config.set("limits.shard_timeout", "60s").set("limits.recovery_interval", "0s");
            adjust.iter().fold(config, |config, (key, value)| config.set(key, *value))
        });
        group.hold_back(behind, site);
        // A member that has caught up before it is stopped would need no alignment.
        let first = if step == STOP { STOP } else { ALIGN };
        let mut hangs = site.proxies.hang_at(first, &relay);
        let (_, sent) = send(&proxy, group.merge());
        for next in [Some(step).filter(|it| *it != first), None] {
            eventually("the merge has come to the step", || {
                hangs.load(SeqCst) || sent.is_finished()
            });
            assert!(!sent.is_finished(), "{:?}", sent.join());
            let Some(next) = next else { break };
            group.let_go(behind, site);
            hangs = site.proxies.hang_at(next, &relay);
            relay.resume();
        }
        Self { proxy, relay, sent }
    }
}

impl Strike {
    pub fn new(fault: Fault, step: &'static str) -> Self {
        Self { fault, step, member: 1, race: None }
    }

    /// Merges a group under this fault, and asserts that no row is lost or doubled.
    pub fn run(self, group: &Group, site: &mut Site) -> End {
        println!("{self:?}");
        let (workflow, table) = &group.members[self.member];
        if self.fault == Ddl {
            site.db.execute(&format!(
                "update _vt.vreplication set on_ddl = 'STOP' where has_tag(tags, '{}')",
                group.name
            ));
            group.hold_back(self.member, site);
            let [primary, _] = site.tablets_of("commerce", "0");
            primary.admin().execute(&format!("alter table vt_commerce.{table} comment 'altered'"));
        }
        if self.fault == TargetFailsOver {
            await_replica(site, "customer", "-80");
            site.tablets_of("customer", "-80")[1].admin().execute("stop replica io_thread");
        }
        let errant = self.strike(group, site);
        let detail = site.recover();
        let mut states = ["Running"; 3];
        let end = match detail.strip_prefix("abandoned|") {
            None => End::Merged,
            Some(detail) if group.rows(site, "message").contains(&"FROZEN".into()) => {
                End::Switched(detail.into())
            }
            Some(detail) => End::PutBack(detail.into()),
        };
        match (&end, self.fault) {
            (End::Merged, Stopped) => group.assert_merged(site, "Stopped"),
            (End::Merged, _) => group.assert_merged(site, "Running"),
            (_, Stopped) => states = ["Stopped"; 3],
            (End::Switched(_), _) | (_, Ddl) => states[self.member] = "Stopped",
            (_, TheirVdiff | TheirSwitch | TheirIdleSwitch) => {
                settle(workflow, &detail, group, site)
            }
            _ => {}
        }
        if end != End::Merged {
            assert!(detail.contains("were put back") && detail.contains("The cause: "), "{detail}");
            group.assert_apart(site, states);
        }

        if self.fault == Ddl {
            let halted =
                format!("workflow = '{workflow}' and message not like 'Stopped at DDL alter%'");
            assert_eq!(group.rows(site, &halted), ["0"; 6]);
            site.db.refused(1644, &group.merge()).mentions("halted at a DDL");
            site.db.execute(&format!("workflow customer.{workflow} start"));
        } else if self.fault == Stopped {
            site.db.execute(&group.statement("start"));
        } else if let Some(gtid) = errant {
            site.db.refused(1644, &group.merge()).mentions("errant GTID");
            commit_empty(&gtid, &mut site.tablets_of("commerce", "0")[0].admin());
        }
        group.assert_equal(site);
        if matches!(end, End::Switched(_)) {
            site.db.execute(&format!("workflow customer.{workflow} reverse traffic"));
            site.db.refused(1644, &group.merge()).mentions("a reverse workflow");
            group.assert_equal(site);
        }
        end
    }

    /// Returns once the statement has ended, with the GTID that it has made errant.
    fn strike(self, group: &Group, site: &mut Site) -> Option<String> {
        let adjust: &[_] =
            if self.fault == LateCall { &[("limits.reload_timeout", "3s")] } else { &[] };
        let Paused { proxy, relay, sent } = Paused::at(self.step, self.member, adjust, group, site);
        let (workflow, mut errant) = (&group.members[self.member].0, None);
        let id = await_step(&mut site.db, self.step);
        if self.fault == ErrantGtid {
            errant = Some(spread_errant_gtid(workflow, group, site));
        }
        // The member stays behind where only the alignment is to take it further.
        let is_late = self.step == STOP && matches!(self.fault, ErrantGtid | ProxyKilledInCall);
        if !is_late {
            group.let_go(self.member, site);
        }
        let vitess = &site.vitess;
        let theirs = |command: String| {
            std::thread::scope(|scope| {
                scope.spawn(|| vitess.attempt(&command));
                if let Some(delay) = self.race {
                    std::thread::sleep(delay);
                    relay.heal();
                }
            })
        };
        match self.fault {
            ProxyKilled => proxy.kill(),
            ProxyKilledInCall | LateCall => {
                let [slow, quick] = site.vitess.primaries("customer")[..] else { panic!() };
                let marks = "select workflow, stop_pos from _vt.vreplication";
                let (mut lock, before) = (slow.admin(), quick.admin().lines(marks));
                lock.execute("begin; select id from _vt.vreplication for update");
                relay.heal();
                eventually("the other tablet has run it", || quick.admin().lines(marks) != before);
                match self.fault {
                    LateCall => _ = proxy.wait_for_log("a step has failed"),
                    _ => proxy.kill(),
                }
                lock.execute("rollback");
            }
            TabletDown => {
                let [other, down] = [0, 1].map(|at| site.vitess.primaries("customer")[at].uid);
                site.vitess.tablet(down).stop(Signal::KILL);
                relay.heal();
                let fenced = "select count(*) from _vt.vreplication where stop_pos <> '' and db_name = 'vt_customer'";
                eventually("the other shard runs", || {
                    site.vitess.tablet(other).admin().value(fenced) == "0"
                });
                site.vitess.restart_tablet(down);
            }
            SourceReparented => site.vitess.promote(site.tablets_of("commerce", "0")[1].uid),
            TargetFailsOver => fail_over(site),
            Abandoned | Stopped => {
                proxy.kill();
                let db = &mut site.db;
                if self.fault == Stopped {
                    db.execute(&group.statement("stop"));
                } else if [DELETE, CARRY].contains(&self.step) {
                    db.refused(1644, &format!("abandon change {id}")).mentions("RETRY CHANGE");
                } else {
                    assert_eq!(db.execute(&format!("abandon change {id}")).affected, 6);
                }
            }
            Ddl if self.step == STOP => eventually("it has halted", || {
                group.rows(site, "message like 'Stopped at DDL%'").concat().matches('1').count()
                    == 2
            }),
            Ddl | ErrantGtid => {}
            TheirStart => {
                theirs(format!("Workflow --keyspace customer start --workflow {workflow}"))
            }
            TheirVdiff => {
                theirs(format!("VDiff --target-keyspace customer --workflow {workflow} create"))
            }
            TheirSwitch => theirs(command(workflow, "switchtraffic --tablet-types primary")),
            TheirIdleSwitch => {
                let _held = group.ledger.application.hold();
                theirs(command(workflow, "switchtraffic --tablet-types primary"))
            }
        }
        relay.heal();
        if is_late && self.fault == ProxyKilledInCall {
            group.let_go(self.member, site);
        }
        let answer = sent.join().unwrap();
        if self.fault == ErrantGtid {
            group.let_go(self.member, site);
        }
        // The client is told the truth, unless its proxy is dead.
        match answer {
            Ok(_) => assert!(site.recover().starts_with("done|")),
            Err(failure) => {
                assert!(failure.code == 1180 || proxy.status().is_some(), "{failure:?}")
            }
        }
        errant
    }
}

/// Waits for the end of what `vtctldclient` has begun, and starts a member that it has left stopped, if the
/// merge has said so.
fn settle(workflow: &str, detail: &str, group: &Group, site: &mut Site) {
    eventually("no VDiff is under way", || {
        site.on_targets("select count(*) from _vt.vdiff where state in ('pending', 'started')")
            == ["0"; 2]
    });
    site.vitess.run(&format!("VDiff --target-keyspace customer --workflow {workflow} delete all"));
    if group.rows(site, "state").contains(&"Stopped".into()) {
        assert!(detail.contains(&format!("are stopped: '{workflow}'")), "{detail}");
        site.set(workflow, "state = 'Running', message = '', stop_pos = null");
    }
}

/// Gives the source's replica a transaction of its own, and waits until the members that run have it.
fn spread_errant_gtid(behind: &str, group: &Group, site: &Site) -> String {
    let mut replica = site.tablets_of("commerce", "0")[1].admin();
    let server = replica.value("select uuid()");
    for (workflow, _) in group.members.iter().filter(|(it, _)| it != behind) {
        site.set(workflow, "tablet_types = 'replica'");
    }
    commit_empty(&format!("{server}:1"), &mut replica);
    let has_it = format!("workflow = '{behind}' or pos like '%{server}%'");
    eventually("they have read it", || {
        BTreeSet::from_iter(group.rows(site, &has_it)) == ["1".into()].into()
    });
    format!("{server}:1")
}

fn commit_empty(gtid: &str, server: &mut Client) {
    let was_read_only = server.value("select @@super_read_only");
    server.execute(&format!(
        "set global super_read_only = off; set gtid_next = '{gtid}'; begin; commit;
         set gtid_next = 'AUTOMATIC'; set global super_read_only = {was_read_only}"
    ));
}

fn await_replica(site: &Site, keyspace: &str, shard: &str) {
    let [primary, replica] = site.tablets_of(keyspace, shard);
    let executed = primary.admin().value("select @@gtid_executed");
    let has_it = format!("select gtid_subset('{executed}', @@gtid_executed)");
    eventually("the replica has caught up", || replica.admin().value(&has_it) == "1");
}

/// Ends the primary of `customer/-80` with its data, promotes the replica, and gives that a new one.
fn fail_over(site: &mut Site) {
    let [old, new] = site.tablets_of("customer", "-80").map(|it| it.uid);
    site.vitess.discard_tablet(old);
    site.vitess.run(&format!("DeleteTablets --allow-primary zone1-{old}"));
    site.vitess.retry(&format!("EmergencyReparentShard customer/-80 --new-primary zone1-{new}"));
    site.vitess.exec(new, "select id from _vt.vreplication where id = 0");
    site.vitess.add_replicas(&[(new + 1, "customer/-80")], &[]);
}
