// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Evaluates a polynomial over GF(2^10) at α^0 to α^13, 32 coefficients at a time.

use crate::Vector;

const POINTS: usize = 14;

/// The products of one constant with each value of a symbol's low five bits, and of its high five.
type Multiplier = [[u16; 32]; 2];

/// The constants for one field. They take 11 KiB: keep them in a `static`.
#[repr(C, align(64))]
pub struct Evaluator {
    /// The two bytes that hold each of 32 packed symbols.
    bytes: [[u8; 2]; 32],
    /// Where in them it starts.
    shifts: [u16; 32],
    /// Entry `[k][j]` multiplies by point `j` to the power of 2^`k`.
    multipliers: [[Multiplier; POINTS]; 6],
}

impl Evaluator {
    /// Derives the constants from the field's polynomial, of degree 10, with x^0 in bit 0.
    #[allow(clippy::arithmetic_side_effects, clippy::indexing_slicing)] // Evaluated at compile time.
    pub const fn new(polynomial: u16) -> Self {
        let (mut bytes, mut shifts, mut i) = ([[0; 2]; 32], [0; 32], 0);
        while i < 32 {
            let byte = (10 * i / 8) as u8;
            (bytes[i], shifts[i]) = ([byte, byte + 1], (10 * i % 8) as u16);
            i += 1;
        }
        let (mut multipliers, mut i) = ([[[[0; 32]; 2]; POINTS]; 6], 0);
        while i < 6 * POINTS * 64 {
            let (k, j, half, value) = (i / 64 / POINTS, i / 64 % POINTS, i / 32 % 2, i % 32);
            let (mut product, mut steps) = ((value as u16) << (5 * half), j << k);
            while steps > 0 {
                product = (product << 1) ^ ((product >> 9) * polynomial);
                steps -= 1;
            }
            multipliers[k][j][half][value] = product;
            i += 1;
        }
        Self {
            bytes,
            shifts,
            multipliers,
        }
    }

    /// Evaluates the first `symbols` symbols of `packed`, followed by zeros up to a multiple of 32.
    /// They are 10 bits each, the first lowest, and the first is the highest power.
    ///
    /// Returns `None` without AVX-512, or unless `packed` has 24 more bytes than all those fill.
    #[inline]
    pub fn evaluate(
        &self,
        vector: Vector<'_>,
        packed: &[u8],
        symbols: usize,
    ) -> Option<[u16; POINTS]> {
        if vector.level() == crate::Level::Avx512 && symbols != 0 {
            let steps = symbols.div_ceil(32);
            let packed = packed.get(..steps.checked_mul(40)?.checked_add(24)?)?;
            let last = u32::MAX >> (symbols.wrapping_neg() % 32);
            // SAFETY: `vector` permits AVX-512, and `packed` has just been measured.
            return Some(unsafe { self.avx512(packed, steps, last) });
        }
        None
    }

    /// Horner's rule on 32 interleaved polynomials for each point, which are then summed by halves.
    /// `last` has a bit for each symbol of the last step that counts.
    ///
    /// # Safety
    ///
    /// AVX-512 must be permitted, `steps` be positive, and `packed` hold 40 × `steps` + 24 bytes.
    unsafe fn avx512(&self, packed: &[u8], steps: usize, last: u32) -> [u16; POINTS] {
        let mut values = [0; POINTS];
        // SAFETY: The caller permits the instructions. Each step reads 64 bytes of `packed` and
        // moves on 40, and the other accesses are at fixed offsets within `self` and `values`.
        unsafe {
            core::arch::asm!(
                // Point j's sum is in register 16 + j.
                ".macro each_point line:vararg",
                ".irp i, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29",
                "\\line \\i",
                ".endr",
                ".endm",
                ".macro clear i",
                "vpxord zmm\\i, zmm\\i, zmm\\i",
                ".endm",
                // The sum times multiplier \k, plus zmm0.
                ".macro horner k, i",
                "vpsrlw zmm1, zmm\\i, 5",
                "vpermw zmm\\i, zmm\\i, [rdi + 128 * (14 * \\k + \\i - 15)]",
                "vpermw zmm1, zmm1, [rdi + 128 * (14 * \\k + \\i - 15) + 64]",
                "vpternlogd zmm\\i, zmm0, zmm1, 0x96",
                ".endm",
                // The same, with the symbols 2^\k places on in zmm0.
                ".macro halve k, i",
                ".if \\k",
                "valignd zmm0, zmm\\i, zmm\\i, (1 << \\k) / 2",
                ".else",
                "vpsrld zmm0, zmm\\i, 16",
                ".endif",
                "horner \\k, \\i",
                ".endm",
                ".macro extract i",
                "vpextrw [r8 + 2 * (\\i - 16)], xmm\\i, 0",
                ".endm",
                "vmovdqa64 zmm2, [rdi]",
                "vpternlogd zmm3, zmm2, zmm2, 0xff",
                "vpsrlw zmm3, zmm3, 6",
                "kmovd k1, ecx",
                "each_point clear",
                "2:",
                "vpermb zmm0, zmm2, [rsi]",
                "vpsrlvw zmm0, zmm0, [rdi + 64]",
                "vpandd zmm0, zmm0, zmm3",
                "add rsi, 40",
                "dec rdx",
                "jnz 3f",
                "vmovdqu16 zmm0 {{k1}}{{z}}, zmm0",
                "3:",
                "each_point horner 5,",
                "jnz 2b",
                ".irp k, 4, 3, 2, 1, 0",
                "each_point halve \\k,",
                ".endr",
                "each_point extract",
                "vzeroupper",
                ".irp name, each_point, clear, horner, halve, extract",
                ".purgem \\name",
                ".endr",
                in("rdi") self,
                in("rsi") packed.as_ptr(),
                in("rdx") steps,
                in("ecx") last,
                in("r8") values.as_mut_ptr(),
                clobber_abi("C"),
                options(nostack),
            );
        }
        values
    }
}
