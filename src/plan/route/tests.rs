use super::*;
use crate::plan::golden::{list, with_query};
use crate::statement::Condition;

fn restriction(condition: &str) -> Restriction {
    with_query(&format!("select 1 from vreplication where {condition}"), |query| {
        Restriction::of(&query.selects[0].condition, &|column| match column.name.as_str() {
            "keyspace" => Some(Dimension::Keyspace),
            "shard" => Some(Dimension::Shard),
            "tablet" => Some(Dimension::Tablet),
            "stream_key" => Some(Dimension::Key),
            "workflow" => Some(Dimension::Workflow),
            "id" => Some(Dimension::Id),
            _ => None,
        })
    })
}

/// The most steps that judging one shard can take, where a lookup in a set or a map is one.
fn steps(restriction: &Restriction) -> usize {
    match restriction {
        Restriction::All(parts) | Restriction::Any(parts) => parts.iter().map(steps).sum(),
        _ => 1,
    }
}

/// Shard `s#` of keyspace `k%`, for each of 1,024 numbers.
fn route(restriction: &Restriction) -> Route {
    let shard = |n: u32| ShardSpec::sample(&format!("k{}", n % 4), &format!("s{n}"), n);
    Route::new(restriction, &Place::default(), (0..1024).map(shard).collect::<Vec<_>>().iter())
}

#[test]
fn judging_a_shard_takes_no_longer_as_a_list_grows() {
    let rows = |row| list(1000, ", ", row);
    for (condition, asked, left_out) in [
        (format!("(keyspace, workflow) in ({})", rows("('k1', 'w#')")), 256, 0),
        (format!("(keyspace, shard, id) in ({})", rows("('k%', 's#', #)")), 1000, 0),
        (format!("(tablet, id) in ({})", rows("('zone1-#', 1)")), 1000, 0),
        (format!("(stream_key, workflow) in ({})", rows("('k%/s#/1', 'w')")), 1000, 0),
        (format!("(keyspace, shard) not in ({})", rows("('k%', 's#')")), 24, 1000),
        (format!("(keyspace, workflow) not in ({})", rows("('k%', 'w#')")), 1024, 0),
        (list(1000, " or ", "workflow = 'w#'"), 1024, 0),
        (list(1000, " or ", "shard = 's#'"), 1000, 0),
        (list(1000, " or ", "stream_key = 'k%/s#/1'"), 1000, 0),
        (list(1000, " or ", "(keyspace = 'k0' and shard = 's#')"), 250, 0),
        (list(1000, " and ", "shard <> 's#'"), 24, 1000),
    ] {
        let restriction = restriction(&condition);
        assert!(steps(&restriction) <= 1, "{condition:.80}");
        let route = route(&restriction);
        assert_eq!((route.reads.len(), route.left_out.len()), (asked, left_out), "{condition:.80}");
    }
}

#[test]
fn a_list_of_rows_gives_each_shard_its_own_filter_unless_that_is_too_long() {
    let many = list(Filter::LONGEST_LIST + 1, ", ", "('k2', 'w#')");
    let condition = format!("(keyspace, workflow) in (('k1', 'a'), ('k1', 'b'), {many})");
    let route = route(&restriction(&condition));
    let workflows = |at: usize| route.reads[at].filter.workflows.clone();
    assert_eq!(workflows(0), Some(["a".into(), "b".into()].into()));
    assert_eq!(workflows(1), None);
    assert_eq!(route.keyspaces, ["k1".into(), "k2".into()].into());
    assert_eq!(route.only_keyspace, None);
}

#[test]
fn a_list_of_rows_in_one_keyspace_keeps_to_it() {
    for condition in [
        "(keyspace, workflow) in (('k1', 'a'), ('k1', 'b'))",
        "(stream_key, workflow) in (('k1/s1/1', 'a'), ('k1/s5/1', 'b'))",
    ] {
        assert_eq!(restriction(condition).only_keyspace(), Some("k1"), "{condition}");
    }
}

#[test]
fn a_join_that_is_too_wide_for_mysql_is_not_pruned_table_by_table() {
    for (tables, is_pruned) in [(61, true), (62, false)] {
        let sql = format!(
            "select 1 from {} where t0.shard = 's1'",
            list(tables, ", ", "vreplication t#")
        );
        let condition = with_query(&sql, |query| query.selects[0].condition.clone());
        assert_eq!(condition != Condition::Other, is_pruned);
    }
}
