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
    fn visit(
        point: &mut Vec<i64>,
        depth: usize,
        trips: &impl Fn(&[i64]) -> i64,
        access: &mut impl FnMut(&[i64]),
    ) {
        if point.len() == depth {
            return access(point);
        }
        for index in 0..trips(point) {
            point.push(index);
            visit(point, depth, trips, access);
            point.pop();
        }
    }
    let mut trace = Vec::new();
    visit(&mut Vec::new(), depth, &trips, &mut |point| trace.push(BASE.wrapping_add_signed(offset(point))));
    trace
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

/// A perfect affine nest of up to five levels: rectangles, triangles, trapezoids, zero steps.
/// It gives the trace and the steps.
pub fn affine_nest(random: &mut Random) -> (Vec<u64>, Vec<i64>) {
    let depth = 1 + random.below(5);
    let most = [200, 40, 14, 8, 5][depth - 1];
    let (mut bounds, mut highest) = (Vec::new(), Vec::<i64>::new());
    for level in 0..depth {
        let (outer, size) = (random.below(level.max(1)), 2 + random.below(most) as i64);
        let reach = highest.get(outer).copied().unwrap_or(0);
        let (constant, slope) = match random.below(if level == 0 { 1 } else { 8 }) {
            0..4 => (size + i64::from(level == 0), 0),
            4 => (1, 1),
            5 => (size, 1),
            6 => (reach + 1, -1),
            _ => (reach + size, -1),
        };
        bounds.push((constant, slope, outer));
        highest.push(constant - 1 + slope.max(0) * reach);
    }
    let mut step = |_| match random.below(6) {
        0 => 0,
        1 => 8,
        2 => -8 * random.below(5000) as i64,
        _ => 8 * random.below(5000) as i64,
    };
    let steps: Vec<i64> = (0..depth).map(&mut step).collect();
    let trips = |t: &[i64]| {
        let (constant, slope, outer) = bounds[t.len()];
        constant + slope * t.get(outer).unwrap_or(&0)
    };

    (nest(depth, trips, |t| t.iter().zip(&steps).map(|(t, step)| t * step).sum()), steps)
}

/// Pieces of nests, repeats and noise, in a small range so that accidents abound.
pub fn medley(random: &mut Random) -> Vec<u64> {
    let mut trace: Vec<u64> = Vec::new();
    for _ in 0..random.below(12) {
        let range = 1 + random.below(6);
        match random.below(5) {
            0 => trace.extend((0..random.below(300)).map(|_| BASE + 8 * random.below(range) as u64)),
            1 => trace.extend((0..random.below(20)).map(|_| random.word())),
            2 => trace.extend(trace[trace.len().saturating_sub(random.below(200))..].repeat(range)),
            _ => {
                let piece = affine_nest(random).0;
                trace.extend(piece.iter().skip(random.below(piece.len()) / range).take(random.below(2000)));
            }
        }
    }
    for _ in 0..random.below(8).min(trace.len()) {
        let index = random.below(trace.len());
        trace[index] ^= 8;
    }
    trace
}

/// Tiled loops, given the size and the tile of each dimension.
pub fn tiled(sizes: &[(i64, i64)], steps: &[i64]) -> Vec<u64> {
    let n = sizes.len();
    let trips = |t: &[i64]| {
        let (size, tile) = sizes[t.len() % n];
        if t.len() < n { (size + tile - 1) / tile } else { tile.min(size - tile * t[t.len() - n]) }
    };
    nest(2 * n, trips, |t| (0..n).map(|d| steps[d] * (sizes[d].1 * t[d] + t[n + d])).sum())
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
