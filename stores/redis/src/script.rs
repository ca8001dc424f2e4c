//! The Lua scripts, and the commands that call them.

use std::sync::LazyLock;

use redis::Cmd;

macro_rules! scripts {
    ($first_line:literal: $($name:ident = $($file:literal),+;)+) => {
        $(pub(crate) static $name: LazyLock<Script> = LazyLock::new(|| {
            Script::new(concat!($first_line, "\n", $(include_str!(concat!("lua/", $file, ".lua"))),+))
        });)+
    };
}

// With no flags line, a full server stops the script only if it comes to a write.
scripts! { "":
    CREATE = "record", "clock", "hint", "notes", "upkeep", "change", "create";
}

// A replica or a full server refuses this one outright, as it does a `SET`.
scripts! { "#!lua":
    FIRST = "record", "clock", "hint", "notes", "upkeep", "first";
}

// A full server must still let started work finish, or it would be run again.
scripts! { "#!lua flags=allow-oom":
    TRANSITION = "record", "transition";
    ADVANCE = "record", "clock", "hint", "notes", "upkeep", "change", "advance";
    REPLACE = "record", "clock", "hint", "notes", "upkeep", "change", "replace";
    TEND = "record", "clock", "hint", "notes", "upkeep", "tend";
    ANNOUNCE = "clock", "hint", "announce";
    INDEX = "clock", "hint", "index";
    POSITION = "clock", "position";
    JOIN = "join";
    LEAVE = "leave";
}

scripts! { "#!lua flags=no-writes":
    GET = "record", "clock", "get";
    PEEK = "record", "clock", "hint", "notes", "peek";
    STEPS = "record", "clock", "hint", "notes", "steps";
}

// The comment gives it a hash of its own, by which `is_confirmed` tells it from `GET`.
scripts! { "#!lua flags=no-writes\n-- For a claim.":
    GET_FOR_CLAIM = "record", "clock", "get";
}

/// Whether the answer of the script with this hash or source must wait for the replicas.
///
/// The rest only read, or write what a worker or the scan would make up for.
pub(crate) fn is_confirmed(script: &[u8]) -> bool {
    [&TRANSITION, &ADVANCE, &FIRST, &CREATE, &REPLACE, &ANNOUNCE, &GET_FOR_CLAIM, &JOIN, &LEAVE]
        .iter()
        .any(|it| script == it.hash.as_bytes() || script == it.source.as_bytes())
}

pub(crate) struct Script {
    source: &'static str,
    hash: String,
}

impl Script {
    fn new(source: &'static str) -> Self {
        Self { source, hash: redis::Script::new(source).get_hash().to_owned() }
    }

    /// The command that runs it by its hash, on one to three keys in one slot.
    pub(crate) fn by_hash(&self, keys: &[&[u8]], args: &[&[u8]]) -> Cmd {
        call("EVALSHA", &self.hash, keys, args)
    }

    /// The same command, for a server that does not know the hash.
    pub(crate) fn by_source(&self, keys: &[&[u8]], args: &[&[u8]]) -> Cmd {
        call("EVAL", self.source, keys, args)
    }
}

fn call(verb: &str, script: &str, keys: &[&[u8]], args: &[&[u8]]) -> Cmd {
    let count = &b"0123"[keys.len()..=keys.len()];
    command(&[&[verb.as_bytes(), script.as_bytes(), count], keys, args])
}

/// The command with these groups of words, built without growing a buffer.
pub(crate) fn command(groups: &[&[&[u8]]]) -> Cmd {
    let words = groups.iter().copied().flatten();
    let size = words.clone().map(|word| word.len()).sum();
    let mut command = Cmd::with_capacity(words.clone().count(), size);
    for word in words {
        command.arg(word);
    }
    command
}
