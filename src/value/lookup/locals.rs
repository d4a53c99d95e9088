//! The variables that a function can see without looking outside it.

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::enumerator_value;
use super::levels::imported_name;
use super::resolve::{Search, Wanted};
use crate::debuggee::Frame;
use crate::error::error;
use crate::lang::Feature;
use crate::symbols::{Die, Function, OwnedDie};
use crate::types::{DEEPEST_TYPE, Type, is_set};
use crate::value::location::Locator;
use crate::value::{Scope, Value};
use crate::{Address, FileAddress, Result, lang};

const MOST_KNOWN_PLACES: usize = 4096;

type Place = ((usize, usize), Address);

thread_local! {
    /// Backtraces and conditions ask about the same few places again and again. The function keeps
    /// its image alive, so its key is not used again.
    static KNOWN: RefCell<FxHashMap<Place, KnownPlace>> = RefCell::default();
}

struct KnownPlace {
    _function: Function,
    locals: Vec<Local>,
    /// Names that have turned out to mean nothing within the function.
    foreign_names: FxHashSet<String>,
}

/// Clears the cache of variables, so that it keeps no old image alive.
pub(crate) fn forget_known_locals() {
    KNOWN.take();
}

/// A variable or parameter of a function.
#[derive(Clone)]
pub struct Local {
    pub name: Rc<str>,
    pub die: Rc<OwnedDie>,
    pub is_parameter: bool,
    /// Whether an inner block gives its name to something outside the function.
    is_hidden: bool,
}

/// The children of a block, and those that only its abstract origin still has.
fn declarations(block: Die) -> Vec<Die> {
    let own: Vec<_> = block.children().collect();
    let Some(origin) = block.reference(gimli::DW_AT_abstract_origin) else { return own };
    let mut copies: Vec<_> =
        own.into_iter().map(|die| (die.reference(gimli::DW_AT_abstract_origin), die)).collect();
    // Parameters keep the order in which they were declared.
    let mut all: Vec<_> = (origin
        .children()
        .filter(|die| die.tag() != gimli::DW_TAG_lexical_block))
    .map(|die| {
        copies.iter().position(|copy| copy.0 == Some(die)).map_or(die, |at| copies.remove(at).1)
    })
    .collect();
    all.extend(copies.into_iter().map(|copy| copy.1));
    all
}

/// What each block of `function` around `pc` declares, from the innermost outwards.
fn visible_blocks(function: &Function, pc: Address) -> Vec<Vec<Die<'_>>> {
    let pc = FileAddress((pc - function.module().bias).0);
    let (mut blocks, mut waiting) = (Vec::new(), vec![function.die()]);
    while let Some(block) = waiting.pop().filter(|_| blocks.len() < 16 * DEEPEST_TYPE) {
        let declared = declarations(block);
        let is_entered = |die: &&Die| match die.tag() {
            gimli::DW_TAG_lexical_block => die
                .covers(pc)
                .unwrap_or_else(|| lang::rules(function.language()).enters_blocks_without_code()),
            gimli::DW_TAG_GNU_formal_parameter_pack | gimli::DW_TAG_common_block => true,
            _ => false,
        };
        waiting.extend(declared.iter().filter(is_entered));
        blocks.push(declared);
    }
    blocks.reverse();
    blocks
}

/// The variables and parameters of `function` that are in scope at `pc`, innermost first.
pub(crate) fn locals_at(function: &Function, pc: Address) -> Vec<Local> {
    with_known_place(function, pc, |place| place.locals.clone())
}

fn with_known_place<T>(
    function: &Function,
    pc: Address,
    work: impl FnOnce(&mut KnownPlace) -> T,
) -> T {
    let place = (function.die().key(), pc - function.module().bias);
    KNOWN.with_borrow_mut(|known| {
        if known.len() == MOST_KNOWN_PLACES {
            known.clear();
        }
        work(known.entry(place).or_insert_with(|| KnownPlace {
            _function: function.clone(),
            locals: read_locals(function, pc),
            foreign_names: FxHashSet::default(),
        }))
    })
}

fn read_locals(function: &Function, pc: Address) -> Vec<Local> {
    let (mut locals, mut hidden) = (Vec::new(), Vec::new());
    for block in visible_blocks(function, pc) {
        let own = block.iter().copied().filter_map(as_local);
        locals.extend(own.map(|it| Local { is_hidden: hidden.contains(&&*it.name), ..it }));
        hidden.extend(block.into_iter().filter_map(outside_name));
    }
    locals
}

/// The name that `using` or `extern` declares.
fn outside_name(die: Die<'_>) -> Option<&str> {
    let is_extern = die.tag() == gimli::DW_TAG_variable && is_set(die, gimli::DW_AT_declaration);
    if is_extern { die.name() } else { imported_name(die) }
}

fn as_local(die: Die) -> Option<Local> {
    let is_parameter = die.tag() == gimli::DW_TAG_formal_parameter;
    let is_variable = matches!(die.tag(), gimli::DW_TAG_variable | gimli::DW_TAG_constant)
        && !is_set(die, gimli::DW_AT_declaration);
    let name = (is_parameter || is_variable).then(|| die.name())??;
    Some(Local { name: name.into(), die: Rc::new(die.into()), is_parameter, is_hidden: false })
}

impl<'a> Scope<'a> {
    pub fn locals(&self) -> Vec<Local> {
        self.frame
            .zip(self.function())
            .map(|(frame, function)| locals_at(function, frame.naming_pc()))
            .unwrap_or_default()
    }

    /// The variable or parameter of the frame that `name` means.
    pub(crate) fn local_named(&self, name: &str) -> Option<Local> {
        let named =
            self.known_place(|place| place.locals.iter().find(|it| *it.name == *name).cloned());
        named?.filter(|it| !it.is_hidden)
    }

    fn known_place<T>(&self, work: impl FnOnce(&mut KnownPlace) -> T) -> Option<T> {
        Some(with_known_place(self.function()?, self.frame?.naming_pc(), work))
    }

    pub fn read_local(&self, local: &Local) -> Result<Value> {
        Locator::new(*self, &self.home_module().ok_or(crate::Error::NotRunning)?)
            .variable(local.die.get())
            .map(|value| value.with_lanes_of_variable(local.die.get(), *self))
    }

    /// A variable of the frame, a parameter of its template, a member of its `this`, an enumerator
    /// that it declares, or a variable of its host.
    pub fn local(&self, name: &str) -> Option<Result<Value>> {
        let name = self.canonical(name);
        if self.known_place(|place| place.foreign_names.contains(&name)) == Some(true) {
            return None;
        }
        let found = self.search_local(&name);
        // What `this` has may depend on memory.
        if found.is_none()
            && ["this", "__closure"].iter().all(|it| self.local_named(it).is_none())
            && self.host_declaring(&name).is_none()
        {
            self.known_place(|place| place.foreign_names.insert(name));
        }
        found
    }

    fn search_local(&self, name: &str) -> Option<Result<Value>> {
        let find = |name: &str| self.local_named(name).map(|local| self.read_local(&local));
        if let Some(variable) = find(name) {
            return Some(variable);
        }
        let declared = self.declared_here();
        if declared.iter().any(|&it| outside_name(it) == Some(name)) {
            return None;
        }
        let member = || {
            let this = find("this").or_else(|| find("__closure"))?.ok()?;
            let object = this.target(*self).unwrap_or_else(|_| {
                Value::absent(
                    this.ty.pointee().cloned().unwrap_or(Type::void()),
                    crate::value::Absence::OptimisedOut,
                )
            });
            object.member(name, *self)
        };
        let enumerator = || {
            let enums =
                declared.iter().copied().filter(|die| die.tag() == gimli::DW_TAG_enumeration_type);
            enums
                .flat_map(Die::children)
                .find(|die| die.name() == Some(name))
                .and_then(enumerator_value)
                .map(Ok)
        };
        self.template_value(name)
            .map(Ok)
            .or_else(member)
            .or_else(enumerator)
            .or_else(|| self.of_host(name))
    }

    pub(super) fn declared_here(&self) -> Vec<Die<'a>> {
        self.blocks_here().concat()
    }

    pub(super) fn blocks_here(&self) -> Vec<Vec<Die<'a>>> {
        self.frame
            .zip(self.function())
            .map(|(frame, function)| visible_blocks(function, frame.naming_pc()))
            .unwrap_or_default()
    }

    /// The function whose variable `name` is, if the frame's own is nested in it, as the body of
    /// an OpenMP region or an internal procedure of Fortran is.
    pub fn host_declaring(&self, name: &str) -> Option<Die<'a>> {
        let is_block =
            |die: &Die| matches!(die.tag(), gimli::DW_TAG_lexical_block | gimli::DW_TAG_subprogram);
        let outer = |die: &Die<'a>| die.declaration().parent().filter(is_block);
        let name = self.canonical(name);
        let is_named = |die: Die| as_local(die).is_some_and(|local| *local.name == *name);
        let is_it = |die: Die| {
            is_named(die) || die.tag() == gimli::DW_TAG_common_block && die.children().any(is_named)
        };
        let blocks =
            std::iter::successors(outer(&self.function()?.die()), outer).take(DEEPEST_TYPE);
        let mut declaring = blocks.skip_while(|block| !block.children().any(is_it));
        let host = declaring.find(|block| block.tag() == gimli::DW_TAG_subprogram)?;
        let is_hidden = self.locals().iter().any(|local| *local.name == *name)
            || self.rules().has(Feature::Modules)
                && Search::new(*self, Wanted::Value).is_imported_here(&name);
        (!is_hidden).then(|| host.declaration())
    }

    /// The call of the enclosing function that this one belongs to. In a recursion that need not be
    /// the nearest.
    fn statically_linked_frame(&self) -> Option<Frame> {
        let (own, function) = (self.frame?, self.function()?);
        let base = Locator::new(*self, function.module())
            .attribute(function.die(), gimli::DW_AT_static_link)?;
        self.debuggee.find_frame(own.thread, |it| {
            it.level > own.level
                && it.call.cfa == Some(Address(base as u64))
                && it.function.as_ref().is_some_and(|function| !function.is_inlined())
        })
    }

    fn of_host(&self, name: &str) -> Option<Result<Value>> {
        let (host, own) = (self.host_declaring(name)?, self.frame?);
        let is_host = |frame: &Frame| {
            frame.function.as_ref().is_some_and(|it| it.die().declaration() == host)
        };
        let outer = |frame: &Frame| Scope::of_frame(self.debuggee, frame).statically_linked_frame();
        let linked = std::iter::successors(outer(own), outer).find(is_host);
        let on_own_stack = linked.or_else(|| {
            self.debuggee.find_frame(own.thread, |it| it.level > own.level && is_host(it))
        });
        // A worker of OpenMP shares the variables of the one thread that has started the region.
        let on_another = || {
            let threads = self.debuggee.target().threads().into_iter();
            let mut frames = threads
                .filter(|thread| thread.process == own.process)
                .filter_map(|thread| self.debuggee.find_frame(thread.id, is_host));
            frames.next().filter(|_| frames.next().is_none())
        };
        let Some(frame) = on_own_stack.or_else(on_another) else {
            let host = host.name().unwrap_or_default();
            return Some(Err(error!(
                Unavailable,
                "{name} belongs to {host}, whose frame cannot be told"
            )));
        };
        let scope = Scope::of_frame(self.debuggee, &frame);
        let local = scope.locals().into_iter().find(|local| *local.name == *name)?;
        Some(scope.read_local(&local).map(Value::seen_from_another_frame))
    }
}
