// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The text of cables, faults, captures and ports. What is accepted prints as text that means the same.

#![no_main]

use std::{
    fmt::{Debug, Display},
    str::FromStr,
};

use softib_link::{capture::Tap, PortName, Rule, Settings, Status, TextError};

fn round_trip<T: FromStr<Err = TextError> + Display + PartialEq + Debug>(text: &str) {
    match text.parse::<T>() {
        Ok(value) => assert_eq!(value.to_string().parse::<T>().unwrap(), value),
        // It goes to the kernel's log.
        Err(error) => assert!(!error.to_string().contains(char::is_control), "{error:?}"),
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    for line in text.lines() {
        // The seeds are status files, whose settings come after a few other words.
        for start in line.match_indices(' ').map(|it| it.0).take(4).chain([0]) {
            let words = &line[start..];
            round_trip::<Settings>(words);
            round_trip::<Rule>(words);
            round_trip::<Status>(words);
            round_trip::<Tap>(words);
            round_trip::<PortName>(words);
            let _ = PortName::split(words);
        }
    }
});
