//! What the start-up check reports.

use std::fmt;

/// How much a [`Finding`] matters, from least to most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Severity {
    /// The server would not show the setting, as managed ones often do not.
    Unknown,
    /// The guarantee holds in normal running, but not through every crash.
    Warning,
    /// A request can run twice, with no error to show it.
    Danger,
}

/// Something about a store's set-up that weakens the guarantee.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// How much it matters.
    pub severity: Severity,
    /// A name for what was checked that never changes, such as `fsync`.
    pub check: &'static str,
    /// What is wrong, and what follows from it.
    pub problem: String,
    /// What to do about it.
    pub fix: String,
}

impl Finding {
    /// A finding with these fields.
    pub fn new(
        severity: Severity,
        check: &'static str,
        problem: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self { severity, check, problem: problem.into(), fix: fix.into() }
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Unknown => "unknown",
            Self::Warning => "warning",
            Self::Danger => "danger",
        })
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}: {} Fix: {}", self.severity, self.check, self.problem, self.fix)
    }
}
