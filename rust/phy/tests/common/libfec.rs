// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! libfec's general Reed-Solomon codec, set up for the same code.

use softib_phy::rs::{Code, PARITY};
use std::ffi::{c_int, c_void};

#[link(name = "fec")]
extern "C" {
    fn init_rs_int(
        bits: c_int,
        polynomial: c_int,
        first_root: c_int,
        primitive: c_int,
        roots: c_int,
        padding: c_int,
    ) -> *mut c_void;
    fn encode_rs_int(codec: *mut c_void, message: *const u32, parity: *mut u32);
    fn decode_rs_int(codec: *mut c_void, word: *mut u32, erased: *mut c_int, count: c_int)
        -> c_int;
    fn free_rs_int(codec: *mut c_void);
}

pub struct Libfec(*mut c_void, Code);

impl Libfec {
    pub fn new(code: Code) -> Self {
        let padding = 1023 - code.symbols() as c_int;
        // SAFETY: The function takes only numbers, and checks them.
        let codec = unsafe { init_rs_int(10, 0x409, 0, 1, PARITY as c_int, padding) };
        assert!(!codec.is_null());
        Self(codec, code)
    }

    fn check(&self, word: &[u32]) {
        assert!(word.len() == self.1.symbols() && word.iter().fold(0, |all, it| all | it) < 1024);
    }

    pub fn encode(&self, word: &mut [u32]) {
        self.check(word);
        let (message, parity) = word.split_at_mut(self.1.message());
        // SAFETY: The codec is live, and both parts have the lengths and range that it expects.
        unsafe { encode_rs_int(self.0, message.as_ptr(), parity.as_mut_ptr()) }
    }

    /// Returns the number of symbols corrected.
    pub fn decode(&self, word: &mut [u32]) -> Option<usize> {
        self.check(word);
        // SAFETY: The codec is live, and the word has the length and range that it expects.
        let count = unsafe { decode_rs_int(self.0, word.as_mut_ptr(), std::ptr::null_mut(), 0) };
        count.try_into().ok()
    }
}

impl Drop for Libfec {
    fn drop(&mut self) {
        // SAFETY: The codec came from `init_rs_int`, and is not used again.
        unsafe { free_rs_int(self.0) }
    }
}
