//! The real SDK, with exporters that keep what they are given.

use std::collections::BTreeMap;

use idempotency::IdempotencyBuilder;
use idempotency::telemetry::OpenTelemetry;
use opentelemetry::metrics::MeterProvider;
use opentelemetry::trace::{SpanId, TracerProvider};
use opentelemetry::{KeyValue, Value};
use opentelemetry_sdk::metrics::data::{
    AggregatedMetrics, Metric, MetricData, ResourceMetrics, ScopeMetrics, SumDataPoint,
};
use opentelemetry_sdk::metrics::{InMemoryMetricExporter, SdkMeterProvider};
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider, SpanData};
use tracing::subscriber::{DefaultGuard, set_default};
use tracing_subscriber::layer::SubscriberExt;

use crate::support::App;

/// Hears all of its thread, which is all of a test on the single-threaded runtime.
pub(crate) struct Probe {
    meters: SdkMeterProvider,
    metrics: InMemoryMetricExporter,
    spans: InMemorySpanExporter,
    _subscriber: DefaultGuard,
}

/// One series of a histogram.
pub(crate) struct Timing {
    pub(crate) count: u64,
    pub(crate) seconds: f64,
}

impl Probe {
    pub(crate) fn new() -> Self {
        let (metrics, spans) = (InMemoryMetricExporter::default(), InMemorySpanExporter::default());
        let meters = SdkMeterProvider::builder().with_periodic_exporter(metrics.clone()).build();
        let tracers = SdkTracerProvider::builder().with_simple_exporter(spans.clone()).build();
        let layer = tracing_opentelemetry::layer().with_tracer(tracers.tracer("test"));
        let _subscriber = set_default(tracing_subscriber::registry().with(layer));
        Self { meters, metrics, spans, _subscriber }
    }

    pub(crate) fn observer(&self) -> OpenTelemetry {
        OpenTelemetry::new(&self.meters.meter("test"))
    }

    pub(crate) fn app(&self) -> App {
        self.app_with(|defaults| defaults)
    }

    pub(crate) fn app_with(
        &self,
        configure: impl FnOnce(IdempotencyBuilder) -> IdempotencyBuilder,
    ) -> App {
        App::with(|engine| configure(engine.observer(self.observer())))
    }

    pub(crate) fn each_metric(&self, mut visit: impl FnMut(&str, &Metric)) {
        self.metrics.reset();
        self.meters.force_flush().unwrap();
        let exports = self.metrics.get_finished_metrics().unwrap();
        let scopes = exports.last().into_iter().flat_map(ResourceMetrics::scope_metrics);
        for metric in scopes.flat_map(ScopeMetrics::metrics) {
            visit(metric.name().strip_prefix("idempotency.").unwrap(), metric);
        }
    }

    /// Every series of every counter, as `name{attribute=value,..} count`.
    pub(crate) fn series(&self) -> Vec<String> {
        let mut series = Vec::new();
        self.each_metric(|name, metric| {
            if let AggregatedMetrics::U64(MetricData::Sum(sum)) = metric.data() {
                series.extend(sum.data_points().map(|point| {
                    format!("{name}{{{}}} {}", labels(point.attributes()), point.value())
                }));
            }
        });
        series.sort();
        series
    }

    /// Every counter that has counted, as `name=total` in the order of the alphabet.
    pub(crate) fn totals(&self) -> String {
        let mut totals = Vec::new();
        self.each_metric(|name, metric| {
            if let AggregatedMetrics::U64(MetricData::Sum(sum)) = metric.data() {
                let total: u64 = sum.data_points().map(SumDataPoint::value).sum();
                totals.push(format!("{name}={total}"));
            }
        });
        totals.sort();
        totals.join(" ")
    }

    /// The series of a histogram, by their attributes.
    pub(crate) fn timings(&self, histogram: &str) -> BTreeMap<String, Timing> {
        let mut timings = BTreeMap::new();
        self.each_metric(|name, metric| match metric.data() {
            AggregatedMetrics::F64(MetricData::Histogram(data)) if name == histogram => {
                assert_eq!(metric.unit(), "s");
                for point in data.data_points() {
                    // The SDK's own buckets are for milliseconds, and start at 0 and 5.
                    assert!(point.bounds().filter(|bound| *bound < 1.0).count() >= 10);
                    let timing = Timing { count: point.count(), seconds: point.sum() };
                    timings.insert(labels(point.attributes()), timing);
                }
            }
            _ => {}
        });
        timings
    }

    pub(crate) fn spans(&self) -> Vec<SpanData> {
        self.spans.get_finished_spans().unwrap()
    }

    /// The ended spans as `parent(child child)`. A store call shows as its name, and a request as
    /// its outcome. Siblings are in the order in which they ended.
    pub(crate) fn tree(&self) -> String {
        let spans = self.spans();
        let has_ended = |id| spans.iter().any(|span| span.span_context.span_id() == id);
        for parent in spans.iter().map(|span| span.parent_span_id) {
            assert!(parent == SpanId::INVALID || has_ended(parent), "a parent is still open");
        }
        children(&spans, SpanId::INVALID)
    }

    /// The incident of each warning, and the span that it is in.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for span in self.spans() {
            for event in span.events.iter() {
                assert_eq!(attribute(&event.attributes, "level"), Some("WARN".into()));
                let incident = attribute(&event.attributes, "incident").unwrap();
                warnings.push(format!("{incident} in {}", label(&span)));
            }
        }
        warnings
    }
}

pub(crate) fn attribute(attributes: &[KeyValue], name: &str) -> Option<Value> {
    let mut found = attributes.iter().filter(|pair| pair.key.as_str() == name);
    let value = found.next().map(|pair| pair.value.clone());
    assert!(found.next().is_none(), "`{name}` was recorded twice");
    value
}

fn labels<'a>(attributes: impl Iterator<Item = &'a KeyValue>) -> String {
    let mut pairs: Vec<_> = attributes.map(|pair| format!("{}={}", pair.key, pair.value)).collect();
    pairs.sort();
    pairs.join(",")
}

fn label(span: &SpanData) -> String {
    let named_by = match &*span.name {
        "idempotency.request" => "outcome",
        "idempotency.store" => "call",
        other => return other.to_owned(),
    };
    attribute(&span.attributes, named_by).unwrap().to_string()
}

fn children(spans: &[SpanData], parent: SpanId) -> String {
    let subtree = |span: &SpanData| match children(spans, span.span_context.span_id()) {
        none if none.is_empty() => label(span),
        inner => format!("{}({inner})", label(span)),
    };
    let own = spans.iter().filter(|span| span.parent_span_id == parent);
    own.map(subtree).collect::<Vec<_>>().join(" ")
}
