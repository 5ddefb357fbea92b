//! An append that is whole or absent, however the process ends.
//!
//! Linux copies a write page by page, and `SIGKILL` can stop it between two pages. So an append
//! that spans pages has two safeguards:
//!
//! - A watchdog process cuts the file back at once if this process dies.
//! - An undo record, in an extended attribute, has the next run cut the file back if both
//!   processes die, as they do in a power cut or when a container is killed.

use std::fs::File;
use std::io::{self, PipeWriter};
use std::os::fd::{AsRawFd, RawFd};

use rustix::fs::{XattrFlags, fgetxattr, fremovexattr, fsetxattr};

/// Holds the file's length before the append and after it, in 8 little-endian bytes each.
const UNDO_RECORD: &str = "user.extdedup.append";

/// The smallest page of any system.
const PAGE: u64 = 4096;

/// A torn append ends at a multiple of this.
const SECTOR: u64 = 512;

/// Has `write` append `len` bytes to `file`, which the caller has locked. A `len` that fits in the
/// file's last page must come in one write. `sync` makes the file durable.
pub fn append_whole(
    file: &File,
    len: u64,
    write: impl FnOnce() -> io::Result<()>,
    sync: impl Fn(&File) -> io::Result<()>,
) -> io::Result<()> {
    let start = file.metadata()?.len();
    let undo = |_: &io::Error| _ = file.set_len(start);
    if start % PAGE + len <= PAGE {
        return write().inspect_err(undo);
    }
    let record = [start, start + len].map(u64::to_le_bytes).concat();
    // Some file systems have no extended attributes.
    if fsetxattr(file, UNDO_RECORD, &record, XattrFlags::empty()).is_ok() {
        sync(file)?;
    }
    let watchdog = Watchdog::start(file, start);
    let written = write().inspect_err(undo);
    drop(watchdog);
    written?;
    sync(file)?;
    let _ = fremovexattr(file, UNDO_RECORD);
    Ok(())
}

/// Cuts off an append that a crash has left incomplete. The caller has locked `file`.
pub fn undo_torn_append(file: &File) -> io::Result<()> {
    let mut record = [[0; 8]; 2];
    if fgetxattr(file, UNDO_RECORD, record.as_flattened_mut()).is_err() {
        return Ok(());
    }
    let [start, end] = record.map(u64::from_le_bytes);
    let len = file.metadata()?.len();
    // Any other length means that the append was finished, or that the file has been edited since.
    if start < len && len < end && len.is_multiple_of(SECTOR) {
        file.set_len(start)?;
    }
    Ok(fremovexattr(file, UNDO_RECORD)?)
}

/// A child process that truncates a file if this process ends before the watchdog is dropped. It
/// shares the file's lock, so the next run waits for it.
struct Watchdog {
    child: libc::pid_t,
    /// The system closes this pipe when this process ends, which wakes the child.
    _alive: PipeWriter,
}

impl Watchdog {
    /// `None` if the system refuses another process, in which case only the undo record protects.
    fn start(file: &File, len: u64) -> Option<Self> {
        let (watched, alive) = io::pipe().ok()?;
        // SAFETY: the child only calls `watch`, which keeps to what is allowed after a fork.
        match unsafe { libc::fork() } {
            ..0 => None,
            // SAFETY: this is the child of a fork, and the three descriptors are open.
            0 => unsafe {
                watch(
                    watched.as_raw_fd(),
                    alive.as_raw_fd(),
                    file.as_raw_fd(),
                    len,
                )
            },
            child => {
                // SAFETY: the call takes no pointers. In its own group, the child outlives a
                // signal to this process's group.
                unsafe { libc::setpgid(child, child) };
                Some(Self {
                    child,
                    _alive: alive,
                })
            }
        }
    }
}

/// Waits for the parent's end of the pipe to close, and then truncates `file` to `len` bytes.
///
/// # Safety
///
/// Call only in the child of a fork, with open descriptors. This function makes only
/// async-signal-safe calls.
unsafe fn watch(watched: RawFd, alive: RawFd, file: RawFd, len: u64) -> ! {
    // SAFETY: `byte` is one writable byte, and no other call takes a pointer.
    unsafe {
        libc::close(alive);
        let mut byte = 0u8;
        while libc::read(watched, (&raw mut byte).cast(), 1) < 0 {}
        libc::ftruncate(file, len as libc::off_t);
        libc::_exit(0)
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // SAFETY: the child is ours and has not been waited for, so its ID has not been reused.
        unsafe {
            libc::kill(self.child, libc::SIGKILL);
            while libc::waitpid(self.child, std::ptr::null_mut(), 0) < 0
                && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
            {}
        }
    }
}
