//! Parsing what the macOS kernel returns about processes. It makes no calls, so Linux tests it too.

use std::io;

use super::Process;

/// The size of a `kinfo_proc` on both 64-bit processors, and where its fields are. `libc` lacks it.
const RECORD_BYTES: usize = 648;
const START_SECONDS: usize = 0;
const STATE: usize = 36;
const PID: usize = 40;
const PARENT: usize = 560;
const ZOMBIE: u8 = 5;

/// The live processes in the answer to `KERN_PROC`, which does not have their sessions.
pub(super) fn processes(table: &[u8], session: fn(u32) -> u32) -> io::Result<Vec<Process>> {
    let (records, []) = table.as_chunks::<RECORD_BYTES>() else {
        return Err(io::Error::other("the kernel's process records have an unknown size"));
    };
    let process = |record: &[u8; RECORD_BYTES]| {
        let pid = u32::from_le_bytes(field(record, PID));
        Process {
            pid,
            parent: u32::from_le_bytes(field(record, PARENT)),
            session: session(pid),
            started: u64::from_le_bytes(field(record, START_SECONDS)),
        }
    };
    Ok(records.iter().filter(|record| record[STATE] != ZOMBIE).map(process).collect())
}

fn field<const N: usize>(record: &[u8; RECORD_BYTES], start: usize) -> [u8; N] {
    std::array::from_fn(|index| record[start + index])
}

/// The answer to `KERN_PROCARGS2` has the number of arguments, the program's path, padding, the
/// arguments and then the variables.
pub(super) fn variable(answer: &[u8], name: &str) -> Option<String> {
    let (count, strings) = answer.split_first_chunk()?;
    let strings = strings.split(|byte| *byte == 0).skip(1).skip_while(|word| word.is_empty());
    let mut pairs = strings.skip(u32::from_le_bytes(*count).try_into().ok()?);
    let value = pairs.find_map(|pair| pair.strip_prefix(name.as_bytes())?.strip_prefix(b"="))?;
    Some(String::from_utf8_lossy(value).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(pid: u32, state: u8) -> Vec<u8> {
        let extern_proc = [
            &86_405_u64.to_le_bytes()[..],
            &[9; 28],
            &[state, 9, 9, 9],
            &pid.to_le_bytes(),
            &[9; 252],
        ];
        let eproc = [&[9; 264][..], &1_u32.to_le_bytes(), &[9; 84]];
        [extern_proc.concat(), eproc.concat()].concat()
    }

    #[test]
    fn a_record_gives_a_process_unless_it_is_a_zombie_and_a_torn_one_proves_nothing() {
        let table = [record(411, 5), record(412, 2)].concat();
        let live = Process { pid: 412, parent: 1, session: 413, started: 86_405 };
        assert_eq!(processes(&table, |pid| pid + 1).unwrap(), [live]);
        assert_eq!(processes(&[], |pid| pid).unwrap(), []);
        assert!(processes(&table[1..], |pid| pid).is_err());
    }

    #[test]
    fn a_variable_keeps_its_spaces_and_an_argument_does_not_pass_for_one() {
        let answer = b"\x03\0\0\0/bin/env\0\0\0\0env\0\0MARK=argument\0MARKS=no\0MARK=/a b\0";
        assert_eq!(variable(answer, "MARK").as_deref(), Some("/a b"));
        assert_eq!(variable(answer, "OTHER"), None);
    }
}
