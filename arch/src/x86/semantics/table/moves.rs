//! Loads, stores, broadcasts, shuffles and permutes.

use iced_x86::{Code, Mnemonic::*};

use super::{has_immediate, has_memory_form};
use crate::lane::LaneKind::{Hex, Signed};
use crate::lane::LaneType;
use crate::x86::semantics::{Layout, Masking, Operation, Routing::*, Semantics};

#[rustfmt::skip]
pub fn row(code: Code) -> Option<Semantics> {
    let moves = |routing| Semantics::new(code, Operation::Move(routing));
    let shuffles = |routing| moves(routing).reads_all();
    let broadcast = || moves(Broadcast).layout(Layout::Repeated);
    Some(match code.mnemonic() {
        Movaps | Movapd | Movdqa | Movntps | Movntpd | Movntdq | Movntdqa | Vmovaps | Vmovapd
        | Vmovdqa | Vmovdqa32 | Vmovdqa64 | Vmovntps | Vmovntpd | Vmovntdq | Vmovntdqa | Vmovnraps
        | Vmovnrapd | Vmovnrngoaps | Vmovnrngoapd => moves(Copy).untyped().aligned(),
        Movups | Movupd | Movdqu | Movntq | Vmovups | Vmovupd | Vmovdqu | Vmovdqu8
        | Vmovdqu16 | Vmovdqu32 | Vmovdqu64 => moves(Copy).untyped().aligned_to(1),
        Lddqu | Vlddqu => moves(Copy).untyped().aligned_to(1).element_size(4),
        Vmaskmovps | Vmaskmovpd | Vpmaskmovd | Vpmaskmovq => moves(MaskedCopy).masked_by(1),
        Movss | Movsd | Vmovss | Vmovsd | Vmovsh => moves(Scalar { merges: true }).scalar(),
        Movd | Movq | Vmovw | Vmovd | Vmovq => moves(Scalar { merges: false }),
        Movntss | Movntsd => moves(Scalar { merges: false }).untyped(),
        Movlps | Movlpd | Vmovlps | Vmovlpd => moves(LowHalf),
        Movhps | Movhpd | Vmovhps | Vmovhpd => moves(HighHalf),
        Movlhps | Vmovlhps => moves(HighHalf).lanes(LaneType::F32),
        Movhlps | Vmovhlps => moves(HighToLow).lanes(LaneType::F32),

        Vgatherdps | Vgatherdpd | Vgatherqps | Vgatherqpd | Vpgatherdd | Vpgatherdq | Vpgatherqd
        | Vpgatherqq => Semantics::new(code, Operation::Gather).masked_by(2),
        Vscatterdps | Vscatterdpd | Vscatterqps | Vscatterqpd | Vpscatterdd | Vpscatterdq
        | Vpscatterqd | Vpscatterqq => Semantics::new(code, Operation::Scatter),
        Vcompressps | Vcompresspd | Vpcompressb | Vpcompressw | Vpcompressd | Vpcompressq
            => moves(Compress).layout(Layout::Packed),
        Vexpandps | Vexpandpd | Vpexpandb | Vpexpandw | Vpexpandd | Vpexpandq
            => moves(Expand).layout(Layout::Packed),

        // Compilers broadcast the bits of floats from general registers too.
        Vpbroadcastb | Vpbroadcastw | Vpbroadcastd | Vpbroadcastq if !has_memory_form(code)
            => broadcast().kind(Hex),
        Vpbroadcastb | Vpbroadcastw | Vpbroadcastd | Vpbroadcastq | Vbroadcastss | Vbroadcastsd
            => broadcast(),
        // Whole blocks have no lanes of their own, and count as 32-bit ones.
        Vbroadcastf128 | Vbroadcasti128 => broadcast().untyped().element_size(4),
        Vbroadcastf32x2 | Vbroadcastf32x4 | Vbroadcastf32x8 | Vbroadcastf64x2
        | Vbroadcastf64x4 | Vbroadcasti32x2 | Vbroadcasti32x4 | Vbroadcasti32x8
        | Vbroadcasti64x2 | Vbroadcasti64x4 => broadcast().untyped(),
        Movsldup | Movddup | Vmovsldup | Vmovddup => shuffles(DuplicateEven),
        Movshdup | Vmovshdup => shuffles(DuplicateOdd),

        Pextrb | Pextrw | Pextrd | Pextrq | Extractps | Vpextrb | Vpextrw | Vpextrd | Vpextrq
        | Vextractps => moves(ExtractLane),
        Pinsrb | Pinsrw | Pinsrd | Pinsrq | Vpinsrb | Vpinsrw | Vpinsrd | Vpinsrq
            => moves(InsertLane),
        Insertps | Vinsertps => shuffles(InsertAndZero),
        Vextractf128 | Vextracti128 => moves(ExtractPart).untyped().element_size(4),
        Vextractf32x4 | Vextractf32x8 | Vextractf64x2 | Vextractf64x4 | Vextracti32x4
        | Vextracti32x8 | Vextracti64x2 | Vextracti64x4
            => moves(ExtractPart).untyped().masking(Masking::OnlySelects),
        Vinsertf128 | Vinserti128 => shuffles(InsertPart).untyped().element_size(4),
        Vinsertf32x4 | Vinsertf32x8 | Vinsertf64x2 | Vinsertf64x4 | Vinserti32x4 | Vinserti32x8
        | Vinserti64x2 | Vinserti64x4 => shuffles(InsertPart).untyped(),

        Pshufd | Vpshufd | Vpermilps | Vpermilpd if has_immediate(code) => shuffles(Shuffle),
        Pshuflw | Vpshuflw => shuffles(ShuffleLowWords),
        Pshufhw | Vpshufhw => shuffles(ShuffleHighWords),
        Shufps | Shufpd | Vshufps | Vshufpd => shuffles(ShuffleTwo),
        Vpermq | Vpermpd if has_immediate(code) => shuffles(ShuffleQuadwords),
        Vshuff32x4 | Vshuff64x2 | Vshufi32x4 | Vshufi64x2 => shuffles(ShuffleBlocks).untyped(),
        Vperm2f128 | Vperm2i128 => shuffles(SelectBlocks).untyped().element_size(4),
        Unpcklps | Unpcklpd | Punpcklbw | Punpcklwd | Punpckldq | Punpcklqdq | Vunpcklps | Vunpcklpd
        | Vpunpcklbw | Vpunpcklwd | Vpunpckldq | Vpunpcklqdq => shuffles(InterleaveLow),
        Unpckhps | Unpckhpd | Punpckhbw | Punpckhwd | Punpckhdq | Punpckhqdq | Vunpckhps | Vunpckhpd
        | Vpunpckhbw | Vpunpckhwd | Vpunpckhdq | Vpunpckhqdq => shuffles(InterleaveHigh),
        Pslldq | Vpslldq => moves(ShiftBytesLeft).lanes(LaneType::I32),
        Psrldq | Vpsrldq => moves(ShiftBytesRight).lanes(LaneType::I32),
        Palignr | Vpalignr => shuffles(AlignBytes),
        Valignd | Valignq => shuffles(AlignLanes),

        Blendps | Blendpd | Pblendw | Vblendps | Vblendpd | Vpblendw | Vpblendd
            => moves(BlendByImmediate),
        Blendvps | Blendvpd | Pblendvb | Vblendvps | Vblendvpd | Vpblendvb => moves(BlendBySign),
        Vblendmps | Vblendmpd | Vpblendmb | Vpblendmw | Vpblendmd | Vpblendmq => moves(BlendByMask),

        Pshufb | Vpshufb => shuffles(PermuteBytesInBlock),
        Vpermilps | Vpermilpd => shuffles(PermuteInBlock).input_kind(2, Signed),
        Vpermb | Vpermw | Vpermd | Vpermq => shuffles(Permute),
        Vpermps | Vpermpd => shuffles(Permute).input_kind(1, Signed),
        Vpermi2b | Vpermi2w | Vpermi2d | Vpermi2q | Vpermi2ps | Vpermi2pd
            => shuffles(PermuteTwo { indices: 0 }).input_kind(0, Signed),
        Vpermt2b | Vpermt2w | Vpermt2d | Vpermt2q | Vpermt2ps | Vpermt2pd
            => shuffles(PermuteTwo { indices: 1 }).input_kind(1, Signed),
        _ => return None,
    })
}
