//! A run's report. `outline` words it once, and `markdown` and `page` lay that out.

mod markdown;
mod outline;
mod page;

pub use markdown::markdown;
pub use page::{is_page, page};
