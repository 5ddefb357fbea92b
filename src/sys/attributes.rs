//! Copies a file's owner, permissions and extended attributes to the file that replaces it.

use std::fs::{File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use rustix::buffer::spare_capacity;
use rustix::fs::{XattrFlags, fremovexattr, fsetxattr, getxattr, listxattr};
use rustix::io::Errno;

/// The extended attributes that hold a file's ACL: Linux's own, and that of NFS version 4.
const ACLS: [&[u8]; 2] = [b"system.posix_acl_access", b"system.nfs4_acl"];

/// Attributes that vouch for the old contents. Writing to the file would remove or change them.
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
    let mut names = Vec::with_capacity(MAX_LEN);
    let mut value = Vec::with_capacity(MAX_LEN);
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
            // Only the system may set some attributes, such as a security label.
            Err(Errno::PERM | Errno::ACCESS | Errno::NOTSUP) if !ACLS.contains(&name) => {}
            copied => copied?,
        }
    }
    let mut mode = old.mode();
    if !keeps_group && new.metadata()?.gid() != old.gid() {
        // A different group must get no more access than everybody has.
        mode &= !0o070 | (mode & 0o007) << 3;
    }
    new.set_permissions(Permissions::from_mode(mode))
}
