//! The policy on simulated machines.

use proptest::prelude::*;

use super::*;
use crate::live::topology::Groups;

/// A machine whose senders each want a share of a processor's worth of analysis.
struct Simulation {
    topology: Topology,
    policy: Policy,
    demands: Vec<f64>,
    rings: Vec<RingLoad>,
    workers: Vec<Option<usize>>,
    /// How often a thread or a ring was moved.
    moves: usize,
}

/// Neighbouring processors share a core, a cache and a package, in groups of these sizes.
fn machine(processors: usize, [core, cache, package]: [usize; 3]) -> Topology {
    let groups =
        |n: usize| Groups { core: n - n % core, last_cache: n - n % cache, package: n - n % package };
    Topology {
        processors: (0..processors).map(|n| (n, groups(n))).collect(),
        allowed: (0..processors).collect(),
    }
}

impl Simulation {
    fn new(topology: Topology, senders: &[(usize, f64)]) -> Self {
        Self {
            policy: Policy::new(topology.clone()),
            topology,
            demands: senders.iter().map(|&(_, demand)| demand).collect(),
            rings: senders
                .iter()
                .map(|&(processor, _)| RingLoad { processor, ..RingLoad::default() })
                .collect(),
            workers: vec![None],
            moves: 0,
        }
    }

    fn demand_on(&self, worker: Option<usize>) -> f64 {
        self.rings
            .iter()
            .zip(&self.demands)
            .filter(|(ring, _)| ring.worker == worker)
            .map(|(_, demand)| demand)
            .sum()
    }

    fn run(&mut self, periods: usize) -> &mut Self {
        self.moves = 0;
        for _ in 0..periods {
            let shares: Vec<_> = self.rings.iter().map(|ring| self.demand_on(ring.worker).max(1.0)).collect();
            for ((ring, demand), share) in self.rings.iter_mut().zip(&self.demands).zip(shares) {
                let backlog = if share > 1.0 && *demand > 0.0 { 1.0 } else { demand / 4.0 };
                ring.observe(ring.processor, demand / share, backlog);
            }
            let (earlier_workers, earlier_rings) = (self.workers.clone(), self.rings.clone());
            self.workers.resize(self.policy.count(self.workers.len(), &self.rings), None);
            self.workers = self.policy.arrange(&self.workers, &mut self.rings);
            self.moves += usize::from(self.workers != earlier_workers);
            self.moves +=
                self.rings.iter().zip(earlier_rings).filter(|(now, then)| now.worker != then.worker).count();
            self.check();
        }
        self
    }

    /// What must hold after every decision.
    fn check(&self) {
        assert!((1..=self.topology.allowed.len()).contains(&self.workers.len()));
        assert!(self.rings.iter().all(|ring| ring.worker.is_some_and(|worker| worker < self.workers.len())));
        let mut taken: BTreeSet<_> =
            self.rings.iter().filter(|ring| ring.is_active()).map(|ring| ring.processor).collect();
        for processor in self.workers.iter().flatten() {
            assert!(self.topology.allowed.contains(processor), "{processor} is not allowed");
            assert!(taken.insert(*processor), "{processor} has other work");
        }
        for (worker, &pinned) in self.workers.iter().enumerate() {
            let range = self.policy.range(worker, pinned, &self.rings);
            assert!(!range.is_empty() && range.iter().all(|each| self.topology.allowed.contains(each)));
        }
    }

    fn keeps_pace(&self) -> bool {
        (0..self.workers.len()).all(|worker| self.demand_on(Some(worker)) <= 1.0)
    }
}

#[test]
fn a_thread_sits_on_its_own_core_under_the_senders_cache_and_follows_it() {
    let mut simulation = Simulation::new(machine(64, [2, 16, 32]), &[(21, 0.6)]);
    for sender in [21, 50, 0] {
        simulation.rings[0].processor = sender;
        let [Some(processor)] = simulation.run(5).workers[..] else { panic!("{:?}", simulation.workers) };
        assert_eq!(processor / 16, sender / 16);
        assert_ne!(processor / 2, sender / 2);
    }
}

#[test]
fn two_processors_are_shared_out_and_a_full_machine_is_left_to_the_scheduler() {
    assert_eq!(Simulation::new(machine(2, [1, 2, 2]), &[(1, 0.9)]).run(50).workers, [Some(0)]);
    assert_eq!(Simulation::new(machine(2, [1, 2, 2]), &[(0, 0.9), (1, 0.9)]).run(50).workers, [None, None]);
}

#[test]
fn a_light_sampled_load_gets_one_thread_that_keeps_off_the_senders_processors() {
    for (senders, range) in [(32, 32..64), (64, 0..64)] {
        let senders: Vec<_> = (0..senders).map(|processor| (processor, 0.005)).collect();
        let mut simulation = Simulation::new(machine(64, [2, 16, 32]), &senders);
        assert_eq!(simulation.run(100).workers, [None]);
        assert_eq!(simulation.policy.range(0, None, &simulation.rings), Vec::from_iter(range));
    }
}

#[test]
fn senders_under_different_caches_get_threads_under_their_own() {
    let mut simulation =
        Simulation::new(machine(32, [1, 8, 16]), &[(0, 0.7), (9, 0.7), (18, 0.7), (27, 0.7)]);
    simulation.run(30);
    for ring in &simulation.rings {
        assert_eq!(simulation.workers[ring.worker.unwrap()].unwrap() / 8, ring.processor / 8);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: proptest::test_runner::RngSeed::Fixed(7), ..ProptestConfig::default() })]

    #[test]
    fn on_any_machine_the_analysis_catches_up_settles_and_retires(
        processors in 2..=64_usize,
        sizes in (1..=2_usize, 1..=8_usize, 1..=4_usize),
        forbidden in any::<(u64, u64)>(),
        senders in prop::collection::vec((0..64_usize, 0.03..0.95), 1..24),
    ) {
        let mut topology = machine(processors, [sizes.0, sizes.0 * sizes.1, sizes.0 * sizes.1 * sizes.2]);
        topology.allowed.retain(|&n| n == 0 || (forbidden.0 & forbidden.1) >> n & 1 == 0);
        let allowed = topology.allowed.len();
        let senders: Vec<_> = senders.iter().map(|&(processor, demand)| (processor % processors, demand)).collect();
        let mut simulation = Simulation::new(topology, &senders);

        simulation.run(120);
        prop_assert!(simulation.keeps_pace() || simulation.workers.len() == allowed);
        let total: f64 = simulation.demands.iter().sum();
        prop_assert!(simulation.workers.len() as f64 <= total / RELAXED + 1.0);
        if simulation.keeps_pace() {
            prop_assert_eq!(simulation.run(40).moves, 0);
        }

        simulation.demands.fill(0.0);
        prop_assert_eq!(&simulation.run(70).workers, &[None]);
    }
}
