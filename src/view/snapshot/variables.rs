//! Locals and watches, as trees that the user unfolds.

use std::collections::BTreeMap;
use std::ops::Range;

use lanedb_arch::lane::LaneType;

use super::{CurrentLine, Rows, Wanted};
use crate::debuggee::Frame;
use crate::value::{Format, Renderer, Scope, Value};
use crate::view::tree::{ValueNode, referent};
use crate::view::{Displayed, ValueKind, Variable, numbered_line};
use crate::{Debugger, Result};

/// No row of a pane has room for more elements than this.
const ELEMENTS_IN_A_ROW: u64 = 64;
/// Of a longer line, nobody would see the values.
const LONGEST_LINE: usize = 1000;

/// The labels from a variable down to one of its parts.
pub type TreePath = Vec<String>;
/// The values that are unfolded, each with the most children that it shows.
pub type Unfolded = BTreeMap<TreePath, u64>;

#[derive(Clone, Debug, Default)]
pub struct VariableRow {
    /// Its last label is the row's name.
    pub path: TreePath,
    /// The row of the value that it is a part of.
    pub parent: Option<usize>,
    /// How a command would name it. Empty if it cannot.
    pub expression: String,
    pub value: String,
    pub kind: ValueKind,
    /// Empty if the value cannot be found.
    pub type_name: String,
    /// For a vector.
    pub lane_type: Option<LaneType>,
    pub has_children: bool,
    /// Whether it is the last child shown, and there are more.
    pub has_more_after: bool,
    /// The number of the `display` that it is or belongs to.
    pub display: Option<u32>,
}

/// An expression that the client has evaluated for the Watches pane.
pub struct Watched {
    /// The number of its `display`.
    pub number: u32,
    pub expression: String,
    pub value: Result<Value>,
    /// The text to show in place of the value, if it has a format of its own.
    pub formatted: Option<Displayed>,
}

/// A row whose value has not been read yet.
struct Node {
    row: VariableRow,
    part: ValueNode,
    format: Format,
}

impl Node {
    fn root(part: ValueNode, format: Format) -> Self {
        let row = VariableRow { path: vec![part.name.clone()], ..Default::default() };
        let format = Format { elements: ELEMENTS_IN_A_ROW, ..format };
        Self { row, part, format }
    }

    /// The first `limit` of them.
    fn children(&self, scope: Scope, limit: u64) -> Vec<Self> {
        if let Some(stretches) = self.part.stretches(scope) {
            return stretches.into_iter().map(|part| self.child(part)).collect();
        }
        let parts = self.part.children(scope, 0..limit + 1).into_iter();
        let mut children: Vec<_> = parts.map(|part| self.child(part)).collect();
        if children.len() as u64 > limit {
            children.truncate(limit as usize);
            children.iter_mut().rev().take(1).for_each(|last| last.row.has_more_after = true);
        }
        children
    }

    fn child(&self, part: ValueNode) -> Self {
        let path = [&self.row.path[..], std::slice::from_ref(&part.name)].concat();
        let row = VariableRow { path, display: self.row.display, ..Default::default() };
        Self { row, part, format: self.format }
    }

    fn read(&self, scope: Scope) -> VariableRow {
        let row = VariableRow { expression: self.part.expression.clone(), ..self.row.clone() };
        match &self.part.value {
            _ if !row.value.is_empty() => row,
            Err(error) => VariableRow { value: format!("<{error}>"), ..row },
            Ok(value) => VariableRow {
                value: Renderer::new(scope, self.format).text(&referent(value, scope)),
                kind: ValueKind::of(&referent(value, scope), scope),
                type_name: value.ty.to_string(),
                lane_type: self.part.lane_type(scope),
                has_children: value.has_children(),
                ..row
            },
        }
    }
}

fn tree(
    mut roots: Vec<Node>,
    scope: Scope,
    unfolded: &Unfolded,
    wanted: &Range<usize>,
) -> Rows<VariableRow> {
    roots.reverse();
    let (mut waiting, mut nodes) = (roots, Vec::new());
    while let Some(node) = waiting.pop() {
        if let Some(&limit) = unfolded.get(&node.row.path) {
            let mut children = node.children(scope, limit);
            children.iter_mut().for_each(|child| child.row.parent = Some(nodes.len()));
            waiting.extend(children.into_iter().rev());
        }
        nodes.push(node);
    }
    Rows::load(nodes.len(), None, wanted, |rows| {
        nodes[rows].iter().map(|it| it.read(scope)).collect()
    })
}

pub(super) fn local_rows(debugger: &Debugger, frame: &Frame, wanted: &Wanted) -> Rows<VariableRow> {
    let scope = Scope::of_frame(debugger.debuggee(), frame);
    let all = ValueNode::of_frame(debugger, frame).into_iter();
    let roots = all.map(|part| Node::root(part, debugger.options.format));
    tree(roots.collect(), scope, &wanted.unfolded, &wanted.locals)
}

pub(super) fn watch_rows(
    debugger: &Debugger,
    watched: Vec<Watched>,
    scope: Scope,
    wanted: &Wanted,
) -> Rows<VariableRow> {
    let root = |Watched { number, expression, value, formatted }| {
        let mut root = Node::root(ValueNode::root(&expression, value), debugger.options.format);
        if let Some(shown) = formatted {
            root.row.kind =
                if shown.has_failed { ValueKind::Unavailable } else { ValueKind::Scalar };
            root.row.value = shown.value;
        }
        root.row.display = Some(number);
        root
    };
    tree(watched.into_iter().map(root).collect(), scope, &wanted.unfolded, &wanted.watches)
}

/// The numbers, pointers and vectors among the variables that a line names.
pub(super) fn line_values(
    debugger: &Debugger,
    selected: &Frame,
    current_line: Option<&CurrentLine>,
) -> Vec<Variable> {
    let caller =
        current_line.and_then(|it| debugger.debuggee().frame(selected.thread, it.caller?).ok());
    let frame = caller.as_ref().unwrap_or(selected);
    let text =
        current_line.and_then(|current_line| numbered_line(debugger, &current_line.place).text);
    let Some(text) = text.filter(|text| text.len() <= LONGEST_LINE) else { return Vec::new() };
    let scope = Scope::of_frame(debugger.debuggee(), frame);
    let (mut locals, mut values) = (scope.locals(), Vec::new());
    let is_in_name = |letter: char| letter.is_alphanumeric() || letter == '_';
    let mut before = "";
    for piece in text.split_inclusive(|letter| !is_in_name(letter)) {
        let start = before.len();
        let is_member =
            before.ends_with(['.', '%']) && !before.ends_with("..") || before.ends_with("->");
        before = &text[..start + piece.len()];
        let name = scope.canonical(piece.trim_end_matches(|letter| !is_in_name(letter)));
        let Some(local) = locals.iter().find(|local| !is_member && *local.name == name).cloned()
        else {
            continue;
        };
        locals.retain(|other| *other.name != name);
        let is_worth_it = |value: &Value| {
            value.absence().is_none() && (value.ty.is_scalar() || value.as_vector(scope).is_some())
        };
        let value =
            scope.read_local(&local).map(|value| debugger.values.formatted(&name, value, scope));
        if let Some(value) = value.ok().map(|value| referent(&value, scope)).filter(is_worth_it) {
            let format = Format { elements: ELEMENTS_IN_A_ROW, ..debugger.options.format };
            values.push(Variable::new(name, Ok(value), scope, format));
        }
    }
    // Vectors are long, and would push the others out of view.
    values.sort_by_key(|variable| {
        variable.details.as_ref().is_some_and(|it| it.kind == ValueKind::Vector)
    });
    values
}
