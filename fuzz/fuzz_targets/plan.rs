//! A plan that loads can be saved and loaded again.
#![no_main]

use std::path::Path;

use forerun_profile::plan::Plan;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(plan) = Plan::parse(bytes, Path::new("plan")) {
        Plan::parse(plan.to_json().as_bytes(), Path::new("saved")).unwrap();
    }
});
