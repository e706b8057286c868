// SPDX-License-Identifier: GPL-2.0

//! A node's folder: describe the node, then power it on.

use super::{attributes, parse_switch, show, Page};
use crate::fabric::{invalid, refuse, text, Blueprint, Fabric};
use kernel::{
    configfs::{self, configfs_attrs, Group},
    new_mutex,
    prelude::*,
    str::CString,
    sync::{Arc, Mutex},
};
use softib_link::{text, PortName};
use softib_mgmt::{Guids, InvalidIdentity, Kind, DESCRIPTION_BYTES, MAX_SWITCH_PORTS};
use softib_wire::Guid;

struct Settings {
    kind: Kind,
    ports: u8,
    guids: Guids,
    description: CString,
    power: Option<Power>,
}

/// A node in the fabric, which goes when this does.
struct Power {
    fabric: Arc<Fabric>,
    name: CString,
}

impl Drop for Power {
    fn drop(&mut self) {
        self.fabric
            .lock()
            .remove(self.name.to_str().unwrap_or_default());
    }
}

#[pin_data]
pub(crate) struct NodeFolder {
    fabric: Arc<Fabric>,
    name: CString,
    #[pin]
    settings: Mutex<Settings>,
}

attributes!(NodeFolder {
    0: NodeFolder::show_kind, NodeFolder::set_kind;
    1: NodeFolder::show_ports, NodeFolder::set_ports;
    2: NodeFolder::show_guid, NodeFolder::set_guid;
    3: NodeFolder::show_description, NodeFolder::set_description;
    4: NodeFolder::show_power, NodeFolder::set_power;
    5: NodeFolder::show_system_guid, NodeFolder::set_system_guid;
    6: NodeFolder::show_port_guids, NodeFolder::set_port_guids;
});

impl NodeFolder {
    pub(super) fn group(
        fabric: Arc<Fabric>,
        name: &CStr,
    ) -> Result<impl PinInit<Group<Self>, Error>> {
        PortName::check_node(name.to_str().map_err(invalid)?).map_err(invalid)?;
        let item_type = configfs_attrs! {
            container: Group<NodeFolder>,
            data: NodeFolder,
            attributes: [
                kind: 0, ports: 1, guid: 2, description: 3, power: 4, system_guid: 5, port_guids: 6,
            ],
        };
        let settings = Settings {
            kind: Kind::Hca,
            ports: 1,
            guids: Guids::default(),
            description: c"".try_into()?,
            power: None,
        };
        let (own_name, group_name) = (name.try_into()?, name.try_into()?);
        let folder =
            try_pin_init!(Self { fabric, name: own_name, settings <- new_mutex!(settings) });
        Ok(Group::new(group_name, item_type, folder))
    }

    fn name(&self) -> &str {
        self.name.to_str().unwrap_or_default()
    }

    fn describe(&self, change: impl FnOnce(&mut Settings)) -> Result {
        let mut settings = self.settings.lock();
        if settings.power.is_some() {
            return Err(refuse(
                EBUSY,
                format_args!("{} must be powered off to be changed", self.name()),
            ));
        }
        change(&mut settings);
        Ok(())
    }

    fn show_kind(&self, page: &mut Page) -> Result<usize> {
        show(page, self.settings.lock().kind)
    }

    fn set_kind(&self, value: &str) -> Result {
        let kind = value.parse().map_err(invalid)?;
        self.describe(|settings| settings.kind = kind)
    }

    fn show_ports(&self, page: &mut Page) -> Result<usize> {
        show(page, self.settings.lock().ports)
    }

    fn set_ports(&self, value: &str) -> Result {
        let allowed = "1 or 2 for an HCA, and 1 to 36 for a switch";
        let ports =
            text::number("ports", value, 1..=MAX_SWITCH_PORTS.into(), allowed).map_err(invalid)?;
        self.describe(|settings| settings.ports = ports)
    }

    fn show_guid(&self, page: &mut Page) -> Result<usize> {
        show(page, self.settings.lock().guids.node)
    }

    fn set_guid(&self, value: &str) -> Result {
        let guid = text::wide("guid", value).map_err(invalid)?;
        self.describe(|settings| settings.guids.node = Guid(guid))
    }

    fn show_system_guid(&self, page: &mut Page) -> Result<usize> {
        show(page, self.settings.lock().guids.system)
    }

    fn set_system_guid(&self, value: &str) -> Result {
        let guid = text::wide("system_guid", value).map_err(invalid)?;
        self.describe(|settings| settings.guids.system = Guid(guid))
    }

    fn show_port_guids(&self, page: &mut Page) -> Result<usize> {
        let [first, second] = self.settings.lock().guids.ports;
        show(page, format_args!("{first} {second}"))
    }

    fn set_port_guids(&self, value: &str) -> Result {
        let (first, second) = value
            .split_once(char::is_whitespace)
            .unwrap_or((value, "0"));
        let parse = |it: &str| {
            text::wide("port GUID", it.trim())
                .map(Guid)
                .map_err(invalid)
        };
        let guids = [parse(first)?, parse(second)?];
        self.describe(|settings| settings.guids.ports = guids)
    }

    fn show_description(&self, page: &mut Page) -> Result<usize> {
        show(
            page,
            self.settings
                .lock()
                .description
                .to_str()
                .unwrap_or_default(),
        )
    }

    fn set_description(&self, value: &str) -> Result {
        if value.len() > DESCRIPTION_BYTES {
            return Err(invalid(InvalidIdentity::Description(value.len())));
        }
        let description = CString::try_from_fmt(fmt!("{value}"))?;
        self.describe(|settings| settings.description = description)
    }

    fn show_power(&self, page: &mut Page) -> Result<usize> {
        show(page, u8::from(self.settings.lock().power.is_some()))
    }

    fn set_power(&self, value: &str) -> Result {
        let wanted = parse_switch("power", value)?;
        let mut settings = self.settings.lock();
        if !wanted {
            settings.power = None;
        } else if settings.power.is_none() {
            let name = (*self.name).try_into()?;
            let guid = self.fabric.lock().add(&Blueprint {
                name: self.name(),
                kind: settings.kind,
                ports: settings.ports,
                guids: settings.guids,
                description: settings.description.to_str().unwrap_or_default(),
            })?;
            settings.guids.node = guid;
            settings.power = Some(Power {
                fabric: self.fabric.clone(),
                name,
            });
        }
        Ok(())
    }
}
