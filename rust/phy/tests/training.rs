// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Training, recovery and negotiation.

mod common;

use common::*;
use rand::Rng;
use softib_phy::{PhysicalState::*, *};
use std::collections::VecDeque;

fn downs_and_recoveries(cable: &Cable) -> [(u64, u64); 2] {
    let of = |port: &Phy| (port.counters().link_downs, port.counters().recoveries);
    cable.ports.each_ref().map(of)
}

fn kill(lanes: u16) -> Impairments {
    Impairments {
        dead: Lanes::from_bits(lanes),
        ..Impairments::NONE
    }
}

fn assert_carries_frames(cable: &mut Cable) {
    let frames = random_frames(&mut rng(1), 20);
    assert!(cable.is_up() && cable.send(&frames) == frames);
    assert!(cable.ports.iter().all(|port| port.deadline().is_none()));
}

#[test]
fn trains_through_the_states_in_five_bursts() {
    let mut cable = Cable::new([Enabled::up_to(Mode::DEFAULT); 2]);
    assert_eq!(cable.states(), [Polling; 2]);
    let steps = [
        [Polling, Training],
        [Training, Training],
        [Training, Training],
        [LinkUp, Training],
        [LinkUp, LinkUp],
    ];
    for (step, states) in steps.into_iter().enumerate() {
        let burst = cable.training_burst(step % 2).unwrap();
        cable.receive(1 - step % 2, &burst);
        assert_eq!(cable.states(), states);
    }
    assert_carries_frames(&mut cable);
}

#[test]
fn negotiates_the_best_that_both_enable() {
    use {Fec::*, Speed::*, Width::*};
    let enable = |speeds: &[Speed], widths: &[Width], fecs: &[Fec]| Enabled {
        speeds: speeds.iter().copied().collect(),
        widths: widths.iter().copied().collect(),
        fecs: fecs.iter().copied().collect(),
    };
    let ours = enable(Speed::ALL, &[X1, X4, X12], &[Fire, Rs528, Rs271]);
    for (theirs, want) in [
        (Enabled::all(), mode(Edr, X12, Rs528)),
        (enable(&[Fdr], &[X4, X8], Fec::ALL), mode(Fdr, X4, Fire)),
        (enable(&[Edr], &[X1], &[Fire, Rs271]), mode(Edr, X1, Rs271)),
        (enable(&[Ddr, Edr], &[X4], &[None]), mode(Ddr, X4, None)),
    ] {
        let mut cable = Cable::new([ours, theirs]);
        cable.settle();
        assert_eq!(cable.modes(), [Some(want); 2]);
        assert_carries_frames(&mut cable);
    }
}

#[test]
fn ports_that_cannot_train_back_off_and_then_succeed() {
    let only = |speed| Enabled {
        speeds: Set::only(speed),
        ..Enabled::all()
    };
    let mut cable = Cable::new([only(Speed::Sdr), only(Speed::Fdr)]);
    cable.run(60_000);
    assert_eq!(cable.modes(), [None; 2]);
    assert!(cable.training_bursts < 400, "{}", cable.training_bursts);
    cable.ports[0].set_enabled(Enabled::all());
    cable.run(1000);
    assert_carries_frames(&mut cable);
}

#[test]
fn an_unplugged_port_is_silent() {
    let mut cable = Cable::trained(Mode::DEFAULT);
    let [port, _] = &mut cable.ports;
    port.unplug();
    port.reset(0);
    assert_eq!(
        (port.state(), port.mode(), port.deadline()),
        (Polling, None, None)
    );
    assert!(!port.owes_training());
    port.plug(0);
    cable.settle();
    assert_carries_frames(&mut cable);
}

#[test]
fn one_end_resets() {
    for mode in codings() {
        let mut cable = Cable::trained(mode);
        cable.ports[1].reset(0);
        cable.settle();
        assert_eq!(downs_and_recoveries(&cable), [(1, 0); 2]);
        assert_eq!(cable.ports[0].counters().total(), LaneCounters::default());
        assert_carries_frames(&mut cable);

        cable.ports[0] = Phy::new(Enabled::up_to(mode));
        cable.ports[0].plug(0);
        cable.settle();
        assert_carries_frames(&mut cable);
    }
}

#[test]
fn disabling_takes_the_peer_down_and_sleep_ends_when_it_polls() {
    let mut cable = Cable::trained(Mode::DEFAULT);
    cable.ports[0].disable();
    cable.run(5000);
    assert_eq!(cable.states(), [Disabled, Polling]);
    assert_eq!(cable.ports[0].deadline(), None);
    cable.ports[0].reset(cable.now);
    cable.settle();
    assert_carries_frames(&mut cable);

    cable.ports[1].sleep();
    assert_eq!(cable.states(), [LinkUp, Sleep]);
    cable.settle();
    assert_eq!(downs_and_recoveries(&cable), [(2, 0); 2]);
    assert_carries_frames(&mut cable);
}

#[test]
fn a_change_of_skew_is_recovered_from_without_going_down() {
    for mode in codings() {
        let mut cable = Cable::trained(mode);
        let mut impairments = Impairments::NONE;
        impairments.skew[0] = 237;
        cable.impair(impairments);
        cable.burst(&mut &[vec![1]][..]);
        let burst = cable.burst(&mut &vec![random_bytes(&mut rng(2), 4000); 8][..]);
        cable.receive(1, &burst);
        assert_eq!(cable.states(), [LinkUp, LinkErrorRecovery], "{mode}");
        cable.settle();
        assert_eq!(downs_and_recoveries(&cable), [(0, 1); 2]);
        assert_carries_frames(&mut cable);
    }
}

#[test]
fn finds_boundaries_at_any_bit() {
    for mode in codings().filter(|it| it.width() == Width::X1) {
        for offset in (0..140)
            .chain((140..MAX_OFFSET).step_by(97))
            .chain([MAX_OFFSET])
        {
            let junk = reference::bits(&random_bytes(&mut rng(offset as u64), 1024));
            let late = |burst: &[u8]| {
                let bits = [&junk[..offset], &lane_bits(burst, 0)].concat();
                let header = 1 | ((bits.len().div_ceil(64) as u64) << 32);
                let words = [header]
                    .into_iter()
                    .chain(bits.chunks(64).map(reference::number));
                words.flat_map(u64::to_le_bytes).collect::<Vec<_>>()
            };
            let mut cable = Cable::new([Enabled::up_to(mode); 2]);
            for from in [0, 1, 0, 1, 0] {
                let burst = cable.training_burst(from).unwrap();
                cable.receive(1 - from, &late(&burst));
            }
            let frames = [vec![offset as u8; 99]];
            let burst = cable.burst(&mut &frames[..]);
            assert_eq!(cable.receive(1, &late(&burst)), frames, "{mode}, {offset}");
        }
    }
}

#[test]
fn trains_down_past_dead_lanes() {
    for mode in codings().filter(|it| it.width() == Width::X12) {
        let mut cable = Cable::trained(mode);
        for (dead, width) in [(0x020, Width::X8), (0x0f9, Width::X4), (0xff1, Width::X1)] {
            cable.impair(kill(dead));
            for _ in 0..9 {
                cable.send(&[vec![1; 4000]]);
            }
            cable.settle();
            assert_eq!(cable.modes().map(|it| it.unwrap().width()), [width; 2]);
            assert_carries_frames(&mut cable);
        }
        assert_eq!(downs_and_recoveries(&cable), [(3, 0); 2]);
        cable.impair(Impairments::NONE);
        cable.ports[0].recover(0);
        cable.settle();
        assert_eq!(cable.modes(), [Some(mode); 2]);
    }
}

#[test]
fn heavy_noise_or_silence_takes_the_link_down_until_it_ends() {
    for mode in codings() {
        for impairments in [noise("0.1", 3), kill(0xfff)] {
            let mut cable = Cable::trained(mode);
            cable.impair(impairments);
            for _ in 0..4 {
                if cable.is_up() {
                    cable.send(&vec![vec![1; 4000]; 6]);
                }
            }
            assert_eq!(cable.states()[1], LinkErrorRecovery, "{mode}");
            cable.run(1000);
            assert_eq!((cable.states()[1], cable.modes()[1]), (Polling, None));
            cable.impair(Impairments::NONE);
            cable.run(1000);
            assert_carries_frames(&mut cable);
        }
    }
}

#[test]
fn trains_to_full_width_and_stays_up_at_1e_4() {
    for (seed, mode) in (0..).zip(codings()) {
        for burst in [1, 11] {
            let mut cable = Cable::new([Enabled::up_to(mode); 2]);
            cable.impair(Impairments {
                burst,
                ..noise("1e-4", seed)
            });
            cable.run(200);
            assert_eq!(cable.modes(), [Some(mode); 2]);
            let before = downs_and_recoveries(&cable);
            let delivered = cable.send(&random_frames(&mut rng(seed), 2000));
            assert!(delivered.len() > 1000 && cable.is_up(), "{mode}");
            assert_eq!(downs_and_recoveries(&cable), before);
        }
    }
}

#[test]
fn any_order_of_resets_losses_and_delays_ends_with_the_link_up() {
    for seed in 0..400 {
        let mut rng = rng(seed);
        let mut cable = Cable::new([Enabled::up_to(Mode::DEFAULT); 2]);
        let mut in_flight = [VecDeque::new(), VecDeque::new()];
        for _ in 0..rng.random_range(0..80) {
            let (port, now) = (rng.random_range(0..2), cable.now);
            match rng.random_range(0..30) {
                0 => cable.ports[port].reset(now),
                1 => cable.ports[port].recover(now),
                2 => cable.ports[port].sleep(),
                3 => drop(in_flight[port].pop_front()),
                4 => {
                    cable.now += 50_000_000;
                    cable.ports[port].expire(now);
                }
                5..16 => in_flight[port].extend(cable.training_burst(port)),
                _ => drop(
                    in_flight[port]
                        .pop_front()
                        .map(|it| cable.receive(1 - port, &it)),
                ),
            }
        }
        // A sleeping port whose peer is asleep, or missed the news, waits to be woken.
        for port in cable.ports.iter_mut().filter(|it| it.state() == Sleep) {
            port.reset(cable.now);
        }
        for (from, bursts) in in_flight.iter().enumerate() {
            bursts
                .iter()
                .for_each(|it| drop(cable.receive(1 - from, it)));
        }
        cable.run(2000);
        assert_eq!(cable.modes(), [Some(Mode::DEFAULT); 2], "seed {seed}");
        assert_carries_frames(&mut cable);
    }
}
