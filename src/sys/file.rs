//! File calls that the standard library lacks. Calls that only Linux has do nothing elsewhere.
#![cfg_attr(not(target_os = "linux"), allow(unused_variables, unused_mut))]

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};

pub fn check_readable(path: &Path) -> io::Result<()> {
    Ok(rustix::fs::access(path, rustix::fs::Access::READ_OK)?)
}

pub fn check_writable(path: &Path) -> io::Result<()> {
    Ok(rustix::fs::access(path, rustix::fs::Access::WRITE_OK)?)
}

/// Opens a file for reading. For a named pipe, this does not wait for a writer.
pub fn open_nonblocking(path: &Path) -> io::Result<File> {
    File::options()
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(path)
}

/// The bytes that are free on the file's disk.
pub fn free_space(file: &File) -> io::Result<u64> {
    let disk = rustix::fs::fstatvfs(file)?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// Appends the `len` bytes at `offset` to `buffer`, or fails with `UnexpectedEof`.
pub fn append_at(file: &File, mut offset: u64, len: usize, buffer: &mut Vec<u8>) -> io::Result<()> {
    buffer.reserve(len);
    let end = buffer.len() + len;
    while buffer.len() < end {
        let missing = end - buffer.len();
        let count = retry_on_intr(|| {
            let spare = &mut buffer.spare_capacity_mut()[..missing];
            rustix::io::pread(file, spare, offset).map(|(filled, _)| filled.len())
        })?;
        if count == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        // SAFETY: `pread` initialised the first `count` spare bytes.
        unsafe { buffer.set_len(buffer.len() + count) };
        offset += count as u64;
    }
    Ok(())
}

/// Reads a file from an offset, without moving the position that others share.
pub struct PositionedReader<'f> {
    pub file: &'f File,
    pub offset: u64,
}

impl io::Read for PositionedReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = std::os::unix::fs::FileExt::read_at(self.file, buffer, self.offset)?;
        self.offset += len as u64;
        Ok(len)
    }
}

/// A file's inode number and length. This avoids asking for timestamps, because Linux would then
/// make the next write record a new timestamp, which is slow.
pub fn inode_and_len(folder: &File, name: &str) -> io::Result<(u64, u64)> {
    use rustix::fs::AtFlags;
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{StatxFlags, statx};
        match statx(
            folder,
            name,
            AtFlags::empty(),
            StatxFlags::INO | StatxFlags::SIZE,
        ) {
            Err(Errno::NOSYS) => {}
            Err(error) => return Err(error.into()),
            Ok(stat) => return Ok((stat.stx_ino, stat.stx_size)),
        }
    }
    let stat = rustix::fs::statat(folder, name, AtFlags::empty())?;
    Ok((stat.st_ino as _, stat.st_size as u64))
}

/// Whether a read would return at once, after waiting up to `limit` for that.
pub fn wait_readable(file: &File, limit: Duration) -> io::Result<bool> {
    let limit = Timespec::try_from(limit).ok();
    match poll(&mut [PollFd::new(file, PollFlags::IN)], limit.as_ref()) {
        Ok(ready) => Ok(ready > 0),
        Err(Errno::INTR) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

pub fn advise_sequential(file: &File) {
    #[cfg(target_os = "linux")]
    let _ = rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::Sequential);
}

/// Brings `range` into the page cache without copying it anywhere, unless its end is cached.
///
/// `fadvise` would also do that, but in single pages, which are slower both to fill and to read.
pub fn load_into_cache(file: &File, mut range: Range<u64>) {
    #[cfg(target_os = "linux")]
    if !is_cached(file, range.end - 1)
        && let Ok(nowhere) = File::options().write(true).open("/dev/null")
    {
        let len = (range.end - range.start) as usize;
        let _ = rustix::fs::sendfile(nowhere, file, Some(&mut range.start), len);
    }
}

#[cfg(target_os = "linux")]
fn is_cached(file: &File, offset: u64) -> bool {
    let flags = rustix::io::ReadWriteFlags::NOWAIT;
    rustix::io::preadv2(file, &mut [io::IoSliceMut::new(&mut [0])], offset, flags).is_ok()
}

/// Allocates disk space for `range` without changing any byte, if the file system can.
pub fn reserve_space(file: &File, range: Range<u64>) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    if !range.is_empty() {
        use rustix::fs::{FallocateFlags, fallocate};
        let len = range.end - range.start;
        match retry_on_intr(|| fallocate(file, FallocateFlags::KEEP_SIZE, range.start, len)) {
            Ok(()) | Err(Errno::OPNOTSUPP) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

/// A larger pipe wakes its two ends less often. Anything but a pipe is left alone.
pub fn widen_pipe(file: &File) {
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(file, 1 << 20);
}

/// Starts writing `range` to disk, so that a later sync finds little left to do.
pub fn start_writeback(file: &File, range: Range<u64>) {
    #[cfg(target_os = "linux")]
    // SAFETY: the call takes an open descriptor and no pointers.
    unsafe {
        let descriptor = std::os::fd::AsRawFd::as_raw_fd(file);
        let len = range.end - range.start;
        libc::sync_file_range(
            descriptor,
            range.start as _,
            len as _,
            libc::SYNC_FILE_RANGE_WRITE,
        );
    }
}

/// A file in `folder` that no signal can leave behind, for [`link_unnamed`] to name. `None` where
/// the system or the folder cannot make one.
pub fn create_unnamed(folder: &Path) -> Option<File> {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{Mode, OFlags, open};
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        let file = File::from(open(folder, flags, Mode::from_raw_mode(0o666)).ok()?);
        descriptor_path(&file).exists().then_some(file)
    }
    #[cfg(not(target_os = "linux"))]
    None
}

/// Gives a file from [`create_unnamed`] the name `path`, which must be free.
pub fn link_unnamed(file: &File, path: &Path) -> io::Result<()> {
    use rustix::fs::{AtFlags, CWD, linkat};
    Ok(linkat(
        CWD,
        descriptor_path(file),
        CWD,
        path,
        AtFlags::SYMLINK_FOLLOW,
    )?)
}

fn descriptor_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file)).into()
}

/// `$TMPDIR`, else the first usual temporary folder that is not held in memory.
pub fn default_temp_dir() -> PathBuf {
    if let Some(chosen) = std::env::var_os("TMPDIR").filter(|name| !name.is_empty()) {
        return chosen.into();
    }
    ["/tmp", "/var/tmp", "."]
        .into_iter()
        .find(|folder| is_on_disk(folder))
        .unwrap_or("/tmp")
        .into()
}

fn is_on_disk(folder: &str) -> bool {
    #[cfg(target_os = "linux")]
    {
        const TMPFS_AND_RAMFS: [u32; 2] = [0x0102_1994, 0x8584_58f6];
        rustix::fs::statfs(folder).is_ok_and(|fs| !TMPFS_AND_RAMFS.contains(&(fs.f_type as u32)))
    }
    #[cfg(not(target_os = "linux"))]
    true
}
