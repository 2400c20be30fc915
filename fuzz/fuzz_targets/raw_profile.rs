//! Any raw profile is refused, or gives a plan that loads.
#![no_main]

use std::path::Path;

use forerun_profile::plan::Plan;
use forerun_profile::{planner, raw};
use forerun_runtime::record::format::{Chunk, EXTENSION, Header};

/// Mends lengths and checksums, which would otherwise stop nearly every input.
fn seal(file: &mut [u8]) -> Option<()> {
    let length = file.len() as u64;
    let (header, mut rest) = file.split_first_chunk_mut()?;
    *header = Header { length, ..Header::from_bytes(header) }.sealed().to_bytes();
    loop {
        let (head, tail) = rest.split_first_chunk_mut()?;
        let mut chunk = Chunk::from_bytes(head);
        chunk.length = chunk.length.min(tail.len() as u64);
        let (contents, next) = tail.split_at_mut(chunk.length as usize);
        *head = chunk.sealed(&[if chunk.is_mapped() { &[] } else { contents }]).to_bytes();
        rest = next;
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut bytes = bytes.to_vec();
    seal(&mut bytes);
    let file = tempfile::NamedTempFile::with_suffix(format!(".{EXTENSION}")).unwrap();
    std::fs::write(&file, bytes).unwrap();
    if let Ok((profile, _)) = raw::read(&[file.path().into()]) {
        let plan = planner::plan(&profile, planner::Options { distance: None, governor: true });
        Plan::parse(plan.to_json().as_bytes(), Path::new("saved")).unwrap();
    }
});
