//! Surviving SIGBUS in a mapped file, which comes when the file is truncated or its disk fails.
//!
//! The handler maps zeros over a registered range that faults, notes that, and lets the access
//! resume. Any other SIGBUS goes to the handler that was installed before.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Once, OnceLock};

/// A node of a list that only grows, so that the handler can walk it without a lock.
struct RangeNode {
    is_taken: AtomicBool,
    /// 0 unless `len` is valid.
    start: AtomicUsize,
    len: AtomicUsize,
    has_faulted: AtomicBool,
    next: OnceLock<Box<RangeNode>>,
}

static FIRST_NODE: RangeNode = RangeNode::new();
static PREVIOUS_ACTION: OnceLock<libc::sigaction> = OnceLock::new();

impl RangeNode {
    const fn new() -> Self {
        Self {
            is_taken: AtomicBool::new(false),
            start: AtomicUsize::new(0),
            len: AtomicUsize::new(0),
            has_faulted: AtomicBool::new(false),
            next: OnceLock::new(),
        }
    }
}

/// While a registration lives, the process survives a fault in its range.
pub struct Registration(&'static RangeNode);

impl Registration {
    /// # Safety
    ///
    /// Until this is dropped, the pages that hold the `len` bytes at `start` must be a mapping that
    /// the caller owns, and whose bytes may turn to zeros at any moment.
    pub unsafe fn new(start: *const u8, len: usize) -> Self {
        static INSTALL: Once = Once::new();
        INSTALL.call_once(install_handler);
        let mut node = &FIRST_NODE;
        while node.is_taken.swap(true, SeqCst) {
            node = node.next.get_or_init(|| Box::new(RangeNode::new()));
        }
        let offset_in_page = start.addr() % rustix::param::page_size();
        node.has_faulted.store(false, SeqCst);
        node.len.store(offset_in_page + len, SeqCst);
        node.start.store(start.addr() - offset_in_page, SeqCst);
        Self(node)
    }

    #[inline(always)]
    pub fn has_faulted(&self) -> bool {
        // The handler sets the flag before it maps zeros, so a thread that has read them sees it.
        std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
        self.0.has_faulted.load(SeqCst)
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.0.start.store(0, SeqCst);
        self.0.is_taken.store(false, SeqCst);
    }
}

type SignalHandler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

fn install_handler() {
    // SAFETY: zeros are a valid `sigaction`, and the handler makes only async-signal-safe calls.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGBUS, std::ptr::null(), &mut action);
        PREVIOUS_ACTION.get_or_init(|| action);
        action.sa_sigaction = on_bus_error as SignalHandler as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGBUS, &action, std::ptr::null_mut());
    }
}

extern "C" fn on_bus_error(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes a valid `info`, which has an address if it has this code.
    let is_ours =
        unsafe { (*info).si_code == libc::BUS_ADRERR && map_zeros_over((*info).si_addr().addr()) };
    if is_ours {
        return;
    }
    let Some(previous) = PREVIOUS_ACTION.get() else {
        return;
    };
    // SAFETY: `previous` came from the kernel, and its flags say which type its handler has.
    unsafe {
        match previous.sa_sigaction {
            libc::SIG_DFL | libc::SIG_IGN => {
                libc::sigaction(signal, previous, std::ptr::null_mut());
                libc::raise(signal);
            }
            handler if previous.sa_flags & libc::SA_SIGINFO != 0 => {
                std::mem::transmute::<usize, SignalHandler>(handler)(signal, info, context)
            }
            handler => std::mem::transmute::<usize, extern "C" fn(c_int)>(handler)(signal),
        }
    }
}

/// Maps zeros over the registered range that contains `address`. False if there is none.
fn map_zeros_over(address: usize) -> bool {
    use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};
    for node in std::iter::successors(Some(&FIRST_NODE), |node| node.next.get().map(Box::as_ref)) {
        let start = node.start.load(SeqCst);
        let len = node.len.load(SeqCst);
        // Another thread may have reused the node between those two loads.
        if start == 0 || node.start.load(SeqCst) != start || address.wrapping_sub(start) >= len {
            continue;
        }
        node.has_faulted.store(true, SeqCst);
        let access = ProtFlags::READ | ProtFlags::WRITE;
        let flags = MapFlags::PRIVATE | MapFlags::FIXED;
        // SAFETY: `Registration::new` allows it, and the faulting thread is borrowing the mapping.
        return unsafe { mmap_anonymous(start as *mut c_void, len, access, flags) }.is_ok();
    }
    false
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use crate::sys::Mapping;

    #[test]
    fn a_fault_in_a_registered_mapping_is_noted() {
        let file = tempfile::tempfile().unwrap();
        file.set_len(1 << 20).unwrap();
        let [mut touched, untouched] =
            [(); 2].map(|()| Mapping::new(&file, 64..1 << 20, true).unwrap());
        file.set_len(0).unwrap();
        touched.or_word(1 << 19, 1);
        assert!(touched.has_faulted() && !untouched.has_faulted());
    }

    #[test]
    fn a_fault_in_another_mapping_still_ends_the_process() {
        const IS_CHILD: &str = "EXTDEDUP_TEST_FAULT";
        if std::env::var_os(IS_CHILD).is_none() {
            let child = std::process::Command::new("sh")
                .args(["-c", "ulimit -c 0; exec \"$0\" a_fault_in_another_mapping"])
                .arg(std::env::current_exe().unwrap())
                .env(IS_CHILD, "1")
                .output();
            return assert_eq!(child.unwrap().status.signal(), Some(libc::SIGBUS));
        }
        let file = tempfile::tempfile().unwrap();
        let _ours = Mapping::new(&file, 0..64, false).unwrap();
        let other = memmap2::MmapOptions::new().len(64).map_raw(&file).unwrap();
        // SAFETY: the byte is mapped, and the fault is what is being tested.
        unsafe { other.as_ptr().read_volatile() };
    }
}
