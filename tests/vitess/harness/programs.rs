//! Starting Vitess's programs, whose servers refuse to run as root.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::sync::LazyLock;

use crate::support::{Process, Scratch, tools};

const NOBODY: u32 = 65534;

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
        for name in ["vtctld", "vtctldclient", "vttablet"] {
            let (built, copy) = (tools().join("vitess/bin").join(name), folder.path().join(name));
            assert!(built.exists(), "{name} is missing; scripts/test vitess builds it");
            fs::hard_link(&built, &copy).or_else(|_| fs::copy(&built, &copy).map(drop)).unwrap();
            fs::set_permissions(&copy, Permissions::from_mode(0o755)).unwrap();
        }
        folder
    });
    FOLDER.path().join(name)
}

/// Starts vtctld or vttablet, bound to loopback.
pub fn serve(name: &str, arguments: &[String]) -> Process {
    let program = program(name);
    let folder = program.parent().unwrap();
    Process::spawn(&program, |command| {
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
            .args(["--bind-address=127.0.0.1", "--grpc-bind-address=127.0.0.1"])
            .args(["--log-format=text", "--lameduck-period=0s"])
            .args(arguments)
            .env("VTDATAROOT", folder)
            .current_dir(folder)
    })
}
