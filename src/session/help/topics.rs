//! The text of HELP. Lines have at most 80 characters, and a summary 54. The tests run every example
//! on the sample shards, in this order.

use crate::catalog::Table;

/// A statement or a function.
pub(super) struct Written {
    pub name: &'static str,
    /// Its line in the contents.
    pub summary: &'static str,
    pub text: &'static str,
    pub example: &'static str,
}

pub(super) const INTRODUCTION: &str = "\
vrproxy shows the _vt.vreplication of every shard as one table.
Type help and one of these names for more, as in: help workflow
";

pub(super) const STATEMENTS: &[Written] = &[
    Written {
        name: "SELECT",
        summary: "Reads all shards as if they were one.",
        text: "\
MySQL's SELECT, with joins, subqueries, grouping and windows. Text compares as
its bytes do. An id is unique on one shard only: join and look up by stream_key.

A shard that does not answer fails the read. Leave it out with tablet <> '...',
or SET vrproxy_partial_reads = 1.",
        example: "\
SELECT stream_key, workflow, status, message FROM _vt.vreplication
WHERE status IN ('Error', 'Lagging');",
    },
    Written {
        name: "UPDATE",
        summary: "Changes every stream that matches, or none.",
        text: "\
  UPDATE _vt.vreplication SET column = value, ... WHERE condition [LIMIT n]

help vreplication lists the columns that can be written. Every OR branch of the
WHERE must name a workflow, a tag, a stream_key, or a tablet and an id. An
operator lifts that guard with SET sql_safe_updates = 0. A LIMIT that is less
than the number of matching streams is refused.

A stream that Vitess is switching, diffing or has frozen can only be tagged.
To leave such streams out, add AND protected IS NULL.",
        example: "\
UPDATE _vt.vreplication SET state = 'Stopped'
WHERE has_tag(tags, 'nightly') AND protected IS NULL;",
    },
    Written {
        name: "WORKFLOW",
        summary: "Shows, stops, throttles or verifies a workflow.",
        text: "\
  WORKFLOW keyspace.name SHOW         a row for each of its streams
  WORKFLOW keyspace.name TAGS 'a,b'   sets their tags; '' clears them
  WORKFLOW keyspace.name STOP         stops all of them, or none
  WORKFLOW keyspace.name START        starts all of them, or none
  WORKFLOW keyspace.name STATUS       how far it has come
  ... THROTTLE [EXPIRE '1h'] [RATIO 1]    holds it back; a ratio of 1 pauses it
  ... UNTHROTTLE
  ... VDIFF, VDIFF STOP               vrproxy.vdiffs has the results
  ... WAIT UNTIL condition [TIMEOUT '10m']    a condition on vrproxy.progress
  ... EXCEPT SHARD 'customer/-80'     after any verb: leaves shards out

THROTTLE and VDIFF go through vtctld, for operators and outside transactions.
The keyspace can be left out where only one has a workflow of that name.
vrproxy.workflows lists them. help move tables creates some, and help switch
traffic has the cutover. Cancelling a workflow is for vtctldclient.",
        example: "\
WORKFLOW commerce.sales TAGS 'nightly,finance';
WORKFLOW commerce.sales SHOW;",
    },
    Written {
        name: "WORKFLOWS TAGGED",
        summary: "Does the same for every workflow that has a tag.",
        text: "\
  WORKFLOWS TAGGED 'tag' verb

It takes each verb of WORKFLOW, and means all streams of every workflow that has
the tag on any. A stop or a start is one change. THROTTLE and VDIFF answer with
a row for each workflow, and can be repeated if they fail for some.",
        example: "\
WORKFLOWS TAGGED 'pii' STATUS;
WORKFLOWS TAGGED 'pii' WAIT UNTIL percent = 100 TIMEOUT '1h';",
    },
    Written {
        name: "MOVE TABLES",
        summary: "Creates MoveTables that copy side by side.",
        text: "\
  MOVE TABLES a, b, c FROM keyspace TO keyspace AS name [PARALLEL 3]

For admins. It splits the tables by size over name_1, name_2 and so on, tags
them with the name, and starts them. EXPLAIN before it shows the checks and the
split. Repeating it completes a group that is half made.

Once they have copied, MERGE makes one workflow of them for the cutover.",
        example: "SELECT workflow, phase, percent, eta_seconds FROM vrproxy.progress;",
    },
    Written {
        name: "MERGE",
        summary: "Makes one workflow of a group, for one cutover.",
        text: "\
  WORKFLOWS TAGGED 'tag' MERGE INTO name

For admins. The members are MoveTables between the same two keyspaces, which
have copied and have no traffic switched. The name has to be new. Replication
pauses for a moment, and the application is not affected. If anything is in
doubt, the members are put back. The merged workflow needs a VDiff of its own.",
        example: "SELECT id, statement, status, step, detail FROM vrproxy.changes;",
    },
    Written {
        name: "SWITCH TRAFFIC",
        summary: "Checks a MoveTables or a Reshard, and cuts it over.",
        text: "\
  WORKFLOW keyspace.name SWITCH TRAFFIC [READS] [DESPITE check, ...]
  WORKFLOWS TAGGED 'tag' SWITCH TRAFFIC [READS] ONE BY ONE [DESPITE check, ...]

For admins. It makes every check of ready first, has Vitess raise the sequences,
and refuses writes for a few seconds. DESPITE waives vdiff, schema, sequence,
foreign key or way back. EXPLAIN before it lists the checks and the steps.

KILL does not end it. On a cutover that has died, whoever began it, the same
statement finishes it or rolls it back.",
        example: "SELECT workflow, traffic, ready, blockers FROM vrproxy.progress;",
    },
    Written {
        name: "REVERSE TRAFFIC",
        summary: "Takes a workflow's traffic back to its source.",
        text: "\
  WORKFLOW keyspace.name REVERSE TRAFFIC [READS]
  WORKFLOWS TAGGED 'tag' REVERSE TRAFFIC [READS]

For admins, and by the forward name. It needs no VDiff, only a reverse workflow
that runs and has caught up. If it fails, it can be repeated.",
        example: "SELECT workflow, phase, max_lag_seconds FROM vrproxy.progress;",
    },
    Written {
        name: "COMPLETE",
        summary: "Ends a switched workflow, and with it the way back.",
        text: "\
  WORKFLOW keyspace.name COMPLETE [DESPITE check, ...]
  WORKFLOWS TAGGED 'tag' COMPLETE [DESPITE check, ...]

For admins. All traffic has to be switched, neither workflow may have a problem,
and no other may still read the source. A MoveTables' old tables are renamed to
_<table>_old. A Reshard's old shards leave the topology, and keep their data.",
        example: "SELECT id, statement, status, step, detail FROM vrproxy.changes;",
    },
    Written {
        name: "VReplicationExec",
        summary: "Runs a SELECT or an UPDATE on one tablet's shard.",
        text: "\
  VReplicationExec 'tablet' 'statement'

The tablet is a shard's primary: vrproxy.shards lists them. The statement
follows the proxy's rules, and may name a stream by its id alone.",
        example: "VReplicationExec 'zone1-100' 'select id, workflow, state from _vt.vreplication';",
    },
    Written {
        name: "EXPLAIN",
        summary: "Shows what a statement would do, and changes nothing.",
        text: "\
  EXPLAIN UPDATE ...               each stream, with its old and new values
  EXPLAIN FORMAT=TREE UPDATE ...   the plan: which shard is asked what
  EXPLAIN SELECT ...               the same for a query

WORKFLOW, VReplicationExec and UNDO CHANGE can be explained too. For a cutover,
that lists each workflow's checks and steps.",
        example: "EXPLAIN UPDATE _vt.vreplication SET tags = 'pii' WHERE workflow = 'sales';",
    },
    Written {
        name: "UNDO CHANGE",
        summary: "Takes a change back, as a new change.",
        text: "\
  UNDO CHANGE id

vrproxy.changes has the ids. It is refused whole if a stream has been changed
again since.",
        example: "\
SELECT id, user, statement FROM vrproxy.changes ORDER BY id DESC LIMIT 5;
UNDO CHANGE 2;",
    },
    Written {
        name: "RETRY CHANGE",
        summary: "Finishes a pending change now.",
        text: "\
  RETRY CHANGE id

A change is pending after error 1180: it is in the journal, but not yet in
effect on every shard. The proxy keeps trying by itself. For operators.",
        example: "SELECT id, statement FROM vrproxy.changes WHERE status = 'pending';",
    },
    Written {
        name: "ABANDON CHANGE",
        summary: "Gives up a pending change.",
        text: "\
  ABANDON CHANGE id

Every stream stays as it is, which can leave a workflow split. For operators.",
        example: "SELECT * FROM vrproxy.change_streams WHERE status = 'pending';",
    },
    Written {
        name: "BEGIN",
        summary: "Makes one change of several UPDATEs.",
        text: "\
  BEGIN, START TRANSACTION, COMMIT, ROLLBACK, SAVEPOINT, SET autocommit = 0

Transactions are READ COMMITTED. Their writes stay in the proxy until COMMIT,
which fails with 1213 if someone has changed the same columns of those streams
meanwhile. SELECT ... FOR UPDATE adds its rows to that check, and locks nothing.",
        example: "\
BEGIN;
UPDATE _vt.vreplication SET tags = 'sales' WHERE workflow = 'sales';
UPDATE _vt.vreplication SET tags = 'pii' WHERE workflow = 'pii_customer';
COMMIT;",
    },
    Written {
        name: "LOCK TABLES",
        summary: "Is accepted for mysqldump's sake, and takes no lock.",
        text: "\
  LOCK TABLES table READ, ...
  UNLOCK TABLES

Vitess and other clients go on writing, and a warning says so. As in MySQL, this
connection cannot write until UNLOCK TABLES. A WRITE lock is refused.",
        example: "\
LOCK TABLES _vt.vreplication READ;
UNLOCK TABLES;",
    },
    Written {
        name: "USE",
        summary: "Narrows every table to a keyspace or a shard.",
        text: "  USE keyspace, USE `keyspace/shard`, and USE _vt for the whole cluster",
        example: "\
USE `customer/-80`;
USE _vt;",
    },
    Written {
        name: "SET",
        summary: "Sets a variable of this connection.",
        text: "\
  SET variable = value, ...    SHOW VARIABLES lists them
  SET @name = value, ...       a user variable, which goes wherever a ? does

  sql_safe_updates = 0         lifts the guard on an UPDATE; for operators
  vrproxy_partial_reads = 1    a SELECT leaves out shards that do not answer
  vrproxy_ignore_locks = 1     Vitess's locks protect nothing; for operators",
        example: "\
SET @w = 'sales';
SELECT stream_key, state FROM _vt.vreplication WHERE workflow = @w;",
    },
    Written {
        name: "SHOW",
        summary: "Describes the tables, the connection and its user.",
        text: "\
  SHOW DATABASES, TABLES, COLUMNS, INDEX, CREATE TABLE, TABLE STATUS; DESCRIBE
  SHOW WARNINGS, VARIABLES, STATUS, GRANTS, PROCESSLIST

information_schema describes the tables too.",
        example: "SHOW GRANTS;",
    },
    Written {
        name: "KILL",
        summary: "Ends a client's statement or connection.",
        text: "\
  KILL QUERY id
  KILL [CONNECTION] id

An operator of all keyspaces can kill any client, and others only their own.
Neither form stops a change that the journal has already.",
        example: "SHOW PROCESSLIST;",
    },
];

/// The proxy's own functions.
pub(super) const FUNCTIONS: &[Written] = &[
    Written {
        name: "has_tag",
        summary: "Whether a comma list has a tag.",
        text: "  has_tag(list, tag)\n\nSpaces around the list's items do not count. It can bound an UPDATE.",
        example: "SELECT workflow FROM vrproxy.workflows WHERE has_tag(tags, 'pii');",
    },
    Written {
        name: "tag_add",
        summary: "A comma list with more tags at its end.",
        text: "  tag_add(list, tags)\n\nA tag that the list has already is not added again.",
        example: "\
UPDATE _vt.vreplication SET tags = tag_add(tags, 'eu,urgent')
WHERE workflow = 'sales';",
    },
    Written {
        name: "tag_remove",
        summary: "A comma list without a tag.",
        text: "  tag_remove(list, tag)",
        example: "\
UPDATE _vt.vreplication SET tags = tag_remove(tags, 'urgent')
WHERE has_tag(tags, 'urgent');",
    },
    Written {
        name: "override_set",
        summary: "A stream's overrides, with one more setting.",
        text: "\
  override_set(overrides, 'key', value)

The key is one of the tablet's VReplication flags, with dashes or underscores.
A key or a value that could halt the stream is refused.",
        example: "\
UPDATE _vt.vreplication
SET overrides = override_set(overrides, 'vreplication-retry-delay', '10s')
WHERE workflow = 'sales';",
    },
    Written {
        name: "override_remove",
        summary: "A stream's overrides, without a setting.",
        text: "  override_remove(overrides, 'key')",
        example: "\
UPDATE _vt.vreplication
SET overrides = override_remove(overrides, 'vreplication-retry-delay')
WHERE workflow = 'sales';",
    },
];

/// What stands before the list of them.
pub(super) const BUILT_IN_FUNCTIONS: &str = "\
The functions of MySQL that a query may call.

Besides these, there are the spatial ones and those that describe the session,
such as DATABASE() and USER().
";

pub(super) fn summary_of(table: Table) -> &'static str {
    match table {
        Table::Streams => "Every stream of every shard.",
        Table::Log => "Vitess's log of each stream.",
        Table::CopyState => "How far each stream has copied its tables.",
        Table::Workflows => "Each workflow, summed up over its streams.",
        Table::Tags => "Each tag, with the workflows that have it.",
        Table::Progress => "How far each workflow is, and whether it is ready.",
        Table::Vdiffs => "The counts of each VDiff, table by table.",
        Table::Problems => "What is wrong with each workflow, and the way out.",
        Table::Shards => "Each shard's primary, and whether it answers.",
        Table::Locks => "The locks that Vitess's commands hold.",
        Table::Changes => "The history of changes made through the proxy.",
        Table::ChangeStreams => "The old and new values of those changes.",
        Table::Information(_) => "A table of MySQL's catalogue.",
    }
}
