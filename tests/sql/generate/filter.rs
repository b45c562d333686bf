//! A generated WHERE: its text, and the structure that MySQL's precedence gives that text.

/// Operands that AND joins, in lists that OR or XOR joins.
#[derive(Clone)]
pub struct Filter {
    pub sql: String,
    pub branches: Vec<Vec<Operand>>,
}

#[derive(Clone)]
pub enum Operand {
    Term(Term),
    Parenthesized(Filter),
}

/// Anything between the ANDs and ORs.
#[derive(Clone)]
pub struct Term {
    pub sql: String,
    /// The columns that it has outside its subqueries.
    pub columns: Vec<&'static str>,
    pub form: Form,
}

#[derive(Clone)]
pub enum Form {
    /// `=`, `<=>` or `IN`: one of these rows holds, each in all of its columns.
    Equal(Vec<Vec<Equality>>),
    /// `<>` or `NOT IN`, with these literals.
    Unequal(Vec<String>),
    Not,
    InSubquery,
    /// A test for NULL or for a tag.
    Simple,
    Other,
}

/// A column is one of these literals.
#[derive(Clone)]
pub struct Equality {
    pub column: &'static str,
    pub literals: Vec<String>,
}

impl Filter {
    pub fn term(sql: String, columns: &[&'static str], form: Form) -> Self {
        let term = Term { sql: sql.clone(), columns: columns.to_vec(), form };
        Self { sql, branches: vec![vec![Operand::Term(term)]] }
    }

    pub fn parenthesized(self) -> Self {
        Self { sql: format!("({})", self.sql), branches: vec![vec![Operand::Parenthesized(self)]] }
    }

    /// Puts NOT in front, where it applies to the first operand alone.
    pub fn negated(mut self) -> Self {
        let first = &mut self.branches[0][0];
        let (sql, columns) = match &*first {
            Operand::Term(term) => (format!("not {}", term.sql), term.columns.clone()),
            Operand::Parenthesized(filter) => (format!("not ({})", filter.sql), filter.columns()),
        };
        *first = Operand::Term(Term { sql, columns, form: Form::Not });
        Self { sql: format!("not {}", self.sql), ..self }
    }

    /// Puts an operator between two filters, with no parentheses.
    pub fn joined(mut self, operator: &str, mut right: Self) -> Self {
        if matches!(operator, "and" | "&&") {
            self.branches.last_mut().unwrap().extend(right.branches.remove(0));
        }
        self.branches.extend(right.branches);
        Self { sql: format!("{} {operator} {}", self.sql, right.sql), ..self }
    }

    pub fn terms(&self) -> Vec<&Term> {
        let operands = self.branches.iter().flatten();
        let terms = operands.flat_map(|operand| match operand {
            Operand::Term(term) => vec![term],
            Operand::Parenthesized(filter) => filter.terms(),
        });
        terms.collect()
    }

    pub fn columns(&self) -> Vec<&'static str> {
        self.terms().into_iter().flat_map(|term| term.columns.clone()).collect()
    }
}
