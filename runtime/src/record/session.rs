//! The program's side of `forerun record`.

use core::ffi::CStr;
use core::mem::offset_of;
use core::ptr;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::abi::RING_RECORDS;
use super::event::Kind;
use super::live::{self, HUB_BYTES, Hub, RING_STRIDE, SEGMENT, VERSION, WORKERS, mode, state};
use super::word::Word;
use super::writer::{SLACK, Writer};
use crate::sys::files::File;
use crate::sys::tasks::{self, NoSignals};
use crate::sys::{self, Errno, Text, cycles};

/// A wait spins for about as long as a segment takes to analyse, since sleeping and waking cost as much.
const SPIN_CYCLES: u64 = 60_000;
/// The longest sleep between two looks at the recorder.
const NAP_MICROSECONDS: u64 = 5_000;
/// A sampled thread waits about two seconds, once, before it drops records. On a loaded machine the
/// recorder can be kept off the processor for many time slices.
const PATIENCE_CYCLES: u64 = 6_000_000_000;
/// After about a quarter of a second without a heartbeat, a thread checks that the recorder exists.
const SILENCE_CYCLES: u64 = 750_000_000;

/// The connection to the recorder; none when zeroed.
pub struct Session {
    hub: AtomicPtr<Hub>,
    gone: Word,
    /// The memory's path, which is short, in words that end in a zero byte.
    path: [Word; 8],
}

enum Wait {
    Done,
    GaveUp,
    RecorderGone,
}

impl Session {
    /// Finds the recorder that the environment names, and returns its folder.
    pub fn join(&self) -> Option<&'static [u8]> {
        let (key, path) = sys::variable(live::VARIABLE)?.to_str().ok()?.split_once(':')?;
        let key = u64::from_str_radix(key, 16).ok()?;
        for (at, byte) in path.bytes().take(size_of_val(&self.path) - 1).enumerate() {
            self.path[at / 8].add(u64::from(byte) << (at % 8 * 8));
        }
        let memory = sys::reserve(HUB_BYTES)?;
        // SAFETY: the reservation is new.
        if let Err(error) = self.open(key).and_then(|file| unsafe { file.map(0, memory.as_ptr(), HUB_BYTES) })
        {
            sys::warn(format_args!(
                "cannot reach `forerun record` at {path}: {error}; sampling into a file instead"
            ));
            return None;
        }
        // SAFETY: the key proves that this is a hub, whose fields are atomic or never change.
        let hub = unsafe { memory.cast::<Hub>().as_ref() };
        if hub.version.get() != VERSION {
            sys::warn(format_args!(
                "another version of forerun built this program; rebuild it for `forerun record`"
            ));
            return None;
        }
        self.hub.store(ptr::from_ref(hub).cast_mut(), Release);
        Some(CStr::from_bytes_until_nul(&hub.folder).ok()?.to_bytes())
    }

    fn open(&self, key: u64) -> Result<File, Errno> {
        let mut path = Text::<65>::EMPTY;
        self.path
            .iter()
            .try_for_each(|word| path.push(&word.get().to_le_bytes()))
            .map_err(|_| Errno::TOO_LONG)?;
        File::reopen(path.as_c_str(), offset_of!(Hub, key) as u64, key)
    }

    fn hub(&self) -> Option<&'static Hub> {
        // SAFETY: the pointer is null or leads to the hub, which stays mapped.
        unsafe { self.hub.load(Acquire).as_ref() }
    }

    fn is_closed(&self) -> bool {
        self.hub().is_some_and(|hub| hub.closed.get() != 0)
    }

    pub fn mode(&self) -> u64 {
        self.hub().map_or(mode::SAMPLED, |hub| hub.mode.get())
    }

    /// Maps a free ring of the recorder's in place of a writer's, if there is one.
    pub fn claim_ring(&self, writer: &Writer) -> bool {
        let Some(hub) = self.hub().filter(|_| self.gone.get() == 0 && !self.is_closed()) else {
            return false;
        };
        let claimed = self.open(hub.key.get()).ok().and_then(|file| {
            // The lock comes first, so a ring that is not free and not locked has lost its process.
            let number = (0..live::RINGS).find(|&number| {
                hub.states[number].get() == state::FREE && file.try_lock(number as u64) && {
                    let won =
                        hub.states[number].0.compare_exchange(state::FREE, state::CLAIMED, AcqRel, Relaxed);
                    won.inspect_err(|_| file.unlock(number as u64)).is_ok()
                }
            })?;
            hub.rings_used.0.fetch_max(number as u64 + 1, AcqRel);
            let (start, bytes) = writer.shared_pages();
            let offset = HUB_BYTES + (number + 1) * RING_STRIDE - bytes;
            // SAFETY: the pages are the writer's own, and it has saved their contents.
            unsafe { file.map(offset as u64, start, bytes) }.ok().map(|()| number)
        });
        match claimed {
            Some(number) => writer.thread.link.place.set(number as u64),
            None => drop(hub.refused.0.fetch_add(1, Relaxed)),
        }
        claimed.is_some()
    }

    /// Shows the recorder a claimed ring.
    pub fn open_ring(&self, writer: &Writer, run: u64) {
        let (Some(hub), thread) = (self.hub(), writer.thread) else { return };
        let (link, first) = (&thread.link, thread.drained.get());
        link.run.set(run);
        link.number.set(writer.number);
        link.processor.set(tasks::processor());
        link.channel.publish(first);
        link.channel.release(first);
        writer.set_limit(first + SEGMENT - SLACK);
        hub.states[link.place.get() as usize % live::RINGS].0.store(state::OPEN, Release);
        hub.monitor.ring();
    }

    /// Publishes a writer's records once the next segment is free. False if the recorder is gone.
    pub fn hand_over(&self, writer: &Writer, has_call_graph: bool) -> bool {
        let (thread, channel) = (writer.thread, &writer.thread.link.channel);
        let lossless = self.mode() != mode::SAMPLED || has_call_graph;
        let stalled = writer.stalled_at.get() == channel.consumed() + 1;
        let patience = if lossless {
            u64::MAX
        } else if stalled {
            0
        } else {
            PATIENCE_CYCLES
        };
        let has_room = || channel.has_room(thread.position.get() + SEGMENT, RING_RECORDS as u64);
        match self.wait(writer, patience, has_room) {
            Wait::Done => self.publish(writer),
            Wait::RecorderGone => return false,
            Wait::GaveUp if !self.is_gone(writer) => {
                let _no_signals = NoSignals::begin();
                writer.stalled_at.set(channel.consumed() + 1);
                thread.dropped.add(thread.position.get().saturating_sub(channel.published()));
                thread.position.set(channel.published());
                writer.put(Kind::Gap.record(0, 0));
            }
            Wait::GaveUp => return false,
        }
        true
    }

    /// No signal is blocked here, for speed: a handler that publishes meanwhile is only repeated.
    fn publish(&self, writer: &Writer) {
        let (Some(hub), thread) = (self.hub(), writer.thread) else { return };
        let link = &thread.link;
        let position = thread.position.get().max(link.channel.published());
        thread.position.set(position);
        link.channel.publish(position);
        writer.set_limit(position + SEGMENT - SLACK);
        link.processor.set(tasks::processor());
        hub.workers[link.worker.get() as usize % WORKERS].ring();
    }

    /// Waits until the recorder has consumed the records before a position. False if it is gone.
    pub fn wait_for(&self, writer: &Writer, end: u64) -> bool {
        matches!(self.wait(writer, u64::MAX, || writer.thread.link.channel.consumed() >= end), Wait::Done)
    }

    fn wait(&self, writer: &Writer, patience: u64, done: impl Fn() -> bool) -> Wait {
        let Some(hub) = self.hub() else { return Wait::RecorderGone };
        let start = cycles::now();
        let (mut heartbeat, mut heard_at) = (hub.heartbeat.get(), start);
        loop {
            // A signal handler may have left the recorder meanwhile.
            if !writer.is_live() {
                return Wait::RecorderGone;
            }
            if done() {
                return Wait::Done;
            }
            let now = cycles::now();
            if hub.heartbeat.get() != heartbeat {
                (heartbeat, heard_at) = (hub.heartbeat.get(), now);
            }
            if self.is_closed() || self.gone.get() != 0 || now.wrapping_sub(heard_at) > SILENCE_CYCLES {
                heard_at = now;
                if self.is_gone(writer) {
                    return Wait::RecorderGone;
                }
            } else if now.wrapping_sub(start) >= patience {
                return Wait::GaveUp;
            } else if now.wrapping_sub(start) < SPIN_CYCLES {
                core::hint::spin_loop();
            } else {
                writer.thread.link.bell.wait(NAP_MICROSECONDS, &done);
            }
        }
    }

    /// Whether the recorder has ended. If it died, the first thread to notice warns.
    pub fn is_gone(&self, writer: &Writer) -> bool {
        let Some(hub) = self.hub() else { return true };
        // A process that has changed its user or root cannot look, but it can still hear the heartbeat.
        let is_silent = || {
            let heartbeat = hub.heartbeat.get();
            let start = cycles::now();
            while hub.heartbeat.get() == heartbeat && cycles::now().wrapping_sub(start) < SILENCE_CYCLES {
                writer.thread.link.bell.wait(NAP_MICROSECONDS, || false);
            }
            hub.heartbeat.get() == heartbeat
        };
        if !self.is_closed() && self.gone.get() == 0 && (self.open(hub.key.get()).is_ok() || !is_silent()) {
            return false;
        }
        if self.gone.0.swap(1, Relaxed) == 0 && !self.is_closed() {
            sys::warn(format_args!("`forerun record` has died; the program runs on, sampling into a file"));
        }
        true
    }
}
