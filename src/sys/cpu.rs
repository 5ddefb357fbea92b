//! Instruction sets chosen at run time, and cache hints.

use std::sync::LazyLock;

use fearless_simd::Level;

/// The best vector instructions of this processor, unless `EXTDEDUP_SIMD` names an older set.
pub fn simd_level() -> Level {
    static LEVEL: LazyLock<Level> =
        LazyLock::new(|| match std::env::var("EXTDEDUP_SIMD").as_deref() {
            Ok("portable") => Level::fallback(),
            #[cfg(target_arch = "x86_64")]
            Ok("avx2") => Level::new()
                .as_avx2()
                .map_or(Level::fallback(), Level::Avx2),
            _ => Level::new(),
        });
    *LEVEL
}

/// Compiles an expression once for each instruction set and runs the best copy. Functions that
/// the expression calls must be `#[inline(always)]` to be compiled along with it.
///
/// There is no copy for SSE alone: code is resident memory, and such processors are long gone.
macro_rules! vectorized {
    ($simd:pat => $body:expr) => {
        match $crate::sys::simd_level() {
            #[cfg(target_arch = "x86_64")]
            fearless_simd::Level::Avx512(simd) => vectorized!(simd, $simd => $body),
            #[cfg(target_arch = "x86_64")]
            fearless_simd::Level::Avx2(simd) => vectorized!(simd, $simd => $body),
            #[cfg(target_arch = "aarch64")]
            fearless_simd::Level::Neon(simd) => vectorized!(simd, $simd => $body),
            _ => vectorized!(fearless_simd::Fallback::new(), $simd => $body),
        }
    };
    ($token:expr, $simd:pat => $body:expr) => {{
        let token = $token;
        let $simd = token;
        fearless_simd::Simd::vectorize(token, #[inline(always)] || $body)
    }};
}
pub(crate) use vectorized;

/// Starts loading the cache line at `address`, which need not be valid.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and SSE is part of x86-64.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults and changes nothing.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly));
    }
    let _ = address;
}
