//! The streaming fitter.
//!
//! Addresses become runs and literals on a tape. Each time the tape has doubled it is folded: a nest
//! is guessed from two like neighbours, then checked against the addresses on both sides. A nest
//! that reaches the end of the tape goes on to predict the input, which then only needs comparing.
//!
//! The invariant: the archive, the tape and the open end, with the exceptions, give the input.
//!
//! # The steps
//!
//! 1. An exact test, `T[i+2p] - 2T[i+p] + T[i] == 0`, finds periods among the literals.
//! 2. A guessed loop is checked against the addresses, so rows of one or two accesses fold in. It is kept if it has three
//!    intervals and shortens the description.
//! 3. When no exact loop is left, the same search runs with outliers allowed, and then with partial intervals.
//! 4. If the stream looks like the pieces of one perfect nest, the stride-guided search of Andión, Rodríguez, Kandemir and
//!    Touriño looks for it, with a budget.
//!
//! # Departures from the papers
//!
//! | The papers | Here |
//! |---|---|
//! | Fig. 2 of Clauss, Kenmei and Beyler ranks periods by autocorrelation and drops those below 0.1. It is cubic, and covers adjacent intervals of constant size only. | That cut-off rejects true periods, even of a constant. `paper.rs` keeps the algorithm, with correlation as an order only. The default method is linear and covers all four cases. |
//! | A phase has at least three intervals, though Example 1's inner loop has two. | Two suffice inside another loop, or when each is a loop itself and the second is the first moved. |
//! | Loops have affine lower bounds. | The lower bound is substituted into the address, so `for j = i to n` prints as `for t2 = 0 to n - t1`. |
//! | Coefficients are linear in each index, and every address must fit. | Polynomials, tiles and exceptions. |
//! | The hybrid model is written by hand. | It is discovered. |
//! | The stride-guided search takes one access at a time. | Folding finds the same nests a row at a time; the search only takes what is too small to fold. |

mod affine;
mod archive;
mod fold;
mod guess;
mod hybrid;
mod paper;
mod period;
mod polish;
mod tape;
mod tidy;
mod verify;

use std::collections::BTreeMap;
use std::mem;

use archive::Archive;
use fold::Folder;
pub use paper::{PAPER_LIMIT, fit_as_paper};
use tape::{Item, MIN_INTERVALS, Tape};
use verify::Mode;

use crate::nest::cursor::{Chunk, Cursor};
use crate::nest::{Block, Count, MAX_DEPTH, MAX_LENGTH, Term};
use crate::words::Word;
use crate::{Phase, Stream};

/// The work that a loop on the tape causes, and its memory, in literals.
const LOOP_WEIGHT: usize = 32;

/// The first fold waits for this weight: enough rows to see past a triangle's short ones.
const MIN_WEIGHT: usize = 32 * LOOP_WEIGHT;

/// The most weight left on the tape after a fold. It bounds the longest period, the largest body
/// and the memory that a regular trace takes.
const MAX_WEIGHT: usize = 1 << 18;

/// How far from the end of the tape a nest may lie and still be the one that the input is in.
const RESUME_ITEMS: usize = 64;

/// Fits a whole trace.
pub fn fit(addresses: &[u64]) -> Stream {
    let mut fitter = Fitter::new();
    fitter.push_slice(addresses);
    fitter.finish()
}

/// What the newest addresses are, before they go on the tape.
enum Open {
    Literals(Vec<u64>),
    Run {
        first: u64,
        stride: u64,
        count: u64,
    },
    /// The phase's length grows, and its trip count is the horizon.
    Nest(Box<(Phase, Cursor)>),
}

/// Fits a stream that arrives piece by piece, in linear time.
///
/// A regular stream takes constant memory. How the stream is cut into pieces does not matter.
pub struct Fitter {
    archive: Archive,
    folder: Folder,
    open: Open,
    /// The stream index where `open` starts.
    closed: u64,
    len: u64,
    /// The weight that may still come before the next fold.
    credit: usize,
    /// In words.
    budget: usize,
    depth: usize,
    searches: bool,
    forgotten_exceptions: u64,
}

impl Default for Fitter {
    fn default() -> Self {
        Self::new()
    }
}

impl Fitter {
    /// A lossless fitter. Addresses without a pattern take 8 bytes each.
    pub fn new() -> Self {
        Self::bounded(usize::MAX)
    }

    /// A fitter that stays within a small multiple of `bytes`, by forgetting the phases that say
    /// least. Length and coverage stay right; see [`Stream::is_lossless`].
    pub fn bounded(bytes: usize) -> Self {
        Self {
            archive: Archive::default(),
            folder: Folder { tape: Tape::default(), exceptions: BTreeMap::new() },
            depth: MAX_DEPTH,
            searches: true,
            open: Open::Literals(Vec::new()),
            closed: 0,
            len: 0,
            credit: MIN_WEIGHT,
            budget: (bytes / 8).max(MIN_WEIGHT),
            forgotten_exceptions: 0,
        }
    }

    /// Lowers the bound of a running fitter, as if it were [`Self::bounded`] by `bytes` from now on.
    pub fn limit(&mut self, bytes: usize) {
        self.budget = self.budget.min((bytes / 8).max(MIN_WEIGHT));
        self.archive.shrink_to(self.budget / 2);
    }

    /// Limits nests to `depth` loops, at least one. Deeper loops of constant size stay periodic
    /// numbers; others end their phase.
    pub fn depth(mut self, depth: usize) -> Self {
        self.depth = depth.clamp(1, MAX_DEPTH);
        self
    }

    /// Leaves out the stride-guided search. That needs a nest from its first address on, which a sample seldom has.
    #[doc(hidden)]
    pub fn for_a_sample(mut self) -> Self {
        self.searches = false;
        self
    }

    /// Adds addresses.
    pub fn push_slice(&mut self, addresses: &[u64]) {
        self.push(Chunk::List(&addresses[..(MAX_LENGTH - self.len).min(addresses.len() as u64) as usize]));
    }

    /// Adds `count` addresses, `stride` apart, in a time that does not grow with `count`.
    /// A stride wraps, and a stream ends before 2^62 addresses.
    pub fn push_run(&mut self, first: u64, stride: u64, count: u64) {
        self.push(Chunk::Run { first, stride, count: count.min(MAX_LENGTH - self.len) });
    }

    fn push(&mut self, chunk: Chunk) {
        let mut rest = chunk.after(0);
        while let Some(chunk) = rest {
            let taken = match &mut self.open {
                Open::Nest(open) => {
                    let (phase, cursor) = &mut **open;
                    let taken = cursor.peek(&phase.nest).map_or(0, |expected| expected.agreement(chunk));
                    cursor.advance(taken);
                    phase.len += taken;
                    taken
                }
                Open::Run { first, stride, count } => {
                    let next = first.wrapping_add(stride.wrapping_mul(*count));
                    let taken = Chunk::Run { first: next, stride: *stride, count: u64::MAX }.agreement(chunk);
                    *count += taken;
                    taken
                }
                Open::Literals(_) => self.push_literals(chunk),
            };
            if taken == 0 {
                let left_a_nest = matches!(self.open, Open::Nest(_));
                self.close();
                if left_a_nest {
                    // The address that broke the nest goes on the tape first, or a fold would resume that nest.
                    self.credit = self.credit.max(1);
                } else if self.credit == 0 {
                    self.compact();
                }
            }
            self.len += taken;
            rest = chunk.after(taken);
        }
    }

    /// Takes literals until three of them make a run, or a fold is due.
    fn push_literals(&mut self, chunk: Chunk) -> u64 {
        let Open::Literals(values) = &mut self.open else { return 0 };
        let (mut taken, most) = (0, chunk.len().min(self.credit.saturating_sub(values.len()) as u64));
        while let Some(address) = chunk.after(taken).filter(|_| taken < most).map(Chunk::first) {
            taken += 1;
            if let [.., first, second] = values[..]
                && address.wrapping_sub(second) == second.wrapping_sub(first)
            {
                values.truncate(values.len() - 2);
                self.close();
                self.open =
                    Open::Run { first, stride: second.wrapping_sub(first), count: MIN_INTERVALS as u64 };
                break;
            }
            values.push(address);
        }
        taken
    }

    /// Moves the open end to the tape.
    fn close(&mut self) {
        let phases = match mem::replace(&mut self.open, Open::Literals(Vec::new())) {
            Open::Literals(values) if values.is_empty() => return,
            Open::Literals(values) => vec![Phase::whole(self.closed, Term::Block(Block::literal(values)))],
            Open::Run { first, stride, count } => {
                vec![Phase::whole(self.closed, Term::run(first, stride, count))]
            }
            Open::Nest(open) => tape::cut(&open.0, open.0.range()),
        };
        for phase in phases {
            self.closed = phase.end();
            self.credit = self.credit.saturating_sub(weight(&phase));
            self.folder.tape.push(phase);
        }
    }

    fn weight(&self) -> usize {
        self.folder.tape.iter().map(|item| weight(&item.phase)).sum()
    }

    /// Folds the tape, archives what is too old, and looks for the nest that the input is in.
    fn compact(&mut self) {
        let most = MAX_WEIGHT.min(self.budget / 2);
        self.folder.fold(Mode::Exact);
        // Outliers come last, lest a regular statement between two rows be taken for noise.
        if self.weight() > most {
            self.folder.fold(Mode::Tolerant);
        }
        let is_irregular = self.weight() > most;
        if is_irregular {
            self.retire(most / 4);
        }
        if self.folder.exceptions.len() > self.budget / 4 {
            self.forgotten_exceptions += mem::take(&mut self.folder.exceptions).len() as u64;
        }
        self.credit = if is_irregular { most + 1 } else { self.weight() }.max(MIN_WEIGHT);
        self.resume();
    }

    /// Archives all of the tape but its last `keep` of weight.
    fn retire(&mut self, keep: usize) {
        let tape = &mut self.folder.tape;
        let mut kept = 0;
        let is_kept = |item: &&Item| {
            kept += weight(&item.phase);
            kept <= keep
        };
        let young = tape.iter().rev().take_while(is_kept).count();
        tape.remove(0..tape.len() - young).into_iter().for_each(|phase| self.archive.push(phase));
        self.archive.shrink_to(self.budget / 2);
    }

    fn resume(&mut self) {
        let tape = &mut self.folder.tape;
        let end = self.closed;
        let goes_on = |&at: &usize| {
            let phase = &tape[at].phase;
            let (cursor, left) = (Cursor::between(phase.trips(), phase.horizon()), end - phase.end());
            !tape[at].is_literal()
                && verify::reach(tape, &phase.nest, cursor, phase.end(), false, Mode::Exact).len == left
        };
        if let Some(at) = (tape.len().saturating_sub(RESUME_ITEMS)..tape.len()).find(goes_on) {
            let mut phase = tape[at].phase.clone();
            let horizon = phase.horizon();
            phase.len = end - phase.start;
            if let Term::Loop(root) = &mut phase.nest {
                root.count = Count::fixed(horizon);
            }
            if phase.len < phase.nest.size() {
                tape.remove(at..tape.len());
                let cursor = phase.cursor(end, false);
                self.closed = phase.start;
                self.open = Open::Nest(Box::new((phase, cursor)));
            }
        }
    }

    /// The model of all that was pushed.
    pub fn finish(mut self) -> Stream {
        let phases = self.last_folds();
        let mut parts = hybrid::discover(phases, self.budget as u64, self.searches);
        for phase in mem::take(&mut parts.phases) {
            polish::limit_depth(phase, self.depth, &mut parts.phases);
        }
        let mut exceptions = self.folder.exceptions;
        for (index, Word(address)) in parts.exceptions {
            exceptions.entry(index).or_insert(address);
        }
        parts.exceptions = exceptions.into_iter().map(|(index, address)| (index, Word(address))).collect();
        parts.forgotten_exceptions = self.forgotten_exceptions;
        Stream::fitted(parts)
    }

    fn last_folds(&mut self) -> Vec<Phase> {
        self.close();
        self.folder.fold(Mode::Exact);
        self.folder.fold(Mode::Tolerant);
        self.folder.fold(Mode::Final);
        let tape = &mut self.folder.tape;
        tape.remove(0..tape.len()).into_iter().for_each(|phase| self.archive.push(phase));
        let mut phases = mem::take(&mut self.archive).phases;
        for phase in phases.iter_mut().filter(|phase| phase.nest.as_loop().is_some()) {
            tidy::tidy(&mut phase.nest);
        }
        if self.searches
            && let Some(phase) =
                polish::as_one_nest(&phases, &self.folder.exceptions, polish::SEARCH_PREFIX.min(self.budget))
        {
            self.folder.exceptions.clear();
            return vec![phase];
        }
        phases
    }
}

fn weight(phase: &Phase) -> usize {
    if phase.nest.as_loop().is_some() { LOOP_WEIGHT } else { phase.len as usize }
}
