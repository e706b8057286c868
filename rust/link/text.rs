// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The words of configfs and debugfs: names, numbers and `key=value` lists.

use core::{fmt, ops::RangeInclusive, str::FromStr};

/// A short string held by value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Short {
    bytes: [u8; Self::CAPACITY],
    len: u8,
}

impl Short {
    const CAPACITY: usize = 63;

    /// Keeps as many whole characters as fit.
    fn new(text: &str) -> Self {
        let mut prefixes = (0..=Self::CAPACITY).rev().filter_map(|len| text.get(..len));
        let text = prefixes.next().unwrap_or_default();
        let mut bytes = [0; Self::CAPACITY];
        softib_simd::copy(&mut bytes, text.as_bytes());
        let len = text.len() as u8;
        Self { bytes, len }
    }

    fn as_str(&self) -> &str {
        let bytes = self.bytes.get(..usize::from(self.len));
        core::str::from_utf8(bytes.unwrap_or_default()).unwrap_or_default()
    }
}

impl fmt::Debug for Short {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

/// A refusal of some text, which names the value and what is allowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TextError {
    what: &'static str,
    value: Short,
    allowed: Allowed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Allowed {
    Listed(&'static str),
    Physical(softib_phy::Error),
}

impl TextError {
    /// Refuses `value` as a `what`.
    pub fn new(what: &'static str, value: &str, allowed: &'static str) -> Self {
        Self {
            what,
            value: Short::new(value),
            allowed: Allowed::Listed(allowed),
        }
    }

    pub(crate) fn physical(what: &'static str, value: &str, error: softib_phy::Error) -> Self {
        Self {
            allowed: Allowed::Physical(error),
            ..Self::new(what, value, "")
        }
    }
}

impl fmt::Display for TextError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "invalid {} {:?}: ", self.what, self.value)?;
        match self.allowed {
            Allowed::Listed(allowed) => write!(f, "expected {allowed}"),
            Allowed::Physical(error) => error.fmt(f),
        }
    }
}

impl core::error::Error for TextError {}

/// A node's name and one of its ports, as in `softib0:1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PortName {
    node: Short,
    port: u8,
}

impl PortName {
    /// Checks both parts.
    pub fn new(node: &str, port: u8) -> Result<Self, TextError> {
        Self::check_node(node)?;
        if port == 0 {
            return Err(TextError::new("port number", "0", "1 to 255"));
        }
        let node = Short::new(node);
        Ok(Self { node, port })
    }

    /// Checks that `name` can name a node.
    pub fn check_node(name: &str) -> Result<(), TextError> {
        let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
        if (1..=Short::CAPACITY).contains(&name.len()) && name.bytes().all(plain) {
            return Ok(());
        }
        let allowed = "1 to 63 letters, digits, '_' and '-'";
        Err(TextError::new("node name", name, allowed))
    }

    /// The number of the PCI device that a name such as `pci0` stands for. No node has such a name.
    pub fn pci_device(name: &str) -> Option<usize> {
        let number = name.strip_prefix("pci")?;
        let is_plain = number.starts_with(|first| matches!(first, '1'..='9')) || number == "0";
        number.parse().ok().filter(|_| is_plain)
    }

    /// Splits a line such as `softib0:1 ber=1e-6` into its port and the rest.
    pub fn split(line: &str) -> Result<(Self, &str), TextError> {
        let line = line.trim();
        let (name, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        Ok((name.parse()?, rest.trim_start()))
    }

    /// The node's name.
    pub fn node(&self) -> &str {
        self.node.as_str()
    }

    /// The port's number, from 1.
    pub fn port(&self) -> u8 {
        self.port
    }
}

impl FromStr for PortName {
    type Err = TextError;

    fn from_str(text: &str) -> Result<Self, TextError> {
        let refusal = || TextError::new("port", text, "NODE:NUMBER, such as softib0:1");
        let (node, port) = text.trim().split_once(':').ok_or_else(refusal)?;
        Self::new(node, number("port number", port, 1..=255, "1 to 255")?)
    }
}

impl fmt::Display for PortName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.node(), self.port)
    }
}

/// Splits `text` into its `key=value` words.
pub fn pairs(text: &str) -> impl Iterator<Item = Result<(&str, &str), TextError>> {
    text.split_whitespace().map(|word| {
        let pair = word.split_once('=');
        pair.ok_or_else(|| TextError::new("word", word, "KEY=VALUE"))
    })
}

/// Reads a decimal number, or a hexadecimal one after `0x`, that lies in `range`.
pub fn number<T: TryFrom<u64>>(
    what: &'static str,
    text: &str,
    range: RangeInclusive<u64>,
    allowed: &'static str,
) -> Result<T, TextError> {
    let value = match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => text.parse(),
    };
    let value = value.ok().filter(|value| range.contains(value));
    let value = value.and_then(|value| value.try_into().ok());
    value.ok_or_else(|| TextError::new(what, text, allowed))
}

/// Reads any 64-bit number.
pub fn wide(what: &'static str, text: &str) -> Result<u64, TextError> {
    number(what, text, 0..=u64::MAX, "a number of up to 64 bits")
}

/// Finds the one of `choices` whose `name` is `text`, in any case.
pub(crate) fn choice<T: Copy>(
    what: &'static str,
    text: &str,
    choices: &[T],
    name: impl Fn(T) -> &'static str,
    allowed: &'static str,
) -> Result<T, TextError> {
    let found = (choices.iter().copied()).find(|&it| name(it).eq_ignore_ascii_case(text));
    found.ok_or_else(|| TextError::new(what, text, allowed))
}

/// Reads one of the physical layer's values.
pub(crate) fn physical<T: FromStr<Err = softib_phy::Error>>(
    what: &'static str,
    text: &str,
) -> Result<T, TextError> {
    (text.parse()).map_err(|error| TextError::physical(what, text, error))
}
