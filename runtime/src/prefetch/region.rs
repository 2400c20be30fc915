//! One thread's state for one region: it turns the governor's orders into strips.

use core::ffi::CStr;
use core::fmt::{self, Write};
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::compiler_fence;
use core::{ptr, slice};

use super::abi::{self, Kind, Region, Site, Slot};
use super::entries::Entries;
use super::governor::{Arm, Governor, Order, Outcome, PACE_UNIT, Settings};
use super::settings::{self, Mode};
use super::{Generator, Periodic, Replay, Review, Rows, Stride};
use crate::sys::{self, cycles};

/// A strip that has no reason to end.
const ENDLESS: u64 = 1 << 40;

/// A strip of whole entries holds at least so many, since none of them can be cut short.
const ENTRIES_IN_A_STRIP: u64 = 4;

/// Regions that have run within so many cycles share the allowance for trials.
const RECENT_CYCLES: u64 = 1 << 25;

/// A slot and what the runtime keeps behind it. All zero means not started.
#[repr(C)]
pub struct State {
    pub slot: Slot,
    /// The next started region of the same block.
    pub next: *mut State,
    region: Option<&'static Region>,
    /// Valid once `region` is set.
    governor: core::mem::MaybeUninit<Governor>,
    /// Iterations of the governor's order that no strip has been granted yet.
    owed: u64,
    order_began: u64,
    /// Iterations that have run under that order.
    ran: u64,
    /// The last strip's iterations, and whether they were allowed to whole entries.
    strip: u64,
    whole: bool,
    entries: Entries,
    /// How many other regions of the block had run of late, when that was last asked.
    pub company: u32,
    /// Iterations granted to the plain and the prefetching version.
    granted: [u64; 2],
    /// Set while the runtime works here, so that a signal handler keeps out.
    busy: bool,
}

const _: () = assert!(size_of::<State>() as u64 <= abi::SLOT_BYTES);

/// The state of a generator.
///
/// # Safety
/// `state` must point at that kind's state, which no other reference is in use for.
pub unsafe fn generator<'a>(state: *mut u8, kind: Kind) -> &'a mut dyn Generator {
    // SAFETY: the caller vouches for the pointer, and any bits that inlined code leaves there are valid.
    unsafe {
        match kind {
            Kind::Stride => &mut *state.cast::<Stride>(),
            Kind::Periodic => &mut *state.cast::<Periodic>(),
            Kind::Rows => &mut *state.cast::<Rows>(),
            Kind::Replay => &mut *state.cast::<Replay>(),
        }
    }
}

impl State {
    pub fn started(&self) -> bool {
        self.region.is_some()
    }

    /// When its latest order began, if that is part of a trial.
    pub fn on_trial_since(&mut self) -> Option<u64> {
        self.governor()?.order().on_trial.then_some(self.order_began)
    }

    /// Whether it has had an order shortly before some time, or since.
    pub fn ran_around(&self, time: u64) -> bool {
        self.order_began.abs_diff(time) < RECENT_CYCLES
    }

    /// The region's generators, with their states' addresses.
    fn sites(&self) -> impl Iterator<Item = (&'static Site, *mut u8)> + use<> {
        let region = self.region.filter(|region| region.site_count > 0);
        let block = ptr::from_ref(self) as usize - region.map_or(0, |region| region.offset as usize);
        // SAFETY: the pass describes this many sites, in constant memory.
        let sites =
            region.map_or(&[][..], |it| unsafe { slice::from_raw_parts(it.sites, it.site_count as usize) });
        sites.iter().map(move |site| (site, (block + site.offset as usize) as *mut u8))
    }

    fn generators(&mut self) -> impl Iterator<Item = (&'static Site, &mut dyn Generator)> {
        // SAFETY: the pass gives each site its own state in this thread's block, and `self` is borrowed.
        self.sites().map(|(site, state)| (site, unsafe { generator(state, site.kind) }))
    }

    pub fn replays(&mut self) -> impl Iterator<Item = &mut Replay> {
        let replays = self.sites().filter(|(site, _)| site.kind == Kind::Replay);
        // SAFETY: as in `generators`.
        replays.map(|(_, state)| unsafe { &mut *state.cast::<Replay>() })
    }

    pub fn start(&mut self, region: &'static Region) {
        let flag = |flag: u64| region.flags & flag != 0;
        self.governor.write(Governor::new(Settings {
            tunable: flag(abi::TUNABLE),
            recursion: flag(abi::RECURSION),
            promising: flag(abi::PROMISING),
        }));
        self.busy = true;
        compiler_fence(SeqCst);
        self.region = Some(region);
        self.replays().for_each(|replay| replay.allowance = Some(&settings::ALLOWANCE));
        let tuned = flag(abi::TUNABLE) && self.governor().is_some();
        for (site, generator) in self.generators() {
            generator.start(site.trained);
            if tuned {
                generator.may_round();
            }
        }
        compiler_fence(SeqCst);
        self.busy = false;
    }

    /// The governor, unless the plan or the environment has overruled it.
    fn governor(&mut self) -> Option<&mut Governor> {
        let governed = self.region?.flags & abi::GOVERNED != 0 && settings::mode() == Mode::Auto;
        // SAFETY: `start` wrote the governor before it set the region.
        governed.then(|| unsafe { self.governor.assume_init_mut() })
    }

    /// Ends a strip and sets the slot for the next, which may be of whole entries only if it starts `at_entry`.
    pub fn next_strip(&mut self, at_entry: bool) {
        if self.busy {
            (self.slot.budget, self.slot.renew) = (64, 0);
            return;
        }
        self.busy = true;
        compiler_fence(SeqCst);
        self.settle_accounts(at_entry);
        let mut needs = Review { learning: false, again_in: ENDLESS, warm_up: 0 };
        let was_prefetching = self.slot.version == abi::PREFETCHING;
        if was_prefetching {
            needs = self.review(needs);
        }
        let order = self.order(needs);
        match order.arm {
            Arm::Prefetch(shift) => {
                let scale = scale_of(shift);
                if !was_prefetching || scale != self.slot.scale {
                    self.slot.scale = scale;
                    for (site, generator) in self.generators() {
                        generator.aim(scaled(site.distance, scale));
                        if !was_prefetching {
                            generator.resume();
                        }
                    }
                    needs = self.review(needs);
                }
                self.slot.version = abi::PREFETCHING;
            }
            Arm::Plain => {
                let wanted = self.entries.wanted().filter(|_| self.is_recursion());
                let counted = wanted.is_some() || (order.on_trial && self.is_recursion());
                self.slot.version = if counted { abi::COUNTING } else { abi::PLAIN };
                needs.again_in = wanted.unwrap_or(ENDLESS);
            }
        }
        let strip = self.owed.min(needs.again_in).max(1);
        let toll = self.toll(order, strip);
        let strip = toll.filter(|_| at_entry).map_or(strip, |toll| strip.max(ENTRIES_IN_A_STRIP * toll));
        self.owed = self.owed.saturating_sub(strip);
        (self.strip, self.ran) = (strip, self.ran.saturating_add(strip));
        self.granted[usize::from(order.arm != Arm::Plain)] += strip;
        self.whole = at_entry && toll.is_some();
        (self.slot.renew, self.slot.toll) = (toll.is_some().into(), toll.unwrap_or(1));
        // Calls that began in an earlier strip may still be under way, and go on calling.
        self.slot.budget = if self.whole && !self.is_recursion() { 0 } else { strip as i64 };
        self.slot.whole = if self.whole { strip as i64 } else { 0 };
        compiler_fence(SeqCst);
        self.busy = false;
    }

    fn is_recursion(&self) -> bool {
        self.region.is_some_and(|region| region.flags & abi::RECURSION != 0)
    }

    /// The iterations of an entry, if entries may run whole in a strip of this length.
    fn toll(&self, order: Order, strip: u64) -> Option<u64> {
        let longest = match (self.is_recursion(), order.on_trial) {
            _ if self.slot.version != abi::PLAIN => 0,
            (true, _) => u64::MAX,
            (false, false) => strip,
            // A toll is only a guess of an entry's iterations, so a trial has no entries that pay one.
            (false, true) if self.slot.start != 0 => 0,
            (false, true) => strip / ENTRIES_IN_A_STRIP,
        };
        self.entries.length().filter(|&length| length <= longest)
    }

    /// Corrects the accounts for what the last strip has really run.
    fn settle_accounts(&mut self, at_entry: bool) {
        let (begun, strip) = (core::mem::take(&mut self.slot.entries), self.strip as i64);
        let left = if self.whole { self.slot.whole } else { self.slot.budget.max(0) }.min(strip);
        let used = strip.saturating_sub(left) as u64;
        self.ran = self.ran.saturating_add_signed(left.saturating_neg());
        // An allowance that was hardly used, or was much overrun, shows a long entry.
        let misjudged = self.whole && (!at_entry || left.unsigned_abs() > self.strip / 2);
        if self.is_recursion() && self.slot.version == abi::PLAIN {
            self.entries.skip(used);
        } else if misjudged {
            self.entries = Entries::default();
        } else if self.whole {
            self.entries.skip(0);
        } else {
            self.entries.count(begun, used, self.slot.mark.saturating_sub(left).clamp(0, strip) as u64);
        }
        self.owed += if !self.whole || misjudged { left.max(0) as u64 } else { 0 };
        let granted = &mut self.granted[usize::from(self.slot.version == abi::PREFETCHING)];
        *granted = granted.saturating_add_signed(left.saturating_neg());
    }

    fn review(&mut self, so_far: Review) -> Review {
        self.generators().map(|(_, generator)| generator.review()).fold(so_far, |all, one| Review {
            learning: all.learning || one.learning,
            again_in: all.again_in.min(one.again_in),
            warm_up: all.warm_up.max(one.warm_up),
        })
    }

    /// The order that the next strip belongs to.
    fn order(&mut self, needs: Review) -> Order {
        let (fulfilled, began, ran) = (self.owed == 0, self.order_began, self.ran.max(1));
        let (company, blind) = (self.company.into(), self.is_recursion() && self.entries.are_endless());
        let Some(governor) = self.governor() else {
            // A loop that is switched off still looks in now and then, to learn that its entries are short.
            self.owed = if settings::mode() == Mode::Off { 1 << 16 } else { ENDLESS };
            let arm = if settings::mode() == Mode::Off { Arm::Plain } else { Arm::Prefetch(0) };
            return Order { arm, iterations: ENDLESS, on_trial: false };
        };
        if !fulfilled {
            return governor.order();
        }
        let now = cycles::now();
        let (cycles, Review { learning, warm_up, .. }) = (now.wrapping_sub(began), needs);
        let outcome = Outcome { cycles, iterations: ran, blind, learning, warm_up, company };
        let order = if began == 0 { governor.order() } else { governor.next(outcome) };
        (self.owed, self.order_began, self.ran) = (order.iterations, now, 0);
        order
    }

    /// Prints what the region chose and what it measured.
    pub fn report(&mut self) {
        let mut line = sys::Text::<800>::EMPTY;
        let _ = self.describe(&mut line);
        sys::warn(format_args!("{line}"));
    }

    fn describe(&mut self, line: &mut sys::Text<800>) -> fmt::Result {
        let Some(region) = self.region else { return Ok(()) };
        // SAFETY: the pass ends the name with a zero byte.
        let name = unsafe { CStr::from_ptr(region.name.cast()) }.to_bytes();
        line.push(&name[..name.len().min(400)])?;
        let governor = self.governor().copied();
        let forced = if self.slot.version == abi::PREFETCHING { Arm::Prefetch(0) } else { Arm::Plain };
        match governor.map_or(forced, |governor| governor.champion) {
            Arm::Plain => write!(line, ": plain")?,
            Arm::Prefetch(shift) => {
                let distance = scaled(region.distance, scale_of(shift));
                write!(line, ": prefetching at distance {distance}")?;
            }
        }
        match governor {
            None => write!(line, "; not governed")?,
            Some(Governor { trials: 0, .. }) => write!(line, "; ended before its first trial did")?,
            Some(governor) => {
                let (plain, prefetch) = (Cycles(governor.plain_pace), Cycles(governor.prefetch_pace));
                write!(line, "; cycles an iteration: {plain} plain, {prefetch} prefetching")?;
                let share = 100 * self.granted[1] / (self.granted[0] + self.granted[1]).max(1);
                write!(
                    line,
                    "; {} trials, {} switches, {share}% prefetched",
                    governor.trials, governor.switches
                )?;
            }
        }
        self.replays().try_for_each(|replay| {
            let (hits, misses, entries) = replay.statistics();
            write!(line, "; replayed {hits} of {} accesses from {entries} entries", hits + misses)
        })
    }
}

fn scale_of(shift: i8) -> u64 {
    if shift < 0 { abi::SCALE_ONE >> -shift } else { abi::SCALE_ONE << shift }
}

fn scaled(distance: u64, scale: u64) -> u64 {
    (distance * scale / abi::SCALE_ONE).clamp(1, abi::MAX_DISTANCE)
}

/// A pace, printed to one decimal.
struct Cycles(u64);

impl fmt::Display for Cycles {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{}", self.0 / PACE_UNIT, self.0 % PACE_UNIT * 10 / PACE_UNIT)
    }
}
