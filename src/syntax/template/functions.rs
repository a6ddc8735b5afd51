//! The functions that templates may call, each with the arguments for which it is held to what Go
//! gives. Any other call is unknown.

use gtmpl_ng::funcs::BUILTINS;
use gtmpl_ng::{Func, FuncError, NumberKind, Template, Value};

use super::sprig::IMPLEMENTED;

/// What an argument must be.
#[derive(Clone, Copy)]
enum Argument {
    Text,
    /// Go counts bytes, and has its own rules for the case of other letters.
    Ascii,
    Whole,
    /// A whole number, or text that is one, with no zero in front.
    Digits,
    /// A whole number from 0 to a thousand.
    Count,
    Flag,
    /// Text, a whole number or a flag, which all print alike here and in Go.
    Simple,
    List,
    SimpleList,
    Map,
    Any,
}

impl Argument {
    fn admits(self, value: &Value) -> bool {
        match (self, value) {
            (Self::Any, _)
            | (Self::Text | Self::Simple, Value::String(_))
            | (Self::Flag | Self::Simple, Value::Bool(_))
            | (Self::List, Value::Array(_))
            | (Self::Map, Value::Map(_) | Value::Object(_)) => true,
            (Self::Ascii, Value::String(text)) => text
                .bytes()
                .all(|byte| matches!(byte, b' '..=b'~' | b'\n' | b'\t')),
            (Self::Whole, Value::Number(_)) => {
                Self::Simple.admits(value) && value.to_string().parse::<i32>().is_ok()
            }
            (Self::Simple, Value::Number(number)) => {
                !matches!(number.kind(), NumberKind::Float(_)) && number.as_i64().is_some()
            }
            (Self::Digits, _) => value
                .to_string()
                .parse::<i32>()
                .is_ok_and(|number| number.to_string() == value.to_string()),
            (Self::Count, Value::Number(_)) => value
                .to_string()
                .parse::<u16>()
                .is_ok_and(|count| count <= 1000),
            (Self::SimpleList, Value::Array(items)) => {
                items.iter().all(|item| Self::Simple.admits(item))
            }
            _ => false,
        }
    }
}

/// A function's first arguments, and what any number of further ones must be.
struct Signature {
    first: &'static [Argument],
    more: Option<Argument>,
}

impl Signature {
    fn admits(&self, values: &[Value]) -> bool {
        let expected = |index: usize| self.first.get(index).copied().or(self.more);
        values.len() >= self.first.len()
            && values.iter().enumerate().all(|(index, value)| {
                expected(index).is_some_and(|argument| argument.admits(value))
            })
    }
}

fn call(name: &str, signature: &Signature, values: &[Value]) -> Result<Value, FuncError> {
    match IMPLEMENTED
        .iter()
        .chain(BUILTINS)
        .find(|(own, _)| *own == name)
    {
        Some((_, function)) if signature.admits(values) => function(values),
        _ => Err(FuncError::Generic(format!(
            "vend cannot evaluate `{name}` with these arguments"
        ))),
    }
}

macro_rules! functions {
    ($([$($first:ident),*] $(.. $more:ident)? => $names:tt)*) => {
        &[$(functions!(@each Signature {
            first: &[$(Argument::$first),*],
            more: functions!(@more $($more)?),
        }, $names)),*]
    };
    (@each $signature:expr, [$($name:literal)*]) => {
        &[$(($name, |values| call($name, &$signature, values))),*]
    };
    (@more) => { None };
    (@more $more:ident) => { Some(Argument::$more) };
}

/// The engine takes no closure with data, so a macro makes one function for each name.
const FUNCTIONS: &[&[(&str, Func)]] = functions! {
    [Text] => ["trim" "b64enc" "b64dec" "sha1sum" "sha256sum" "sha512sum" "base" "dir" "ext" "clean" "isAbs" "env" "semver" "regexQuoteMeta"  ]
    [Ascii] => ["lower" "upper" "title" "nospace" "snakecase" "kebabcase" "swapcase" "atoi"]
    [Text] .. Text => ["getenv"]
    [Text, Text] => ["trimAll" "trimPrefix" "trimSuffix" "contains" "hasPrefix" "hasSuffix" "split" "splitList" "semverCompare"]
    [Ascii, Ascii] => ["regexMatch" "mustRegexMatch" "regexFind" "mustRegexFind"]
    [Text, Text, Text] => ["replace"]
    [Ascii, Ascii, Text] => ["regexReplaceAll" "mustRegexReplaceAll" "regexReplaceAllLiteral"]
    [Ascii, Ascii, Whole] => ["regexFindAll" ]
    [Text, Whole, Text] => ["splitn"]
    [Count, Text] => ["repeat" "indent" "nindent"]
    [Whole, Ascii] => ["trunc"]
    [Whole, Whole, Ascii] => ["substr"]
    [Simple] => ["toString" "quote" "squote" "urlquery" "html" "js"]
    [Digits] => ["int" "int64"]
    [] .. Simple => ["cat" "print" "println"]
    [Text] .. Simple => ["printf"]
    [Any, Any] .. Any => ["eq"]
    [Any, Any] => ["ne"]
    [Simple, Simple] => ["lt" "le" "gt" "ge"]
    [Whole] => ["add1"]
    [Whole, Whole] => ["sub" "div" "mod" "mul"]
    [Whole] .. Whole => ["add" "max" "min"]
    [Count] => ["until"]
    [Any] => ["empty" "toJson" "kindOf"]
    [Text, Any] => ["kindIs"]
    [Any, Any] => ["default"]
    [Any, Any, Flag] => ["ternary"]
    [] .. Any => ["coalesce" "all" "any" "list" "dict"]
    [List] => ["first" "last" "rest" "initial" "reverse" "compact"]
    [SimpleList] => ["uniq" "sortAlpha" "toStrings"]
    [Text, SimpleList] => ["join"]
    [Simple, SimpleList] => ["has"]
    [SimpleList] .. Simple => ["without"]
    [List, Any] => ["append" "prepend"]
    [List, Count] .. Count => ["slice"]
    [] .. List => ["concat"]
    [Map, Text] => ["get" "hasKey"]
    [Map] .. Text => ["pick" "omit"]

    [Text, Any, Any] .. Any => ["dig"]
    [Any] .. Simple => ["index"]
};

pub fn all() -> impl Iterator<Item = (&'static str, Func)> {
    FUNCTIONS.iter().flat_map(|group| group.iter().copied())
}

pub fn register(engine: &mut Template) {
    for (name, function) in all() {
        engine.add_func(name, function);
    }
}
