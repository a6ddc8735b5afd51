//! Evaluates HCL expressions as far as possible without running Terraform. Anything that cannot be
//! evaluated becomes an unknown value.

use std::cell::RefCell;
use std::collections::HashMap;

use super::budget::{self, Budget};
use super::value::total_size;
use super::value::{Evaluated, Failure, Text, Value, is_normal};
use super::{Block, Expr, Form, functions};
use crate::syntax::hcl::types;

/// The supported operators, from lowest precedence to highest. Any other operator gives an unknown
/// value.
const PRECEDENCE: [&[&str]; 3] = [&["||"], &["&&"], &["==", "!="]];

/// These functions pick one item of a collection, and never read the rest.
const LOOKUPS: [&str; 3] = ["lookup", "element", "length"];

/// The names and functions that one kind of file has.
pub trait Scope {
    /// The value of a reference such as `local.name`. None if this scope has no such `root`.
    fn variable(&self, root: &str, name: &str) -> Option<Evaluated>;

    /// Calls a function that this scope defines. Returns `None` if the scope has no such function,
    /// or cannot evaluate it.
    fn call(&self, _function: &str, _arguments: &[Value]) -> Option<Evaluated> {
        None
    }

    /// The result of `yamldecode(file(path))`. None if this scope reads no files, or cannot decode this one.
    fn decode_file(&self, _path: &str) -> Option<Evaluated> {
        None
    }

    /// The budget that all of this scope's expressions share.
    fn budget(&self) -> Option<&Budget> {
        None
    }
}

/// The scope of a file that can refer to nothing.
pub struct NoNames;

impl Scope for NoNames {
    fn variable(&self, _: &str, _: &str) -> Option<Evaluated> {
        None
    }
}

/// Evaluates an expression. An expression that fails gives an unknown value.
pub fn evaluate(expr: &Expr, scope: &dyn Scope) -> Value {
    match attempt(expr, scope) {
        Ok(value) => value,
        Err(Failure) => as_written(expr),
    }
}

fn as_written(expr: &Expr) -> Value {
    Value::unknown(expr.canonical())
}

/// Builds the unknown value for an expression that vend does not evaluate. The value changes
/// whenever the expression's text changes, or any value that the text refers to.
fn unevaluated(expr: &Expr, scope: &dyn Scope) -> Value {
    let mut parts = vec![as_written(expr)];
    for word in expr
        .source()
        .split(|c: char| !c.is_alphanumeric() && !"._-".contains(c))
    {
        let mut steps = word.split('.');
        if let (Some(root), Some(name)) = (steps.next(), steps.next())
            && let Some(Ok(value)) = scope.variable(root, name)
        {
            parts.push(steps.fold(value, |value, step| value.get(step).unwrap_or(value)));
        }
    }
    derived("expression", &parts)
}

/// Pays for reading some values in full, and says whether the budget allows that.
fn afford(values: &[Value]) -> bool {
    budget::spend(total_size(values))
}

/// Like [`Value::derived`], which reads all of the values that it is given.
fn derived(what: &str, from: &[Value]) -> Value {
    Value::derived(what, if afford(from) { from } else { &[] })
}

/// A block as a map: its attributes, and its blocks under their kinds.
pub fn evaluate_block(block: &Block, scope: &dyn Scope) -> Value {
    let attributes = block
        .attributes
        .iter()
        .map(|(name, expr)| (name.clone(), evaluate(expr, scope)));
    Value::map(
        attributes.chain(
            block
                .blocks
                .iter()
                .map(|inner| (inner.kind.clone(), evaluate_block(inner, scope))),
        ),
    )
}

fn attempt(expr: &Expr, scope: &dyn Scope) -> Evaluated {
    budget::step(scope.budget(), || paid_for(expr, by_form(expr, scope)?))
        .unwrap_or_else(|| Ok(as_written(expr)))
}

/// Charges the budget for the value of `expr`. A collection is shared instead of copied, so it costs
/// its size only when it is the final result.
fn paid_for(expr: &Expr, value: Value) -> Evaluated {
    let is_shared = matches!(value, Value::List(_) | Value::Map(_)) && !budget::is_outermost();
    let is_rewritten = matches!(&value, Value::Text(text) if text.0.iter().any(|piece| !piece.text.is_ascii()) && !is_normal(&text.to_string()));
    let is_paid = is_shared || budget::spend(value.size());
    Ok(if is_paid && !is_rewritten {
        value
    } else {
        as_written(expr)
    })
}

fn by_form(expr: &Expr, scope: &dyn Scope) -> Evaluated {
    Ok(match &expr.form {
        Form::Text(text) => Value::Text(Text::written(text, expr)),
        Form::Word(word) => match word.as_str() {
            "null" => Value::Null,
            "true" => Value::Bool(true),
            "false" => Value::Bool(false),
            _ => word
                .parse()
                .map_or_else(|_| as_written(expr), Value::Number),
        },
        Form::List(items) => Value::list(all(items, scope)?),
        Form::Object(entries) if entries.iter().all(|(key, _)| is_normal(key)) => {
            let each = entries
                .iter()
                .map(|(key, value)| Ok((key.clone(), attempt(value, scope)?)));
            Value::map(each.collect::<Result<Vec<_>, Failure>>()?)
        }
        Form::ComputedObject(entries) => {
            let mut known = Vec::new();
            for (key, value) in entries {
                let Some(key) = attempt(key, scope)?.known_text() else {
                    return Ok(unevaluated(expr, scope));
                };
                known.push((key, attempt(value, scope)?));
            }
            Value::map(known)
        }
        Form::Call(function, arguments) => return call(function, arguments, scope),
        Form::Template(parts) => match parts.as_slice() {
            [only] => return attempt(only, scope),
            _ => match all(parts, scope)? {
                values if afford(&values) => Value::Text(Text(
                    values.iter().flat_map(|part| part.to_text().0).collect(),
                )),
                _ => as_written(expr),
            },
        },
        Form::Path(value, steps) => return path(value, steps, scope),
        Form::Not(inner) => match attempt(inner, scope)? {
            Value::Bool(flag) => Value::Bool(!flag),
            other => derived("not", &[other]),
        },
        Form::Operation(operands, operators) => match all(operands, scope) {
            Ok(values) if afford(&values) => operation(&values, operators, 0),
            Ok(_) => as_written(expr),
            // Newer releases skip the right side of `false && …`, and older ones fail on it.
            Err(Failure)
                if operators
                    .iter()
                    .any(|operator| matches!(*operator, "&&" | "||")) =>
            {
                unevaluated(expr, scope)
            }
            Err(Failure) => return Err(Failure),
        },
        Form::Choice(parts) => return choice(parts, scope),
        Form::Object(_) | Form::Loop(_) | Form::Other => unevaluated(expr, scope),
    })
}

fn all(exprs: &[Expr], scope: &dyn Scope) -> Result<Vec<Value>, Failure> {
    exprs.iter().map(|expr| attempt(expr, scope)).collect()
}

fn path(start: &Expr, steps: &[Expr], scope: &dyn Scope) -> Evaluated {
    let variable = match (&start.form, steps.first()) {
        (Form::Word(root), Some(first)) => evaluate(first, scope)
            .known_text()
            .and_then(|name| scope.variable(root, &name)),
        _ => None,
    };
    let (mut value, rest) = match variable {
        Some(value) => (value?, &steps[1..]),
        None => (attempt(start, scope)?, steps),
    };
    for step in rest {
        let key = attempt(step, scope)?;
        value = match key.known_text() {
            Some(key) => value.get(&key).ok_or(Failure)?,
            None => derived("lookup", &[value, key]),
        };
    }
    Ok(value)
}

fn call(function: &str, arguments: &[Expr], scope: &dyn Scope) -> Evaluated {
    if function == "try" {
        return arguments
            .iter()
            .find_map(|argument| attempt(argument, scope).ok())
            .ok_or(Failure);
    }
    if function == "can"
        && let [only] = arguments
    {
        return Ok(match attempt(only, scope) {
            Ok(value) if !(budget::spend(value.size()) && value.is_known()) => {
                derived("can", &[value])
            }
            outcome => Value::Bool(outcome.is_ok()),
        });
    }
    if let Some(decoded) = decoded_file(function, arguments, scope) {
        return decoded;
    }
    let values = all(arguments, scope)?;
    let outcome = (LOOKUPS.contains(&function) || afford(&values)).then(|| {
        scope
            .call(function, &values)
            .or_else(|| functions::call(function, &values))
    });
    // A list of many short pieces is much larger than the text that it was split from.
    let is_paid = |outcome: &Evaluated| {
        function != "split" || outcome.iter().all(|list| budget::spend(list.size()))
    };
    outcome
        .flatten()
        .filter(is_paid)
        .unwrap_or_else(|| Ok(derived(function, &values)))
}

/// Evaluates `yamldecode(file(…))` as one call, so that the scope can keep the decoded file.
fn decoded_file(function: &str, arguments: &[Expr], scope: &dyn Scope) -> Option<Evaluated> {
    let (
        "yamldecode" | "jsondecode",
        [
            Expr {
                form: Form::Call(inner, paths),
                ..
            },
        ],
    ) = (function, arguments)
    else {
        return None;
    };
    let ("file", [path]) = (inner.as_str(), paths.as_slice()) else {
        return None;
    };
    scope.decode_file(&evaluate(path, scope).known_text()?)
}

/// Evaluates a conditional expression. The branch that is not chosen is allowed to fail, but it
/// still affects the result's type.
fn choice(parts: &[Expr], scope: &dyn Scope) -> Evaluated {
    let outcomes: Vec<Option<Value>> = parts.iter().map(|part| attempt(part, scope).ok()).collect();
    let mut chosen = 0;
    while chosen + 1 < parts.len() {
        match outcomes[chosen]
            .as_ref()
            .ok_or(Failure)?
            .known_text()
            .as_deref()
        {
            Some("true") => chosen += 1,
            Some("false") => {
                chosen += 2;
                continue;
            }
            _ => {
                let open = outcomes.iter().zip(parts).skip(chosen);
                let values: Vec<Value> = open
                    .map(|(value, part)| value.clone().unwrap_or_else(|| as_written(part)))
                    .collect();
                return Ok(derived("if", &values));
            }
        }
        break;
    }
    let result = outcomes.get(chosen).cloned().flatten().ok_or(Failure)?;
    let is_other_result =
        |index: &usize| *index != chosen && (index % 2 == 1 || index + 1 == parts.len());
    let others = (0..parts.len())
        .filter(is_other_result)
        .filter_map(|index| outcomes[index].as_ref());
    Ok(others.fold(result, |result, other| {
        if budget::spend(result.size()) {
            types::beside(&result, other)
        } else {
            derived("if", &[])
        }
    }))
}

/// Splits the chain at the operators of one level of precedence, and joins the parts from the left.
fn operation(operands: &[Value], operators: &[&str], level: usize) -> Value {
    if let [only] = operands {
        return only.clone();
    }
    let Some(own) = PRECEDENCE.get(level) else {
        return Value::derived(&operators.concat(), operands);
    };
    let ends = (0..operators.len())
        .filter(|index| own.contains(&operators[*index]))
        .chain([operators.len()]);
    let mut result = Value::Null;
    let mut start = 0;
    for end in ends {
        let part = operation(&operands[start..=end], &operators[start..end], level + 1);
        result = if start == 0 {
            part
        } else {
            combine(&result, operators[start - 1], &part)
        };
        start = end + 1;
    }
    result
}

fn combine(left: &Value, operator: &str, right: &Value) -> Value {
    let result = match (left, operator, right) {
        (Value::Bool(left), "||", Value::Bool(right)) => Some(*left || *right),
        (Value::Bool(left), "&&", Value::Bool(right)) => Some(*left && *right),
        (_, "==" | "!=", _) => {
            functions::are_equal(left, right).map(|equal| equal == (operator == "=="))
        }
        _ => None,
    };
    result.map_or_else(
        || Value::derived(operator, &[left.clone(), right.clone()]),
        Value::Bool,
    )
}

/// A map of the file's locals that are the same for every unit which reads the file, because they
/// depend only on literals and on each other. The map is worked out once and kept with the parsed file.
pub fn constant_locals(body: &Block) -> Option<&Value> {
    let written = || body.blocks("locals").flat_map(|locals| &locals.attributes);
    let (_, first) = written().next()?;
    Some(first.file.constant_locals.get_or_init(|| {
        let scope = OnlyLocals {
            definitions: Vec::from_iter(written())
                .into_iter()
                .rev()
                .map(|(name, expr)| (name.as_str(), expr))
                .collect(),
            locals: Locals::default(),
            budget: Budget::default(),
        };
        let constant = |(name, _): &(String, Expr)| {
            let value = budget::apart(|| scope.variable("local", name))?.ok()?;
            value.is_known().then(|| (name.clone(), value))
        };
        Value::map(written().filter_map(constant))
    }))
}

/// A scope in which everything but one file's locals is unknown.
struct OnlyLocals<'a> {
    definitions: HashMap<&'a str, &'a Expr>,
    locals: Locals,
    budget: Budget,
}

impl Scope for OnlyLocals<'_> {
    fn variable(&self, root: &str, name: &str) -> Option<Evaluated> {
        (root == "local").then(|| {
            self.locals
                .get(name, self, || self.definitions.get(name).copied())
        })
    }

    fn budget(&self) -> Option<&Budget> {
        Some(&self.budget)
    }
}

/// The `locals` of some files. Each is worked out when it is first asked for.
#[derive(Default)]
pub struct Locals(RefCell<HashMap<String, Value>>);

impl Locals {
    /// Returns a local's value, evaluating it on first use. `definition` finds the local's
    /// expression.
    pub fn get<'e>(
        &self,
        name: &str,
        scope: &dyn Scope,
        definition: impl FnOnce() -> Option<&'e Expr>,
    ) -> Evaluated {
        if let Some(known) = self.0.borrow().get(name) {
            return Ok(known.clone());
        }
        let expr = definition().ok_or(Failure)?;
        // This is what a local that refers to itself sees.
        self.0.borrow_mut().insert(
            name.to_owned(),
            Value::unknown(format_args!("local.{name}")),
        );
        let value = evaluate(expr, scope);
        self.0.borrow_mut().insert(name.to_owned(), value.clone());
        Ok(value)
    }
}
