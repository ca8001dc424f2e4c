#[cfg(feature = "otlp")]
mod otlp;
mod server;
mod two_processes;
mod walk_through;
