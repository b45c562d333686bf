//! An operator's stop, alone and beside what goes on in an emergency.

use std::thread::{sleep, spawn};
use std::time::Duration;

use crate::proxy::Proxy;
use crate::relay::Network;
use crate::report::{Report, figure};
use crate::support::{Client, Cluster, Moment, ProxyConfig, eventually};
use crate::timing::{Samples, timed};

/// Longer than a shard's time limit and the monitor's interval, so that the stops meet every phase.
const SPAN: Duration = Duration::from_secs(12);
const PAUSE: Duration = Duration::from_millis(50);

/// `commerce/0`, `customer/-80` and `customer/80-`, each on a server of its own.
const SHARDS: [u32; 3] = [100, 300, 400];
const SICK: u32 = 400;

pub fn measure(report: &mut Report) {
    let cluster = Cluster::builder().moment(Moment::Empty).only(&SHARDS);
    let cluster = SHARDS.into_iter().fold(cluster, |it, uid| it.private(uid)).start();
    let situations: [(_, fn(&Cluster) -> _); _] = [
        ("200 dashboards, with 250 ms to each shard", dashboards),
        ("6 taggers that need a frozen shard", frozen_shard),
        ("80 taggers under a global read lock", global_read_lock),
        ("a tagger's slow expression", slow_expression),
        ("20 workflows a second that join the group", growing_group),
    ];
    for (name, situation) in situations {
        eprintln!("A stop beside {name}");
        for shard in &cluster.shards {
            shard.admin().execute("delete from vreplication");
            shard.add_stream("w", "tags = 'g'");
        }
        let [alone, beside] = situation(&cluster).map(|stops| stops.percentile(99));
        let ratio = figure(beside / alone);
        report.figure(
            &format!("p99 of a stop beside {name}"),
            format!("{} ms, {ratio} × its {} ms alone", figure(beside), figure(alone)),
        );
    }
}

fn dashboards(cluster: &Cluster) -> [Samples; 2] {
    const CLIENTS: u32 = 200;
    const INTERVAL: Duration = Duration::from_secs(5);
    let mut network = Network::new(Duration::from_millis(250));
    let config = cluster.shards.iter().fold(cluster.config(), |config, shard| {
        let relay = network.relay(shard.server.address());
        config.set_shard(shard.tablet.uid, "mysql", relay.to_string())
    });
    let mut stop = Stop::new(cluster, &config, "keyspace = 'customer'", &[300, 400]);
    stop.alone_and_beside(|proxy| {
        for _ in 0..CLIENTS {
            repeat(proxy.client_as("reader"), "select * from vrproxy.workflows".into(), INTERVAL);
            sleep(INTERVAL / CLIENTS);
        }
    })
}

fn frozen_shard(cluster: &Cluster) -> [Samples; 2] {
    let scope = "keyspace = 'customer' and shard <> '80-'";
    let times = Stop::new(cluster, &cluster.config(), scope, &[300]).alone_and_beside(|proxy| {
        cluster.shard(SICK).server.freeze();
        (0..6).for_each(|_| start_tagger(proxy, "w", "tag_add(tags, 't')"));
    });
    cluster.shard(SICK).server.thaw();
    times
}

fn global_read_lock(cluster: &Cluster) -> [Samples; 2] {
    let workflows = Vec::from_iter((0..80).map(|n| format!("t{n}")));
    workflows.iter().for_each(|workflow| _ = cluster.shard(SICK).add_stream(workflow, ""));
    let mut backup = cluster.shard(SICK).admin();
    let mut stop = Stop::new(cluster, &cluster.config(), "keyspace = 'commerce'", &[100]);
    let times = stop.alone_and_beside(|proxy| {
        backup.execute("flush tables with read lock");
        workflows.iter().for_each(|workflow| start_tagger(proxy, workflow, "'t'"));
    });
    drop(stop);
    backup.execute("unlock tables");
    times
}

fn slow_expression(cluster: &Cluster) -> [Samples; 2] {
    // Hours of work for MySQL, on eight rows.
    (0..5).for_each(|n| _ = cluster.shard(100).add_stream(&format!("t{n}"), ""));
    let each =
        |pattern: &str| Vec::from_iter((0..12).map(|n| pattern.replace('#', &n.to_string())));
    let (tables, ids) = (each("vreplication v#").join(", "), each("v#.id").join(", "));
    let endless = format!("(select count(*) from {tables} where crc32(concat({ids})) = 7)");

    let mut stop = Stop::new(cluster, &cluster.config(), "keyspace = 'customer'", &[300, 400]);
    let times = stop.alone_and_beside(|proxy| {
        start_tagger(proxy, "w", &endless);
        eventually("the expression is being evaluated", || {
            cluster.running_statements().iter().any(|it| it.contains("crc32"))
        });
    });
    drop(stop);
    // A server would go on with the query of a proxy that was killed.
    cluster.shards.iter().for_each(|shard| shard.server.restart());
    times
}

fn growing_group(cluster: &Cluster) -> [Samples; 2] {
    const INTERVAL: Duration = Duration::from_millis(50);
    let mut stop = Stop::new(cluster, &cluster.config(), "keyspace = 'customer'", &[300, 400]);
    stop.statement = stop.statement.replace("workflow = 'w'", "has_tag(tags, 'g')");
    let join = "insert into vreplication (workflow, source, pos, max_tps, max_replication_lag, \
            time_updated, transaction_timestamp, state, db_name, tags, options) \
        select concat('late', @n := ifnull(@n, 0) + 1), source, pos, 0, 0, time_updated, 0, \
            'Running', db_name, tags, options \
        from vreplication where workflow = 'w'";
    stop.alone_and_beside(|_| {
        let mut scripts = [300, 400].map(|uid| cluster.shard(uid).admin());
        scripts.iter_mut().for_each(|script| _ = script.execute(join));
        spawn(move || {
            while scripts.iter_mut().all(|script| script.run(join).is_ok()) {
                sleep(INTERVAL);
            }
        });
    })
}

/// Stops the workflow `w`, through a proxy of its own.
struct Stop {
    proxy: Proxy,
    statement: String,
    /// The shards that the stop must reach.
    admins: Vec<Client>,
}

impl Stop {
    fn new(cluster: &Cluster, config: &ProxyConfig, scope: &str, shards: &[u32]) -> Self {
        Self {
            proxy: Proxy::start(config),
            statement: format!(
                "update vreplication set state = 'Stopped' where workflow = 'w' and {scope}"
            ),
            admins: shards.iter().map(|uid| cluster.shard(*uid).admin()).collect(),
        }
    }

    fn alone_and_beside(&mut self, begin_trouble: impl FnOnce(&Proxy)) -> [Samples; 2] {
        self.once();
        let alone = self.for_a_span("alone");
        begin_trouble(&self.proxy);
        [alone, self.for_a_span("beside")]
    }

    fn for_a_span(&mut self, name: &'static str) -> Samples {
        let (mut times, mut spent) = (Vec::new(), Duration::ZERO);
        while spent < SPAN {
            let (time, with_pause) = timed(|| self.once());
            times.push(time);
            spent += with_pause;
        }
        Samples::new(name, times)
    }

    fn once(&mut self) -> Duration {
        for admin in &mut self.admins {
            admin.execute("update vreplication set state = 'Running' where workflow = 'w'");
        }
        sleep(PAUSE);
        let (_, time) = timed(|| self.proxy.run(&self.statement));
        for admin in &mut self.admins {
            assert_eq!(
                admin.value("select state from vreplication where workflow = 'w'"),
                "Stopped"
            );
        }
        time
    }
}

fn start_tagger(proxy: &Proxy, workflow: &str, tags: &str) {
    let statement = format!(
        "update vreplication set tags = {tags} where workflow = '{workflow}' and keyspace = 'customer'"
    );
    repeat(proxy.client_as("tagger"), statement, Duration::from_millis(100));
}

/// Sends a statement again and again, whatever the answer, for as long as the proxy lives.
fn repeat(mut client: Client, statement: String, pause: Duration) {
    spawn(move || {
        while !client.run(&statement).is_err_and(|failure| failure.code == 0) {
            sleep(pause);
        }
    });
}
