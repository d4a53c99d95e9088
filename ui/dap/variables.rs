//! Scopes, variables and expressions: listing them page by page, and setting them.

use std::ops::Range;

use anyhow::{Context, bail};
use lanedb::debugger::Focus;
use lanedb::types::Kind;
use lanedb::value::{Format, Renderer, Scope, Value};
use lanedb::view::snapshot::has_lanes;
use lanedb::view::{ValueNode, register_values};
use lanedb::{Address, Debugger, ThreadId};
use lanedb_arch::register::{General, Register};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::adapter::{Adapter, any_focus};
use super::lanes::{Lanes, remark};
use super::protocol::{Answer, Refusal};
use super::stack::Handles;

/// The most children in one answer. For an editor that does not page, a longer array has stretches.
const MOST_CHILDREN: u64 = 10_000;
/// The most elements of a value that is copied to the clipboard.
const MOST_COPIED: u64 = 1 << 20;

#[derive(Default)]
pub struct Variables {
    handles: Handles<Handle>,
    /// The results of expressions, and whether each may be evaluated again.
    results: Vec<(ValueNode, bool)>,
    /// What a step out of a function has returned.
    pub returned: Option<(ThreadId, Value)>,
}

/// The way to something that unfolds. It is followed anew each time, so values are never stale.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Handle {
    focus: Option<Focus>,
    root: Root,
    path: Vec<Step>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Root {
    Locals,
    Registers,
    Lanes,
    Results,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Step {
    Child(u64),
    Stretch(u64),
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub struct ValueFormat {
    hex: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Scopes {
    frame_id: i64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ListVariables {
    variables_reference: i64,
    filter: Option<String>,
    #[serde(default)]
    start: u64,
    #[serde(default)]
    count: u64,
    #[serde(default)]
    format: ValueFormat,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SetVariable {
    variables_reference: i64,
    name: String,
    value: String,
    #[serde(default)]
    format: ValueFormat,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Evaluate {
    pub expression: String,
    pub frame_id: Option<i64>,
    #[serde(default)]
    context: String,
    #[serde(default)]
    format: ValueFormat,
}

#[derive(Deserialize)]
pub struct SetExpression {
    #[serde(flatten)]
    target: Evaluate,
    value: String,
}

impl Variables {
    pub fn clear(&mut self) {
        self.handles.clear();
        (self.results, self.returned) = Default::default();
    }
}

impl Handle {
    fn then(&self, step: Step) -> Self {
        Self { path: [&self.path[..], &[step]].concat(), ..*self }
    }
}

fn with_scope<T>(debugger: &Debugger, focus: Option<Focus>, work: impl FnOnce(Scope) -> T) -> T {
    let (process, frame) = (debugger.process(focus), debugger.frame(focus).ok());
    work(Scope { debuggee: debugger.debuggee(), process, frame: frame.as_ref() })
}

/// Evaluates an expression that an editor repeats at will, and so must not change the program.
pub fn look_at(debugger: &mut Debugger, focus: Option<Focus>, text: &str) -> lanedb::Result<Value> {
    debugger.without_effects(|debugger| debugger.evaluator(focus).evaluate_text(text))
}

fn format_for(debugger: &Debugger, ValueFormat { hex }: ValueFormat) -> Format {
    let usual = debugger.options.format;
    Format { is_pretty: false, radix: hex.then_some('x').or(usual.radix), ..usual }
}

impl Adapter {
    pub fn scopes(&mut self, debugger: &Debugger, Scopes { frame_id }: Scopes) -> Answer {
        let focus = Some(*self.frames.get(frame_id, "frame")?);
        let has_lanes = has_lanes(debugger, &debugger.frame(focus)?);
        let mut scope = |name: &str, root, hint: Option<&str>| {
            json!({
                "name": name,
                "presentationHint": hint,
                "variablesReference": self.variables.handles.insert(Handle { focus, root, path: Vec::new() }),
                "expensive": root == Root::Registers,
            })
        };
        let mut scopes = vec![scope("Locals", Root::Locals, Some("locals"))];
        scopes.extend(has_lanes.then(|| scope("Lanes", Root::Lanes, None)));
        scopes.push(scope("Registers", Root::Registers, Some("registers")));
        Ok(json!({"scopes": scopes}))
    }

    /// The variables or the registers of a frame.
    fn members(&self, debugger: &Debugger, handle: &Handle) -> anyhow::Result<Vec<ValueNode>> {
        let frame = debugger.frame(handle.focus)?;
        if handle.root == Root::Registers {
            let vector = debugger.debuggee().target().vector_state(frame.thread);
            let general = General::LISTED.into_iter().map(Register::from);
            let all: Vec<_> = general.chain(vector.iter().flat_map(|it| it.registers())).collect();
            let node = |(register, value): (&Register, _)| {
                ValueNode::root(&format!("${register}"), value).named(register.to_string())
            };
            return Ok(all.iter().zip(register_values(debugger, &frame, &all)).map(node).collect());
        }
        let returned = self.variables.returned.clone();
        let returned = returned.filter(|it| handle.focus == Some(Focus::innermost(it.0)));
        let returned = returned.map(|it| ValueNode::nameless("(returned)".into(), Ok(it.1)));
        Ok(returned.into_iter().chain(ValueNode::of_frame(debugger, &frame)).collect())
    }

    /// The value that `handle` leads to. `None` for a scope.
    fn follow(
        &self,
        debugger: &mut Debugger,
        handle: &Handle,
    ) -> anyhow::Result<Option<ValueNode>> {
        let Some((&Step::Child(first), steps)) = handle.path.split_first() else { return Ok(None) };
        let root = match self.variables.results.get(first as usize) {
            _ if handle.root != Root::Results => {
                self.members(debugger, handle)?.into_iter().nth(first as usize)
            }
            Some((node, true)) => {
                let value = look_at(debugger, handle.focus, &node.expression);
                Some(ValueNode::root(&node.expression, value))
            }
            kept => kept.map(|it| it.0.clone()),
        };
        let node = with_scope(debugger, handle.focus, |scope| {
            steps.iter().try_fold(root?, |node, step| match *step {
                Step::Child(at) => node.children(scope, at..at + 1).pop(),
                Step::Stretch(at) => node.stretches(scope)?.into_iter().nth(at as usize),
            })
        });
        node.map(Some).context("that value is no longer there")
    }

    pub fn list_variables(&mut self, debugger: &mut Debugger, arguments: ListVariables) -> Answer {
        let ListVariables { variables_reference, filter, start, count, format } = arguments;
        let handle = self.variables.handles.get(variables_reference, "variable")?.clone();
        let page = start..start.saturating_add(if count == 0 {
            MOST_CHILDREN
        } else {
            count.min(MOST_CHILDREN)
        });
        let is_wanted =
            |is_indexed| filter.as_ref().is_none_or(|it| (it == "indexed") == is_indexed);
        let mut body = json!({"variables": []});
        if handle.root == Root::Lanes {
            if is_wanted(!handle.path.is_empty()) {
                body["variables"] = paged(self.lane_rows(debugger, &handle)?, &page).collect();
            }
            return Ok(body);
        }
        let node = self.follow(debugger, &handle)?;
        let format = format_for(debugger, format);
        let rows = with_scope(debugger, handle.focus, |scope| {
            let length = node.as_ref().and_then(|node| node.length(scope));
            if !is_wanted(length.is_some()) {
                return Ok(Vec::new());
            }
            let is_too_long = count == 0 && length.is_some_and(|length| length > page.end);
            let stretches = node
                .as_ref()
                .filter(|_| is_too_long && start == 0)
                .and_then(|it| it.stretches(scope));
            let (step, nodes): (fn(u64) -> Step, Vec<_>) = match (stretches, &node) {
                (Some(stretches), _) => (Step::Stretch, stretches),
                (None, Some(node)) => (Step::Child, node.children(scope, page.clone())),
                (None, None) => {
                    (Step::Child, paged(self.members(debugger, &handle)?, &page).collect())
                }
            };
            let mut rows = Vec::new();
            for (at, node) in (start..page.end).zip(&nodes) {
                debugger.interrupter.check()?;
                let mut row = self.describe(scope, node, &handle.then(step(at)), format);
                row["name"] = if node.name.is_empty() { "<anonymous>" } else { &node.name }.into();
                row["evaluateName"] = Some(&*node.expression).filter(|it| !it.is_empty()).into();
                rows.push(row);
            }
            if is_too_long && rows.len() as u64 == MOST_CHILDREN {
                rows.push(remark("…", &format!("{} more", length.unwrap_or(0) - page.end)));
            }
            anyhow::Ok(rows)
        });
        body["variables"] = rows?.into();
        Ok(body)
    }

    fn lane_rows(&mut self, debugger: &Debugger, handle: &Handle) -> anyhow::Result<Vec<Json>> {
        let Some(lanes) = Lanes::of(debugger, &debugger.frame(handle.focus)?) else {
            return Ok(Vec::new());
        };
        Ok(match handle.path[..] {
            [Step::Child(row)] => lanes.cells(row as usize),
            _ => lanes
                .rows(|row| self.variables.handles.insert(handle.then(Step::Child(row as u64)))),
        })
    }

    /// The members that a variable shares with the answers to `evaluate` and `setVariable`.
    fn describe(
        &mut self,
        scope: Scope,
        node: &ValueNode,
        handle: &Handle,
        format: Format,
    ) -> Json {
        let (Ok(value), Ok(shown)) = (&node.value, node.shown(scope)) else {
            let error = node.value.as_ref().err().map(|error| format!("<{error}>"));
            return json!({"value": error, "variablesReference": 0});
        };
        let is_word =
            handle.root == Root::Registers && handle.path.len() == 1 && value.ty.is_scalar();
        let format = Format { radix: is_word.then_some('x').or(format.radix), ..format };
        let is_pointer =
            matches!(shown.ty.kind(), Kind::Pointer(_)) || is_word && value.ty.size() == 8;
        let target = is_pointer.then(|| shown.number(scope).ok()).flatten();
        let target = target.map(|number| Address(number.integer() as u64));
        let length = node.length(scope).filter(|_| shown.has_children());
        let unfolds = shown.has_children() && target != Some(Address(0)) && length != Some(0);
        json!({
            "value": Renderer::new(scope, format).text(&shown),
            "type": value.ty.to_string(),
            "variablesReference": if unfolds { self.variables.handles.insert(handle.clone()) } else { 0 },
            "indexedVariables": length.filter(|_| unfolds).map(|it| it.min(i32::MAX as u64)),
            "memoryReference": target.or(shown.address()).filter(|at| at.0 != 0),
        })
    }

    /// The child that the editor shows as `name`, with the frame that it is in.
    pub fn find_child(
        &mut self,
        debugger: &mut Debugger,
        reference: i64,
        name: &str,
    ) -> anyhow::Result<(Option<Focus>, ValueNode)> {
        let handle = self.variables.handles.get(reference, "variable")?.clone();
        let is_it = |node: &ValueNode| node.name == name;
        let child = if handle.root == Root::Lanes {
            let index = |name: &str| name.split(' ').next().map(String::from);
            let rows = self.lane_rows(debugger, &handle)?;
            let row = rows.iter().find(|row| row["name"].as_str().and_then(index) == index(name));
            let text = row.and_then(|row| row["evaluateName"].as_str());
            let text = text.context("that is not in a register")?;
            Some(ValueNode::root(text, look_at(debugger, handle.focus, text)))
        } else if let Some(parent) = self.follow(debugger, &handle)? {
            with_scope(debugger, handle.focus, |scope| {
                let index = |name: &str| name.trim_matches(['[', ']']).parse::<i64>().ok();
                let element = || {
                    let first = index(&parent.children(scope, 0..1).pop()?.name)?;
                    let at = u64::try_from(index(name)?.checked_sub(first)?).ok()?;
                    parent.children(scope, at..at + 1).pop().filter(is_it)
                };
                element().or_else(|| parent.children(scope, 0..u64::MAX).into_iter().find(is_it))
            })
        } else {
            self.members(debugger, &handle)?.into_iter().find(is_it)
        };
        Ok((handle.focus, child.with_context(|| format!("there is no \"{name}\" here"))?))
    }

    pub fn set_variable(&mut self, debugger: &mut Debugger, arguments: SetVariable) -> Answer {
        let SetVariable { variables_reference, name, value, format } = arguments;
        let (focus, target) = self.find_child(debugger, variables_reference, &name)?;
        let stored = debugger.evaluator(focus).assign_text(target.value?, &value)?;
        Ok(self.after_assignment(debugger, focus, &target.expression, stored, format))
    }

    pub fn set_expression(&mut self, debugger: &mut Debugger, arguments: SetExpression) -> Answer {
        let Evaluate { expression, frame_id, format, .. } = arguments.target;
        let focus = self.focus_of(debugger, frame_id)?;
        let mut evaluator = debugger.evaluator(focus);
        let target = evaluator.evaluate_text(&expression)?;
        let stored = evaluator.assign_text(target, &arguments.value)?;
        Ok(self.after_assignment(debugger, focus, &expression, stored, format))
    }

    fn after_assignment(
        &mut self,
        debugger: &mut Debugger,
        focus: Option<Focus>,
        expression: &str,
        stored: Value,
        format: ValueFormat,
    ) -> Json {
        self.client.invalidate_variables();
        let is_repeatable = look_at(debugger, focus, expression).is_ok();
        let node = ValueNode::root(expression, Ok(stored));
        self.keep(debugger, focus, node, is_repeatable, format_for(debugger, format))
    }

    pub fn focus_of(
        &self,
        debugger: &Debugger,
        frame: Option<i64>,
    ) -> anyhow::Result<Option<Focus>> {
        let named = frame.map(|id| self.frames.get(id, "frame")).transpose()?;
        Ok(named.copied().or_else(|| any_focus(debugger)))
    }

    pub fn evaluate(&mut self, debugger: &mut Debugger, arguments: &Evaluate) -> Answer {
        if !self.is_running() {
            let focus = self.focus_of(debugger, arguments.frame_id)?;
            return self.evaluate_in(debugger, focus, arguments);
        }
        // Only globals mean anything in a run, and their values are stale at once.
        let process = debugger.process(any_focus(debugger));
        let format = format_for(debugger, arguments.format);
        let mut evaluator = lanedb::expr::Evaluator::new(debugger, process, None);
        let Ok(value) = evaluator.evaluate_text(&arguments.expression) else {
            bail!(Refusal::NotStopped)
        };
        let text = Renderer::new(evaluator.scope(), format).text(&value);
        Ok(json!({"result": text, "type": value.ty.to_string(), "variablesReference": 0}))
    }

    pub fn evaluate_in(
        &mut self,
        debugger: &mut Debugger,
        focus: Option<Focus>,
        Evaluate { expression, context, format, .. }: &Evaluate,
    ) -> Answer {
        let is_repeatable = !["repl", ""].contains(&&**context);
        let value = match is_repeatable {
            true => look_at(debugger, focus, expression),
            false => debugger.evaluator(focus).evaluate_text(expression),
        }?;
        let mut format = format_for(debugger, *format);
        if context == "clipboard" {
            format = Format { elements: MOST_COPIED, repeats: u64::MAX, ..format };
        }
        // One that cannot be read is an error here, and not a remark in place of a value.
        if value.ty.is_scalar() && value.absence().is_none() {
            with_scope(debugger, focus, |scope| value.fetched(scope))?;
        }
        let node = ValueNode::root(expression, Ok(value));
        let mut answer = self.keep(debugger, focus, node, is_repeatable, format);
        answer["result"] = answer["value"].take();
        Ok(answer)
    }

    /// Describes a result, and keeps it for the editor to unfold.
    pub fn keep(
        &mut self,
        debugger: &Debugger,
        focus: Option<Focus>,
        node: ValueNode,
        is_repeatable: bool,
        format: Format,
    ) -> Json {
        let path = vec![Step::Child(self.variables.results.len() as u64)];
        let handle = Handle { focus, root: Root::Results, path };
        let answer =
            with_scope(debugger, focus, |scope| self.describe(scope, &node, &handle, format));
        if answer["variablesReference"] != 0 {
            self.variables.results.push((node, is_repeatable));
        }
        answer
    }
}

fn paged<T>(all: Vec<T>, page: &Range<u64>) -> impl Iterator<Item = T> {
    all.into_iter().take(page.end as usize).skip(page.start as usize)
}
