//! macOS's call for confining a process, which `sandbox-exec` is a front end to.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int};

unsafe extern "C" {
    fn sandbox_init(profile: *const c_char, flags: u64, error: *mut *mut c_char) -> c_int;
}

/// Confines this process and all that it starts. `Err` has the system's reason.
pub fn apply(profile: &str) -> Result<(), String> {
    let profile = CString::new(profile).map_err(|error| error.to_string())?;
    let mut error = std::ptr::null_mut();
    // SAFETY: with no flags, the first argument is the text of a profile, which outlives the call.
    if unsafe { sandbox_init(profile.as_ptr(), 0, &raw mut error) } == 0 {
        return Ok(());
    }
    // SAFETY: if it is set, it is a string that nothing frees.
    let reason = (!error.is_null()).then(|| unsafe { CStr::from_ptr(error) });
    Err(reason.unwrap_or_default().to_string_lossy().into_owned())
}
