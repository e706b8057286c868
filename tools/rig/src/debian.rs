// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Debian's kernel packages.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{cmd, Shell};

use crate::cache;
use crate::progress::run;

const SERIES: &str = "7.3";
/// The packages that it takes to boot a kernel and build modules for it.
const KERNEL_PARTS: [&str; 3] = ["binary", "modules", "headers"];

/// The newest kernel of the series at the time of the download, unpacked.
pub(crate) struct Linux {
    dir: PathBuf,
    source: PathBuf,
    /// What `uname -r` says.
    pub(crate) release: String,
}

impl Linux {
    pub(crate) fn fetch() -> Result<Self> {
        let title = format!("Fetching Linux {SERIES}");
        let dir = cache::entry(&format!("linux-{SERIES}"), &title, download)?;
        let release = fs::read_to_string(dir.join("release"))?;
        Ok(Self {
            source: dir.join("source"),
            dir,
            release,
        })
    }

    /// The `PREEMPT_RT` kernel that Debian builds from the same source.
    pub(crate) fn real_time(self) -> Result<Self> {
        let release = self.release.replace("-amd64", "-rt-amd64");
        let name = format!("linux-{release}");
        let dir = cache::entry(&name, "Fetching Debian's real-time kernel", |dir| {
            let packages = Shell::new()?.create_temp_dir()?;
            download_parts(&KERNEL_PARTS, &release, packages.path())?;
            extract(packages.path(), dir)
        })?;
        Ok(Self {
            dir,
            release,
            ..self
        })
    }

    pub(crate) fn source(&self) -> PathBuf {
        self.source.clone()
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
            download_parts(&["base", "modules"], release, dir)
        })
    }
}

/// Downloads those packages of a kernel into `dir`.
fn download_parts(parts: &[&str], release: &str, dir: &Path) -> Result<()> {
    let sh = Shell::new()?;
    let work = sh.create_temp_dir()?;
    let apt = backports(&sh, work.path())?;
    sh.change_dir(dir);
    let parts = parts.iter().map(|part| format!("linux-{part}-{release}"));
    run(cmd!(sh, "apt-get {apt...} -qq download {parts...}")).with_context(|| {
        format!("if Debian has dropped Linux {release}, remove linux-{SERIES} from the cache")
    })
}

/// Unpacks each package in `packages` into `dir`.
fn extract(packages: &Path, dir: &Path) -> Result<()> {
    let sh = Shell::new()?;
    for file in sh.read_dir(packages)? {
        if file.extension().is_some_and(|kind| kind == "deb") {
            run(cmd!(sh, "dpkg-deb --extract {file} {dir}"))?;
        }
    }
    Ok(())
}

/// Fetches the index of trixie-backports into `work`, and returns the options that make apt use it.
///
/// The mirror and apt's settings are those of this run, not those that the toolchain was built with.
fn backports(sh: &Shell, work: &Path) -> Result<[String; 7]> {
    let from_enter = |name| env::var(name).context("start the rig through make");
    let mirror = from_enter("SOFTIB_MIRROR")?;
    let (list, settings) = (work.join("backports.list"), work.join("apt.conf"));
    sh.write_file(&list, format!("deb {mirror} trixie-backports main\n"))?;
    sh.write_file(&settings, from_enter("SOFTIB_APT_SETTINGS")?)?;
    sh.create_dir(work.join("lists/partial"))?;
    let options = [
        format!("-c{}", settings.display()),
        format!("-oDir::State={}", work.display()),
        format!("-oDir::Cache={}", work.display()),
        "-oDir::State::status=/dev/null".into(),
        format!("-oDir::Etc::SourceList={}", list.display()),
        "-oDir::Etc::SourceParts=/dev/null".into(),
        "-oAPT::Sandbox::User=root".into(),
    ];
    let apt = &options;
    run(cmd!(sh, "apt-get {apt...} -qq --error-on=any update"))
        .with_context(|| format!("cannot use {mirror}; SOFTIB_MIRROR names another mirror"))?;
    Ok(options)
}

/// The newest version among `sources`, and its release, that is among `binaries` too: Debian signs a
/// kernel some days after it publishes the source.
fn newest_whole<'a>(sources: &'a str, binaries: &str) -> Option<(&'a str, String)> {
    sources.lines().find_map(|line| {
        let version = line.split('|').nth(1)?.trim();
        let release = format!("{}+deb13-amd64", version.split_once('-')?.0);
        let binary = format!("linux-binary-{release}");
        (binaries.lines().any(|name| name == binary)).then_some((version, release))
    })
}

fn download(dir: &Path) -> Result<()> {
    let sh = Shell::new()?;
    let work = sh.create_dir(dir.join("apt"))?;
    let apt = &backports(&sh, &work)?;
    sh.change_dir(&work);

    let source = format!("linux-source-{SERIES}");
    let sources = cmd!(sh, "apt-cache {apt...} madison {source}").read()?;
    let binaries = cmd!(sh, "apt-cache {apt...} pkgnames linux-binary-{SERIES}").read()?;
    let (version, release) = newest_whole(&sources, &binaries)
        .with_context(|| format!("trixie-backports has no Linux {SERIES} with its source"))?;
    let parts = KERNEL_PARTS.map(|part| format!("linux-{part}-{release}"));
    run(cmd!(
        sh,
        "apt-get {apt...} -qq download {source}={version} {parts...}"
    ))?;

    extract(&work, dir)?;
    sh.change_dir(dir);
    let tarball = format!("usr/src/{source}.tar.xz");
    run(cmd!(sh, "tar --no-same-owner -xf {tarball}"))?;
    fs::rename(dir.join(source), dir.join("source"))?;
    sh.remove_path(tarball)?;
    sh.remove_path(work)?;
    Ok(sh.write_file("release", release)?)
}

#[cfg(test)]
mod tests {
    use super::newest_whole;

    #[test]
    fn a_kernel_that_is_not_yet_signed_is_passed_over() {
        let sources = "linux-source-7.3 | 7.3.11-1~bpo13+1 | mirror\n\
                       linux-source-7.3 | 7.3.8-1~bpo13+1 | mirror\n";
        let found = newest_whole(sources, "linux-binary-7.3.8+deb13-amd64\n");
        assert_eq!(found, Some(("7.3.8-1~bpo13+1", "7.3.8+deb13-amd64".into())));
        assert_eq!(newest_whole(sources, ""), None);
    }
}
