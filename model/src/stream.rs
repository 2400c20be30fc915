//! The model of one stream of addresses.

use std::io::{self, Write};

use serde::{Deserialize, Serialize};

use crate::nest::MAX_LENGTH;
use crate::nest::cursor::Cursor;
use crate::phase::{Kind, Phase, is_zero};
use crate::words::{self, Word};

/// The model of one stream of addresses: phases one after another, and exceptions to them.
///
/// Past its end, the outermost loop of the last phase goes on. If that loop cannot, as when a
/// triangle has shrunk to nothing, the phase's nest starts again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Parts")]
pub struct Stream {
    #[serde(flatten)]
    parts: Parts,
}

/// A stream before it is checked.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Parts {
    pub phases: Vec<Phase>,
    #[serde(default, skip_serializing_if = "Vec::is_empty", with = "words")]
    pub table: Vec<u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exceptions: Vec<(u64, Word)>,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub forgotten_exceptions: u64,
}

impl TryFrom<Parts> for Stream {
    type Error = &'static str;

    fn try_from(mut parts: Parts) -> Result<Self, Self::Error> {
        let mut len = 0;
        for phase in &mut parts.phases {
            phase.check()?;
            phase.start = len;
            len = phase.end();
            if len > MAX_LENGTH {
                return Err("a stream must have fewer than 2^62 addresses");
            }
            if phase.kind == Kind::Learned && parts.table.is_empty() {
                return Err("a learned phase has no table");
            }
        }
        let exceptions = &parts.exceptions;
        if !exceptions.is_sorted_by(|a, b| a.0 < b.0) || exceptions.last().is_some_and(|last| last.0 >= len) {
            return Err("exceptions must be in order and lie within their stream");
        }
        Ok(Self { parts })
    }
}

impl Stream {
    /// Takes what a fitter built, less the exceptions that a better nest has since explained.
    pub(crate) fn fitted(mut parts: Parts) -> Self {
        let mut exceptions = std::mem::take(&mut parts.exceptions);
        debug_assert_eq!(parts.phases.iter().try_for_each(Phase::check), Ok(()));
        let mut stream = Self { parts };
        exceptions.retain(|&(index, Word(address))| stream.at(index) != address);
        stream.parts.exceptions = exceptions;
        stream
    }

    /// The number of addresses in the trace.
    pub fn len(&self) -> u64 {
        self.phases().last().map_or(0, Phase::end)
    }

    /// Whether the trace had no address.
    pub fn is_empty(&self) -> bool {
        self.phases().is_empty()
    }

    /// False if a [bounded](crate::Fitter::bounded) fitter had to forget addresses.
    pub fn is_lossless(&self) -> bool {
        self.parts.forgotten_exceptions == 0
            && self.phases().iter().all(|phase| phase.kind != Kind::Forgotten)
    }

    /// The top-level phases, in order.
    pub fn phases(&self) -> &[Phase] {
        &self.parts.phases
    }

    /// The addresses that learned phases refer to. A position past its end means position 0.
    #[doc(hidden)]
    pub fn table(&self) -> &[u64] {
        &self.parts.table
    }

    /// The index and true address of each outlier, in order.
    pub fn exceptions(&self) -> impl ExactSizeIterator<Item = (u64, u64)> {
        self.parts.exceptions.iter().map(|&(index, Word(address))| (index, address))
    }

    /// The address at `index`, found without expanding those before it; past the end, a prediction.
    /// An empty stream gives 0.
    pub fn at(&self, index: u64) -> u64 {
        if let Ok(place) = self.parts.exceptions.binary_search_by_key(&index, |exception| exception.0) {
            return self.parts.exceptions[place].1.0;
        }
        let begun = &self.phases()[..self.phases().partition_point(|phase| phase.start <= index)];
        begun.last().map_or(0, |phase| self.resolve(phase, phase.at(index)))
    }

    fn resolve(&self, phase: &Phase, value: u64) -> u64 {
        if phase.kind != Kind::Learned {
            return value;
        }
        let entry = usize::try_from(value).ok().and_then(|position| self.table().get(position));
        entry.copied().unwrap_or(self.table()[0])
    }

    /// The trace, then predictions without end. An empty stream gives nothing.
    pub fn addresses(&self) -> impl Iterator<Item = u64> {
        let mut exceptions = self.exceptions().peekable();
        let values = self.phases().iter().flat_map(move |phase| {
            let is_last = phase.end() == self.len();
            let trips = if is_last { phase.horizon() } else { phase.trips() };
            let mut cursor = Cursor::at(&phase.nest, trips, phase.skip, false);
            (0..if is_last { u64::MAX } else { phase.len }).map_while(move |_| {
                let value = cursor.next(&phase.nest).or_else(|| {
                    cursor = Cursor::at(&phase.nest, trips, 0, false);
                    cursor.next(&phase.nest)
                });
                value.map(|value| self.resolve(phase, value))
            })
        });
        (0..)
            .zip(values)
            .map(move |(index, value)| exceptions.next_if(|next| next.0 == index).map_or(value, |e| e.1))
    }

    /// Writes the first `count` of [`Self::addresses`], one a line, as `0x1e2d140`.
    pub fn write_addresses(&self, count: u64, out: impl Write) -> io::Result<()> {
        let mut out = io::BufWriter::with_capacity(1 << 16, out);
        for (_, address) in (0..count).zip(self.addresses()) {
            out.write_all(words::hex(address, &mut [0; 18]))?;
            out.write_all(b"\n")?;
        }
        out.flush()
    }

    /// The share of the addresses, from 0 to 1, that nests give. Literals, exceptions and the first
    /// visit to each learned address do not count.
    pub fn coverage(&self) -> f64 {
        let modelled: u64 = self.modelled_phases().map(|phase| self.explained(phase)).sum();
        self.share(
            modelled
                .saturating_sub(self.table().len() as u64)
                .saturating_sub(self.parts.forgotten_exceptions),
        )
    }

    /// The paper's quality measure: the share of the addresses that lie in nests which each hold
    /// more than `least_share` of them.
    pub fn large_phase_coverage(&self, least_share: f64) -> f64 {
        let sizes = self.modelled_phases().map(|phase| phase.len);
        self.share(sizes.filter(|&len| self.share(len) > least_share).sum())
    }

    pub(crate) fn modelled_phases(&self) -> impl DoubleEndedIterator<Item = &Phase> {
        self.phases().iter().filter(|phase| phase.kind != Kind::Forgotten && phase.nest.as_loop().is_some())
    }

    /// How many addresses of a phase are not exceptions.
    pub(crate) fn explained(&self, phase: &Phase) -> u64 {
        let before = |index| self.parts.exceptions.partition_point(|exception| exception.0 < index) as u64;
        phase.len - (before(phase.end()) - before(phase.start))
    }

    pub(crate) fn share(&self, addresses: u64) -> f64 {
        addresses as f64 / self.len().max(1) as f64
    }
}
