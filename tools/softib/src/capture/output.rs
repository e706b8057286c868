// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The module's records as a pcap file of ERF records, or as a lane's raw bits.

use std::{
    io::{self, BufReader, Read, Write},
    time::Duration,
};

use byteorder_slice::LittleEndian;
use pcap_file::{
    pcap::{PcapHeader, PcapPacket},
    DataLink, Endianness, PcapError, TsResolution,
};
use softib_link::capture::{Direction, Header, Kind, Tap};

use super::BUFFER_BYTES;

const ERF_HEADER_BYTES: usize = 16;
const ERF_INFINIBAND: u8 = 21;
const ERF_VARYING_LENGTH: u8 = 4;
const SNAP_BYTES: u32 = 65535;

type Record = (Header, Vec<u8>);

fn read_record(stream: &mut impl Read) -> io::Result<Record> {
    let mut header = [0; Header::BYTES];
    stream.read_exact(&mut header)?;
    let header = Header::parse(&header).ok_or(io::ErrorKind::InvalidData)?;
    let mut bytes = vec![0; header.len as usize];
    stream.read_exact(&mut bytes)?;
    Ok((header, bytes))
}

pub(super) struct Output<W> {
    file: W,
    /// The wall-clock time at which the monotonic clock was zero.
    boot: Duration,
    /// The port's total of lost records, as of the last one that was not.
    pub(super) lost: u64,
    pub(super) records: u64,
}

impl<W: Write> Output<W> {
    pub(super) fn new(mut file: W, tap: Tap, boot: Duration, lost: u64) -> io::Result<Self> {
        if tap == Tap::Packets {
            let header = PcapHeader {
                snaplen: SNAP_BYTES,
                datalink: DataLink::ERF,
                ts_resolution: TsResolution::NanoSecond,
                endianness: Endianness::Little,
                ..PcapHeader::default()
            };
            header.write_to(&mut file).map_err(io_error)?;
        }
        file.flush()?;
        Ok(Self {
            file,
            boot,
            lost,
            records: 0,
        })
    }

    /// Writes the records of `stream` until it ends.
    pub(super) fn copy(&mut self, stream: impl Read) -> io::Result<()> {
        let mut stream = BufReader::with_capacity(BUFFER_BYTES, stream);
        loop {
            // The next read may wait for traffic, and a live reader should not wait with it.
            if stream.buffer().is_empty() {
                self.file.flush()?;
            }
            match read_record(&mut stream) {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => break,
                record => self.write(&record?)?,
            }
        }
        self.file.flush()
    }

    fn write(&mut self, (header, bytes): &Record) -> io::Result<()> {
        let lost = header
            .lost
            .saturating_sub(std::mem::replace(&mut self.lost, header.lost));
        self.records += 1;
        if header.kind == Kind::LaneBits {
            return self.file.write_all(bytes);
        }
        let time = self.boot + Duration::from_nanos(header.time);
        let fixed_point = ((time.as_nanos() << 32) / 1_000_000_000) as u64;
        let interface = u8::from(header.direction == Direction::Received);
        let len = ERF_HEADER_BYTES + bytes.len();
        let mut erf = Vec::with_capacity(len);
        erf.extend(fixed_point.to_le_bytes());
        erf.extend([ERF_INFINIBAND, ERF_VARYING_LENGTH | interface]);
        for field in [len as u64, lost, bytes.len() as u64] {
            erf.extend(u16::try_from(field).unwrap_or(u16::MAX).to_be_bytes());
        }
        erf.extend(bytes);
        let packet = PcapPacket::new(time, len as u32, &erf);
        let written = packet.write_to::<_, LittleEndian>(
            &mut self.file,
            TsResolution::NanoSecond,
            SNAP_BYTES,
        );
        written.map(drop).map_err(io_error)
    }
}

fn io_error(error: PcapError) -> io::Error {
    match error {
        PcapError::IoError(error) => error,
        other => io::Error::other(other),
    }
}

#[cfg(test)]
mod tests {
    use pcap_file::pcap::PcapReader;

    use super::*;

    fn convert(tap: Tap, records: &[(Kind, Direction, u64, &[u8])]) -> Vec<u8> {
        let mut stream = Vec::new();
        for &(kind, direction, lost, bytes) in records {
            let (time, len) = (1_500_000_000, bytes.len() as u32);
            stream.extend(
                Header {
                    time,
                    lost,
                    len,
                    kind,
                    direction,
                }
                .to_bytes(),
            );
            stream.extend(bytes);
        }
        let mut output = Output::new(Vec::new(), tap, Duration::from_secs(6), 10).unwrap();
        output.copy(&stream[..]).unwrap();
        output.file
    }

    #[test]
    fn packets_become_erf_records() {
        let records = [
            (Kind::Packet, Direction::Sent, 10, &[9; 26][..]),
            (Kind::Packet, Direction::Received, 13, &[1, 2, 3, 4, 5, 6]),
        ];
        let file = convert(Tap::Packets, &records);
        let mut reader = PcapReader::new(&file[..]).unwrap();
        assert_eq!(u32::from(reader.header().datalink), 197);
        let first = reader.next_packet().unwrap().unwrap();
        assert_eq!(first.timestamp, Duration::from_millis(7500));
        assert_eq!(
            first.data[..16],
            [0, 0, 0, 0x80, 7, 0, 0, 0, 21, 4, 0, 42, 0, 0, 0, 26]
        );
        let second = reader.next_packet().unwrap().unwrap();
        assert_eq!(
            second.data[8..],
            [21, 5, 0, 22, 0, 3, 0, 6, 1, 2, 3, 4, 5, 6]
        );
    }

    #[test]
    fn lane_bits_have_no_header() {
        let burst = |bytes| (Kind::LaneBits, Direction::Sent, 10, bytes);
        assert_eq!(
            convert(Tap::Lane(0), &[burst(&[1, 2][..]), burst(&[3])]),
            [1, 2, 3]
        );
    }
}
