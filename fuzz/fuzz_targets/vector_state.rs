//! Saved vector state, in layouts that may make no sense.
#![no_main]

use lanedb_arch::state::VectorState;
use lanedb_arch::xsave::{Layout, saved_xcr0, standard_area};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // The offset of each of the first eight components comes first.
    let Some((offsets, area)) = input.split_first_chunk::<32>() else { return };
    let offset_of = |component: u32| {
        offsets.as_chunks().0.get(component as usize).copied().map(u32::from_le_bytes)
    };
    let xcr0 = saved_xcr0(area);
    let mut states = Vec::from_iter(VectorState::from_k1om_area(area));
    for layout in [Layout::from_size(area.len(), xcr0), Layout::from_offsets(xcr0, offset_of)] {
        let Ok(state) = layout.read(area) else { continue };
        layout.write(&state, &mut area.to_vec()).expect("what can be read can be written");
        states.push(state);
    }
    for state in states {
        let saved = standard_area(&state);
        let again = Layout::from_size(saved.len(), saved_xcr0(&saved)).read(&saved).unwrap();
        assert_eq!(again.vector_size, state.vector_size);
        assert_eq!((again.vectors, again.masks), (state.vectors, state.masks));
    }
});
