//! A phase: a slice of a stream that one nest gives.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::nest::cursor::Cursor;
use crate::nest::{MAX_LENGTH, Term};

/// How a phase knows its addresses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Kind {
    /// Its nest computes them.
    #[default]
    Formula,
    /// Its nest computes positions in the stream's table of learned addresses.
    Learned,
    /// They follow no pattern and are listed.
    Literal,
    /// A [bounded](crate::Fitter::bounded) fitter dropped them; they read as 0.
    Forgotten,
}

/// A slice of a stream that one nest gives. It may begin and end in the middle of an interval.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Phase {
    pub(crate) kind: Kind,
    #[serde(skip)]
    pub(crate) start: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) skip: u64,
    pub(crate) len: u64,
    pub(crate) nest: Term,
}

pub(crate) fn is_zero(number: &u64) -> bool {
    *number == 0
}

impl Phase {
    /// The phase of all that `nest` gives.
    pub(crate) fn whole(start: u64, nest: Term) -> Self {
        let kind = if nest.as_loop().is_some() { Kind::Formula } else { Kind::Literal };
        Self { kind, start, skip: 0, len: nest.size(), nest }
    }

    /// The indices of its addresses in the stream.
    pub fn range(&self) -> Range<u64> {
        self.start..self.end()
    }

    /// How many addresses it has.
    pub fn accesses(&self) -> u64 {
        self.len
    }

    /// How it knows its addresses.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// Its nest. That of a literal phase is a single block.
    #[doc(hidden)]
    pub fn nest(&self) -> &Term {
        &self.nest
    }

    /// How many accesses of the nest come before the phase begins.
    #[doc(hidden)]
    pub fn skip(&self) -> u64 {
        self.skip
    }

    /// How many accesses of the nest come after the phase ends.
    #[doc(hidden)]
    pub fn unused(&self) -> u64 {
        self.nest.size() - self.skip - self.len
    }

    /// The index of each loop and the position in each body, then in the block, at its first access.
    #[doc(hidden)]
    pub fn entry(&self) -> (Vec<(i64, usize)>, usize) {
        let place = self.nest.locate(self.trips(), self.skip);
        let path = place.path.iter().zip(place.indices).map(|(&(_, position), index)| (index, position));
        (path.collect(), place.access)
    }

    /// The trip count of the outermost loop when it predicts. After that many the nest starts again.
    #[doc(hidden)]
    pub fn horizon(&self) -> i64 {
        match &self.nest {
            // What is not yet learned cannot be predicted.
            Term::Loop(root) if self.kind != Kind::Learned || root.repeats(0) => root.horizon(),
            _ => self.trips(),
        }
    }

    pub(crate) fn end(&self) -> u64 {
        self.start + self.len
    }

    pub(crate) fn trips(&self) -> i64 {
        self.nest.as_loop().map_or(1, |root| root.count.constant)
    }

    /// The length of its description, in words.
    pub(crate) fn cost(&self) -> i64 {
        self.nest.cost() + if self.kind == Kind::Literal { 2 } else { 0 }
    }

    /// A cursor that begins at stream index `index`. It does not stop at the end of the phase.
    pub(crate) fn cursor(&self, index: u64, backwards: bool) -> Cursor {
        Cursor::at(&self.nest, self.trips(), self.skip + (index - self.start), backwards)
    }

    /// What its nest gives, from the phase's start to its end.
    pub(crate) fn values(&self) -> impl Iterator<Item = u64> {
        let mut cursor = self.cursor(self.start, false);
        (0..self.len).map_while(move |_| cursor.next(&self.nest))
    }

    /// What its nest gives at stream index `index`, which may lie past the end.
    pub(crate) fn at(&self, index: u64) -> u64 {
        let mut offset = u128::from(self.skip) + u128::from(index - self.start);
        let trips = if index < self.end() { self.trips() } else { self.horizon() };
        if index >= self.end() {
            let size = self.nest.as_loop().map_or(self.nest.size(), |root| root.span(0..trips));
            // A size that saturates is never reached.
            offset %= u128::from(size) + u128::from(size == u64::MAX);
        }
        let place = self.nest.locate(trips, offset as u64);
        place.block.at(&place.indices, place.access)
    }

    pub(crate) fn check(&self) -> Result<(), &'static str> {
        self.nest.check()?;
        if (self.kind == Kind::Literal) != self.nest.as_loop().is_none() && self.kind != Kind::Learned {
            Err("the kind of a phase does not suit its nest")
        } else if self.len == 0 || self.skip.saturating_add(self.len) > self.nest.size().min(2 * MAX_LENGTH) {
            Err("a phase is empty, or longer than its nest")
        } else {
            Ok(())
        }
    }
}
