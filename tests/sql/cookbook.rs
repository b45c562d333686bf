//! Runs each statement of `docs/cookbook.md`, as the page has it.

use crate::stage::*;
use crate::support::*;

#[test]
fn every_recipe_does_what_its_heading_says() {
    let page = std::fs::read_to_string(root().join("docs/cookbook.md")).unwrap();
    let mut statements = page.split("```sql").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let mut headings = page.lines().filter_map(|line| line.strip_prefix("## "));
    let mut recipe = |heading: &str| {
        assert_eq!(headings.next(), Some(heading));
        statements.next().unwrap()
    };

    let cluster = Cluster::start();
    let relay = cluster.shard(400).relay();
    let mut s = Stage::with(cluster, |config| config.via(400, &relay));
    let healthy = "time_updated = unix_timestamp() + 1000, transaction_timestamp = time_updated";
    s.directly(100, &format!("update vreplication set {healthy}"));
    s.directly(100, "update vreplication set message = 'error: no source tablet' where id = 3");
    s.directly(
        100,
        "update vreplication set transaction_timestamp = unix_timestamp() - 60 where id in (6, 8)",
    );
    let troubled = s.db.column(recipe("What is failing or lagging in a group"));
    assert_eq!(troubled, ["commerce/0/3", "commerce/0/6"]);

    s.directly(300, "update vreplication set tags = 'nightly' where id = 3");
    let split = s.db.lines(recipe("Which workflows have streams that disagree"));
    assert_eq!(split, ["customer|move_events|Copying|nightly"]);

    assert_eq!(
        s.db.lines(recipe("Which tables are still copying")),
        ["customer|move_events|event|2"]
    );

    s.directly(400, "update vreplication set tags = 'nightly' where id = 3");
    relay.cut();
    s.db.execute(recipe("Stop a group on all but one dead shard"));
    assert_warned(&mut s.db, "customer/80-");
    s.changed_each(&[PII, SALES, &EVENTS[..1]].concat(), &["state=Stopped"]);
    relay.heal();

    s.db.execute(recipe("Start one shard at a time"));
    assert_warned(&mut s.db, "1 of 2");
    s.changed(&["customer/-80/2 state=Running"]);

    s.proxy.client_as("tagger").execute(recipe("Rename a tag everywhere"));
    s.changed(&[
        "commerce/0/3 tags=pii,daily",
        "commerce/0/4 tags=pii,daily",
        "commerce/0/5 tags=reporting,daily",
        "commerce/0/6 tags=reporting,daily",
        "customer/-80/3 tags=daily",
        "customer/80-/3 tags=daily",
    ]);

    s.db.execute(recipe("Give a reverse workflow its forward workflow's tags"));
    s.changed_each(REVERSE, &["tags=reshard"]);

    let history = s.db.rows(recipe("Who changed this"));
    assert_eq!(history[0][2..], ["tagger", "tags", "nightly, reporting", "reporting,daily"]);
    assert_eq!(history[1][2..], ["operator", "state", "Running", "Stopped"]);

    s.db.execute(&recipe("Undo it").replace('2', &history[0][0]));
    assert_eq!(s.cluster.column("sales", "tags"), ["nightly, reporting"; 2]);
    assert_eq!(s.cluster.column("move_events", "tags"), ["nightly"; 2]);

    assert_eq!((headings.next(), statements.next()), (None, None), "a recipe has no test");
}
