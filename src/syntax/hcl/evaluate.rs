//! Works expressions out as far as that can be done without running anything.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use super::value::{Evaluated, Failure, Text, Value, is_normal};
use super::{Block, Expr, Form, functions};
use crate::syntax::hcl::types;

/// A value that is larger counts as unknown, which keeps locals from doubling without end.
const MAX_SIZE: usize = 1 << 20;
/// How many expressions may wait for each other.
const MAX_DEPTH: usize = 150;
/// From the weakest to the strongest. Any other operator gives an unknown value.
const PRECEDENCE: [&[&str]; 3] = [&["||"], &["&&"], &["==", "!="]];

thread_local! { static DEPTH: Cell<usize> = const { Cell::new(0) }; }

/// The names and functions that one kind of file has.
pub trait Scope {
    /// The value of a reference such as `local.name`. None if this scope has no such `root`.
    fn variable(&self, root: &str, name: &str) -> Option<Evaluated>;

    /// None if the function is not this scope's own, or cannot be worked out.
    fn call(&self, _function: &str, _arguments: &[Value]) -> Option<Evaluated> {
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

/// An expression that fails counts as unknown.
pub fn evaluate(expr: &Expr, scope: &dyn Scope) -> Value {
    match attempt(expr, scope) {
        Ok(value) => value,
        Err(Failure) => as_written(expr),
    }
}

fn as_written(expr: &Expr) -> Value {
    Value::unknown(expr.canonical())
}

/// It changes when its text does, or any value that it names.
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
    Value::derived("expression", &parts)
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
    if DEPTH.get() == MAX_DEPTH {
        return Ok(as_written(expr));
    }
    DEPTH.set(DEPTH.get() + 1);
    let outcome = by_form(expr, scope);
    DEPTH.set(DEPTH.get() - 1);
    let value = outcome?;
    let is_rewritten = matches!(&value, Value::Text(text) if text.0.iter().any(|piece| !piece.text.is_ascii()) && !is_normal(&text.to_string()));
    Ok(if is_rewritten || value.size(MAX_SIZE) > MAX_SIZE {
        as_written(expr)
    } else {
        value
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
            _ => Value::Text(Text(
                all(parts, scope)?
                    .iter()
                    .flat_map(|part| part.to_text().0)
                    .collect(),
            )),
        },
        Form::Path(value, steps) => return path(value, steps, scope),
        Form::Not(inner) => match attempt(inner, scope)? {
            Value::Bool(flag) => Value::Bool(!flag),
            other => Value::derived("not", &[other]),
        },
        Form::Operation(operands, operators) => match all(operands, scope) {
            Ok(values) => operation(&values, operators, 0),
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
        Form::Object(_) | Form::Other => unevaluated(expr, scope),
    })
}

fn all(exprs: &[Expr], scope: &dyn Scope) -> Result<Vec<Value>, Failure> {
    exprs.iter().map(|expr| attempt(expr, scope)).collect()
}

fn path(start: &Expr, steps: &[Expr], scope: &dyn Scope) -> Evaluated {
    let variable = match (
        &start.form,
        steps
            .first()
            .and_then(|first| evaluate(first, scope).known_text()),
    ) {
        (Form::Word(root), Some(name)) => scope.variable(root, &name),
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
            None => Value::derived("lookup", &[value, key]),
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
            Ok(value) if !value.is_known() => Value::derived("can", &[value]),
            outcome => Value::Bool(outcome.is_ok()),
        });
    }
    let values = all(arguments, scope)?;
    let outcome = scope
        .call(function, &values)
        .or_else(|| functions::call(function, &values));
    outcome.unwrap_or_else(|| Ok(Value::derived(function, &values)))
}

/// Each part is evaluated once. A result that is not chosen may fail, and it still decides the type.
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
                return Ok(Value::derived("if", &values));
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
    Ok(others.fold(result, |result, other| types::beside(&result, other)))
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

/// The `locals` of some files. Each is worked out when it is first asked for.
#[derive(Default)]
pub struct Locals(RefCell<HashMap<String, Value>>);

impl Locals {
    /// `definition` finds the local's expression.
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
