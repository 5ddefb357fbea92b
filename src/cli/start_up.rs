//! Prepares the process: its standard streams, its allocator and its resident code.

use extdedup::Size;

/// The most code that one page fault is to map.
#[cfg(target_os = "linux")]
const STRIPE: usize = 64 << 10;

/// Runs before Rust's runtime, which would put `/dev/null` in place of a closed standard stream.
#[used]
#[cfg_attr(
    target_vendor = "apple",
    unsafe(link_section = "__DATA,__mod_init_func")
)]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
static BEFORE_MAIN: extern "C" fn() = keep_closed_streams_unusable;

/// Opens a folder in place of a closed standard input or output, so that using it is an error.
extern "C" fn keep_closed_streams_unusable() {
    for descriptor in [libc::STDIN_FILENO, libc::STDOUT_FILENO] {
        // `open` returns the lowest free descriptor, which is the closed one.
        // SAFETY: the path is a C string.
        unsafe {
            if libc::fcntl(descriptor, libc::F_GETFD) < 0 {
                libc::open(c"/".as_ptr(), libc::O_RDONLY);
            }
        }
    }
}

/// Keeps the address space within twice the cap plus 256 MiB, for schedulers that limit it.
///
/// glibc reserves 64 MiB for each of its arenas, and by default gives every thread one.
pub fn limit_allocator(cap: Size) {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: the call takes no pointers, and no other thread is running yet.
    unsafe {
        libc::mallopt(
            libc::M_ARENA_MAX,
            (2 + cap.0 / Size::mib(512).0).min(64) as libc::c_int,
        );
    }
    let _ = cap;
}

/// Loading the program and parsing its flags leave megabytes of code resident that a job never
/// runs. Under a small cap this releases all code pages; the job faults in those that it needs.
pub fn release_code_pages(cap: Size) {
    // Releasing takes a millisecond, and under a cap this large a job leaves room for all the code.
    if cap >= Size::mib(128) {
        return;
    }

    #[cfg(target_os = "linux")]
    // SAFETY: the callback reads only the pointer that it is given, and does not keep it.
    unsafe {
        libc::dl_iterate_phdr(Some(release_object_pages), std::ptr::null_mut());
    }
}

/// # Safety
/// `object` describes a loaded object, as `dl_iterate_phdr` gives it.
#[cfg(target_os = "linux")]
unsafe extern "C" fn release_object_pages(
    object: *mut libc::dl_phdr_info,
    _: usize,
    _: *mut libc::c_void,
) -> libc::c_int {
    // SAFETY: the loader's description is valid during this call.
    let object = unsafe { &*object };
    // SAFETY: the loader's list of segments is valid during this call.
    let segments =
        unsafe { std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) };
    let page_size = rustix::param::page_size();
    for segment in segments {
        if segment.p_type != libc::PT_LOAD || segment.p_flags & libc::PF_W != 0 {
            continue;
        }
        let address = object.dlpi_addr as usize + segment.p_vaddr as usize;
        let start = address.next_multiple_of(page_size);
        let end = (address + segment.p_filesz as usize) / page_size * page_size;
        let advise = |from: usize, len: usize, advice| {
            // SAFETY: a read-only segment is a copy of its file, so released pages are read again.
            unsafe { libc::madvise(from as *mut _, len.min(end.saturating_sub(from)), advice) };
        };
        advise(start, usize::MAX, libc::MADV_DONTNEED);
        // One fault can map megabytes of a cached file, but never past the end of a mapping.
        // Setting a harmless flag on every second stripe makes each stripe a separate mapping.
        for stripe in (start.next_multiple_of(STRIPE)..end).step_by(2 * STRIPE) {
            advise(stripe, STRIPE, libc::MADV_DONTDUMP);
        }
    }
    0
}
