//! What a function's instructions show of how it is called.

use iced_x86::{
    Code as Form, EncodingKind, FlowControl, Instruction, Mnemonic, OpKind, Register as Iced,
};
use lanedb_arch::decode::{branch_target, register_uses};
use lanedb_arch::register::{General, Register};

/// What a function takes from its caller, on the path that takes no branch.
#[derive(Default)]
pub struct Inputs {
    /// The argument registers that it reads before it writes them.
    pub registers: Vec<Register>,
    /// How many of them it reads at its very start. Later, unoptimised code also copies registers
    /// that hold nothing, as a struct's padding.
    pub certain: usize,
    /// The offsets above the return address that it refers to.
    pub stack: Vec<u64>,
}

impl Inputs {
    pub fn of(code: &[Instruction]) -> Self {
        let (mut inputs, mut written) = (Self::default(), Vec::<Register>::new());
        let (mut frame, mut is_at_start) = (StackFrame { rsp: Some(-8), rbp: None }, true);
        for instruction in code {
            let flow = instruction.flow_control();
            if !matches!(flow, FlowControl::Next | FlowControl::ConditionalBranch) {
                break;
            }
            let is_new = |it: &Register| !written.iter().any(|other| other.overlaps(*it));
            inputs.registers.extend(values_read(instruction).into_iter().filter(is_new));
            if is_at_start {
                inputs.certain = inputs.registers.len();
            }
            is_at_start &= is_of_prologue(instruction);
            inputs.stack.extend(frame.argument_offset(instruction));
            frame.follow(instruction);
            written.extend(registers_written(instruction));
        }
        inputs
    }
}

/// Whether it only makes the stack frame, or copies a register.
fn is_of_prologue(instruction: &Instruction) -> bool {
    let last = instruction.op_count().checked_sub(1).map(|index| instruction.op_kind(index));
    last.is_none_or(|kind| kind == OpKind::Register) || instruction.op0_register() == Iced::RSP
}

pub fn is_for_arguments(register: Register) -> bool {
    use General::*;
    matches!(register, Register::Vector { number: ..8, .. })
        || [Rdi, Rsi, Rdx, Rcx, R8, R9].iter().any(|&it| register.overlaps(it.into()))
}

fn registers_written(instruction: &Instruction) -> impl Iterator<Item = Register> + use<> {
    register_uses(instruction).into_iter().filter(|it| it.writes).map(|it| it.register)
}

/// The argument registers whose values surely matter to `instruction`. Compilers name undefined
/// ones to align the stack, to make all ones, and for a scalar operation's upper lanes.
fn values_read(instruction: &Instruction) -> Vec<Register> {
    use Mnemonic::*;
    let may_ignore_sources = matches!(
        instruction.mnemonic(),
        Push | Nop | Sbb | Pcmpeqd | Vpcmpeqd | Vpternlogd | Vcmpps
    );
    let last = instruction.op_count().checked_sub(1).map(|it| instruction.op_register(it));
    let last = last.and_then(Register::from_decoded);
    let uses = register_uses(instruction);
    let matters = |&register: &Register| match register {
        Register::Vector { size, .. } => size > 16 || last == Some(register),
        _ => !uses.iter().any(|it| it.writes && it.register.overlaps(register)),
    };
    let read = uses.iter().filter(|it| it.reads && !may_ignore_sources).map(|it| it.register);
    read.filter(|&it| is_for_arguments(it)).filter(matters).collect()
}

/// Where rsp and rbp point, counted from the first argument on the stack.
struct StackFrame {
    rsp: Option<i64>,
    rbp: Option<i64>,
}

impl StackFrame {
    fn argument_offset(&self, instruction: &Instruction) -> Option<u64> {
        // gcc keeps the old stack pointer in one of these when it aligns the stack.
        let is_realigning = instruction.code() == Form::Lea_r64_m
            && matches!(instruction.op0_register(), Iced::R10 | Iced::R13);
        let base = match instruction.memory_base() {
            _ if is_realigning || instruction.memory_index() != Iced::None => None,
            Iced::RSP => self.rsp,
            Iced::RBP => self.rbp,
            _ => None,
        };
        base?.wrapping_add(instruction.memory_displacement64() as i64).try_into().ok()
    }

    fn follow(&mut self, instruction: &Instruction) {
        let writes =
            |word: General| registers_written(instruction).any(|it| it.overlaps(word.into()));
        if writes(General::Rbp) {
            let is_copy =
                instruction.mnemonic() == Mnemonic::Mov && instruction.op1_register() == Iced::RSP;
            self.rbp = self.rsp.filter(|_| is_copy);
        }
        if writes(General::Rsp) {
            let change = match instruction.code() {
                Form::Sub_rm64_imm8 | Form::Sub_rm64_imm32 => -(instruction.immediate(1) as i64),
                _ => instruction.stack_pointer_increment().into(),
            };
            self.rsp = self.rsp.filter(|_| change != 0).map(|it| it + change);
        }
    }
}

/// What all of a function's code shows.
#[derive(Default)]
pub struct Body {
    has_sse: bool,
    has_avx: bool,
    has_avx512: bool,
    has_ymm: bool,
    /// Whether it reads rdi anywhere, or leaves that to a function that it calls or jumps to.
    pub may_read_rdi: bool,
    /// `None` if other code may write registers for it.
    pub written: Option<Vec<Register>>,
    /// The registers that it writes just before it returns, and does not read again.
    pub left: Vec<Register>,
}

impl Body {
    pub fn of(code: &[Instruction]) -> Self {
        let (mut body, mut written, mut unread) = (Self::default(), Vec::new(), Vec::new());
        let (mut has_call, mut has_return, mut jumps_out) = (false, false, false);
        let is_own = |target| code.binary_search_by_key(&target, Instruction::ip).is_ok();
        for instruction in code {
            body.note_extension(instruction);
            let uses = register_uses(instruction);
            for read in uses.iter().filter(|it| it.reads) {
                body.may_read_rdi |= read.register.overlaps(General::Rdi.into());
                unread.retain(|it: &Register| !it.overlaps(read.register));
            }
            if !matches!(instruction.mnemonic(), Mnemonic::Pop | Mnemonic::Vzeroupper) {
                let new = uses.iter().filter(|it| it.writes).map(|it| it.register);
                unread.extend(new.clone());
                written.extend(new);
            }
            match instruction.flow_control() {
                FlowControl::Next => continue,
                FlowControl::Return => {
                    has_return = true;
                    body.left.append(&mut unread);
                }
                FlowControl::Call | FlowControl::IndirectCall => {
                    let sets_rdi = written.iter().any(|it| it.overlaps(General::Rdi.into()));
                    body.may_read_rdi |= !has_call && !sets_rdi;
                    has_call = true;
                }
                _ => jumps_out |= !branch_target(instruction).is_some_and(is_own),
            }
            unread.clear();
        }
        let is_whole = has_return && !jumps_out;
        body.may_read_rdi |= !is_whole;
        body.written = (is_whole && !has_call).then_some(written);
        body
    }

    fn note_extension(&mut self, instruction: &Instruction) {
        let operands = (0..instruction.op_count())
            .filter(|&index| instruction.op_kind(index) == OpKind::Register)
            .map(|index| instruction.op_register(index));
        for register in operands.filter(|it| it.is_vector_register()) {
            self.has_ymm |= register.is_ymm();
            match instruction.encoding() {
                EncodingKind::Legacy => self.has_sse = true,
                EncodingKind::EVEX => self.has_avx512 = true,
                _ => self.has_avx = true,
            }
        }
    }

    /// Whether code for vector registers of `size` bytes could look like this.
    pub fn suits(&self, size: u64) -> bool {
        let has_newer = self.has_avx || self.has_avx512;
        match size {
            16 => self.has_sse || !has_newer,
            32 => !self.has_avx512 && (self.has_avx || !self.has_sse),
            _ => has_newer || !self.has_sse,
        }
    }

    /// Whether it works on ymm registers with nothing of AVX-512.
    pub fn stops_at_ymm(&self) -> bool {
        self.has_ymm && !self.has_avx512
    }
}
