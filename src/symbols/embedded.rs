//! The card's part of an offload program, which Intel's compiler stores inside the host's.

use object::read::elf::FileHeader;
use object::{LittleEndian as LE, elf};

/// Where each k1om image starts within the file `bytes`, itself aside.
pub(crate) fn embedded_k1om_images(bytes: &[u8]) -> impl Iterator<Item = usize> {
    memchr::memmem::find_iter(bytes, b"\x7fELF\x02\x01\x01").filter(|&offset| {
        let header = elf::FileHeader64::<LE>::parse(&bytes[offset..]);
        offset > 0
            && header.is_ok_and(|header| {
                header.e_machine(LE) == elf::EM_K10M
                    && usize::from(header.e_ehsize(LE)) == size_of_val(header)
            })
    })
}
