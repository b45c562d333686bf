//! `scripts/demo --vitess` as a newcomer meets it.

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
fn the_printed_steps_take_the_tables_to_their_new_keyspace_and_ctrl_c_leaves_nothing() {
    let demo = start("127.0.0.1:0");
    demo.process.wait_for_log("Ctrl-C");
    let output = demo.process.log();
    let line = |words: &str| output.lines().find(|line| line.contains(words)).unwrap();
    let paste = |sql: &str| {
        let (script, sql) = (format!("{} -N -e \"$0\"", line(" -P ")), sql.to_owned());
        let client = std::thread::spawn(move || shell(&script, &sql));
        eventually("the statement has ended", || client.is_finished());
        client.join().unwrap()
    };
    let (vtctldclient, _) = line(" --server ").split_once(" Workflow").unwrap();
    let fetch = |tablet: u32, query: &str| {
        shell(&format!("{vtctldclient} ExecuteFetchAsDBA zone1-{tablet} \"$0\""), query)
    };
    let outages = || demo.process.log().matches("The application could not write").count();

    let steps = Vec::from_iter(output.lines().map(str::trim).filter(|line| line.ends_with(';')));
    let page = fs::read_to_string(root().join("docs/migration.md")).unwrap();
    let seven = Vec::from_iter(page.split("```").nth(1).unwrap().lines().skip(1));
    assert_eq!(Vec::from_iter(steps.iter().copied().filter(|it| seven.contains(it))), seven);

    // Nothing comes between two statements but what a person would wait for.
    let (mut answers, mut switches) = (String::new(), 0);
    for step in steps {
        if step.ends_with("SWITCH TRAFFIC;") {
            assert_eq!(outages(), 0, "the copy or the merge has disturbed the application");
            assert!(shell(line(" --server "), "").contains("\"shop\""));
        }
        answers += &paste(step);
        if step.contains(" TRAFFIC") {
            switches += 1;
            eventually("the demo reports the pause", || outages() == switches);
        }
    }
    let mut rest = &*answers;
    for words in [
        "shop_4\tcreated",
        "shop_1\t",
        "shop_4\tmerged",
        "shop\tswitched",
        "shop_reverse\treplicating",
        "shop\treversed",
        "shop\tswitched",
        "shop\tcompleted",
        "done\tWORKFLOW customer.shop COMPLETE",
    ] {
        rest = rest.split_once(words).unwrap_or_else(|| panic!("no {words:?} in\n{answers}")).1;
    }
    assert_eq!(fetch(100, "show tables").matches("_old ").count(), 4);
    for tablet in [300, 400] {
        let orders = || fetch(tablet, "select count(*) from orders");
        let before = orders();
        eventually("the application writes to the new keyspace", || orders() != before);
    }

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
