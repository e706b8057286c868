// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The fabric for Graphviz: HCAs on the left, and each level of switches further right.

use std::collections::{hash_map::Entry, HashMap, VecDeque};

use softib_link::Settings;
use softib_mgmt::Kind;

use super::mode_label;
use crate::fabric::{Fabric, Port};

pub(super) fn to_dot(fabric: &Fabric) -> String {
    let mut lines =
        vec!["graph fabric {\n  rankdir=LR; ranksep=3; nodesep=0.1; splines=line;".to_owned()];
    for node in &fabric.nodes {
        let style = match node.kind {
            Kind::Hca => "rounded",
            Kind::Switch => "filled",
        };
        let (name, description) = (&node.name, escape(&node.description));
        lines.push(format!(
            r#"  "{name}" [shape=box, style={style}, label="{name}\n{description}"];"#
        ));
    }
    let levels = levels(fabric);
    for (port, cable) in fabric.cables() {
        let mut ends = [port.name, cable.peer];
        ends.sort_by_key(|it| levels.get(it.node()).unwrap_or(&usize::MAX));
        let [near, far] = ends;
        let looks = looks(fabric, port, &format!("{near} - {far}"));
        lines.push(format!(
            r#"  "{}" -- "{}" [{looks}];"#,
            near.node(),
            far.node()
        ));
    }
    lines.join("\n") + "\n}"
}

/// Makes `text` stand for itself between the quotes of a label.
fn escape(text: &str) -> String {
    text.replace('\\', r"\\")
        .replace('"', "\\\"")
        .replace('&', "&amp;")
}

/// How many cables lie between each node and the nearest HCA.
fn levels(fabric: &Fabric) -> HashMap<&str, usize> {
    let hcas = fabric.nodes.iter().filter(|it| it.kind == Kind::Hca);
    let mut waiting = VecDeque::from_iter(hcas.map(|it| (&*it.name, 0)));
    let mut levels = HashMap::new();
    while let Some((node, level)) = waiting.pop_front() {
        if let Entry::Vacant(entry) = levels.entry(node) {
            entry.insert(level);
            let peers = fabric.ports_of(node).filter_map(|it| fabric.peer(it));
            waiting.extend(peers.map(|it| (it.name.node(), level + 1)));
        }
    }
    levels
}

/// A cable's attributes. Only one that stands out gets a label, or a large fabric would be all text.
fn looks(fabric: &Fabric, port: &Port, name: &str) -> String {
    let ends = fabric.ends(port).map(|end| &end.status.counters);
    let errors: u64 = ends.clone().map(|it| it.rcv_errors).sum();
    let symbols: u64 = ends.clone().map(|it| it.symbol_errors).sum();
    let corrected: u64 = ends.map(|it| it.corrected_blocks).sum();
    let (color, counts) = match (errors, symbols, corrected) {
        (0, 0, 0) => ("black", String::new()),
        (0, 0, _) => ("darkorange", format!(r"\n{corrected} corrected")),
        _ => (
            "red",
            format!(r"\n{errors} errors, {corrected} corrected\n{symbols} symbol errors"),
        ),
    };
    let (style, state) = match port.status.mode {
        None => ("dashed", "down".to_owned()),
        mode => ("bold", mode_label(mode)),
    };
    let is_usual = port.status.mode == Some(Settings::default().mode());
    if is_usual && counts.is_empty() {
        return format!(r#"tooltip="{name}", color=gray"#);
    }
    format!(r#"label="{name}\n{state}{counts}", color={color}, fontcolor={color}, style={style}"#)
}

#[test]
fn keeps_descriptions_as_text_and_marks_cables() {
    let dot = to_dot(&crate::fabric::tests::sample());
    for part in [
        r#"label="switch0\na \"b\" \\N kind=c""#,
        r#""softib2" -- "switch0" [label="softib2:1 - switch0:1\n4X FDR fire\n1 errors, 18 corrected\n0 symbol errors", color=red"#,
        r#"softib10:1 - switch0:2\ndown""#,
    ] {
        assert!(dot.contains(part), "{dot}");
    }
    assert_eq!(dot.matches(" -- ").count(), 3);
}
