//! Tagging, listing and stopping a running workflow on real Vitess: through the proxy, with Vitess's
//! programs, and with those programs' calls on a warm connection.

use std::process::Command;
use std::time::Duration;

use crate::harness::{self, Flow, Vitess};
use crate::proxy::Proxy;
use crate::reads::query;
use crate::report::{Report, Table, figure};
use crate::shards::{Size, WORKFLOW, set_sync};
use crate::support::{eventually, tools};
use crate::timing::{MIN_ROUNDS, Samples, Side, compare, compare_in_rounds, timed};
use crate::vtctld::{State, Tablet, Vtctld};
use crate::writes::{new_tag, tag_statement};
use crate::{Options, Part};

const TARGETS: &[u32] = &[300, 400];
const FLOW: Flow = Flow {
    keyspace: "customer",
    workflow: "move",
    source: harness::Table { name: "vt_commerce.product", tablets: &[100] },
    target: harness::Table { name: "vt_customer.product", tablets: TARGETS },
};

pub fn measure(options: &Options, report: &mut Report) {
    let wanted = [Part::VitessTag, Part::VitessList, Part::VitessStop].map(|it| options.wants(it));
    if wanted == [false; 3] && !options.wants(Part::VitessGroup) {
        return;
    }
    let mut tag = Table::of_times("Tag a workflow, on Vitess", "shards × streams");
    let mut list = Table::of_times("List streams, on Vitess", "shards × streams");
    let mut stop = Table::of_times("Stop a workflow, on Vitess", "shards × streams");
    let mut cluster = Cluster::start(!options.no_sync);
    for &streams in options.streams.iter().filter(|_| wanted.contains(&true)) {
        cluster.resize(streams);
        let (size, time) = (cluster.size, options.time * 2);
        if wanted[0] {
            let [own, listed, warm, program] = cluster.tag(time);
            tag.compare(size, [&own, &program, &warm, &listed]);
        }
        if wanted[1] {
            let [own, warm, program] = cluster.list(time);
            list.compare(size, [&own, &warm, &program]);
        }
        if wanted[2] {
            let [own, warm, program] = cluster.stop(time);
            stop.compare(size, [&own, &warm, &program]);
        }
    }
    report.add(vec![tag, list, stop]);
    if options.wants(Part::VitessGroup) {
        cluster.resize(100);
        let [own, bare] = cluster.stop_group(options.time * 2);
        report.figure(
            "Stop a group of 100 running workflows, on Vitess",
            format!("{} × one bare call to each tablet", figure(own.median() / bare.median())),
        );
    }
}

/// An idle source shard, and two target shards with one workflow.
struct Cluster {
    vitess: Vitess,
    address: String,
    vtctld: Vtctld,
    size: Size,
}

impl Cluster {
    fn start(sync: bool) -> Self {
        eprintln!("Starting Vitess");
        let mut vitess = Vitess::start();
        vitess.add_shards(&[(100, "commerce/0"), (300, "customer/-80"), (400, "customer/80-")]);
        vitess.create_tables("commerce", &["product"]);
        vitess.create_tables("customer", &["product"]);
        vitess.shard_keyspace("customer", &["product"]);
        FLOW.materialize(&vitess);
        vitess.tablets().for_each(|tablet| set_sync(&mut tablet.admin(), sync));
        let address = vitess.config().0["vitess"]["vtctld"].as_str().unwrap().to_owned();
        let vtctld = Vtctld::connect(&address);
        let cluster = Self { vitess, address, vtctld, size: Size { shards: 2, streams: 1 } };
        eventually("the copy ends", || cluster.all("state = 'Running' and pos <> ''"));
        cluster
    }

    /// Copies each shard's first stream. The source is idle, so the copies never collide.
    fn resize(&mut self, streams: u32) {
        const COLUMNS: &str = "workflow, source, pos, max_tps, max_replication_lag, cell, \
            tablet_types, time_updated, transaction_timestamp, state, message, db_name, \
            workflow_type, options";
        self.size.streams = streams;
        eprintln!("{} streams", self.size);
        self.set_state(State::Stopped);
        let copy = format!(
            "; insert into _vt.vreplication ({COLUMNS}) \
             select {COLUMNS} from _vt.vreplication where id = 1"
        );
        let copies = copy.repeat(streams as usize - 1);
        self.on_targets(&format!("delete from _vt.vreplication where id > 1{copies}"));
        self.restart();
    }

    fn restart(&self) {
        self.set_state(State::Running);
        self.wait_until_running();
    }

    /// Waits until each stream has heard from its source, so that no side pays for another's restarts.
    fn wait_until_running(&self) {
        self.on_targets("update _vt.vreplication set time_updated = 0");
        eventually("every stream runs", || self.all("state = 'Running' and time_updated > 0"));
    }

    fn tag(&self, time: Duration) -> [Samples; 4] {
        let (mut proxy, mut listed) = (self.proxy(), Proxy::start(&self.vitess.listing(TARGETS)));
        let checked = |write: &mut dyn FnMut(&str)| {
            let tag = new_tag();
            let ((), time) = timed(|| write(&tag));
            assert!(self.all(&format!("tags = '{tag}'")), "not every stream is tagged");
            // Vitess restarts the streams that it tags.
            self.wait_until_running();
            time
        };
        let mut by_proxy = |tag: &str| drop(proxy.run(&tag_statement(tag)));
        let mut by_listed = |tag: &str| drop(listed.run(&tag_statement(tag)));
        let mut by_call =
            |tag: &str| self.vtctld.execute(&["Workflow", "customer.move", "tags", tag]);
        let mut by_program = |tag: &str| {
            drop(self.program("vtctlclient", &["Workflow", "customer.move", "tags", tag]))
        };
        let sides = [
            Side::new("vrproxy", || checked(&mut by_proxy)),
            Side::new("vrproxy, listed shards", || checked(&mut by_listed)),
            Side::new("warm ExecuteVtctlCommand", || checked(&mut by_call)),
            Side::new("vtctlclient", || checked(&mut by_program)),
        ];
        compare_in_rounds(sides, time, self.rounds())
    }

    fn list(&self, time: Duration) -> [Samples; 3] {
        let (mut proxy, query) = (self.proxy(), query("*"));
        let checked = |(streams, time)| {
            assert_eq!(streams, self.size.total());
            time
        };
        let by_program = || {
            let arguments = ["GetWorkflows", "--show-all", "--include-logs=false", "customer"];
            let (json, time) = timed(|| self.program("vtctldclient", &arguments));
            (json.matches("\"binlog_source\"").count(), time)
        };
        let sides = [
            Side::new("vrproxy", || checked(timed(|| proxy.run(&query).count()))),
            Side::new("warm GetWorkflows", || checked(timed(|| self.vtctld.list("customer")))),
            Side::new("vtctldclient", || checked(by_program())),
        ];
        compare(sides, time)
    }

    fn stop(&self, time: Duration) -> [Samples; 3] {
        let mut proxy = self.proxy();
        let update = format!("update _vt.vreplication set state = 'Stopped' where {WORKFLOW}");
        let checked = |stop: &mut dyn FnMut()| {
            let loads = FLOW.loads(&self.vitess);
            let ((), time) = timed(stop);
            assert!(self.all("state = 'Stopped'"), "not every stream is stopped");
            let reloaded = || FLOW.loads(&self.vitess) >= loads + self.size.total();
            eventually("the tablets log that they have reloaded every stream", reloaded);
            self.restart();
            time
        };
        let arguments = ["Workflow", "--keyspace=customer", "stop", "--workflow=move"];
        let mut by_program = || drop(self.program("vtctldclient", &arguments));
        let sides = [
            Side::new("vrproxy", || checked(&mut || drop(proxy.run(&update)))),
            Side::new("warm WorkflowUpdate", || checked(&mut || self.set_state(State::Stopped))),
            Side::new("vtctldclient", || checked(&mut by_program)).slow(),
        ];
        compare_in_rounds(sides, time, self.rounds())
    }

    /// Makes each stream of a shard a workflow of its own, and stops them all by their tag.
    fn stop_group(&self, time: Duration) -> [Samples; 2] {
        self.on_targets("update _vt.vreplication set workflow = concat('move', id), tags = 'g'");
        let tablets = || TARGETS.iter().map(|uid| self.vitess.tablet(*uid));
        let warm = Vec::from_iter(tablets().map(|it| Tablet::connect(&it.grpc().to_string())));
        let bare_call = |state: &str| {
            let update = &format!(
                "update /*vt+ ALLOW_UNSAFE_VREPLICATION_WRITE */ _vt.vreplication \
                 set state = '{state}' where tags = 'g'"
            );
            std::thread::scope(|scope| {
                warm.iter().for_each(|it| _ = scope.spawn(|| it.exec(update)))
            });
        };
        let loads = || tablets().map(|it| it.logged("creating controller").len()).sum::<usize>();
        let checked = |stop: &mut dyn FnMut()| {
            bare_call("Running");
            self.wait_until_running();
            let before = loads();
            let ((), time) = timed(stop);
            assert!(self.all("state = 'Stopped'"), "not every stream is stopped");
            eventually("the tablets log every reload", || loads() >= before + self.size.total());
            time
        };
        let mut proxy = self.proxy();
        let update = "update _vt.vreplication set state = 'Stopped' where has_tag(tags, 'g')";
        let sides = [
            Side::new("vrproxy", || checked(&mut || drop(proxy.run(update)))),
            Side::new("bare call", || checked(&mut || bare_call("Stopped"))),
        ];
        compare(sides, time)
    }

    /// The rounds for work that restarts the streams. Restarting many takes seconds.
    fn rounds(&self) -> usize {
        if self.size.streams > 16 { 5 } else { MIN_ROUNDS }
    }

    /// A proxy that finds the shards through vtctld.
    fn proxy(&self) -> Proxy {
        Proxy::start(&self.vitess.config())
    }

    fn program(&self, name: &str, arguments: &[&str]) -> String {
        let mut command = Command::new(tools().join("vitess/bin").join(name));
        let output = command.args(["--server", &self.address]).args(arguments).output().unwrap();
        assert!(output.status.success(), "{name}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn set_state(&self, state: State) {
        self.vtctld.set_state(FLOW.keyspace, FLOW.workflow, state);
    }

    fn on_targets(&self, sql: &str) {
        TARGETS.iter().for_each(|uid| drop(self.vitess.tablet(*uid).admin().execute(sql)));
    }

    /// Whether every stream meets `condition`, read directly.
    fn all(&self, condition: &str) -> bool {
        let query = format!("select id from _vt.vreplication where {condition}");
        let found = TARGETS.iter().map(|uid| self.vitess.tablet(*uid).admin().rows(&query).len());
        found.sum::<usize>() == self.size.total()
    }
}
