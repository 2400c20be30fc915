//! How fast one core fits traces, from their bytes: `cargo bench -p forerun-model [-- WORD]`.
//!
//! Each case is fitted at two lengths, to show that time is linear. A word selects cases.

#[allow(dead_code)]
#[path = "../tests/fitting/support.rs"]
mod support;

use std::io::{self, Write};
use std::time::Instant;
use std::{env, fs, thread};

use forerun_model::fit;
use forerun_model::trace::{Options, fit_trace};
use support::*;

/// Makes a trace of at least so many addresses.
type Maker = fn(i64) -> Vec<u64>;

const CASES: [(&str, Maker); 10] = [
    ("cholesky", |n| cholesky((6.1 * n as f64).cbrt() as i64)),
    ("mcf", |n| mcf(n / 20_000, 200)),
    ("equake", |n| rectangle(&[(n / 30_000 + 1, 0), (10_000, 128), (3, 32)])),
    ("five short levels", |n| rectangle(&[(n / 81 + 1, 9000), (3, 2000), (3, 500), (3, 100), (3, 8)])),
    ("period 5", |n| {
        (0..n as u64).map(|k| BASE + k / 5 * 7000 + [0, 200, 1760, 1840, 6080][k as usize % 5]).collect()
    }),
    ("tiled", |n| tiled(&[(n.isqrt() + 1, 24); 2], &[80_000, 8])),
    ("ks", |n| ks(200, n as usize / 2_000_000 + 1, &mut Random(1))),
    ("1% noise", noisy),
    ("random rows", |n| Random(1).addresses(n as usize / 8).into_iter().flat_map(row).collect()),
    ("random", |n| Random(1).addresses(n as usize)),
];

fn row(first: u64) -> impl Iterator<Item = u64> {
    (0..1 + first / 16 % 16).map(move |j| first + 8 * j)
}

fn noisy(n: i64) -> Vec<u64> {
    let mut random = Random(1);
    let spoil = |address| if random.below(100) == 0 { random.word() >> 18 } else { address };
    rectangle(&[(n / 100, 4096), (100, 24)]).into_iter().map(spoil).collect()
}

fn raw(trace: &[u64]) -> Vec<u8> {
    trace.iter().flat_map(|address| address.to_le_bytes()).collect()
}

/// Millions of addresses a second, in the best of three runs.
fn rate(addresses: usize, work: impl Fn()) -> f64 {
    let seconds = |_| {
        let start = Instant::now();
        work();
        start.elapsed().as_secs_f64()
    };
    addresses as f64 / 1e6 / (0..3).map(seconds).fold(f64::INFINITY, f64::min)
}

fn from_bytes(addresses: usize, bytes: &[u8]) -> f64 {
    rate(addresses, || drop(fit_trace(bytes, "trace", &Options::default()).unwrap()))
}

/// It runs first, so that the process's peak memory is its own.
fn billion_from_a_pipe() {
    const N: u64 = 1820;
    let (reader, mut writer) = io::pipe().unwrap();
    let start = Instant::now();
    thread::spawn(move || {
        for i in 1..N {
            let rows = raw(&(0..i).map(|k| BASE + 8 * (N * i + k)).collect::<Vec<_>>()).repeat(16);
            for left in (1..N - i).rev().step_by(16) {
                writer.write_all(&rows[..(8 * i * left.min(16)) as usize]).unwrap();
            }
        }
    });
    let model = fit_trace(reader, "pipe", &Options::default()).unwrap();
    let (seconds, stream) = (start.elapsed().as_secs_f64(), model.streams().next().unwrap().1);
    assert_eq!((stream.len(), stream.phases().len()), (N * (N - 1) * (N - 2) / 6, 1));
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap().trim();
    println!("pipe: {} addresses in {seconds:.1} s, peak memory {peak}\n", stream.len());
}

fn main() {
    let word = env::args().skip(1).find(|word| !word.starts_with('-')).unwrap_or_default();
    if "pipe".contains(&word) {
        billion_from_a_pipe();
    }
    println!(
        "{:<20}{:>10}{:>10}{:>10}{:>10}  (million addresses a second)",
        "", "raw 1M", "raw 4M", "text 1M", "bursts"
    );
    for (name, make) in CASES.into_iter().filter(|case| case.0.contains(&word)) {
        let long = make(4_000_000);
        let (long, short) = (&long[..4_000_000], &long[..1_000_000]);
        let text: String = short.iter().map(|address| format!("{address:#x}\n")).collect();
        let bursts = &short[..32 * 8192];
        println!(
            "{name:<20}{:>10.0}{:>10.0}{:>10.0}{:>10.0}",
            from_bytes(short.len(), &raw(short)),
            from_bytes(long.len(), &raw(long)),
            from_bytes(short.len(), text.as_bytes()),
            rate(bursts.len(), || bursts.chunks(8192).for_each(|burst| drop(fit(burst)))),
        );
    }
}
