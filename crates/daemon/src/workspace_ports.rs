//! The block of ports that each workspace has to itself.

use std::net::{Ipv4Addr, TcpListener};

use inspan_core::UserError;
use inspan_core::workspace::PORTS_PER_TASK;

/// Ports are given from this many blocks, starting at `first_port`.
const PORT_BLOCKS: u32 = 1_000;

/// Returns the first port of a free block. Each task starts its search at a different block, so that
/// tasks which start together seldom collide.
pub(crate) fn free_ports(first: u16, task: u32, taken: &[u16]) -> Result<u16, UserError> {
    let size = u32::from(PORTS_PER_TASK);
    let blocks = PORT_BLOCKS.min(u32::from(u16::MAX - first) / size);
    let starts =
        (0..blocks).map(|nth| u32::from(first) + (task + blocks - 1 + nth) % blocks * size);
    let found = starts.filter_map(|start| u16::try_from(start).ok()).find(|start| {
        let is_free = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok();
        taken.iter().all(|other| other.abs_diff(*start) >= PORTS_PER_TASK)
            && (*start..start + PORTS_PER_TASK).all(is_free)
    });
    found.ok_or_else(|| {
        let remedy = match blocks {
            PORT_BLOCKS => "remove workspaces with `inspan clean`, or set another `first_port`",
            _ => "set a lower `first_port`",
        };
        let cause = format!("each workspace needs a block of ports, and all {blocks} are in use");
        UserError::failure(cause, remedy)
    })
}
