// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Debian's kernel packages.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{cmd, Shell};

use crate::cache;
use crate::progress::run;

const SERIES: &str = "7.3";

/// The newest kernel of the series at the time of the download, unpacked.
pub(crate) struct Linux {
    dir: PathBuf,
    /// What `uname -r` says.
    pub(crate) release: String,
}

impl Linux {
    pub(crate) fn fetch() -> Result<Self> {
        let title = format!("Fetching Linux {SERIES}");
        let dir = cache::entry(&format!("linux-{SERIES}"), &title, download)?;
        let release = fs::read_to_string(dir.join("release"))?;
        Ok(Self { dir, release })
    }

    pub(crate) fn source(&self) -> PathBuf {
        self.dir.join("source")
    }

    /// Holds `.config` and `Module.symvers`.
    pub(crate) fn headers(&self) -> PathBuf {
        let name = format!("linux-headers-{}", self.release);
        self.dir.join("usr/src").join(name)
    }

    /// Holds `vmlinuz` and the compressed modules.
    pub(crate) fn binaries(&self) -> PathBuf {
        self.dir.join("usr/lib/modules").join(&self.release)
    }

    /// Holds the packages that softib's module package depends on.
    pub(crate) fn module_packages(&self) -> Result<PathBuf> {
        let release = &self.release;
        let name = format!("linux-packages-{release}");
        cache::entry(&name, "Fetching Debian's module packages", |dir| {
            let sh = Shell::new()?;
            let work = sh.create_temp_dir()?;
            let apt = backports(&sh, work.path())?;
            sh.change_dir(dir);
            let parts = ["base", "modules"].map(|part| format!("linux-{part}-{release}"));
            run(cmd!(sh, "apt-get {apt...} -qq download {parts...}")).with_context(|| {
                format!(
                    "if Debian has dropped Linux {release}, remove linux-{SERIES} from the cache"
                )
            })
        })
    }
}

/// Fetches the index of trixie-backports into `work`, and returns the options that make apt use it.
fn backports(sh: &Shell, work: &Path) -> Result<[String; 5]> {
    sh.create_dir(work.join("lists/partial"))?;
    let options = [
        format!("-oDir::State={}", work.display()),
        format!("-oDir::Cache={}", work.display()),
        "-oDir::State::status=/dev/null".into(),
        "-oDir::Etc::SourceList=backports.list".into(),
        "-oAPT::Sandbox::User=root".into(),
    ];
    let apt = &options;
    run(cmd!(sh, "apt-get {apt...} -qq --error-on=any update"))?;
    Ok(options)
}

fn download(dir: &Path) -> Result<()> {
    let sh = Shell::new()?;
    let work = sh.create_dir(dir.join("apt"))?;
    let apt = &backports(&sh, &work)?;
    sh.change_dir(&work);

    let source = format!("linux-source-{SERIES}");
    let policy = cmd!(sh, "apt-cache {apt...} policy {source}").read()?;
    let (upstream, _) = policy
        .lines()
        .find_map(|line| line.trim().strip_prefix("Candidate: ")?.split_once('-'))
        .with_context(|| format!("trixie-backports no longer has {source}"))?;
    let release = format!("{upstream}+deb13-amd64");
    let parts = ["binary", "modules", "headers"].map(|part| format!("linux-{part}-{release}"));
    run(cmd!(
        sh,
        "apt-get {apt...} -qq download {source} {parts...}"
    ))?;

    for file in sh.read_dir(&work)? {
        if file.extension().is_some_and(|kind| kind == "deb") {
            run(cmd!(sh, "dpkg-deb --extract {file} {dir}"))?;
        }
    }
    sh.change_dir(dir);
    let tarball = format!("usr/src/{source}.tar.xz");
    run(cmd!(sh, "tar --no-same-owner -xf {tarball}"))?;
    fs::rename(dir.join(source), dir.join("source"))?;
    sh.remove_path(tarball)?;
    sh.remove_path(work)?;
    Ok(sh.write_file("release", release)?)
}
