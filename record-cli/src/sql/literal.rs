//! Literals, and their conversion to the type of the field that they are compared with.

use std::cmp::Ordering;

use anyhow::{Context, Result, bail};
use record_layer::dynamic::{FieldRef, Value};
use record_layer::schema::{Node, Scalar};
use sqlparser::ast::{self, DataType, Expr, Interval, TypedString, UnaryOperator};

use super::number::{Number, get_integer_range};
use super::syntax::strip_parentheses;
use super::{reject_feature, reject_input};
use crate::format::{ParseOptions, find_member, quote_excerpt, scalar};

#[derive(Clone)]
pub enum Literal {
    Null,
    Bool(bool),
    Number(Number),
    /// A string, which is parsed as the field's type.
    Text(String),
    /// A string with a type, such as `DATE '2027-01-31'` or `X'00ff'`, and the types that it suits.
    Typed(&'static [Scalar], String),
}

/// The greatest value of a field's type that is at most a literal, and whether they are equal.
/// `None` means that every value is greater.
pub type Floor = Option<(Value<'static>, bool)>;

impl Literal {
    /// The literal that `expression` is, if it is one.
    pub fn from_expression(expression: &Expr) -> Result<Option<Self>> {
        Ok(Some(match strip_parentheses(expression) {
            Expr::Value(value) => return Self::from_value(&value.value),
            Expr::UnaryOp { op: op @ (UnaryOperator::Minus | UnaryOperator::Plus), expr } => {
                let Some(Self::Number(number)) = Self::from_expression(expr)? else {
                    return Ok(None);
                };
                Self::Number(if *op == UnaryOperator::Minus { number.negate() } else { number })
            }
            Expr::TypedString(TypedString { data_type, value, .. }) => {
                let scalars: &[_] = match data_type {
                    DataType::Date | DataType::Datetime(None) | DataType::Timestamp(None, _) => {
                        &[Scalar::Date, Scalar::DateTime, Scalar::Timestamp]
                    }
                    DataType::Time(None, _) => &[Scalar::Time],
                    DataType::Uuid => &[Scalar::Uuid],
                    _ => return Ok(None),
                };
                let Some(Self::Text(text)) = Self::from_value(&value.value)? else {
                    return Ok(None);
                };
                if *data_type == DataType::Date {
                    scalar::parse(Scalar::Date, text[..].into(), &ParseOptions::default())
                        .map_err(reject_input)?;
                }
                Self::Typed(scalars, text)
            }
            Expr::Interval(Interval { value, leading_field: None, .. }) => {
                let Some(Self::Text(text)) = Self::from_expression(value)? else { return Ok(None) };
                Self::Typed(&[Scalar::Duration], text)
            }
            _ => return Ok(None),
        }))
    }

    fn from_value(value: &ast::Value) -> Result<Option<Self>> {
        Ok(Some(match value {
            ast::Value::Null => Self::Null,
            &ast::Value::Boolean(value) => Self::Bool(value),
            ast::Value::Number(text, _) => Self::Number(parse_number(text).map_err(reject_input)?),
            ast::Value::HexStringLiteral(digits) => {
                Self::Typed(&[Scalar::Bytes, Scalar::Uuid, Scalar::Stamp], digits.clone())
            }
            ast::Value::SingleQuotedString(text)
            | ast::Value::EscapedStringLiteral(text)
            | ast::Value::NationalStringLiteral(text)
            | ast::Value::UnicodeStringLiteral(text) => Self::Text(text.clone()),
            _ => return Ok(None),
        }))
    }

    /// Compares two literals, as in `WHERE 1 = 1`. Neither is `NULL`.
    pub fn compare(&self, other: &Self) -> Result<Ordering> {
        match (self, other) {
            (Self::Bool(left), Self::Bool(right)) => Ok(left.cmp(right)),
            (Self::Number(left), Self::Number(right)) => Ok(left.compare(right)),
            (Self::Text(left), Self::Text(right)) => Ok(left.cmp(right)),
            _ => Err(reject_feature(format_args!(
                "comparing {} with {}",
                self.describe(),
                other.describe()
            ))),
        }
    }

    /// Locates the literal among the values of `field`.
    pub fn find_floor(&self, field: &FieldRef, parse_options: &ParseOptions) -> Result<Floor> {
        self.convert(field.value_type(), parse_options).map_err(|cause| {
            let (name, literal) = (field.name(), self.describe());
            reject_input(format_args!("cannot compare `{name}` with {literal}: {cause:#}"))
        })
    }

    fn convert(&self, field_type: &Node, parse_options: &ParseOptions) -> Result<Floor> {
        let scalar = match (field_type, self) {
            (Node::Enum(variants), Self::Text(name)) => {
                let name = find_member("variant", variants, name)?.name.clone();
                return Ok(Some((Value::Variant(name.into(), Vec::new()), true)));
            }
            (Node::Enum(_), _) => {
                bail!("the field is an enum; write the name of a variant as 'Name'")
            }
            (&Node::Scalar(scalar), _) if scalar != Scalar::SelfDescribing => scalar,
            _ => bail!("the field is not a scalar or an enum"),
        };
        let parse_text =
            |text: &str| scalar::parse(scalar, text.into(), parse_options).map(Value::into_owned);
        let value = match (self, scalar, get_integer_range(scalar)) {
            (Self::Number(number), _, Some(range)) => return Ok(number.find_floor(range)),
            (Self::Text(text), _, Some(_)) | (Self::Text(text), Scalar::Decimal, _) => {
                return Self::Number(parse_number(text.trim())?).convert(field_type, parse_options);
            }
            (Self::Number(number), Scalar::Decimal, _) => number
                .to_decimal()
                .context("a decimal has at most 38 digits, and 28 after the point")?,
            (Self::Number(number), Scalar::F32 | Scalar::F64 | Scalar::Bool, _) => {
                parse_text(&number.to_string())?
            }
            (&Self::Bool(value), Scalar::Bool, _) => Value::Bool(value),
            (Self::Text(text), ..) => parse_text(text)?,
            (Self::Typed(scalars, text), ..) if scalars.contains(&scalar) => parse_text(text)?,
            _ => bail!("the field has the type {scalar}"),
        };
        Ok(Some((value, true)))
    }

    fn describe(&self) -> String {
        match self {
            Self::Null => "NULL".into(),
            Self::Bool(value) => value.to_string(),
            Self::Number(number) => format!("the number {:.60}", number.to_string()),
            Self::Text(text) | Self::Typed(_, text) => quote_excerpt(text),
        }
    }
}

fn parse_number(text: &str) -> Result<Number> {
    Number::parse(text).with_context(|| format!("{} is not a valid number", quote_excerpt(text)))
}
