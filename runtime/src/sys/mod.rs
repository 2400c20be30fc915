//! All that the runtime needs of Linux and of the processor. Nothing here allocates or changes `errno`.

mod calls;
pub mod cycles;
pub mod files;
pub mod float;
#[cfg(feature = "stage1")]
pub mod fork;
pub mod glibc;
pub mod mappings;
pub mod objects;
pub mod pages;
pub mod tasks;
mod text;
mod thread_exit;
pub mod thread_table;

pub use calls::*;
pub use text::{Text, line_of, warn};
pub use thread_exit::ThreadExit;

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
compile_error!("forerun's runtime supports Linux on x86-64 and AArch64");
