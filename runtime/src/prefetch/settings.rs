//! The variables that a stage-2 program reads, once.

use core::fmt;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::Allowance;
use crate::sys;

/// Room for about 26 million addresses.
const DEFAULT_REPLAY_MEGABYTES: u64 = 256;

/// The memory of all replay logs.
pub static ALLOWANCE: Allowance = Allowance::new(DEFAULT_REPLAY_MEGABYTES << 20);

/// The value of `FORERUN_PREFETCH`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Auto = 1,
    On,
    Off,
}

static MODE: AtomicU8 = AtomicU8::new(0);

pub fn mode() -> Mode {
    if MODE.load(Acquire) == 0 {
        read();
    }
    [Mode::On, Mode::Off].into_iter().find(|&mode| mode as u8 == MODE.load(Acquire)).unwrap_or(Mode::Auto)
}

/// Whether `FORERUN_REPORT` asks for each loop's choice at exit.
pub fn report() -> bool {
    sys::variable(c"FORERUN_REPORT").is_some_and(|value| value != c"0")
}

/// Whether `FORERUN_HUGE_PAGES` leaves the plan's advice on.
pub fn huge_pages() -> bool {
    let is_off =
        |value: &[u8]| [&b"off"[..], b"0", b"no", b"false"].iter().any(|it| it.eq_ignore_ascii_case(value));
    !sys::variable(c"FORERUN_HUGE_PAGES").is_some_and(|value| is_off(value.to_bytes()))
}

/// Adds a line to the report: on stderr, or at the end of the file that `FORERUN_REPORT` names.
pub fn report_line(line: fmt::Arguments<'_>) {
    let is_switch = |value: &[u8]| {
        value.iter().all(u8::is_ascii_digit)
            || [&b"on"[..], b"yes", b"true"].iter().any(|it| it.eq_ignore_ascii_case(value))
    };
    match sys::variable(c"FORERUN_REPORT").filter(|value| !is_switch(value.to_bytes())) {
        None => sys::warn(line),
        Some(path) => {
            if let Err(cause) = sys::files::append(path, sys::line_of(line).as_bytes()) {
                sys::warn(format_args!(
                    "cannot write to the file that FORERUN_REPORT names: {cause}; {line}"
                ));
            }
        }
    }
}

/// Threads that race here store the same values, and only the first warns.
#[cold]
fn read() {
    let given = sys::variable(c"FORERUN_PREFETCH").map_or(&b"auto"[..], |value| value.to_bytes());
    let modes = [(&b"auto"[..], Mode::Auto), (b"on", Mode::On), (b"off", Mode::Off)];
    let mode = modes.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(given)).map(|(_, mode)| mode);
    let megabytes = match sys::variable(c"FORERUN_REPLAY_MB") {
        Some(value) => value.to_str().ok().and_then(|value| value.parse::<u32>().ok()).map(u64::from),
        None => Some(DEFAULT_REPLAY_MEGABYTES),
    };
    ALLOWANCE.cap.store(megabytes.unwrap_or(DEFAULT_REPLAY_MEGABYTES) << 20, Relaxed);
    if MODE.swap(mode.unwrap_or(Mode::Auto) as u8, Release) != 0 {
        return;
    }
    if mode.is_none() {
        sys::warn(format_args!("FORERUN_PREFETCH must be auto, on or off; using auto"));
    }
    if megabytes.is_none() {
        sys::warn(format_args!("FORERUN_REPLAY_MB must be a whole number; using {DEFAULT_REPLAY_MEGABYTES}"));
    }
}
