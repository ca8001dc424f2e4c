//! Support for the tests that span crates, servers and processes.

mod db;
mod proxy;
mod server;

pub use db::Db;
pub use proxy::{Mishap, Proxy};
pub use server::{Node, Server};

#[cfg(doctest)]
mod pages {
    include!(concat!(env!("OUT_DIR"), "/pages.rs"));
}
