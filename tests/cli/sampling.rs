//! What the sampler takes from a loop.

use forerun_profile::samples::Profile;

use crate::recording::*;
use crate::support::{Project, for_each_clang};

fn run(project: &Project, arguments: &str) -> (Profile, u64) {
    let steps = project.ok(&format!("rm -rf profile; ./lists {arguments}"));
    (profile_in(project, "profile"), steps.trim().parse().unwrap())
}

#[test]
fn rounds_grow_with_the_logarithm_of_the_iterations() {
    let project = stage1("lists");
    for (arguments, rounds) in
        [("1000 1", 0..=0), ("30000 1", 3..=8), ("100000 20", 12..=20), ("10000 9000", 20..=30)]
    {
        let (profile, steps) = run(&project, &format!("straight {arguments}"));
        let samples = walk(&profile);
        assert_eq!(samples.iterations, steps);
        assert_eq!(samples.entries.to_string(), arguments.split(' ').nth(1).unwrap());
        assert!(
            rounds.contains(&samples.cycles_per_iteration.total()),
            "{arguments}: {} rounds",
            samples.cycles_per_iteration.total()
        );
        let timed = function(&profile, "walk").sites[0].latency.total();
        assert!(
            (64 * samples.cycles_per_iteration.total().saturating_sub(1)
                ..=128 * samples.cycles_per_iteration.total())
                .contains(&timed)
        );
        if steps > 1_000_000 {
            assert_straight_bursts(samples);
            assert!(samples.bursts.iter().map(|burst| burst.iterations).sum::<u64>() < steps / 30);
            assert!(samples.bursts.iter().all(|burst| burst.accesses.len() as u64 == burst.iterations));
        }
    }
}

#[test]
fn long_entries_get_series_and_short_ones_lie_in_bursts() {
    let project = stage1("lists");
    // The first series of the second run is cut off by the end.
    for (arguments, longest) in [("straight 5000 200", 32..=32), ("straight 5000 10", 3..=9)] {
        let (profile, _) = run(&project, arguments);
        let series = &walk(&profile).series;
        assert!(longest.contains(&series.iter().map(|series| series.entries.len()).max().unwrap()));
        for pair in series.iter().flat_map(|series| series.entries.windows(2)) {
            assert_eq!(pair[1].trips, pair[0].trips - 1);
            assert_eq!(pair[0].first.len(), 2);
            assert_eq!(pair[1].first[0], pair[0].first[1]);
        }
    }
    let (profile, _) = run(&project, "straight 60 60");
    assert_eq!(walk(&profile).series, []);
    assert!(walk(&profile).bursts[0].entries.len() >= 8);
}

#[test]
fn short_entries_of_a_counted_inner_loop_are_all_counted_and_lie_in_bursts() {
    for_each_clang(|project| {
        project.write(
            "rows.c",
            "long cells[7], sums[7];
            int main(int argc, char **argv) {
              for (long row = 0; row < 700000; row++) {
                for (long i = 0; i <= row % (6 + argc); i++) sums[i] += cells[i];
                __asm__ volatile(\"\" ::: \"memory\");
              }
            }",
        );
        project.ok("forerun-cc -O2 -fforerun-generate=profile rows.c -o rows; ./rows");
        let profile = profile_in(project, "profile");
        let inner = &function(&profile, "main").loops[1];
        assert_eq!((inner.entries, inner.iterations), (700_000, 2_800_000));
        assert!(!inner.bursts.is_empty());
        for burst in &inner.bursts {
            assert_eq!(burst.accesses.len() as u64, 2 * burst.iterations);
            let trips: Vec<_> = burst.entries.windows(2).map(|pair| (pair[1] - pair[0]) / 2).collect();
            assert!(
                trips.len() > 100 && trips.windows(2).all(|pair| pair[1] == pair[0] % 7 + 1),
                "{trips:?}"
            );
        }
    });
}

#[test]
fn marks_tell_a_repeated_walk_from_others() {
    let project = stage1("lists");
    for (arguments, percent_in_order, length) in [
        ("shuffled 40000 16", 85..=100, Some(40_000)),
        ("shuffled 2000000 3", 55..=75, Some(2_000_000)),
        ("shuffled 500000 1", 0..=0, None),
        ("afresh 40000 100", 0..=15, None),
    ] {
        let (profile, _) = run(&project, arguments);
        let repeats = &function(&profile, "walk").sites[0].repeats;
        assert!(
            percent_in_order.contains(&(100 * repeats.in_order / repeats.marks)),
            "{arguments}: {repeats:?}"
        );
        if let Some(length) = length {
            assert!((length / 2..length * 2).contains(&repeats.distance.percentile(50).unwrap()));
        }
    }
}

#[test]
fn a_pause_keeps_iterations_out() {
    let project = stage1("process");
    project.ok("./process pause");
    let iterations = walk(&profile_in(&project, "profile")).iterations;
    assert!((1_900_000..2_100_000).contains(&iterations), "{iterations}");

    project.ok("forerun record -o whole --function walk -- ./process pause");
    assert_eq!(function(&profile_in(&project, "whole"), "walk").sites[0].whole[0].accesses, 2_000_000);
}
