// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Options that become the module's `key=value` words.
//!
//! The module's own code then checks their values, before anything is written.

use anyhow::{ensure, Result};

/// Defines options that each become one `key=value` word.
macro_rules! options {
    ($name:ident { $($(#[$doc:meta])* $key:ident: $value:literal,)* }) => {
        #[derive(clap::Args)]
        pub(crate) struct $name {
            $($(#[$doc])* #[arg(long, value_name = $value, allow_hyphen_values = true)] $key: Option<String>,)*
        }

        impl $name {
            fn words(&self) -> anyhow::Result<String> {
                $crate::words::join(&[$((stringify!($key), &self.$key)),*])
            }
        }
    };
}
pub(crate) use options;

/// The words for those options that have a value.
pub(crate) fn join(options: &[(&str, &Option<String>)]) -> Result<String> {
    let mut words = Vec::new();
    for (key, value) in options {
        let Some(value) = value else { continue };
        let list: Vec<_> = value.split(',').map(str::trim).collect();
        let word = format!("{key}={}", list.join(","));
        ensure!(
            !word.contains(char::is_whitespace),
            "invalid {key} {value:?}: expected one word"
        );
        words.push(word);
    }
    Ok(words.join(" "))
}

#[test]
fn an_option_is_one_word() {
    let value = |text: &str| Some(text.to_owned());
    let given = [
        ("ber", &value("1e-6")),
        ("fec", &None),
        ("lane", &value("0, 2")),
    ];
    assert_eq!(join(&given).unwrap(), "ber=1e-6 lane=0,2");
    assert!(join(&[("ber", &value("0 plugged=off"))]).is_err());
}
