//! The runtime's part in scouts: their memory, their knowledge of what is readable, and the companions of
//! library functions.

pub mod abi;
#[cfg(any(test, feature = "stage2"))]
mod extents;
#[cfg(feature = "stage2")]
mod library;
#[cfg(feature = "stage2")]
pub(super) mod space;
