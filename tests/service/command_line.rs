//! Help, completions, and how the program starts or declines to.

use std::fs;
use std::net::TcpListener;
use std::process::Command;

use crate::*;

/// The exit code, standard output and standard error.
fn run(arguments: &[&str]) -> (i32, String, String) {
    let output = Command::new(VRPROXY).args(arguments).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

/// Runs a command on a configuration.
fn run_on(config: &ProxyConfig, command: &str) -> (i32, String, String) {
    let home = Scratch::new().unwrap();
    run(&[command, "--config", config.write(home.path()).to_str().unwrap()])
}

#[test]
fn the_manual_has_every_command_and_option_of_the_help() {
    let manual = fs::read_to_string(root().join("docs/operating.md")).unwrap();
    let (code, help, _) = run(&["--help"]);
    assert_eq!(code, 0);
    let listed = help.split_once("Commands:\n").unwrap().1.split("\n\n").next().unwrap();
    let commands: Vec<_> =
        listed.lines().filter_map(|line| line.split_whitespace().next()).collect();
    assert_eq!(commands, ["setup", "serve", "check", "demo", "completions", "help"]);
    for command in &commands[..5] {
        let row = manual.lines().find(|line| line.starts_with(&format!("| `vrproxy {command}")));
        let help = run(&[command, "--help"]).1;
        assert!(help.lines().all(|line| line.len() <= 80), "{help}");
        for option in help.split_whitespace().filter(|word| word.starts_with("--")) {
            assert!(option == "--help" || row.unwrap().contains(option), "{command} {option}");
        }
    }
}

#[test]
fn the_first_configuration_in_the_help_is_short_and_valid() {
    let help = run(&["--help"]).1;
    let example = help.split_once("A first configuration:\n").unwrap().1;
    assert!(example.lines().count() < 10);
    vrproxy::Config::parse(example).unwrap();
}

#[test]
fn a_wrong_command_line_exits_with_2() {
    for (arguments, words) in [
        (&[][..], "Usage: vrproxy"),
        (&["serve"], "--config <FILE>"),
        (&["serv"], "'serve'"),
        (&["setup"], "--vtctld <ADDR>|--config <FILE>"),
        (&["setup", "--vtctld", "x", "--config", "x"], "cannot be used with"),
        (&["setup", "--config", "x", "--account-host", "%"], "cannot be used with"),
        (&["serve", "--config", "x", "--log-format", "xml"], "text, json"),
    ] {
        let (code, _, errors) = run(arguments);
        assert!(code == 2 && errors.contains(words), "{arguments:?}: {code} {errors}");
    }
}

#[test]
fn bash_completes_commands_and_options() {
    let complete = |words: &str| {
        let script = format!(
            r#"source <("$0" completions bash); COMP_WORDS=(vrproxy {words})
               COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
               _vrproxy vrproxy "${{COMP_WORDS[COMP_CWORD]}}" "${{COMP_WORDS[COMP_CWORD - 1]}}"
               echo "${{COMPREPLY[*]}}""#
        );
        let output = Command::new("bash").args(["-c", &script, VRPROXY]).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    assert_eq!(complete("se"), "setup serve\n");
    assert_eq!(complete("serve --log"), "--log-format --log-level\n");
    assert_eq!(complete("serve --log-format j"), "json\n");
    for shell in ["zsh", "fish"] {
        assert!(run(&["completions", shell]).1.contains("log-format"));
    }
}

#[test]
fn a_bad_file_is_told_by_line_and_cause() {
    let home = Scratch::new().unwrap();
    let path = home.path().join("bad.toml");
    fs::write(&path, "[mysql]\r\nuser = 'vrproxy'\r\npasword = 'hunter2'\r\n").unwrap();
    for command in ["serve", "check"] {
        let (code, output, errors) = run(&[command, "--config", path.to_str().unwrap()]);
        let fault =
            "bad.toml, line 3: unknown key `pasword` in [mysql]. Did you mean `password`?\n";
        assert!(errors.ends_with(fault), "{errors}");
        assert_eq!((code, &*output, errors.lines().count()), (1, "", 1));
    }
}

#[test]
fn serve_needs_a_user_and_check_does_not() {
    let cluster = customer();
    let config = cluster.config().unset("users");
    let (code, _, errors) = run_on(&config, "serve");
    assert!(code == 1 && errors.contains("add [[users]]"), "{errors}");
    let (code, report, _) = run_on(&config, "check");
    assert!(code == 0 && report.contains("customer/-80"), "{report}");
    assert_eq!(run_on(&config.set("mysql.password", "wrong"), "check").0, 1);
}

#[test]
fn a_port_in_use_is_named_by_its_key() {
    let (cluster, taken) = (customer(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = taken.local_addr().unwrap().to_string();
    for key in ["listen", "metrics"] {
        let (code, _, errors) = run_on(&cluster.config().set(key, address.as_str()), "serve");
        assert!(code == 1 && errors.contains(&format!("{address}, which is `{key}`")), "{errors}");
    }
}

#[test]
fn a_file_as_people_save_it_is_served_from_another_folder() {
    let cluster = Cluster::builder().only(&[200]).start();
    let (shard, home) = (cluster.shard(200), Scratch::new().unwrap());
    let text = format!(
        "\u{feff}listen = 0
        [mysql]
        user = '{account}'
        password_file = 'secret'
        [[users]]
        name = 'dba'
        password_env = 'DBA_PASSWORD'
        role = 'Tagger'
        [[shards]]
        keyspace = '{keyspace}'
        shard = 0
        tablet = 'zone1-200'
        mysql = 'localhost:{port}'
        sidecar = '{sidecar}'",
        account = cluster.account,
        keyspace = shard.tablet.keyspace,
        port = shard.server.address().port(),
        sidecar = shard.sidecar,
    );
    let path = home.path().join("vrproxy.toml");
    fs::write(&path, text.replace('\n', "\r\n")).unwrap();
    fs::write(home.path().join("secret"), format!("{}\r\n", Cluster::ACCOUNT_PASSWORD)).unwrap();
    let id = shard.add_stream("fresh", "");

    let process = Process::spawn(VRPROXY, |command| {
        command.args(["serve", "-c"]).arg(&path).env("DBA_PASSWORD", "from env").current_dir("/")
    });
    let address = logged_address(&process, "listening on ");
    let before = cluster.snapshot();
    let mut client = Client::connect(login(address, "dba", "from env")).unwrap();
    client.execute("update vreplication set tags = 'x' where workflow = 'fresh' and shard = '0'");
    cluster.assert_changes(&before, &[&format!("{}/{id} tags=x", shard.name())]);
    assert!(home.path().join("vrproxy.db").exists());
}

#[test]
fn a_low_limit_on_open_files_is_raised() {
    let (cluster, home) = (customer(), Scratch::new().unwrap());
    let path = cluster.config().write(home.path());
    let process = Process::spawn("bash", |command| {
        command.args(["-c", r#"ulimit -Sn 64; exec "$0" serve -c "$1""#, VRPROXY]).arg(&path)
    });
    let address = logged_address(&process, "listening on ");
    let connect = |_| Client::connect(login(address, "reader", PASSWORD)).unwrap();
    let mut clients: Vec<_> = (0..100).map(connect).collect();
    assert_eq!(clients[99].value("select count(distinct shard) from vreplication"), "2");
}
