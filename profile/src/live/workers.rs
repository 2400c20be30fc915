//! The analysis threads.

use std::os::unix::thread::JoinHandleExt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{io, thread};

use super::Shared;
use super::receiver::Receiver;
use super::topology::confine;

/// A thread with a processor of its own polls for this long before it sleeps. Waking it would cost the
/// application a system call, and a busy one publishes again sooner than this.
const SPIN: Duration = Duration::from_micros(400);
/// Between two polls. Each takes a cache line that the application then has to take back.
const PAUSES: usize = 32;
/// The longest sleep, in case the application has overwritten the bell.
const NAP_MICROSECONDS: u64 = 20_000;

/// One analysis thread.
pub struct Worker {
    number: usize,
    orders: Arc<Orders>,
    thread: thread::JoinHandle<()>,
    shared: Arc<Shared>,
    pub processor: Option<usize>,
    range: Vec<usize>,
}

/// What the monitor tells it.
#[derive(Default)]
struct Orders {
    new_rings: Mutex<Option<Vec<Arc<Receiver>>>>,
    has_own_processor: AtomicBool,
    retire: AtomicBool,
}

impl Worker {
    pub fn start(number: usize, shared: &Arc<Shared>) -> io::Result<Self> {
        let (orders, shared) = (Arc::<Orders>::default(), shared.clone());
        let (its_orders, its_shared) = (orders.clone(), shared.clone());
        let thread = thread::Builder::new()
            .name(format!("analysis-{number}"))
            .spawn(move || work(number, &its_orders, &its_shared))?;
        Ok(Self { number, orders, thread, shared, processor: None, range: Vec::new() })
    }

    pub fn assign(&self, rings: Vec<Arc<Receiver>>) {
        rings.iter().for_each(|ring| ring.thread().link.worker.set(self.number as u64));
        *self.orders.new_rings.lock().unwrap_or_else(PoisonError::into_inner) = Some(rings);
        self.shared.memory.hub().workers[self.number].ring();
    }

    /// Lets the thread run on a range of processors, which may be one of its own.
    pub fn place(&mut self, own: Option<usize>, range: Vec<usize>) {
        if (own, &range) != (self.processor, &self.range) {
            // SAFETY: only `retire` joins the thread.
            let placed = unsafe { confine(self.thread.as_pthread_t(), &range) };
            self.orders.has_own_processor.store(placed && own.is_some(), Relaxed);
            (self.processor, self.range) = (own, range);
        }
    }

    pub fn retire(self) {
        self.orders.retire.store(true, Relaxed);
        self.shared.memory.hub().workers[self.number].ring();
        if let Err(panic) = self.thread.join() {
            std::panic::resume_unwind(panic);
        }
    }
}

fn work(number: usize, orders: &Orders, shared: &Shared) {
    let new_rings = || orders.new_rings.lock().unwrap_or_else(PoisonError::into_inner);
    let (mut rings, mut last_work) = (Vec::new(), Instant::now());
    while !orders.retire.load(Relaxed) {
        rings = new_rings().take().unwrap_or(rings);
        if rings.iter().filter(|ring| ring.drain()).count() > 0 {
            last_work = Instant::now();
        } else if orders.has_own_processor.load(Relaxed) && last_work.elapsed() < SPIN {
            (0..PAUSES).for_each(|_| std::hint::spin_loop());
        } else {
            shared.memory.hub().workers[number].wait(NAP_MICROSECONDS, || {
                orders.retire.load(Relaxed)
                    || new_rings().is_some()
                    || rings.iter().any(|ring| ring.backlog() > 0.0)
            });
        }
    }
}
