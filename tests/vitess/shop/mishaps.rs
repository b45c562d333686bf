//! What goes wrong in migrations, and how an operator mends it. Each strikes a workflow that is ready.

use std::time::Duration;

use super::application::fresh_number;
use super::{COMMERCE, CUSTOMER, Ids, Migration, REPLICA, Reach, definition};
use crate::support::{Signal, eventually};

#[derive(Clone, Copy)]
#[allow(dead_code, reason = "the oracle reads the rest")]
pub struct Mishap {
    pub name: &'static str,
    pub reach: Reach,
    pub applies: fn(Setting) -> bool,
    /// For how long after it the proxy may still say `ready`.
    pub grace: Duration,
    pub strike: fn(&mut Migration),
    /// Afterwards a START and a VDiff may still be needed.
    pub mend: fn(&mut Migration),
}

/// What decides whether a mishap can happen to a migration.
#[derive(Clone, Copy, Debug)]
pub struct Setting {
    pub ids: Ids,
    pub is_switched: bool,
}

/// How old a schema or a sequence may be in `ready`.
pub const SCHEMA_AGE: Duration = Duration::from_secs(10);

pub const PLAIN: Mishap = Mishap {
    name: "",
    reach: Reach::Workflow,
    applies: |_| true,
    grace: Duration::ZERO,
    strike: |_| (),
    mend: |_| (),
};
pub const BEFORE_SWITCH: Mishap = Mishap { applies: |it| !it.is_switched, ..PLAIN };
pub const OF_SCHEMA: Mishap = Mishap { grace: SCHEMA_AGE, ..BEFORE_SWITCH };
pub const OF_CLUSTER: Mishap = Mishap { reach: Reach::Cluster, ..PLAIN };

pub const SEQUENCE_OVERTAKEN: Mishap = Mishap {
    name: "after a switch and a reversal, AUTO_INCREMENT overtakes the sequence",
    applies: |it| !it.is_switched && it.ids == Ids::AutoIncrement,
    strike: |it| {
        for flags in ["--initialize-target-sequences", ""] {
            it.switch(flags);
            (0..10).for_each(|_| _ = it.application.write(it.first_table()).unwrap());
            it.await_delivery();
        }
        it.verify();
    },
    mend: |it| it.raise_sequence(),
    ..OF_SCHEMA
};

pub const TABLE_DROPPED: Mishap = Mishap {
    name: "a table is dropped on the target",
    strike: |it| it.shop.apply(CUSTOMER, &format!("drop table {}", it.last_table())),
    mend: |it| {
        it.shop.apply(CUSTOMER, &definition(it.last_table(), false));
        it.repair();
    },
    ..OF_SCHEMA
};

pub const DELETED_ON_ONE_SHARD: Mishap = Mishap {
    name: "the workflow is deleted on one of its shards",
    strike: |it| {
        let delete = format!("delete from _vt.vreplication where workflow = '{}'", it.name);
        it.shop.exec(CUSTOMER.primaries[1], &delete);
        it.application.write(it.first_table()).unwrap();
    },
    mend: |it| it.begin_anew(),
    ..BEFORE_SWITCH
};

pub const COLUMN_WIDENED: Mishap = Mishap {
    name: "a column is widened on the source",
    strike: |it| it.shop.apply(COMMERCE, &alter(it, "modify note varchar(200)")),
    mend: |it| it.shop.apply(CUSTOMER, &alter(it, "modify note varchar(200)")),
    ..OF_SCHEMA
};

pub const MISMATCH_THEN_OTHER_TABLE: Mishap = Mishap {
    name: "a VDiff finds a mismatch, and a later one covers another table",
    strike: |it| {
        it.corrupt();
        it.verify();
        it.vdiff(&format!("--tables {}", it.first_table()));
    },
    mend: |it| it.repair(),
    ..PLAIN
};

pub const MISMATCH_THEN_RESUMED: Mishap = Mishap {
    name: "a VDiff finds a mismatch, and an earlier one is resumed",
    strike: |it| {
        let earlier = last_vdiff(it);
        it.corrupt();
        it.verify();
        it.resume_vdiff(&earlier);
    },
    mend: |it| it.repair(),
    ..PLAIN
};

pub const RESUMED_FINDS_MISMATCH: Mishap = Mishap {
    name: "an earlier VDiff is resumed, and finds a mismatch",
    strike: |it| {
        let earlier = last_vdiff(it);
        it.verify();
        it.application.write(it.last_table()).unwrap();
        it.await_delivery();
        it.corrupt();
        it.resume_vdiff(&earlier);
    },
    mend: |it| it.repair(),
    ..PLAIN
};

pub const DUPLICATE_KEY: Mishap = Mishap {
    name: "two stray rows are written to the target, and the one that collides is deleted",
    strike: |it| {
        let (table, [colliding, other]) = (it.last_table(), [(); 2].map(|()| fresh_number()));
        let insert = |id| format!("insert into {table} (id, shopper) values ({id}, {id})");
        let mut target = it.shop.admins(it.target()).remove(0);
        target.execute(&format!("{}; {}", insert(colliding), insert(other)));
        it.shop.admins(it.source())[0].execute(&insert(colliding));
        eventually("a stream fails", || it.streams("state").contains(&"Error".into()));
        target.execute(&format!("delete from {table} where id = {colliding}"));
        it.order("start");
        it.await_delivery();
    },
    mend: |it| {
        it.repair();
        // Vitess's times are whole seconds, and a VDiff of the error's own may have begun before it.
        std::thread::sleep(Duration::from_secs(1));
    },
    ..PLAIN
};

pub const NAMESAKE: Mishap = Mishap {
    name: "a new workflow has the name, and the VDiff, of a deleted one",
    strike: |it| {
        it.begin_anew();
        it.corrupt();
    },
    mend: |it| it.repair(),
    ..BEFORE_SWITCH
};

pub const PAUSED: Mishap = Mishap {
    name: "it is throttled",
    strike: |it| {
        it.order("throttle");
        await_pause(it);
    },
    mend: |it| _ = it.order("unthrottle"),
    ..PLAIN
};

pub const ALL_PAUSED: Mishap = Mishap {
    name: "a rule pauses every app of the target",
    strike: |it| {
        it.shop.throttler(it.target(), "--throttle-app all");
        await_pause(it);
    },
    mend: |it| it.shop.throttler(it.target(), "--unthrottle-app all"),
    ..OF_CLUSTER
};

pub const BINARY_LOGS_PURGED: Mishap = Mishap {
    name: "the source's binary logs are purged while it is stopped",
    reach: Reach::Cluster,
    strike: |it| {
        it.order("stop");
        it.application.write(it.first_table()).unwrap();
        let mut source = it.shop.admins(COMMERCE).remove(0);
        source.execute("flush binary logs");
        let newest = source.column("show binary logs").pop().unwrap();
        // A log stays for as long as the replica reads it.
        eventually("the old logs are gone", || {
            source.execute(&format!("purge binary logs to '{newest}'"));
            source.column("show binary logs")[0] == newest
        });
        it.order("start");
    },
    mend: |it| it.begin_anew(),
    ..BEFORE_SWITCH
};

pub const VTCTLD_KILLED_IN_SWITCH: Mishap = Mishap {
    name: "vtctld is killed in a switch",
    strike: |it| {
        // The switch closes the source, and waits for a row that the target cannot write.
        let mut blocker = it.shop.admins(it.target()).remove(0);
        blocker.execute(&format!("lock tables {} read", it.first_table()));
        it.application.write(it.first_table()).unwrap();
        let switch = it.switch_command("--timeout 100s --max-replication-lag-allowed 100s");
        let (vitess, application, table) = (&*it.shop, &it.application, it.first_table());
        std::thread::scope(|scope| {
            scope.spawn(|| vitess.attempt(&switch).unwrap_err());
            eventually("writes are refused", || application.write(table).is_err());
            vitess.kill_vtctld();
        });
        blocker.execute("unlock tables");
        it.shop.alone().restart_vtctld();
    },
    mend: |it| {
        it.shop.break_locks();
        it.switch("--max-replication-lag-allowed 1000h");
    },
    ..OF_CLUSTER
};

pub const TARGET_TABLET_KILLED: Mishap = Mishap {
    name: "a vttablet of the target is killed",
    strike: |it| it.shop.tablet(it.target().primaries[0]).stop(Signal::KILL),
    mend: |it| restart_primary(it, it.target().primaries[0]),
    ..OF_CLUSTER
};

pub const REPLICA_KILLED: Mishap = Mishap {
    name: "a replica's vttablet is killed",
    strike: |it| it.shop.tablet(REPLICA).stop(Signal::KILL),
    mend: |it| it.shop.alone().restart_replica(REPLICA),
    ..OF_CLUSTER
};

pub const NO_TABLET_FOR_WAY_BACK: Mishap = Mishap {
    name: "it reads from replicas, and the target has none",
    strike: |it| {
        it.set("tablet_types = 'replica'");
        it.await_delivery();
    },
    mend: |it| it.set("tablet_types = 'primary'"),
    ..BEFORE_SWITCH
};

pub const NO_PRIVILEGE_FOR_WAY_BACK: Mishap = Mishap {
    name: "the source's tablet may not delete streams",
    reach: Reach::Cluster,
    strike: |it| {
        let revoke = "revoke delete on *.* from vitess@'127.0.0.1'; grant delete on vt_commerce.* to vitess@'127.0.0.1'";
        change_privileges(it, revoke);
    },
    mend: |it| change_privileges(it, "grant delete on *.* to vitess@'127.0.0.1'"),
    ..BEFORE_SWITCH
};

/// An ALTER TABLE of the last table.
pub fn alter(it: &Migration, change: &str) -> String {
    format!("alter table {} {change}", it.last_table())
}

/// Waits until the tablets pause the streams, and gives those rows that they cannot apply.
pub fn await_pause(it: &Migration) {
    it.shop.await_throttler(it.target(), &it.throttled_app(), "APP_DENIED");
    await_standstill(it);
}

/// Writes until rows stop arriving.
pub fn await_standstill(it: &Migration) {
    // A stream asks the throttler before it waits for events, and so still applies the next that come.
    eventually("rows stop arriving", || {
        let arrived = it.write();
        std::thread::sleep(Duration::from_secs(1));
        arrived() == 0
    });
}

/// Starts a primary's vttablet again, and waits until it takes the application's writes.
pub fn restart_primary(it: &mut Migration, uid: u32) {
    it.shop.alone().restart_tablet(uid);
    eventually("writes work", || it.application.write(it.first_table()).is_ok());
}

fn last_vdiff(it: &Migration) -> String {
    it.shop.admins(it.target())[0].value(&format!(
        "select vdiff_uuid from _vt.vdiff where workflow = '{}' order by id desc limit 1",
        it.workflow()
    ))
}

fn change_privileges(it: &mut Migration, statements: &str) {
    it.shop.on(COMMERCE, &format!("set sql_log_bin = 0; {statements}"));
    // A proxy remembers for five minutes what it has found of privileges.
    it.proxy.restart();
}
