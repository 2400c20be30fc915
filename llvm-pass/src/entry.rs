//! Where clang enters the plugin. No error and no panic passes this file: each becomes one clang error.

use std::ffi::{CStr, c_char, c_void};
use std::mem::MaybeUninit;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, Once};

use llvm_sys::prelude::LLVMModuleRef;

use crate::options::Options;

/// `llvm::PassPluginLibraryInfo`, which only the shim reads or writes.
#[repr(C)]
struct PluginInfo([MaybeUninit<usize>; if cfg!(feature = "llvm22") { 5 } else { 4 }]);

#[repr(C)]
struct RawOption {
    name: *const c_char,
    value: *const c_char,
}

unsafe extern "C" {
    fn forerun_plugin_info(info: *mut PluginInfo);
    fn forerun_fail(module: LLVMModuleRef, message: *const u8, length: usize) -> !;
}

/// A Rust library exports only what Rust defines, so this cannot live in the shim.
#[unsafe(no_mangle)]
extern "C" fn llvmGetPassPluginInfo() -> PluginInfo {
    let mut info = MaybeUninit::uninit();
    // SAFETY: the shim asserts the size, and any bytes make a valid `PluginInfo`.
    unsafe {
        forerun_plugin_info(info.as_mut_ptr());
        info.assume_init()
    }
}

/// Runs one of the two passes, and says whether it changed the module.
#[unsafe(no_mangle)]
unsafe extern "C" fn forerun_run(
    at_start: bool,
    module: LLVMModuleRef,
    analyses: *mut c_void,
    level: *const c_char,
    options: *const RawOption,
    option_count: usize,
) -> bool {
    if option_count == 0 {
        return false;
    }
    // SAFETY: the shim passes so many options, and strings that end in zero and outlive this call.
    let (level, options) = unsafe {
        let options = std::slice::from_raw_parts(options, option_count).iter();
        let options =
            options.map(|o| (CStr::from_ptr(o.name).to_bytes(), CStr::from_ptr(o.value).to_bytes()));
        (CStr::from_ptr(level).to_string_lossy(), options.collect::<Vec<_>>())
    };
    let outcome = catching_panics(|| {
        let options = Options::parse(options)?;
        if at_start && options.callgraph {
            crate::callgraph::run(module, &options)
        } else if at_start {
            Ok(false)
        } else {
            crate::pass::run(module, analyses, &level, &options)
        }
    });
    outcome.unwrap_or_else(|message| {
        let message = format!("forerun: {message}");
        // SAFETY: the module and the message are alive.
        unsafe { forerun_fail(module, message.as_ptr(), message.len()) }
    })
}

fn catching_panics(pass: impl FnOnce() -> Result<bool, String>) -> Result<bool, String> {
    static HOOK: Once = Once::new();
    static LAST_PANIC: Mutex<String> = Mutex::new(String::new());
    HOOK.call_once(|| {
        panic::set_hook(Box::new(|panic| {
            let what = panic.payload().downcast_ref::<String>().map(String::as_str);
            let what = what.or(panic.payload().downcast_ref::<&str>().copied()).unwrap_or("unknown");
            let place = panic.location().map(ToString::to_string).unwrap_or_default();
            if let Ok(mut last) = LAST_PANIC.lock() {
                *last = format!("{place}: {what}");
            }
        }));
    });
    panic::catch_unwind(AssertUnwindSafe(pass)).unwrap_or_else(|_| {
        let what = LAST_PANIC.lock().map(|last| last.clone()).unwrap_or_default();
        Err(format!(
            "internal error at {what}\n  hint: please report this; until it is mended, \
             compile this file without the -fforerun- flags"
        ))
    })
}
