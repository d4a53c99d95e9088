//! Locals and watches, as trees that the user unfolds.

use std::collections::BTreeMap;
use std::ops::Range;

use lanedb_arch::lane::LaneType;

use super::{Rows, Standing, Wanted};
use crate::debuggee::Frame;
use crate::value::{Format, Renderer, Scope, Value};
use crate::view::Variable;
use crate::{Result, Session};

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
    /// How a command would name it.
    pub expression: String,
    pub value: String,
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

/// A row whose value has not been read yet.
struct Node {
    row: VariableRow,
    value: Result<Value>,
    format: Format,
}

impl Node {
    fn root(name: &str, value: Result<Value>, format: Format) -> Self {
        let row =
            VariableRow { path: vec![name.into()], expression: name.into(), ..Default::default() };
        Self { row, value, format: Format { elements: ELEMENTS_IN_A_ROW, ..format } }
    }

    fn child(&self, label: String, value: Result<Value>, scope: Scope) -> Self {
        let parent = &self.row.expression;
        let is_simple = parent.chars().all(|it| it.is_alphanumeric() || "_$.:[]".contains(it));
        let whole = if is_simple { parent.clone() } else { format!("({parent})") };
        let expression = match label.chars().next() {
            Some('[') => {
                whole
                    + &self.lane_type(scope).map(|it| format!(".{it}")).unwrap_or_default()
                    + &label
            }
            Some('*') => format!("*{whole}"),
            // A base class, whose members are named as the object's own.
            Some('<') => whole,
            _ => format!("{whole}.{label}"),
        };
        let path = [&self.row.path[..], &[label]].concat();
        let row = VariableRow { path, expression, display: self.row.display, ..Default::default() };
        Self { row, value, format: self.format }
    }

    fn lane_type(&self, scope: Scope) -> Option<LaneType> {
        self.value.as_ref().ok()?.as_vector(scope)?.ty.lanes()?.0.as_lane()
    }

    fn read(&self, scope: Scope) -> VariableRow {
        let row = self.row.clone();
        match &self.value {
            _ if !row.value.is_empty() => row,
            Err(error) => VariableRow { value: format!("<{error}>"), ..row },
            Ok(value) => VariableRow {
                value: Renderer::new(scope, self.format).text(value),
                type_name: value.ty.to_string(),
                lane_type: self.lane_type(scope),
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
        if let (Ok(value), Some(&limit)) = (&node.value, unfolded.get(&node.row.path)) {
            let children = value.children(scope, limit + 1).into_iter();
            let mut children: Vec<_> =
                children.map(|(label, value)| node.child(label, value, scope)).collect();
            if children.len() as u64 > limit {
                children.truncate(limit as usize);
                children.iter_mut().rev().take(1).for_each(|last| last.row.has_more_after = true);
            }
            waiting.extend(children.into_iter().rev());
        }
        nodes.push(node);
    }
    Rows::load(nodes.len(), None, wanted, |rows| {
        nodes[rows].iter().map(|it| it.read(scope)).collect()
    })
}

impl Session {
    /// The parameters, and then the variables from the innermost block outwards.
    pub(super) fn local_rows(&self, frame: &Frame, wanted: &Wanted) -> Rows<VariableRow> {
        let scope = Scope::of_frame(&self.debuggee, frame);
        let all =
            [true, false].into_iter().flat_map(|parameters| self.variables(frame, parameters));
        let roots = all.map(|(name, value)| Node::root(name, value, self.settings.format));
        tree(roots.collect(), scope, &wanted.unfolded, &wanted.locals)
    }

    pub(super) fn watch_rows(&mut self, wanted: &Wanted) -> Rows<VariableRow> {
        let mut roots = Vec::new();
        for (number, text) in self.display_texts() {
            // With a /FORMAT, it is shown as `display` shows it.
            let formatted = text.starts_with('/').then(|| self.display_value(number, text.clone()));
            let value = self.evaluator().evaluate_text(&text);
            let mut root = Node::root(&text, value, self.settings.format);
            match formatted {
                Some(Ok(shown)) => root.row.value = shown.value,
                Some(Err(error)) => root.value = Err(error),
                None => {}
            }
            root.row.display = Some(number);
            roots.push(root);
        }
        tree(roots, self.evaluator().scope(), &wanted.unfolded, &wanted.watches)
    }

    /// The numbers, pointers and vectors among the variables that a line names.
    pub(super) fn line_values(
        &self,
        selected: &Frame,
        standing: Option<&Standing>,
    ) -> Vec<Variable> {
        let caller = standing.and_then(|it| self.debuggee.frame(selected.thread, it.caller?).ok());
        let frame = caller.as_ref().unwrap_or(selected);
        let text = standing.and_then(|standing| self.numbered_line(&standing.place).text);
        let Some(text) = text.filter(|text| text.len() <= LONGEST_LINE) else { return Vec::new() };
        let scope = Scope::of_frame(&self.debuggee, frame);
        let (mut locals, mut values) = (scope.locals(), Vec::new());
        let is_in_name = |letter: char| letter.is_alphanumeric() || letter == '_';
        let mut before = "";
        for piece in text.split_inclusive(|letter| !is_in_name(letter)) {
            let start = before.len();
            let is_member =
                before.ends_with(['.', '%']) && !before.ends_with("..") || before.ends_with("->");
            before = &text[..start + piece.len()];
            let name = scope.canonical(piece.trim_end_matches(|letter| !is_in_name(letter)));
            let Some(&local) = locals.iter().find(|local| !is_member && local.name == name) else {
                continue;
            };
            locals.retain(|other| other.name != name);
            let is_worth_it = |value: &Value| {
                value.absence().is_none()
                    && (value.ty.is_scalar() || value.as_vector(scope).is_some())
            };
            let value =
                scope.read_local(local).map(|value| self.values.formatted(&name, value, scope));
            if let Some(value) = value.ok().filter(is_worth_it) {
                values.push(Variable {
                    name,
                    value: Renderer::new(
                        scope,
                        Format { elements: ELEMENTS_IN_A_ROW, ..self.settings.format },
                    )
                    .text(&value),
                });
            }
        }
        // Vectors are long, and would push the others out of view.
        values.sort_by_key(|variable| variable.value.starts_with('{'));
        values
    }
}
