//! What ELF files say about code: symbols, functions, inlined calls and source lines.
//!
//! Nothing is read before it is asked for. Damaged debug information reads as absent.
//!
//! An [`Image`] owns its bytes and its caches, and nothing in it points back up. [`Die`] and
//! [`Symbol`] borrow from it; [`Module`], [`Function`] and [`OwnedDie`] keep it alive.

mod binary;
mod dwarf;
mod folded;
mod function;
mod image;
mod locate;
mod lookup;
mod module;
mod source;

pub(crate) use binary::call_frames::UnwindRow;
pub(crate) use binary::elf::machine_name;
pub(crate) use binary::embedded::{embedded_images, embedded_k1om_images};
pub(crate) use binary::inflate::Compressed;
pub use binary::symbol_table::{Symbol, SymbolKind};
pub use dwarf::die::Die;
pub use dwarf::macros::Macros;
pub use dwarf::owned_die::OwnedDie;
pub use folded::{Asked, Twin};
pub use function::Function;
pub use image::{Image, Images};
pub use locate::debuginfod::Debuginfod;
pub(crate) use locate::debuginfod::hex;
pub use locate::file_search::{FileSearch, SearchPaths};
pub use lookup::globals::NameKind;
pub(crate) use lookup::names::{Query, demangle};
pub use module::{CodeSite, Module, Modules};
pub use source::{Language, LineRow, SourceLine};

/// How gimli reads the bytes of an image.
pub type Reader<'a> = gimli::EndianSlice<'a, gimli::LittleEndian>;

fn reader(bytes: &[u8]) -> Reader<'_> {
    Reader::new(bytes, gimli::LittleEndian)
}

pub(crate) fn path_from_bytes(bytes: &[u8]) -> &std::path::Path {
    <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).as_ref()
}
