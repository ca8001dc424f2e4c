//! Exports over OTLP/HTTP. The SDK reads its settings from the standard `OTEL_` variables.

use idempotency::telemetry::OpenTelemetry;
use opentelemetry::metrics::MeterProvider;
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{MetricExporter, SpanExporter};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::Subscriber;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::registry::LookupSpan;

const SERVICE: &str = "payments-api";

#[derive(Default)]
pub(crate) struct Exporters {
    traces: Option<SdkTracerProvider>,
    metrics: Option<SdkMeterProvider>,
}

impl Exporters {
    pub(crate) fn start(traces: bool, metrics: bool) -> anyhow::Result<Self> {
        let mut exporters = Self::default();
        if traces {
            let exporter = SpanExporter::builder().with_http().build()?;
            let provider = SdkTracerProvider::builder().with_batch_exporter(exporter);
            exporters.traces = Some(provider.with_resource(resource()).build());
        }
        if metrics {
            let exporter = MetricExporter::builder().with_http().build()?;
            let provider = SdkMeterProvider::builder().with_periodic_exporter(exporter);
            exporters.metrics = Some(provider.with_resource(resource()).build());
        }
        Ok(exporters)
    }

    pub(crate) fn layer<S>(&self) -> impl Layer<S> + use<S>
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        let tracer = self.traces.as_ref().map(|provider| provider.tracer(SERVICE));
        let layer = tracer.map(|tracer| tracing_opentelemetry::layer().with_tracer(tracer));
        layer.map(|layer| layer.with_filter(LevelFilter::INFO))
    }

    pub(crate) fn observer(&self) -> Option<OpenTelemetry> {
        Some(OpenTelemetry::new(&self.metrics.as_ref()?.meter(SERVICE)))
    }

    /// Sends what is still buffered. A collector that is down does not fail the shutdown.
    pub(crate) fn shut_down(self) {
        let traces = self.traces.map(|provider| provider.shutdown());
        let metrics = self.metrics.map(|provider| provider.shutdown());
        for error in traces.into_iter().chain(metrics).filter_map(Result::err) {
            tracing::warn!(%error, "the last telemetry was not exported");
        }
    }
}

fn resource() -> Resource {
    match std::env::var_os("OTEL_SERVICE_NAME") {
        Some(_) => Resource::builder().build(),
        None => Resource::builder().with_service_name(SERVICE).build(),
    }
}
