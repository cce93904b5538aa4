//! Takes the supported parts out of a syntax tree, and rejects every other by name.
//!
//! The patterns list every field, so that a clause which a later `sqlparser` adds is a compile
//! error here, and is never ignored.

use anyhow::Result;
use sqlparser::ast::{
    self, Distinct, DuplicateTreatment, Expr, Fetch, FunctionArg, FunctionArgExpr,
    FunctionArgumentList, FunctionArguments, GroupByExpr, Ident, LimitClause, ObjectName, OrderBy,
    OrderByExpr, OrderByKind, OrderByOptions, OrderBySort, Query, SelectFlavor, SelectItem,
    SetExpr, TableAlias, TableFactor, TableWithJoins, WildcardAdditionalOptions,
};

use super::{reject_feature, reject_input};
use crate::format::quote_excerpt;

pub struct SelectSyntax<'a> {
    pub is_distinct: bool,
    pub projection: &'a [SelectItem],
    pub table: &'a Ident,
    pub table_alias: Option<&'a Ident>,
    pub condition: Option<&'a Expr>,
    pub group_by: &'a [Expr],
    pub order_by: Vec<(&'a Expr, SortOrder)>,
    pub limit: Option<&'a Expr>,
    pub offset: Option<&'a Expr>,
}

#[derive(Clone, Copy)]
pub struct SortOrder {
    pub is_descending: bool,
    pub are_nulls_first: bool,
}

/// Fails for the first clause that is present.
pub fn reject_clauses<const N: usize>(clauses: [(bool, &str); N]) -> Result<()> {
    let present = clauses.into_iter().find(|(is_present, _)| *is_present);
    present.map_or(Ok(()), |(_, name)| Err(reject_feature(name)))
}

/// The error for an expression that has no translation in `clause`.
pub fn reject_expression(expression: &Expr, clause: &str) -> anyhow::Error {
    let name = match expression {
        Expr::BinaryOp { op, .. } => format!("the operator {op}"),
        Expr::UnaryOp { op, .. } => format!("the operator {op}"),
        Expr::Function(function) => format!("the function {:.60}", function.name.to_string()),
        Expr::Case { .. } => "CASE".into(),
        Expr::Cast { .. } => "CAST".into(),
        Expr::ILike { .. } => "ILIKE".into(),
        other => format!("the expression {}", quote_excerpt(&other.to_string())),
    };
    reject_input(format_args!("{name} is not supported in {clause}"))
}

pub fn strip_parentheses(mut expression: &Expr) -> &Expr {
    while let Expr::Nested(inner) = expression {
        expression = inner;
    }
    expression
}

pub fn get_single_identifier(name: &ObjectName) -> Option<&Ident> {
    if let [part] = &name.0[..] { part.as_ident() } else { None }
}

impl<'a> SelectSyntax<'a> {
    pub fn extract(query: &'a Query) -> Result<Self> {
        let Query {
            with,
            body,
            order_by,
            limit_clause,
            fetch,
            locks,
            for_clause,
            settings,
            format_clause,
            pipe_operators,
        } = query;
        reject_clauses([
            (with.is_some(), "WITH"),
            (!locks.is_empty(), "FOR UPDATE or FOR SHARE"),
            (for_clause.is_some(), "FOR"),
            (settings.is_some(), "SETTINGS"),
            (format_clause.is_some(), "FORMAT"),
            (!pipe_operators.is_empty(), "the operator |>"),
        ])?;
        let ast::Select {
            select_token: _,
            optimizer_hints,
            distinct,
            select_modifiers,
            top,
            top_before_distinct: _,
            projection,
            exclude,
            into,
            from,
            lateral_views,
            prewhere,
            selection,
            connect_by,
            group_by,
            cluster_by,
            distribute_by,
            sort_by,
            having,
            named_window,
            qualify,
            window_before_qualify: _,
            value_table_mode,
            flavor,
        } = match &**body {
            SetExpr::Select(select) => &**select,
            SetExpr::SetOperation { op, .. } => return Err(reject_feature(op)),
            _ => return Err(reject_feature("a query that does not start with SELECT")),
        };
        reject_clauses([
            (!optimizer_hints.is_empty(), "an optimizer hint"),
            (matches!(distinct, Some(Distinct::On(_))), "DISTINCT ON"),
            (select_modifiers.is_some(), "a modifier after SELECT"),
            (top.is_some(), "TOP"),
            (exclude.is_some(), "EXCLUDE"),
            (into.is_some(), "INTO"),
            (!lateral_views.is_empty(), "LATERAL VIEW"),
            (prewhere.is_some(), "PREWHERE"),
            (!connect_by.is_empty(), "CONNECT BY"),
            (!cluster_by.is_empty(), "CLUSTER BY"),
            (!distribute_by.is_empty(), "DISTRIBUTE BY"),
            (!sort_by.is_empty(), "SORT BY"),
            (having.is_some(), "HAVING"),
            (!named_window.is_empty(), "WINDOW"),
            (qualify.is_some(), "QUALIFY"),
            (value_table_mode.is_some(), "SELECT AS"),
            (*flavor != SelectFlavor::Standard, "FROM before SELECT"),
            (projection.is_empty(), "SELECT without columns"),
        ])?;
        let group_by = match group_by {
            GroupByExpr::Expressions(terms, modifiers) => match modifiers.first() {
                Some(modifier) => {
                    return Err(reject_feature(format_args!("{:.60}", modifier.to_string())));
                }
                None => terms,
            },
            GroupByExpr::All(_) => return Err(reject_feature("GROUP BY ALL")),
        };
        let (table, table_alias) = extract_table(from)?;
        let (limit, offset) = extract_limit(limit_clause.as_ref(), fetch.as_ref())?;
        Ok(Self {
            is_distinct: matches!(distinct, Some(Distinct::Distinct)),
            projection,
            table,
            table_alias,
            condition: selection.as_ref(),
            group_by,
            order_by: order_by.as_ref().map_or(Ok(Vec::new()), extract_order)?,
            limit,
            offset,
        })
    }
}

fn extract_table(from: &[TableWithJoins]) -> Result<(&Ident, Option<&Ident>)> {
    let relation = match from {
        [] => return Err(reject_feature("SELECT without FROM")),
        [TableWithJoins { relation, joins }] if joins.is_empty() => relation,
        _ => return Err(reject_feature("a JOIN of several tables")),
    };
    let TableFactor::Table {
        name,
        alias,
        args,
        with_hints,
        version,
        with_ordinality,
        partitions,
        json_path,
        sample,
        index_directives,
        inheritance,
    } = relation
    else {
        return Err(reject_feature("FROM with anything but the name of a record type"));
    };
    reject_clauses([
        (args.is_some(), "a table function"),
        (!with_hints.is_empty(), "a table hint"),
        (version.is_some(), "a table version"),
        (*with_ordinality, "WITH ORDINALITY"),
        (!partitions.is_empty(), "PARTITION"),
        (json_path.is_some(), "a JSON path"),
        (sample.is_some(), "TABLESAMPLE"),
        (!index_directives.is_empty(), "an index hint"),
        (inheritance.is_some(), "table inheritance"),
    ])?;
    let alias = alias.as_ref().map(|TableAlias { explicit: _, name, columns, at }| {
        reject_clauses([(!columns.is_empty(), "a table alias with columns"), (at.is_some(), "AT")])
            .map(|()| name)
    });
    let reject_name =
        || reject_feature(format_args!("the qualified name {}", quote_excerpt(&name.to_string())));
    Ok((get_single_identifier(name).ok_or_else(reject_name)?, alias.transpose()?))
}

fn extract_order(OrderBy { kind, interpolate }: &OrderBy) -> Result<Vec<(&Expr, SortOrder)>> {
    reject_clauses([(interpolate.is_some(), "INTERPOLATE")])?;
    let OrderByKind::Expressions(terms) = kind else { return Err(reject_feature("ORDER BY ALL")) };
    let terms = terms.iter().map(|term| {
        let OrderByExpr { expr, options: OrderByOptions { sort, nulls_first }, with_fill } = term;
        reject_clauses([
            (with_fill.is_some(), "WITH FILL"),
            (matches!(sort, Some(OrderBySort::Using(_))), "ORDER BY with USING"),
        ])?;
        let is_descending = matches!(sort, Some(OrderBySort::Desc));
        Ok((
            expr,
            SortOrder { is_descending, are_nulls_first: nulls_first.unwrap_or(!is_descending) },
        ))
    });
    terms.collect()
}

/// The limit and the offset.
fn extract_limit<'a>(
    clause: Option<&'a LimitClause>,
    fetch: Option<&'a Fetch>,
) -> Result<(Option<&'a Expr>, Option<&'a Expr>)> {
    let (limit, offset) = match clause {
        None => (None, None),
        Some(LimitClause::OffsetCommaLimit { offset, limit }) => (Some(limit), Some(offset)),
        Some(LimitClause::LimitOffset { limit, offset, limit_by }) => {
            reject_clauses([(!limit_by.is_empty(), "LIMIT BY")])?;
            (limit.as_ref(), offset.as_ref().map(|offset| &offset.value))
        }
    };
    let Some(Fetch { with_ties, percent, quantity }) = fetch else { return Ok((limit, offset)) };
    reject_clauses([
        (*with_ties, "WITH TIES"),
        (*percent, "PERCENT"),
        (quantity.is_none(), "FETCH without a row count"),
        (limit.is_some(), "FETCH after LIMIT"),
    ])?;
    Ok((quantity.as_ref(), offset))
}

pub fn check_wildcard(options: &WildcardAdditionalOptions) -> Result<()> {
    let WildcardAdditionalOptions {
        wildcard_token: _,
        opt_ilike,
        opt_exclude,
        opt_except,
        opt_replace,
        opt_rename,
        opt_alias,
    } = options;
    reject_clauses([
        (opt_ilike.is_some(), "* ILIKE"),
        (opt_exclude.is_some(), "* EXCLUDE"),
        (opt_except.is_some(), "* EXCEPT"),
        (opt_replace.is_some(), "* REPLACE"),
        (opt_rename.is_some(), "* RENAME"),
        (opt_alias.is_some(), "an alias for *"),
    ])
}

/// The only argument of a call of the aggregate function `name`, or `None` for `*`.
pub fn extract_argument<'a>(function: &'a ast::Function, name: &str) -> Result<Option<&'a Expr>> {
    let ast::Function {
        name: _,
        uses_odbc_syntax: _,
        parameters,
        args,
        within_group,
        filter,
        null_treatment,
        over,
    } = function;
    let reject_arguments = || reject_input(format_args!("{name} takes exactly one argument"));
    let (FunctionArguments::None, FunctionArguments::List(list)) = (parameters, args) else {
        return Err(reject_arguments());
    };
    let FunctionArgumentList { duplicate_treatment, args, clauses } = list;
    reject_clauses([
        (*duplicate_treatment == Some(DuplicateTreatment::Distinct), "DISTINCT in an aggregate"),
        (!clauses.is_empty(), "a clause after the argument of an aggregate"),
        (!within_group.is_empty(), "WITHIN GROUP"),
        (filter.is_some(), "FILTER"),
        (null_treatment.is_some(), "IGNORE NULLS or RESPECT NULLS"),
        (over.is_some(), "OVER"),
    ])?;
    match &args[..] {
        [FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))] => Ok(Some(argument)),
        [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)] => Ok(None),
        _ => Err(reject_arguments()),
    }
}
