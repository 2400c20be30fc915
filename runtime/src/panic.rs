//! What the runtime needs to stand alone in a C program, where no Rust library supplies it.

unsafe extern "C" {
    safe fn abort() -> !;
    fn write(descriptor: i32, bytes: *const u8, length: usize) -> isize;
}

/// Reached only through a bug in the runtime. Without unwinding there is nowhere to return to.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    const MESSAGE: &str = "forerun: internal error in the runtime; please report it\n";
    // SAFETY: the pointer and the length are those of one string.
    unsafe { write(2, MESSAGE.as_ptr(), MESSAGE.len()) };
    abort()
}
