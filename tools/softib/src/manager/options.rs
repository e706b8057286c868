// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The user's options for opensm, checked before any running manager is stopped for them.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{bail, ensure, Context, Result};

/// Stands for a manager's own folder, which is not known yet.
const OWN_FOLDER: &str = "/run/softib/PORT";

/// Options that opensm has accepted.
pub(crate) struct Options {
    pub(crate) words: Vec<String>,
    directory: PathBuf,
    /// Where they send opensm's dump files, if not to its own folder.
    dumps: Option<PathBuf>,
}

impl Options {
    /// Has opensm read `words` in `directory`, print the configuration that results, and exit.
    pub(crate) fn check(words: &[String], directory: &Path) -> Result<Self> {
        let output = Command::new("opensm")
            .args(words)
            .args(["--create-config", "/dev/stdout"])
            .current_dir(directory)
            .env("OSM_TMP_DIR", OWN_FOLDER)
            .output()
            .context("cannot run opensm: install it, or pass --no-sm")?;
        let configuration = String::from_utf8_lossy(&output.stdout);
        let value = |key: &str| {
            let mut lines = configuration.lines();
            lines.find_map(|line| line.strip_prefix(key)?.strip_prefix(' '))
        };
        let Some(dumps) = value("dump_files_dir").filter(|_| output.status.success()) else {
            bail!(
                "opensm refuses {:?}: `opensm --help` lists its options\n{}",
                words.join(" "),
                String::from_utf8_lossy(&output.stderr).trim()
            );
        };
        ensure!(
            value("daemon") != Some("TRUE"),
            "softib keeps opensm in the background itself, and could not stop a daemon: \
             drop -B, or `daemon TRUE` from opensm's configuration"
        );
        Ok(Self {
            words: words.to_vec(),
            directory: directory.to_owned(),
            dumps: (dumps != OWN_FOLDER).then(|| directory.join(dumps)),
        })
    }

    /// An opensm with `first` and then these options, which keeps its files in `folder`.
    pub(super) fn command(&self, first: &[String], folder: &Path) -> Command {
        let mut opensm = Command::new("opensm");
        opensm.args(first).args(&self.words);
        opensm.current_dir(&self.directory);
        opensm.envs([("OSM_CACHE_DIR", folder), ("OSM_TMP_DIR", folder)]);
        opensm
    }

    /// The file that it writes at the end of a sweep without errors, whatever its log level.
    pub(super) fn subnet_list(&self, folder: &Path) -> PathBuf {
        let dumps = self.dumps.as_deref().unwrap_or(folder);
        dumps.join("opensm-subnet.lst")
    }
}
