//! Throwaway servers from `tests/servers`. The stores' own tests include this file by its path.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

/// A server or group that belongs to one test, and is gone when this is dropped.
#[derive(Debug)]
pub struct Server {
    root: Node,
    _folder: TempDir,
}

/// An instance's folder, as `tests/servers` keeps it.
#[derive(Debug, Clone)]
pub struct Node(PathBuf);

impl Server {
    /// Starts a server of a kind that `tests/servers kinds` lists.
    pub fn start(kind: &str) -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let server = Self { root: Node(folder.path().to_owned()), _folder: folder };
        server.servers(&["start", kind]);
        server
    }
}

impl Deref for Server {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.root
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.command(&["crash"]).output();
    }
}

impl Node {
    /// One server of a group.
    pub fn member(&self, name: &str) -> Self {
        Self(self.0.join(name))
    }

    /// The path of one of its files.
    pub fn path(&self, file: &str) -> String {
        self.0.join(file).display().to_string()
    }

    /// The text of one of its files, such as `port` or `password`.
    pub fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.path(file)).expect("an instance's file").trim().to_owned()
    }

    /// Where it listens, which a restart does not change.
    pub fn url(&self) -> String {
        self.read("url")
    }

    /// Runs `tests/servers` with these words and this folder, and blocks until that is done.
    pub fn servers(&self, words: &[&str]) {
        let output = self.command(words).output().expect("tests/servers runs");
        let reason = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "tests/servers {words:?} failed: {reason}");
    }

    fn command(&self, words: &[&str]) -> Command {
        let folders = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors();
        let script = folders.map(|folder| folder.join("tests/servers")).find(|path| path.exists());
        let mut command = Command::new(script.expect("these tests need the whole repository"));
        command.args(words).arg(&self.0).stdin(Stdio::null());
        command
    }
}
