//! The examples of the papers.

use forerun_model::{Level, Step, Trips, fit, fit_as_paper};

use crate::support::*;

#[test]
fn example_1_has_a_partial_last_interval() {
    let stream = one_nest(&[3, 3, 7, 13, 11, 23, 15, 33, 19, 43, 23], 2);
    assert!(
        stream.to_string().ends_with("for t1 = 0 to 5\n  for t2 = 0 to 1\n    4*t1 + 6*t1*t2 + 3\n"),
        "{stream}"
    );
    assert_eq!(stream.at(11), 53);
}

#[test]
fn cholesky_is_one_nest() {
    let text = one_nest(&cholesky(32), 3).dominant_nest().unwrap();
    assert_eq!(
        text,
        "for t1 = 0 to 29\n  for t2 = 0 to 29 - t1\n    for t3 = 0 to t1\n      256*t1 + 8*t3 + offset\n"
    );
}

#[test]
fn mcf_keeps_its_short_rows() {
    let stream = one_nest(&mcf(4, 70), 3);
    let level = |trips, step| Level { trips, step: Step::Constant(step) };
    let levels = [level(Trips::Constant(4), 0), level(Trips::Constant(70), 120), level(Trips::Varying, -120)];
    assert_eq!(stream.shape().unwrap().levels, levels);
}

#[test]
fn equake_has_its_three_blocks() {
    let text = one_nest(&rectangle(&[(5, 0), (700, 128), (3, 32)]), 3).dominant_nest().unwrap();
    assert_eq!(
        text,
        "for t1 = 0 to 4\n  for t2 = 0 to 699\n    for t3 = 0 to 2\n      128*t2 + 32*t3 + offset\n"
    );
}

#[test]
fn ks_prints_as_figure_3() {
    let figure = "\
for t1 = 0 to 3
  for t2 = 0 to 29
    for t3 = 0 to 0  // learning phase
      for t4 = 0 to 29 - t2
        T[t4] = accessed address
    for t3 = 1 to 29 - t2  // prediction phase
      for t4 = 0 to 29 - t2
        T[t4]
";
    let stream = one_nest(&ks(30, 4, &mut Random(1)), 6);
    assert_eq!(stream.dominant_nest().unwrap(), figure);
    assert!(stream.shape().unwrap().learned);
}

#[test]
fn figure_2_agrees_where_intervals_have_one_size() {
    let mut random = Random(1);
    let product = nest(2, |t| [40, 10][t.len()], |t| (6 * t[1] + 4) * t[0] + 3);
    let mut traces =
        vec![vec![3, 3, 7, 13, 11, 23, 15, 33, 19, 43, 23], vec![0, 8, 16], vec![7; 50], product];
    for depth in (1..=4).cycle().take(40) {
        let mut level = |_| (3 + random.below(5) as i64, 8 * random.below(100_000) as i64);
        traces.push(rectangle(&(0..depth).map(&mut level).collect::<Vec<_>>()));
    }
    for trace in traces {
        assert_eq!(fit_as_paper(&trace, 16).unwrap(), fit(&trace));
    }
}

#[test]
fn figure_2_is_lossless_where_they_do_not() {
    for trace in [cholesky(12), mcf(4, 12), Random(2).addresses(200), vec![5], vec![]] {
        check(&fit_as_paper(&trace, 16).unwrap(), &trace);
    }
    assert!(fit_as_paper(&cholesky(12), 16).unwrap().phases().len() > 1);
    assert_eq!(fit_as_paper(&[0; 9000], 16), None);
}
