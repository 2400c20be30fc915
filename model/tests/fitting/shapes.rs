//! Families of nests, each over many sizes.

use forerun_model::{Fitter, Kind, Step, Trips};

use crate::support::*;

/// Fits the first `shown` addresses, which must be one nest that predicts the rest.
#[track_caller]
fn predicts(trace: &[u64], shown: usize, depth: usize) {
    let stream = one_nest(&trace[..shown], depth);
    assert!(stream.addresses().take(trace.len()).eq(trace.iter().copied()), "{shown} shown:\n{stream}");
}

#[test]
fn cholesky_of_any_size() {
    for n in (6..24).chain([47, 64]) {
        one_nest(&cholesky(n), 3);
    }
}

#[test]
fn loops_that_leave_no_mark_are_found() {
    let simplex = |t: &[i64]| t.last().map_or(120, |outer| outer + 1);
    one_nest(&nest(3, simplex, |t| 8 * t[0]), 3);
    one_nest(&nest(3, |t| t.first().map_or(110, |i| 110 - i), |t| 888 * t[0]), 3);
    one_nest(
        &nest(
            4,
            |t| [45, 45 - t.first().unwrap_or(&0), 1 + t.first().unwrap_or(&0), 9][t.len()],
            |t| 888 * t[0] + 8 * t[3],
        ),
        4,
    );
}

#[test]
fn every_long_prefix_predicts_the_rest() {
    for trace in
        [mcf(5, 17), rectangle(&[(5, 0), (40, 128), (3, 32)]), rectangle(&[(5, 9000), (7, 8), (9, 400)])]
    {
        for shown in (trace.len() * 3 / 10..trace.len()).step_by(7) {
            predicts(&trace, shown, 3);
        }
    }
    let trace = cholesky(20);
    (100..trace.len()).step_by(13).for_each(|shown| predicts(&trace, shown, 3));
}

#[test]
fn a_burst_may_start_and_end_anywhere() {
    let mut random = Random(2);
    let traces = [
        (rectangle(&[(12, 80_000), (3000, 24)]), 2),
        (rectangle(&[(300, 8), (100, 4096)]), 2),
        (rectangle(&[(9000, 128), (3, 32)]), 2),
        (mcf(1, 300), 2),
        (mcf(40, 40), 3),
        (cholesky(60), 3),
    ];
    for (trace, depth) in traces {
        for _ in 0..25 {
            let start = random.below(trace.len() - 8192);
            one_nest(&trace[start..start + 8192], depth);
        }
    }
}

#[test]
fn periods_of_any_length() {
    let mut random = Random(3);
    for period in [3, 5, 7, 16, 33, 100, 1000, 5000] {
        let gaps: Vec<i64> = (0..period).map(|_| 16 * random.below(1 << 20) as i64).collect();
        let advance = |address: &mut u64, gap: &i64| Some(std::mem::replace(address, *address + *gap as u64));
        let trace: Vec<u64> = gaps.iter().cycle().scan(BASE, advance).take(6 * period).collect();
        predicts(&trace, 4 * period + 1, 1);
        assert_eq!(checked_fit(&trace).shape().unwrap().levels[0].step, Step::Periodic(gaps));
    }
}

#[test]
fn periods_that_hide_short_runs() {
    let mut random = Random(4);
    for period in (4..60).chain([300]) {
        let gaps: Vec<u64> = (0..period).map(|_| 16 + 16 * random.below(4) as u64).collect();
        let advance = |address: &mut u64, gap: &u64| Some(std::mem::replace(address, *address + gap));
        let trace: Vec<u64> = gaps.iter().cycle().scan(BASE, advance).take(40 * period).collect();
        predicts(&trace, 20 * period + 3, period);
    }
}

#[test]
fn interleaved_intervals_of_constant_and_varying_size() {
    for (first, second) in [
        ((5, 0), (3, 0)),
        ((1, 0), (9, 0)),
        ((2, 0), (2, 0)),
        ((1, 1), (90, -1)),
        ((0, 1), (1, 0)),
        ((4, 2), (1, 3)),
    ] {
        let interval = |t: u64| {
            let count = |(constant, slope): (i64, i64)| (constant + slope * t as i64) as u64;
            let rows = (0..count(first)).map(move |j| BASE + 4096 * t + 8 * j);
            rows.chain((0..count(second)).map(move |j| 0x60_0000 - 48 * t + 72 * j))
        };
        let trace: Vec<u64> = (0..90).flat_map(interval).collect();
        predicts(&trace, trace.len() / 2 + 1, 3);
    }
}

#[test]
fn a_statement_between_rows_is_not_noise() {
    let trace: Vec<u64> =
        (0..900 * 101).map(|k| if k % 101 == 100 { 0x60_0000 + k } else { BASE + 8 * k }).collect();
    assert_eq!(one_nest(&trace, 2).exceptions().len(), 0);
}

#[test]
fn packed_triangles_and_tetrahedra() {
    for n in [8, 20, 51] {
        let triangle = |t: &[i64]| t.first().map_or(n, |i| i + 1);
        one_nest(&nest(2, triangle, |t| 8 * (t[0] * (t[0] + 1) / 2 + t[0] - t[1])), 2);
        let by_column = |t: &[i64]| 8 * ((t[0] + t[1]) * (t[0] + t[1] + 1) / 2 + t[0]);
        one_nest(&nest(2, |t| n - t.first().unwrap_or(&0), by_column), 2);
        one_nest(&nest(1, |_| n, |t| 8 * (t[0] * (t[0] + 3) / 2)), 1);
        let cell = |t: &[i64]| 8 * (t[0] * (t[0] + 1) * (t[0] + 2) / 6 + t[1] * (t[1] + 1) / 2 + t[1] - t[2]);
        one_nest(&nest(3, |t| t.last().map_or(n, |outer| outer + 1), cell), 3);
    }
}

#[test]
fn tiles_with_a_short_last_one() {
    for (size, tile) in [(200, 32), (100, 32), (70, 32), (97, 16), (50, 8), (50, 4), (64, 16), (23, 5)] {
        let stream = one_nest(&tiled(&[(size, tile); 2], &[8 * size, 8]), 4);
        let trips = if size % tile == 0 { Trips::Constant(tile as u64) } else { Trips::Tiled(tile as u64) };
        assert_eq!(stream.shape().unwrap().levels[3].trips, trips);
        one_nest(&tiled(&[(size, tile), (size + 9, tile + 1)], &[8, 8000]), 4);
    }
    for steps in [[800, 0, 8], [0, 8, 800], [800, 8, 0]] {
        one_nest(&tiled(&[(30, 8), (27, 8), (29, 8)], &steps), 6);
    }
}

#[test]
fn outliers_anywhere_stay_exceptions() {
    let mut random = Random(5);
    let traces = [
        (rectangle(&[(60, 4096), (60, 24)]), 2),
        (rectangle(&[(5, 80_000), (1000, 8)]), 2),
        (rectangle(&[(6, 0), (300, 128), (3, 32)]), 3),
        (rectangle(&[(3000, 64)]), 1),
        (mcf(5, 40), 3),
        (cholesky(30), 3),
    ];
    for (clean, depth) in traces {
        for round in 0..20 {
            let edge = [round / 2, clean.len() - 1 - round / 2][round % 2];
            let mut trace = clean.clone();
            for index in
                (0..clean.len() / 100).map(|_| random.below(clean.len())).chain([edge]).collect::<Vec<_>>()
            {
                trace[index] = random.word() >> 18;
            }
            let outliers = trace.iter().zip(&clean).filter(|(noisy, clean)| noisy != clean).count();
            assert_eq!(one_nest(&trace, depth).exceptions().len(), outliers);
        }
    }
}

#[test]
fn phases_keep_their_ranges() {
    let parts = [rectangle(&[(40, 4096), (50, 24)]), Random(6).addresses(300), cholesky(20), mcf(3, 30)];
    let stream = checked_fit(&parts.concat());
    let lengths: Vec<usize> = stream.phases().iter().map(|phase| phase.range().count()).collect();
    assert_eq!(lengths, parts.each_ref().map(Vec::len), "{stream}");
    assert_eq!(stream.phases()[1].kind(), Kind::Literal);
    assert_eq!(stream.coverage(), (stream.len() - 300) as f64 / stream.len() as f64);
    assert_eq!(stream.large_phase_coverage(0.4), 2000.0 / stream.len() as f64);
}

#[test]
fn phases_inside_a_loop() {
    let step = [rectangle(&[(20, 4096), (30, 24)]), vec![0x60_0010, 0x60_4000], cholesky(12)].concat();
    predicts(&step.repeat(9), 4 * step.len() + 17, 6);
}

#[test]
fn lists_that_shrink_are_learned() {
    let mut random = Random(7);
    for (size, passes) in [(10, 5), (12, 1), (25, 2), (40, 3), (64, 4), (150, 1)] {
        let stream = one_nest(&ks(size, passes, &mut random), 6);
        assert_eq!(stream.table().len(), passes * size * (size + 1) / 2, "{stream}");
    }
}

#[test]
fn other_schedules_are_learned() {
    let list = Random(8).addresses(200);
    let backwards: Vec<u64> = list.iter().rev().copied().collect();
    let growing: Vec<u64> = (0..200).flat_map(|length| backwards[199 - length..].to_vec()).collect();
    for trace in [list.repeat(9), growing, [&list[..], &backwards].concat().repeat(5)] {
        let stream = one_nest(&trace, 6);
        assert!(stream.shape().unwrap().learned && stream.table().len() <= 400, "{stream}");
    }
    predicts(&list.repeat(9), 500, 4);
    let long = Random(9).addresses(100_000);
    predicts(&long.repeat(4), 290_000, 4);
}

#[test]
fn depth_limits_keep_periodic_numbers() {
    let limited = |trace: &[u64], depth| {
        let mut fitter = Fitter::new().depth(depth);
        fitter.push_slice(trace);
        let stream = fitter.finish();
        check(&stream, trace);
        assert!(stream.phases().iter().all(|phase| phase.nest().depth() <= depth), "{stream}");
        stream
    };
    let series = limited(&[3, 3, 7, 13, 11, 23, 15, 33, 19, 43, 23], 1);
    assert!(series.to_string().ends_with("for t1 = 0 to 5\n  [4, 10]*t1 + 3\n"), "{series}");
    for depth in 1..=3 {
        assert_eq!(limited(&rectangle(&[(6, 9000), (50, 128), (3, 32)]), depth).phases().len(), 1);
        limited(&cholesky(20), depth);
    }
}

#[test]
fn far_predictions_wrap() {
    let stream = one_nest(&rectangle(&[(10, 1 << 20), (7, -8)]), 2);
    for index in [1 << 40, 1 << 60, u64::MAX] {
        assert_eq!(stream.at(index), BASE.wrapping_add((index / 7) << 20).wrapping_sub(8 * (index % 7)));
    }
    let row: u64 = 3_000_000_000;
    assert_eq!(one_nest(&mcf(1, 30), 2).at(row * (row + 1) / 2 + 5), BASE + 120 * (row - 5));
    let shrinking = cholesky(12);
    assert_eq!(one_nest(&shrinking, 3).at(1000 * shrinking.len() as u64 + 77), shrinking[77]);
}

#[test]
fn runs_are_not_expanded() {
    let mut fitter = Fitter::new();
    (0..1000).for_each(|row| fitter.push_run(row << 50, 8, (1 << 40) + row));
    let stream = fitter.finish();
    assert_eq!((stream.phases().len(), stream.len()), (1, (1000 << 40) + 499_500));
    assert_eq!(stream.at((2 << 40) + 4), (2 << 50) + 24);
}

#[test]
fn a_bounded_fitter_forgets_noise_and_keeps_nests() {
    let mut random = Random(10);
    let grid = rectangle(&[(500, 4096), (400, 8)]);
    let mut fitter = Fitter::bounded(64 << 10);
    [random.addresses(100_000), grid.clone(), random.addresses(100_000)]
        .iter()
        .for_each(|part| fitter.push_slice(part));
    let stream = fitter.finish();
    assert!(!stream.is_lossless() && serde_json::to_vec(&stream).unwrap().len() < 200_000);
    assert_eq!((stream.len(), stream.coverage()), (400_000, 0.5));
    assert!(stream.addresses().skip(100_000).take(grid.len()).eq(grid));
}

#[test]
fn a_bound_can_be_lowered_later() {
    let mut fitter = Fitter::new();
    fitter.push_slice(&Random(12).addresses(600_000));
    fitter.limit(64 << 10);
    let stream = fitter.finish();
    assert_eq!((stream.len(), stream.phases()[0].kind()), (600_000, Kind::Forgotten));
}

#[test]
fn rows_at_random_places_share_a_step() {
    let mut random = Random(11);
    let row = |first: u64| (0..20 + first / 16 % 50).map(move |j| first + 8 * j);
    let shape =
        checked_fit(&random.addresses(100).into_iter().flat_map(row).collect::<Vec<_>>()).shape().unwrap();
    assert!(shape.coverage < 0.05 && shape.step_coverage == 1.0, "{shape:?}");
    assert_eq!(checked_fit(&random.addresses(5000)).shape(), None);
}

#[test]
fn ragged_rows_are_shown_by_a_row_and_not_by_those_that_line_up() {
    let (mut random, mut start, mut trace) = (Random(3), 0x1000_0000, Vec::new());
    for row in 0..400 {
        let length = if (200..205).contains(&row) { 40 } else { 3 + random.below(30) as u64 };
        trace.extend((0..length).map(|column| start + 128 * column));
        start += 128 * (length + 1);
    }
    let stream = forerun_model::fit(&trace);
    assert!(stream.phases().iter().any(|phase| phase.accesses() >= 200), "{stream}");
    assert_eq!(
        stream.dominant_nest().unwrap(),
        "for t1 = 0 to 31\n  128*t1 + offset\n// and more like it, of other starts and lengths\n"
    );
}

#[test]
fn a_long_walk_may_lose_an_element_anywhere() {
    for lost in [0, 700, 1500, 2900] {
        let mut walk = Random(4).addresses(3000);
        let mut trace = walk.repeat(8);
        walk.remove(lost);
        trace.extend(walk.repeat(8));
        let stream = forerun_model::fit(&trace);
        check(&stream, &trace);
        assert!(stream.coverage() > 0.8, "{lost}: {stream}");
    }
}

#[test]
fn short_runs_that_two_nests_compete_for_are_fitted_in_the_end() {
    let repeats = [1, 2, 1, 3, 2, 1, 3, 2, 1, 3, 2, 1, 2, 1, 3, 2, 1, 3, 2, 1, 3, 2, 1, 3, 1];
    let places = [
        301952, 512384, 144528, 1569632, 1056000, 2151120, 1703280, 1737024, 1490048, 722816, 2063040,
        1047232, 161664, 529920, 1866288, 1025312, 1782592, 337024, 915712, 1218208, 262496, 0, 2013088,
        1460144, 1678304,
    ];
    let runs = places.into_iter().zip(repeats).flat_map(|(place, times)| std::iter::repeat_n(place, times));
    checked_fit(&runs.collect::<Vec<_>>());
}
