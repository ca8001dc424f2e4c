use std::path::PathBuf;
use std::process::Command;

use redis::FromRedisValue;
use tempfile::TempDir;

const SERVERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/servers");

/// A server or group that belongs to one test, and ends with it.
pub(crate) struct Server {
    root: Node,
    _folder: TempDir,
}

/// An instance's folder, as `tests/servers` keeps it.
#[derive(Clone)]
pub(crate) struct Node(PathBuf);

impl Server {
    pub(crate) fn start(kind: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = Node(folder.path().to_owned());
        root.servers(&["start", kind]);
        Self { root, _folder: folder }
    }
}

impl std::ops::Deref for Server {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.root
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.root.servers(&["crash"]);
    }
}

impl Node {
    pub(crate) fn member(&self, name: &str) -> Self {
        Self(self.0.join(name))
    }

    pub(crate) fn path(&self, file: &str) -> String {
        self.0.join(file).display().to_string()
    }

    fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.path(file)).unwrap().trim().to_owned()
    }

    pub(crate) fn url(&self) -> String {
        self.read("url")
    }

    pub(crate) fn port(&self) -> String {
        self.read("port")
    }

    pub(crate) fn password(&self) -> String {
        self.read("password")
    }

    /// Runs `tests/servers` with these words and this folder.
    pub(crate) fn servers(&self, words: &[&str]) {
        let output = Command::new(SERVERS).args(words).arg(&self.0).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    /// Restarts the server with these lines added to its configuration.
    pub(crate) fn reconfigure(&self, lines: &str) {
        std::fs::write(self.path("redis.conf"), format!("{}\n{lines}\n", self.read("redis.conf")))
            .unwrap();
        self.servers(&["restart"]);
    }

    /// Sends a command, whose words are split at spaces, on a connection of its own.
    pub(crate) fn ask<T: FromRedisValue>(&self, words: &str) -> T {
        self.query(redis::Cmd::new().arg(words.split(' ').collect::<Vec<_>>()))
    }

    pub(crate) fn order(&self, words: &str) {
        self.ask::<()>(words);
    }

    pub(crate) fn says(&self, words: &str, text: &str) -> bool {
        self.ask::<String>(words).contains(text)
    }

    pub(crate) fn query<T: FromRedisValue>(&self, command: &redis::Cmd) -> T {
        command.query(&mut redis::Client::open(self.url()).unwrap()).unwrap()
    }

    /// Waits until `replica` has all that this master has written so far.
    pub(crate) async fn replicate_to(&self, replica: &Self) {
        let offset = |node: &Self| {
            node.ask::<redis::InfoDict>("INFO replication")
                .get::<u64>("master_repl_offset")
                .unwrap()
        };
        let written = offset(self);
        super::eventually("the replica catches up", async || offset(replica) >= written).await;
    }
}
