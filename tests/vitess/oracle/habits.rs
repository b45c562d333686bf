//! What operators do to a workflow while they know of nothing wrong. None of it mends a mishap for
//! sure, any of it may be refused, and each has a way of wiping out the traces.

use std::time::{Duration, Instant};

use crate::shop::Migration;

#[derive(Clone, Copy)]
pub struct Habit {
    pub name: &'static str,
    pub act: fn(&mut Migration),
}

pub const ALL: [Habit; 6] = [
    Habit { name: "STOP and START", act: |it| try_verbs(it, &["stop", "start"]) },
    Habit { name: "VDIFF", act: |it| try_vdiff(it) },
    Habit {
        name: "STOP, START and VDIFF",
        act: |it| {
            try_verbs(it, &["stop", "start"]);
            try_vdiff(it);
        },
    },
    Habit { name: "its overrides are tuned", act: tune },
    Habit { name: "the proxy restarts", act: |it| it.proxy.restart() },
    Habit { name: "the application writes", act: |it| _ = it.application.write(it.first_table()) },
];

/// Ends the VDiffs that a mishap has left hanging, starts the streams, and waits for their rows.
pub fn settle(it: &Migration) {
    it.insist("vdiff stop");
    it.insist("start");
    it.await_delivery();
}

fn try_verbs(it: &Migration, verbs: &[&str]) {
    verbs.iter().for_each(|verb| _ = it.proxy.client().run(&it.statement(verb)));
}

fn try_vdiff(it: &Migration) {
    let start = Instant::now();
    try_verbs(it, &["vdiff"]);
    let is_running = || it.try_progress().is_ok_and(|progress| progress.vdiff == "running");
    while is_running() && start.elapsed() < Duration::from_secs(40) {
        std::thread::sleep(Duration::from_millis(500));
    }
}

fn tune(it: &mut Migration) {
    _ = it.proxy.client().run(&format!(
        "update vreplication set overrides = override_set(overrides, 'relay-log-max-items', 999)
         where workflow = '{}'",
        it.workflow()
    ));
}
