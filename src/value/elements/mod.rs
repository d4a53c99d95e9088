//! Any array, vector, container or matrix as numbers in some dimensions, to be read in blocks.

mod element;
mod read;

pub use element::{Component, Element, Scalar};

use super::{Content, MOST_ITEMS, Scope, Value, shape_text};
use crate::Result;
use crate::error::{bail, error};
use crate::lang::Feature;
use crate::types::{Array, Kind, Type};

const MOST_AXES: usize = 16;
/// The stride of rows that each lie somewhere else, which makes theirs the slowest axis.
const SCATTERED: i64 = i64::MAX;

#[derive(Clone, Copy)]
pub struct Axis {
    pub count: u64,
    pub first_index: i64,
    /// In bytes.
    stride: i64,
}

#[derive(Clone)]
pub struct Elements {
    source: Source,
    /// In the order of the language's subscripts.
    pub axes: Vec<Axis>,
    pub element: Element,
    is_fortran: bool,
    /// If the program knows only one dimension: its first index, and the steps of each axis in it.
    flat: Option<(i64, [i64; 2])>,
}

#[derive(Clone)]
enum Source {
    /// The value that starts with the first element.
    Strided(Value),
    /// An array of containers, or with a `length` of pointers, each of which has one row.
    Rows {
        array: Value,
        length: Option<u64>,
    },
    Items(Vec<Value>),
}

/// The rows and columns of data whose type does not say them.
#[derive(Clone, Copy)]
pub struct Shape {
    pub rows: u64,
    pub columns: u64,
    /// Elements from one row to the next; in Fortran, from one column to the next.
    pub stride: Option<i64>,
}

impl Elements {
    /// A single number has no axes.
    pub fn of(value: &Value, scope: Scope) -> Result<Self> {
        let mut elements = Self::nested(value, scope, MOST_AXES)?;
        let mut counts = elements.axes.iter().map(|axis| axis.count.max(1));
        let size = counts.try_fold(elements.element.size.max(1) as u64, u64::checked_mul);
        if size.is_none_or(|size| size >= 1 << 47) {
            bail!("the shape {} is larger than memory", elements.shape());
        }
        if elements.is_fortran {
            elements.axes.reverse();
        }
        Ok(elements)
    }

    /// What a pointer points to, or a flat array holds, in rows and columns.
    pub fn shaped(value: &Value, shape: Shape, scope: Scope) -> Result<Self> {
        let Shape { rows, columns, stride } = shape;
        let is_pointer = value.ty.pointee().is_some();
        let first = match value.ty.kind() {
            Kind::Pointer(_) => value.target(scope)?,
            Kind::Array(array) if array.element.as_array().is_none() => {
                value.part(0, array.element.clone())
            }
            _ if let Some(lane) = value.lane(0) => lane,
            _ => bail!("only a pointer or a flat array takes a shape, and not {}", value.ty),
        };
        let is_fortran = first.ty.rules().has(Feature::CallSubscripts);
        let (slow, fast) = if is_fortran { (columns, rows) } else { (rows, columns) };
        let room = value.ty.as_array().map_or(value.ty.lanes().map(|it| it.1), |it| it.count);
        let spacing = value.ty.as_array().map_or(first.ty.size() as i64, |array| array.stride);
        let has_rows = first.ty.pointee().is_some();
        let stride = if has_rows { 1 } else { stride.unwrap_or(fast as i64) };
        let last_row = (i128::from(slow) - 1) * i128::from(stride);
        let reach = last_row + if has_rows { 1 } else { i128::from(fast) };
        if let Some(room) = room.filter(|&room| reach > room.into() || last_row < 0) {
            bail!("the shape {rows}x{columns} leaves the {room} elements of the array");
        }
        let level = |element: Type, count: u64, stride: i64| {
            let stride = stride.checked_mul(spacing);
            let stride = stride.ok_or_else(|| error!("the stride is larger than memory"))?;
            let (count, first_index) = (Some(count), is_fortran.into());
            Ok::<_, crate::Error>(Type::array(Array { element, count, first_index, stride }))
        };
        let start = if is_pointer { &first } else { value };
        if !has_rows {
            let ty = level(level(first.ty.clone(), fast, 1)?, slow, stride)?;
            let first_index = value.ty.as_array().map_or(0, |array| array.first_index);
            let flat = Some((first_index, if is_fortran { [1, stride] } else { [stride, 1] }));
            return Ok(Self { flat, ..Self::of(&start.part(0, ty), scope)? });
        }
        let array = start.part(0, level(first.ty.clone(), rows, 1)?);
        let row = Self::of(&pointed_row(&first, columns, scope)?, scope)?;
        let axis = Axis { count: rows, first_index: 0, stride: SCATTERED };
        Ok(row.within(axis, Source::Rows { array, length: Some(columns) }))
    }

    /// With the outermost axis first.
    fn nested(value: &Value, scope: Scope, depth: usize) -> Result<Self> {
        let depth = depth.checked_sub(1);
        let depth = depth.ok_or_else(|| error!("there are more than {MOST_AXES} dimensions"))?;
        if let Some((absence, true)) = value.absence() {
            bail!("the value is {absence}");
        }
        if value.ty.is_followed_implicitly() {
            return Self::nested(&value.target(scope)?, scope, depth);
        }
        let value = match value.printed(scope, 0)?.map(|container| container.content) {
            Some(Content::Elements(array) | Content::Text(array)) => array,
            Some(Content::Items { count, .. }) => return Self::walked(value, count, scope, depth),
            Some(_) => bail!("{} is not made of numbers", value.ty),
            None => value.as_vector(scope).or_else(|| value.as_mask()).unwrap_or(value.clone()),
        };
        let array = match (value.ty.kind(), value.ty.lanes()) {
            (Kind::Array(array), _) => array.clone(),
            (_, Some((lane, count))) => Array::of(lane, Some(count)),
            (&Kind::Mask { lanes }, _) => {
                let bits = value.number(scope)?.integer();
                let bits: Vec<_> = (0..lanes).map(|lane| (bits >> lane & 1) as u8).collect();
                let array = Value::new(Type::boolean().array_of(lanes.into()), bits);
                return Self::nested(&array, scope, depth);
            }
            _ => {
                let element =
                    Element::of(&value.ty).map_err(|cause| match value.ty.is_of_library() {
                        true => error!(
                            Unavailable,
                            "its elements cannot be found, so it may not be constructed yet"
                        ),
                        false => cause,
                    })?;
                let source = Source::Strided(value);
                return Ok(Self {
                    source,
                    axes: Vec::new(),
                    element,
                    is_fortran: false,
                    flat: None,
                });
            }
        };
        let count = array.count.ok_or_else(|| {
            error!(Unavailable, "the array's length is not known; take a range of it")
        })?;
        let first = value.element(&array, 0, scope)?;
        let is_empty = count == 0 && first.ty.record().is_some();
        let inner = Self::nested(&first, scope, depth)
            .map_err(|it| if is_empty { error!("it is empty") } else { it })?;
        let axis = Axis { count, first_index: array.first_index, stride: array.stride };
        // A container that is no larger than its elements has no room for a length or a pointer.
        let is_inline = matches!(&inner.source, Source::Strided(it) if it.address() == first.address())
            && (first.ty.record().is_none()
                || inner.count().saturating_mul(inner.element.size as u64) == first.ty.size());
        if is_inline {
            let is_fortran = value.ty.rules().has(Feature::CallSubscripts);
            return Ok(Self { is_fortran, ..inner.within(axis, Source::Strided(value)) });
        }
        let source = Source::Rows { array: value, length: None };
        Ok(inner.within(Axis { stride: SCATTERED, ..axis }, source))
    }

    fn walked(container: &Value, count: u64, scope: Scope, depth: usize) -> Result<Self> {
        if count > MOST_ITEMS {
            bail!(Unsupported, "{count} items are past the limit of {MOST_ITEMS} for walking");
        }
        let items = match container.container(scope, count).map(|it| it.content) {
            Some(Content::Items { first, .. }) if first.len() as u64 == count => first,
            _ => bail!("not all items of the {} can be reached", container.ty),
        };
        let first = items.first().ok_or_else(|| error!("the {} is empty", container.ty))?;
        let axis = Axis { count, first_index: 0, stride: SCATTERED };
        Ok(Self::nested(first, scope, depth)?.within(axis, Source::Items(items)))
    }

    /// An array of what this is one row of.
    fn within(mut self, axis: Axis, source: Source) -> Self {
        self.axes.insert(0, axis);
        Self { source, is_fortran: false, ..self }
    }

    /// One row, where each lies somewhere else.
    fn row(&self, position: u64, scope: Scope) -> Result<Self> {
        let row = match &self.source {
            Source::Rows { array, length } if let Some(rows) = array.ty.as_array() => {
                let row = array.element(rows, position as i64, scope)?;
                length.map_or(Ok(row.clone()), |length| pointed_row(&row, length, scope))?
            }
            Source::Items(items) if let Some(item) = items.get(position as usize) => item.clone(),
            _ => bail!("there is no row {position}"),
        };
        let row = Self::nested(&row, scope, MOST_AXES)?;
        if !row.counts().eq(self.counts().skip(1)) || row.element.size != self.element.size {
            let (own, first) = (row.shape(), shape_text(self.counts().skip(1)));
            bail!("the rows differ in length: row {position} has {own}, and row 0 has {first}");
        }
        Ok(row)
    }

    pub fn counts(&self) -> impl Iterator<Item = u64> {
        self.axes.iter().map(|axis| axis.count)
    }

    /// The number of elements.
    pub fn count(&self) -> u64 {
        self.counts().fold(1, u64::saturating_mul)
    }

    pub fn shape(&self) -> String {
        shape_text(self.counts())
    }

    /// Its shape and type, as in "3x4 float".
    pub fn description(&self) -> String {
        format!("{} {}", self.shape(), self.element.name).trim_start().into()
    }

    pub fn is_fortran(&self) -> bool {
        self.is_fortran
    }

    /// The numbers of the axes in the order of memory, the slowest first.
    pub fn memory_order(&self) -> Vec<usize> {
        let mut order: Vec<_> = (0..self.axes.len()).collect();
        let key = |axis: Axis| (axis.count > 1, std::cmp::Reverse(axis.stride.unsigned_abs()));
        order.sort_by_key(|&at| key(self.axes[at]));
        order
    }

    /// The element at `position`, which counts from 0 on each axis.
    pub fn value_at(&self, position: &[u64], scope: Scope) -> Result<Value> {
        match &self.source {
            Source::Strided(storage) => {
                Ok(storage.part(self.offset_of(position), self.element.ty.clone()))
            }
            _ => self.row(position[0], scope)?.value_at(&position[1..], scope),
        }
    }

    fn offset_of(&self, position: &[u64]) -> i64 {
        let steps = self.axes.iter().zip(position);
        steps.fold(0, |sum, (axis, &at)| sum.wrapping_add(axis.stride.wrapping_mul(at as i64)))
    }

    /// `[2][5]`, or Fortran's `(3, 6)`.
    pub fn subscript(&self, position: &[u64]) -> String {
        self.range_subscript(position, None)
    }

    /// Like [`Self::subscript`], as the program would write it for data that was given a shape.
    pub fn own_subscript(&self, position: &[u64]) -> String {
        let (Some((first, steps)), &[row, column, ref inner @ ..]) = (self.flat, position) else {
            return self.subscript(position);
        };
        let index = first + steps[0] * row as i64 + steps[1] * column as i64;
        let inner: String = inner.iter().map(|at| format!("[{at}]")).collect();
        if self.is_fortran { format!("({index})") } else { format!("[{index}]{inner}") }
    }

    /// Like [`Self::subscript`], for so many elements from there along one axis.
    pub fn range_subscript(&self, position: &[u64], run: Option<(usize, u64)>) -> String {
        let index = |(number, (axis, &at)): (usize, (&Axis, &u64))| {
            let first = axis.first_index.wrapping_add(at as i64);
            let end = |count: u64| first.wrapping_add(count as i64 - i64::from(self.is_fortran));
            let run = run.filter(|run| run.0 == number);
            run.map_or(first.to_string(), |(_, count)| format!("{first}:{}", end(count)))
        };
        let indices: Vec<_> = self.axes.iter().zip(position).enumerate().map(index).collect();
        match run {
            _ if indices.is_empty() => String::new(),
            _ if self.is_fortran => format!("({})", indices.join(", ")),
            Some((axis, _)) if axis + 1 < indices.len() => format!("[{}]", indices.join(", ")),
            _ => format!("[{}]", indices.join("][")),
        }
    }
}

fn pointed_row(pointer: &Value, length: u64, scope: Scope) -> Result<Value> {
    let first = pointer.target(scope)?;
    Ok(first.part(0, first.ty.array_of(length)))
}
