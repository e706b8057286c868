// SPDX-License-Identifier: GPL-2.0

//! Building the fabric through configfs: a folder for each node, and attributes for the cables.
//!
//! configfs has no links between folders here, so a cable is a line that names its ports.

mod node;

use crate::fabric::{invalid, text, Fabric};
use core::fmt::{Display, Write};
use kernel::{
    configfs::{self, configfs_attrs, Group, Subsystem},
    page::PAGE_SIZE,
    prelude::*,
    str::{kstrtobool_bytes, Formatter},
    sync::Arc,
};
use node::NodeFolder;
use softib_link::PortName;

type Page = [u8; PAGE_SIZE];

/// Implements the attributes of `$data` by its methods, for each id that `configfs_attrs!` lists.
macro_rules! attributes {
    ($data:ty { $($id:literal: $show:path, $store:path;)* }) => {$(
        #[vtable]
        impl configfs::AttributeOperations<$id> for $data {
            type Data = $data;

            fn show(data: &$data, page: &mut Page) -> Result<usize> {
                $show(data, page)
            }

            fn store(data: &$data, page: &[u8]) -> Result {
                $store(data, text(page)?)
            }
        }
    )*};
}
use attributes;

fn show(page: &mut Page, value: impl Display) -> Result<usize> {
    let mut out = Formatter::new(page);
    writeln!(out, "{value}")?;
    Ok(out.bytes_written())
}

fn parse_switch(name: &str, value: &str) -> Result<bool> {
    kstrtobool_bytes(value.as_bytes())
        .map_err(|_| invalid(format_args!("{name} is {value:?}, but must be 0 or 1")))
}

pub(crate) struct Root {
    fabric: Arc<Fabric>,
}

pub(crate) fn register(fabric: Arc<Fabric>) -> impl PinInit<Subsystem<Root>, Error> {
    let item_type = configfs_attrs! {
        container: Subsystem<Root>,
        data: Root,
        child: NodeFolder,
        attributes: [pair: 0, connect: 1, disconnect: 2, cable: 3, fault: 4, reset: 5, vector: 6,],
    };
    Subsystem::new(c"softib", item_type, Ok(Root { fabric }))
}

attributes!(Root {
    0: Root::show_pair, Root::set_pair;
    1: Root::show_nothing, Root::connect;
    2: Root::show_nothing, Root::disconnect;
    3: Root::show_nothing, Root::change_cable;
    4: Root::show_nothing, Root::set_fault;
    5: Root::show_nothing, Root::reset;
    6: Root::show_vector, Root::set_vector;
});

impl Root {
    fn show_nothing(&self, _: &mut Page) -> Result<usize> {
        Ok(0)
    }

    fn show_pair(&self, page: &mut Page) -> Result<usize> {
        show(page, u8::from(self.fabric.lock().has_pair()))
    }

    fn set_pair(&self, value: &str) -> Result {
        self.fabric.lock().set_pair(parse_switch("pair", value)?)
    }

    fn show_vector(&self, page: &mut Page) -> Result<usize> {
        show(page, self.fabric.lock().vector_level().name())
    }

    fn set_vector(&self, level: &str) -> Result {
        self.fabric.lock().set_vector_level(level)
    }

    fn connect(&self, line: &str) -> Result {
        let (a, rest) = PortName::split(line).map_err(invalid)?;
        let (b, words) = PortName::split(rest).map_err(invalid)?;
        self.fabric.lock().connect(&a, &b, words)
    }

    fn disconnect(&self, port: &str) -> Result {
        self.fabric
            .lock()
            .disconnect(&port.parse().map_err(invalid)?)
    }

    fn change_cable(&self, line: &str) -> Result {
        let (port, words) = PortName::split(line).map_err(invalid)?;
        self.fabric.lock().change_cable(&port, words)
    }

    fn reset(&self, port: &str) -> Result {
        self.fabric.lock().reset(&port.parse().map_err(invalid)?)
    }

    fn set_fault(&self, line: &str) -> Result {
        let (port, words) = PortName::split(line).map_err(invalid)?;
        let rule = (words.trim() != "clear")
            .then(|| words.parse())
            .transpose()
            .map_err(invalid)?;
        self.fabric.lock().set_fault(&port, rule)
    }
}

#[vtable]
impl configfs::GroupOperations for Root {
    type Child = NodeFolder;

    fn make_group(&self, name: &CStr) -> Result<impl PinInit<Group<NodeFolder>, Error>> {
        NodeFolder::group(self.fabric.clone(), name)
    }
}
