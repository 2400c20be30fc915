//! How many analysis threads there are, which rings each has, and where each runs.
//!
//! It is arithmetic on measurements and touches no thread, so tests can run it on any machine's model.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use forerun_runtime::record::live::WORKERS;

use super::topology::Topology;

/// A thread this busy has no reserve left.
const SATURATED: f64 = 0.8;
/// A ring this full makes its sender wait.
const BACKED_UP: f64 = 0.7;
/// A thread is retired when the others would be less busy than this, for so many periods on end.
const RELAXED: f64 = 0.5;
const CALM_PERIODS: u32 = 25;
/// A ring or a thread with less work than this gets no processor of its own.
const ACTIVE: f64 = 0.02;
/// A ring moves only if that evens two threads' loads by this much: its analysis must warm a new cache.
const WORTH_MOVING: f64 = 0.1;
/// What it costs a thread, in load, to read a ring from under another last-level cache.
const FAR: f64 = 0.25;

/// What the monitor has seen of one ring.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RingLoad {
    /// Where its sender runs.
    pub processor: usize,
    /// The share of a processor that its analysis takes.
    pub busy: f64,
    /// The share of the ring that waits.
    pub backlog: f64,
    /// The analysis thread that has it.
    pub worker: Option<usize>,
}

impl RingLoad {
    /// Takes in one period's measurements. Half of the past is kept, so one burst decides nothing.
    pub fn observe(&mut self, processor: usize, busy: f64, backlog: f64) {
        self.processor = processor;
        self.busy = (self.busy + busy.min(1.0)) / 2.0;
        self.backlog = (self.backlog + backlog) / 2.0;
    }

    fn is_active(&self) -> bool {
        self.busy >= ACTIVE || self.backlog >= BACKED_UP
    }
}

pub struct Policy {
    topology: Topology,
    calm_periods: u32,
}

fn of(rings: &[RingLoad], worker: usize) -> impl Iterator<Item = &RingLoad> {
    rings.iter().filter(move |ring| ring.worker == Some(worker))
}

fn load(rings: &[RingLoad], worker: usize) -> f64 {
    of(rings, worker).map(|ring| ring.busy).sum()
}

impl Policy {
    pub fn new(topology: Topology) -> Self {
        Self { topology, calm_periods: 0 }
    }

    fn allowed(&self) -> impl Iterator<Item = usize> {
        self.topology.allowed.iter().copied()
    }

    /// How many analysis threads there should be. It is called once a period.
    pub fn count(&mut self, workers: usize, rings: &[RingLoad]) -> usize {
        // A ring is analysed in order, so another thread only helps one that has several.
        let lags = |&worker: &usize| {
            let load = load(rings, worker);
            let is_behind =
                load > SATURATED || load > RELAXED && of(rings, worker).any(|ring| ring.backlog >= BACKED_UP);
            is_behind
                && of(rings, worker).filter(|ring| ring.busy > ACTIVE / 4.0 || ring.is_active()).count() > 1
        };
        let lagging = (0..workers).filter(lags).count();
        let total: f64 = rings.iter().map(|ring| ring.busy).sum();
        let is_calm = lagging == 0 && total < RELAXED * (workers - 1) as f64;
        self.calm_periods = if is_calm { self.calm_periods + 1 } else { 0 };
        if self.calm_periods >= CALM_PERIODS {
            return workers - 1;
        }
        let most = match self.topology.allowed.len() {
            0 => WORKERS,
            allowed => allowed.min(WORKERS),
        };
        // A thread without rings is used before another is added.
        let idle = (0..workers).filter(|&worker| load(rings, worker) < ACTIVE).count();
        (workers + lagging.saturating_sub(idle)).min(most.min(rings.len()).max(workers))
    }

    /// Gives each ring a thread, and returns for each thread its processor, if it should be pinned.
    pub fn arrange(&self, current: &[Option<usize>], rings: &mut [RingLoad]) -> Vec<Option<usize>> {
        self.assign(current.len(), rings);
        self.place(current, rings)
    }

    /// Where light work goes: away from the senders, if possible. Linux tends to wake a thread on the
    /// processor of the one that woke it, above all in a virtual machine, and so makes a sender wait.
    pub fn spare(&self, rings: &[RingLoad]) -> Vec<usize> {
        let senders: BTreeSet<_> = rings.iter().map(|ring| ring.processor).collect();
        let spare: Vec<_> = self.allowed().filter(|processor| !senders.contains(processor)).collect();
        if spare.is_empty() { self.allowed().collect() } else { spare }
    }

    /// Where a thread may run. A busy one that found no free processor shares all with the senders.
    pub fn range(&self, worker: usize, pinned: Option<usize>, rings: &[RingLoad]) -> Vec<usize> {
        match pinned {
            Some(processor) => vec![processor],
            None if Self::home(rings, worker).is_some() => self.allowed().collect(),
            None => self.spare(rings),
        }
    }

    /// Where a thread's busiest sender runs.
    fn home(rings: &[RingLoad], worker: usize) -> Option<usize> {
        let busiest =
            of(rings, worker).filter(|ring| ring.is_active()).max_by(|a, b| a.busy.total_cmp(&b.busy));
        busiest.map(|ring| ring.processor)
    }

    fn assign(&self, workers: usize, rings: &mut [RingLoad]) {
        let cache = |processor| self.topology.groups(processor).last_cache;
        let mut loads: Vec<_> = (0..workers).map(|worker| load(rings, worker)).collect();
        let mut caches: Vec<_> = (0..workers).map(|worker| Self::home(rings, worker).map(cache)).collect();
        let mut order: Vec<_> = (0..rings.len()).collect();
        order.sort_by(|&a, &b| rings[b].busy.total_cmp(&rings[a].busy));
        for number in order {
            let ring = &mut rings[number];
            let owner = ring.worker.filter(|&worker| worker < workers);
            if owner.is_some() && ring.busy == 0.0 {
                continue;
            }
            // What the ring would find at each thread, besides itself.
            let cost = |worker: usize| {
                let is_far = caches[worker].is_some_and(|home| home != cache(ring.processor));
                let own = if owner == Some(worker) { ring.busy + WORTH_MOVING } else { 0.0 };
                loads[worker] - own + if is_far { FAR } else { 0.0 }
            };
            let best = (0..workers).min_by(|&a, &b| cost(a).total_cmp(&cost(b))).unwrap_or(0);
            if let Some(owner) = owner {
                loads[owner] -= ring.busy;
            }
            // New rings have shown no load yet, and must not all go to one thread.
            loads[best] += if owner.is_some() { ring.busy } else { ring.busy.max(ACTIVE) };
            caches[best] = caches[best].or(ring.is_active().then(|| cache(ring.processor)));
            ring.worker = Some(best);
        }
    }

    /// The best processor is on a core of its own under the sender's last-level cache: records then
    /// cross through that cache, and the analysis evicts nothing from the sender's inner ones.
    fn place(&self, current: &[Option<usize>], rings: &[RingLoad]) -> Vec<Option<usize>> {
        let mut taken: BTreeSet<_> =
            rings.iter().filter(|ring| ring.is_active()).map(|ring| ring.processor).collect();
        let mut placed = vec![None; current.len()];
        // Threads that have a processor choose first, so that none is displaced by a newcomer.
        let mut order: Vec<_> = (0..current.len()).collect();
        order.sort_by_key(|&worker| current[worker].is_none());
        for worker in order {
            let Some(home) = Self::home(rings, worker).map(|home| self.topology.groups(home)) else {
                continue;
            };
            let busy_cores: BTreeSet<_> =
                taken.iter().map(|&processor| self.topology.groups(processor).core).collect();
            let cost = |&processor: &usize| {
                let groups = self.topology.groups(processor);
                let is_another_threads =
                    current[worker] != Some(processor) && current.contains(&Some(processor));
                (
                    is_another_threads,
                    groups.package != home.package,
                    busy_cores.contains(&groups.core),
                    groups.last_cache != home.last_cache,
                    current[worker] != Some(processor),
                )
            };
            placed[worker] = self.allowed().filter(|processor| !taken.contains(processor)).min_by_key(cost);
            taken.extend(placed[worker]);
        }
        placed
    }
}
