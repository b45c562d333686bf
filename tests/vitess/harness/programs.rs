//! Starting Vitess's programs, whose servers refuse to run as root.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{LazyLock, Mutex};

use vrproxy::sandbox::NEWEST_VITESS;

use crate::support::{Process, Scratch, tools};

const NOBODY: u32 = 65534;

/// The release of Vitess under test: `$VRPROXY_VITESS`, or the newest.
pub fn release() -> u32 {
    std::env::var("VRPROXY_VITESS").map_or(NEWEST_VITESS, |release| release.parse().unwrap())
}

/// Flags as the release under test spells them. Before Vitess 23 most have underscores, and a
/// program's help tells which.
pub fn spelt(name: &str, flags: &[String]) -> Vec<String> {
    static HELP: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());
    if release() >= 23 {
        return flags.to_vec();
    }
    let ask = || {
        String::from_utf8(Command::new(program(name)).arg("--help").output().unwrap().stdout)
            .unwrap()
    };
    let mut help = HELP.lock().unwrap();
    let help = help.entry(name.into()).or_insert_with(ask);
    let respell = |flag: &String| {
        let bare = flag.split('=').next().unwrap();
        let known = help.split_whitespace().find(|known| known.replace('_', "-") == bare);
        flag.replacen(bare, known.unwrap_or(bare), 1)
    };
    // Their logs are text anyway.
    flags.iter().filter(|flag| !flag.starts_with("--log-format")).map(respell).collect()
}

/// A temporary folder that Vitess's servers can read, whichever user they run as.
pub fn shared_folder() -> Scratch {
    let folder = Scratch::new().unwrap();
    fs::set_permissions(folder.path(), Permissions::from_mode(0o755)).unwrap();
    folder
}

/// The path of a Vitess program, outside the checkout, which `nobody` may be unable to enter.
pub fn program(name: &str) -> PathBuf {
    static FOLDER: LazyLock<Scratch> = LazyLock::new(|| {
        let folder = shared_folder();
        let home = if release() == NEWEST_VITESS {
            "vitess".into()
        } else {
            format!("vitess{}", release())
        };
        for name in ["vtctld", "vtctldclient", "vtgate", "vttablet"] {
            let (built, copy) =
                (tools().join(&home).join("bin").join(name), folder.path().join(name));
            assert!(built.exists(), "{name} is missing; scripts/test vitess builds it");
            fs::hard_link(&built, &copy).or_else(|_| fs::copy(&built, &copy).map(drop)).unwrap();
            fs::set_permissions(&copy, Permissions::from_mode(0o755)).unwrap();
        }
        folder
    });
    FOLDER.path().join(name)
}

/// Starts vtctld, vtgate or vttablet, bound to loopback.
pub fn serve(name: &str, arguments: &[String]) -> Process {
    let program = program(name);
    let folder = program.parent().unwrap();
    let fixed = [
        "--bind-address=127.0.0.1",
        "--grpc-bind-address=127.0.0.1",
        "--log-format=text",
        "--lameduck-period=0s",
    ];
    let mut arguments = spelt(name, &[&fixed.map(String::from), arguments].concat());
    arguments.extend((release() < NEWEST_VITESS).then(|| "--logtostderr".into()));
    Process::spawn(&program, |command| {
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command.args(arguments).env("VTDATAROOT", folder).current_dir(folder)
    })
}
