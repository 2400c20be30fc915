//! A model that loads is safe to use, and expands to what it evaluates to.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(model) = forerun_model::Model::read(bytes) else { return };
    for (_, stream) in model.streams() {
        let _ = (stream.to_string(), stream.dominant_nest(), stream.shape(), stream.coverage());
        let _ = [stream.len(), 1 << 40, u64::MAX].map(|index| stream.at(index));
        for (index, address) in (0..2000).zip(stream.addresses()).step_by(97) {
            assert_eq!(stream.at(index), address);
        }
    }
});
