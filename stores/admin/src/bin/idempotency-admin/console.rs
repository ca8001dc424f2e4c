//! Answers go to standard output, and everything else to standard error.

use std::fmt::Display;
use std::io::{self, Write};

use serde::Serialize;

use crate::failure::Failure;
use crate::text;

#[derive(Clone, Copy)]
pub(crate) struct Console {
    is_json: bool,
}

impl Console {
    pub(crate) fn new(is_json: bool) -> Self {
        Self { is_json }
    }

    /// Prints `objects` with `--json`, and otherwise the lines for people, in one write.
    pub(crate) fn answer<L: IntoIterator<Item: Display>>(
        self,
        objects: impl IntoIterator<Item: Serialize>,
        lines: impl FnOnce() -> L,
    ) -> io::Result<()> {
        let mut out = Vec::new();
        if self.is_json {
            for object in objects {
                writeln!(out, "{}", text::json(&serde_json::to_string(&object)?))?;
            }
        } else {
            for line in lines() {
                writeln!(out, "{}", text::plain(&line.to_string()))?;
            }
        }
        io::stdout().write_all(&out)
    }

    pub(crate) fn tell(self, line: impl Display) {
        // There is nowhere left to report that this failed.
        let _ = writeln!(io::stderr(), "{}", text::plain(&line.to_string()));
    }

    /// Says what will happen, and goes on only with `--yes` or an answer of yes.
    pub(crate) fn confirm(self, what_happens: impl Display, yes: bool) -> Result<(), Failure> {
        self.tell(what_happens);
        if yes {
            return Ok(());
        }
        write!(io::stderr(), "Go ahead? [y/N] ")?;
        let mut answer = String::new();
        if io::stdin().read_line(&mut answer)? == 0 {
            self.tell("");
            return Err(Failure::Refused("no answer, so nothing changed; pass --yes".into()));
        }
        match answer.trim().to_lowercase().as_str() {
            "y" | "yes" => Ok(()),
            _ => Err(Failure::Refused("declined, so nothing changed".into())),
        }
    }
}
