//! Warnings go to the terminal.

use idempotency::IdempotencyBuilder;

pub(crate) struct Telemetry;

impl Telemetry {
    pub(crate) fn start() -> anyhow::Result<Self> {
        tracing_subscriber::fmt()
            .with_max_level(tracing::Level::WARN)
            .with_writer(std::io::stderr)
            .init();
        Ok(Self)
    }

    pub(crate) fn observe(&self, builder: IdempotencyBuilder) -> IdempotencyBuilder {
        builder
    }

    pub(crate) fn flush(self) {}
}
