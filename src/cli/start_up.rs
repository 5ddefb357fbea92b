//! Readies the process: its standard streams, its allocator, and the memory that starting took.

use extdedup::Size;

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
        // SAFETY: the path is a C string, and `open` takes the lowest free descriptor, which is this one.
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
/// runs, and a small cap has better uses for them. What is needed again is mapped again.
pub fn make_room(cap: Size) {
    // It takes a millisecond, and from here on a job leaves room for all the code.
    if cap >= Size::mib(128) {
        return;
    }

    #[cfg(target_os = "linux")]
    // SAFETY: the callback keeps no pointer and follows none but those it is given.
    unsafe {
        libc::dl_iterate_phdr(Some(unmap_object), std::ptr::null_mut());
    }
}

/// # Safety
/// `object` describes a loaded object, as `dl_iterate_phdr` gives it.
#[cfg(target_os = "linux")]
unsafe extern "C" fn unmap_object(
    object: *mut libc::dl_phdr_info,
    _: usize,
    _: *mut libc::c_void,
) -> libc::c_int {
    // SAFETY: the loader's description and its list of segments are valid during this call.
    let (base, segments) = unsafe {
        (
            (*object).dlpi_addr as usize,
            std::slice::from_raw_parts((*object).dlpi_phdr, (*object).dlpi_phnum.into()),
        )
    };
    let page = rustix::param::page_size();
    for segment in segments
        .iter()
        .filter(|segment| segment.p_type == libc::PT_LOAD && segment.p_flags & libc::PF_W == 0)
    {
        let start = base + segment.p_vaddr as usize;
        let (first, end) = (
            start.next_multiple_of(page),
            (start + segment.p_filesz as usize) / page * page,
        );
        let advise = |start: usize, len: usize, advice| {
            // SAFETY: a segment that is not writable is a copy of its file, from which it comes back.
            unsafe { libc::madvise(start as *mut _, len.min(end.saturating_sub(start)), advice) };
        };
        advise(first, usize::MAX, libc::MADV_DONTNEED);
        // One fault can map megabytes of a cached file, but never past the end of a mapping, and a
        // flag that does nothing here makes each stripe a mapping.
        for stripe in (first.next_multiple_of(STRIPE)..end).step_by(2 * STRIPE) {
            advise(stripe, STRIPE, libc::MADV_DONTDUMP);
        }
    }
    0
}
