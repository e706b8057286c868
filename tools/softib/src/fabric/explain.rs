// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! Why a port is not Active, and what to do about it.

use softib_link::Coding;
use softib_phy::{Ber, Lanes};

use super::{Fabric, Port};
use crate::manager;

impl Fabric {
    /// A sentence for the user, with the fix.
    pub(crate) fn explain(&self, port: &Port) -> String {
        let (name, state, physical) = (port.name, port.status.state_name(), port.status.physical);
        format!("{name} is {state} ({physical}): {}", self.cause(port))
    }

    fn cause(&self, port: &Port) -> String {
        let name = port.name;
        let Some(cable) = port.cable else {
            return "it has no cable".to_owned();
        };
        let noise = cable.settings.impairments();
        if !cable.settings.plugged() {
            format!("its cable is pulled; run `softib link up {name}`")
        } else if let Some(end) = self.ends(port).find(|end| end.is_disabled()) {
            format!("{} is disabled; run `softib link up {name}`", end.name)
        } else if self.ends(port).all(Port::is_trained) {
            let logs = manager::RUN_DIR;
            format!(
                "no subnet manager has configured it; run `softib up`, or see opensm's log in {logs}"
            )
        } else if noise.dead != Lanes::NONE {
            format!("its cable has dead lanes; run `softib link set {name} --dead none`")
        } else if cable.settings.coding() != Coding::Off && noise.ber != Ber::ZERO {
            let ber = noise.ber;
            format!("a bit-error rate of {ber} may be too high to train; run `softib link set {name} --ber 0`")
        } else if self.peer(port).is_none() {
            "the machine at the far end does not answer; load softib there".to_owned()
        } else {
            format!(
                "the two ends may enable no common speed or width; to lift ibportstate's limits, \
                 change either with `softib link set {name}`"
            )
        }
    }
}

#[test]
fn explains_why_a_port_is_down() {
    let fabric = super::tests::sample();
    let why = |name: &str| fabric.explain(fabric.port(name.parse().unwrap()).unwrap());
    assert_eq!(
        why("switch0:3"),
        "switch0:3 is Down (Polling): it has no cable"
    );
    assert!(why("softib10:1").ends_with("`softib link up softib10:1`"));
    assert!(why("softib2:2").contains("dead lanes"));
}
