// SPDX-License-Identifier: GPL-2.0

use super::{Backing, Fault, Memory};
use kernel::prelude::*;

#[kunit_tests(softib_dma_addresses)]
mod suite {
    use super::*;

    #[test]
    fn only_the_linear_map_is_reached() -> Result {
        let (linear, mapped) = (KBox::new(7u8, GFP_KERNEL)?, VBox::new(7u8, GFP_KERNEL)?);
        let (memory, mut byte) = (Memory(Backing::Kernel), [0]);
        assert!(memory.read(&raw const *linear as u64, &mut byte).is_ok() && byte == [7]);
        for address in [0, 1 << 20, &raw const *mapped as u64, u64::MAX - 1] {
            assert!(memory.read(address, &mut byte) == Err(Fault::Denied));
        }
        Ok(())
    }
}
