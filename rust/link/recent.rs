// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The counts behind a port's error rates, since its cable last changed.
//!
//! A rate over the lifetime totals would be diluted by the traffic of earlier settings.

use crate::Counters;

macro_rules! recent {
    ($($name:ident),*) => {
        /// How much some of the [`Counters`] have grown since the cable's settings last changed.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct Recent {
            $(#[doc = concat!("The growth of [`Counters::", stringify!($name), "`].")]
            pub $name: u64,)*
        }

        impl Recent {
            /// The growth of `totals` beyond `baseline`. The default one stands for a new port.
            pub fn since(baseline: &Self, totals: &Counters) -> Self {
                Self { $($name: totals.$name.wrapping_sub(baseline.$name),)* }
            }

            /// Each count's key in a status, and its value.
            pub(crate) fn iter(&self) -> impl Iterator<Item = (&'static str, u64)> {
                [$((concat!("recent_", stringify!($name)), self.$name),)*].into_iter()
            }

            pub(crate) fn named(&mut self, key: &str) -> Option<&mut u64> {
                match key.strip_prefix("recent_")? {
                    $(stringify!($name) => Some(&mut self.$name),)*
                    _ => None,
                }
            }
        }
    };
}

recent!(
    xmit_bits,
    flipped_bits,
    rcv_bits,
    corrected_bits,
    fec_blocks,
    uncorrectable_blocks,
    rcv_packets,
    rcv_errors
);
