use std::process::{Command, Stdio};

use tempfile::TempDir;

/// A throwaway server from `tests/servers`, which is gone when this is dropped.
#[derive(Debug)]
pub struct Server {
    dir: TempDir,
    url: String,
}

impl Server {
    /// Starts a server of a kind that `tests/servers kinds` lists.
    pub async fn start(kind: &str) -> Self {
        let dir = tempfile::tempdir().expect("a temporary folder");
        let mut server = Self { dir, url: String::new() };
        server.url = server.run(&["start", kind]).await;
        server
    }

    /// Where it listens, which a restart does not change.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Kills it with SIGKILL, and returns once it has recovered and accepts clients again.
    pub async fn crash_and_restart(&self) {
        self.run(&["crash"]).await;
        self.run(&["restart"]).await;
    }

    async fn run(&self, arguments: &[&str]) -> String {
        let mut command = tokio::process::Command::from(self.command(arguments));
        let output = command.output().await.expect("tests/servers runs");
        let reason = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "tests/servers {arguments:?} failed: {reason}");
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/servers"));
        command.args(arguments).arg(self.dir.path()).stdin(Stdio::null());
        command
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.command(&["crash"]).status();
    }
}
