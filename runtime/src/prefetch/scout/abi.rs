//! What a scout's code and the runtime agree on.
//!
//! A scout runs the address computations of a loop's next iterations, one lane for each, before the loop does.
//! Where the loop calls a function, the scout calls that function's companion, with all its lanes at once.
//!
//! ```text
//! a batch:  space = __forerun_begin_scout(block, whether memory may have been released since the last batch)
//!           if space is not null: run the lanes, then __forerun_end_scout(space)
//! a load:   unless its address is in the extent that it used last:
//!               extent = __forerun_readable(space, address, bytes, whether the program is sure to read it)
//!               if extent is null: the lane stops
//! a free:   counts as a release unless __forerun_stays_in_heap(the function, the block)
//! a call:   companion.run(space, free, requests, stride, count, trust)
//! ```

/// The most lanes in a batch.
pub const MAX_LANES: u64 = 256;
/// The bytes of a thread's space, which starts with a [`Header`]. Only the pages that are used cost memory.
pub const SPACE_BYTES: u64 = 2 << 20;
/// Where the first routine's queues start in it.
pub const FIRST_QUEUE: u64 = 1024;
/// A routine takes at least so much of the space, which bounds the depth of companions' calls.
pub const LEAST_FRAME: u64 = SPACE_BYTES / 16;
/// The back edges and calls that a batch may take for each lane, since garbage can form a cycle.
pub const FUEL_PER_LANE: u64 = 512;
/// The iterations that must have run between two batches that ask the kernel, or before a region's first. They stall
/// for about as long as the questions take, so a loop that ends sooner, or that frees all the time, loses at most half.
pub const ITERATIONS_PER_QUESTION: u64 = 16;
/// The most arguments that a companion is given.
pub const MAX_ARGUMENTS: usize = 16;

/// The most pointers of an iterator that a lane follows: enough for the current element and the next.
pub const LINKS: usize = 2;

/// A companion's `trust`: any of its loads could fault.
pub const TRUST_NONE: u64 = 0;
/// Likewise: the program is about to make this call, so it is sure to do the loads at the function's start.
pub const TRUST_START: u64 = 1;
/// Likewise: the program will make each of these calls, and write nothing until then.
pub const TRUST_ALL: u64 = 2;

/// [`Companion::flags`]: the function frees and unmaps nothing, nor lets another thread do so.
pub const QUIET: u64 = 1;
/// [`Companion::flags`]: the function writes nothing and always returns, and its companion guesses nothing.
pub const EXACT: u64 = 2;

/// The part of a thread's space that scouts use themselves.
#[repr(C)]
pub struct Header {
    /// What is left of the batch's fuel.
    pub fuel: i64,
    /// The iterations that the batch stands for. No queue holds more lanes than this.
    pub lanes: u64,
}

/// The state of a scout whose loop keeps its position in a structure. It lies behind the scout's slot.
#[repr(C)]
pub struct LastBatch {
    /// The position at which it ran.
    pub position: u64,
    /// How far the position moves on until its lanes are used up.
    pub length: u64,
}

/// Memory that may be read.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extent {
    /// Its first address.
    pub start: u64,
    /// Its length.
    pub bytes: u64,
}

/// The start of one lane's call. Its arguments follow, a word each, and then what the caller keeps.
#[repr(C)]
pub struct Request {
    /// Zero until the companion has written the result.
    pub done: u64,
    /// Whether the lane has made this call before, and repeats it for the next element of a chain.
    pub again: u64,
    /// The lane's own copies of the pointers that an iterator keeps between calls. They start as null.
    pub links: [u64; LINKS],
    /// What the function would return.
    pub result: [u64; 2],
    /// The function that the program would call.
    pub function: u64,
}

/// Runs `count` requests that lie `stride` bytes apart. It may use the space from `free` on.
pub type Run = unsafe extern "C" fn(
    space: *mut Header,
    free: *mut u8,
    requests: *mut Request,
    stride: u64,
    count: u64,
    trust: u64,
);

/// What a function's file exports for scouts, under a name that follows from the plan and the signature.
#[repr(C)]
pub struct Companion {
    /// The function that it stands for. Null in those of the runtime, which go by their names.
    pub function: *const u8,
    /// Its code.
    pub run: Option<Run>,
    /// A bit for each argument that it reads.
    pub arguments: u64,
    /// Any of [`QUIET`] and [`EXACT`].
    pub flags: u64,
}

/// The library functions whose companions the runtime has, as `__forerun_companion_NAME`, with the number of their
/// arguments. Each is [`QUIET`] and [`EXACT`].
pub const LIBRARY: [(&str, usize); 6] =
    [("memcmp", 3), ("bcmp", 3), ("strcmp", 2), ("strncmp", 3), ("strlen", 1), ("_ZSt11_Hash_bytesPKvmm", 3)];
