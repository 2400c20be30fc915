//! Traces whose right answer is known, and the one check that every model must pass.

use forerun_model::{Model, Stream, fit};

pub const BASE: u64 = 0x5581_0000_0000;

/// SplitMix64.
pub struct Random(pub u64);

impl Random {
    pub fn word(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn below(&mut self, limit: usize) -> usize {
        (self.word() % limit as u64) as usize
    }

    pub fn addresses(&mut self, count: usize) -> Vec<u64> {
        (0..count).map(|_| BASE + 16 * (self.word() >> 36)).collect()
    }
}

/// The addresses of a perfect nest, given the trip count under some indices and the offset at all.
pub fn nest(depth: usize, trips: impl Fn(&[i64]) -> i64, offset: impl Fn(&[i64]) -> i64) -> Vec<u64> {
    let mut points = vec![Vec::new()];
    for _ in 0..depth {
        points =
            points.iter().flat_map(|outer| (0..trips(outer)).map(|t| [&outer[..], &[t]].concat())).collect();
    }
    points.iter().map(|point| BASE.wrapping_add_signed(offset(point))).collect()
}

pub fn rectangle(levels: &[(i64, i64)]) -> Vec<u64> {
    nest(levels.len(), |t| levels[t.len()].0, |t| t.iter().zip(levels).map(|(t, level)| t * level.1).sum())
}

pub fn cholesky(n: i64) -> Vec<u64> {
    let trips = |t: &[i64]| match *t {
        [] => n,
        [i] => n - 1 - i,
        [i, ..] => i,
    };
    nest(3, trips, |t| 8 * (n * t[0] + t[2]))
}

pub fn mcf(passes: i64, rows: i64) -> Vec<u64> {
    nest(3, |t| [passes, rows].get(t.len()).copied().unwrap_or_else(|| t[1] + 1), |t| 120 * (t[1] - t[2]))
}

/// Each list is walked as often as it is long, then loses one element.
pub fn ks(size: usize, passes: usize, random: &mut Random) -> Vec<u64> {
    let mut trace = Vec::new();
    for _ in 0..passes {
        let mut list = random.addresses(size);
        while !list.is_empty() {
            trace.extend(list.repeat(list.len()));
            list.remove(random.below(list.len()));
        }
    }
    trace
}

/// Checks that a model gives its trace, by expansion, by random access, and after saving.
#[track_caller]
pub fn check(stream: &Stream, trace: &[u64]) {
    assert_eq!(stream.len(), trace.len() as u64);
    let expanded: Vec<u64> = stream.addresses().take(2 * trace.len()).collect();
    assert!(expanded[..trace.len()] == *trace, "the trace is not given by\n{stream}");
    for index in (0..expanded.len()).step_by(1 + trace.len() / 23) {
        assert_eq!(stream.at(index as u64), expanded[index], "at {index} of\n{stream}");
    }
    let (mut model, mut file) = (Model::new(), Vec::new());
    model.insert("trace", stream.clone());
    model.write(&mut file).unwrap();
    assert!(Model::read(&file[..]).unwrap() == model);
}

#[track_caller]
pub fn checked_fit(trace: &[u64]) -> Stream {
    let stream = fit(trace);
    check(&stream, trace);
    stream
}

/// Fits a trace that must come back as one nest of at most `depth` loops.
#[track_caller]
pub fn one_nest(trace: &[u64], depth: usize) -> Stream {
    let stream = checked_fit(trace);
    let loops = stream.to_string().matches("for ").count();
    assert!(stream.phases().len() == 1 && loops <= depth, "not one nest of {depth} loops:\n{stream}");
    stream
}
