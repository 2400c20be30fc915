//! Shows plans, profiles and models to people.
//!
//! A [`Report`] prints as text and renders as a page, and [`trace_page`] draws the model of any trace.
//! A page is one file with no script and no network use. This crate is internal to forerun.
//!
//! ```
//! let stream = forerun_model::fit(&[0x1000, 0x1040, 0x1080, 0x10c0]);
//! let page = forerun_report::trace_page("a<b>.log", [("a walk".into(), "4 addresses".into(), &stream)]);
//! assert!(page.contains("for t1 = 0 to 3"));
//! assert!(!page.contains("a<b>.log"));
//! ```

mod axis;
mod calls;
mod latency;
pub mod names;
mod page;
mod pattern;
mod plot;
mod report;
mod site;
mod source;
mod text;
mod words;

pub use page::trace_page;
pub use report::{ForeignProfile, Origin, Report};
