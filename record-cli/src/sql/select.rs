//! Translates a `SELECT` into a query for rows or for groups.

use anyhow::Result;
use record_layer::dynamic::{FieldRef, Select};
use sqlparser::ast::{Expr, SelectItem, SelectItemQualifiedWildcardKind};

use super::condition::translate_condition;
use super::groups::{AggregateCall, AggregateFunction, GroupQuery};
use super::literal::Literal;
use super::scope::{Scope, get_name_parts, is_same_name};
use super::syntax::{
    SelectSyntax, SortOrder, check_wildcard, extract_argument, get_single_identifier,
    reject_expression, strip_parentheses,
};
use super::{reject_feature, reject_input};
use crate::format::quote_excerpt;
use crate::output::Header;

/// The maximum number of terms in each of `SELECT`, `GROUP BY` and `ORDER BY`.
const MAX_COLUMNS: usize = 2000;

pub enum Translation {
    Rows(Select),
    Groups(GroupQuery),
}

/// What a column of the result holds, or what the result is ordered by.
#[derive(Clone)]
pub enum Term {
    Field(FieldRef),
    Aggregate(AggregateCall),
}

struct ResultColumn {
    term: Term,
    alias: Option<String>,
}

impl Term {
    /// The name of a column without an alias. Equal terms have equal names.
    pub fn get_name(&self) -> String {
        match self {
            Self::Field(field) => field.name().into(),
            Self::Aggregate(call) => call.to_string(),
        }
    }

    fn into_field(self, clause: &str) -> Result<FieldRef> {
        match self {
            Self::Field(field) => Ok(field),
            Self::Aggregate(call) => {
                Err(reject_feature(format_args!("the aggregate {call} in {clause}")))
            }
        }
    }
}

pub fn translate_select(
    scope: &Scope<'_>,
    syntax: &SelectSyntax<'_>,
) -> Result<(Translation, Header)> {
    check_term_count(syntax.group_by.len().max(syntax.order_by.len()))?;
    let columns = resolve_columns(scope, syntax.projection)?;
    let mut header = Header::default();
    for ResultColumn { term, alias } in &columns {
        let may_be_blank = matches!(term, Term::Field(field) if !field.is_optional());
        header.add_column(&alias.clone().unwrap_or_else(|| term.get_name()), may_be_blank);
    }
    let mut query = scope.record_type.find();
    if let Some(condition) = syntax.condition {
        query = query.filter(translate_condition(scope, condition)?);
    }
    let mut order = Vec::new();
    for &(expression, sort_order) in &syntax.order_by {
        let term = match find_column(&columns, expression, "ORDER BY")? {
            Some(term) => term,
            None => resolve_term(scope, expression, "ORDER BY")?,
        };
        order.push((term, sort_order));
    }
    let mut group_fields = Vec::new();
    for expression in syntax.group_by {
        // Here a field takes precedence over an alias, as in standard SQL.
        let term = match resolve_term(scope, expression, "GROUP BY") {
            Ok(term) => term,
            Err(error) => find_column(&columns, expression, "GROUP BY")?.ok_or(error)?,
        };
        group_fields.push(term.into_field("GROUP BY")?);
    }
    let offset = parse_row_count(syntax.offset, "OFFSET")?.unwrap_or(0);
    let limit = parse_row_count(syntax.limit, "LIMIT")?;

    let terms = Vec::from_iter(columns.into_iter().map(|column| column.term));
    let mut all_terms = terms.iter().chain(order.iter().map(|(term, _)| term));
    let is_aggregated =
        !group_fields.is_empty() || all_terms.any(|term| matches!(term, Term::Aggregate(_)));
    if syntax.is_distinct {
        if is_aggregated {
            return Err(reject_feature("DISTINCT with GROUP BY or an aggregate"));
        }
        group_fields = list_fields(terms.clone())?;
    }
    if is_aggregated || syntax.is_distinct {
        let groups = GroupQuery::new(query, group_fields, terms, order)?;
        return Ok((Translation::Groups(groups.with_range(offset, limit)), header));
    }
    for (term, sort_order) in order {
        query = add_order(query, &term.into_field("ORDER BY")?, sort_order)?;
    }
    if let Some(limit) = limit {
        query = query.limit(limit);
    }
    Ok((Translation::Rows(query.offset(offset).select(list_fields(terms)?)), header))
}

fn list_fields(terms: Vec<Term>) -> Result<Vec<FieldRef>> {
    terms.into_iter().map(|term| term.into_field("SELECT")).collect()
}

fn check_term_count(term_count: usize) -> Result<()> {
    if term_count <= MAX_COLUMNS {
        return Ok(());
    }
    Err(reject_input(format_args!("a clause has more than {MAX_COLUMNS} columns")))
}

fn add_order(query: Select, field: &FieldRef, order: SortOrder) -> Result<Select> {
    if field.is_optional() && order.are_nulls_first == order.is_descending {
        let clause = if order.is_descending { "DESC NULLS FIRST" } else { "ASC NULLS LAST" };
        return Err(reject_feature(format_args!(
            "{clause} on `{}` without GROUP BY",
            field.name()
        )));
    }
    Ok(query.order_by(if order.is_descending { field.desc() } else { field.asc() }))
}

fn resolve_columns(scope: &Scope<'_>, projection: &[SelectItem]) -> Result<Vec<ResultColumn>> {
    let mut columns = Vec::new();
    for item in projection {
        let (terms, alias) = match item {
            SelectItem::UnnamedExpr(expr) => (vec![resolve_term(scope, expr, "SELECT")?], None),
            SelectItem::ExprWithAlias { expr, alias } => {
                (vec![resolve_term(scope, expr, "SELECT")?], Some(alias.value.clone()))
            }
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), _)
                if !get_single_identifier(name).is_some_and(|name| scope.is_qualifier(name)) =>
            {
                let name = quote_excerpt(&name.to_string());
                return Err(reject_feature(format_args!(
                    "`.*` after {name}, which is not the table,"
                )));
            }
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::Expr(_), _) => {
                return Err(reject_feature("`.*` after an expression"));
            }
            SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options) => {
                check_wildcard(options)?;
                (scope.list_fields()?.into_iter().map(Term::Field).collect(), None)
            }
            SelectItem::ExprWithAliases { .. } => return Err(reject_feature("a list of aliases")),
        };
        columns.extend(terms.into_iter().map(|term| ResultColumn { term, alias: alias.clone() }));
        check_term_count(columns.len())?;
    }
    Ok(columns)
}

fn resolve_term(scope: &Scope<'_>, expression: &Expr, clause: &str) -> Result<Term> {
    if let Some(field) = scope.resolve_field(expression)? {
        return Ok(Term::Field(field));
    }
    let expression = strip_parentheses(expression);
    let reject = || reject_expression(expression, clause);
    let Expr::Function(call) = expression else { return Err(reject()) };
    let name = get_single_identifier(&call.name).ok_or_else(reject)?;
    let function = AggregateFunction::from_name(&name.value).ok_or_else(reject)?;
    let is_count = function == AggregateFunction::Count;
    let field = match extract_argument(call, &name.value)? {
        None if is_count => None,
        None => return Err(reject_input(format_args!("{function} needs a column, not *"))),
        Some(argument)
            if is_count
                && matches!(Literal::from_expression(argument)?, Some(Literal::Number(_))) =>
        {
            None
        }
        Some(argument) => {
            let field = scope.resolve_field(argument)?;
            Some(field.ok_or_else(|| reject_expression(argument, "an aggregate"))?)
        }
    };
    Ok(Term::Aggregate(AggregateCall { function, field }))
}

/// The term of the result column whose position or alias `expression` is, if it is either.
fn find_column(columns: &[ResultColumn], expression: &Expr, clause: &str) -> Result<Option<Term>> {
    if let Some(Literal::Number(position)) = Literal::from_expression(expression)? {
        let column = position.to_count().and_then(|position| columns.get(position.checked_sub(1)?));
        return column.map(|column| Some(column.term.clone())).ok_or_else(|| {
            let (position, column_count) = (position.to_string(), columns.len());
            reject_input(format_args!(
                "{clause} {position:.60} is not a position from 1 to {column_count}"
            ))
        });
    }
    let Some([name]) = get_name_parts(expression) else { return Ok(None) };
    let mut matches = columns.iter().filter(|column| {
        column.alias.as_ref().is_some_and(|alias| is_same_name(alias, &name.value))
    });
    match (matches.next(), matches.next()) {
        (column, None) => Ok(column.map(|column| column.term.clone())),
        _ => Err(reject_input(format_args!(
            "{clause} {} matches several aliases",
            quote_excerpt(&name.value)
        ))),
    }
}

fn parse_row_count(expression: Option<&Expr>, clause: &str) -> Result<Option<usize>> {
    let Some(expression) = expression else { return Ok(None) };
    match Literal::from_expression(expression)? {
        Some(Literal::Number(number)) if let Some(count) = number.to_count() => Ok(Some(count)),
        _ => Err(reject_input(format_args!(
            "{clause} needs an integer of at least 0, not {}",
            quote_excerpt(&expression.to_string())
        ))),
    }
}
