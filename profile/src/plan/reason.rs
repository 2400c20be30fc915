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
    NoDriver,
    OpaqueCall,
    Threads,
    ShortLoop,
    Rare,
    HandPrefetched,
    Unclonable,
    TooFewSamples,
    CostsMore,
    SmallShare,
    InnerLoopGainsMore,
    CodeSize,
    EnteredTooOften,
    RelaxedArithmetic,
    /// Only in plans of version 1, where it stood for several of the above.
    Crowded,
    NoGain,
    PlanMismatch,
}

impl Reason {
    /// What the user could change, if anything.
    pub fn advice(self) -> Option<&'static str> {
        self.describe().1
    }

    /// The reason in two or three words.
    pub fn label(self) -> &'static str {
        match self {
            Self::HardwareCovers => "the hardware has it",
            Self::FitsCache => "fits the cache",
            Self::AlreadyFetched => "already fetched",
            Self::Unpredictable => "unpredictable",
            Self::CouldFault => "could fault",
            Self::NoDriver => "no later key",
            Self::OpaqueCall => "behind a call",
            Self::Threads => "several threads",
            Self::ShortLoop => "loop too short",
            Self::Rare => "runs seldom",
            Self::HandPrefetched => "done by hand",
            Self::Unclonable => "cannot copy the loop",
            Self::TooFewSamples => "too few samples",
            Self::CostsMore => "costs too much",
            Self::SmallShare => "small part of its loop",
            Self::InnerLoopGainsMore => "inner loop gains more",
            Self::CodeSize => "not worth the code",
            Self::EnteredTooOften => "entered too often",
            Self::RelaxedArithmetic => "fast math",
            Self::Crowded => "others stall more",
            Self::NoGain => "measured no gain",
            Self::PlanMismatch => "plan does not fit",
        }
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
            Self::AlreadyFetched => (
                "it roams widely, but an earlier access has nearly always brought its line into the cache",
                None,
            ),
            Self::Unpredictable => (
                "its addresses follow no nest, do not repeat and cannot be computed early",
                Some(
                    "allocate the objects in the order of the walk, or make many independent walks in one loop",
                ),
            ),
            Self::CouldFault => (
                "computing its address early needs a load or a floating-point operation that could fault",
                Some(
                    "give the loop a fixed trip count and no early exit or opaque call, or mark its arrays restrict",
                ),
            ),
            Self::NoDriver => (
                "no loop, in its function or in a caller, can tell early what its next look-ups will be",
                Some("collect the keys in an array first, and look them up in a loop over that"),
            ),
            Self::OpaqueCall => (
                "its address comes from a call that cannot be made early: one into a library, or one that changes state",
                Some("make those calls in a loop of their own first, and keep their results in an array"),
            ),
            Self::Threads => (
                "a scout would have to check its loads, which is safe only in a program with one thread",
                Some("run this loop before the program starts a second thread"),
            ),
            Self::ShortLoop => {
                ("its loop ends before a prefetch would arrive, and the next start is unknown", None)
            }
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
            Self::CostsMore => (
                "working out its future address would cost too much of what it could save",
                Some("if most of its loads hit the cache in training, train on a larger input"),
            ),
            Self::SmallShare => ("its loop spends nearly all of its time on other things", None),
            Self::InnerLoopGainsMore => (
                "a loop inside its own gains more if it is switched by itself, and switched loops do not nest",
                Some("move the inner loop into a function of its own, marked noinline"),
            ),
            Self::CodeSize => (
                "the gain would not pay for the copies of its loop in the executable",
                Some("if this loop matters, train on an input that spends more time in it"),
            ),
            Self::EnteredTooOften => (
                "its loop is entered so often that choosing a version each time would cost more than it saves",
                None,
            ),
            Self::RelaxedArithmetic => (
                "two versions of its loop could round differently under -ffast-math or a part of it, and the result would then vary from run to run",
                Some("compile this file with -fno-fast-math -ffp-contract=on, or plan with --no-governor"),
            ),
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
