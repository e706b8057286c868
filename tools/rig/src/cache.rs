// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The cache, as `enter` mounts it.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::{flock, FlockOperation};
use sha2::{Digest, Sha256};

use crate::progress;

/// What all checkouts share.
const SHARED: &str = "/cache";
/// This checkout's build output and logs.
pub(crate) const OUT: &str = "/out";

/// Waits for the lock that guards `path`, and holds it until the file is dropped.
pub(crate) fn lock(path: &Path) -> Result<File> {
    let file = File::create(format!("{}.lock", path.display()))?;
    flock(&file, FlockOperation::LockExclusive)?;
    Ok(file)
}

/// A name that changes with any of `inputs`.
pub(crate) fn key(name: &str, inputs: &[&str]) -> String {
    format!("{name}-{:.12x}", Sha256::digest(inputs.join("\0")))
}

/// The shared directory `name`, which `build` fills unless it once did so to the end.
pub(crate) fn entry(
    name: &str,
    title: &str,
    build: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let dir = Path::new(SHARED).join(name);
    let done = dir.join(".done");
    progress::during(title, || {
        let _lock = lock(&dir)?;
        if !done.exists() {
            if dir.exists() {
                fs::remove_dir_all(&dir)?;
            }
            fs::create_dir(&dir)?;
            build(&dir).with_context(|| format!("cannot build {}", on_host(&dir).display()))?;
            File::create(&done)?;
        }
        Ok(dir)
    })
}

/// The same place as `path` in [`OUT`], through the shared mount: hard links cross no mounts.
pub(crate) fn beside_shared(path: &Path) -> Option<PathBuf> {
    let cache = env::var_os("SOFTIB_CACHE")?;
    Some(Path::new(SHARED).join(on_host(path).strip_prefix(cache).ok()?))
}

/// Where the user finds `path`.
pub(crate) fn on_host(path: &Path) -> PathBuf {
    [(SHARED, "SOFTIB_CACHE"), (OUT, "SOFTIB_OUT")]
        .into_iter()
        .find_map(|(mount, variable)| {
            Some(Path::new(&env::var_os(variable)?).join(path.strip_prefix(mount).ok()?))
        })
        .unwrap_or_else(|| path.into())
}
