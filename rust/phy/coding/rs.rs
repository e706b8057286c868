// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! 64b/66b, transcoded, in Reed-Solomon codewords.

use crate::bits::{rows, rows_mut, unroll};
use crate::block::Kinds;
use crate::burst::{funnel, Word};
use crate::counters::{add, Counters};
use crate::lock::LaneLock;
use crate::rs::{Code, Codeword};
use crate::transcode::Transcoded;
use crate::Scrambler;
use core::mem::replace;
use softib_simd::Vector;

/// The bad codewords in a row at which the port loses lock.
const LOCK_LIMIT: u16 = 3;

/// The scrambler at the start of every burst. What a miscorrected codeword turns into depends on its
/// scrambled bits, and must not depend on whether earlier bursts were coded.
pub(crate) const FIRST_STATE: Scrambler = Scrambler(0x9e37_79b9_7f4a_7c15);

/// The 64b/66b blocks in a codeword.
pub(crate) const fn blocks(code: Code) -> usize {
    (code.message() / 257).wrapping_mul(40)
}

/// Group `$g` of four blocks starts at bit `$g` of word 4 × `$g`. The shorter code has ten groups.
macro_rules! for_each_group {
    ($code:expr, |$g:ident| $body:block) => {
        unroll!($g in [0 1 2 3 4 5 6 7 8 9] $body);
        if $code == Code::Rs528 {
            unroll!($g in [10 11 12 13 14 15 16 17 18 19] $body);
        }
    };
}

#[inline(never)]
pub(crate) fn encode(
    vector: Vector<'_>,
    code: Code,
    payloads: &[Word],
    data: u128,
    state: &mut Scrambler,
    word: &mut Codeword,
) {
    let (Some(payloads), Some(message)) = (
        rows::<4>(payloads).first_chunk::<20>(),
        rows_mut::<4>(&mut word.0).first_chunk_mut::<21>(),
    ) else {
        return;
    };
    let (mut scrambler, mut carry) = (*state, 0);
    for_each_group!(code, |G| {
        let (four, flags) = (payloads[G].map(Word::get), (data >> (4 * G)) as u8);
        let Transcoded { first, body } = Transcoded::encode(&mut scrambler, four, flags);
        carry |= first << G;
        message[G] =
            body.map(|part| Word::new(replace(&mut carry, part >> (63 - G)) | (part << (G + 1))));
    });
    // The rest of the last four words is the parity, and the zeros that fill the last turn.
    if let Some(last) = message.get_mut(blocks(code) / 4) {
        *last = [carry, 0, 0, 0].map(Word::new);
    }
    *state = scrambler;
    code.encode(vector, word);
}

/// Transcodes a message back into descrambled payloads.
#[inline(never)]
fn unpack(code: Code, word: &Codeword, state: &mut Scrambler, payloads: &mut [Word]) -> Kinds {
    let (Some(payloads), Some(message)) = (
        rows_mut::<4>(payloads).first_chunk_mut::<20>(),
        rows::<4>(&word.0).first_chunk::<21>(),
    ) else {
        return Kinds::default();
    };
    let (mut descrambler, mut kinds) = (*state, Kinds::default());
    for_each_group!(code, |G| {
        let ([a, b, c, d], e) = (message[G].map(Word::get), message[G + 1][0].get());
        let body = [(a, b), (b, c), (c, d), (d, e)].map(|(low, high)| funnel(low, high, G + 1));
        let first = (a >> G) & 1;
        let (plain, data, control) = Transcoded { first, body }.decode(&mut descrambler);
        payloads[G] = plain.map(Word::new);
        kinds.data |= u128::from(data) << (4 * G);
        kinds.control |= u128::from(control) << (4 * G);
    });
    *state = descrambler;
    kinds
}

pub(crate) fn decode(
    vector: Vector<'_>,
    (code, lanes): (Code, usize),
    word: &mut Codeword,
    lock: &mut LaneLock,
    counters: &mut Counters,
    payloads: &mut [Word],
) -> Kinds {
    add(&mut counters.blocks, 1);
    let Some(corrections) = code.decode(vector, word) else {
        add(&mut counters.lanes[0].uncorrectable_blocks, 1);
        lock.count_block(false, LOCK_LIMIT);
        return Kinds::default();
    };
    let corrected = !corrections.is_empty();
    add(&mut counters.lanes[0].corrected_blocks, corrected.into());
    for correction in corrections.iter() {
        let lane = usize::from(correction.symbol).checked_rem(lanes);
        if let Some(lane) = lane.and_then(|lane| counters.lanes.get_mut(lane)) {
            add(&mut lane.corrected_symbols, 1);
        }
        add(
            &mut counters.corrected_bits,
            correction.error.count_ones().into(),
        );
    }

    let mut kinds = unpack(code, word, &mut lock.descrambler, payloads);
    // Silence is a codeword too, but then every fourth block makes no sense.
    let sensible = (kinds.data | kinds.control).count_ones() as usize;
    if lock.follows_bad_block() {
        // The descrambler spoils one block, and a nibble that it restores spoils the next.
        kinds.data &= !0b11;
        kinds.control &= !0b11;
    }
    lock.count_block(blocks(code).wrapping_sub(sensible) < 8, LOCK_LIMIT);
    kinds
}
