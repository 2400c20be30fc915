//! Why a site gets no prefetch. Remarks and reports print the same words.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Why a hot site is left alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs)] // `describe` explains each.
pub enum Reason {
    HardwareCovers,
    FitsCache,
    AlreadyFetched,
    Unpredictable,
    CouldFault,
    ShortLoop,
    Rare,
    HandPrefetched,
    Unclonable,
    TooFewSamples,
    Crowded,
    NoGain,
    PlanMismatch,
}

impl Reason {
    /// What the user could change, if anything.
    pub fn advice(self) -> Option<&'static str> {
        self.describe().1
    }

    fn describe(self) -> (&'static str, Option<&'static str>) {
        match self {
            Self::HardwareCovers => {
                ("it moves through neighbouring lines, which the hardware prefetches", None)
            }
            Self::FitsCache => (
                "its addresses stay within a range that fits the cache",
                Some("if that range grows with the input, train on a larger one"),
            ),
            Self::AlreadyFetched => ("an access just before it brings its line into the cache", None),
            Self::Unpredictable => (
                "its addresses follow no nest, do not repeat and cannot be computed early",
                Some(
                    "allocate the objects in the order of the walk, or work on several independent walks at once",
                ),
            ),
            Self::CouldFault => (
                "computing its address early needs a load that could fault",
                Some(
                    "give the loop a fixed trip count and no early exit or opaque call, or mark its arrays restrict",
                ),
            ),
            Self::ShortLoop => (
                "its loop ends before a prefetch would arrive, and the next start is unknown",
                Some("let the calling loop inline this function"),
            ),
            Self::Rare => ("it runs in too few of its loop's iterations", None),
            Self::HandPrefetched => (
                "its loop is already prefetched by hand",
                Some("remove the hand prefetches to let forerun try"),
            ),
            Self::Unclonable => (
                "its loop holds something that cannot be copied, such as a computed goto or setjmp",
                Some("move the hot loop into a function of its own"),
            ),
            Self::TooFewSamples => ("training sampled too few of its accesses", Some("train for longer")),
            Self::Crowded => ("other sites in its loop or program stall more", None),
            Self::NoGain => ("prefetching it gained nothing in the benchmark", None),
            Self::PlanMismatch => {
                ("the plan's generator does not fit this code", Some("train and run `forerun plan` again"))
            }
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.describe().0)
    }
}
