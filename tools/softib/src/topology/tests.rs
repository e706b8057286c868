// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

use softib_mgmt::MAX_NODES;

use super::{generate::Shape, *};

const CLUSTER: &str = include_str!("../../samples/cluster.topology");

fn parse(text: &str) -> Topology {
    Topology::parse(text.as_bytes()).unwrap()
}

fn cable(a: &str, b: &str, settings: &str) -> ([PortName; 2], Settings) {
    (
        [a, b].map(|it| it.parse().unwrap()),
        settings.parse().unwrap(),
    )
}

#[test]
fn reads_what_ibnetdiscover_prints() {
    let topology = parse(CLUSTER);
    let nodes: Vec<_> = (topology.nodes.iter())
        .map(|it| (&*it.name, it.ports, it.guids.node.0, &*it.description))
        .collect();
    let want = [
        (
            "switch0",
            36,
            0x0200_0000_0000_0100,
            "rack #1 \"top\" 4xSDR",
        ),
        ("softib0", 2, 0x0200_0000_0000_0020, "beta 1xSDR"),
        ("softib1", 1, 0x0200_0000_0000_0010, "alpha mlx5_0"),
    ];
    assert_eq!(nodes, want);
    let cables = [
        cable("softib1:1", "switch0:1", "coding=auto speed=edr"),
        cable("softib0:1", "switch0:2", "coding=auto speed=qdr"),
        cable("softib0:2", "switch0:7", "coding=auto speed=edr width=1"),
    ];
    assert_eq!(topology.cables, cables.into());
    let notes = [
        "line 10: a 41-port switch gets 36 ports",
        "line 13 and 1 more: softib has no 2xHDR, and uses 1xEDR",
        "line 12 and 1 more: softib has no 4xFDR10, and uses 4xQDR",
    ];
    assert_eq!(topology.notes, notes);
}

#[test]
fn reads_the_same_however_it_was_saved() {
    let windows = format!("\u{feff}{}", CLUSTER.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let variants = [
        windows.into_bytes(),
        utf16,
        CLUSTER.replace('\n', "\r").into_bytes(),
        CLUSTER.replace('\t', "\u{a0}").into_bytes(),
        CLUSTER.replace('\t', "   ").into_bytes(),
        CLUSTER.replace('\n', " \n  ").trim_end().into(),
    ];
    for variant in variants {
        assert_eq!(Topology::parse(&variant).unwrap(), parse(CLUSTER));
    }
}

#[test]
fn skips_the_diagnostics_of_ibnetdiscover_with_a_note() {
    let clean = "Switch 2 \"s\"\n[1] \"a\"[1]\nCa 1 \"a\"\n";
    let noisy = parse(
        "./libibnetdisc/ibnetdisc.c:515; Query remote node (DR path 0,1,2) failed, skipping port\n\
         Switch 2 \"s\"\n\
         ibwarn: [88] _do_madrpc: recv failed: Connection timed out\n\
         [1] \"a\"[1]\nCa 1 \"a\"\n",
    );
    let note = "line 1 and 1 more: skipped a diagnostic of ibnetdiscover, \
                which may have missed part of the fabric";
    let notes = vec![note.to_owned()];
    assert_eq!(
        noisy,
        Topology {
            notes,
            ..parse(clean)
        }
    );
    let fatal = format!("{clean}ibnetdiscover: iberror: failed: discover failed");
    assert!(Topology::parse(fatal.as_bytes()).is_err());
}

#[test]
fn reads_ibsim_files_and_cable_settings() {
    let topology = parse(
        "Hca 2 \"a\"\n[1] \"s\"[1] w=1 s=3\n[2]\n\n\
         Switch 4 \"s\"\n[1] \"a\"[1] w=3\n[2] \"b\" fec=none ber=1e-6 # 2x noisier\n\
         Hca 1 \"b\"",
    );
    let cables = [
        cable("softib0:1", "switch0:1", "coding=auto speed=ddr width=1"),
        cable("softib1:1", "switch0:2", "coding=auto fec=none ber=1e-6"),
    ];
    assert_eq!(topology.cables, cables.into());
    assert_eq!(topology.nodes[0].description, "a");
}

#[test]
fn guids_are_kept_and_the_missing_ones_clash_with_none() {
    const OWN: u64 = 0x0653_4900_0000_0000;
    let topology = parse(
        "Hca 1 \"unnumbered\"\n\
         sysimgguid=0x7\nswitchguid=0x653490000000010(a0)\nSwitch 4 \"s\"\n[1] \"a\"[1](10)\n\
         sysimgguid=0x7\ncaguid=0x10\nCa 2 \"a\"\n\
         caguid=0x12\nCa 2 \"b\"\n[1](12) \"s\"[2]",
    );
    let guids = topology.nodes.iter().map(|it| it.guids);
    let guids = guids.map(|it| [it.node, it.system, it.ports[0], it.ports[1]].map(|it| it.0));
    let want = [
        [OWN + 0x20, OWN + 0x20, OWN + 0x21, 0],
        [OWN + 0x10, 7, 0xa0, 0],
        [0x10, 7, 0x10, OWN + 0x30],
        [0x12, 0x12, 0x12, 0x14],
    ];
    assert_eq!(Vec::from_iter(guids), want);
}

#[test]
fn refusals_name_the_line_and_the_cause() {
    let cases = [
        ("[1] \"c\"[1]", "line 3: no node is named \"c\""),
        (
            "[1] \"a\"[2]",
            "line 3: \"a\" has no port 2: expected 1 to 1",
        ),
        (
            "[37] \"a\"[1]",
            "line 3: port 37: a softib switch has at most 36",
        ),
        ("[0] \"a\"[1]", "line 3: invalid port number \"0\""),
        ("[1] \"s\"[1]", "line 3: port 1 is cabled to itself"),
        (
            "[1] \"a\"\n[2] \"a\"",
            "line 4: \"a\"[1] already has another cable, on line 3",
        ),
        ("[1] \"a\" ber=2", "line 3: invalid ber \"2\""),
        (
            "[1] \"a\" ber=0\n[1] \"a\" ber=1e-3",
            "line 4: ber=1e-3 contradicts",
        ),
        ("[1] \"a\" fast", "line 3: cannot read \"fast\""),
        ("[1] \"a\" 4xEDRR", "line 3: cannot read \"4xEDRR\""),
        ("[1] \"a\" 3xEDR", "line 3: cannot read \"3xEDR\""),
        ("[1] \"a", "line 3: cannot read"),
        (
            "Ca 1 \"a\"",
            "line 3: node \"a\" was already defined on line 1",
        ),
        ("Rt 1 \"r\"", "line 3: \"r\" is a router"),
        (
            "caguid=5\nCa 1 \"b\"\ncaguid=5\nCa 1 \"c\"",
            "line 6: GUID 0x0000000000000005",
        ),
        (
            "[1] \"a\"(7)\nCa 1 \"b\"\n[1](7)",
            "line 5: port GUID 0x0000000000000007 already belongs to another port, on line 3",
        ),
        (
            "[1] \"a\"(7)\n[1] \"a\"(8)",
            "line 4: the port's GUID is 0x0000000000000007 on line 3",
        ),
        ("[1] \"a\"(10000000000000000)", "line 3: invalid port GUID"),
        ("include \"other\"", "line 3: cannot read"),
    ];
    for (lines, want) in cases {
        let text = format!("Ca 1 \"a\"\nSwitch 40 \"s\"\n{lines}");
        let error = format!("{:#}", Topology::parse(text.as_bytes()).unwrap_err());
        assert!(error.starts_with(want), "{error}");
    }
    let empty = Topology::parse(b"# nothing").unwrap_err().to_string();
    assert!(empty.contains("at least one HCA"));
}

#[test]
fn the_number_of_nodes_is_limited() {
    let file = |nodes| String::from_iter((0..nodes).map(|it| format!("Ca 1 \"{it}\"\n")));
    assert_eq!(parse(&file(MAX_NODES)).nodes.len(), 4096);
    let error = Topology::parse(file(MAX_NODES + 1).as_bytes()).unwrap_err();
    assert_eq!(format!("{error:#}"), "line 4097: more than 4096 nodes");
}

#[test]
fn generated_files_read_back() {
    let fat_tree = |hcas, leaves, spines| Shape::FatTree {
        hcas,
        leaves,
        spines,
    };
    let cases = [
        (Shape::Star { hcas: 36 }, 37, 36),
        (fat_tree(64, None, None), 80, 128),
        (fat_tree(10, Some(3), Some(2)), 15, 16),
        (fat_tree(1260, None, None), 1297, 1296),
    ];
    for (shape, nodes, cables) in cases {
        let topology = parse(&shape.generate().unwrap());
        assert_eq!(
            (topology.nodes.len(), topology.cables.len()),
            (nodes, cables)
        );
    }
    assert!(fat_tree(80, Some(2), None).generate().is_err());
}

#[test]
fn a_cable_can_lead_to_a_pci_device() {
    let topology = parse("Ca 1 \"host\"\n[1] \"pci2\"[1] ber=1e-9\n");
    let want = cable("pci2:1", "softib0:1", "ber=1e-9");
    assert_eq!(topology.cables, BTreeMap::from([want]));
    assert_eq!(topology.nodes[0].guids, Guids::default());
    let error = Topology::parse(b"Ca 1 \"host\"\n[1] \"pci2\"[2]").unwrap_err();
    assert_eq!(
        format!("{error:#}"),
        "line 2: pci2 has no port 2: expected 1"
    );
}
