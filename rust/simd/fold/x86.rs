// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Folding by carry-less multiplication.

use super::Fold;
use crate::{Level, Vector};
use core::arch::asm;

impl Fold {
    /// Folds what `vector` can of `data`, and returns the new head and the bytes that remain.
    #[inline]
    pub(super) fn fold_vector<'a>(
        &self,
        vector: Vector<'_>,
        head: u64,
        data: &'a [u8],
    ) -> (u64, &'a [u8]) {
        let whole = data.split_at_checked(data.len() & !15);
        let Some((body, rest)) = whole.filter(|_| data.len() >= 32) else {
            return (head, data);
        };
        let (first, second) = match vector.level() {
            Level::Scalar => return (head, data),
            // SAFETY: `vector` permits AVX-512, and `body` is 16 or more units of 16 bytes.
            Level::Avx512 if body.len() >= 256 => unsafe { self.avx512(head, body) },
            // SAFETY: `vector` permits PCLMULQDQ, and `body` is 2 or more units of 16 bytes.
            _ => unsafe { self.pclmul(head, body) },
        };
        (self.advance(first) ^ second, rest)
    }

    /// Folds `head` and `body` into two words.
    ///
    /// # Safety
    ///
    /// [`Level::Pclmul`] must be permitted, and `body`'s length a positive multiple of 16.
    unsafe fn pclmul(&self, head: u64, body: &[u8]) -> (u64, u64) {
        let (first, second);
        // SAFETY: The caller permits the instructions. rdx counts the bytes left at rsi, and
        // every load is within that count.
        unsafe {
            asm!(
                // xmm\sum = xmm\sum moved forward by the stride in xmm5, plus xmm\next.
                ".macro fold_step sum, next",
                "movdqa xmm6, xmm\\sum",
                "pclmulqdq xmm\\sum, xmm5, 0x00",
                "pclmulqdq xmm6, xmm5, 0x11",
                "pxor xmm\\sum, xmm\\next",
                "pxor xmm\\sum, xmm6",
                ".endm",
                "movq xmm0, rax",
                "pslldq xmm0, 8",
                "cmp rdx, 112",
                "jb 4f",
                "movdqu xmm1, [rsi]",
                "movdqu xmm2, [rsi + 16]",
                "movdqu xmm3, [rsi + 32]",
                "add rsi, 48",
                "sub rdx, 48",
                "movdqu xmm5, [rdi + 16]",
                "2:",
                ".irp i, 0, 1, 2, 3",
                "movdqu xmm4, [rsi + 16 * \\i]",
                "fold_step \\i, 4",
                ".endr",
                "add rsi, 64",
                "sub rdx, 64",
                "cmp rdx, 64",
                "jae 2b",
                "movdqu xmm5, [rdi]",
                ".irp i, 1, 2, 3",
                "fold_step 0, \\i",
                ".endr",
                "4:",
                "movdqu xmm5, [rdi]",
                "test rdx, rdx",
                "jz 6f",
                "5:",
                "movdqu xmm4, [rsi]",
                "fold_step 0, 4",
                "add rsi, 16",
                "sub rdx, 16",
                "jnz 5b",
                "6:",
                "movq rax, xmm0",
                "psrldq xmm0, 8",
                "movq rdx, xmm0",
                ".purgem fold_step",
                inout("rax") head => first,
                inout("rdx") body.len() => second,
                in("rsi") body.as_ptr(),
                in("rdi") &self.strides,
                clobber_abi("C"),
                options(nostack, readonly),
            );
        }
        (first, second)
    }

    /// Folds `head` and `body` into two words.
    ///
    /// # Safety
    ///
    /// [`Level::Avx512`] must be permitted, and `body`'s length a multiple of 16 from 256 up.
    unsafe fn avx512(&self, head: u64, body: &[u8]) -> (u64, u64) {
        let (first, second);
        // SAFETY: The caller permits the instructions. rdx counts the bytes left at rsi, and
        // every load is within that count.
        unsafe {
            asm!(
                // Register \sum, moved forward by the stride in register 5, plus \next.
                ".macro fold_step size, sum, next:vararg",
                "vpclmulqdq \\size\\()6, \\size\\sum, \\size\\()5, 0x11",
                "vpclmulqdq \\size\\sum, \\size\\sum, \\size\\()5, 0x00",
                "vpternlogq \\size\\sum, \\size\\()6, \\next, 0x96",
                ".endm",
                "vmovq xmm0, rax",
                "valignq zmm0, zmm0, zmm0, 1",
                ".irp i, 1, 2, 3",
                "vmovdqu64 zmm\\i, [rsi + 64 * \\i - 64]",
                ".endr",
                "add rsi, 192",
                "sub rdx, 192",
                "vbroadcasti32x4 zmm5, [rdi + 32]",
                "jmp 3f",
                "2:",
                ".irp i, 0, 1, 2, 3",
                "fold_step zmm, \\i, [rsi+64*\\i]",
                ".endr",
                "add rsi, 256",
                "sub rdx, 256",
                "3:",
                "cmp rdx, 256",
                "jae 2b",
                "vbroadcasti32x4 zmm5, [rdi + 16]",
                ".irp i, 1, 2, 3",
                "fold_step zmm, 0, zmm\\i",
                ".endr",
                "jmp 5f",
                "4:",
                "fold_step zmm, 0, [rsi]",
                "add rsi, 64",
                "sub rdx, 64",
                "5:",
                "cmp rdx, 64",
                "jae 4b",
                "vmovdqu xmm5, [rdi]",
                ".irp i, 1, 2, 3",
                "vextracti32x4 xmm\\i, zmm0, \\i",
                ".endr",
                ".irp i, 1, 2, 3",
                "fold_step xmm, 0, xmm\\i",
                ".endr",
                "jmp 7f",
                "6:",
                "fold_step xmm, 0, [rsi]",
                "add rsi, 16",
                "7:",
                "sub rdx, 16",
                "jae 6b",
                "vmovq rax, xmm0",
                "vpextrq rdx, xmm0, 1",
                "vzeroupper",
                ".purgem fold_step",
                inout("rax") head => first,
                inout("rdx") body.len() => second,
                in("rsi") body.as_ptr(),
                in("rdi") &self.strides,
                clobber_abi("C"),
                options(nostack, readonly),
            );
        }
        (first, second)
    }
}
