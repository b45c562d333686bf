//! Processes and directories that end with their owner, even one that gets SIGKILL.
//!
//! Each has a small shell beside it that reads from a pipe. Only the owner holds the other end, so
//! the read returns when the owner lets go or dies, and the shell then cleans up. The shell is in
//! another process group than the owner, so that Ctrl-C does not take it first.

use std::ffi::OsStr;
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal};

/// Leaves a watcher in the process group, and becomes the program.
const RUN: &str = r#"
exec 3<&0 </dev/null
(trap '' HUP INT TERM; read -r _ <&3; kill -s KILL 0) >/dev/null 2>&1 &
exec "$@" 3<&-
"#;

/// A server that is being killed at the same moment may still add a file, hence the retries.
const REMOVE: &str = r#"
trap '' HUP INT TERM
read -r _
for _ in 1 2 3 4 5; do rm -rf -- "$1" && break; sleep 1; done
"#;

fn shell(script: &str, argument: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script, "vrproxy-sandbox"]).arg(argument);
    command.stdin(Stdio::piped()).process_group(0);
    command
}

/// A child process that is killed, with its descendants, when this value or its owner goes.
#[derive(Debug)]
pub struct Tethered {
    child: Child,
    /// Held apart from `child`, which would close it on `wait`.
    _pipe: Option<ChildStdin>,
}

impl Tethered {
    /// Starts `program`. `configure` may set anything but its standard input, which is empty.
    pub fn spawn(
        program: impl AsRef<OsStr>,
        configure: impl FnOnce(&mut Command) -> &mut Command,
    ) -> io::Result<Self> {
        let mut child = configure(&mut shell(RUN, program)).spawn()?;
        Ok(Self { _pipe: child.stdin.take(), child })
    }

    /// The program's process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Sends a signal to the program alone, unless it has ended.
    pub fn signal(&mut self, signal: Signal) -> io::Result<()> {
        if self.status()?.is_none() {
            rustix::process::kill_process(Pid::from_child(&self.child), signal)?;
        }
        Ok(())
    }

    /// How the program ended, or `None` while it runs.
    pub fn status(&mut self) -> io::Result<Option<ExitStatus>> {
        self.child.try_wait()
    }
}

impl Drop for Tethered {
    fn drop(&mut self) {
        // The watcher keeps the group alive until now, so its id cannot have been reused.
        let _ = rustix::process::kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        let _ = self.child.wait();
    }
}

/// A private temporary directory that is removed when this value or its owner goes.
#[derive(Debug)]
pub struct Scratch {
    directory: tempfile::TempDir,
    remover: Child,
}

impl Scratch {
    /// Makes an empty directory under the system's temporary one.
    pub fn new() -> io::Result<Self> {
        Self::within(&std::env::temp_dir())
    }

    pub(super) fn within(parent: &Path) -> io::Result<Self> {
        let directory = tempfile::Builder::new()
            .prefix("vrproxy-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(parent)?;
        let remover =
            shell(REMOVE, directory.path()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        Ok(Self { directory, remover })
    }

    /// Where the directory is.
    pub fn path(&self) -> &Path {
        self.directory.path()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        let _ = self.remover.wait();
    }
}
