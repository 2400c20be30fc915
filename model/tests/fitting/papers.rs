//! The examples of the papers.

use forerun_model::{Level, Step, Trips};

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
