// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! `softib manual`: the man pages and shell completions, from the command line's definition.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;

/// Where under `share` each shell looks.
const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "bash-completion/completions/softib"),
    (Shell::Fish, "fish/vendor_completions.d/softib.fish"),
    (Shell::Zsh, "zsh/site-functions/_softib"),
];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A directory like /usr/local/share
    share: PathBuf,
}

pub(crate) fn run(Args { share }: &Args) -> Result<()> {
    write(share).with_context(|| format!("cannot write to {}", share.display()))
}

fn write(share: &Path) -> io::Result<()> {
    let pages = share.join("man/man1");
    fs::create_dir_all(&pages)?;
    clap_mangen::generate_to(crate::Command::command(), pages)?;
    for (shell, file) in COMPLETIONS {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut crate::Command::command(), "softib", &mut script);
        let file = share.join(file);
        fs::create_dir_all(file.with_file_name(""))?;
        fs::write(file, script)?;
    }
    Ok(())
}
