//! What the pass knows of a program before it runs. Stage 1 embeds it, as JSON, in each module.

use serde::{Deserialize, Serialize};

/// One translation unit. Loops and sites are numbered through its functions, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Module {
    /// The main source file, as the compiler was given it.
    pub source: String,
    /// The compiler's working folder, against which relative paths resolve.
    pub folder: String,
    /// The functions that have sites, or that a scout could pass through.
    pub functions: Vec<Function>,
    /// Its calls that may allocate, and its large static arrays.
    #[serde(default)]
    pub allocations: Vec<Allocation>,
}

/// A call that may allocate, or a static array.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Allocation {
    /// A hash of its function's name and its place among that function's such calls. It is odd if the memory starts as zeros.
    pub key: u64,
    /// The linker's name of that function, or of the array.
    pub function: String,
    /// Where it stands.
    pub location: Location,
}

/// Names a function across builds, whatever its path, lines and debug info.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FunctionId {
    /// The linker's name.
    pub name: String,
    /// The source file's last component for a static function; empty for any other.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub unit: String,
    /// A hash of its optimised code, in hex.
    pub hash: String,
}

/// A function, as it is after inlining.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Function {
    /// Its identity.
    pub id: FunctionId,
    /// The LLVM version and the flags that its hash depends on, such as `LLVM 19 -O2 address`.
    pub build: String,
    /// The last component of the source file that it was compiled from.
    #[serde(default)]
    pub source: String,
    /// Its loops, each after its parent.
    pub loops: Vec<Loop>,
    /// Its sites.
    pub sites: Vec<Site>,
    /// The calls that a scout could make.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<Call>,
    /// How its companion could compute what it returns.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<Scouting>,
    /// A hash of its type and its processor. A call must have the same to run its companion.
    #[serde(default)]
    pub signature: String,
    /// Whether its file may call it through a pointer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub address_taken: bool,
}

/// A place in the source. Line zero is unknown.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Location {
    pub file: String,
    pub line: u32,
    pub column: u32,
}

impl Location {
    /// Whether its file is one that others include, by its name.
    pub fn is_in_a_header(&self) -> bool {
        let extension = std::path::Path::new(&self.file).extension().unwrap_or_default().to_ascii_lowercase();
        !self.file.is_empty()
            && !["c", "cc", "cp", "cpp", "cxx", "c++", "m", "mm"].iter().any(|it| extension == *it)
    }
}

/// A loop, or a pseudo-loop for the code of a function that is in no loop. Each call counts as one invocation of
/// that pseudo-loop and, if it has sites, as one iteration.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Loop {
    /// The loop around it.
    pub parent: Option<u32>,
    /// Where its header stands or, for a function that does `s->pos++`, where that position is read.
    pub location: Location,
    /// Whether this is the pseudo-loop of an ordinary function. It stands beside the function's loops, and the
    /// governor cannot switch it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub body: bool,
    /// Whether this is a pseudo-loop that encloses its function's loops, so that the governor can switch the function
    /// as a whole. A recursive function has one. So has one that does `s->pos++` in each call, although that is no
    /// recursion; `recurses` tells the two apart.
    pub recursion: bool,
    /// Whether it makes a call that may come back, so that only the whole function can be switched.
    pub recurses: bool,
    /// Its instructions, without those of inner loops.
    pub instructions: u32,
    /// Whether it or an inner loop has a call that may free memory.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub releases: bool,
    /// Whether the source already prefetches in it.
    pub hand_prefetched: bool,
    /// Whether it holds something that must not be copied, such as a computed goto.
    pub unclonable: bool,
    /// Whether it or an inner loop has floating-point arithmetic that each copy may round otherwise.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub relaxed_arithmetic: bool,
}

impl Loop {
    /// Whether it is a pseudo-loop, whose iterations are calls.
    pub fn is_over_calls(&self) -> bool {
        self.body || self.recursion
    }
}

/// The loads and stores of one loop that lie at fixed offsets from one address.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Site {
    /// The innermost loop around it.
    pub in_loop: u32,
    /// Its first access, counted among the function's loads and stores. Plans name it by this.
    pub access: u32,
    /// Where its first access stands.
    pub location: Location,
    /// If that was inlined, the call that tells most.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub called_from: Option<Location>,
    /// Whether any of its accesses stores.
    pub writes: bool,
    /// The bytes touched, as start and end offsets from the recorded address.
    pub extent: (i64, i64),
    /// How its address moves in its loop.
    pub motion: Motion,
    /// The most bytes that its addresses can span in one call, where the code shows a limit.
    pub footprint: Option<u64>,
    /// The loops, innermost first, in which its address can be computed ahead.
    pub look_aheads: Vec<LookAhead>,
    /// If its loop is a search: the instructions that compute its address at each node that may come next.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub children: Option<u32>,
    /// The ways in which a scout, or the function's companion, could get to it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub scouting: Vec<Scouting>,
}

/// How an address moves from one iteration to the next, as far as the code shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Motion {
    /// By this many bytes.
    Stride(i64),
    /// By a number of bytes that is fixed when the loop starts.
    InvariantStride,
    /// It follows from what an earlier iteration or the caller loaded: a pointer chase.
    Chased,
    /// In some other way.
    #[default]
    Other,
}

/// A way to compute a site's address for a later iteration of one loop.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct LookAhead {
    /// The loop whose iterations are looked ahead.
    pub in_loop: u32,
    /// The longest chain of loads that the address needs: 1 for `a[b[i]]`.
    pub depth: u32,
    /// The sites that those loads belong to.
    pub feeders: Vec<u32>,
    /// Whether one of those loads could fault, which rules the look-ahead out.
    pub could_fault: bool,
    /// Whether it is safe past the loop's last iteration too.
    pub past_end: bool,
    /// About how many instructions it takes; zero if unknown.
    pub instructions: u32,
    /// Whether it needs no guard that rests on the loop's own accesses.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unguarded: bool,
    /// Whether it rests on a counter that skips by unknown amounts, which it takes to be one.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub skips: bool,
}

/// A way for a scout or a companion to get to a site, to a call or to the function's result.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Scouting {
    /// The loop whose iterations are its lanes. None in a companion, whose lanes are its caller's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_loop: Option<u32>,
    /// Whether it can run only the iteration that is about to start.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub alone: bool,
    /// A bit for each input that can differ between lanes: in a companion each argument that it reads, and in a loop
    /// the iteration, as bit zero.
    pub inputs: u32,
    /// About how many instructions it takes for each lane, outside inner loops.
    pub instructions: u32,
    /// The inner loops that it runs, each with its instructions for one trip.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub inner: Vec<(u32, u32)>,
    /// The sites that it loads from.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub feeders: Vec<u32>,
    /// The calls without whose results it gets nowhere, by their numbers.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<u32>,
    /// Those without whose results it has to guess.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub uses: Vec<u32>,
    /// How many branches and joins it guesses.
    pub guesses: u32,
    /// Whether it follows only the first trip of some inner loop.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub first_trip_only: bool,
    /// In a companion, whether it moves an iterator on, so that lanes with the same arguments differ.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub iterates: bool,
    /// Whether it does only what the program is sure to do.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub exact: bool,
    /// Whether it has loads that must be checked at run time, unless it and all that it runs with are exact.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub loads: bool,
}

/// A call.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Call {
    /// Its place among the function's calls. Plans name it by this.
    pub number: u32,
    /// The linker's name of the function. None if it is called through a pointer.
    pub callee: Option<String>,
    /// See [`Function::signature`].
    pub signature: String,
    /// The innermost loop around it.
    pub in_loop: Option<u32>,
    /// Where it stands.
    pub location: Location,
    /// The ways to get to it.
    pub ways: Vec<CallWay>,
}

/// A way to get to a call.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct CallWay {
    /// What it takes, with all the arguments that can be computed.
    pub scouting: Scouting,
    /// The [inputs](Scouting::inputs) of each argument, if it can be.
    pub arguments: Vec<Option<u32>>,
}
