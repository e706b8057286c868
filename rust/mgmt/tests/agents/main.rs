// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! An HCA's agents, as opensm and the stock tools use them.

mod hca;
mod manager;
mod performance;
mod subnet;

use hca::{Hca, GUID};
use manager::Fields;
use rand::{rngs::SmallRng, Rng, SeedableRng};
use softib_mgmt::{process, Guids, Identity, Kind, Verdict};
use softib_wire::Guid;

#[test]
fn rubbish_is_answered_in_kind_or_left_alone() {
    let mut rng = SmallRng::seed_from_u64(1);
    let mut hca = Hca::new("");
    let mut accepted = 0;
    for _ in 0..50_000 {
        let sent = manager::rubbish(&mut rng);
        let mut mad = sent;
        hca.now += 1000;
        match process(hca.now, &mut hca, rng.random_range(0..4), &mut mad) {
            Verdict::Reply(_) => {
                assert_eq!(mad[8..64], sent[8..64]);
                accepted += u32::from(mad.field(manager::STATUS) == 0);
            }
            Verdict::PassOn | Verdict::Drop => assert_eq!(mad, sent),
        }
    }
    assert!(accepted > 2000, "only {accepted} reached an attribute");
}

#[test]
fn guids_are_given_or_follow_the_node() {
    let guids = |node, system, ports: [u64; 2]| Guids {
        node: Guid(node),
        system: Guid(system),
        ports: ports.map(Guid),
    };
    let complete = |kind, ports, given| Identity::new(kind, given, ports, b"").map(|it| it.guids());
    for (kind, ports, given, want) in [
        (Kind::Hca, 2, guids(8, 0, [0, 0]), guids(8, 8, [9, 10])),
        (Kind::Hca, 2, guids(8, 3, [8, 0]), guids(8, 3, [8, 10])),
        (Kind::Hca, 1, guids(8, 0, [0, 0]), guids(8, 8, [9, 0])),
        (Kind::Switch, 8, guids(8, 0, [0, 0]), guids(8, 8, [8, 0])),
    ] {
        assert_eq!(complete(kind, ports, given), Ok(want));
    }
    assert!(complete(Kind::Hca, 2, guids(8, 0, [10, 0])).is_err());
    assert!(complete(Kind::Hca, 1, guids(8, 0, [0, 10])).is_err());
    assert!(complete(Kind::Switch, 8, guids(8, 0, [8, 9])).is_err());

    let clash = |other| guids(8, 8, [9, 0]).clash(&other);
    assert_eq!(clash(guids(9, 8, [8, 0])), None);
    assert_eq!(clash(guids(8, 1, [2, 0])), Some(Guid(8)));
    assert_eq!(clash(guids(7, 7, [8, 9])), Some(Guid(9)));
}

#[test]
fn impossible_nodes_are_refused() {
    let refusal = |kind, guid, ports, text: &[u8]| {
        let identity = Identity::new(kind, Guid(guid), ports, text);
        identity.unwrap_err().to_string()
    };
    assert!(refusal(Kind::Hca, 1, 3, b"").ends_with("1 to 2"));
    assert!(refusal(Kind::Switch, 1, 37, b"").ends_with("1 to 36"));
    assert!(refusal(Kind::Switch, 1, 0, b"").starts_with("0 ports"));
    assert!(refusal(Kind::Switch, 0, 8, b"").starts_with("GUID"));
    assert!(refusal(Kind::Hca, u64::MAX, 1, b"").starts_with("GUID"));
    assert!(refusal(Kind::Hca, 1, 1, &[b'x'; 65]).contains("65 bytes"));
}
