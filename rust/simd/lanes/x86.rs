// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The 4X loops in AVX2. With AVX-512 a three-way XOR is one instruction.

use super::{Fire, Registers};
use crate::Level;
use core::arch::asm;

/// A shuffle of the bytes within each half of a row, and one of its eight double words.
#[repr(C)]
struct Shuffles([u8; 16], [u32; 8]);

const TRANSPOSE: [u8; 16] = [0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15];
static STRIPE: Shuffles = Shuffles(TRANSPOSE, [0, 4, 1, 5, 2, 6, 3, 7]);
static UNSTRIPE: Shuffles = Shuffles(TRANSPOSE, [0, 2, 4, 6, 1, 3, 5, 7]);

/// # Safety
///
/// [`Level::Avx2`] must be permitted.
#[inline]
pub(super) unsafe fn shuffle<const DEAL: bool>(from: &[u8], to: &mut [u8]) {
    let bytes = from.len().min(to.len()) & !31;
    if bytes == 0 {
        return;
    }
    // SAFETY: The caller permits the instructions. Both slices hold `bytes`, a positive multiple
    // of the 32 that each turn of the loop takes.
    unsafe {
        asm!(
            "vbroadcasti128 ymm1, [rcx]",
            "vmovdqu ymm2, [rcx + 16]",
            "xor eax, eax",
            "2:",
            ".if {deal}",
            "vmovdqu ymm0, [rsi + rax]",
            "vpshufb ymm0, ymm0, ymm1",
            "vpermd ymm0, ymm2, ymm0",
            ".else",
            "vpermd ymm0, ymm2, [rsi + rax]",
            "vpshufb ymm0, ymm0, ymm1",
            ".endif",
            "vmovdqu [rdi + rax], ymm0",
            "add rax, 32",
            "cmp rax, rdx",
            "jb 2b",
            "vzeroupper",
            deal = const DEAL as u8,
            in("rsi") from.as_ptr(),
            in("rdi") to.as_mut_ptr(),
            in("rdx") bytes,
            in("rcx") if DEAL { &STRIPE } else { &UNSTRIPE },
            clobber_abi("C"),
            options(nostack),
        );
    }
}

/// Runs the lines once for each of a block's 32 rows, as `\j`, between the two other lists.
///
/// rsi is the input, rdi the output, rcx the mask and rdx the [`Registers`]. ymm0 is the history,
/// ymm1 the data bits, ymm2 to ymm5 the residues, and ymm6 has bit `\j` set. ymm12 to ymm15 are
/// temporaries.
macro_rules! fire_loop {
    ($fire:ident, $($rest:tt)*) => {
        if $fire.vector.level() == Level::Avx512 {
            fire_loop!(@ true, $fire, $($rest)*)
        } else {
            fire_loop!(@ false, $fire, $($rest)*)
        }
    };
    (@ $ternary:expr, $fire:expr, $from:expr, $registers:expr, $to:expr,
     [$($first:literal),* $(,)?], [$($each:literal),* $(,)?], [$($last:literal),* $(,)?]) => {
        asm!(
            ".macro xor3 sum, a, b",
            ".if {ternary}",
            "vpternlogq \\sum, \\a, \\b, 0x96",
            ".else",
            "vpxor \\sum, \\sum, \\a",
            "vpxor \\sum, \\sum, \\b",
            ".endif",
            ".endm",
            // \to = \from ^ word \j of the mask.
            ".macro mask to, j, from:vararg",
            "vpbroadcastq ymm15, [rcx + 8 * \\j]",
            "vpxor \\to, ymm15, \\from",
            ".endm",
            // Adds word \j to the residues. Until the end ymm2 holds only what overflows ymm3.
            ".macro divide word, j",
            "vpsllq ymm14, \\word, 32 + \\j",
            "vpsrlq ymm15, \\word, 32 - \\j",
            "vpxor ymm2, ymm2, ymm14",
            "vpxor ymm3, ymm3, ymm15",
            "vpxor ymm13, \\word, ymm4",
            "vpsllq ymm4, ymm13, 8",
            "vpsllq ymm14, ymm13, 24",
            "xor3 ymm4, ymm5, ymm14",
            "vpsrlq ymm5, ymm13, 56",
            "vpsrlq ymm14, ymm13, 40",
            "vpxor ymm5, ymm5, ymm14",
            ".endm",
            // ymm12 = bit \j of \bits ^ bit 8 of ymm0, in place.
            ".macro transcode bits, j",
            ".if \\j < 8",
            "vpsrlq ymm12, ymm0, 8 - \\j",
            ".else",
            "vpsllq ymm12, ymm0, \\j - 8",
            ".endif",
            ".if {ternary}",
            "vpternlogq ymm12, \\bits, ymm6, 0x28",
            ".else",
            "vpxor ymm12, ymm12, \\bits",
            "vpand ymm12, ymm12, ymm6",
            ".endif",
            "vpaddq ymm6, ymm6, ymm6",
            ".endm",
            // Word by word, because that is how they were stored.
            "vmovq xmm0, [rdx]",
            "vpinsrq xmm0, xmm0, [rdx + 8], 1",
            "vmovq xmm1, [rdx + 16]",
            "vpinsrq xmm1, xmm1, [rdx + 24], 1",
            "vinserti128 ymm0, ymm0, xmm1, 1",
            "vpbroadcastq ymm1, [rdx + 32]",
            ".irp i, 2, 3, 4, 5, 7",
            "vpxor xmm\\i, xmm\\i, xmm\\i",
            ".endr",
            "vpcmpeqq ymm6, ymm6, ymm6",
            "vpsrlq ymm6, ymm6, 63",
            $($first,)*
            ".irp j, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31",
            $($each,)*
            ".endr",
            $($last,)*
            "vpxor ymm2, ymm2, ymm3",
            ".irp i, 0, 1, 2, 3, 4, 5",
            "vmovdqu [rdx + 32 * \\i], ymm\\i",
            ".endr",
            "vzeroupper",
            ".irp name, xor3, mask, divide, transcode",
            ".purgem \\name",
            ".endr",
            ternary = const $ternary as u8,
            in("rsi") $from.as_ptr(),
            in("rdi") $to.as_mut_ptr(),
            in("rcx") $fire.mask,
            in("rdx") $registers,
            clobber_abi("C"),
            options(nostack),
        )
    };
}

type Rows = [u8; 32 * 32];
type Wire = [u8; 33 * 32];

pub(super) fn encode(fire: Fire<'_>, rows: &Rows, registers: &mut Registers, wire: &mut Wire) {
    // SAFETY: A `Fire` exists only where AVX2 is permitted, and the macro checks for more. Every
    // access is at a fixed offset within one of the four arrays.
    unsafe {
        fire_loop!(
            fire,
            rows,
            registers,
            wire,
            [],
            [
                "vmovdqu ymm8, [rsi + 32 * \\j]",
                "vpsrlq ymm14, ymm0, 25",
                "vpsrlq ymm15, ymm0, 6",
                "xor3 ymm8, ymm14, ymm15",
                "vpsllq ymm0, ymm8, 39",
                "vpsllq ymm15, ymm8, 58",
                "xor3 ymm0, ymm8, ymm15",
                "transcode ymm1, \\j",
                // ymm7 is the end of the payload before.
                "vpsllq ymm8, ymm0, \\j + 1",
                "xor3 ymm8, ymm7, ymm12",
                "vpsrlq ymm7, ymm0, 63 - \\j",
                "divide ymm8, \\j",
                "mask ymm8, \\j, ymm8",
                "vmovdqu [rdi + 32 * \\j], ymm8",
            ],
            [
                "divide ymm7, 32",
                "mask ymm7, 32, ymm7",
                "vmovdqu [rdi + 32 * 32], ymm7",
            ]
        );
    }
}

pub(super) fn decode(fire: Fire<'_>, wire: &Wire, registers: &mut Registers, rows: &mut Rows) {
    // SAFETY: A `Fire` exists only where AVX2 is permitted, and the macro checks for more. Every
    // access is at a fixed offset within one of the four arrays.
    unsafe {
        fire_loop!(
            fire,
            wire,
            registers,
            rows,
            ["mask ymm7, 0, [rsi]", "divide ymm7, 0",],
            [
                // ymm7 is word \j and ymm8 the next.
                "mask ymm8, (\\j+1), [rsi+32*\\j+32]",
                "divide ymm8, (\\j+1)",
                "vpsrlq ymm9, ymm0, 25",
                "vpsrlq ymm10, ymm0, 6",
                "vpsrlq ymm0, ymm7, \\j + 1",
                "vpsllq ymm15, ymm8, 63 - \\j",
                "vpor ymm0, ymm0, ymm15",
                "transcode ymm7, \\j",
                "vpor ymm1, ymm1, ymm12",
                "vpsllq ymm14, ymm0, 39",
                "vpsllq ymm15, ymm0, 58",
                "xor3 ymm9, ymm10, ymm0",
                "xor3 ymm9, ymm14, ymm15",
                "vmovdqu [rdi + 32 * \\j], ymm9",
                "vmovdqa ymm7, ymm8",
            ],
            []
        );
    }
}
