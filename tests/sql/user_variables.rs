//! `SET @name`, and `@name` wherever a parameter can stand.

use crate::oracle::{Oracle, awkward_cluster};
use crate::stage::*;
use crate::support::*;

#[test]
fn variables_hold_and_give_what_they_do_in_mysql() {
    let cluster = awkward_cluster();
    let proxy = cluster.proxy();
    let mut db = proxy.client();
    let mut oracle = Oracle::of(&cluster, &mut db);
    let steps = [
        "set @w = 'sales'",
        "select stream_key from vreplication where workflow = @w order by 1",
        "select @W, @`w`, @'w', @\"w\", @w 'alias', concat(@w, '!'), @never, @never is null",
        r"set @q := 'it''s \\ é🙂 @w', @`a b` = -7, @a.b$ = 18446744073709551615, @É = true",
        "select @q, length(@q), @'A B', @a.b$, @é, @`a b` - 1, 1 -@`a b`",
        "select count(*) from vreplication where message = @q or rows_copied = @`a b`",
        "set @n = 1, @before = @n, @w = 'x', @old = @w",
        "select @n, @before, @w, @old",
        "select stream_key from vreplication order by @n, stream_key desc limit 3",
        "select ntile(@n) over (order by stream_key) from vreplication limit 2",
        "set @d = 1.50, @f = 1e-1, @whole = cast(3 as decimal), @b = x'41', @raw = x'ff00'",
        "select @d, @d + 0.1 + 0.2 = 1.8, @whole, @f + 0.2, @b = 'a', hex(@b), hex(@raw)",
        "set @t = timestamp '2026-01-02 03:04:05.6', @j = json_object('a', 1), @z = null",
        "select @t, @t + interval 1 day, @j, json_extract(@j, '$.a'), @z",
        "set @key = (select max(stream_key) from vreplication where workflow = 'sales')",
        "set @none = (select id from vreplication where workflow = 'none')",
        "select id, @none from vreplication where stream_key = @key",
        "set @mode = @@sql_mode, sql_mode = '', @i = -1",
        "set sql_mode = @mode",
        "select @@sql_mode, @i",
        "set @n = 2, @many = (select id from vreplication)",
        "set @n = 2, sql_mode = 'nonsense'",
        "select @n",
        "set @n = nothing",
        "set @n = 1 from vreplication",
        "set @n = 1 alias",
        "set @n = select 1",
        "set @n =",
        "set session @n = 1",
        "set @`` = 1",
        &format!("set @{} = 1", "n".repeat(65)),
    ];
    for prepared in [false, true] {
        for sql in steps {
            let [ours, mysql] = [&mut db, &mut oracle.db].map(|db| {
                let answer = if prepared { db.prepared(sql, ()) } else { db.run(sql) };
                answer.map(|it| (it.names(), it.lines())).map_err(|failure| failure.code)
            });
            assert_eq!(ours, mysql, "{sql}");
        }
    }
}

#[test]
fn a_variable_meets_the_guard_and_the_history_has_its_value() {
    let mut s = Stage::new();
    s.db.execute(r"set @w = 'sales', @tags = 'it''s', @empty = '', @sly = 'x'' or ''1', @n = 2");
    s.refuses([
        (1175, "update vreplication set tags = 'a' where workflow = @typo"),
        (1175, "update vreplication set tags = 'a' where workflow = @empty"),
        (1175, "update vreplication set tags = 'a' where workflow = @n"),
        (1032, "update vreplication set tags = 'a' where workflow = @sly"),
        (1048, "update vreplication set tags = @typo where workflow = @w"),
        (1210, "update vreplication set tags = 'a' where workflow = @w limit @w"),
        (1235, "update vreplication set tags = (@w := 'a') where workflow = @w"),
        (1235, "VReplicationExec zone1-100 'select @w'"),
    ]);
    s.db.execute("update vreplication set tags = @tags where workflow = @w limit @n");
    s.changed_each(SALES, &["tags=it's"]);
    assert_eq!(
        s.db.value("select statement from vrproxy.changes"),
        "update vreplication set tags = 'it''s' where workflow = 'sales' limit 2"
    );
}

#[test]
fn variables_are_one_connections_and_end_with_it() {
    let mut s = Stage::new();
    s.db.execute("begin; set @w = 'sales'; rollback");
    assert_eq!(s.db.value("select upper(@w) from vreplication limit 1"), "SALES");
    assert_eq!(s.proxy.client().value("select upper(@w) from vreplication limit 1"), "NULL");
    assert!(block_on(s.db.conn().reset()).unwrap());
    assert_eq!(s.db.value("select @w"), "NULL");
}

#[test]
fn variables_have_bounds() {
    let mut s = Stage::new();
    let half = "x".repeat(1 << 19);
    s.db.execute(&format!("set @a = '{half}'"));
    s.db.execute("set @b = @a, @a = @a");
    s.db.refused(1104, "set @b = null, @c = @a, @d = 'x'").mentions("@d");
    assert_eq!(s.db.lines("select length(@b), @c"), ["524288|NULL"]);
    s.db.refused(1153, &format!("select {}", ["@a"; 10_000].join(", "))).mentions("variables");

    let many: Vec<_> = (0..1022).map(|n| format!("@v{n} = {n}")).collect();
    s.db.execute(&format!("set {}", many.join(", ")));
    s.db.refused(1104, "set @more = 1").mentions("1024");
    s.db.execute("set @a = null, @more = 1, @v0 = 'again'");
}

#[test]
fn variables_count_against_the_proxys_memory_and_leave_room_for_a_stop() {
    let mut s = Stage::with(Cluster::start(), |it| it.set("limits.memory_bytes", 16 << 20));
    let value = "x".repeat(1 << 16);
    let mut holders = Vec::new();
    let refusal = 'filling: loop {
        assert!(holders.len() < 16, "the variables are not counted");
        holders.push(s.proxy.client());
        for n in 0..15 {
            if let Err(failure) = holders.last_mut().unwrap().run(&format!("set @v{n} = '{value}'"))
            {
                break 'filling failure;
            }
        }
    };
    assert_eq!(refusal.code, 1041);
    s.db.execute("workflow commerce.sales stop");
    s.changed_each(SALES, &["state=Stopped"]);
    drop(holders);
    eventually("the memory is given back", || s.db.run(&format!("set @v = '{value}'")).is_ok());
}
