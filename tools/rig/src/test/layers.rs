// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Checks that each folder of the driver uses only those below it, as rustc allows circles.

use anyhow::{bail, Context, Result};
use xshell::{cmd, Shell};

const DRIVER: &str = "drivers/infiniband/sw/softib";
/// From the bottom.
const LAYERS: [&str; 6] = ["cable", "node", "verbs", "fabric", "interface", "tests"];

pub(super) fn check() -> Result<()> {
    let sh = Shell::new()?;
    sh.change_dir(DRIVER);
    let files = cmd!(sh, "find . -name *.rs ! -name softib.rs -printf '%P\n'").read()?;
    files
        .lines()
        .try_for_each(|file| check_file(file, &sh.read_file(file)?))
}

fn check_file(file: &str, text: &str) -> Result<()> {
    let layer = LAYERS
        .iter()
        .position(|&layer| words(file).next() == Some(layer))
        .with_context(|| format!("{file} is in none of the layers {LAYERS:?}"))?;
    match imported(text).find(|name| LAYERS[layer + 1..].contains(name)) {
        Some(above) => bail!("{file} uses `{above}`, which is above it"),
        None => Ok(()),
    }
}

/// The names that follow `crate::` or `super::`, with all of those in a group in braces.
fn imported(text: &str) -> impl Iterator<Item = &str> {
    let paths = ["crate::", "super::"].map(|root| text.split(root).skip(1));
    paths.into_iter().flatten().flat_map(|path| {
        let statement = path.split(';').next().unwrap_or_default();
        words(statement).take(if path.starts_with('{') { usize::MAX } else { 1 })
    })
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
}

#[cfg(test)]
mod tests {
    use super::check_file;

    #[test]
    fn only_imports_from_above_are_refused() {
        assert!(check_file("node/hca.rs", "use crate::cable::Cable; let verbs = 1;").is_ok());
        assert!(check_file("node/hca.rs", "use crate::{\n cable::Cable,\n verbs,\n};").is_err());
        assert!(check_file("node.rs", "fn f() { super::fabric::lock() }").is_err());
        assert!(check_file("loose.rs", "").is_err());
    }
}
