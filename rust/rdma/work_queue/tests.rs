// SPDX-License-Identifier: GPL-2.0

use super::{offset_of, OwnedQueue, Posted};
use crate::{memory::Fault, request::Sge};
use kernel::prelude::*;

const KERNEL_KEY: u32 = 0x100;

fn queue(is_ordered: bool) -> Result<OwnedQueue> {
    let queue = OwnedQueue::new(is_ordered).map_err(|it| it.errno())?;
    queue.reserve(3, 2).map_err(|it| it.errno())?;
    Ok(queue)
}

/// Returns the request's slot.
fn post(queue: &OwnedQueue, id: u64, is_writable: bool, sges: &[Sge]) -> Result<u32> {
    let request = Posted {
        id,
        is_signaled: true,
        is_writable,
    };
    let mut given = 0;
    let accept = |slot| {
        given = slot;
        Ok(())
    };
    // SAFETY: Each test's buffers outlive its queue, or are not in the linear map.
    unsafe { queue.0.post(request, (sges, KERNEL_KEY), accept) }.map_err(|it| it.errno())?;
    Ok(given)
}

fn sge(bytes: &mut [u8], key: u32) -> Sge {
    Sge::new(bytes.as_mut_ptr() as u64, bytes.len() as u32, key)
}

#[kunit_tests(softib_work_queue)]
mod suite {
    use super::*;

    #[test]
    fn only_the_posted_bytes_are_reached() -> Result {
        let mut bytes = KBox::new([7u8; 8], GFP_KERNEL)?;
        let queue = queue(false)?;
        let sges = [sge(&mut bytes[2..4], KERNEL_KEY), sge(&mut *bytes, 0x200)];
        let (slot, memory) = (post(&queue, 1, true, &sges)?, queue.0.buffers());
        let start = offset_of(slot, 0);
        assert!(memory.write(start, &[1, 2]).is_ok());
        let others = [
            offset_of(slot, 1),
            offset_of(slot, 2),
            offset_of(slot ^ 1, 0),
            start + 2,
            sges[0].address(),
        ];
        for offset in others {
            assert!(memory.write(offset, &[3]) == Err(Fault::Denied));
        }
        assert_eq!(*bytes, [7, 7, 1, 2, 7, 7, 7, 7]);
        Ok(())
    }

    #[test]
    fn only_the_linear_map_is_reached() -> Result {
        let (mut mapped, queue) = (VBox::new([7u8], GFP_KERNEL)?, queue(false)?);
        let sges = [
            sge(&mut *mapped, KERNEL_KEY),
            Sge::new(1 << 20, 1, KERNEL_KEY),
        ];
        let slot = post(&queue, 1, true, &sges)?;
        for offset in [offset_of(slot, 0), offset_of(slot, 1)] {
            assert!(queue.0.buffers().read(offset, &mut [0]) == Err(Fault::Denied));
        }
        Ok(())
    }

    #[test]
    fn a_loan_ends_with_its_completion_a_reset_or_its_queue() -> Result {
        let mut bytes = KBox::new([7u8], GFP_KERNEL)?;
        for ending in 0..3 {
            let queue = queue(true)?;
            let slot = post(&queue, 1, false, &[sge(&mut *bytes, KERNEL_KEY)])?;
            let (memory, offset, mut byte) = (queue.0.buffers(), offset_of(slot, 0), [0]);
            assert!(memory.read(offset, &mut byte).is_ok() && byte == [7]);
            assert!(memory.write(offset, &[1]) == Err(Fault::Denied));
            match ending {
                0 => _ = queue.0.complete(post(&queue, 2, false, &[])?),
                1 => queue.0.clear(),
                _ => drop(queue),
            }
            assert!(memory.read(offset, &mut byte) == Err(Fault::Denied));
        }
        Ok(())
    }

    #[test]
    fn a_request_completes_once_and_frees_its_slot() -> Result {
        for is_ordered in [false, true] {
            let queue = queue(is_ordered)?;
            let complete = |slot| queue.0.complete(slot).map(|it| it.id);
            for _ in 0..3 {
                let [a, b, c] = [1, 2, 3].map(|id| post(&queue, id, true, &[]));
                assert!(post(&queue, 4, true, &[]) == Err(ENOMEM));
                let ids = [b?, b?, a?, 3, c?].map(complete);
                assert_eq!(
                    ids,
                    [Some(2), None, (!is_ordered).then_some(1), None, Some(3)]
                );
            }
        }
        Ok(())
    }
}
