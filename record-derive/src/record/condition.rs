//! The condition of a partial index: parses the arguments of `when(..)` and generates their data.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{BinOp, Expr, ExprBinary, ExprMacro, ExprMethodCall, ExprUnary, Pat, Token, UnOp};

use super::index::Path;
use super::parse::Scope;
use crate::syntax::{Name, parse_dotted_path, ungroup};

/// The deepest nesting of `&&`, `||` and `!`. The catalog's decoder has a recursion limit.
const MAX_DEPTH: usize = 32;

const SYNTAX_HELP: &str = "a condition compares a field with a constant, as in `when(age >= 18)`, \
    and combines such tests with `&&`, `||` and `!`";
const METHOD_HELP: &str = "the methods of a condition are `is_none()`, `is_some()`, \
    `any_of([..])`, `starts_with(..)`, `ends_with(..)` and `contains(..)`";

pub enum Condition {
    Field(Path, FieldTest),
    Not(Box<Self>),
    And(Vec<Self>),
    Or(Vec<Self>),
}

pub enum FieldTest {
    Equals(TokenStream),
    IsNone,
    /// An order comparison, by the name of its `ConditionOperator`.
    Compare(&'static str, TokenStream),
    /// A prefix or suffix test, by the name of its `ConditionOperator`.
    Affix(&'static str, TokenStream),
    Contains(TokenStream),
    /// The path of an enum's variant.
    IsVariant(syn::Path),
}

/// Parses one argument of `when(..)` into the conditions that must all hold.
pub fn parse_conjuncts(argument: &Expr, scope: &Scope<'_>) -> Vec<Condition> {
    let parser = ConditionParser { scope };
    let parsed = match ungroup(argument) {
        Expr::Assign(test) => {
            parser.parse_path(&test.left).map(|path| create_equality(path, &test.right))
        }
        expression => parser.parse(expression),
    };
    match parsed {
        Ok(condition) if condition.get_depth() > MAX_DEPTH => {
            let message =
                format!("a condition nests at most {MAX_DEPTH} levels of `&&`, `||` and `!`");
            scope.errors.add(argument, message);
            Vec::new()
        }
        Ok(Condition::And(operands)) => operands,
        Ok(condition) => vec![condition],
        Err(error) => {
            scope.errors.push(error);
            Vec::new()
        }
    }
}

struct ConditionParser<'a> {
    scope: &'a Scope<'a>,
}

impl ConditionParser<'_> {
    fn parse(&self, expression: &Expr) -> syn::Result<Condition> {
        match ungroup(expression) {
            Expr::Paren(inner) => self.parse(&inner.expr),
            Expr::Unary(ExprUnary { op: UnOp::Not(_), expr, .. }) => Ok(self.parse(expr)?.negate()),
            Expr::Binary(binary) => self.parse_binary(binary),
            Expr::MethodCall(call) => self.parse_method_call(call),
            Expr::Macro(call) if call.mac.path.is_ident("matches") => self.parse_matches(call),
            Expr::Assign(test) => {
                Err(syn::Error::new_spanned(test.eq_token, "write `==` inside an expression"))
            }
            flag => {
                let path = self.parse_path(flag)?;
                let value = quote_spanned!(path.span()=> true);
                Ok(Condition::Field(path, FieldTest::Equals(value)))
            }
        }
    }

    fn parse_path(&self, expression: &Expr) -> syn::Result<Path> {
        let names = parse_dotted_path(expression);
        Ok(self
            .scope
            .resolve(names.ok_or_else(|| syn::Error::new_spanned(expression, SYNTAX_HELP))?))
    }

    fn is_field(&self, expression: &Expr) -> bool {
        parse_dotted_path(expression).is_some_and(|names| self.scope.has_field(&names[0].text))
    }

    fn parse_binary(&self, binary: &ExprBinary) -> syn::Result<Condition> {
        let ExprBinary { left, op, right, .. } = binary;
        if let BinOp::And(_) | BinOp::Or(_) = op {
            let operands = [self.parse(left)?, self.parse(right)?];
            return Ok(Condition::combine(operands, matches!(op, BinOp::And(_))));
        }
        let is_reversed = self.is_field(right);
        let (field, value) = if is_reversed { (right, left) } else { (left, right) };
        if self.is_field(value) {
            let message = "a condition compares a field with a constant, not with another field";
            return Err(syn::Error::new_spanned(binary, message));
        }
        let operator = match (op, is_reversed) {
            (BinOp::Eq(_), _) => return Ok(create_equality(self.parse_path(field)?, value)),
            (BinOp::Ne(_), _) => {
                return Ok(create_equality(self.parse_path(field)?, value).negate());
            }
            (BinOp::Lt(_), false) | (BinOp::Gt(_), true) => "Less",
            (BinOp::Le(_), false) | (BinOp::Ge(_), true) => "LessOrEqual",
            (BinOp::Gt(_), false) | (BinOp::Lt(_), true) => "Greater",
            (BinOp::Ge(_), false) | (BinOp::Le(_), true) => "GreaterOrEqual",
            _ => return Err(syn::Error::new_spanned(op, SYNTAX_HELP)),
        };
        let test = FieldTest::Compare(operator, value.to_token_stream());
        Ok(Condition::Field(self.parse_path(field)?, test))
    }

    fn parse_method_call(&self, call: &ExprMethodCall) -> syn::Result<Condition> {
        let path = self.parse_path(&call.receiver)?;
        let arguments = Vec::from_iter(call.args.iter().map(ungroup));
        let test = match (&*call.method.to_string(), &arguments[..]) {
            ("is_none", []) => FieldTest::IsNone,
            ("is_some", []) => return Ok(Condition::Field(path, FieldTest::IsNone).negate()),
            ("any_of", [Expr::Array(values)]) => {
                let tests = values.elems.iter().map(|value| create_equality(path.clone(), value));
                return Ok(Condition::combine(tests, false));
            }
            ("starts_with", [text]) => FieldTest::Affix("StartsWith", text.to_token_stream()),
            ("ends_with", [text]) => FieldTest::Affix("EndsWith", text.to_token_stream()),
            ("contains", [value]) => FieldTest::Contains(value.to_token_stream()),
            _ => return Err(syn::Error::new_spanned(&call.method, METHOD_HELP)),
        };
        Ok(Condition::Field(path, test))
    }

    /// Parses `matches!(field, Enum::A { .. } | Enum::B)`.
    fn parse_matches(&self, call: &ExprMacro) -> syn::Result<Condition> {
        let (field, pattern) = call.mac.parse_body_with(|input: syn::parse::ParseStream<'_>| {
            let (field, _) = (input.parse::<Expr>()?, input.parse::<Token![,]>()?);
            let pattern = Pat::parse_multi_with_leading_vert(input)?;
            input.parse::<Option<Token![,]>>().map(|_| (field, pattern))
        })?;
        let path = self.parse_path(&field)?;
        let patterns = match pattern {
            Pat::Or(alternatives) => Vec::from_iter(alternatives.cases),
            pattern => vec![pattern],
        };
        let is_wildcard = |pattern: &Pat| matches!(pattern, Pat::Wild(_) | Pat::Rest(_));
        let tests = patterns.into_iter().map(|pattern| {
            let variant = match pattern {
                Pat::TupleStruct(some) if some.path.is_ident("Some") => {
                    let message = "write `is_some()`, or the variant without `Some`";
                    return Err(syn::Error::new_spanned(some, message));
                }
                Pat::Path(unit) => unit.path,
                Pat::TupleStruct(tuple) if tuple.elems.iter().all(is_wildcard) => tuple.path,
                Pat::Struct(fields) if fields.fields.is_empty() => fields.path,
                other => {
                    let message = "a condition tests only the variant, as in `State::Open { .. }`";
                    return Err(syn::Error::new_spanned(other, message));
                }
            };
            Ok(Condition::Field(path.clone(), FieldTest::IsVariant(variant)))
        });
        Ok(Condition::combine(tests.collect::<syn::Result<Vec<_>>>()?, false))
    }
}

/// An optional field of any type can be compared with `None`.
fn create_equality(path: Path, value: &Expr) -> Condition {
    match ungroup(value) {
        Expr::Path(none) if none.path.is_ident("None") => Condition::Field(path, FieldTest::IsNone),
        _ => Condition::Field(path, FieldTest::Equals(value.to_token_stream())),
    }
}

impl Condition {
    fn negate(self) -> Self {
        match self {
            Self::Not(inner) => *inner,
            other => Self::Not(Box::new(other)),
        }
    }

    /// The flattened conjunction or disjunction. The result is part of the index's stored identity.
    fn combine(operands: impl IntoIterator<Item = Self>, is_and: bool) -> Self {
        let flatten = |operand| match (operand, is_and) {
            (Self::And(inner), true) | (Self::Or(inner), false) => inner,
            (other, _) => vec![other],
        };
        match <[_; 1]>::try_from(Vec::from_iter(operands.into_iter().flat_map(flatten))) {
            Ok([only]) => only,
            Err(operands) if is_and => Self::And(operands),
            Err(operands) => Self::Or(operands),
        }
    }

    fn get_depth(&self) -> usize {
        match self {
            Self::Field(..) => 0,
            Self::Not(inner) => 1 + inner.get_depth(),
            Self::And(operands) | Self::Or(operands) => {
                1 + operands.iter().map(Self::get_depth).max().unwrap_or(0)
            }
        }
    }

    /// The field that this condition fixes to one value.
    pub fn get_equality_path(&self) -> Option<&Path> {
        match self {
            Self::Field(path, FieldTest::Equals(_) | FieldTest::IsNone) => Some(path),
            _ => None,
        }
    }
}

/// Expands to an expression of the library's `Condition`, which compiles only if the types match.
impl ToTokens for Condition {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        tokens.extend(match self {
            Self::Field(path, test) => expand_field_test(path, test),
            Self::Not(inner) => quote!(__private::condition::negate(#inner)),
            Self::And(operands) => {
                quote!(__private::condition::require_all(::std::vec![#(#operands),*]))
            }
            Self::Or(operands) => {
                quote!(__private::condition::require_any(::std::vec![#(#operands),*]))
            }
        });
    }
}

fn expand_field_test(path: &Path, test: &FieldTest) -> TokenStream {
    let (names, field) = (&path.names, path.ty());
    let (module, names) = (quote!(__private::condition), quote!(&[#(#names),*]));
    let to_operator = |name| Ident::new(name, proc_macro2::Span::call_site());
    match test {
        FieldTest::Equals(value) => quote!(#module::test_equality::<#field>(#names, #value)?),
        FieldTest::IsNone => quote!(#module::test_none::<#field>(#names)?),
        FieldTest::Compare(operator, value) => {
            // A bound such as `now()` would define another index in every process.
            let (operator, value) =
                (to_operator(operator), quote_spanned!(value.span()=> const { #value }));
            quote!(#module::test_order::<#field>(#names, #module::ConditionOperator::#operator, #value)?)
        }
        FieldTest::Affix(operator, text) => {
            let operator = to_operator(operator);
            quote!(#module::test_affix::<#field>(#names, #module::ConditionOperator::#operator, #text))
        }
        FieldTest::Contains(value) => {
            quote!(#module::test_containment::<#field, _>(#names, #value)?)
        }
        FieldTest::IsVariant(variant) => {
            let name = Name::from(&variant.segments.last().expect("a path has a segment").ident);
            let check = quote_spanned!(variant.span()=> |__value| ::core::matches!(__value, #variant { .. }));
            quote!(#module::test_variant::<#field, _, _>(#names, #name, #check)?)
        }
    }
}
