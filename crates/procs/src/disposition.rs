//! What this process does with a signal.
#![expect(unsafe_code, reason = "the standard library cannot ask for a signal's action")]

use crate::Signal;

impl Signal {
    /// Whether this process ignores the signal, as one that `nohup` started ignores a hangup.
    pub fn is_ignored(self) -> bool {
        // SAFETY: all zeroes are a valid `sigaction`, and with no new action the call only fills in the old one.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(self.raw().as_raw(), std::ptr::null(), &raw mut action) == 0
                && action.sa_sigaction == libc::SIG_IGN
        }
    }
}
