//! Files to list: Catalyst's containers, code objects, archives and other ELF files.
#![no_main]

use std::ops::ControlFlow;

use lanedb::listing::Listing;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Ok(listing) = Listing::open(lanedb_fuzz::file_of(input).path()) {
        let _ = listing.walk(&|(): &mut (), _| {}, |()| ControlFlow::<()>::Continue(()));
    }
});
