//! What the writer of a pipe or socket can learn about its reader.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileTypeExt;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::OFlags;
use rustix::io::Errno;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PipeState {
    /// The reader has taken all that was written.
    Drained,
    /// Some bytes are waiting for the reader.
    Unread,
    /// The reader has gone, and left bytes unread.
    Abandoned,
}

/// The state of a pipe or socket, after waiting up to `limit` for its reader to go.
pub fn pipe_state(pipe: &File, limit: Duration) -> io::Result<PipeState> {
    let is_socket = pipe.metadata()?.file_type().is_socket();
    let events = poll_for_hangup(pipe, limit)?;
    if !is_socket {
        return Ok(match rustix::io::ioctl_fionread(pipe)? {
            0 => PipeState::Drained,
            _ if events.is_empty() => PipeState::Unread,
            _ => PipeState::Abandoned,
        });
    }
    // Closing a socket discards what is unread, but first sets an error on the other end.
    let unread = socket_backlog(pipe)?;
    let events = poll_for_hangup(pipe, Duration::ZERO)?;
    Ok(if events.contains(PollFlags::ERR) {
        PipeState::Abandoned
    } else if unread == 0 {
        PipeState::Drained
    } else {
        PipeState::Unread
    })
}

fn poll_for_hangup(pipe: &File, limit: Duration) -> io::Result<PollFlags> {
    let mut watched = [PollFd::new(pipe, PollFlags::empty())];
    match poll(&mut watched, Timespec::try_from(limit).ok().as_ref()) {
        Ok(_) | Err(Errno::INTR) => Ok(watched[0].revents()),
        Err(error) => Err(error.into()),
    }
}

/// The bytes that the peer has not read or, over TCP, not acknowledged.
#[cfg(target_os = "linux")]
fn socket_backlog(socket: &File) -> io::Result<libc::c_int> {
    let descriptor = std::os::fd::AsRawFd::as_raw_fd(socket);
    let mut bytes: libc::c_int = 0;
    // SAFETY: this request writes one integer, to the address that it is given.
    if unsafe { libc::ioctl(descriptor, libc::TIOCOUTQ, &mut bytes) } < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(bytes)
}

#[cfg(not(target_os = "linux"))]
fn socket_backlog(_socket: &File) -> io::Result<libc::c_int> {
    Ok(0)
}

pub fn is_open_for_writing(file: &File) -> io::Result<bool> {
    Ok(rustix::fs::fcntl_getfl(file)?.intersects(OFlags::WRONLY | OFlags::RDWR))
}
