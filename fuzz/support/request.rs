// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Management requests that reach an attribute's code.

use arbitrary::Arbitrary;
use softib_fuzz::{pick, Edit};
use softib_mgmt::{Mad, MAD_BYTES};

use crate::manager::*;

#[derive(Arbitrary, Debug)]
pub(crate) struct Request {
    performance: bool,
    attribute: u8,
    modifier: (u8, u8, u16),
    /// Whether to send the last reply back as a Set, as a manager does, and not a Get.
    set: bool,
    edits: Vec<Edit>,
}

impl Request {
    pub(crate) fn valid(&self, last_reply: &Mad) -> Mad {
        let (low, middle, high) = self.modifier;
        let modifier = (u64::from(high) << 16) | (u64::from(middle) << 8) | u64::from(low);
        let attribute = *pick(&ATTRIBUTES, self.attribute);
        if self.set {
            let [class, attribute, modifier] =
                [CLASS, ATTRIBUTE, MODIFIER].map(|it| last_reply.field(it));
            let mut set = smp(SET, attribute, modifier).with(&[(CLASS, class & 0x7f)]);
            set[64..128].copy_from_slice(&last_reply[64..128]);
            match attribute {
                PORT_INFO => port_info_set(last_reply, &[]),
                _ => set,
            }
        } else if self.performance {
            pma(GET, attribute, low)
        } else {
            smp(GET, attribute, modifier)
        }
    }

    pub(crate) fn damage(&self, mad: Mad) -> Mad {
        let mut bytes = mad.to_vec();
        Edit::apply(&self.edits, &mut bytes, MAD_BYTES);
        bytes.resize(MAD_BYTES, 0);
        bytes.try_into().unwrap()
    }
}
