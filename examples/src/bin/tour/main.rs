//! Small examples of one idea each. Every file can be read, or copied, by itself.

mod codec;
mod race;
mod store;
mod takeover;
mod tenants;

use clap::Parser;

/// Small examples of one idea each.
#[derive(Parser)]
#[command(name = "tour")]
enum Stop {
    /// A hundred copies of a request arrive at once
    Race,
    /// A worker stalls, and another takes its key
    Takeover,
    /// Two customers pick the same key
    Tenants,
    /// A result is stored in a format of your own
    Codec,
    /// Records are kept in a store of your own
    Store,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    match Stop::parse() {
        Stop::Race => race::run().await,
        Stop::Takeover => takeover::run().await,
        Stop::Tenants => tenants::run().await,
        Stop::Codec => codec::run().await,
        Stop::Store => store::run().await,
    }
}
