//! What decides how much work a query is: its joins, its subqueries and the sizes of its values.

use sqlparser::ast;

use super::token::Token;

#[derive(Debug)]
pub(crate) struct Shape;

impl Shape {
    pub(super) fn of(_tree: &ast::Query, _tokens: &[Token]) -> Self {
        Self
    }
}
