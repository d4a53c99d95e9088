//! Inflating compressed sections.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use memmap2::{Advice, Mmap, MmapMut, UncheckedAdvice};
use object::{LittleEndian as LE, elf};

/// A stated size beyond this multiple of the compressed size is taken for damage.
const MAX_COMPRESSION_RATIO: usize = 4096;

/// Input of this size is given back to the kernel while it is being read.
const LARGE_INPUT: usize = 32 << 20;
const RELEASE_INTERVAL: Duration = Duration::from_millis(25);

/// A compressed section, without its header.
pub(crate) struct Compressed {
    pub kind: elf::CompressionType,
    pub size: usize,
    pub input: &'static [u8],
}

impl Compressed {
    /// A section with `SHF_COMPRESSED`.
    pub fn standard(stored: &'static [u8]) -> Option<Self> {
        let (header, input) =
            object::pod::from_bytes::<elf::CompressionHeader64<LE>>(stored).ok()?;
        Some(Self { kind: header.ch_type.get(LE), size: header.ch_size.get(LE) as usize, input })
    }

    /// A `.zdebug_` section.
    pub fn gnu(stored: &'static [u8]) -> Option<Self> {
        let (size, input) = stored.strip_prefix(b"ZLIB")?.split_first_chunk()?;
        Some(Self { kind: elf::ELFCOMPRESS_ZLIB, size: u64::from_be_bytes(*size) as usize, input })
    }

    /// The contents, unless they are damaged. `file` is the mapping that holds the input, whose
    /// pages are never needed again.
    pub fn inflate(&self, file: Option<&Mmap>) -> Option<&'static [u8]> {
        let Some(file) = file else { return self.decode() };
        let release = || {
            let offset = self.input.as_ptr().addr() - file.as_ptr().addr();
            // SAFETY: the mapping is shared and read-only, so the pages come back unchanged.
            let _ = unsafe {
                file.unchecked_advise_range(UncheckedAdvice::DontNeed, offset, self.input.len())
            };
        };
        let (working, done) = channel::<()>();
        let output = std::thread::scope(|scope| {
            if self.input.len() >= LARGE_INPUT {
                // Without this thread, only the peak of memory is higher.
                let _ = std::thread::Builder::new().spawn_scoped(scope, move || {
                    while done.recv_timeout(RELEASE_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                        release();
                    }
                });
            }
            let _working = working;
            self.decode()
        });
        release();
        output
    }

    fn decode(&self) -> Option<&'static [u8]> {
        let Self { kind, size, input } = *self;
        if size / MAX_COMPRESSION_RATIO > input.len() {
            return None;
        }
        // Untouched pages cost nothing, and unlike the allocator's, a refusal here is no abort.
        let mut output = MmapMut::map_anon(size).ok()?;
        // Only a hint: it saves most of the page faults.
        let _ = output.advise(Advice::HugePage);
        let written = match kind {
            elf::ELFCOMPRESS_ZLIB => {
                libdeflater::Decompressor::new().zlib_decompress(input, &mut output).ok()?
            }
            elf::ELFCOMPRESS_ZSTD => {
                zstd::bulk::decompress_to_buffer(input, &mut output[..]).ok()?
            }
            _ => return None,
        };
        (written == size).then(|| &**Box::leak(Box::new(output)))
    }
}
