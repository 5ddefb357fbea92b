//! Gives back the memory that starting up has taken.

/// Loading the program and parsing its flags leave megabytes of code resident that a job never
/// runs, and a small cap has better uses for them. What is needed again is mapped again.
pub fn unmap_code() {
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
        let (first, end) =
            (start.next_multiple_of(page), (start + segment.p_filesz as usize) / page * page);
        // SAFETY: a segment that is not writable is a copy of its file, from which it comes back.
        unsafe { libc::madvise(first as *mut _, end.saturating_sub(first), libc::MADV_DONTNEED) };
    }
    // The program comes first. A tool that is preloaded may have patched a library's code.
    1
}
