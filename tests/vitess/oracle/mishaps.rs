//! The shop's mishaps, and more that are too slow or too many for every run of the tests. Some do no harm.

use std::time::Duration;

use crate::shop::mishaps::*;
use crate::shop::{COMMERCE, CUSTOMER, Ids, Migration, REPLICA, Reach, by_shopper, with_sequence};
use crate::support::{Signal, eventually};

/// The lag that a switch allows, and a little more.
const LAG_SHOWS: Duration = Duration::from_secs(33);

pub const ALL: &[Mishap] = &[
    SEQUENCE_OVERTAKEN,
    TABLE_DROPPED,
    DELETED_ON_ONE_SHARD,
    MISMATCH_THEN_OTHER_TABLE,
    MISMATCH_THEN_RESUMED,
    RESUMED_FINDS_MISMATCH,
    DUPLICATE_KEY,
    NAMESAKE,
    COLUMN_WIDENED,
    PAUSED,
    ALL_PAUSED,
    BINARY_LOGS_PURGED,
    VTCTLD_KILLED_IN_SWITCH,
    TARGET_TABLET_KILLED,
    REPLICA_KILLED,
    NO_TABLET_FOR_WAY_BACK,
    NO_PRIVILEGE_FOR_WAY_BACK,
    // Tables and sequences.
    Mishap {
        name: "a column is added on the source",
        strike: |it| it.shop.apply(COMMERCE, &alter(it, "add colour varchar(8)")),
        mend: |it| it.shop.apply(CUSTOMER, &alter(it, "add colour varchar(8)")),
        ..OF_SCHEMA
    },
    Mishap {
        name: "an integer is made smaller on the target",
        strike: |it| it.shop.apply(CUSTOMER, &alter(it, "modify amount smallint unsigned")),
        mend: |it| it.shop.apply(CUSTOMER, &alter(it, "modify amount int")),
        ..OF_SCHEMA
    },
    Mishap {
        name: "a column gets a poorer character set on the target",
        strike: |it| it.shop.apply(CUSTOMER, &alter(it, "modify note varchar(200) charset latin1")),
        mend: |it| it.shop.apply(CUSTOMER, &alter(it, "modify note varchar(200) charset utf8mb4")),
        ..OF_SCHEMA
    },
    Mishap {
        name: "a column is made NOT NULL on the target",
        strike: |it| it.shop.apply(CUSTOMER, &alter(it, "modify note varchar(200) not null")),
        mend: |it| it.shop.apply(CUSTOMER, &alter(it, "modify note varchar(200)")),
        ..OF_SCHEMA
    },
    Mishap {
        name: "the target gets a column that has no default",
        strike: |it| it.shop.apply(CUSTOMER, &alter(it, "add region int not null")),
        mend: |it| it.shop.apply(CUSTOMER, &alter(it, "drop region")),
        ..OF_SCHEMA
    },
    Mishap {
        name: "the target gets a column that the way back cannot carry",
        strike: |it| it.shop.apply(CUSTOMER, &alter(it, "add seen int not null default 0")),
        mend: |it| it.shop.apply(COMMERCE, &alter(it, "add seen int not null default 0")),
        ..OF_SCHEMA
    },
    Mishap {
        name: "a table is dropped on one shard of the target",
        strike: |it| rename_on_one_shard(it, it.last_table(), &format!("{}_gone", it.name)),
        mend: |it| rename_on_one_shard(it, &format!("{}_gone", it.name), it.last_table()),
        ..OF_SCHEMA
    },
    Mishap {
        name: "rows are imported with ids that the sequence has yet to give",
        applies: |it| !it.is_switched && it.ids == Ids::AutoIncrement,
        strike: |it| {
            let (table, sequence) = (it.first_table(), it.sequence());
            let import =
                format!("insert into {table} (id, shopper) select next_id + 3, 0 from {sequence}");
            it.shop.on(COMMERCE, &import);
        },
        mend: |it| it.raise_sequence(),
        ..OF_SCHEMA
    },
    Mishap {
        name: "the target's vschema loses its sequence",
        applies: |it| !it.is_switched && it.ids != Ids::Given,
        strike: |it| it.shop.describe(CUSTOMER, it.first_table(), by_shopper()),
        mend: |it| it.shop.describe(CUSTOMER, it.first_table(), with_sequence(&it.sequence())),
        ..OF_SCHEMA
    },
    Mishap {
        name: "the sequence's table has no row",
        applies: |it| !it.is_switched && it.ids == Ids::AutoIncrement,
        strike: |it| _ = it.shop.on(COMMERCE, &format!("update {} set id = 1", it.sequence())),
        mend: |it| _ = it.shop.on(COMMERCE, &format!("update {} set id = 0", it.sequence())),
        ..OF_SCHEMA
    },
    // Rows.
    Mishap {
        name: "the only VDiff stops short of a row that differs",
        strike: |it| {
            it.shop.run(&it.vdiff_command("delete all"));
            it.corrupt();
            it.vdiff("--limit 2");
        },
        mend: |it| it.repair(),
        ..PLAIN
    },
    Mishap {
        name: "the only VDiff leaves out a table that differs",
        strike: |it| {
            it.shop.run(&it.vdiff_command("delete all"));
            it.corrupt();
            it.vdiff(&format!("--tables {}", it.first_table()));
        },
        mend: |it| it.repair(),
        ..PLAIN
    },
    Mishap {
        name: "it halts at a TRUNCATE, and is started",
        strike: |it| {
            it.set("on_ddl = 'STOP'");
            it.await_delivery();
            it.shop.apply(it.source(), &format!("truncate table {}", it.last_table()));
            eventually("it halts", || it.streams("state").iter().all(|state| state == "Stopped"));
            it.order("start");
            it.await_delivery();
        },
        mend: |it| {
            it.set("on_ddl = 'IGNORE'");
            (0..5).for_each(|_| _ = it.application.write(it.last_table()).unwrap());
            it.await_delivery();
            it.repair();
        },
        ..PLAIN
    },
    // Streams.
    Mishap {
        name: "one stream is stopped",
        strike: |it| {
            set_on_one_stream(it, "state = 'Stopped'", &it.workflow());
            it.application.write(it.first_table()).unwrap();
        },
        ..PLAIN
    },
    Mishap {
        name: "one stream is lost",
        strike: |it| {
            let lost = format!("workflow = '{}_lost', state = 'Stopped'", it.name);
            set_on_one_stream(it, &lost, &it.workflow());
            it.application.write(it.first_table()).unwrap();
        },
        mend: |it| {
            let found = format!("workflow = '{}', state = 'Running'", it.workflow());
            set_on_one_stream(it, &found, &format!("{}_lost", it.name));
        },
        ..PLAIN
    },
    Mishap {
        name: "it is given a cell that has no tablets",
        strike: |it| {
            it.set("cell = 'cell1', tablet_types = 'replica'");
            it.application.write(it.first_table()).unwrap();
        },
        mend: |it| it.set("cell = 'zone1', tablet_types = 'primary'"),
        ..PLAIN
    },
    Mishap {
        name: "a table is locked on the target",
        grace: LAG_SHOWS,
        strike: |it| {
            let mut blocker = it.shop.admins(it.target()).remove(0);
            blocker.execute(&format!("lock tables {} read", it.first_table()));
            it.held.push(blocker);
            it.application.write(it.first_table()).unwrap();
        },
        mend: |it| it.held.clear(),
        ..PLAIN
    },
    // The cluster.
    Mishap {
        name: "a rule pauses `vreplication` on the target",
        strike: |it| {
            it.shop.throttler(it.target(), "--throttle-app vreplication");
            await_pause(it);
        },
        mend: |it| it.shop.throttler(it.target(), "--unthrottle-app vreplication"),
        ..OF_CLUSTER
    },
    Mishap {
        name: "a rule pauses `vstreamer` on the source",
        strike: |it| {
            it.shop.throttler(it.source(), "--throttle-app vstreamer");
            it.shop.await_throttler(it.source(), "vstreamer", "APP_DENIED");
            await_standstill(it);
        },
        mend: |it| it.shop.throttler(it.source(), "--unthrottle-app vstreamer"),
        ..OF_CLUSTER
    },
    Mishap {
        name: "a vttablet of the source is killed",
        strike: |it| it.shop.tablet(it.source().primaries[0]).stop(Signal::KILL),
        mend: |it| restart_primary(it, it.source().primaries[0]),
        ..OF_CLUSTER
    },
    Mishap {
        name: "a replica's vttablet hangs",
        strike: |it| it.shop.tablet(REPLICA).signal(Signal::STOP),
        mend: |it| it.shop.tablet(REPLICA).signal(Signal::CONT),
        ..OF_CLUSTER
    },
    Mishap {
        name: "vtctld is down",
        strike: |it| it.shop.kill_vtctld(),
        mend: |it| it.shop.alone().restart_vtctld(),
        ..OF_CLUSTER
    },
    Mishap {
        name: "a dead vtctld holds the workflow's lock",
        grace: Duration::from_secs(1),
        strike: |it| {
            let name = format!("{}/{}", it.target().keyspace, it.workflow());
            let holder = r#"{"Action": "WorkflowSwitchTraffic", "HostName": "dead", "Time": "2020-01-02T03:04:05Z"}"#;
            it.shop.put_key(&format!("/vitess/global/internal/named_locks/{name}/locks/1"), holder);
        },
        mend: |it| it.shop.break_locks(),
        ..OF_CLUSTER
    },
    // No harm.
    Mishap {
        name: "the target gets a wider column, and an index",
        strike: |it| {
            it.shop.apply(CUSTOMER, &alter(it, "modify amount bigint, add index (shopper)"))
        },
        ..OF_SCHEMA
    },
    Mishap {
        name: "it is slowed by the throttler",
        strike: |it| _ = it.order("throttle ratio 0.2"),
        mend: |it| _ = it.order("unthrottle"),
        ..PLAIN
    },
    Mishap {
        name: "its reads are switched",
        strike: |it| _ = it.shop.run(&it.switch_command("--tablet-types replica,rdonly")),
        ..BEFORE_SWITCH
    },
    Mishap {
        name: "`commerce` is reparented, and back",
        reach: Reach::Cluster,
        strike: |it| {
            [REPLICA, COMMERCE.primaries[0]].into_iter().for_each(|uid| it.shop.promote(uid));
            eventually("writes work", || it.application.write(it.first_table()).is_ok());
        },
        ..PLAIN
    },
];

fn rename_on_one_shard(it: &Migration, from: &str, to: &str) {
    it.shop.admins(CUSTOMER)[1].execute(&format!("rename table {from} to {to}"));
}

/// Has the target's first tablet change the first stream of a workflow.
fn set_on_one_stream(it: &Migration, assignments: &str, workflow: &str) {
    let uid = it.target().primaries[0];
    let id = it.shop.tablet(uid).streams(workflow, "id").remove(0);
    it.shop.exec(uid, &format!("update _vt.vreplication set {assignments} where id = {id}"));
}
