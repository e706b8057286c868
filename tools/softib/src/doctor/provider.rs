// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Whether libibverbs sees softib's HCAs and, if not, why.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{bail, ensure, Context, Result};
use glob::glob;
use regex_lite::Regex;

use crate::{devices, process};

const DRIVER_FILE: &str = "/etc/libibverbs.d/softib.driver";
/// Where distributions keep providers.
const FOLDERS: [&str; 2] = ["/usr/lib/*/libibverbs", "/usr/lib*/libibverbs"];
const INSTALL: &str = "run `make install`, or install softib's packages";
const REBUILD: &str = "build softib against the installed rdma-core, and install it again";

/// Asks libibverbs itself, which knows where it looks and which ABI it has.
pub(super) fn check() -> Result<()> {
    ensure!(
        Path::new(DRIVER_FILE).exists() || env::var_os("RDMAV_DRIVERS").is_some(),
        "{DRIVER_FILE} is missing; {INSTALL}"
    );
    let listed = process::run("ibv_devices", &[]).context("this check needs ibverbs-utils")?;
    let is_listed = |name: &str| listed.split_whitespace().any(|word| word == name);
    let Some(missing) = devices::ours().into_values().find(|name| !is_listed(name)) else {
        return Ok(());
    };
    let cause = cause(&listed, &installed()?);
    bail!("libibverbs does not see {missing}: {cause}")
}

fn installed() -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for folder in FOLDERS {
        files.extend(glob(&format!("{folder}/libsoftib-rdmav*.so"))?.flatten());
    }
    Ok(files)
}

/// The number of libibverbs' private ABI in the first name of a provider that `text` holds.
fn abi(text: &str) -> Option<&str> {
    let name = Regex::new(r"softib-rdmav(\d+)").expect("the pattern is valid");
    Some(name.captures(text)?.get(1)?.as_str())
}

/// Reads libibverbs' `warnings` beside the providers that are `installed`.
fn cause(warnings: &str, installed: &[PathBuf]) -> String {
    if warnings.contains("softib does not support the kernel ABI") {
        return "the provider and the module are of different versions; install both from one \
                build, and run `softib down` and `softib up`"
            .to_owned();
    }
    let Some(wanted) = abi(warnings) else {
        return format!(
            "check that /dev/infiniband exists, and that {DRIVER_FILE} says `driver softib`"
        );
    };
    let fits = |file: &&PathBuf| file.to_str().and_then(abi) == Some(wanted);
    match (installed.iter().find(fits), installed.first()) {
        (Some(file), _) => format!("{} does not load; {REBUILD}", file.display()),
        (None, Some(file)) => format!(
            "it has ABI {wanted}, but the provider is {}, of another ABI; {REBUILD}",
            file.display()
        ),
        (None, None) => format!("the provider, libsoftib-rdmav{wanted}.so, is missing; {INSTALL}"),
    }
}
