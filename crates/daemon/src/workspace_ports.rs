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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_on_workspaces_is_named_with_a_remedy_that_frees_one() {
        let taken = Vec::from_iter((0..1_000).map(|block| 20_000 + block * PORTS_PER_TASK));
        let error = free_ports(20_000, 1, &taken).unwrap_err();
        assert!(error.message.contains("workspace") && error.message.contains("1000"), "{error}");
        assert!(error.remedy.contains("inspan clean"), "{}", error.remedy);
    }
}
