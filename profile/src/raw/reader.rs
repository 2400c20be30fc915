//! Reads one process's file, and the summary beside it, into a [`Run`].

use std::collections::BTreeMap;
use std::mem::offset_of;
use std::path::Path;
use std::sync::Arc;

use forerun_runtime::record::abi::{Record, SLOTS_OFFSET, Thread};
use forerun_runtime::record::codec::Codec;
use forerun_runtime::record::format::{Allocation, chunk};

use super::calls::CallTree;
use super::file::{Damage, Located, RawFile, word_at};
use super::layout::{Descriptions, Layout};
use super::run::Run;
use super::summary;
use super::thread::ThreadAnalysis;

/// Records decoded at a time.
const BATCH: usize = 4096;

pub fn read(path: &Path, descriptions: &Descriptions) -> Result<Run, Damage> {
    let mut files =
        [summary::path_beside(path)].into_iter().filter(|beside| beside.exists()).chain([path.to_owned()]);
    files.try_fold(Run::default(), |run, path| read_file(&RawFile::open(&path)?, descriptions, run))
}

fn read_file(file: &RawFile, descriptions: &Descriptions, mut run: Run) -> Result<Run, Damage> {
    let mut layout = Layout::default();
    let mut threads = BTreeMap::<u64, Vec<Located>>::new();
    let mut allocations = Vec::new();
    for located in file.chunks() {
        let located = located?;
        if let Some(loaded) = descriptions.load(file, located)? {
            layout.add(loaded);
        } else if located.chunk.kind == chunk::SUMMARY {
            run = summary::read(&file.contents(located)?, file.header.version)?;
        } else if located.chunk.kind == chunk::ALLOCATIONS {
            allocations = file.contents(located)?.as_chunks().0.iter().map(Allocation::from_bytes).collect();
        } else {
            threads.entry(located.chunk.thread).or_default().push(located);
        }
    }
    run.layout = Arc::new(layout);
    run.allocations = allocations.into_iter().map(|it| (file.header.run, it)).collect();
    for (number, chunks) in threads {
        read_thread(&mut run, file, number, &chunks)?;
    }
    Ok(run)
}

fn read_thread(run: &mut Run, file: &RawFile, number: u64, chunks: &[Located]) -> Result<(), Damage> {
    let mut analysis = ThreadAnalysis::new(file.header.run, number, run.layout.clone());
    let (mut ring, mut nodes, mut frames) = (Vec::new(), Vec::new(), Vec::new());
    let mut drained = 0;
    for &located in chunks {
        match located.chunk.kind {
            chunk::RECORDS => {
                decode(&file.contents(located)?, &mut analysis).ok_or(Damage::Garbled(located.offset))?;
                drained = located.chunk.detail.max(drained);
            }
            chunk::RING => ring = file.contents(located)?,
            chunk::CALL_NODES => nodes.extend(file.contents(located)?),
            chunk::CALL_FRAMES => frames.extend(file.contents(located)?),
            _ => return Err(Damage::Garbled(located.offset)),
        }
    }
    // What the thread had not yet drained is still in its ring.
    let (ring, thread) = ring.split_at(ring.len().saturating_sub(SLOTS_OFFSET));
    let ring = ring.as_rchunks::<{ size_of::<Record>() }>().1;
    let capacity = ring.len().checked_ilog2().map_or(0, |bits| 1 << bits);
    let ring = &ring[ring.len() - capacity..];
    let field = |offset| word_at(thread, offset);
    let (used, depth) = (field(offset_of!(Thread, call_nodes)), field(offset_of!(Thread, call_depth)));
    analysis.calls = CallTree::restore(&nodes, used, &frames, depth);
    let drained = drained.max(field(offset_of!(Thread, drained)));
    let (applied, end) = (field(offset_of!(Thread, calls_applied)), field(offset_of!(Thread, position)));
    let tail = (end.saturating_sub(capacity as u64)..end).filter_map(|position| {
        let bytes = &ring[position as usize % capacity];
        let record = Record { tag: word_at(bytes, 0), value: word_at(bytes, 8) };
        (position >= if record.is_call_event() { applied } else { drained }).then_some(record)
    });
    analysis.feed(&tail.collect::<Vec<_>>());
    run.add_dropped(field(offset_of!(Thread, dropped)));
    analysis.cycles = field(offset_of!(Thread, cycles));
    analysis.finish(run);
    Ok(())
}

fn decode(mut bytes: &[u8], analysis: &mut ThreadAnalysis) -> Option<()> {
    let (mut codec, mut batch) = (Codec::default(), Vec::with_capacity(BATCH.min(bytes.len())));
    while !bytes.is_empty() {
        batch.push(codec.decode(&mut bytes)?);
        if batch.len() == BATCH || bytes.is_empty() {
            analysis.feed(&batch);
            batch.clear();
        }
    }
    Some(())
}
