// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The whole chain in each direction, and the Reed-Solomon codec, beside their baselines.

#[path = "../tests/common/mod.rs"]
mod common;
#[allow(unreachable_pub)]
#[path = "../tests/common/libfec.rs"]
mod libfec;

use common::*;
use criterion::{Criterion, Throughput};
use softib_phy::rs::{Code, Codeword};
use softib_phy::*;
use softib_simd::{Fold, Level, Vector};
use std::{array::from_fn, hint::black_box, time::Duration};

const FRAME_BYTES: usize = 4096;
const POLYNOMIAL: u32 = 0xedb8_8320;

/// Throughput is in elements, and an element is a bit.
fn bits(bytes: usize) -> Throughput {
    Throughput::Elements(8 * bytes as u64)
}

/// The baseline: the usual table-driven CRC-32, eight bytes a step, less its two inversions.
fn slicing_by_8() -> impl Fn(&[u8]) -> u32 {
    let shift = |crc: u32, _| (crc >> 1) ^ (POLYNOMIAL * (crc & 1));
    let tables: [[u32; 256]; 8] =
        from_fn(|place| from_fn(|byte| (8 * place..64).fold(byte as u32, shift)));
    move |data| {
        data.chunks_exact(8).fold(0, |crc, chunk| {
            let half = |at: usize| u32::from_le_bytes(chunk[at..at + 4].try_into().unwrap());
            let look_up = |word: u32, at: usize| {
                let [a, b, c, d] =
                    from_fn(|i| tables[at + i][usize::from((word >> (8 * i)) as u8)]);
                (a ^ b) ^ (c ^ d)
            };
            // The second half does not wait for the last step.
            softib_simd::pin(look_up(half(4), 4).into()) as u32 ^ look_up(half(0) ^ crc, 0)
        })
    }
}

fn crc32(criterion: &mut Criterion) {
    static CRC32: Fold = Fold::new(POLYNOMIAL as u64);
    let buffer = random_bytes(&mut rng(1), 8 * FRAME_BYTES);
    let mut group = criterion.benchmark_group("crc32");
    group.throughput(bits(buffer.len()));
    let baseline = slicing_by_8();
    let expected = CRC32.advance(CRC32.fold(Vector::SCALAR, 0, &buffer));
    assert_eq!(u64::from(baseline(&buffer)), expected);
    group.bench_function("slicing-by-8", |it| {
        it.iter(|| baseline(black_box(&buffer)))
    });
    for vector in Vector::available().filter(|it| it.level() != Level::Avx2) {
        group.bench_function(vector.level().name(), |bencher| {
            bencher.iter(|| CRC32.fold(vector, 0, black_box(&buffer)));
        });
    }
}

fn chain(criterion: &mut Criterion, name: &str, mode: Mode, frames: &[Vec<u8>]) {
    let mut group = criterion.benchmark_group(name);
    group.throughput(bits(frames.iter().map(Vec::len).sum()));
    for vector in Vector::available().filter(|it| it.level() != Level::Pclmul) {
        let mut cable = Cable::trained(mode);
        cable.slot.resize(48 * 1024, 0);
        let burst = cable.burst(&mut &frames[..]);
        assert!(cable.receive(1, &burst) == frames);
        let ([sender, receiver], scratch) = (&mut cable.ports, &mut *cable.scratch);
        group.bench_function(format!("transmit/{}", vector.level().name()), |bencher| {
            bencher.iter(|| {
                let mut burst = sender
                    .transmit(vector.into(), scratch, &mut cable.slot)
                    .unwrap();
                assert!(frames.iter().all(|frame| burst.push(frame)));
                burst.finish()
            });
        });
        group.bench_function(format!("receive/{}", vector.level().name()), |bencher| {
            bencher.iter(|| {
                let mut delivered = 0;
                receiver.receive(0, vector.into(), scratch, &burst, |_| delivered += 1);
                assert_eq!(delivered, frames.len());
            });
        });
    }
}

fn chains(criterion: &mut Criterion) {
    let frames = vec![random_bytes(&mut rng(1), FRAME_BYTES); 8];
    for mode in codings().filter(|it| it.width() == Width::X4 || it.fec() == Fec::Fire) {
        let name = format!("{}x-{}-{}", mode.width(), mode.speed(), mode.fec());
        chain(criterion, &name, mode, &frames);
    }
    chain(criterion, "one-small-frame", Mode::DEFAULT, &[vec![1; 90]]);
}

fn reed_solomon(criterion: &mut Criterion) {
    let (code, mut clean) = (Code::Rs528, Codeword::default());
    (0..514).for_each(|i| clean.set_symbol(i, (i * i) as u16));
    code.encode(Vector::SCALAR, &mut clean);
    let mut damaged = clean.clone();
    (0..7).for_each(|i| damaged.set_symbol(3 + 80 * i, !clean.symbol(3 + 80 * i)));

    let mut group = criterion.benchmark_group("rs528");
    group.throughput(Throughput::Elements(5140));
    let libfec = libfec::Libfec::new(code);
    let unpack = |word: &Codeword| (0..528).map(|i| word.symbol(i).into()).collect::<Vec<_>>();
    let mut theirs = unpack(&clean);
    group.bench_function("encode/libfec", |it| it.iter(|| libfec.encode(&mut theirs)));
    for (name, word) in [("clean", &clean), ("7-errors", &damaged)] {
        let original = unpack(word);
        group.bench_function(format!("{name}/libfec"), |bencher| {
            bencher.iter(|| {
                theirs.copy_from_slice(&original);
                libfec.decode(&mut theirs).unwrap()
            });
        });
    }
    for vector in
        Vector::available().filter(|it| matches!(it.level(), Level::Scalar | Level::Avx512))
    {
        let (level, mut ours) = (vector.level().name(), clean.clone());
        group.bench_function(format!("encode/{level}"), |bencher| {
            bencher.iter(|| code.encode(vector, black_box(&mut ours)));
        });
        for (name, word) in [("clean", &clean), ("7-errors", &damaged)] {
            group.bench_function(format!("{name}/{level}"), |bencher| {
                bencher.iter(|| code.decode(vector, &mut black_box(word).clone()).unwrap());
            });
        }
    }
}

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(100))
        .measurement_time(Duration::from_millis(400))
        .nresamples(2000)
        .configure_from_args();
    crc32(&mut criterion);
    chains(&mut criterion);
    reed_solomon(&mut criterion);
    criterion.final_summary();
}
