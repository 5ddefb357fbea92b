//! Who may use a file, and what is noted on it, carried over to the file that replaces it.

use std::fs::{File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use rustix::buffer::spare_capacity;
use rustix::fs::{XattrFlags, fremovexattr, fsetxattr, getxattr, listxattr};
use rustix::io::Errno;

/// Linux keeps a file's ACL as this extended attribute, and NFS version 4 as the second.
const ACLS: [&[u8]; 2] = [b"system.posix_acl_access", b"system.nfs4_acl"];

/// These vouch for the old contents, so writing to the file would have removed or changed them.
const CONTENT_BOUND: [&[u8]; 3] = [b"security.capability", b"security.ima", b"security.evm"];

/// Linux's limit on an attribute's value, and on the list of names.
const MAX_LEN: usize = 64 << 10;

/// Gives `new` the owner, extended attributes, ACL and mode of the file at `path`.
pub fn copy_attributes(path: &Path, old: &Metadata, new: &File) -> io::Result<()> {
    // Only root may give a file away; anyone may keep a group they belong to.
    let keeps_group = fchown(new, Some(old.uid()), Some(old.gid()))
        .or_else(|_| fchown(new, None, Some(old.gid())))
        .is_ok();
    // The new file may have inherited an ACL from its folder.
    let _ = fremovexattr(new, ACLS[0]);
    let (mut names, mut value) = (Vec::with_capacity(MAX_LEN), Vec::with_capacity(MAX_LEN));
    match listxattr(path, spare_capacity(&mut names)) {
        Ok(_) | Err(Errno::NOTSUP) => {}
        Err(error) => return Err(error.into()),
    }
    for name in names.split(|&byte| byte == 0) {
        if name.is_empty() || CONTENT_BOUND.contains(&name) {
            continue;
        }
        value.clear();
        let read = getxattr(path, name, spare_capacity(&mut value));
        match read.and_then(|_| fsetxattr(new, name, &value, XattrFlags::empty())) {
            // A security label, for one, may be only the system's to set.
            Err(Errno::PERM | Errno::ACCESS | Errno::NOTSUP) if !ACLS.contains(&name) => {}
            copied => copied?,
        }
    }
    let mut mode = old.mode();
    if !keeps_group && new.metadata()?.gid() != old.gid() {
        // Another group must get no more than everybody has.
        mode &= !0o070 | (mode & 0o007) << 3;
    }
    new.set_permissions(Permissions::from_mode(mode))
}
