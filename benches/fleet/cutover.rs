//! How long an application goes without writes in a switch, as it sees that through vtgate.

use std::time::Instant;

use crate::harness::Store;
use crate::report::{Report, figure};
use crate::timing::Samples;

const ROUNDS: usize = 9;

/// The proxy and `vtctldclient` take turns to switch one MoveTables.
pub fn pause(report: &mut Report) {
    eprintln!("Starting Vitess, with a vtgate");
    let (vitess, gate) = Store::cluster_for_moves(&["shop"]);
    let store = Store::moving("shop", &vitess, &gate);
    let proxy = vitess.config().user("admin", "admin", &[]).start();
    let mut db = proxy.client_as("admin");
    let (mut own, mut theirs) = (Vec::new(), Vec::new());
    for round in 0..2 * ROUNDS {
        // Neither may find the streams still starting.
        db.execute(&store.statement("wait until blockers not like '%lagging%'"));
        let (began, by_proxy) = (Instant::now(), round % 2 == 0);
        match by_proxy {
            true => _ = db.execute(&store.statement("switch traffic despite vdiff")),
            false => _ = vitess.run(&store.command("switchtraffic --initialize-target-sequences")),
        }
        store.application.assert_writes();
        if by_proxy { &mut own } else { &mut theirs }.push(store.application.longest_pause(began));
        store.assert_sound(&vitess, "all");
        db.execute(&store.statement("reverse traffic"));
        store.assert_sound(&vitess, "none");
    }
    let seconds = |times: &[std::time::Duration]| {
        Vec::from_iter(times.iter().map(|it| format!("{it:.2?}"))).join(" ")
    };
    eprintln!("vrproxy: {}\nvtctldclient: {}", seconds(&own), seconds(&theirs));
    let ratio =
        Samples::new("vrproxy", own).median() / Samples::new("vtctldclient", theirs).median();
    report.figure(
        "Time without writes in SWITCH TRAFFIC, on Vitess",
        format!("{} × that under vtctldclient", figure(ratio)),
    );
}
