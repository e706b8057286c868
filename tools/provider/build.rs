// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Generates bindings to libibverbs' private provider interface, from the
//! rdma-core source tree that `RDMA_CORE_SOURCE` names.
//!
//! The library's soname, `libsoftib-rdmavNN.so`, is the name to install it under.

use anyhow::{ensure, Context, Result};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, os::unix::fs::symlink};

/// The parameters that only some ABIs have, each after its function. See `src/c.rs`.
const OPTIONAL_PARAMETERS: [(&str, &str); 3] = [
    ("ibv_cmd_get_context", "fd_arr"),
    ("ibv_cmd_create_cq_ex", "prov_attr"),
    ("ibv_cmd_create_qp_ex2", "driver"),
];

fn main() -> Result<()> {
    println!("cargo::rerun-if-env-changed=RDMA_CORE_SOURCE");
    let source = env::var_os("RDMA_CORE_SOURCE").map(PathBuf::from).context(
        "set RDMA_CORE_SOURCE to the source tree of the installed rdma-core \
         (`apt-get source rdma-core`)",
    )?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let version = private_abi_version(&source)?;
    check_installed(&source, version)?;
    let include = out.join("include");
    stage_headers(&source, &include, version)?;

    let status = Command::new("bindgen")
        .arg(include.join("infiniband/driver.h"))
        .args([
            "--with-derive-default",
            "--no-prepend-enum-name",
            "--no-doc-comments",
        ])
        .args([
            "--rust-target",
            "1.82",
            "--allowlist-function",
            "ibv_cmd_.*|_?verbs_.*",
        ])
        .args([
            "--allowlist-item",
            "(VERBS|UVERBS|IB_USER_VERBS|IBV|RDMA_DRIVER)_.*",
        ])
        .args([
            "--allowlist-type",
            "(ib_uverbs|ibv|verbs|uverbs|rdma_driver)_.*",
            "--output",
        ])
        .arg(out.join("bindings.rs"))
        .args(["--", "-include", "rdma/ib_user_ioctl_cmds.h"])
        // Before the installed copy, which has the same guard.
        .args(["-include", "rdma/ib_user_ioctl_verbs.h"])
        .args(
            [&include, &source, &source.join("kernel-headers")]
                .map(|dir| format!("-I{}", dir.display())),
        )
        .status()
        .context("cannot run bindgen: install it")?;
    ensure!(status.success(), "bindgen failed on {}", source.display());
    find_parameters(&fs::read_to_string(out.join("bindings.rs"))?)?;

    println!("cargo::rustc-env=REGISTER_DRIVER=verbs_register_driver_{version}");
    println!("cargo::rustc-link-lib=ibverbs");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libsoftib-rdmav{version}.so");
    Ok(())
}

fn read(path: &Path) -> Result<String> {
    println!("cargo::rerun-if-changed={}", path.display());
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

fn private_abi_version(source: &Path) -> Result<u32> {
    read(&source.join("CMakeLists.txt"))?
        .lines()
        .find_map(|line| {
            line.strip_prefix("set(IBVERBS_PABI_VERSION \"")?
                .strip_suffix("\")")?
                .parse()
                .ok()
        })
        .context("rdma-core's CMakeLists.txt sets no IBVERBS_PABI_VERSION")
}

/// Refuses the source of another ABI than that of the library that the linker will find.
fn check_installed(source: &Path, version: u32) -> Result<()> {
    let found = Command::new("cc")
        .arg("-print-file-name=libibverbs.so")
        .output();
    let library = String::from_utf8(found.context("cannot run cc")?.stdout)?;
    let library = library.trim();
    println!("cargo::rerun-if-changed={library}");
    let bytes = fs::read(library).context("cannot read libibverbs.so: install libibverbs-dev")?;
    let text = String::from_utf8_lossy(&bytes);
    let installed = text
        .split('\0')
        .find_map(|it| it.strip_prefix("IBVERBS_PRIVATE_"));
    let installed = installed.with_context(|| format!("{library} has no provider interface"))?;
    ensure!(
        installed == version.to_string(),
        "{} has private ABI {version}, but {library} has {installed}: \
         set RDMA_CORE_SOURCE to the source of the installed rdma-core",
        source.display()
    );
    Ok(())
}

fn find_parameters(bindings: &str) -> Result<()> {
    for (function, parameter) in OPTIONAL_PARAMETERS {
        let (parameters, _) = bindings
            .split_once(&format!("fn {function}("))
            .and_then(|(_, rest)| rest.split_once(')'))
            .with_context(|| format!("this rdma-core has no {function}"))?;
        let cfg = format!("{function}_has_{parameter}");
        println!("cargo::rustc-check-cfg=cfg({cfg})");
        if parameters
            .split([' ', ',', ':'])
            .any(|word| word == parameter)
        {
            println!("cargo::rustc-cfg={cfg}");
        }
    }
    Ok(())
}

/// Makes the headers that rdma-core's own build would generate.
fn stage_headers(source: &Path, include: &Path, version: u32) -> Result<()> {
    if include.exists() {
        fs::remove_dir_all(include)?;
    }
    fs::create_dir_all(include.join("kernel-abi"))?;
    symlink(
        source.join("libibverbs").canonicalize()?,
        include.join("infiniband"),
    )?;
    fs::write(
        include.join("config.h"),
        format!("#define IBVERBS_PABI_VERSION {version}\n"),
    )?;

    // For each command, a macro that repeats it as an anonymous structure.
    let commands = read(&source.join("kernel-headers/rdma/ib_user_verbs.h"))?;
    let mut macros = String::new();
    for definition in commands.split("\nstruct ").skip(1) {
        let (name, rest) = definition
            .split_once('{')
            .context("a structure has no body")?;
        let (body, _) = rest.split_once("\n}").context("a structure has no end")?;
        let body = body.replace('\n', " ");
        macros += &format!("#define _STRUCT_{} struct {{{body}}}\n", name.trim());
    }
    Ok(fs::write(
        include.join("kernel-abi/ib_user_verbs.h"),
        macros,
    )?)
}
