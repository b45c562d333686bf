//! What the proxy understands of a WHERE: its AND and OR, and the simple tests between them.
//!
//! Wherever a WHERE is true, its [`Condition`] holds, with [`Condition::Other`] taken as true.
//! That is all that pruning and the guard rely on.

use sqlparser::ast::{
    self, BinaryOperator as Op, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, InTarget,
    UnaryOperator,
};

use crate::statement::lex::token::{Class, Token};
use crate::statement::parse::grammar::position;

/// MySQL has no longer column or alias. A row-IN copies its columns' names for each row of its
/// list, so a name without a bound would multiply.
const LONGEST_NAME: usize = 256;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Condition {
    All(Vec<Condition>),
    Any(Vec<Condition>),
    Test(ColumnName, Test),
    /// These columns are `IN` a subquery.
    InSubquery(Vec<ColumnName>),
    /// Two columns are equal.
    Equal(ColumnName, ColumnName),
    /// Anything else, which only MySQL can judge.
    Other,
}

/// What joins the parts of a condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Junction {
    And,
    Or,
}

/// A test of one column. NULL fails all of them except `IsNull`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Test {
    In(Vec<Literal>),
    NotIn(Vec<Literal>),
    IsNull,
    IsNotNull,
    HasTag(String),
    /// `find_in_set` finds this item in the column.
    InSet(String),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Literal {
    Text(String),
    Integer(i64),
}

#[derive(Clone, Debug)]
pub(crate) struct ColumnName {
    pub table: Option<String>,
    /// In lower case.
    pub name: String,
    /// The position of its token. The tests that one row-IN makes of a column share it.
    pub position: Option<usize>,
}

/// Names are equal wherever they were written.
impl PartialEq for ColumnName {
    fn eq(&self, other: &Self) -> bool {
        self.table == other.table && self.name == other.name
    }
}

impl ColumnName {
    /// The column that an expression is, in any number of parentheses.
    pub(in crate::statement) fn of(expression: &Expr) -> Option<Self> {
        let (table, name) = match unnested(expression) {
            Expr::Identifier(name) => (None, name),
            Expr::CompoundIdentifier(path) => match &path[..] {
                [table, name] | [_, table, name] => (Some(&table.value), name),
                _ => return None,
            },
            _ => return None,
        };
        let (position, name) = (position(name.span), &name.value);
        (name.len() <= LONGEST_NAME && table.is_none_or(|table| table.len() <= LONGEST_NAME))
            .then(|| Self { table: table.cloned(), name: name.to_ascii_lowercase(), position })
    }
}

impl Literal {
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            Self::Integer(_) => None,
        }
    }

    /// The whole number that it is, or spells. MySQL compares a spelled one as a double, so only a
    /// small one counts.
    pub fn integer(&self) -> Option<i64> {
        match self {
            Self::Integer(number) => Some(*number),
            Self::Text(text) => text.parse::<i32>().ok().map(i64::from),
        }
    }
}

impl Condition {
    /// The parts that AND joins.
    pub fn conjuncts(&self) -> &[Self] {
        match self {
            Self::All(parts) => parts,
            _ => std::slice::from_ref(self),
        }
    }

    /// Calls `visit` with everything between the ANDs and ORs.
    pub fn for_each_leaf<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        match self {
            Self::All(parts) | Self::Any(parts) => {
                parts.iter().for_each(|part| part.for_each_leaf(visit));
            }
            leaf => visit(leaf),
        }
    }

    /// The opposite of a condition that has only `In` tests.
    fn negated(self) -> Option<Self> {
        let each = |parts: Vec<Self>| parts.into_iter().map(Self::negated).collect::<Option<_>>();
        match self {
            Self::All(parts) => each(parts).map(Self::Any),
            Self::Any(parts) => each(parts).map(Self::All),
            Self::Test(column, Test::In(values)) => Some(Self::Test(column, Test::NotIn(values))),
            _ => None,
        }
    }

    pub fn of(expression: Option<&Expr>, tokens: &[Token]) -> Self {
        expression
            .map_or(Self::All(Vec::new()), |expression| Translator { tokens }.condition(expression))
    }
}

/// Turns expressions into conditions. The tokens have the values of their literals.
struct Translator<'a> {
    tokens: &'a [Token],
}

fn unnested(mut expression: &Expr) -> &Expr {
    while let Expr::Nested(inner) = expression {
        expression = inner;
    }
    expression
}

/// The items of a row, or one expression as a row of one.
fn row(expression: &Expr) -> &[Expr] {
    match unnested(expression) {
        Expr::Tuple(items) => items,
        single => std::slice::from_ref(single),
    }
}

impl Translator<'_> {
    fn condition(&self, expression: &Expr) -> Condition {
        match unnested(expression) {
            chain @ Expr::BinaryOp { op: Op::And, .. } => {
                Condition::All(self.chain(chain, &Op::And))
            }
            chain @ Expr::BinaryOp { op: Op::Or, .. } => Condition::Any(self.chain(chain, &Op::Or)),
            leaf => self.leaf(leaf).unwrap_or(Condition::Other),
        }
    }

    /// The operands of a chain of one operator, which may be too long to recurse over.
    fn chain(&self, chain: &Expr, operator: &Op) -> Vec<Condition> {
        let (mut parts, mut stack) = (Vec::new(), vec![chain]);
        while let Some(next) = stack.pop() {
            match unnested(next) {
                Expr::BinaryOp { left, op, right } if op == operator => {
                    stack.extend([&**right, left])
                }
                part => parts.push(self.condition(part)),
            }
        }
        parts
    }

    fn literal(&self, expression: &Expr) -> Option<Literal> {
        let Expr::Value(value) = unnested(expression) else { return None };
        if let ast::Value::Boolean(truth) = value.value {
            return Some(Literal::Integer(truth.into()));
        }
        match &self.tokens.get(position(value.span)?)?.class {
            Class::Text(text) => Some(Literal::Text(text.clone())),
            Class::Integer(number) => (*number).try_into().ok().map(Literal::Integer),
            _ => None,
        }
    }

    fn leaf(&self, expression: &Expr) -> Option<Condition> {
        let test = |subject, test| Some(Condition::Test(ColumnName::of(subject)?, test));
        let zero = || vec![Literal::Integer(0)];
        match expression {
            Expr::BinaryOp { left, op, right } => self.comparison(left, op, right),
            Expr::In { expr, target: InTarget::Subquery(_), negated: false, .. } => row(expr)
                .iter()
                .map(ColumnName::of)
                .collect::<Option<_>>()
                .map(Condition::InSubquery),
            Expr::In { expr, target: InTarget::List(list), negated, .. } if !list.is_empty() => {
                if row(expr).len() > 1 {
                    let rows = list.iter().map(|item| self.equal_rows(expr, item));
                    let any = Condition::Any(rows.collect::<Option<_>>()?);
                    return if *negated { any.negated() } else { Some(any) };
                }
                let values = list.iter().map(|item| self.literal(item)).collect::<Option<_>>()?;
                test(expr, if *negated { Test::NotIn(values) } else { Test::In(values) })
            }
            Expr::IsNull(subject) => test(subject, Test::IsNull),
            Expr::IsNotNull(subject) => test(subject, Test::IsNotNull),
            Expr::IsTrue(call) => self.tag_test(call),
            Expr::Function(_) => self.tag_test(expression),
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => {
                test(expr, Test::In(zero())).or_else(|| self.negation(expr))
            }
            _ => test(expression, Test::NotIn(zero())),
        }
    }

    /// `NOT` of `=` and `IN`, or of their AND. Not of an OR, which may stand for an XOR; nor of
    /// `<=>`, whose negation NULL passes.
    fn negation(&self, expression: &Expr) -> Option<Condition> {
        let (mut parts, mut stack) = (Vec::new(), vec![expression]);
        while let Some(next) = stack.pop() {
            match unnested(next) {
                Expr::BinaryOp { left, op: Op::And, right } => stack.extend([&**right, left]),
                part @ (Expr::BinaryOp { op: Op::Eq, .. } | Expr::In { .. }) => {
                    parts.push(self.leaf(part)?)
                }
                _ => return None,
            }
        }
        Condition::All(parts).negated()
    }

    fn comparison(&self, left: &Expr, op: &Op, right: &Expr) -> Option<Condition> {
        if let Some(tagged) = self.tag_test(left) {
            let boolean = matches!(tagged, Condition::Test(_, Test::HasTag(_)));
            return match (op, self.literal(right)?) {
                (Op::Gt | Op::NotEq, Literal::Integer(0)) | (Op::GtEq, Literal::Integer(1)) => {
                    Some(tagged)
                }
                (Op::Eq, Literal::Integer(1)) if boolean => Some(tagged),
                _ => None,
            };
        }
        match op {
            Op::Eq if row(left).len() > 1 => return self.equal_rows(left, right),
            Op::NotEq if row(left).len() > 1 => return self.equal_rows(left, right)?.negated(),
            _ => {}
        }
        let (subject, value) = match (ColumnName::of(left), ColumnName::of(right)) {
            (Some(left), Some(right)) => {
                return (*op == Op::Eq).then_some(Condition::Equal(left, right));
            }
            (Some(subject), None) => (subject, self.literal(right)?),
            (None, subject) => (subject?, self.literal(left)?),
        };
        match op {
            Op::Eq | Op::Spaceship => Some(Condition::Test(subject, Test::In(vec![value]))),
            Op::NotEq => Some(Condition::Test(subject, Test::NotIn(vec![value]))),
            _ => None,
        }
    }

    /// `(a, b) = ('x', 'y')`.
    fn equal_rows(&self, columns: &Expr, values: &Expr) -> Option<Condition> {
        let (columns, values) = (row(columns), row(values));
        let equal = |(subject, value)| {
            Some(Condition::Test(ColumnName::of(subject)?, Test::In(vec![self.literal(value)?])))
        };
        let parts = columns.iter().zip(values).map(equal).collect::<Option<_>>()?;
        (columns.len() == values.len()).then_some(Condition::All(parts))
    }

    /// `has_tag(column, 'x')` or `find_in_set('x', column)`.
    fn tag_test(&self, expression: &Expr) -> Option<Condition> {
        use FunctionArg::Unnamed;
        let Expr::Function(call) = unnested(expression) else { return None };
        let FunctionArguments::List(list) = &call.args else { return None };
        let [Unnamed(FunctionArgExpr::Expr(first)), Unnamed(FunctionArgExpr::Expr(second))] =
            &list.args[..]
        else {
            return None;
        };
        let tag = |argument| Some(self.literal(argument)?.text()?.to_owned());
        match call.name.to_string().to_ascii_lowercase().as_str() {
            "has_tag" => Some(Condition::Test(ColumnName::of(first)?, Test::HasTag(tag(second)?))),
            "find_in_set" => {
                Some(Condition::Test(ColumnName::of(second)?, Test::InSet(tag(first)?)))
            }
            _ => None,
        }
    }
}
