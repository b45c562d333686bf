//! How large a function's result can be, from the sizes of its arguments.

use crate::statement::token::{Class, Token};

/// The deepest that MySQL lets a JSON document nest. A path with `**` can match at every level.
const JSON_DEPTH: f64 = 100.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Growth {
    /// A number, a date or a time.
    Scalar,
    /// The number of rows.
    Count,
    /// The length of the argument.
    Length,
    /// A number that is at most the sum of the arguments.
    Sum,
    /// A number that is at most the product of the arguments.
    Product,
    /// One of the arguments.
    Choice,
    /// Text of at most so many bytes.
    AtMost(f64),
    /// Text of at most so many times the bytes of all arguments.
    Times(f64),
    /// The same, where the arguments are first parsed into a tree, as JSON is.
    Parsed(f64),
    /// The first argument, a JSON document, with at most the others added to it.
    Edited,
    /// A list of tags that is no longer than the arguments together, made in several longer steps.
    Tags,
    /// A date in the format that the second argument gives.
    Formatted,
    /// The arguments, one after another.
    Joined,
    /// The other arguments, with the first between them.
    Separated,
    /// The first argument, as often as the second says.
    Repeated,
    /// As many characters as the argument at this position says.
    Characters(usize),
    /// The first argument, with the third in the place of each of its characters.
    Replaced,
    /// The first argument, with the third in the place of each run of so many characters.
    Substituted(f64),
    /// A path for each part of a JSON document.
    Paths,
    /// A JSON document that holds the arguments.
    Json,
    /// A JSON document that holds the arguments of all rows.
    JsonOfRows,
    /// The arguments of all rows, up to `group_concat_max_len`.
    TextOfRows,
    Unknown,
}

impl Growth {
    /// The growth of a built-in function, named in lower case. One that can return much more than
    /// it is given must be listed here.
    pub(super) fn of(function: &str, arguments: &[&[Token]]) -> Self {
        let says = |words| arguments.iter().copied().flatten().any(|token| token.is_any(words));
        let literal = |at: usize| match arguments.get(at) {
            Some([Token { class: Class::Text(text), .. }]) => Some(text.as_str()),
            _ => None,
        };
        match function {
            "count" | "row_number" | "rank" | "dense_rank" => Self::Count,
            "length" | "char_length" | "character_length" | "octet_length" => Self::Length,
            "abs" | "ceil" | "ceiling" | "floor" => Self::Sum,
            "sum" | "avg" | "round" | "has_tag" | "find_in_set" | "instr" | "locate" | "crc32"
            | "regexp_like" | "isnull" | "date" | "hour" | "unix_timestamp" | "timestampdiff"
            | "datediff" | "now" | "rand" => Self::Scalar,
            "min" | "max" | "any_value" | "coalesce" | "ifnull" | "nullif" | "if" | "lag"
            | "lead" | "first_value" | "last_value" | "nth_value" => Self::Choice,
            "md5" | "sha" | "sha1" | "sha2" => Self::AtMost(128.0),
            "format" | "random_bytes" => Self::AtMost(1024.0),
            "hex" | "to_base64" | "quote" | "upper" | "ucase" | "lower" | "lcase" | "compress"
            | "gtid_subtract" => Self::Times(2.0),
            "tag_add" | "tag_remove" => Self::Tags,
            "json_quote" => Self::Times(6.0),
            "weight_string" => Self::Times(16.0),
            "export_set" => Self::Times(64.0),
            // The most that deflate can shrink its input by.
            "uncompress" => Self::Times(1032.0),
            "cast" | "convert" if says(&["json"]) => Self::Parsed(4.0),
            "cast" | "convert" if says(&["using", "set", "charset", "unicode"]) => Self::Times(4.0),
            "date_format" | "time_format" | "from_unixtime" => Self::Formatted,
            "concat" => Self::Joined,
            "concat_ws" => Self::Separated,
            "repeat" => Self::Repeated,
            "space" => Self::Characters(0),
            "lpad" | "rpad" => Self::Characters(1),
            "replace" => literal(1).map_or(Self::Replaced, |from| {
                Self::Substituted(from.chars().count().max(1) as f64)
            }),
            "regexp_replace" => {
                // `$1` is part of the match, unless its group looks ahead or behind.
                let looks_around = |it: &str| it.contains("(?") && it.contains(['=', '<']);
                let overlaps = literal(1).is_none_or(looks_around)
                    && literal(2).is_none_or(|replacement| replacement.contains('$'));
                if overlaps { Self::Unknown } else { Self::Replaced }
            }
            "json_array" | "json_object" => Self::Json,
            "json_arrayagg" | "json_objectagg" => Self::JsonOfRows,
            "group_concat" => Self::TextOfRows,
            "json_unquote" => Self::Times(1.0),
            "json_search" => Self::Paths,
            "json_pretty" => Self::Parsed(2.0 * JSON_DEPTH),
            "json_extract" | "json_value" => {
                let matches = |at| literal(at).map_or(JSON_DEPTH, path_repeats);
                Self::Parsed(4.0 * (1..arguments.len()).map(matches).sum::<f64>())
            }
            "json_length" | "json_depth" | "json_valid" | "json_type" | "json_contains"
            | "json_contains_path" | "json_overlaps" | "json_table" => Self::Parsed(0.0),
            "extractvalue" | "updatexml" | "st_astext" | "st_aswkt" | "st_geomfromtext"
            | "st_x" | "st_y" | "st_distance" | "st_distance_sphere" => Self::Parsed(4.0),
            "override_set"
            | "override_remove"
            | "json_set"
            | "json_insert"
            | "json_replace"
            | "json_remove"
            | "json_array_append"
            | "json_array_insert"
            | "json_merge_patch"
            | "json_merge_preserve" => Self::Edited,
            _ if function.starts_with("st_") => Self::Unknown,
            _ if function.starts_with("json_") => Self::Parsed(6.0),
            _ => Self::Times(1.0),
        }
    }

    /// The growth of an expression that has these tokens outside its parentheses.
    pub(super) fn of_operators(tokens: &[&Token]) -> Self {
        // The bitwise ones work on binary strings too.
        const TEXT_OPERATORS: &[&str] = &["||", ",", "|", "&", "^", "~", "<<", ">>"];
        let has = |texts| tokens.iter().any(|token| token.is_any(texts));
        if has(&["->", "->>", "member"]) {
            return Self::Parsed(4.0 * most_repeats(tokens.iter().copied()));
        }
        let is_symbol =
            |token: &&&Token| token.class == Class::Symbol && !token.is_any(&["(", "."]);
        let mut symbols = tokens.iter().filter(is_symbol).peekable();
        // A word between operands, as in CASE or COLLATE, can make text of them.
        let has_word = tokens.windows(2).any(|pair| {
            let is_operand = |token: &Token| token.class != Class::Symbol;
            (is_operand(pair[0]) || pair[0].is("(")) && is_operand(pair[1])
        });
        let divides_by_fraction = tokens
            .windows(2)
            .any(|pair| pair[0].is("/") && !matches!(pair[1].class, Class::Integer(_)));
        if has_word || symbols.peek().is_none() || has(TEXT_OPERATORS) {
            Self::Times(1.0)
        } else if divides_by_fraction || !symbols.all(|it| it.is_any(&["+", "-", "*", "/", "%"])) {
            Self::Scalar
        } else if has(&["*"]) {
            Self::Product
        } else {
            Self::Sum
        }
    }
}

/// In how many matches of a JSON path one part of a document can be.
fn path_repeats(path: &str) -> f64 {
    if path.contains("**") { JSON_DEPTH } else { 1.0 }
}

/// The same for all the paths among some tokens, where each may go on from the one before.
pub(super) fn most_repeats<'a>(tokens: impl Iterator<Item = &'a Token>) -> f64 {
    let repeats = |token: &Token| match &token.class {
        Class::Text(path) => path_repeats(path),
        Class::Literal => path_repeats(&token.sql),
        _ => 1.0,
    };
    tokens.map(repeats).product()
}
