//! Computing the value of an expression.

use std::ops::Range;

use lanedb_arch::lane::LaneType;
use lanedb_arch::register::{General, Register};
use lanedb_arch::state::VectorState;

use super::parser::{Vocabulary, parse};
use super::syntax::{Binary, Expression, Node, Syntax, Unary, mistake};
use super::{lanes, names, operators};
use crate::debuggee::Frame;
use crate::error::{bail, error};
use crate::symbols::Language;
use crate::types::{Array, Kind, Type};
use crate::value::{Number, Place, Scope, Value};
use crate::{Address, Error, ProcessId, Result, Session};

const MOST_LIST_ITEMS: usize = 1000;

/// Evaluates expressions in one frame.
pub struct Evaluator<'a> {
    pub(super) session: &'a mut Session,
    pub(super) process: ProcessId,
    pub(super) frame: Option<Frame>,
    /// Whether only types matter, so that nothing is assigned or called.
    pub(super) is_dry: bool,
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

    /// The values of expressions with commas between them.
    pub fn evaluate_list(&mut self, text: &str) -> Result<Vec<Value>> {
        self.split_at_commas(text).into_iter().map(|part| self.evaluate_text(part)).collect()
    }

    fn split_at_commas<'t>(&self, text: &'t str) -> Vec<&'t str> {
        self.split_where(text, ',')
    }

    /// Expressions with commas or spaces between them.
    pub fn split_list<'t>(&self, text: &'t str) -> Vec<&'t str> {
        let split_further = |part| {
            if self.parse(part).is_ok() && !part.contains(" %") {
                vec![part]
            } else {
                self.split_where(part, ' ')
            }
        };
        self.split_at_commas(text).into_iter().flat_map(split_further).collect()
    }

    /// Splits at each `separator` that has a whole expression before it.
    fn split_where<'t>(&self, text: &'t str, separator: char) -> Vec<&'t str> {
        let (mut parts, mut start) = (Vec::new(), 0);
        for (at, _) in text.match_indices(separator).take(MOST_LIST_ITEMS) {
            let is_operator = |rest: &str| {
                separator == ' '
                    && rest.split(' ').next().is_some_and(|word| {
                        word.chars().all(|c| c.is_ascii_punctuation() && c != '$')
                    })
            };
            if !is_operator(text[at..].trim_start()) && self.parse(&text[start..at]).is_ok() {
                parts.push(text[start..at].trim());
                start = at + 1;
            }
        }
        parts.push(text[start..].trim());
        parts
    }

    /// The names that could follow `before`, for completion.
    pub fn names_after(&mut self, before: &str, only_registers: bool) -> Vec<String> {
        if before.ends_with('.') {
            return LaneType::all().map(|lane_type| lane_type.to_string()).collect();
        }
        let registers = General::LISTED
            .map(Register::from)
            .into_iter()
            .chain(VectorState::initial(64).registers().collect::<Vec<_>>());
        let mut names: Vec<_> = registers
            .flat_map(|register| {
                [format!("${register}"), register.to_string()]
                    .into_iter()
                    .take(1 + usize::from(only_registers))
            })
            .collect();
        if !only_registers {
            names.extend(self.session.values.convenience.keys().map(|name| format!("${name}")));
            names.extend(names::visible(self.scope()));
        }
        names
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

    fn note_input(&mut self, value: &Value) {
        match &value.place {
            Place::Memory(address) => self.inputs.push(*address..*address + value.ty.size()),
            Place::Bits { whole, .. } => self.note_input(whole),
            Place::Register { .. } => self.depends_on_registers = true,
            Place::Nowhere | Place::Convenience { .. } => {}
        }
    }

    fn dry<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let was_dry = std::mem::replace(&mut self.is_dry, true);
        let result = work(self);
        self.is_dry = was_dry;
        result
    }

    /// A value that is about to be computed with.
    pub(super) fn operand(&mut self, value: Value) -> Result<Value> {
        if !matches!(value.ty.kind(), Kind::Array(_) | Kind::Function) {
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

    fn integer_of(&mut self, node: &Node) -> Result<i64> {
        let value = self.operand_of(node)?;
        if value.ty.integer_signedness().is_none() {
            bail!("an index or a count must be an integer, not {}", value.ty);
        }
        Ok(value.number(self.scope())?.integer() as i64)
    }

    /// A mask or a vector is true if any lane is.
    fn truth(&mut self, value: Value) -> Result<bool> {
        let value = self.operand(value)?;
        let Some(lanes) = lanes::true_lanes(&value, self.scope())? else {
            return Ok(!value.number(self.scope())?.is_zero());
        };
        self.true_lanes = (0..lanes.len()).filter(|&lane| lanes[lane]).collect();
        Ok(!self.true_lanes.is_empty())
    }

    fn truth_value(&self, truth: bool) -> Value {
        let is_c = matches!(self.scope().language(), Language::C | Language::Other);
        Value::integer(if is_c { Type::int() } else { Type::boolean() }, truth.into())
    }

    pub(super) fn value(&mut self, node: &Node) -> Result<Value> {
        let at_node = |message: String| mistake("", node.at, message);
        match &node.kind {
            Syntax::Literal(value) => Ok(value.clone()),
            Syntax::Name(name) => {
                self.name(name)?.ok_or_else(|| at_node(names::not_found(name, self.scope())))
            }
            Syntax::Dollar(name) => self.session.values.dollar(name, self.scope()),
            Syntax::Type(ty) => Err(at_node(format!("{ty} is a type, not a value"))),
            Syntax::Range { .. } => Err(at_node("a range can only be an index".into())),
            Syntax::Unary(operator, operand) => self.unary(*operator, operand),
            Syntax::Binary(operator, left, right) => self.binary(*operator, left, right),
            Syntax::Conditional(condition, chosen, otherwise) => {
                self.conditional(condition, chosen, otherwise)
            }
            Syntax::Assign { operator, target, value, yields_old } => {
                let target = self.value(target)?;
                let (old, new) = match operator {
                    Some(operator) => {
                        let (old, change) =
                            (self.operand(target.clone())?, self.operand_of(value)?);
                        (Some(old.clone()), self.combine(*operator, &old, &change)?)
                    }
                    None => (None, self.value(value)?),
                };
                let stored = self.assign(&target, new)?;
                Ok(old.filter(|_| *yields_old).map_or(stored, |old| old.at(Place::Nowhere)))
            }
            Syntax::Cast(ty, operand) => {
                let value = self.value(operand)?;
                self.cast(value, ty)
            }
            Syntax::Member(whole, name) => {
                let whole = self.value(whole)?;
                self.member(whole, name).map_err(|error| at_node(error.to_string()))
            }
            Syntax::Index(array, index) => {
                let array = self.value(array)?;
                self.subscript(array, index)
            }
            Syntax::Call(function, arguments) => self.call(function, arguments),
            Syntax::List(items) => self.list(items),
        }
    }

    fn name(&mut self, name: &str) -> Result<Option<Value>> {
        let constant = || match name {
            "true" | "false" => Some(Value::integer(Type::boolean(), (name == "true").into())),
            "NULL" | "nullptr" => Some(operators::pointer(&Type::void(), Address(0))),
            _ => None,
        };
        if let Some(local) = names::local(name, self.scope()).filter(|_| self.sees_locals) {
            self.uses_frame = true;
            return local.map(Some);
        }
        Ok(names::find(name, self.scope())?.or_else(constant))
    }

    fn unary(&mut self, operator: Unary, operand: &Node) -> Result<Value> {
        if operator == Unary::SizeOf {
            let ty = match &operand.kind {
                Syntax::Type(ty) => ty.clone(),
                _ => self.dry(|evaluator| evaluator.value(operand))?.ty,
            };
            return Ok(Value::integer(Type::integer(8, false), ty.size().into()));
        }
        let value = self.value(operand)?;
        match (operator, &value.place) {
            (Unary::AddressOf, Place::Memory(address)) => {
                Ok(operators::pointer(&value.ty, *address))
            }
            (Unary::AddressOf, Place::Register { register, .. }) => {
                bail!("the value has no address: it is in {register}")
            }
            (Unary::AddressOf, _) => bail!("the value has no address: it is not in memory"),
            (Unary::Dereference, _) => self.dereference(value),
            _ => {
                let value = self.operand(value)?;
                match lanes::unary(operator, &value, self.scope())? {
                    Some(result) => Ok(result),
                    None if operator == Unary::Not => {
                        self.truth(value).map(|truth| self.truth_value(!truth))
                    }
                    None => operators::unary(operator, &value, self.scope()),
                }
            }
        }
    }

    fn dereference(&mut self, value: Value) -> Result<Value> {
        let value = self.operand(value)?;
        let target = match value.ty.kind() {
            Kind::Pointer(target) if matches!(target.kind(), Kind::Void) => {
                bail!("a void pointer cannot be followed; cast it first, as in *(int *) p")
            }
            Kind::Pointer(target) => target.clone(),
            Kind::Integer { .. } => Type::int(),
            _ => bail!("a value of type {} is not a pointer", value.ty),
        };
        Ok(Value::in_memory(target, Address(value.number(self.scope())?.integer() as u64)))
    }

    fn binary(&mut self, operator: Binary, left: &Node, right: &Node) -> Result<Value> {
        let left = self.value(left)?;
        match operator {
            Binary::Comma => self.value(right),
            Binary::Repeat => {
                let address = left
                    .address()
                    .ok_or_else(|| error!("only values in memory can be extended with @"))?;
                let count = u64::try_from(self.integer_of(right)?).ok().filter(|&count| count > 0);
                let count = count.ok_or_else(|| error!("the count after @ must be positive"))?;
                Ok(Value::in_memory(left.ty.array_of(count), address))
            }
            Binary::LogicalAnd | Binary::LogicalOr => self.logical(operator, left, right),
            _ => {
                let (left, right) = (self.operand(left)?, self.operand_of(right)?);
                self.combine(operator, &left, &right)
            }
        }
    }

    fn logical(&mut self, operator: Binary, left: Value, right: &Node) -> Result<Value> {
        let decides = operator == Binary::LogicalOr;
        // Two masks combine lane by lane, so a mask on the left decides nothing alone.
        if lanes::mask_lanes(&left).is_none() && self.truth(left.clone())? == decides {
            return Ok(self.truth_value(decides));
        }
        let right = self.operand_of(right)?;
        if lanes::mask_lanes(&left).is_some() {
            if let Some(mask) = lanes::binary(operator, &left, &right, self.scope())? {
                return Ok(mask);
            }
            if self.truth(left)? == decides {
                return Ok(self.truth_value(decides));
            }
        }
        self.truth(right).map(|truth| self.truth_value(truth))
    }

    fn combine(&mut self, operator: Binary, left: &Value, right: &Value) -> Result<Value> {
        let scope = self.scope();
        match lanes::binary(operator, left, right, scope)? {
            Some(result) => Ok(result),
            None if operator.is_comparison() => {
                Ok(self.truth_value(operators::compare(operator, left, right, scope)?))
            }
            None => operators::arithmetic(operator, left, right, scope),
        }
    }

    fn conditional(&mut self, condition: &Node, chosen: &Node, otherwise: &Node) -> Result<Value> {
        let condition = self.operand_of(condition)?;
        if lanes::mask_lanes(&condition).is_some() {
            let (a, b) = (self.operand_of(chosen)?, self.operand_of(otherwise)?);
            if let Some(blended) = lanes::blend(&condition, &a, &b, self.scope())? {
                return Ok(blended);
            }
        }
        let (taken, other) =
            if self.truth(condition)? { (chosen, otherwise) } else { (otherwise, chosen) };
        let value = self.value(taken)?;
        // Numbers convert to the type common to both branches.
        let other = self.dry(|evaluator| evaluator.operand_of(other));
        let is_number = |value: &Value| operators::common_type(&value.ty, &value.ty).is_ok();
        let Some(other) = other.ok().filter(|other| is_number(other) && is_number(&value)) else {
            return Ok(value);
        };
        let value = self.operand(value)?;
        Ok(value.number(self.scope())?.to_value(&operators::common_type(&value.ty, &other.ty)?))
    }

    fn member(&mut self, whole: Value, name: &str) -> Result<Value> {
        lanes::view(&whole, name).ok_or_else(|| match lanes::is_vector(&whole) {
            true => error!(
                "no lane type \"{name}\"; there are i8-i64, u8-u64, x8-x64, f16, bf16, f32 and f64"
            ),
            false => error!("a value of type {} has no member \"{name}\"", whole.ty),
        })
    }

    fn subscript(&mut self, whole: Value, index: &Node) -> Result<Value> {
        if let Syntax::Range { first, end, is_inclusive } = &index.kind {
            let first = first.as_ref().map(|node| self.integer_of(node)).transpose()?;
            let end = end.as_ref().map(|node| self.integer_of(node)).transpose()?;
            return self.slice(
                whole,
                first,
                end.map(|end| end.saturating_add((*is_inclusive).into())),
            );
        }
        let index = self.integer_of(index)?;
        if let Some(lanes) = lanes::mask_lanes(&whole) {
            let lane = u32::try_from(index)
                .ok()
                .filter(|&lane| lane < lanes)
                .ok_or_else(|| no_lane(index, lanes.into()))?;
            return whole.bit_field(lane, 1, Type::integer(4, false), self.scope());
        }
        if let Some((_, count)) = whole.ty.lanes() {
            return whole.lane(index as u64).ok_or_else(|| no_lane(index, count));
        }
        let (whole, array) = self.as_array(whole)?;
        let position = index.wrapping_sub(array.first_index);
        // C programs index past declared bounds on purpose.
        let is_unchecked = whole.address().is_some()
            && matches!(self.scope().language(), Language::C | Language::Cpp | Language::Other);
        if let Some(count) = array.count.filter(|&count| position as u64 >= count && !is_unchecked)
        {
            return Err(out_of_bounds(index, &array, count));
        }
        Ok(whole.part(position.wrapping_mul(array.stride), array.element))
    }

    /// An array, a vector or what a pointer points to, as something to index.
    fn as_array(&mut self, whole: Value) -> Result<(Value, Array)> {
        let unbounded = |element: &Type| Array {
            element: element.clone(),
            count: None,
            first_index: 0,
            stride: element.size() as i64,
        };
        match (whole.ty.kind(), whole.ty.lanes()) {
            (Kind::Array(array), _) => Ok((whole.clone(), array.clone())),
            (_, Some((lane, count))) => {
                Ok((whole.clone(), Array { count: Some(count), ..unbounded(lane) }))
            }
            (Kind::Pointer(target), _) => Ok((self.dereference(whole.clone())?, unbounded(target))),
            _ => bail!("a value of type {} cannot be indexed", whole.ty),
        }
    }

    fn slice(&mut self, whole: Value, first: Option<i64>, end: Option<i64>) -> Result<Value> {
        let (whole, array) = self.as_array(whole)?;
        let first = first.unwrap_or(array.first_index);
        let limit = array.count.map(|count| array.first_index.saturating_add(count as i64));
        let end = end
            .or(limit)
            .ok_or_else(|| error!("the length is not known, so the range needs an end"))?;
        if end < first {
            bail!("the range ends before it starts");
        }
        if let Some(count) = array.count.filter(|_| first < array.first_index || Some(end) > limit)
        {
            return Err(out_of_bounds(
                if first < array.first_index { first } else { end - 1 },
                &array,
                count,
            ));
        }
        let offset = first.wrapping_sub(array.first_index).wrapping_mul(array.stride);
        let count = end.abs_diff(first);
        let ty = match lanes::is_vector(&whole) {
            true => array.element.vector_of(count * array.element.size()),
            false => Type::array(Array { count: Some(count), ..array }),
        };
        Ok(whole.part(offset, ty))
    }

    fn call(&mut self, function: &Node, arguments: &[Node]) -> Result<Value> {
        if let (Syntax::Name(name), [argument]) = (&function.kind, arguments)
            && lanes::FUNCTIONS.contains(&name.as_str())
        {
            let argument = self.operand_of(argument)?;
            let truth = match name.as_str() {
                "any" => self.truth(argument)?,
                "all" => {
                    let lanes = lanes::true_lanes(&argument, self.scope())?;
                    self.truth(argument)? && lanes.is_none_or(|lanes| !lanes.contains(&false))
                }
                _ => return lanes::classify(name, &argument, self.scope()),
            };
            return Ok(self.truth_value(truth));
        }
        bail!("a value of type {} cannot be called", self.value(function)?.ty)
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

fn no_lane(index: i64, count: u64) -> Error {
    error!("no lane {index}: there are {count}, numbered from 0")
}

fn out_of_bounds(index: i64, array: &Array, count: u64) -> Error {
    let last = i128::from(array.first_index) + i128::from(count) - 1;
    error!("index {index} is out of bounds: they are {} to {last}", array.first_index)
}
