//! Every store by its URL, and what the SQL Server and Oracle stores share.

mod connecting;
mod dialects;
mod pooled;
mod refusals;
mod support;
