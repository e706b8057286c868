// SPDX-License-Identifier: GPL-2.0

use super::{PageList, PAGE_SIZES};
use crate::memory::Fault;
use kernel::{page::PAGE_SIZE, prelude::*};

/// Which pages of a pool of five make up the region. No two of them follow each other.
const SCATTERED: [usize; 3] = [4, 0, 2];

/// Registers the pages from a little past the middle of the first to just short of the end of the
/// last, and fills the region.
fn moves_exact_bytes(size: usize) -> Result<bool> {
    let first = size / 2 + 3;
    let length = SCATTERED.len() * size - first - 5;
    let mut pool = VVec::from_elem(0u8, 5 * size, GFP_KERNEL)?;
    let base = pool.as_mut_ptr() as usize;

    let list = PageList::new(SCATTERED.len() as u32)?;
    for page in SCATTERED {
        list.add(base + page * size)?;
    }
    // SAFETY: The bytes lie in the pool, which outlives the list.
    unsafe { list.publish(size as u32, (7 * size + first) as u64, length as u64) };
    let memory = list.memory();

    let mut written = VVec::from_elem(0u8, length, GFP_KERNEL)?;
    written.fill_with({
        let mut cycle = (1..=251).cycle();
        move || cycle.next().unwrap_or_default()
    });
    let mut read = VVec::from_elem(0u8, length, GFP_KERNEL)?;
    memory.write(0, &written).map_err(|_| EFAULT)?;
    memory.read(0, &mut read).map_err(|_| EFAULT)?;

    let mut expected = VVec::from_elem(0u8, pool.len(), GFP_KERNEL)?;
    let (head, rest) = written.split_at(size - first);
    expected[SCATTERED[0] * size + first..][..head.len()].copy_from_slice(head);
    for (page, bytes) in SCATTERED[1..].iter().zip(rest.chunks(size)) {
        expected[page * size..][..bytes.len()].copy_from_slice(bytes);
    }
    Ok(pool == expected
        && read == written
        && memory.read(length as u64 - 1, &mut [0; 2]) == Err(Fault::Denied))
}

#[kunit_tests(softib_page_list)]
mod suite {
    use super::*;

    #[test]
    fn a_clone_loses_its_pages_with_the_region() -> Result {
        let (mut page, list) = (
            VVec::from_elem(7u8, PAGE_SIZE, GFP_KERNEL)?,
            PageList::new(1)?,
        );
        list.add(page.as_mut_ptr() as usize)?;
        // SAFETY: The page outlives the list.
        unsafe { list.publish(PAGE_SIZE as u32, 0, 8) };
        let (clone, mut byte) = (list.memory().clone(), [0]);
        assert!(clone.read(0, &mut byte).is_ok() && byte == [7]);
        drop(list);
        assert!(clone.write(0, &[1]) == Err(Fault::Denied) && !clone.is_mapped(1));
        Ok(())
    }

    #[test]
    fn scattered_pages_of_each_size_hold_exact_bytes_from_mid_page() -> Result {
        for shift in PAGE_SIZES.trailing_zeros()..=PAGE_SIZES.ilog2() {
            assert!(moves_exact_bytes(1 << shift)?);
        }
        Ok(())
    }
}
