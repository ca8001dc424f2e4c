//! The protocol against a scripted driver, for the races and errors that a server gives too rarely.

mod claims;
mod retries;
mod schema;
mod script;
