// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

use softib_link::{capture::Tap, PortName, Rule, Settings, Status, TextError};

use crate::pair::{packet, Pair};

fn refusal<T: std::str::FromStr<Err = TextError>>(text: &str) -> String {
    text.parse::<T>().err().expect(text).to_string()
}

#[test]
fn settings_read_back_as_written() {
    let default = "speed=fdr width=4 fec=fire coding=on ber=0 burst=1 seed=0 lane=all skew=0 \
                   dead=none plugged=on";
    assert_eq!(Settings::default().to_string(), default);
    let unusual = "speed=edr width=12 fec=rs271 coding=off ber=2.5e-4 burst=11 seed=7 lane=0,11 \
                   skew=0,40,1023 dead=3 plugged=off";
    assert_eq!(unusual.parse::<Settings>().unwrap().to_string(), unusual);
}

#[test]
fn a_speed_brings_its_fec_and_other_settings_stay() {
    let start: Settings = "fec=none ber=1e-6".parse().unwrap();
    for (words, want) in [
        ("speed=edr", "speed=edr fec=rs528"),
        ("speed=QDR\n", "speed=qdr fec=none"),
        ("fec=fire speed=edr", "speed=edr fec=fire"),
        ("width=8X", "width=8 fec=none"),
    ] {
        assert_eq!(start.updated(words), format!("{want} ber=0.000001").parse());
    }
}

#[test]
fn refusals_name_the_value_and_what_is_allowed() {
    let cases = [
        (
            refusal::<Settings>("speed=hdr"),
            "\"hdr\"",
            "sdr, ddr, qdr, fdr, edr",
        ),
        (
            refusal::<Settings>("speed=qdr fec=fire"),
            "\"fire\"",
            "take none",
        ),
        (refusal::<Settings>("ber=0.7"), "\"0.7\"", "0.5"),
        (refusal::<Settings>("burst=0"), "\"0\"", "1 to 64"),
        (refusal::<Settings>("dead=1,12"), "\"1,12\"", "0 to 11"),
        (refusal::<Settings>("skew=0,1024"), "\"1024\"", "1023"),
        (
            refusal::<Settings>("coding=maybe"),
            "\"maybe\"",
            "on, auto or off",
        ),
        (
            refusal::<Settings>("colour=red"),
            "\"colour\"",
            "speed, width",
        ),
        (refusal::<Settings>(&"é".repeat(100)), "\"éé", "KEY=VALUE"),
        (refusal::<Rule>("nth=1"), "action", "drop, corrupt"),
        (refusal::<Rule>("action=drop nth=0"), "\"0\"", "1 or more"),
        (
            refusal::<Rule>("action=drop nth=1 every=2"),
            "\"every\"",
            "only one",
        ),
        (
            refusal::<Rule>("action=drop delay=1s"),
            "\"delay\"",
            "delay action",
        ),
        (refusal::<Rule>("action=delay delay=61s"), "\"61s\"", "60s"),
        (
            refusal::<Rule>("action=drop qp=0x1000000"),
            "\"0x1000000\"",
            "0xffffff",
        ),
        (refusal::<PortName>("softib0"), "\"softib0\"", "NODE:NUMBER"),
        (refusal::<PortName>("../x:1"), "\"../x\"", "letters"),
        (refusal::<PortName>("softib0:0"), "\"0\"", "1 to 255"),
        (refusal::<Tap>("lane 12"), "\"12\"", "0 to 11"),
    ];
    for (message, value, allowed) in cases {
        assert!(
            message.contains(value) && message.contains(allowed),
            "{message}"
        );
    }
}

#[test]
fn rules_and_names_read_back_as_written() {
    for rule in [
        "action=drop nth=3 opcode=0x11 qp=18",
        "action=delay delay=1500us every=2",
        "action=corrupt share=1e-2 seed=9",
    ] {
        assert_eq!(rule.parse::<Rule>().unwrap().to_string(), rule);
    }
    let (name, rest) = PortName::split(" leaf-1:36\tlane 3\n").unwrap();
    assert_eq!(
        (name.to_string(), rest.parse()),
        ("leaf-1:36".into(), Ok(Tap::Lane(3)))
    );
}

#[test]
fn a_status_reads_back() {
    let mut pair = Pair::active("");
    pair.a.outbox.push_back(packet(0, 0, 100));
    pair.settle();
    let text = pair.a.link.status().to_string();
    let start = "state=Active phys=LinkUp speed=fdr width=4 fec=fire xmit_packets=1 xmit_data=26 ";
    assert!(text.starts_with(start), "{text}");
    assert_eq!(text.parse::<Status>(), Ok(pair.a.link.status()));
}
