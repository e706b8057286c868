// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Copies made of word moves.
//!
//! The kernel's `memcpy` is `rep movsb`, which an emulator runs a byte at a time. Rust has no
//! unaligned volatile access that stays in registers, so the word moves are assembly.

/// Copies as many bytes as the shorter slice holds.
#[inline]
pub fn copy(dst: &mut [u8], src: &[u8]) {
    // SAFETY: Both slices hold that many bytes, and a mutable borrow overlaps no other.
    unsafe { copy_raw(dst.as_mut_ptr(), src.as_ptr(), dst.len().min(src.len())) }
}

/// Copies `len` bytes to or from memory that others may change meanwhile.
///
/// Some bytes are copied twice, and none outside the two ranges is touched.
///
/// # Safety
///
/// `src` must be valid for reading and `dst` for writing `len` bytes. If the ranges overlap, the
/// bytes that `dst` receives are unspecified.
#[inline]
pub unsafe fn copy_raw(dst: *mut u8, src: *const u8, len: usize) {
    // SAFETY: The caller vouches for both ranges, and each arm's pieces are at most `len` long.
    unsafe {
        match len {
            0..8 => (0..len).for_each(|at| dst.add(at).write_volatile(src.add(at).read_volatile())),
            8..=16 => ends::<1>(dst, src, len),
            17..=32 => ends::<2>(dst, src, len),
            33..=64 => ends::<4>(dst, src, len),
            65..=128 => ends::<8>(dst, src, len),
            _ => long(dst, src, len),
        }
    }
}

/// # Safety
///
/// As for [`copy_raw`], and `len` is at least 128.
unsafe fn long(dst: *mut u8, src: *const u8, len: usize) {
    let last = len.wrapping_sub(128);
    let mut at = 0;
    while at < last {
        // SAFETY: `at + 128 < len`.
        unsafe { words::<16>(dst, src, at) };
        at = at.wrapping_add(128);
    }
    // SAFETY: `last + 128 == len`.
    unsafe { words::<16>(dst, src, last) };
}

/// Copies the first and the last `N` words.
///
/// # Safety
///
/// As for [`copy_raw`], and `len` is at least `N` words.
#[inline(always)]
unsafe fn ends<const N: usize>(dst: *mut u8, src: *const u8, len: usize) {
    // SAFETY: Both pieces lie within `len` bytes.
    unsafe {
        words::<N>(dst, src, 0);
        words::<N>(dst, src, len.wrapping_sub(size_of::<[u64; N]>()));
    }
}

/// Copies `N` words in rising order, starting `at` bytes in.
///
/// # Safety
///
/// Those bytes must be valid for reading at `src` and for writing at `dst`.
#[inline(always)]
unsafe fn words<const N: usize>(dst: *mut u8, src: *const u8, at: usize) {
    // SAFETY: The caller vouches for the bytes, and `mov` needs no alignment.
    unsafe {
        core::arch::asm!(
            ".irp i, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
            ".if \\i < {count}",
            "mov {word}, [{src} + 8 * \\i]",
            "mov [{dst} + 8 * \\i], {word}",
            ".endif",
            ".endr",
            count = const N,
            word = out(reg) _,
            src = in(reg) src.add(at),
            dst = in(reg) dst.add(at),
            options(nostack, preserves_flags),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::copy;

    #[test]
    fn copies_the_shorter_length_and_nothing_else() {
        let src: Vec<u8> = (0..700u32).map(|i| (i % 251 + 1) as u8).collect();
        for len in 0..600 {
            for start in 0..9 {
                let mut want = vec![0; 620];
                want[start..start + len].copy_from_slice(&src[3..3 + len]);
                let (mut short_dst, mut short_src) = (vec![0; 620], vec![0; 620]);
                copy(&mut short_dst[start..start + len], &src[3..]);
                copy(&mut short_src[start..], &src[3..3 + len]);
                assert_eq!(short_dst, want);
                assert_eq!(short_src, want);
            }
        }
    }
}
