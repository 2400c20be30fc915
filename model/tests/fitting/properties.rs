//! Seeded properties. `PROPTEST_CASES` runs more of them.

use forerun_model::Fitter;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::*;

fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn random_nests_come_back_as_one_nest(seed: u64) {
        let (trace, steps) = affine_nest(&mut Random(seed));
        // Neighbouring loops without a step look like one loop whose trip count need not be affine.
        if steps.len() > 3 && steps.windows(2).any(|pair| pair == [0, 0]) {
            checked_fit(&trace);
        } else {
            one_nest(&trace, steps.len());
        }
    }

    #[test]
    fn any_sequence_round_trips(trace in prop_oneof![vec(0..3_u64, 0..400), vec(any::<u64>(), 0..50)]) {
        checked_fit(&trace);
    }



    #[test]
    fn medleys_round_trip_however_they_are_pushed(seed: u64) {
        let random = &mut Random(seed);
        let trace = medley(random);
        let (mut fitter, mut rest) = (Fitter::new(), &trace[..]);
        while let [first, more @ ..] = rest {
            let stride = more.first().map_or(0, |second| second.wrapping_sub(*first));
            let run = 1 + rest.windows(2).take_while(|pair| pair[1].wrapping_sub(pair[0]) == stride).count();
            let taken = 1 + random.below(rest.len().min(40));
            if taken <= run { fitter.push_run(*first, stride, taken as u64) } else { fitter.push_slice(&rest[..taken]) }
            rest = &rest[taken..];
        }
        prop_assert!(fitter.finish() == checked_fit(&trace));
    }
}
