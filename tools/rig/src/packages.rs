// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! `make deb` and `make test-deb`.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{ensure, Result};
use xshell::{cmd, Shell};

use crate::cache::{self, OUT};
use crate::debian::Linux;
use crate::guest::{Guest, Job};
use crate::kernel::{Flavour, Kernel};
use crate::products::{self, Variant};
use crate::progress::during;
use crate::Common;

const LIMIT: Duration = Duration::from_secs(1800);

/// Builds the packages from `tools/debian`, and returns their kernel and their directory.
pub(crate) fn build(common: &Common) -> Result<(Kernel, PathBuf)> {
    let kernel = products::build(Variant::Plain(Flavour::Stock), &common.build)?.kernel;
    let sh = Shell::new()?;
    let date = cmd!(sh, "date --rfc-email").read()?;
    let fill = |text: &str| {
        text.replace("@RELEASE@", &kernel.release)
            .replace("@VERSION@", env!("CARGO_PKG_VERSION"))
            .replace("@DATE@", &date)
    };
    let work = sh.create_temp_dir()?;
    let debian = sh.create_dir(work.path().join("softib/debian"))?;
    for template in fs::read_dir("tools/debian")? {
        let template = template?;
        let file = debian.join(fill(&template.file_name().to_string_lossy()));
        fs::write(&file, fill(&fs::read_to_string(template.path())?))?;
        fs::set_permissions(file, template.metadata()?.permissions())?;
    }
    sh.change_dir(work.path().join("softib"));
    let pack = cmd!(
        sh,
        "dpkg-buildpackage --build=binary --no-sign --no-pre-clean --ignore-builtin-builddeps"
    );
    let packed = during("Packing", || pack.ignore_status().output())?;
    let errors = String::from_utf8_lossy(&packed.stderr);
    ensure!(packed.status.success(), "cannot pack:\n{errors}");

    let dir = Path::new(OUT).join("deb");
    sh.remove_path(&dir)?;
    sh.create_dir(&dir)?;
    for file in sh.read_dir(work.path())? {
        if let Some(name) = file
            .file_name()
            .filter(|_| file.extension() == Some("deb".as_ref()))
        {
            sh.copy_file(&file, &dir)?;
            println!("{}", cache::on_host(&dir.join(name)).display());
        }
    }
    Ok((kernel, dir))
}

/// Runs `guest/packages/check` under systemd, in a guest that is given only packages.
pub(crate) fn test(common: &Common) -> Result<()> {
    let (kernel, ours) = build(common)?;
    let theirs = Linux::fetch()?.module_packages()?;
    let files = [
        ("guest/init", Path::new("tools/rig/guest/packages/init")),
        ("softib", &ours),
        ("linux", &theirs),
    ];
    let guest = Guest::bare(&kernel, &files)?;
    let job = Job {
        script: include_str!("../guest/packages/check"),
        limit: Some(LIMIT),
        ..Job::default()
    };
    let status = guest.run(common.machine, &job)?;
    ensure!(status == 0, "the test failed. {}", guest.where_logs_are());
    Ok(())
}
