//! `scripts/demo --vitess` as a newcomer meets it.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::demo::Demo;
use crate::support::*;

fn start(listen: &str) -> Demo {
    let program = std::env::var_os("VITESS_DEMO").expect("scripts/test demo builds the program");
    let temporary = Scratch::new().unwrap();
    // Under root, Vitess's servers run as another user.
    fs::set_permissions(temporary.path(), Permissions::from_mode(0o755)).unwrap();
    let process = Process::spawn(program, |command| {
        command.args(["--listen", listen]).env("TMPDIR", temporary.path())
    });
    Demo { process, temporary }
}

/// The processes and files end a moment after the demo itself.
fn interrupt(demo: &Demo) {
    demo.process.signal(Signal::INT);
    assert!(demo.process.wait().success());
    eventually("all is cleaned up", || demo.processes().is_empty() && demo.files().is_empty());
}

fn shell(script: &str, argument: &str) -> String {
    let result = Command::new("sh").args(["-c", script, argument]).output().unwrap();
    assert!(result.status.success(), "{argument}\n{}", String::from_utf8_lossy(&result.stderr));
    String::from_utf8(result.stdout).unwrap()
}

#[test]
fn a_group_in_mid_copy_takes_each_suggestion_and_ctrl_c_leaves_nothing() {
    let demo = start("127.0.0.1:0");
    demo.process.wait_for_log("Ctrl-C");
    let output = demo.process.log();
    let line = |words: &str| output.lines().find(|line| line.contains(words)).unwrap();
    let paste = |sql: &str| shell(&format!("{} -N -e \"$0\"", line(" -P ")), sql);
    let (vtctldclient, _) = line(" --server ").split_once(" MoveTables").unwrap();
    let vitess = |command: &str| shell(&format!("{vtctldclient} {command}"), command);
    let rows = |table: &str| {
        vitess(&format!("ExecuteFetchAsDBA zone1-300 'select count(*) from {table}'"))
    };
    let arrive = |table: &str| {
        let before = rows(table);
        eventually(&format!("rows arrive in {table}"), || rows(table) != before);
    };

    let group = "select workflow, state, count(*) from vreplication \
                 where has_tag(tags, 'move') and workflow <> 'orders' group by 1, 2 order by 1";
    assert_eq!(paste(group), "customers\tRunning\t2\npayments\tCopying\t2\n");
    assert!(shell(line(" --server "), "").contains("Traffic State"));
    ["customers", "payments"].into_iter().for_each(arrive);

    let mut stopped = BTreeSet::new();
    let suggestions = output.split_once("and try:").unwrap().1.lines();
    for suggestion in suggestions.filter(|line| line.ends_with(';')) {
        paste(suggestion);
        // A VDiff stops streams too, for a moment.
        stopped.insert(paste(
            "select count(*) from vreplication where state = 'Stopped' and protected is null",
        ));
    }
    assert_eq!(Vec::from_iter(stopped), ["0\n", "6\n"]);
    ["customers", "payments"].into_iter().for_each(arrive);

    // One of them has begun a VDiff.
    paste("workflow customer.customers wait until vdiff = 'clean' timeout '100s'");
    assert!(paste("workflows tagged 'move' status").contains("payments\tcopying\t"));

    for server in ["etcd", "vtctld", "vttablet", "mysqld"] {
        assert!(demo.processes().iter().any(|line| line.contains(server)), "{server}");
    }
    let port = line(" -P ").split(' ').skip_while(|word| *word != "-P").nth(1).unwrap();
    interrupt(&demo);
    let proxy = format!("127.0.0.1:{port}");
    eventually("the proxy has gone", || std::net::TcpStream::connect(&proxy).is_err());
}

#[test]
fn ctrl_c_while_it_starts_leaves_nothing() {
    let demo = start("127.0.0.1:0");
    eventually("a tablet runs", || demo.processes().iter().any(|line| line.contains("vttablet")));
    interrupt(&demo);
}

#[test]
fn an_address_that_will_not_do_is_refused_before_anything_starts() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = listener.local_addr().unwrap().to_string();
    for (listen, cause) in [("0.0.0.0:0", "loopback only"), (&taken, "in use")] {
        let demo = start(listen);
        assert_eq!(demo.process.wait().code(), Some(2));
        assert!(demo.process.log().contains(cause), "{}", demo.process.log());
    }
}
