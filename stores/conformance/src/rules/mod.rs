//! The rules, a file for each topic. Each must also be named in `suite!`, or it is never run.

mod claims;
mod content;
mod fencing;
mod listing;
mod races;
mod rulings;
mod time;
mod upkeep;

pub use self::{claims::*, content::*, fencing::*, listing::*};
pub use self::{races::*, rulings::*, time::*, upkeep::*};
pub use crate::model::random_calls_get_the_answers_of_the_model;
