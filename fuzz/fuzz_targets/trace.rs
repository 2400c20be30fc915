//! Any bytes give a model that can be read back, or an error.
#![no_main]

use forerun_model::Model;
use forerun_model::trace::{Options, fit_trace};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(model) = fit_trace(bytes, "trace", &Options::default()) {
        let mut file = Vec::new();
        model.write(&mut file).unwrap();
        assert_eq!(Model::read(&file[..]).unwrap(), model);
    }
});
