//! What a record can say.
//!
//! A tag holds the kind in its top byte, a detail in the next three, and a subject in the low four:
//! a loop, a site or a function, numbered through the whole process.

use super::abi::Record;

macro_rules! kinds {
    ($($(#[$doc:meta])* $name:ident = $number:literal,)*) => {
        /// The kind of an event. The numbers are part of the file format.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Kind {
            $($(#[$doc])* $name = $number,)*
        }

        impl Record {
            /// Its kind, unless the tag is garbage.
            #[inline]
            pub fn kind(self) -> Option<Kind> {
                match self.tag >> 56 {
                    $($number => Some(Kind::$name),)*
                    _ => None,
                }
            }
        }
    };
}

kinds! {
    /// A site is about to access the address.
    Access = 1,
    /// A load of a site's address took so many cycles.
    Latency = 2,
    /// A chased site reached a marked address. One address in two to the power of the detail is marked.
    Mark = 3,
    /// The thread has run so many iterations of a loop.
    Iterations = 4,
    /// The thread has entered a loop so many times.
    Entries = 5,
    /// An iteration of a loop took so many cycles, on average over a strip.
    CyclesPerIteration = 6,
    /// A loop starts a burst, after so many iterations.
    BurstStart = 7,
    /// A loop ends its burst, after so many iterations.
    BurstEnd = 8,
    /// A loop in a burst or a series is entered, after so many iterations.
    Entry = 9,
    /// A loop starts a series.
    SeriesStart = 10,
    /// The first iterations of a series's entry are over.
    PeekEnd = 11,
    /// A loop ends its series.
    SeriesEnd = 12,
    /// Records are missing before this one.
    Gap = 13,
    /// Asks the recorder whether it wants every access of a loop.
    AskWhole = 14,
    /// Asks the recorder for the calling context, which the child of a fork inherits.
    AskContext = 15,
    /// A function is called and has a frame of its own, at the address.
    Call = 16,
    /// A function is called that was inlined into the frame at the address.
    InlinedCall = 17,
    /// The function with that frame returns.
    Return = 18,
    /// The function with that frame goes on after a `longjmp` or an exception.
    Resume = 19,
    /// The function with that frame was called before this process was forked.
    Inherited = 20,
    /// A new thread takes the ring over from one that has ended.
    NewThread = 21,
    /// The function with that frame returns through the call that follows.
    TailCall = 22,
    /// Like `Call` with its `Return`, for a function that calls no other.
    LeafCall = 23,
    /// Like `InlinedCall` with its `Return`, for a function that calls no other.
    InlinedLeafCall = 24,
    /// The function with that frame, and those inlined into it, return through the call that follows. Unlike after
    /// `TailCall`, a caller's `Return` is sure to come next if the callee has no events.
    Jump = 25,
}

impl Kind {
    /// The bits of a tag that say this kind.
    pub const fn tag(self) -> u64 {
        (self as u64) << 56
    }

    /// A record of this kind.
    #[inline]
    pub fn record(self, subject: u32, value: u64) -> Record {
        Record { tag: self.tag() | u64::from(subject), value }
    }
}

impl Record {
    /// The loop, site or function concerned.
    #[inline]
    pub fn subject(self) -> u32 {
        self.tag as u32
    }

    /// The number between the kind and the subject.
    pub fn detail(self) -> u8 {
        (self.tag >> 32) as u8
    }

    /// The same record with a detail.
    pub fn with_detail(self, detail: u8) -> Self {
        Self { tag: self.tag | u64::from(detail) << 32, ..self }
    }

    /// Whether the call tree handles it.
    #[inline]
    pub fn is_call_event(self) -> bool {
        self.tag >= Kind::Call.tag()
    }
}
