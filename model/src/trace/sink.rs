//! Sorts addresses into streams, and fits those side by side.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::{mem, thread};

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::{Fault, Options, UNLABELLED};
use crate::hash::ByAddress;
use crate::{Fitter, Model, PAPER_LIMIT, Stream, fit_as_paper};

/// Addresses of all streams gathered before they are fitted: enough to pay for waking threads.
const BATCH: usize = 1 << 18;

/// Reading is serial, so more threads only reserve more address space.
const MAX_THREADS: usize = 8;

struct Lane {
    id: String,
    pending: Vec<u64>,
    fitter: Fitter,
    stream: Option<Stream>,
}

pub(super) struct Sink<'a> {
    options: &'a Options,
    lanes: Vec<Lane>,
    by_instruction: HashMap<u64, usize, ByAddress>,
    by_name: HashMap<Vec<u8>, usize>,
    labelled: usize,
}

impl<'a> Sink<'a> {
    pub fn new(options: &'a Options) -> Self {
        let mut sink = Self {
            options,
            lanes: Vec::new(),
            by_instruction: HashMap::default(),
            by_name: HashMap::new(),
            labelled: 0,
        };
        sink.add_lane(UNLABELLED.into());
        sink
    }

    fn add_lane(&mut self, id: String) -> usize {
        let fitter = Fitter::new().depth(self.options.depth);
        self.lanes.push(Lane { id, pending: Vec::new(), fitter, stream: None });
        self.lanes.len() - 1
    }

    /// Where addresses without an instruction go.
    pub fn unlabelled(&mut self) -> &mut Vec<u64> {
        &mut self.lanes[0].pending
    }

    pub fn push(&mut self, instruction: u64, address: u64) {
        let lane = self.by_instruction.get(&instruction).copied().unwrap_or_else(|| {
            let lane = self.add_lane(format!("{instruction:#x}"));
            *self.by_instruction.entry(instruction).or_insert(lane)
        });
        self.lanes[lane].pending.push(address);
        self.labelled += 1;
    }

    /// For instructions that have names, such as `main+0x1c`.
    pub fn push_named(&mut self, name: &[u8], address: u64) {
        let lane = self.by_name.get(name).copied().unwrap_or_else(|| {
            // Escaped, so that different names stay different and none is taken for the unlabelled stream.
            let lane = if name == UNLABELLED.as_bytes() {
                0
            } else {
                self.add_lane(name.escape_ascii().to_string())
            };
            *self.by_name.entry(name.into()).or_insert(lane)
        });
        self.lanes[lane].pending.push(address);
        self.labelled += 1;
    }

    /// Fits what has gathered, if that is worth it.
    pub fn flush(&mut self) -> Result<(), Fault> {
        if self.lanes.len() > 1 && self.labelled < BATCH.max(self.lanes.len()) {
            return Ok(());
        }
        self.labelled = 0;
        if self.options.paper {
            return if self.lanes.iter().any(|lane| lane.pending.len() > PAPER_LIMIT) {
                Err(too_long())
            } else {
                Ok(())
            };
        }
        let is_alone = self.lanes.len() == 1;
        self.for_each_lane(|lane| {
            lane.fitter.push_slice(&lane.pending);
            if is_alone { lane.pending.clear() } else { lane.pending = Vec::new() }
        });
        Ok(())
    }

    pub fn finish(mut self) -> Result<Model, Fault> {
        let &Options { paper, depth, .. } = self.options;
        self.for_each_lane(|lane| {
            lane.stream = if paper {
                fit_as_paper(&lane.pending, depth)
            } else {
                lane.fitter.push_slice(&lane.pending);
                Some(mem::take(&mut lane.fitter).finish())
            };
        });
        let mut model = Model::new();
        for Lane { id, stream, .. } in self.lanes {
            let stream = stream.ok_or_else(too_long)?;
            if !stream.is_empty() {
                model.insert(id, stream);
            }
        }
        if model.streams().len() == 0 { Err("it holds no addresses".into()) } else { Ok(model) }
    }

    fn for_each_lane(&mut self, work: impl Fn(&mut Lane) + Send + Sync) {
        match (self.lanes.len() > 2).then(pool).flatten() {
            Some(pool) => pool.install(|| self.lanes.par_iter_mut().for_each(work)),
            None => self.lanes.iter_mut().for_each(work),
        }
    }
}

/// None if threads cannot be started.
fn pool() -> Option<&'static ThreadPool> {
    static POOL: OnceLock<Option<ThreadPool>> = OnceLock::new();
    let threads = || thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS));
    POOL.get_or_init(|| ThreadPoolBuilder::new().num_threads(threads()).build().ok()).as_ref()
}

fn too_long() -> Fault {
    format!("the paper's method takes at most {PAPER_LIMIT} addresses a stream; leave out `--method paper`")
        .into()
}
