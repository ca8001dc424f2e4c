//! Connects to the store at a URL, which migrates it, as soon as its standard input is closed.

use std::error::Error;
use std::{env, io};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let url = env::args().nth(1).ok_or("usage: migrate URL")?;
    println!("ready");
    io::read_to_string(io::stdin())?;
    idempotency_stores::connect(&url).await?.check().await?;
    Ok(())
}
