//! The names that a table gives its columns of addresses and instructions.

use std::str::FromStr;

use super::fields;

/// The names of columns, in lower case without punctuation; the more specific first.
pub(super) const ADDRESS_NAMES: &str = "dataaddress dataaddr memoryaddress memaddress memaddr effectiveaddress \
    virtualaddress vaddr va ea address addresses addr daddr physicaladdress paddr";
pub(super) const INSTRUCTION_NAMES: &str = "pc ip rip eip programcounter instructionpointer instructionaddress \
    instructionaddr instraddress instraddr instaddr insaddr iaddr instruction insn instr inst ins site stream";

/// Which fields of a line hold the address and the instruction, counted from 0.
///
/// It is parsed from the names that a header would give them. Fields of other names, and those
/// after the last name, are ignored.
///
/// ```
/// let columns: forerun_model::trace::Columns = "cycle,address,_,pc".parse()?;
/// assert_eq!((columns.address, columns.instruction), (1, Some(3)));
/// # Ok::<(), String>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Columns {
    /// The data address.
    pub address: usize,
    /// What tells the streams apart, if there are several.
    pub instruction: Option<usize>,
}

impl FromStr for Columns {
    type Err = String;

    fn from_str(names: &str) -> Result<Self, String> {
        let names = self::names(names.as_bytes(), b',');
        let all = |known| positions(&names, known).collect::<Vec<_>>();
        match (&all(ADDRESS_NAMES)[..], &all(INSTRUCTION_NAMES)[..]) {
            (&[address], instruction @ ([] | [_])) => {
                Ok(Self { address, instruction: instruction.first().copied() })
            }
            _ => Err("name one field `address` and at most one `pc`, as in `_,address,pc`".into()),
        }
    }
}

/// A header's cells, in lower case, without punctuation or a unit in brackets.
pub(super) fn names(line: &[u8], delimiter: u8) -> Vec<Vec<u8>> {
    let name = |cell: &[u8]| {
        let before_unit = cell.iter().take_while(|byte| !b"([".contains(byte));
        before_unit.filter(|byte| byte.is_ascii_alphanumeric()).map(u8::to_ascii_lowercase).collect()
    };
    fields::cells(line, delimiter).map(name).collect()
}

/// The columns that have one of the `known` names, in the order of those.
pub(super) fn positions(names: &[Vec<u8>], known: &'static str) -> impl Iterator<Item = usize> {
    known.split_whitespace().flat_map(|known| (0..names.len()).filter(|&at| names[at] == known.as_bytes()))
}
