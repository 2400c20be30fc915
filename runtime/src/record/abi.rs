//! What stage-1 code and the recorder agree on.
//!
//! A recursive function's body counts as a loop whose iterations are its calls. The pass emits:
//!
//! ```text
//! constructor:   __forerun_register(&module)
//! before a nest: thread = __forerun_thread ?: __forerun_attach(&__forerun_thread)
//!                slot = thread + SLOTS_OFFSET + (module.first_loop + loop) * size_of(Slot)
//! loop entry:    slot.entries += 1; if slot.watch: __forerun_enter(thread, &module, loop)
//! iteration:     if slot.budget <= 0: __forerun_tick(thread, &module, loop, sites in the loop)
//!                slot.budget -= 1, and run the iteration with sends if slot.recording
//! send:          p = thread.position
//!                ring[p % RING_RECORDS] = Record { address, tag: Access | module.first_site + site }
//!                thread.position = p + 1 (release)
//!                if p + 1 >= thread.stop: __forerun_attend(thread, tag, address)
//! chased site:   if address * MARK_FACTOR < slot.mark_below: __forerun_mark(thread, &module, loop, site, address)
//! ```
//!
//! An innermost loop holds its budget in a register and writes it back when it leaves or calls
//! `__forerun_tick`; it may also pay for a whole entry in advance. A send comes just before its access.
//! `__forerun_attach` never returns null, and `__forerun_tick` always leaves a positive budget. `loop` and
//! `site` count from zero in each module.
//!
//! Position-independent code keeps `__forerun_thread` in a [table](crate::sys::thread_table). It searches that
//! with `__forerun_find_thread`, and attaches with `__forerun_bind`.
//!
//! For a call graph the pass emits a second [`Module`], whose sites are the unit's functions, hands it
//! to `__forerun_register_calls`, and sends the call events of [`Kind`](super::event::Kind).

use super::ring::{Bell, Channel};
use super::schedule::Schedule;
use super::word::Word;

/// Bytes from a [`Thread`] to its first [`Slot`].
pub const SLOTS_OFFSET: usize = 4096;
/// Records in a thread's ring: a power of two.
pub const RING_RECORDS: usize = 1 << 14;
/// The most loops that one module may instrument. A module that is not registered, or finds no room,
/// has `first_loop` zero, so this many slots are kept spare at the start.
pub const MODULE_LOOPS: usize = 1 << 16;
/// The multiplier of the address hash that picks the same addresses in every walk.
pub const MARK_FACTOR: u64 = 0x9e37_79b9_7f4a_7c15;

/// How many of the innermost frames the child of a fork inherits.
pub const INHERITED_FRAMES: usize = 192;

/// One translation unit, as the pass describes it.
#[repr(C)]
pub struct Module {
    /// Where this module's slots start. The recorder sets it.
    pub first_loop: u64,
    /// The number of this module's first site. The recorder sets it.
    pub first_site: u64,
    /// How many loops it has.
    pub loops: u64,
    /// How many sites it has.
    pub sites: u64,
    /// The module's description, which the recorder copies into the profile unread.
    pub description: *const u8,
    /// The description's length in bytes.
    pub description_len: u64,
    /// The profile folder, ending in a zero byte.
    pub folder: *const u8,
}

/// The start of a thread's state. Its address stays valid for the life of the process.
///
/// It lies right after its ring of [`RING_RECORDS`], and both lie in the profile file: the order of its
/// fields is part of the file's format.
#[repr(C)]
pub struct Thread {
    /// How many records the thread has sent.
    pub position: Word,
    /// The position from which each send calls the recorder.
    pub stop: Word,
    /// The ring's address, which objects compiled by earlier releases read.
    pub ring: Word,
    /// The records before this position have left the ring.
    pub drained: Word,
    /// How many records were lost.
    pub dropped: Word,
    /// The call events before this position are in the thread's call tree.
    pub calls_applied: Word,
    /// How many nodes that tree has.
    pub call_nodes: Word,
    /// How many frames its stack has.
    pub call_depth: Word,
    /// Zero in a spare, which threads share when there is no memory for their own.
    pub is_recording: Word,
    /// What the thread shares with `forerun record`.
    pub link: Link,
    /// The cycles that the thread has run for, without the recorder's own, as of its latest tick.
    pub cycles: Word,
    /// The lowest stack pointer with which a function of the innermost chain of tail calls can be entered.
    pub chain: Word,
}

/// What one thread shares with the recorder, besides its ring.
#[repr(C)]
pub struct Link {
    /// The positions.
    pub channel: Channel,
    /// Rung when the recorder has consumed records.
    pub bell: Bell,
    /// The process's run, which names its file.
    pub run: Word,
    /// The ring's number within the process.
    pub number: Word,
    /// The ring's number in the hub.
    pub place: Word,
    /// The processor on which the thread was last seen.
    pub processor: Word,
    /// The analysis thread that has the ring.
    pub worker: Word,
    /// The answer to the last question: yes or no, or how many frames `context` holds.
    pub answer: Word,
    /// The calling context, as the records that rebuild it.
    pub context: [Cell; INHERITED_FRAMES],
}

/// One thread's sampling state for one loop; all zero at first.
#[repr(C, align(128))]
pub struct Slot {
    /// Iterations left before the next tick, as a signed number.
    pub budget: Word,
    /// Not zero while the loop's sites send their addresses.
    pub recording: Word,
    /// Not zero while the recorder wants to hear of each entry.
    pub watch: Word,
    /// How often the loop was entered.
    pub entries: Word,
    /// Hashes below this are marked.
    pub mark_below: Word,
    /// Objects of earlier releases write here, and nothing reads it.
    pub scratch: Word,
    pub(super) schedule: Schedule,
}

const _: () = assert!(size_of::<Slot>() == 128 && size_of::<Thread>() <= SLOTS_OFFSET);

/// One event.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Record {
    /// The kind of event in the top byte, and its subject.
    pub tag: u64,
    /// For an access, the address.
    pub value: u64,
}

/// The place of one [`Record`].
#[repr(C)]
pub struct Cell([Word; 2]);

impl Cell {
    /// Reads it.
    #[inline]
    pub fn get(&self) -> Record {
        Record { tag: self.0[0].get(), value: self.0[1].get() }
    }

    /// Writes it.
    #[inline]
    pub fn set(&self, record: Record) {
        self.0[0].set(record.tag);
        self.0[1].set(record.value);
    }
}
