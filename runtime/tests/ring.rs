//! Checks the ring's memory ordering with loom, which tries every interleaving and reports any data race.

use std::sync::atomic::Ordering;

use forerun_runtime::record::ring::{Atomic, Bell, Channel};
use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::sync::atomic::AtomicU64;
use loom::thread;

const CAPACITY: u64 = 2;

/// A word for loom. With `ORDERED` false it ignores what the protocol asks for, which must then fail.
#[derive(Default)]
struct Word<const ORDERED: bool>(AtomicU64);

impl<const ORDERED: bool> Atomic for Word<ORDERED> {
    fn load(&self, order: Ordering) -> u64 {
        self.0.load(if ORDERED { order } else { Ordering::Relaxed })
    }

    fn store(&self, value: u64, order: Ordering) {
        self.0.store(value, if ORDERED { order } else { Ordering::Relaxed });
    }

    fn fence(order: Ordering) {
        if ORDERED {
            loom::sync::atomic::fence(order);
        }
    }
}

/// Sends more records than fit, so that places are used again. Neither side spins, which would give loom
/// no end of interleavings: the sender stops when the ring is full.
fn pass_records<const ORDERED: bool>() {
    const RECORDS: u64 = CAPACITY + 1;
    const POLLS: usize = 2;
    static WRAPPED: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);
    loom::model(|| {
        let shared = Arc::new((
            Channel::<Word<ORDERED>>::default(),
            [(); CAPACITY as usize].map(|()| UnsafeCell::new(0)),
        ));
        let senders = shared.clone();
        let sender = thread::spawn(move || {
            let (channel, ring) = &*senders;
            for position in (0..RECORDS).take_while(|position| channel.has_room(position + 1, CAPACITY)) {
                // SAFETY: loom checks that nobody else is using the cell.
                ring[(position % CAPACITY) as usize].with_mut(|cell| unsafe { *cell = 100 + position });
                channel.publish(position + 1);
            }
        });
        let ((channel, ring), mut position) = (&*shared, 0);
        for _ in 0..POLLS {
            // Lets loom try the sender first.
            thread::yield_now();
            let pending = channel.pending(position, CAPACITY).unwrap();
            position = pending.end;
            for at in pending {
                // SAFETY: loom checks that nobody is writing the cell.
                assert_eq!(ring[(at % CAPACITY) as usize].with(|cell| unsafe { *cell }), 100 + at);
            }
            channel.release(position);
        }
        WRAPPED.fetch_or(position == RECORDS, Ordering::Relaxed);
        sender.join().unwrap();
    });
    assert!(WRAPPED.load(Ordering::Relaxed), "no interleaving used a place twice");
}

fn race_to_sleep<const ORDERED: bool>() {
    loom::model(|| {
        let shared = Arc::new((Channel::<Word<ORDERED>>::default(), Bell::<Word<ORDERED>>::default()));
        let senders = shared.clone();
        let sender = thread::spawn(move || {
            senders.0.publish(1);
            senders.1.silence()
        });
        shared.1.listen();
        let sleeps = shared.0.published() == 0;
        let wakes = sender.join().unwrap();
        assert!(wakes || !sleeps, "the receiver sleeps through a record");
    });
}

#[test]
fn records_arrive_whole_and_in_order() {
    pass_records::<true>();
}

#[test]
#[should_panic = "Causality violation"]
fn without_its_orderings_the_ring_has_a_race() {
    pass_records::<false>();
}

#[test]
fn a_receiver_never_sleeps_through_a_record() {
    race_to_sleep::<true>();
}

#[test]
#[should_panic = "sleeps through"]
fn without_its_fences_the_bell_is_missed() {
    race_to_sleep::<false>();
}
