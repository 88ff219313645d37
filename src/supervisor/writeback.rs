//! The one call on files that has no safe wrapper.

use std::os::fd::{AsFd, AsRawFd};

/// Starts to write a file to disk, and does not wait. It promises nothing: only a sync does.
pub fn begin_writeback(file: impl AsFd) {
    // SAFETY: the descriptor is open, and no memory is passed.
    unsafe { libc::sync_file_range(file.as_fd().as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
}
