//! Warnings go to the terminal. With the feature `otlp`, traces and metrics go to a collector.

use std::env;

use idempotency::IdempotencyBuilder;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::prelude::*;

#[cfg(feature = "otlp")]
use crate::otlp::Exporters;

pub(crate) struct Telemetry {
    #[cfg(feature = "otlp")]
    exporters: Exporters,
}

impl Telemetry {
    /// Call it outside the runtime, since the exporters have threads of their own and block.
    pub(crate) fn start() -> anyhow::Result<Self> {
        let terminal = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
        let subscriber =
            tracing_subscriber::registry().with(terminal.with_filter(LevelFilter::WARN));
        let (traces, metrics) = (has_endpoint("TRACES"), has_endpoint("METRICS"));

        #[cfg(feature = "otlp")]
        {
            let exporters = Exporters::start(traces, metrics)?;
            subscriber.with(exporters.layer()).init();
            Ok(Self { exporters })
        }
        #[cfg(not(feature = "otlp"))]
        {
            subscriber.init();
            if traces || metrics {
                tracing::warn!("nothing is exported: build with `--features otlp`");
            }
            Ok(Self {})
        }
    }

    pub(crate) fn observe(&self, builder: IdempotencyBuilder) -> IdempotencyBuilder {
        #[cfg(feature = "otlp")]
        if let Some(observer) = self.exporters.observer() {
            return builder.observer(observer);
        }
        builder
    }

    pub(crate) fn flush(self) {
        #[cfg(feature = "otlp")]
        self.exporters.shut_down();
    }
}

/// An exporter would otherwise send to a default address that nobody asked for.
fn has_endpoint(signal: &str) -> bool {
    ["OTEL_EXPORTER_OTLP_ENDPOINT", &format!("OTEL_EXPORTER_OTLP_{signal}_ENDPOINT")]
        .iter()
        .any(|name| env::var(name).is_ok_and(|endpoint| !endpoint.trim().is_empty()))
}
