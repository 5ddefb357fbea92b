//! Tells the kernel how to back a range of memory.

use rustix::mm::{Advice, madvise};

pub const HUGE_PAGE: usize = 2 << 20;

pub enum PageAdvice {
    SmallPages,
    HugePages,
    /// Frees the pages, whose contents are lost.
    Release,
}

/// The kernel may ignore the advice, which is not an error.
///
/// # Safety
///
/// The caller owns the page-aligned range and, for `Release`, needs none of its contents.
pub unsafe fn advise_pages(start: *mut u8, len: usize, advice: PageAdvice) {
    #[cfg(target_os = "linux")]
    let advice = match advice {
        PageAdvice::SmallPages => Advice::LinuxNoHugepage,
        PageAdvice::HugePages => Advice::LinuxHugepage,
        PageAdvice::Release => Advice::LinuxDontNeed,
    };
    #[cfg(not(target_os = "linux"))]
    let advice = match advice {
        PageAdvice::SmallPages | PageAdvice::HugePages => return,
        PageAdvice::Release => Advice::DontNeed,
    };
    // SAFETY: the caller's promise is all that `madvise` needs for these kinds of advice.
    let _ = unsafe { madvise(start.cast(), len, advice) };
}
