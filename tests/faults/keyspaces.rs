//! A keyspace's user neither waits for another keyspace nor hears of it.
//!
//! The time limits here outlast the tests' patience, so a statement that waited would fail its test.

use crate::rig::*;
use crate::support::*;

/// The workflow `w` on `commerce/0` and on `customer/80-`, each behind a relay.
struct Namesakes {
    proxy: Proxy,
    commerce: Relay,
    customer: Relay,
    cluster: Cluster,
}

impl Namesakes {
    fn start(recovery_interval: &str) -> Self {
        let cluster = Cluster::builder().only(&[100, 400]).start();
        cluster.shards.iter().for_each(|shard| _ = shard.add_stream("w", ""));
        let (commerce, customer) = (cluster.shard(100).relay(), cluster.shard(400).relay());
        let proxy = (cluster.config().via(100, &commerce).via(400, &customer))
            .user("clerk", "operator", &["commerce"])
            .set("limits.recovery_interval", recovery_interval)
            .set("limits.shard_timeout", "1h")
            .set("limits.turn_timeout", "1h")
            .set("limits.statement_timeout", "1h")
            .start();
        Self { proxy, commerce, customer, cluster }
    }

    /// Tags `w` in these keyspaces, while the COMMIT is lost on these links. `customer` then freezes.
    fn leave_pending(&self, keyspaces: &str, links: &[&Relay]) {
        for link in links {
            link.intercept(
                |_, _, it| if Step::Commit.is_in(it) { Verdict::Cut } else { Verdict::Pass },
            );
        }
        self.proxy.client().refused(1180, &format!("{TAG} and keyspace in ({keyspaces})"));
        self.commerce.heal();
        self.customer.hang();
    }

    fn tags(&self) -> Vec<String> {
        self.cluster.column("w", "tags")
    }
}

fn add_tag(tag: &str) -> String {
    format!("update vreplication set tags = tag_add(tags, '{tag}') where workflow = 'w'")
}

#[test]
fn a_change_pending_on_a_frozen_shard_holds_up_no_other_keyspace() {
    for (keyspaces, tags) in [("'customer'", "b,c"), ("'commerce', 'customer'", "new,b,c")] {
        let scene = Namesakes::start("100ms");
        scene.leave_pending(keyspaces, &[&scene.customer]);
        let journal = rusqlite::Connection::open(scene.proxy.home().join("vrproxy.db")).unwrap();
        journal.busy_timeout(PATIENCE).unwrap();
        eventually("recovery holds a lock", || {
            journal
                .query_row("select count(*) > 0 from vrproxy_turns", [], |row| row.get(0))
                .unwrap()
        });

        let mut clerk = scene.proxy.client_as("clerk");
        assert_eq!(clerk.execute(&add_tag("a")).affected, 1);
        assert_eq!(clerk.execute("undo change 2").affected, 1);
        clerk.execute(&format!("begin; {}; commit", add_tag("b")));
        scene.proxy.client().execute(&(add_tag("c") + " and keyspace = 'commerce'"));
        assert_eq!(scene.tags(), [tags, ""]);
    }
}

#[test]
fn a_write_finishes_only_its_own_keyspaces_part_of_a_pending_change() {
    let scene = Namesakes::start("0s");
    scene.leave_pending("'commerce', 'customer'", &[&scene.commerce, &scene.customer]);
    let (mut clerk, attempts) = (scene.proxy.client_as("clerk"), scene.customer.connections());

    scene.commerce.cut();
    let refusal = clerk.refused(1205, &add_tag("a"));
    refusal.mentions("commerce/0");
    assert!(
        !["customer", "80-", "400"].iter().any(|it| refusal.message.contains(it)),
        "{refusal:?}"
    );

    scene.commerce.heal();
    clerk.execute(&add_tag("a"));
    assert_eq!(scene.tags(), ["new,a", ""]);
    assert_eq!(scene.customer.connections(), attempts);
    clerk.refused(1032, "retry change 1");

    scene.customer.heal();
    assert_eq!(scene.proxy.client().execute("retry change 1").affected, 1);
    assert_eq!(scene.tags(), ["new,a", "new"]);
}
