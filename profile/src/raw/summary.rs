//! The summary that `forerun record` leaves: a [`Run`] as JSON, and then its lists of accesses.
//!
//! Each list is a record with its length and then one for each access. They are nearly all of a summary,
//! which is written while the user waits. Version 1 has them in the JSON, in hex.

use std::path::{Path, PathBuf};

use forerun_runtime::record::abi::Record;
use forerun_runtime::record::codec::{Codec, MAX_RECORD_BYTES};

use super::file::Damage;
use super::run::Run;
use crate::samples::Access;

/// The tag of a list's length, which no site has.
const LENGTH: u64 = u64::MAX;
/// Records packed at a time, few enough to stay in the first-level cache.
const BATCH: usize = 256;

/// Where the summary of a process goes if that is still running when the recorder stops.
pub fn path_beside(profile: &Path) -> PathBuf {
    profile.with_extension("summary")
}

pub fn write(mut run: Run) -> Vec<u8> {
    let mut bytes = serde_json::to_vec(&run).expect("a run's keys are numbers");
    let (mut codec, mut room) = (Codec::default(), [0; BATCH * MAX_RECORD_BYTES]);
    for list in run.lists_of_accesses() {
        let length = Record { tag: LENGTH, value: list.len() as u64 };
        let (len, _) = codec.encode_all([length].into_iter(), &mut room);
        bytes.extend_from_slice(&room[..len]);
        for batch in list.chunks(BATCH) {
            let records =
                batch.iter().map(|access| Record { tag: access.site.into(), value: access.address });
            let (len, _) = codec.encode_all(records, &mut room);
            bytes.extend_from_slice(&room[..len]);
        }
    }
    bytes
}

pub fn read(bytes: &[u8], version: u64) -> Result<Run, Damage> {
    let invalid = |cause: String| Damage::Invalid(format!("in its summary, {cause}"));
    let mut values = serde_json::Deserializer::from_slice(bytes).into_iter::<Run>();
    let run = values.next().ok_or_else(|| invalid("there is nothing".into()))?;
    let mut run = run.map_err(|cause| invalid(cause.to_string()))?;
    if version > 1 {
        fill(&mut run, &bytes[values.byte_offset()..])
            .ok_or_else(|| invalid("accesses are garbled".into()))?;
    }
    Ok(run)
}

fn fill(run: &mut Run, mut bytes: &[u8]) -> Option<()> {
    let mut codec = Codec::default();
    for list in run.lists_of_accesses() {
        let length = codec.decode(&mut bytes).filter(|record| record.tag == LENGTH)?.value;
        *list = (0..length).map(|_| codec.decode(&mut bytes).map(Access::from)).collect::<Option<_>>()?;
    }
    bytes.is_empty().then_some(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::{Burst, Invocation, InvocationSeries, LoopSamples};

    #[test]
    fn accesses_come_back_and_any_shorter_summary_is_refused() {
        let list = |len: u64| (0..len).map(|n| Access { site: n as u32 % 3, address: n * n }).collect();
        let bursts = [0, 300, 5].map(|len| Burst { start: len, accesses: list(len), ..Burst::default() });
        let series = InvocationSeries {
            entries: vec![Invocation { trips: 9, first: list(2) }],
            ..InvocationSeries::default()
        };
        let mut run = Run::default();
        run.add_loop(0, 7, LoopSamples { bursts: bursts.into(), series: vec![series], ..Default::default() });
        let lists = |run: &mut Run| run.lists_of_accesses().map(|list| list.clone()).collect::<Vec<_>>();
        let expected = lists(&mut run);
        assert_eq!(expected.iter().map(Vec::len).collect::<Vec<_>>(), [300, 5, 0, 2]);

        let bytes = write(run);
        assert_eq!(lists(&mut read(&bytes, 2).unwrap()), expected);
        assert!((0..bytes.len()).all(|len| read(&bytes[..len], 2).is_err()));
    }
}
