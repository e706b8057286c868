// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The grammar of one line of a topology file.

use std::sync::LazyLock;

use anyhow::{bail, Context, Result};
use regex_lite::Regex;
use softib_link::text;
use softib_mgmt::Kind;
use softib_wire::Guid;

const MAX_LINE_BYTES: usize = 4096;
/// Slowest first.
const SPEEDS: [&str; 5] = ["sdr", "ddr", "qdr", "fdr", "edr"];
const WIDTHS: [u8; 4] = [1, 4, 8, 12];

macro_rules! pattern {
    ($name:ident, $($part:expr),+) => {
        static $name: LazyLock<Regex> = LazyLock::new(|| {
            // Text from a web page has no-break spaces.
            let pattern = concat!("(?i)", $($part),+).replace(r"\s", r"[\s\xa0]");
            Regex::new(&pattern).expect("the pattern is valid")
        });
    };
}

/// What may follow a port's number: its number on the chassis, and its GUID.
macro_rules! port_suffix {
    () => {
        r"(?:\s*(?:\[ext\s+\d+\]|\((?:0x)?([0-9a-f]+)\)))*"
    };
}

pattern!(
    HEADER,
    r#"^(switch|ca|hca|rt)\s+(\d+)\s*"([^"]+)"\s*(?:#(.*))?$"#
);
pattern!(
    PORT,
    r"^\[\s*(\d+)\s*\]",
    port_suffix!(),
    r#"(?:\s*"([^"]+)"(?:\s*\[\s*(\d+)\s*\])?"#,
    port_suffix!(),
    r#")?([^#"]*)(?:#(.*))?$"#
);
pattern!(
    VARIABLE,
    r"^([a-z]+)\s*=\s*(\w+)\s*(?:\((?:0x)?(\w+)\))?\s*(?:#.*)?$"
);
pattern!(GROUPING, r"^(chassis\s+\d|non-chassis\s+nodes|hostname:)");
// libibmad's warnings, and libibnetdisc's errors, which start with a place in its source.
pattern!(DIAGNOSTIC, r"^(ib(warn|debug):\s+\[\d+\]|\S+\.c:\d+;)");
pattern!(RATE, r"^(1|2|4|8|12)x([a-z?]\S*)?$");
pattern!(GUID_ID, r"^[sh]-([0-9a-f]{16})$");

pub(super) enum Line<'a> {
    Ignored,
    /// What `ibnetdiscover` wrote to standard error, and went on.
    Diagnostic,
    /// The GUID of the next node, and that of its port 0.
    Guid(Guid, Option<Guid>),
    /// The GUID of the next node's system image.
    SystemGuid(Guid),
    /// The rates of later cables that name none.
    Defaults(Rates),
    Header(Header<'a>),
    Port(PortLine<'a>),
}

pub(super) struct Header<'a> {
    pub(super) kind: Kind,
    pub(super) ports: u8,
    pub(super) id: &'a str,
    pub(super) description: Option<&'a str>,
}

#[derive(Default)]
pub(super) struct PortLine<'a> {
    pub(super) port: u8,
    pub(super) peer: Option<(&'a str, u8)>,
    /// Those of the port and of its peer.
    pub(super) guids: [Option<Guid>; 2],
    pub(super) rates: Rates,
    /// softib's own cable settings.
    pub(super) settings: Vec<(&'a str, &'a str)>,
    pub(super) notes: Vec<String>,
}

/// A speed and a width, as indices into [`SPEEDS`] and [`WIDTHS`].
#[derive(Clone, Copy, Default)]
pub(super) struct Rates {
    speed: Option<usize>,
    width: Option<usize>,
}

impl Rates {
    pub(super) fn or(self, other: Self) -> Self {
        Self {
            speed: self.speed.or(other.speed),
            width: self.width.or(other.width),
        }
    }

    /// What two ends would agree on.
    pub(super) fn slower(self, other: Self) -> Self {
        Self {
            speed: self.speed.into_iter().chain(other.speed).min(),
            width: self.width.into_iter().chain(other.width).min(),
        }
    }

    pub(super) fn words(self) -> String {
        let speed = self.speed.map(|it| format!(" speed={}", SPEEDS[it]));
        let width = self.width.map(|it| format!(" width={}", WIDTHS[it]));
        speed.into_iter().chain(width).collect()
    }

    /// Reads one of ibsim's masks of enabled rates, and takes the best that it enables.
    fn from_mask(key: &str, value: &str) -> Result<Option<Self>> {
        let best = |what, most, allowed| {
            text::number(what, value, 1..=most, allowed).map(|mask: u8| mask.ilog2() as usize)
        };
        let (speed, width) = match key {
            "w" | "width" => (None, Some(best("width mask", 15, "1 to 15")?)),
            "s" | "speed" => (Some(best("speed mask", 7, "1 to 7")?), None),
            _ => return Ok(None),
        };
        Ok(Some(Self { speed, width }))
    }
}

impl<'a> Line<'a> {
    pub(super) fn parse(line: &'a str) -> Result<Self> {
        // Files that were joined together have byte-order marks inside.
        let line = line.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        if line.is_empty() || line.starts_with('#') {
            return Ok(Self::Ignored);
        }
        if line.len() > MAX_LINE_BYTES {
            bail!("the line is over {MAX_LINE_BYTES} bytes");
        }
        if let Some(parts) = PORT.captures(line) {
            return PortLine::parse(|i| parts.get(i).map(|it| it.as_str())).map(Self::Port);
        }
        if let Some(parts) = HEADER.captures(line) {
            return Header::parse(|i| parts.get(i).map_or("", |it| it.as_str())).map(Self::Header);
        }
        if let Some(parts) = VARIABLE.captures(line) {
            let bracketed = parts.get(3).map(|it| it.as_str());
            return Self::variable(&parts[1].to_ascii_lowercase(), &parts[2], bracketed);
        }
        if GROUPING.is_match(line) {
            return Ok(Self::Ignored);
        }
        if DIAGNOSTIC.is_match(line) {
            return Ok(Self::Diagnostic);
        }
        let start: String = line.chars().take(60).collect();
        bail!(
            "cannot read {start:?}: expected a node such as Switch 8 \"leaf\", \
             a port such as [1] \"leaf\"[2], a GUID such as caguid=0x10, or a # comment"
        )
    }

    fn variable(key: &str, value: &str, bracketed: Option<&str>) -> Result<Self> {
        let guid = || text::wide("GUID", value).map(Guid);
        match key {
            "vendid" | "devid" | "rtguid" => Ok(Self::Ignored),
            "sysimgguid" => Ok(Self::SystemGuid(guid()?)),
            "switchguid" | "switchguids" | "caguid" | "hcaguids" => {
                Ok(Self::Guid(guid()?, port_guid(bracketed)?))
            }
            _ => Rates::from_mask(key, value)?
                .map(Self::Defaults)
                .with_context(|| {
                    format!(
                        "invalid key {key:?}: expected switchguid, caguid, sysimgguid, vendid, \
                     devid, width or speed"
                    )
                }),
        }
    }
}

/// Reads the hexadecimal digits that stand in brackets.
fn port_guid(digits: Option<&str>) -> Result<Option<Guid>> {
    let guid = digits.map(|it| text::wide("port GUID", &format!("0x{it}")).map(Guid));
    Ok(guid.transpose()?.filter(|&it| it != Guid(0)))
}

impl<'a> Header<'a> {
    fn parse(part: impl Fn(usize) -> &'a str) -> Result<Self> {
        let kind = match part(1).to_ascii_lowercase().as_str() {
            "switch" => Kind::Switch,
            "rt" => bail!(
                "{:?} is a router: softib has switches and HCAs only",
                part(3)
            ),
            _ => Kind::Hca,
        };
        // A description may itself hold quotes.
        let quoted = part(4).trim_start().strip_prefix('"');
        Ok(Self {
            kind,
            ports: text::number("port count", part(2), 1..=255, "1 to 255")?,
            id: part(3),
            description: quoted.and_then(|it| Some(it.rsplit_once('"')?.0)),
        })
    }

    /// `ibnetdiscover` names a node by its kind and GUID.
    pub(super) fn guid_in_id(&self) -> Option<Guid> {
        u64::from_str_radix(&GUID_ID.captures(self.id)?[1], 16)
            .ok()
            .map(Guid)
    }
}

impl<'a> PortLine<'a> {
    fn parse(part: impl Fn(usize) -> Option<&'a str>) -> Result<Self> {
        // ibsim takes a peer with no number to mean its port 1.
        let port = |i| text::number("port number", part(i).unwrap_or("1"), 1..=255, "1 to 255");
        let mut line = Self {
            port: port(1)?,
            peer: part(3).zip(Some(port(4)?)),
            guids: [port_guid(part(2))?, port_guid(part(5))?],
            ..Self::default()
        };
        // The rate follows the peer's description, which may look like anything.
        let comment = part(7).unwrap_or("").rsplit('"').next().unwrap_or("");
        // A width alone, as in "2x faster", is more likely someone's remark.
        let is_rate = |word: &&str| RATE.captures(word).is_some_and(|it| it.get(2).is_some());
        if let Some(word) = comment.split_whitespace().find(is_rate) {
            if line.read_rate(word).is_none() {
                (line.notes).push(format!("{word:?} is no known rate, and is ignored"));
            }
        }
        for word in part(6).unwrap_or("").split_whitespace() {
            match word.split_once('=') {
                Some((key @ ("w" | "s"), value)) => {
                    line.rates = Rates::from_mask(key, value)?
                        .unwrap_or_default()
                        .or(line.rates);
                }
                Some(setting) => line.settings.push(setting),
                None => line.read_rate(word).with_context(|| {
                    format!(
                        "cannot read {word:?}: expected a rate from 1xSDR to 12xEDR, or KEY=VALUE"
                    )
                })?,
            }
        }
        Ok(line)
    }

    /// Takes `word` if it is a rate such as `4xFDR`, or the nearest that softib has.
    fn read_rate(&mut self, word: &str) -> Option<()> {
        let parts = RATE.captures(word)?;
        let lanes: u8 = parts[1].parse().ok()?;
        let named = parts.get(2).map(|it| it.as_str().to_ascii_lowercase());
        let nearest = match named.as_deref() {
            None => None,
            Some("fdr10") => Some("qdr"),
            Some("hdr" | "ndr" | "xdr" | "gdr") => Some("edr"),
            Some(name) if SPEEDS.contains(&name) => Some(name),
            Some(name) if name.contains('?') => Some("fdr"),
            Some(_) => return None,
        };
        let width = (0..WIDTHS.len()).min_by_key(|&i| WIDTHS[i].abs_diff(lanes));
        let speed = SPEEDS.iter().position(|&it| Some(it) == nearest);
        self.rates = Rates { speed, width };
        let nearest_lanes = width.map_or(lanes, |it| WIDTHS[it]);
        if nearest != named.as_deref() || nearest_lanes != lanes {
            let speed = nearest.unwrap_or("").to_ascii_uppercase();
            (self.notes).push(format!(
                "softib has no {word}, and uses {nearest_lanes}x{speed}"
            ));
        }
        Some(())
    }
}
