//! One thread's state for one region: it joins the governor, the pacer and the generators.

use core::ffi::CStr;
use core::fmt::{self, Write};
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::compiler_fence;
use core::{ptr, slice};

use super::abi::{self, Kind, Region, Site, Slot};
use super::governor::{Arm, Governor, Order, Outcome, Role, START, START_TO_LEARN};
use super::nest::{Cycle, Odometer};
use super::pacer::{ENDLESS, Grant, Pacer, Progress, Shape};
use super::settings::{self, Mode};
use super::{Generator, Replay, Review, huge_pages};
use crate::sys::{self, cycles};

/// The bytes of stack within which a recursion may run our versions, whose frames are larger than the original's.
const STACK_WINDOW: u64 = 64 << 10;

/// A slot and what the runtime keeps behind it. All zero means not started.
#[repr(C)]
pub struct State {
    pub slot: Slot,
    /// The next started region of the same block.
    pub next: *mut State,
    region: Option<&'static Region>,
    /// Valid once `start` has returned.
    governor: core::mem::MaybeUninit<Governor>,
    pacer: Pacer,
    /// When the last call ended, or zero; and the budget and credit from which to count what has run since.
    since: u64,
    budget: i64,
    credit: i64,
    /// The iterations that the generators need after a gap.
    warm_up: u64,
    /// For the report: the cycles without and with prefetches.
    cycles: [u64; 2],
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
            Kind::Cycle => &mut *state.cast::<Cycle>(),
            Kind::Odometer => &mut *state.cast::<Odometer>(),
            Kind::Replay => &mut *state.cast::<Replay>(),
        }
    }
}

impl State {
    pub fn started(&self) -> bool {
        self.region.is_some()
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
        let tunable = region.flags & abi::TUNABLE != 0;
        self.busy = true;
        compiler_fence(SeqCst);
        self.region = Some(region);
        let start = if self.replays().count() > 0 { START_TO_LEARN } else { START };
        self.governor.write(Governor::new(region.expected_percent, start, tunable, cycles::now()));
        self.replays().for_each(|replay| replay.allowance = Some(&settings::ALLOWANCE));
        self.generators().for_each(|(site, generator)| generator.start(site.shape));
        compiler_fence(SeqCst);
        self.busy = false;
    }

    /// Drops what belongs to a thread that has ended. The next thread inherits the rest.
    pub fn leave_thread(&mut self) {
        self.replays().for_each(|replay| replay.forget());
        (self.since, self.slot.budget, self.slot.credit, self.slot.stack_floor) = (0, 0, 0, 0);
    }

    /// The governor, unless the plan or the environment has overruled it.
    fn governor(&mut self) -> Option<&mut Governor> {
        let governed = self.region?.flags & abi::GOVERNED != 0 && settings::mode() == Mode::Auto;
        // SAFETY: `start` has written the governor, and `busy` kept other calls out until then.
        governed.then(|| unsafe { self.governor.assume_init_mut() })
    }

    /// Ends a strip or a credit, and grants the next. `cost` is that of the invocation at the gate, if there is one.
    pub fn next_strip(&mut self, cost: u64) {
        if self.busy {
            self.slot.budget = 64;
            return;
        }
        self.busy = true;
        compiler_fence(SeqCst);
        let here = ptr::from_ref(&cost) as u64;
        self.slot.stack_floor = self.slot.stack_floor.max(here.saturating_sub(STACK_WINDOW));
        // An epoch is far shorter than the time between reviews, so the one at its end must not count in it.
        let epoch_end = self.governor().filter(|it| it.order().role == Role::Epoch).map(|_| cycles::now());
        let mut needs = if self.slot.version == abi::PREFETCHING { self.review() } else { Review::NOTHING };
        let order = self.order(cost, needs.learning, epoch_end);
        let arm = order.map_or_else(forced_arm, |order| order.arm);
        if let Arm::Prefetch(shift) = arm
            && (self.slot.version != abi::PREFETCHING || self.slot.scale != scale_of(shift))
        {
            self.aim(scale_of(shift));
            needs = self.review();
        }
        let grant = match order {
            Some(order) => self.pacer.grant(self.shape(), order, self.warm_up, cost),
            None if arm == Arm::Plain && cost > 0 => Grant::Credit(ENDLESS),
            None => Grant::Strip(ENDLESS, arm == Arm::Plain),
        };
        let (budget, granted, version) = match grant {
            Grant::Credit(granted) => (0, granted.min(ENDLESS), abi::ORIGINAL),
            Grant::Strip(budget, true) => (budget, 0, abi::ORIGINAL),
            Grant::Strip(budget, false) if arm == Arm::Plain => (budget, 0, abi::COUNTING),
            Grant::Strip(budget, false) => (budget.min(needs.again_in).max(1), 0, abi::PREFETCHING),
        };
        (self.budget, self.credit) = (budget.min(ENDLESS) as i64, granted.wrapping_add(cost) as i64);
        (self.slot.budget, self.slot.version, self.slot.credit) = (self.budget, version, granted as i64);
        compiler_fence(SeqCst);
        self.busy = false;
    }

    /// The cycles for which it will go on resting without prefetches. Its function's entry gate has kept all
    /// invocations away for the last `bypassed`.
    pub fn rest_left(&mut self, bypassed: u64, now: u64) -> u64 {
        if self.busy {
            return 0;
        }
        match self.governor().map(|governor| governor.order()) {
            None if forced_arm() == Arm::Plain => ENDLESS,
            Some(order @ Order { arm: Arm::Plain, role: Role::Rest, .. }) if self.since != 0 => {
                let bypassed = bypassed.min(now.saturating_sub(self.since));
                self.since += bypassed;
                self.cycles[0] += bypassed >> 8;
                self.pacer.bypass(order, bypassed).saturating_sub(now.saturating_sub(self.since))
            }
            _ => 0,
        }
    }

    fn shape(&self) -> Shape {
        match self.region.map_or(0, |region| region.flags & (abi::COUNTED | abi::RECURSION)) {
            0 => Shape::Uncounted,
            abi::COUNTED => Shape::Counted,
            _ => Shape::Recursion,
        }
    }

    /// Books what has run since the last call, and gives the order that the next strip belongs to.
    fn order(&mut self, cost: u64, learning: bool, now: Option<u64>) -> Option<Order> {
        let (order, now) = (self.governor()?.order(), now.unwrap_or_else(cycles::now));
        let since = core::mem::replace(&mut self.since, now);
        if since == 0 {
            return Some(order);
        }
        let progress = Progress {
            cycles: now.saturating_sub(since),
            iterations: self.budget.saturating_sub(self.slot.budget).max(0) as u64,
            spent: self.credit.wrapping_sub(self.slot.credit).wrapping_sub(cost as i64).max(0) as u64,
        };
        self.cycles[usize::from(order.arm != Arm::Plain)] += progress.cycles >> 8;
        self.pacer.advance(self.shape(), order, progress, cost > 0);
        let Some(outcome) = self.pacer.finish(self.shape(), order, self.warm_up) else { return Some(order) };
        let next = self.governor()?.next(Outcome { learning, ..outcome });
        if next.role == Role::Rest {
            // No trial is timing this.
            huge_pages::collapse_if_due();
            self.since = cycles::now();
        }
        if next.role == Role::Rest && next.arm == Arm::Plain {
            self.generators().for_each(|(_, generator)| generator.give_up());
        }
        Some(next)
    }

    /// Starts the generators at a distance.
    fn aim(&mut self, scale: u64) {
        let resumes = self.slot.version != abi::PREFETCHING;
        self.slot.scale = scale;
        for (site, generator) in self.generators() {
            if resumes {
                generator.resume();
            }
            generator.aim(scaled(site.distance, scale));
        }
    }

    fn review(&mut self) -> Review {
        let all = self.generators().map(|(_, it)| it.review()).fold(Review::NOTHING, |all, one| Review {
            learning: all.learning || one.learning,
            again_in: all.again_in.min(one.again_in),
            warm_up: all.warm_up.max(one.warm_up),
        });
        let distance = self.region.map_or(0, |region| scaled(region.distance, self.slot.scale));
        self.warm_up = all.warm_up + distance;
        all
    }

    /// Reports what the region chose and what it measured.
    pub fn report(&mut self) {
        if self.busy {
            return;
        }
        let mut line = sys::Text::<800>::EMPTY;
        let _ = self.describe(&mut line);
        settings::report_line(format_args!("{line}"));
    }

    fn describe(&mut self, line: &mut sys::Text<800>) -> fmt::Result {
        let Some(region) = self.region else { return Ok(()) };
        // SAFETY: the pass ends the name with a zero byte.
        let name = unsafe { CStr::from_ptr(region.name.cast()) }.to_bytes();
        line.push(&name[..name.len().min(400)])?;
        let governor = self.governor().copied();
        match governor.map_or_else(forced_arm, |governor| governor.best()) {
            Arm::Plain => write!(line, ": plain")?,
            Arm::Prefetch(shift) => {
                write!(line, ": prefetching at distance {}", scaled(region.distance, scale_of(shift)))?;
            }
        }
        match governor.map(|governor| governor.speed_percent()) {
            None => write!(line, "; not governed")?,
            Some(_) if self.cycles.contains(&0) => write!(line, "; ended before its first trial did")?,
            Some(speed) => {
                let share = 100 * self.cycles[1] / (self.cycles[0] + self.cycles[1]);
                write!(line, "; speed-up with prefetches {}.{:02}", speed / 100, speed % 100)?;
                write!(line, "; prefetched {share}% of the time")?;
            }
        }
        self.replays().try_for_each(|replay| {
            let (hits, misses, entries) = replay.statistics();
            write!(line, "; replayed {hits} of {} accesses from {entries} entries", hits + misses)
        })
    }
}

/// What runs where no governor chooses.
fn forced_arm() -> Arm {
    if settings::mode() == Mode::Off { Arm::Plain } else { Arm::Prefetch(0) }
}

fn scale_of(shift: i8) -> u64 {
    if shift < 0 { abi::SCALE_ONE >> -shift } else { abi::SCALE_ONE << shift }
}

fn scaled(distance: u64, scale: u64) -> u64 {
    (distance * scale / abi::SCALE_ONE).clamp(1, abi::MAX_DISTANCE)
}
