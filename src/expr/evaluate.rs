//! Computing the value of an expression.

use std::ops::Range;

use super::parser::parse;
use super::syntax::{Binary, Expression, Node, Syntax, Unary, mistake};
use super::{complex, lanes, names, operators, parts, text};
use crate::debuggee::Frame;
use crate::error::{bail, error};
use crate::symbols::Language;
use crate::types::{DEEPEST_TYPE, Kind, Type};
use crate::value::{Content, Number, Place, Scope, Value};
use crate::{Address, Error, ProcessId, Result, Session};

/// Evaluates expressions in one frame.
pub struct Evaluator<'a> {
    pub(super) session: &'a mut Session,
    pub(super) process: ProcessId,
    pub(super) frame: Option<Frame>,
    /// Whether only types matter, so that nothing is assigned or called.
    pub(super) is_dry: bool,
    /// Whether this is arithmetic within `any` or its kin, where arrays stand for their elements.
    pub(super) is_reducing: bool,
    /// The lanes that made the last condition true.
    true_lanes: Vec<usize>,
    /// The memory that the result depends on, beyond the result itself.
    inputs: Vec<Range<Address>>,
    depends_on_registers: bool,
    /// Whether the frame's own variables are in scope, and whether one has been used.
    sees_locals: bool,
    uses_frame: bool,
}

impl<'a> Evaluator<'a> {
    pub fn new(session: &'a mut Session, process: ProcessId, frame: Option<Frame>) -> Self {
        let (true_lanes, inputs) = Default::default();
        Self {
            session,
            process,
            frame,
            is_dry: false,
            is_reducing: false,
            true_lanes,
            inputs,
            depends_on_registers: false,
            sees_locals: true,
            uses_frame: false,
        }
    }

    /// If `hides`, names mean globals only, as they did where the expression was first given.
    pub fn without_locals(self, hides: bool) -> Self {
        Self { sees_locals: !hides, ..self }
    }

    /// Whether anything evaluated so far has used a variable of the frame.
    pub fn uses_frame(&self) -> bool {
        self.uses_frame
    }

    pub fn scope(&self) -> Scope<'_> {
        Scope {
            debuggee: &self.session.debuggee,
            process: self.process,
            frame: self.frame.as_ref(),
        }
    }

    pub fn parse(&self, text: &str) -> Result<Expression> {
        parse(text, &self.scope())
    }

    pub fn evaluate(&mut self, expression: &Expression) -> Result<Value> {
        self.value(&expression.root).map_err(|error| match error {
            Error::Expression { message, at, .. } => mistake(&expression.text, at, message),
            other => other,
        })
    }

    pub fn evaluate_text(&mut self, text: &str) -> Result<Value> {
        let expression = self.parse(text)?;
        self.evaluate(&expression)
    }

    /// The type of an expression, or the type that it names, and whether it names one.
    pub fn type_of(&mut self, text: &str) -> Result<(Type, bool)> {
        let expression = self.parse(text)?;
        if let Syntax::Type(ty) = &expression.root.kind {
            return Ok((ty.clone(), true));
        }
        Ok((self.dry(|evaluator| evaluator.evaluate(&expression))?.ty, false))
    }

    pub fn integer(&mut self, text: &str) -> Result<i128> {
        let value = self.evaluate_text(text)?;
        Ok(self.number(value)?.integer())
    }

    /// A value as a number: an array counts as its address.
    pub fn number(&mut self, value: Value) -> Result<Number> {
        self.operand(value)?.number(self.scope())
    }

    /// The address that an expression gives, as `x` and `break *` take it.
    pub fn address(&mut self, text: &str) -> Result<Address> {
        self.integer(text).map(|value| Address(value as u64))
    }

    /// `None` if the condition is false. Otherwise the lanes that make it true, if it has lanes.
    pub fn condition(&mut self, expression: &Expression) -> Result<Option<Vec<usize>>> {
        let value = self.evaluate(expression)?;
        Ok(self.truth(value)?.then(|| std::mem::take(&mut self.true_lanes)))
    }

    /// The memory whose change may change `result`, or `None` if a register's may too.
    pub fn inputs_of(&mut self, result: &Value) -> Option<Vec<Range<Address>>> {
        self.note_input(result);
        (!self.depends_on_registers).then(|| std::mem::take(&mut self.inputs))
    }

    pub(super) fn note_input(&mut self, value: &Value) {
        self.note_place(&value.place, value.ty.size());
    }

    fn note_place(&mut self, place: &Place, size: u64) {
        match place {
            Place::Memory(address) => self.inputs.push(*address..*address + size),
            Place::Bits { whole, .. } => self.note_input(whole),
            Place::Pieces(pieces) => pieces
                .iter()
                .for_each(|(bytes, place)| self.note_place(place, bytes.end - bytes.start)),
            Place::Register { .. } | Place::PointsInto { .. } => self.depends_on_registers = true,
            Place::Nowhere | Place::Convenience { .. } => {}
        }
    }

    /// Reads the frame again, after the program has been changed: it holds copies of registers.
    pub(super) fn reload_frame(&mut self) {
        let place = self.frame.as_ref().map(|frame| (frame.thread, frame.level));
        self.frame =
            place.and_then(|(thread, level)| self.session.debuggee.frame(thread, level).ok());
    }

    /// What a C++ reference refers to, or else the value itself.
    pub(super) fn referent(&mut self, value: Value) -> Result<Value> {
        if matches!(value.ty.kind(), Kind::Reference(_)) { self.follow(value) } else { Ok(value) }
    }

    fn follow(&mut self, pointer: Value) -> Result<Value> {
        self.note_input(&pointer);
        match pointer.target(self.scope()) {
            Err(_) if self.is_dry => Value::integer(pointer.ty, 1).target(self.scope()),
            target => target,
        }
    }

    /// The value of `node`, seen through any reference.
    pub(super) fn object(&mut self, node: &Node) -> Result<Value> {
        let value = self.value(node)?;
        self.referent(value)
    }

    pub(super) fn dry<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let was_dry = std::mem::replace(&mut self.is_dry, true);
        let result = work(self);
        self.is_dry = was_dry;
        result
    }

    /// A value that is about to be computed with.
    pub(super) fn operand(&mut self, value: Value) -> Result<Value> {
        let value = self.referent(value)?;
        let value = value.as_vector(self.scope()).or_else(|| value.as_mask()).unwrap_or(value);
        if !matches!(value.ty.kind(), Kind::Array(_) | Kind::Function(_)) {
            self.note_input(&value);
        }
        let value = operators::decayed(value, self.scope())?;
        Ok(match value.fetched(self.scope()) {
            // Any value serves to find a type, and 1 can be divided by.
            _ if self.is_dry
                && value.ty.size() <= 64
                && (value.address().is_some() || value.absence().is_some()) =>
            {
                Value::new(
                    value.ty.clone(),
                    (0..value.ty.size()).map(|at| u8::from(at == 0)).collect::<Vec<_>>(),
                )
            }
            fetched => fetched?,
        })
    }

    pub(super) fn operand_of(&mut self, node: &Node) -> Result<Value> {
        let value = self.value(node)?;
        self.operand(value)
    }

    pub(super) fn integer_of(&mut self, node: &Node) -> Result<i64> {
        let value = self.operand_of(node)?;
        if value.ty.integer_signedness().is_none() {
            bail!("an index or a count must be an integer, not {}", value.ty);
        }
        Ok(value.number(self.scope())?.integer() as i64)
    }

    /// A mask or a vector is true if any lane is.
    pub(super) fn truth(&mut self, value: Value) -> Result<bool> {
        let value = self.referent(value)?;
        let value = match value.container(self.scope(), 0).map(|container| container.content) {
            Some(Content::Optional(inner)) => return Ok(inner.is_some()),
            Some(Content::Pointer(pointer)) => self.operand(pointer)?,
            _ => self.operand(value)?,
        };
        let Some(lanes) = lanes::true_lanes(&value, self.scope())? else {
            return Ok(!value.number(self.scope())?.is_zero());
        };
        self.true_lanes = (0..lanes.len()).filter(|&lane| lanes[lane]).collect();
        Ok(!self.true_lanes.is_empty())
    }

    pub(super) fn truth_value(&self, truth: bool) -> Value {
        Value::integer(operators::truth_type(self.scope()), truth.into())
    }

    pub(super) fn value(&mut self, node: &Node) -> Result<Value> {
        let outer = self.is_reducing;
        self.is_reducing &= node.kind.is_arithmetic();
        let value = self.computed(node);
        self.is_reducing = outer;
        value
    }

    fn computed(&mut self, node: &Node) -> Result<Value> {
        let at_node = |message: String| mistake("", node.at, message);
        match &node.kind {
            Syntax::Literal(value) => Ok(value.clone()),
            Syntax::Name(name) => {
                self.name(name)?.ok_or_else(|| at_node(names::not_found(name, self.scope())))
            }
            Syntax::Dollar(name) => self
                .about_stop(name)
                .map_or_else(|| self.session.values.dollar(name, self.scope()), Ok),
            Syntax::Type(ty) => Err(at_node(format!("{ty} is a type, not a value"))),
            Syntax::Range { .. } => Err(at_node("a range can only be an index".into())),
            Syntax::Unary(operator, operand) => self.unary(*operator, operand),
            Syntax::Binary(operator, left, right) => self.binary(*operator, left, right),
            Syntax::Conditional(condition, chosen, otherwise) => {
                self.conditional(condition, chosen, otherwise)
            }
            Syntax::Assign { operator, target, value, yields_old } => {
                let target = self.object(target)?;
                let (old, new) = match operator {
                    Some(operator) => {
                        let (old, change) =
                            (self.operand(target.clone())?, self.operand_of(value)?);
                        (Some(old.clone()), self.combine(*operator, &old, &change)?)
                    }
                    None => (None, self.object(value)?),
                };
                let stored = self.assign(&target, new)?;
                Ok(old.filter(|_| *yields_old).map_or(stored, |old| old.at(Place::Nowhere)))
            }
            Syntax::Cast(ty, operand) => {
                let value = match &operand.kind {
                    Syntax::Call(function, arguments) => {
                        self.call(function, arguments, Some(ty))?
                    }
                    _ => self.value(operand)?,
                };
                let value = self.referent(value)?;
                self.cast(value, ty)
            }
            Syntax::Member(whole, name) => {
                let whole = self.object(whole)?;
                self.member(whole, name)?.map_err(at_node)
            }
            Syntax::Index(array, index) => {
                let array = self.object(array)?;
                self.subscript(array, index)
            }
            Syntax::Call(function, arguments) => self.call(function, arguments, None),
            Syntax::List(items) => self.list(items),
        }
    }

    /// gdb's `$_thread`, `$_inferior` and `$_siginfo`.
    fn about_stop(&self, name: &str) -> Option<Value> {
        let (target, thread) = (self.session.debuggee.target(), self.frame.as_ref()?.thread);
        let number = |number: u32| Some(Value::integer(Type::int(), number.into()));
        match name {
            "_thread" => number(target.thread(thread)?.number),
            "_inferior" => {
                number(target.processes().iter().find(|process| process.id == self.process)?.number)
            }
            "_siginfo" => {
                let bytes = self.session.stop_signal(thread)?.0.map(u64::to_le_bytes);
                Some(Value::new(
                    Type::new("siginfo_t", 128, Kind::SignalInfo),
                    bytes.as_flattened(),
                ))
            }
            _ => None,
        }
    }

    pub(super) fn name(&mut self, name: &str) -> Result<Option<Value>> {
        let local = self.sees_locals.then(|| self.scope().local(name)).flatten();
        self.uses_frame |= local.is_some();
        let found = local
            .or_else(|| names::constant(name).map(Ok))
            .or_else(|| names::outside_frame(name, self.scope()));
        Ok(found.transpose()?.map(|value| self.session.values.formatted(name, value, self.scope())))
    }

    fn unary(&mut self, operator: Unary, operand: &Node) -> Result<Value> {
        if operator == Unary::SizeOf {
            let ty = match &operand.kind {
                Syntax::Type(ty) => self.scope().completed(ty),
                _ => self.dry(|evaluator| evaluator.object(operand))?.ty,
            };
            return operators::size_of(&ty);
        }
        let value = self.object(operand)?;
        match (operator, &value.place) {
            (Unary::AddressOf, Place::Memory(address)) => {
                Ok(operators::pointer(&value.ty, *address))
            }
            (Unary::AddressOf, _) if self.is_dry => Ok(operators::pointer(&value.ty, Address(1))),
            (Unary::AddressOf, Place::Register { register, .. }) => {
                bail!("the value has no address: it is in {register}")
            }
            (Unary::AddressOf, _) => match value.absence() {
                Some((absence, _)) => bail!("the value has no address: it is {absence}"),
                None => bail!("the value has no address: it is not in memory"),
            },
            (Unary::Dereference, _) => self.dereference(value),
            (Unary::Not, _)
                if value.ty.record().is_some()
                    && value.ty.as_vector().is_none()
                    && value.as_mask().is_none() =>
            {
                self.truth(value).map(|truth| self.truth_value(!truth))
            }
            _ => {
                let value = self.spread(value).and_then(|value| self.operand(value))?;
                let is_bitwise = operators::has_bitwise_not(&value.ty, self.scope());
                match lanes::unary(operator, &value, self.scope())? {
                    Some(result) => Ok(result),
                    None if operator == Unary::Not && is_bitwise => {
                        Ok(Value::integer(value.ty.clone(), !value.number(self.scope())?.integer()))
                    }
                    None if operator == Unary::Not => {
                        self.truth(value).map(|truth| self.truth_value(!truth))
                    }
                    None if complex::is_complex(&value) => {
                        complex::unary(operator, &value, self.scope())
                    }
                    None => operators::unary(operator, &value, self.scope()),
                }
            }
        }
    }

    pub(super) fn dereference(&mut self, value: Value) -> Result<Value> {
        match (value.container(self.scope(), 0).map(|container| container.content), value.ty.kind())
        {
            (Some(Content::Pointer(pointer)), _) => self.follow(pointer),
            (Some(Content::Optional(inner)), _) => {
                inner.ok_or_else(|| error!("the optional is empty"))
            }
            (Some(Content::Elements(array) | Content::Text(array)), _)
                if value.ty.language() == Language::Rust =>
            {
                Ok(array)
            }
            (_, Kind::Pointer(target)) if matches!(target.kind(), Kind::Void) => {
                bail!("a void pointer cannot be followed; cast it first, as in *(int *) p")
            }
            (_, Kind::Pointer(_)) => self.follow(value),
            (_, Kind::Array(array)) => value.element(array, 0, self.scope()),
            (_, Kind::Function(_)) => Ok(value),
            (_, Kind::Integer { .. }) => {
                Ok(Value::in_memory(Type::int(), Address(self.number(value)?.integer() as u64)))
            }
            // The iterator of a vector or a string holds nothing but a pointer.
            _ => {
                match ["_M_current", "__i_"].iter().find_map(|it| value.member(it, self.scope())) {
                    Some(pointer) => self.follow(pointer?),
                    None => {
                        parts::refuse_lost_container(&value)?;
                        bail!("a value of type {} is not a pointer", value.ty)
                    }
                }
            }
        }
    }

    fn binary(&mut self, operator: Binary, left: &Node, right: &Node) -> Result<Value> {
        if let (Binary::Repeat, Syntax::Name(name), Syntax::Name(word)) =
            (operator, &left.kind, &right.kind)
            && word == "entry"
            && let Some(value) = self.scope().parameter_at_entry(name)
        {
            self.uses_frame = true;
            return Ok(value);
        }
        let left = self.object(left)?;
        match operator {
            Binary::Comma => self.value(right),
            Binary::Repeat => {
                let address = left
                    .address()
                    .ok_or_else(|| error!("only values in memory can be extended with @"))?;
                let count = u64::try_from(self.integer_of(right)?).ok().filter(|&count| count > 0);
                let count = count.ok_or_else(|| error!("the count after @ must be positive"))?;
                // A loop could feed the result back in, and make a type of any depth.
                if parts::dimensions(&left.ty).len() >= DEEPEST_TYPE {
                    bail!("an array has at most {DEEPEST_TYPE} dimensions");
                }
                Ok(Value::in_memory(left.ty.array_of(count), address))
            }
            Binary::LogicalAnd | Binary::LogicalOr => self.logical(operator, left, right),
            _ => {
                let right = self.object(right)?;
                if let Some(truth) = text::compare(operator, &left, &right, self.scope())? {
                    return Ok(self.truth_value(truth));
                }
                let (left, right) = (self.spread(left)?, self.spread(right)?);
                let (left, right) = (self.operand(left)?, self.operand(right)?);
                self.combine(operator, &left, &right)
            }
        }
    }

    fn logical(&mut self, operator: Binary, left: Value, right: &Node) -> Result<Value> {
        let decides = operator == Binary::LogicalOr;
        let left = self.spread(left.as_mask().unwrap_or(left))?;
        // Two masks combine lane by lane, so a mask on the left decides nothing alone.
        if !lanes::is_mask(&left) && self.truth(left.clone())? == decides && !self.is_dry {
            return Ok(self.truth_value(decides));
        }
        let right = self.object(right)?;
        let right = self.spread(right.as_mask().unwrap_or(right))?;
        if lanes::is_mask(&left) {
            let left = self.operand(left)?;
            if lanes::is_mask(&right) {
                let right = self.operand(right)?;
                return self.combine(if decides { Binary::Or } else { Binary::And }, &left, &right);
            }
            if self.truth(left)? == decides {
                return Ok(self.truth_value(decides));
            }
        }
        self.truth(right).map(|truth| self.truth_value(truth))
    }

    pub(super) fn combine(
        &mut self,
        operator: Binary,
        left: &Value,
        right: &Value,
    ) -> Result<Value> {
        let scope = self.scope();
        match lanes::binary(operator, left, right, scope)? {
            Some(result) => Ok(result),
            None if complex::is_complex(left) || complex::is_complex(right) => match operator {
                Binary::Equal | Binary::NotEqual => Ok(self.truth_value(
                    complex::are_equal(left, right, scope)? == (operator == Binary::Equal),
                )),
                _ => complex::arithmetic(operator, left, right, scope),
            },
            None if operator.is_comparison() => {
                Ok(self.truth_value(operators::compare(operator, left, right, scope)?))
            }
            None => operators::arithmetic(operator, left, right, scope),
        }
    }

    fn conditional(&mut self, condition: &Node, chosen: &Node, otherwise: &Node) -> Result<Value> {
        let condition = self.operand_of(condition)?;
        // Each branch is evaluated once: twice would repeat its effects, and double at each level.
        let (value, other) = if lanes::mask_lanes(&condition).is_some() {
            let (a, b) = (self.operand_of(chosen)?, self.operand_of(otherwise)?);
            if let Some(blended) = lanes::blend(&condition, &a, &b, self.scope())? {
                return Ok(blended);
            }
            if self.truth(condition)? { (a, Ok(b)) } else { (b, Ok(a)) }
        } else {
            let (taken, other) =
                if self.truth(condition)? { (chosen, otherwise) } else { (otherwise, chosen) };
            (self.value(taken)?, self.dry(|evaluator| evaluator.operand_of(other)))
        };
        // Numbers convert to the type common to both branches.
        let is_number = |value: &Value| operators::common_type(&value.ty, &value.ty).is_ok();
        let Some(other) = other.ok().filter(|other| is_number(other) && is_number(&value)) else {
            return Ok(value);
        };
        let value = self.operand(value)?;
        Ok(value.number(self.scope())?.to_value(&operators::common_type(&value.ty, &other.ty)?))
    }

    fn list(&mut self, items: &[Node]) -> Result<Value> {
        let values: Vec<_> =
            items.iter().map(|item| self.operand_of(item)).collect::<Result<_>>()?;
        let first = values.first().ok_or_else(|| error!("a list needs at least one value"))?;
        let widest = |ty: Type, value: &Value| operators::common_type(&ty, &value.ty);
        let element = values[1..].iter().try_fold(first.ty.clone(), widest)?;
        Ok(lanes::join(&element, &values, self.scope())?
            .part(0, element.array_of(values.len() as u64)))
    }
}
