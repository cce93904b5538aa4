//! Parses one statement, within limits that bound the time and the stack that this takes.

use anyhow::Result;
use sqlparser::ast::{Query, Statement};
use sqlparser::dialect::GenericDialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::syntax::reject_clauses;
use super::{reject_feature, reject_input};

const MAX_STATEMENT_BYTES: usize = 1 << 20;

/// Each operator of a chain such as `a OR b OR c` adds a level to the tree, which is dropped recursively.
const MAX_WORDS_AND_OPERATORS: usize = 50_000;

pub const MAX_NESTING: usize = 128;

pub struct ParsedStatement {
    pub query: Box<Query>,
    pub is_explain: bool,
}

pub fn check_length(byte_count: usize) -> Result<()> {
    if byte_count <= MAX_STATEMENT_BYTES {
        return Ok(());
    }
    Err(reject_input(format_args!("the statement is longer than {MAX_STATEMENT_BYTES} bytes")))
}

pub fn reject_nesting() -> anyhow::Error {
    reject_input(format_args!("the statement is nested more than {MAX_NESTING} levels deep"))
}

pub fn parse_statement(text: &str) -> Result<ParsedStatement> {
    check_length(text.len())?;
    let tokens = Tokenizer::new(&GenericDialect, text).tokenize_with_location();
    let tokens = tokens.map_err(|error| convert_error(error.into()))?;
    check_tokens(&tokens)?;
    let mut parser = Parser::new(&GenericDialect)
        .with_recursion_limit(MAX_NESTING)
        .with_tokens_with_locations(tokens);
    let statement = parser.parse_statement().map_err(convert_error)?;
    parser.expect_token(&Token::EOF).map_err(convert_error)?;
    let (statement, is_explain) = match statement {
        Statement::Explain {
            statement,
            analyze,
            verbose,
            estimate,
            format,
            options,
            query_plan: _,
            describe_alias: _,
        } => {
            reject_clauses([
                (analyze, "EXPLAIN ANALYZE"),
                (verbose, "EXPLAIN VERBOSE"),
                (estimate, "EXPLAIN ESTIMATE"),
                (format.is_some() || options.is_some(), "EXPLAIN with options"),
            ])?;
            (*statement, true)
        }
        other => (other, false),
    };
    match statement {
        Statement::Query(query) => Ok(ParsedStatement { query, is_explain }),
        _ => Err(reject_feature("EXPLAIN of anything but SELECT")),
    }
}

/// Rejects what the parser need not see: other statements, and trees that are costly to build.
fn check_tokens(tokens: &[TokenWithSpan]) -> Result<()> {
    let tokens = tokens.iter().map(|token| &token.token);
    let tokens = tokens.filter(|token| !matches!(token, Token::Whitespace(_)));
    if let Some(Token::Word(word)) = tokens.clone().next()
        && !matches!(word.keyword, Keyword::SELECT | Keyword::EXPLAIN | Keyword::NoKeyword)
    {
        let name = word.value.to_uppercase();
        return Err(reject_input(format_args!(
            "{name} is not supported; only SELECT and EXPLAIN are"
        )));
    }
    let (mut count, mut has_select) = (0, false);
    for token in tokens {
        match token {
            Token::Comma | Token::Number(..) | Token::SingleQuotedString(_) => continue,
            Token::LBracket => return Err(reject_feature("an array or subscript in `[..]`")),
            Token::Word(word) if word.keyword == Keyword::SELECT && has_select => {
                return Err(reject_feature(
                    "a second SELECT (subquery, UNION, INTERSECT or EXCEPT)",
                ));
            }
            Token::Word(word) => has_select |= word.keyword == Keyword::SELECT,
            _ => {}
        }
        count += 1;
    }
    if count > MAX_WORDS_AND_OPERATORS {
        return Err(reject_input(format_args!(
            "the statement has {count} words and operators, and the limit is {MAX_WORDS_AND_OPERATORS}"
        )));
    }
    Ok(())
}

fn convert_error(error: ParserError) -> anyhow::Error {
    match error {
        ParserError::RecursionLimitExceeded => reject_nesting(),
        ParserError::TokenizerError(cause) | ParserError::ParserError(cause) => {
            reject_input(format_args!("syntax error: {cause:.300}"))
        }
    }
}
