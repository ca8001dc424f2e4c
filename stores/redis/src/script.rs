//! The Lua scripts, and how one is called.

use std::sync::LazyLock;

use redis::{Cmd, FromRedisValue, RedisResult, ServerErrorKind};

use crate::link::Link;

macro_rules! script {
    ($first_line:literal, $($file:literal),+) => {
        Script::new(concat!($first_line, "\n", $(include_str!(concat!("lua/", $file, ".lua"))),+))
    };
}

// With no flags line, a full server stops the script only if it comes to a write.
pub(crate) static CLAIM: LazyLock<Script> =
    LazyLock::new(|| script!("", "record", "clock", "claim"));

// A full server must still let running requests finish, or each would be run again.
pub(crate) static TRANSITION: LazyLock<Script> =
    LazyLock::new(|| script!("#!lua flags=allow-oom", "record", "transition"));

pub(crate) static SETTLE: LazyLock<Script> =
    LazyLock::new(|| script!("#!lua flags=allow-oom", "record", "settle"));

pub(crate) static GET: LazyLock<Script> =
    LazyLock::new(|| script!("#!lua flags=no-writes", "record", "clock", "get"));

pub(crate) struct Script {
    source: &'static str,
    hash: String,
}

impl Script {
    fn new(source: &'static str) -> Self {
        Self { source, hash: redis::Script::new(source).get_hash().to_owned() }
    }

    /// Runs the script on one key.
    ///
    /// A server that does not know it gets the source with the call. `SCRIPT LOAD` would need
    /// every node of a cluster to be up, and a flush could come between it and the next try.
    pub(crate) async fn run<T: FromRedisValue>(
        &self,
        link: &Link,
        key: &[u8],
        args: &[&[u8]],
    ) -> RedisResult<T> {
        let call = |verb: &str, script: &str| {
            command(&[verb.as_bytes(), script.as_bytes(), b"1", key], args)
        };
        match link.query(&call("EVALSHA", &self.hash)).await {
            Err(error) if error.kind() == ServerErrorKind::NoScript.into() => {
                link.query(&call("EVAL", self.source)).await
            }
            reply => reply,
        }
    }
}

/// The command with these words, built without growing a buffer.
pub(crate) fn command(head: &[&[u8]], rest: &[&[u8]]) -> Cmd {
    let words = head.iter().chain(rest);
    let size = words.clone().map(|word| word.len()).sum();
    let mut command = Cmd::with_capacity(head.len() + rest.len(), size);
    for word in words {
        command.arg(word);
    }
    command
}
