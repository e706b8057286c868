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
/// Each byte is stored once, in rising order, and 2, 4 or 8 bytes in one store: a client may poll for
/// a flag at the end of a message, and clear it at once.
///
/// # Safety
///
/// `src` must be valid for reading and `dst` for writing `len` bytes. If the ranges overlap, the
/// bytes that `dst` receives are unspecified.
#[inline]
pub unsafe fn copy_raw(dst: *mut u8, src: *const u8, len: usize) {
    let mut at = 0;
    // SAFETY: The caller vouches for both ranges. The pieces are the terms of `len` in binary, so
    // each lies within them.
    unsafe {
        while at < len & !127 {
            at = piece::<128>(dst, src, at);
        }
        if len & 0x78 != 0 {
            at = term::<64>(dst, src, at, len);
            at = term::<32>(dst, src, at, len);
            at = term::<16>(dst, src, at, len);
            at = term::<8>(dst, src, at, len);
        }
        if len & 7 != 0 {
            at = term::<4>(dst, src, at, len);
            at = term::<2>(dst, src, at, len);
            term::<1>(dst, src, at, len);
        }
    }
}

/// Copies a [`piece`] if `len` has that bit.
///
/// # Safety
///
/// As for [`piece`], in that case.
#[inline(always)]
unsafe fn term<const BYTES: usize>(dst: *mut u8, src: *const u8, at: usize, len: usize) -> usize {
    match len & BYTES {
        0 => at,
        // SAFETY: `len` has the bit, so both sides have `BYTES` bytes from `at`.
        _ => unsafe { piece::<BYTES>(dst, src, at) },
    }
}

/// Copies `BYTES`, a power of two up to 128, starting `at` bytes in. Returns where they end.
///
/// # Safety
///
/// Those bytes must be valid for reading at `src` and for writing at `dst`.
#[inline(always)]
unsafe fn piece<const BYTES: usize>(dst: *mut u8, src: *const u8, at: usize) -> usize {
    // SAFETY: The caller vouches for the bytes, and `mov` needs no alignment.
    unsafe {
        core::arch::asm!(
            ".if {bytes} == 1",
            "movzx {value:e}, byte ptr [{src}]",
            "mov [{dst}], {value:l}",
            ".elseif {bytes} == 2",
            "movzx {value:e}, word ptr [{src}]",
            "mov [{dst}], {value:x}",
            ".elseif {bytes} == 4",
            "mov {value:e}, [{src}]",
            "mov [{dst}], {value:e}",
            ".endif",
            ".irp i, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
            ".if \\i < {bytes} / 8",
            "mov {value}, [{src} + 8 * \\i]",
            "mov [{dst} + 8 * \\i], {value}",
            ".endif",
            ".endr",
            bytes = const BYTES,
            value = out(reg) _,
            src = in(reg) src.add(at),
            dst = in(reg) dst.add(at),
            options(nostack, preserves_flags),
        );
    }
    at.wrapping_add(BYTES)
}

#[cfg(test)]
mod tests {
    use super::{copy, copy_raw};

    /// Moving bytes down over themselves comes out right only if none is copied again, or early.
    #[test]
    fn copies_each_byte_once_in_rising_order() {
        for len in 0..300 {
            let mut bytes = Vec::from_iter((0..=len).map(|i| (i % 251) as u8));
            let want = bytes[1..].to_vec();
            let start = bytes.as_mut_ptr();
            // SAFETY: Both ranges lie within `bytes`.
            unsafe { copy_raw(start, start.add(1), len) };
            assert_eq!(bytes[..len], want);
        }
    }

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
