//! The ports of the sandbox's own loopback that refused a connection. Many programs report a refusal
//! without its port, so this watches for the kernel's answer: a TCP reset with no sequence number.

use std::io::Read;

use socket2::Socket;

/// Of an IPv4 header with no options. An IPv6 socket gets no header.
const IPV4_HEADER: u8 = 20;

#[derive(Default)]
pub(super) struct RefusedPorts {
    /// Each with the offset of the TCP header in what it receives.
    sockets: Vec<(Socket, u8)>,
}

impl RefusedPorts {
    /// Call it in the sandbox's network, before privileges are dropped. Where raw sockets or IPv6
    /// are not to be had, it sees less.
    #[cfg(target_os = "linux")]
    pub(super) fn watch() -> Self {
        use socket2::{Domain, Protocol, SockFilter, Type};

        // Instructions of classic BPF.
        const LOAD_WORD: u16 = 0x20;
        const LOAD_BYTE: u16 = 0x30;
        const JUMP_IF_EQUAL: u16 = 0x15;
        const RETURN: u16 = 0x06;
        // Of the TCP header.
        const SEQUENCE_AT: u32 = 4;
        const FLAGS_AT: u32 = 13;
        const RESET_AND_ACK: u32 = 0x14;

        let open = |(domain, offset): (Domain, u8)| {
            let socket = Socket::new(domain, Type::RAW.nonblocking(), Some(Protocol::TCP)).ok()?;
            let filter = [
                SockFilter::new(LOAD_BYTE, 0, 0, u32::from(offset) + FLAGS_AT),
                SockFilter::new(JUMP_IF_EQUAL, 0, 3, RESET_AND_ACK),
                SockFilter::new(LOAD_WORD, 0, 0, u32::from(offset) + SEQUENCE_AT),
                SockFilter::new(JUMP_IF_EQUAL, 0, 1, 0),
                SockFilter::new(RETURN, 0, 0, u32::MAX),
                SockFilter::new(RETURN, 0, 0, 0),
            ];
            socket.attach_filter(&filter).ok().map(|()| (socket, offset))
        };
        let families = [(Domain::IPV4, IPV4_HEADER), (Domain::IPV6, 0)];
        Self { sockets: families.into_iter().filter_map(open).collect() }
    }

    /// Those since the last call.
    pub(super) fn take(&self) -> Vec<u16> {
        let mut ports = Vec::new();
        let mut packet = [0; IPV4_HEADER as usize + 2];
        for (socket, offset) in &self.sockets {
            let mut socket = socket;
            let at = usize::from(*offset);
            while socket.read(&mut packet).is_ok() {
                ports.push(u16::from_be_bytes([packet[at], packet[at + 1]]));
            }
        }
        ports
    }
}
