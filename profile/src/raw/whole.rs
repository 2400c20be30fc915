//! Fits all of a site's accesses as they arrive.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use forerun_model::{Fitter, Stream};

use crate::samples::WholeStream;

/// Addresses handed to the fitter at a time. Those of several sites stay in the first-level cache.
const BATCH: usize = 512;

/// One site in one thread.
pub struct Whole {
    batch: Vec<u64>,
    rest: Box<Rest>,
}

struct Rest {
    id: String,
    fitter: Fitter,
    /// The bytes that each fitter may use. The monitor lowers it when memory grows.
    bound: Arc<AtomicUsize>,
    export: Option<Export>,
}

/// A trace in text. It is opened for each write, since a program has more sites than may be open.
struct Export {
    path: PathBuf,
    text: Vec<u8>,
    outcome: io::Result<()>,
}

/// A site's model.
pub struct Finished {
    pub summary: WholeStream,
    pub stream: Stream,
    /// Why the trace could not be exported.
    pub problem: Option<String>,
}

impl Whole {
    pub fn new(id: String, bound: Arc<AtomicUsize>, export: Option<PathBuf>) -> Self {
        let export = export.map(|path| Export { path, text: Vec::new(), outcome: Ok(()) });
        let fitter = Fitter::bounded(bound.load(Relaxed));
        Self { batch: Vec::new(), rest: Box::new(Rest { id, fitter, bound, export }) }
    }

    #[inline]
    pub fn extend(&mut self, addresses: impl IntoIterator<Item = u64>) {
        self.batch.extend(addresses);
        if self.batch.len() >= BATCH {
            self.flush();
        }
    }

    #[inline(never)]
    fn flush(&mut self) {
        self.rest.fitter.limit(self.rest.bound.load(Relaxed));
        self.rest.fitter.push_slice(&self.batch);
        if let Some(export) = &mut self.rest.export {
            export.add(&self.batch);
        }
        self.batch.clear();
    }

    pub fn finish(mut self, run: u64) -> Option<Finished> {
        self.flush();
        let Rest { id, fitter, export, .. } = *self.rest;
        let stream = Some(fitter.finish()).filter(|stream| !stream.is_empty())?;
        let problem = export.and_then(|mut export| {
            export.write();
            export.outcome.err().map(|cause| format!("cannot write {}: {cause}", export.path.display()))
        });
        let (accesses, coverage, nest, shape) =
            (stream.len(), stream.coverage(), stream.dominant_nest(), stream.shape());
        Some(Finished { summary: WholeStream { run, id, accesses, coverage, nest, shape }, stream, problem })
    }
}

impl Export {
    fn add(&mut self, addresses: &[u64]) {
        const WRITE_BYTES: usize = 1 << 17;
        for address in addresses {
            let _ = writeln!(self.text, "{address:#x}");
        }
        if self.text.len() >= WRITE_BYTES {
            self.write();
        }
    }

    fn write(&mut self) {
        if self.outcome.is_ok() {
            let file = File::options().create(true).append(true).open(&self.path);
            self.outcome = file.and_then(|mut file| file.write_all(&self.text));
        }
        self.text.clear();
    }
}
