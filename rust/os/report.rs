// SPDX-License-Identifier: GPL-2.0

//! A text file in a debugfs folder of its own.
//!
//! The `kernel` crate's debugfs files name no module, so closing one after the module has gone
//! reads freed memory. An open file of this kind keeps its module loaded.
//!
//! # Examples
//!
//! ```no_run
//! # use kernel::{prelude::*, ModuleMetadata};
//! use softib_os::report::File;
//!
//! fn greet<Module: ModuleMetadata>() -> Result<File<&'static str>> {
//!     File::new::<Module>(c"example", c"greeting", "hello\n")
//! }
//! ```

use core::{fmt, marker::PhantomData, ptr};
use kernel::{bindings, module::this_module, prelude::*, seq_file::SeqFile, ModuleMetadata};

/// What a file shows.
pub trait Report: fmt::Display + Send + Sync + 'static {}

impl<T: fmt::Display + Send + Sync + 'static> Report for T {}

/// A file that only root can read. As usual with debugfs, failing to make it is not an error.
///
/// # Invariants
///
/// `folder` is what `debugfs_create_dir` returned, and its file's data is `_report`.
pub struct File<T: Report> {
    folder: *mut bindings::dentry,
    _report: KBox<T>,
}

// SAFETY: Any task may remove the folder, and `T` is `Send`.
unsafe impl<T: Report> Send for File<T> {}
// SAFETY: `&Self` gives access to nothing.
unsafe impl<T: Report> Sync for File<T> {}

impl<T: Report> File<T> {
    /// Shows `report` as the file `name` in a new `folder`. While open, it keeps module `M` loaded.
    pub fn new<M: ModuleMetadata>(folder: &CStr, name: &CStr, report: T) -> Result<Self> {
        let report = KBox::new(report, GFP_KERNEL)?;
        let data = ptr::from_ref::<T>(&report).cast_mut().cast();
        // SAFETY: The names are C strings, and an error in place of the folder is allowed. The
        // operations are static, and `drop` removes the file before its data goes.
        let folder = unsafe {
            let folder = bindings::debugfs_create_dir(folder.as_char_ptr(), ptr::null_mut());
            bindings::debugfs_create_file_full(
                name.as_char_ptr(),
                0o400,
                folder,
                data,
                ptr::null(),
                Operations::<T, M>::TABLE,
            );
            folder
        };
        Ok(Self {
            folder,
            _report: report,
        })
    }
}

impl<T: Report> Drop for File<T> {
    fn drop(&mut self) {
        // SAFETY: `folder` came from `debugfs_create_dir`. This waits for reads in progress, and fails later ones.
        unsafe { bindings::debugfs_remove(self.folder) }
    }
}

struct Operations<T, M>(PhantomData<(T, M)>);

impl<T: Report, M: ModuleMetadata> Operations<T, M> {
    const TABLE: &'static bindings::file_operations = &bindings::file_operations {
        owner: this_module::<M>().as_ptr(),
        open: Some(Self::open),
        read: Some(bindings::seq_read),
        llseek: Some(bindings::seq_lseek),
        release: Some(bindings::single_release),
        ..pin_init::zeroed()
    };

    /// # Safety
    ///
    /// `file` must be being opened, and `inode` be that of a [`File<T>`].
    unsafe extern "C" fn open(inode: *mut bindings::inode, file: *mut bindings::file) -> c_int {
        // SAFETY: The VFS keeps `inode` alive while it opens `file`, which has no private data yet.
        unsafe { bindings::single_open(file, Some(Self::show), (*inode).i_private) }
    }

    /// # Safety
    ///
    /// `out` must come from [`Self::open`], and be being read through debugfs.
    unsafe extern "C" fn show(out: *mut bindings::seq_file, _: *mut c_void) -> c_int {
        // SAFETY: `open` made the report the private data, and debugfs keeps the file for the read.
        let (report, out) = unsafe { (&*(*out).private.cast::<T>(), SeqFile::from_raw(out)) };
        // `SeqFile` formats inside `vsnprintf`, which is no place for a report to take locks.
        let written = fmt::write(&mut Text(out), format_args!("{report}"));
        written.map_or(EIO.to_errno(), |()| 0)
    }
}

struct Text<'a>(&'a SeqFile);

impl fmt::Write for Text<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.call_printf(format_args!("{text}"));
        Ok(())
    }
}
