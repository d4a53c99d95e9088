//! The opcodes of GCN 1.0 and 1.1.
//!
//! A row holds an opcode, the names of it and of those that follow, and their operands.
//! `a{b,c}` stands for `ab ac`. A name with `+` exists only in GCN 1.1, one with `!` only in 1.0.
//!
//! In the operands, `*` is the type that ends the name and `<` the type before that one. The types
//! are `i` and `l` (32 and 64 bits), `q` (128 bits), and the floats `h`, `f` and `d`. A digit is a
//! number of registers, and `-` a field that is not used. Other letters are explained at each table.

use std::sync::OnceLock;

use super::Generation;

type Row = (usize, &'static str, &'static str);

pub(super) struct Opcode {
    pub name: String,
    pub operands: Vec<u8>,
    only: Option<Generation>,
}

pub(super) struct Table {
    prefix: &'static str,
    rows: &'static [Row],
    by_number: OnceLock<Vec<Option<Opcode>>>,
}

impl Table {
    const fn new(prefix: &'static str, rows: &'static [Row]) -> Self {
        Self { prefix, rows, by_number: OnceLock::new() }
    }

    pub fn get(&self, number: u32, generation: Generation) -> Option<&Opcode> {
        let opcode = self.by_number.get_or_init(|| self.build()).get(number as usize)?.as_ref()?;
        opcode.only.is_none_or(|only| only == generation).then_some(opcode)
    }

    fn build(&self) -> Vec<Option<Opcode>> {
        let mut all = Vec::new();
        for &(first, names, operands) in self.rows {
            debug_assert!(first >= all.len(), "{names} overlaps the row before");
            all.resize_with(first, || None);
            all.extend(names.split(' ').flat_map(expand).map(|name| {
                let only = match name.as_bytes()[0] {
                    b'+' => Some(Generation::SeaIslands),
                    b'!' => Some(Generation::SouthernIslands),
                    _ => None,
                };
                let name = format!("{}{}", self.prefix, name.trim_start_matches(['+', '!']));
                let operands = operands.bytes().map(|letter| resolve(letter, &name)).collect();
                Some(Opcode { name, operands, only })
            }));
        }
        all
    }
}

fn expand(pattern: &str) -> Vec<String> {
    let Some((start, rest)) = pattern.split_once('{') else { return vec![pattern.into()] };
    let (choices, end) = rest.split_once('}').unwrap_or((rest, ""));
    choices.split(',').flat_map(|choice| expand(&format!("{start}{choice}{end}"))).collect()
}

fn resolve(letter: u8, name: &str) -> u8 {
    let Some(from_end) = b"*<".iter().position(|&it| it == letter) else { return letter };
    match name.rsplit('_').nth(from_end) {
        Some("f16") => b'h',
        Some("f32") => b'f',
        Some("f64") => b'd',
        Some("b64" | "i64" | "u64") => b'l',
        _ => b'i',
    }
}

/// Scalar operations list the destination and two sources. `r` is a source of 64 bits and `w` one
/// of 32 that must be a register; `n` has 64 bits and cannot be a literal.
pub(super) static SOP2: Table = Table::new(
    "s_",
    &[
        (0, "{add,sub}_u32 {add,sub}_i32 {addc,subb}_u32 {min,max}_{i32,u32}", "iii"),
        (10, "cselect_{b32,b64}", "***"),
        (14, "{and,or,xor,andn2,orn2,nand,nor,xnor}_{b32,b64}", "***"),
        (30, "{lshl,lshr}_{b32,b64} ashr_{i32,i64}", "**i"),
        (36, "bfm_{b32,b64} mul_i32", "*ii"),
        (39, "bfe_{u32,i32,u64,i64}", "**i"),
        (43, "cbranch_g_fork", "-nn"),
        (44, "absdiff_i32", "iii"),
    ],
);

pub(super) static SOP1: Table = Table::new(
    "s_",
    &[
        (3, "{mov,cmov,not,wqm,brev}_{b32,b64}", "**-"),
        (13, "{bcnt0,bcnt1,ff0,ff1,flbit}_i32_{b32,b64} flbit_i32{,_i64}", "i*-"),
        (25, "sext_i32_{i8,i16} bitset{0,1}_{b32,b64}", "*i-"),
        (31, "getpc_b64", "l--"),
        (32, "setpc_b64", "-r-"),
        (33, "swappc_b64", "ll-"),
        (34, "rfe_b64", "-r-"),
        (36, "{and,or,xor,andn2,orn2,nand,nor,xnor}_saveexec_b64 quadmask_{b32,b64}", "**-"),
        (46, "movrels_b32", "iw-"),
        (47, "movrels_b64", "lr-"),
        (48, "movreld_{b32,b64}", "**-"),
        (50, "cbranch_join", "-w-"),
        (52, "abs_i32", "ii-"),
    ],
);

pub(super) static SOPC: Table = Table::new(
    "s_",
    &[
        (0, "cmp_{eq,lg,gt,ge,lt,le}_i32 cmp_{eq,lg,gt,ge,lt,le}_u32", "-ii"),
        (12, "bitcmp{0,1}_b32 bitcmp{0,1}_b64 setvskip", "-*i"),
    ],
);

/// The constant is `x` in hex, `n` in decimal, `b` a branch's distance, `h` a hardware register,
/// `c` counters to wait for, or `m` a message. `o` is shown only if it is not zero. `k` is the
/// following word.
pub(super) static SOPK: Table = Table::new(
    "s_",
    &[
        (0, "movk_i32", "ix"),
        (2, "cmovk_i32 cmpk_{eq,lg,gt,ge,lt,le}_i32 cmpk_{eq,lg,gt,ge,lt,le}_u32", "ix"),
        (15, "{addk,mulk}_i32", "ix"),
        (17, "cbranch_i_fork", "lb"),
        (18, "getreg_b32", "ih"),
        (19, "setreg_b32", "hi"),
        (21, "setreg_imm32_b32", "hk"),
    ],
);

pub(super) static SOPP: Table = Table::new(
    "s_",
    &[
        (0, "nop", "n"),
        (1, "endpgm", "o"),
        (2, "branch", "b"),
        (4, "cbranch_{scc0,scc1,vccz,vccnz,execz,execnz}", "b"),
        (10, "barrier", ""),
        (11, "setkill", "n"),
        (12, "waitcnt", "c"),
        (13, "sethalt sleep setprio", "n"),
        (16, "sendmsg{,halt}", "m"),
        (18, "trap", "n"),
        (19, "icache_inv", ""),
        (20, "{inc,dec}perflevel", "n"),
        (22, "ttracedata", ""),
        (23, "cbranch_cdbg{sys,user,sys_or_user,sys_and_user}", "b"),
    ],
);

/// The destination and the base. `g` is 16 registers.
pub(super) static SMRD: Table = Table::new(
    "s_",
    &[
        (0, "load_dword", "12"),
        (1, "load_dwordx2", "22"),
        (2, "load_dwordx4", "42"),
        (3, "load_dwordx8", "82"),
        (4, "load_dwordx16", "g2"),
        (8, "buffer_load_dword", "14"),
        (9, "buffer_load_dwordx2", "24"),
        (10, "buffer_load_dwordx4", "44"),
        (11, "buffer_load_dwordx8", "84"),
        (12, "buffer_load_dwordx16", "g4"),
        (29, "+dcache_inv_vol", "--"),
        (30, "memtime", "2-"),
        (31, "dcache_inv", "--"),
    ],
);

/// Where the short encodings lie among the opcodes of the long one. Comparisons start at 0.
pub(super) const FIRST_VOP2: u32 = 256;
pub(super) const FIRST_VOP3: u32 = 320;
pub(super) const FIRST_VOP1: u32 = 384;

/// Operands in the order of the text. `C` is a comparison's mask, `c` a carry out, `m` a mask
/// that is read, `k` the following word, `S` a scalar destination, `s` a scalar source and `v` a
/// source that must be a vector register or LDS, and `V` one that cannot be LDS either.
/// `j` is an integer result that may be scaled like a float.
pub(super) static VECTOR: Table = Table::new(
    "v_",
    &[
        (0, "cmp{,x}_{f,lt,eq,le,gt,lg,ge,o,u,nge,nlg,ngt,nle,neq,nlt,tru}_f32", "C**"),
        (32, "cmp{,x}_{f,lt,eq,le,gt,lg,ge,o,u,nge,nlg,ngt,nle,neq,nlt,tru}_f64", "C**"),
        (64, "cmps{,x}_{f,lt,eq,le,gt,lg,ge,o,u,nge,nlg,ngt,nle,neq,nlt,tru}_f32", "C**"),
        (96, "cmps{,x}_{f,lt,eq,le,gt,lg,ge,o,u,nge,nlg,ngt,nle,neq,nlt,tru}_f64", "C**"),
        (128, "cmp_{f,lt,eq,le,gt,ne,ge,t}_i32 cmp_class_f32", "C*i"),
        (144, "cmpx_{f,lt,eq,le,gt,ne,ge,t}_i32 cmpx_class_f32", "C*i"),
        (160, "cmp_{f,lt,eq,le,gt,ne,ge,t}_i64", "Cll"),
        (168, "cmp_class_f64", "Cdi"),
        (176, "cmpx_{f,lt,eq,le,gt,ne,ge,t}_i64", "Cll"),
        (184, "cmpx_class_f64", "Cdi"),
        (192, "cmp_{f,lt,eq,le,gt,ne,ge,t}_u32", "Cii"),
        (208, "cmpx_{f,lt,eq,le,gt,ne,ge,t}_u32", "Cii"),
        (224, "cmp_{f,lt,eq,le,gt,ne,ge,t}_u64", "Cll"),
        (240, "cmpx_{f,lt,eq,le,gt,ne,ge,t}_u64", "Cll"),
        (256, "cndmask_b32", "iffm"),
        (257, "readlane_b32", "Svs"),
        (258, "writelane_b32", "iss"),
        (259, "{add,sub,subrev,mac_legacy,mul_legacy,mul}_f32", "fff"),
        (265, "mul{,_hi}_i32_i24 mul{,_hi}_u32_u24 {min,max}_legacy_f32", "***"),
        (271, "{min,max}_f32 {min,max}_i32 {min,max}_u32", "***"),
        (277, "lshr{,rev}_b32 ashr{,rev}_i32 lshl{,rev}_b32 {and,or,xor,bfm}_b32 mac_f32", "***"),
        (288, "madmk_f32", "ffkf"),
        (289, "madak_f32", "fffk"),
        (290, "{bcnt,mbcnt_lo,mbcnt_hi}_u32_b32", "iii"),
        (293, "{add,sub,subrev}_i32", "icii"),
        (296, "{addc,subb,subbrev}_u32", "iciim"),
        (299, "ldexp_f32", "ffi"),
        (300, "cvt_pkaccum_u8_f32", "ifi"),
        (301, "cvt_pknorm_{i16,u16}_f32 cvt_pkrtz_f16_f32 cvt_pk_{u16_u32,i16_i32}", "<**"),
        (320, "mad{_legacy,}_f32 mad_{i32_i24,u32_u24} cube{id,sc,tc,ma}_f32", "****"),
        (328, "bfe_{u32,i32} bfi_b32 fma_{f32,f64} lerp_u8 align{bit,byte}_b32", "****"),
        (336, "mullit_f32 {min3,max3,med3}_{f32,i32,u32} sad_{u8,hi_u8,u16,u32}", "****"),
        (350, "cvt_pk_u8_f32", "ifii"),
        (351, "div_fixup_{f32,f64}", "****"),
        (353, "{lshl,lshr}_b64 ashr_i64", "lli"),
        (356, "{add,mul,min,max}_f64", "ddd"),
        (360, "ldexp_f64", "ddi"),
        (361, "mul_{lo,hi}_u32 mul_{lo,hi}_i32", "iii"),
        (365, "div_scale_{f32,f64}", "*c***"),
        (367, "div_fmas_{f32,f64} msad_u8", "****"),
        (370, "+qsad_pk_u16_u8 mqsad_pk_u16_u8", "llil"),
        (372, "trig_preop_f64", "ddi"),
        (373, "+mqsad_u32_u8", "qliq"),
        (374, "+mad_{u64_u32,i64_i32}", "lciil"),
        (384, "nop", ""),
        (385, "mov_b32", "ii"),
        (386, "readfirstlane_b32", "Sv"),
        (387, "cvt_i32_f64", "jd"),
        (388, "cvt_{f64_i32,f32_i32,f32_u32}", "<*"),
        (391, "cvt_{u32,i32}_f32", "jf"),
        (394, "cvt_{f16_f32,f32_f16,rpi_i32_f32,flr_i32_f32,off_f32_i4,f32_f64,f64_f32}", "<*"),
        (401, "cvt_f32_ubyte{0,1,2,3}", "fi"),
        (405, "cvt_u32_f64", "jd"),
        (406, "cvt_f64_u32", "di"),
        (407, "+{trunc,ceil,rndne,floor}_f64", "dd"),
        (416, "{fract,trunc,ceil,rndne,floor,exp,log_clamp,log}_f32", "ff"),
        (424, "rcp{_clamp,_legacy,,_iflag}_f32 rsq{_clamp,_legacy,}_f32", "ff"),
        (431, "{rcp,rsq}{,_clamp}_f64 sqrt_{f32,f64} {sin,cos}_f32", "**"),
        (439, "{not,bfrev}_b32 ffbh_u32 ffbl_b32 ffbh_i32", "ii"),
        (444, "frexp_exp_i32_f64", "jd"),
        (445, "{frexp_mant,fract}_f64", "dd"),
        (447, "frexp_exp_i32_f32", "if"),
        (448, "frexp_mant_f32", "ff"),
        (449, "clrexcp", ""),
        (450, "movreld_b32", "ii"),
        (451, "movrel{s,sd}_b32", "iV"),
        (453, "+{log,exp}_legacy_f32", "ff"),
    ],
);

/// `v` reads a register, `p` a parameter.
pub(super) static VINTRP: Table =
    Table::new("v_interp_", &[(0, "{p1,p2}_f32", "v"), (2, "mov_f32", "p")]);

/// The destination, the address and two data. Then `o` for one offset, `t` for two, or `g` for one
/// offset in an operation that exists only on the global data share.
pub(super) static DS: Table = Table::new(
    "ds_",
    &[
        (0, "{add,sub,rsub,inc,dec}_u32 {min,max}_i32 {min,max}_u32 {and,or,xor}_b32", "-11-o"),
        (12, "mskor_b32", "-111o"),
        (13, "write_b32", "-11-o"),
        (14, "write2{,st64}_b32", "-111t"),
        (16, "cmpst_{b32,f32}", "-111o"),
        (18, "{min,max}_f32", "-11-o"),
        (20, "+nop", "-----"),
        (24, "+gws_sema_release_all", "----g"),
        (25, "gws_init", "-1--g"),
        (26, "gws_sema_v", "----g"),
        (27, "gws_sema_br", "-1--g"),
        (28, "gws_sema_p", "----g"),
        (29, "gws_barrier", "-1--g"),
        (30, "write_{b8,b16}", "-11-o"),
        (32, "{add,sub,rsub,inc,dec}_rtn_u32 {min,max}_rtn_i32 {min,max}_rtn_u32", "111-o"),
        (41, "{and,or,xor}_rtn_b32", "111-o"),
        (44, "mskor_rtn_b32", "1111o"),
        (45, "wrxchg_rtn_b32", "111-o"),
        (46, "wrxchg2{,st64}_rtn_b32", "2111t"),
        (48, "cmpst_rtn_{b32,f32}", "1111o"),
        (50, "{min,max}_rtn_f32", "111-o"),
        (52, "+wrap_rtn_b32", "1111o"),
        (53, "{swizzle,read}_b32", "11--o"),
        (55, "read2{,st64}_b32", "21--t"),
        (57, "read_{i8,u8,i16,u16}", "11--o"),
        (61, "consume append", "1---o"),
        (63, "ordered_count", "11--g"),
        (64, "{add,sub,rsub,inc,dec}_u64 {min,max}_i64 {min,max}_u64 {and,or,xor}_b64", "-12-o"),
        (76, "mskor_b64", "-122o"),
        (77, "write_b64", "-12-o"),
        (78, "write2{,st64}_b64", "-122t"),
        (80, "cmpst_{b64,f64}", "-122o"),
        (82, "{min,max}_f64", "-12-o"),
        (96, "{add,sub,rsub,inc,dec}_rtn_u64 {min,max}_rtn_i64 {min,max}_rtn_u64", "212-o"),
        (105, "{and,or,xor}_rtn_b64", "212-o"),
        (108, "mskor_rtn_b64", "2122o"),
        (109, "wrxchg_rtn_b64", "212-o"),
        (110, "wrxchg2{,st64}_rtn_b64", "4122t"),
        (112, "cmpst_rtn_{b64,f64}", "2122o"),
        (114, "{min,max}_rtn_f64", "212-o"),
        (118, "read_b64", "21--o"),
        (119, "read2{,st64}_b64", "41--t"),
        (126, "+condxchg32_rtn_b64", "212-o"),
        (128, "{add,sub,rsub,inc,dec}_src2_u32 {min,max}_src2_i32 {min,max}_src2_u32", "-1--o"),
        (137, "{and,or,xor}_src2_b32", "-1--o"),
        (141, "write_src2_b32", "-1--o"),
        (146, "{min,max}_src2_f32", "-1--o"),
        (192, "{add,sub,rsub,inc,dec}_src2_u64 {min,max}_src2_i64 {min,max}_src2_u64", "-1--o"),
        (201, "{and,or,xor}_src2_b64", "-1--o"),
        (205, "write_src2_b64", "-1--o"),
        (210, "{min,max}_src2_f64", "-1--o"),
        (222, "+write_b96", "-13-o"),
        (223, "+write_b128", "-14-o"),
        (254, "+read_b96", "31--o"),
        (255, "+read_b128", "41--o"),
    ],
);

/// The registers that are loaded, or that an atomic operation may return, and those stored.
const FORMATTED: &[Row] = &[
    (0, "load_format_x", "1-"),
    (1, "load_format_xy", "2-"),
    (2, "load_format_xyz", "3-"),
    (3, "load_format_xyzw", "4-"),
    (4, "store_format_x", "-1"),
    (5, "store_format_xy", "-2"),
    (6, "store_format_xyz", "-3"),
    (7, "store_format_xyzw", "-4"),
];

const UNFORMATTED: &[Row] = &[
    (8, "load_{ubyte,sbyte,ushort,sshort,dword}", "1-"),
    (13, "load_dwordx2", "2-"),
    (14, "load_dwordx4", "4-"),
    (15, "load_dwordx3", "3-"),
    (24, "store_byte", "-1"),
    (26, "store_short", "-1"),
    (28, "store_dword", "-1"),
    (29, "store_dwordx2", "-2"),
    (30, "store_dwordx4", "-4"),
    (31, "store_dwordx3", "-3"),
    (48, "atomic_swap", "11"),
    (49, "atomic_cmpswap", "12"),
    (50, "atomic_{add,sub}", "11"),
    (53, "atomic_{smin,umin,smax,umax,and,or,xor,inc,dec}", "11"),
    (62, "atomic_fcmpswap", "12"),
    (63, "atomic_{fmin,fmax}", "11"),
    (80, "atomic_swap_x2", "22"),
    (81, "atomic_cmpswap_x2", "24"),
    (82, "atomic_{add,sub}_x2", "22"),
    (85, "atomic_{smin,umin,smax,umax,and,or,xor,inc,dec}_x2", "22"),
    (94, "atomic_fcmpswap_x2", "24"),
    (95, "atomic_{fmin,fmax}_x2", "22"),
];

/// Opcode 112 is the only one that was renamed, so it is in two tables.
pub(super) static MUBUF: [Table; 4] = [
    Table::new("buffer_", FORMATTED),
    Table::new("buffer_", UNFORMATTED),
    Table::new("buffer_", &[(112, "!wbinvl1_sc wbinvl1", "--")]),
    Table::new("buffer_", &[(112, "+wbinvl1_vol", "--")]),
];
pub(super) static MTBUF: Table = Table::new("tbuffer_", FORMATTED);
pub(super) static FLAT: Table = Table::new("flat_", UNFORMATTED);

/// `m` moves texels, `a` and `x` are atomic with one and two values, `s` samples and `g` gathers.
pub(super) static MIMG: Table = Table::new(
    "image_",
    &[
        (0, "load{,_mip,_pck,_pck_sgn,_mip_pck,_mip_pck_sgn}", "m"),
        (8, "store{,_mip,_pck,_mip_pck}", "m"),
        (14, "get_resinfo", "m"),
        (15, "atomic_swap", "a"),
        (16, "atomic_cmpswap", "x"),
        (17, "atomic_{add,sub,rsub,smin,umin,smax,umax,and,or,xor,inc,dec}", "a"),
        (29, "atomic_fcmpswap", "x"),
        (30, "atomic_{fmin,fmax}", "a"),
        (32, "sample{,_c}{,_cl,_d,_d_cl,_l,_b,_b_cl,_lz}", "s"),
        (48, "sample{,_c}{,_cl,_d,_d_cl,_l,_b,_b_cl,_lz}_o", "s"),
        (64, "gather4{,_cl}", "g"),
        (68, "gather4{_l,_b,_b_cl,_lz,_c,_c_cl}", "g"),
        (76, "gather4_c{_l,_b,_b_cl,_lz} gather4{,_cl}_o", "g"),
        (84, "gather4{_l,_b,_b_cl,_lz,_c,_c_cl}_o", "g"),
        (92, "gather4_c{_l,_b,_b_cl,_lz}_o", "g"),
        (96, "get_lod", "s"),
        (104, "sample{,_c}_cd{,_cl} sample{,_c}_cd{,_cl}_o", "s"),
    ],
);
