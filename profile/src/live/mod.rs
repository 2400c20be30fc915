//! Analysis beside the application, after Ha and Crago, "Opportunities for Concurrent Dynamic Analysis
//! with Explicit Inter-core Communication".
//!
//! The application only sends. [Analysis threads](workers) drain its rings, and a [monitor] follows a
//! [policy] to add, retire and move them. When a process has ended, its file gets a summary.
//!
//! Everything in the shared memory is untrusted: the application may have overwritten any of it.
//!
//! The paper's processor had hardware queues between its cores. Ordinary ones have none, hence the rings. The shared memory has no
//! name, so it cannot be left behind, and only its owner can open it. A child finds it through `FORERUN_RECORDER` and the recorder's
//! entry in `/proc`; without either, it samples on its own.

mod memory;
mod monitor;
mod policy;
mod process;
mod receiver;
mod topology;
mod workers;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::RecvTimeoutError;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{io, thread};

use forerun_runtime::record::live::{VARIABLE, mode};

use self::memory::Memory;
use self::monitor::Monitor;
use crate::program::Location;
use crate::raw::fitting::Fitting;
use crate::raw::layout::Descriptions;
use crate::samples::WholeStream;

/// The memory that a stream's model may take at first: room to find repeated walks of millions.
const FIRST_STREAM_BYTES: usize = 256 << 20;

/// Says by its linker's name whether a function is wanted.
pub type Selector = Box<dyn Fn(&str) -> bool + Send + Sync>;

/// How much is recorded.
pub enum Scope {
    /// Samples, as a stage-1 program takes on its own.
    Sampled,
    /// Every access.
    Full,
    /// Every access of some functions, and samples of the others.
    Functions(Selector),
    /// Nothing: records are received and thrown away. This measures the cost of sending.
    Discarded,
}

/// What to record, and where.
pub struct Options {
    /// The profile folder: absolute, and existing.
    pub folder: PathBuf,
    /// How much is recorded.
    pub scope: Scope,
    /// An existing folder that gets each whole stream as a trace in text.
    pub export: Option<PathBuf>,
}

/// What a recording did.
#[derive(Debug, Default)]
pub struct Outcome {
    /// The processes that sent records.
    pub processes: u64,
    /// The records analysed.
    pub records: u64,
    /// The records lost.
    pub dropped: u64,
    /// The most rings in use at one time.
    pub most_rings: usize,
    /// The most analysis threads at one time.
    pub most_workers: usize,
    /// How often an analysis thread was moved.
    pub moves: u64,
    /// How many whole streams were fitted.
    pub streams: u64,
    /// How many were given up.
    pub abandoned: usize,
    /// The longest fitted streams, longest first.
    pub longest: Vec<NamedStream>,
    /// What the user should know.
    pub warnings: Vec<String>,
    /// The results that could not be saved.
    pub failures: Vec<String>,
}

/// A whole stream and its site.
#[derive(Debug)]
pub struct NamedStream {
    /// The linker's name of the site's function.
    pub function: String,
    /// Where the site stands.
    pub location: Location,
    /// What its model showed.
    pub summary: WholeStream,
    /// The model file that gives each of its addresses, if one does.
    pub model: Option<PathBuf>,
}

/// What the recorder's threads share.
struct Shared {
    options: Options,
    memory: Memory,
    descriptions: Descriptions,
    fitting: Arc<Fitting>,
    command_ended: AtomicBool,
}

/// The memory that commands send into.
pub struct Recorder(Arc<Shared>);

/// A running analysis.
pub struct Analysis {
    shared: Arc<Shared>,
    monitor: thread::JoinHandle<Outcome>,
    /// Disconnects when the monitor ends.
    running: mpsc::Receiver<()>,
}

impl Recorder {
    /// Creates the shared memory.
    pub fn new(options: Options) -> io::Result<Self> {
        let mode = match options.scope {
            Scope::Sampled | Scope::Discarded => mode::SAMPLED,
            Scope::Full => mode::FULL,
            Scope::Functions(_) => mode::NARROWED,
        };
        let fitting = Arc::<Fitting>::default();
        fitting.stream_bytes.store(FIRST_STREAM_BYTES, Relaxed);
        Ok(Self(Arc::new(Shared {
            memory: Memory::create(&options.folder, mode)?,
            options,
            descriptions: Descriptions::default(),
            fitting,
            command_ended: false.into(),
        })))
    }

    /// Has a command, and whatever it starts, send to this recorder.
    pub fn attach(&self, command: &mut Command) {
        command.env(OsStr::from_bytes(VARIABLE.to_bytes()), self.0.memory.address());
        command.env("FORERUN_PROFILE_DIR", &self.0.options.folder);
    }

    /// Starts the threads, best while the command loads. After a failure the command samples on its own.
    pub fn start(self) -> io::Result<Analysis> {
        let shared = self.0;
        let (runs, running) = mpsc::channel();
        let spawn = |monitor: Monitor| {
            thread::Builder::new().name("monitor".into()).spawn(move || {
                let _runs = runs;
                monitor.run()
            })
        };
        let monitor = Monitor::new(shared.clone()).and_then(spawn);
        Ok(Analysis { monitor: monitor.inspect_err(|_| shared.memory.hub().closed.set(1))?, shared, running })
    }
}

impl Analysis {
    /// Has what is left analysed, and the results saved.
    pub fn command_has_ended(&self) {
        self.shared.command_ended.store(true, Relaxed);
        self.shared.memory.hub().monitor.ring();
    }

    /// Waits so long at most, and says whether all is saved.
    pub fn wait(&self, time: Duration) -> bool {
        self.running.recv_timeout(time) != Err(RecvTimeoutError::Timeout)
    }

    /// How many whole streams are fitted, and how many there are.
    pub fn progress(&self) -> (usize, usize) {
        (self.shared.fitting.finished.load(Relaxed), self.shared.fitting.started.load(Relaxed))
    }

    /// Gives up the whole streams that are not yet fitted, which can take minutes. All else is still saved.
    pub fn abandon_streams(&self) {
        self.shared.fitting.abandon();
    }

    /// Waits until all is saved, once the command has ended.
    pub fn finish(self) -> Outcome {
        self.command_has_ended();
        let outcome = self.monitor.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        let Fitting { started, finished, .. } = &*self.shared.fitting;
        Outcome { abandoned: started.load(Relaxed) - finished.load(Relaxed), ..outcome }
    }
}
